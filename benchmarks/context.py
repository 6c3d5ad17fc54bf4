"""The regret of `med` with a context: beside Vowpal Wabbit's, and beside its own without the context.

Run as `python -m benchmarks.context FOLDER`, with the `peers` extra installed. The folder holds the
data sets that docs/measurements.md lists. Each run's figure goes to stderr as it is known.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks.context_peer import PEERS, regret_of_peer
from benchmarks.context_sets import SETS, audience_of
from benchmarks.personalised import Outcome, run_personalised
from benchmarks.random_worlds import EFFECTS, effects_of, random_audience
from benchmarks.simulated import at_most, finish, print_heading, print_row
from polyarm.simulator.context_worlds import WORLDS, Audience
from polyarm.simulator.results import margin
from polyarm.stats.policies import Med

MILLION = 1_000_000
USELESS = dict.fromkeys(
    ["noise", "prognostic", "members"], 1.6
)  # with the ratio that each should keep within
FIRST_FRESH_WORLD = 1001
NICHE_ARM = 3

Targets = Iterator[tuple[str, bool]]


def run(name: str, audience: Audience, seed: int, *, with_context: bool = True) -> Outcome:
    outcome = run_personalised(audience, Med(), seed, with_context=with_context)
    print(name, seed, "with" if with_context else "without", f"{outcome.regret:.1f}", file=sys.stderr)
    return outcome


def mean_of(regrets: list[float]) -> str:
    return f"{np.mean(regrets):,.0f} ±{margin(np.array(regrets)):,.0f}"


def beside_peers(options: argparse.Namespace) -> Targets:
    """The row of `flip` is also what a run through HTTP is compared with."""
    seeds, ratios = range(1, options.runs + 1), {peer: [] for peer in PEERS}
    print_heading("set", "`med`", *(f"`{flags}`" for flags in PEERS.values()))
    for name in SETS:
        ours = [run(name, audience_of(name, seed, options.folder), seed).regret for seed in seeds]
        theirs = {peer: [regret_from_cache(name, peer, seed, options) for seed in seeds] for peer in PEERS}
        print_row(name, mean_of(ours), *map(mean_of, theirs.values()))
        for peer, regrets in theirs.items():
            ratios[peer].append(np.mean(ours) / np.mean(regrets))
    for peer, flags in PEERS.items():
        yield at_most(f"med ÷ {flags}, geometric mean", geometric_mean(ratios[peer]), 0.45)


def random_worlds(options: argparse.Namespace) -> Targets:
    """One run in each world. The model was tuned on worlds whose seeds are below 1,000."""
    seeds = range(FIRST_FRESH_WORLD, FIRST_FRESH_WORLD + 6 * options.runs)
    outcomes = [run("random", random_audience(seed), seed) for seed in seeds]
    ours, effects = np.array([each.regret for each in outcomes]), np.array(list(map(effects_of, seeds)))
    has_segments = np.array([bool(each.findings.segments) for each in outcomes])
    ratios = [ours / [regret_from_cache("random", peer, seed, options) for seed in seeds] for peer in PEERS]
    print_heading("effects", "worlds", *(f"`med` ÷ `{flags}`" for flags in PEERS.values()), "with segments")
    for name in *dict.fromkeys(EFFECTS), "all":
        chosen = (effects == name) | (name == "all")
        means = (f"{geometric_mean(ratio[chosen]):.2f}" for ratio in ratios)
        print_row(name, chosen.sum(), *means, f"{has_segments[chosen].mean():.0%}")
    yield at_most("med ÷ the better peer, geometric mean", max(map(geometric_mean, ratios)), 0.5)


def sparse(options: argparse.Namespace) -> Targets:
    """A run has personalised if, in its last fifth, it loses clearly less than the best single arm would."""
    regrets, never = [], []
    for seed in range(1, 4 * options.runs + 1):
        audience = audience_of("sparse", seed, options.folder)
        outcome, last = run("sparse", audience, seed), slice(-len(audience.means) // 5, None)
        of_single_arm = (audience.means[last].max(axis=1) - audience.means[last, 0]).sum()
        regrets.append(outcome.regret)
        never.append(outcome.regrets[last].sum() > 0.8 * of_single_arm)
    print(f"sparse: a regret of {mean_of(regrets)}; {sum(never)} of {len(never)} runs never personalised")
    yield at_most("share of runs that never personalise", np.mean(never), 0.05)


def regret_from_cache(name: str, peer: str, seed: int, options: argparse.Namespace) -> float:
    key, cache = f"{name} {peer} {seed}", options.cache
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    if key not in known:
        known[key] = regret_of_peer(audience_of(name, seed, options.folder), peer, seed)
        if cache:
            cache.write_text(json.dumps(known))
    return known[key]


def with_and_without(
    targets: dict[str, float], runs: int, audience: Callable[[str, int], Audience]
) -> Targets:
    """The regret with a context beside that without. `targets` has the highest ratio for each set."""
    print_heading("set", "decisions", "runs", "with context", "without", "runs with segments")
    for name, target in targets.items():
        sent, unsent, claims = [], [], []
        for seed in range(1, runs + 1):
            visitors = audience(name, seed)
            outcome = run(name, visitors, seed)
            sent.append(outcome.regret)
            claims.append(bool(outcome.findings.segments))
            unsent.append(run(name, visitors, seed, with_context=False).regret)
        print_row(name, f"{len(visitors.means):,}", runs, mean_of(sent), mean_of(unsent), sum(claims))
        yield at_most(f"{name}, with context ÷ without", np.mean(sent) / np.mean(unsent), target)
        if name in USELESS:
            yield at_most(f"{name}, share of runs with segments", np.mean(claims), 0.1)


def useless(options: argparse.Namespace) -> Targets:
    return with_and_without(USELESS, 3 * options.runs, partial(audience_of, folder=options.folder))


def useless_for_long(options: argparse.Namespace) -> Targets:
    targets = {name: USELESS[name] for name in USELESS if name in WORLDS}
    return with_and_without(targets, options.runs, lambda name, seed: WORLDS[name].audience(seed, MILLION))


def embeddings(options: argparse.Namespace) -> Targets:
    return with_and_without({"embeddings": 0.6}, options.runs, partial(audience_of, folder=options.folder))


def niche(options: argparse.Namespace) -> Targets:
    """It is found if its visitors mostly get their best arm in the last tenth of the run."""
    served, last = [], slice(-MILLION // 10, None)
    for seed in range(1, options.runs + 1):
        audience = WORLDS["niche"].audience(seed, MILLION)
        in_niche = audience.means[last].argmax(axis=1) == NICHE_ARM
        served.append(np.mean(run("niche", audience, seed).arms[last][in_niche] == NICHE_ARM))
    print("niche: the share of its visitors who get their best arm:", *(f"{share:.2f}" for share in served))
    yield at_most("share of runs that miss the niche", np.mean(np.array(served) <= 0.5), 0.1)


PARTS = {
    "peers": beside_peers,
    "random": random_worlds,
    "sparse": sparse,
    "embeddings": embeddings,
    "useless": useless,
    "useless-long": useless_for_long,
    "niche": niche,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--runs", type=int, default=10, help="the quicker parts make several times as many")
    parser.add_argument("--cache", type=Path, help="a file to keep Vowpal Wabbit's results in")
    options = parser.parse_args()
    parts = [PARTS[options.only]] if options.only else PARTS.values()
    finish([target for part in parts for target in part(options)])


if __name__ == "__main__":
    main()
