"""The regret of `med` with a context: beside Vowpal Wabbit's, when the context is useless, and in a niche.

Run as `python -m benchmarks.context FOLDER`, with the `peers` extra installed. The folder holds the
classification sets that docs/measurements.md lists. Each run's figure goes to stderr as it is known.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks.context_peer import PEERS, regret_of_peer
from benchmarks.context_sets import SETS, audience_of
from benchmarks.personalised import Outcome, run_personalised
from benchmarks.simulated import at_most, finish, print_heading, print_row
from polyarm.simulator.context_worlds import WORLDS, Audience
from polyarm.simulator.results import margin
from polyarm.stats.policies import Med

MILLION = 1_000_000
USELESS = ("noise", "prognostic")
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
    seeds = range(1, options.runs + 1)
    ours = {name: [] for name in SETS}
    for seed in seeds:
        for name in SETS:
            ours[name].append(run(name, audience_of(name, seed, options.folder), seed).regret)

    ratios = {peer: [] for peer in PEERS}
    print_heading("set", "`med`", *(f"`{flags}`" for flags in PEERS.values()))
    for name in SETS:
        theirs = {peer: [regret_from_cache(name, peer, seed, options) for seed in seeds] for peer in PEERS}
        print_row(name, mean_of(ours[name]), *map(mean_of, theirs.values()))
        for peer, regrets in theirs.items():
            ratios[peer].append(np.mean(ours[name]) / np.mean(regrets))
    for peer, flags in PEERS.items():
        yield at_most(f"med ÷ {flags}, geometric mean", geometric_mean(ratios[peer]), 0.45)


def regret_from_cache(name: str, peer: str, seed: int, options: argparse.Namespace) -> float:
    key, cache = f"{name} {peer} {seed}", options.cache
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    if key not in known:
        known[key] = regret_of_peer(audience_of(name, seed, options.folder), peer, seed)
        if cache:
            cache.write_text(json.dumps(known))
    return known[key]


def useless(runs: int, decisions: int | None) -> Targets:
    regrets = {(name, sent): [] for name in USELESS for sent in (True, False)}
    for seed in range(1, runs + 1):
        for (name, sent), found in regrets.items():
            found.append(run(name, WORLDS[name].audience(seed, decisions), seed, with_context=sent).regret)
    print_heading("world", "decisions", "runs", "with context", "without")
    for name in USELESS:
        sent, unsent = regrets[name, True], regrets[name, False]
        length = f"{decisions or WORLDS[name].decisions:,}"
        print_row(name, length, runs, mean_of(sent), mean_of(unsent))
        yield at_most(f"{name} at {length}, with context ÷ without", np.mean(sent) / np.mean(unsent), 1.15)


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
    "useless": lambda options: useless(10 * options.runs, None),
    "useless-long": lambda options: useless(options.runs, MILLION),
    "niche": niche,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--runs", type=int, default=10, help="`useless` makes ten times as many")
    parser.add_argument("--cache", type=Path, help="a file to keep Vowpal Wabbit's results in")
    options = parser.parse_args()
    parts = [PARTS[options.only]] if options.only else PARTS.values()
    finish([target for part in parts for target in part(options)])


if __name__ == "__main__":
    main()
