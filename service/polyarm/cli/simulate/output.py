"""A simulation's results as a table, as JSON and as a plot."""

import json
import math
from pathlib import Path

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from polyarm.cli.parsing import parse_policy
from polyarm.cli.simulate.plan import Entrant, Plan
from polyarm.cli.wording import count_of
from polyarm.errors import PolyarmError
from polyarm.simulator.live import Load
from polyarm.simulator.results import SimulationResult, margin
from polyarm.stats.arrays import Array
lazy from polyarm.simulator.plots import plot

PLOT_FORMATS = (".png", ".svg", ".pdf")
LOAD = (
    "The service answered {items_per_second:,.0f} selects and rewards a second, in batches.\n"
    "Requests a second: {requests_per_second:,.0f}; "
    "latency: p50 {latency_p50_ms:.1f} ms, p99 {latency_p99_ms:.1f} ms."
)


def print_json(plan: Plan, results: dict[Entrant, SimulationResult], load: Load | None) -> None:
    summary = {
        "policies": [_describe(plan, entrant) | result.figures() for entrant, result in results.items()],
        "recommended": parse_policy(_least_regret(results).policy),
        "seed": plan.seed,
    }
    typer.echo(json.dumps(summary | (load.figures() if load else {}), indent=2))


def _describe(plan: Plan, entrant: Entrant) -> dict[str, object]:
    context = {"context": not entrant.withholds_context} if plan.scenario.sends_context else {}
    return {"policy": entrant.policy, **context}


def print_table(plan: Plan, results: dict[Entrant, SimulationResult], load: Load | None) -> None:
    headings = ["mean\nreward", "final\nreward", "final\noptimal", "regret", "regret\np99"]
    table = Table(
        Column("policy", overflow="fold"),
        *(Column(heading, justify="right", no_wrap=True) for heading in headings),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )
    for entrant, result in results.items():
        table.add_row(
            str(entrant),
            _with_margin(result.mean_reward),
            _with_margin(result.final_reward),
            f"{result.final_optimal_share.mean():.0%}",
            _with_margin(result.regret),
            f"{result.regret_p99:,.1f}",
        )
    typer.echo(f"{_title(plan)}, seed {plan.seed}")
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000  # so that rows do not wrap in a file
    console.print(table)
    typer.echo('"Final" is the last tenth of the steps, and ± spans a 95% interval.')
    if load:
        typer.echo(LOAD.format(**load.figures()))
    typer.echo(f"\n{_advice(results)}")


def _with_margin(by_run: Array) -> str:
    """Write the mean over runs and its margin of error, with as many digits as that error justifies."""
    error = margin(by_run)
    if not 1e-9 < error < math.inf:
        return f"{by_run.mean():,.3f}"
    digits = max(-math.floor(math.log10(error / 2)), 0)
    return f"{by_run.mean():,.{digits}f} ±{error:,.{digits}f}"


def _advice(results: dict[Entrant, SimulationResult]) -> str:
    """Say which policy did best, whether its lead is clear, and how to use it."""
    best = _least_regret(results)
    lines = [
        _gain_from_context(entrant.policy, results[Entrant(entrant.policy)], result)
        for entrant, result in results.items()
        if entrant.withholds_context
    ]
    if len(results) > 1:
        lines.append(f"The least regret came from {best}.")
    close = [str(each) for each in results if each != best and not results[best].clearly_beats(results[each])]
    if close:
        lines.append(f"Its lead over {' and '.join(close)} is within sampling error; try more --runs.")
    policy = parse_policy(best.policy)
    needs = ", and its reward.default to null" if policy.get("step_size") else ""
    return "\n".join([*lines, f"To use it, set an experiment's policy to this{needs}:", json.dumps(policy)])


def _gain_from_context(policy: str, with_context: SimulationResult, without_context: SimulationResult) -> str:
    gain = with_context.mean_reward - without_context.mean_reward
    baseline = without_context.mean_reward
    share = f" ({gain.mean() / baseline.mean():+.0%})" if baseline.any() else ""
    return f"Context changed the mean reward of {policy} by {_with_margin(gain)}{share}."


def _least_regret(results: dict[Entrant, SimulationResult]) -> Entrant:
    return min(results, key=lambda entrant: results[entrant].regret.mean())


def _title(plan: Plan) -> str:
    scenario, how = plan.scenario, "offline" if plan.offline else "over HTTP"
    return f"{scenario.name}: {count_of(scenario.runs, 'run')} of {count_of(scenario.steps, 'step')}, {how}"


def check_plot_file(path: Path) -> None:
    """Raise if the plot could not be saved, so that the user finds out before a long simulation."""
    if path.suffix.lower() not in PLOT_FORMATS:
        raise PolyarmError(f"--plot needs a file that ends in one of {', '.join(PLOT_FORMATS)}")
    if not path.parent.is_dir():
        raise PolyarmError(f"--plot: there is no folder {path.parent}")


def save_plot(plan: Plan, results: dict[Entrant, SimulationResult], path: Path) -> None:
    try:
        plot({str(entrant): result for entrant, result in results.items()}, _title(plan), path)
    except OSError as error:
        raise PolyarmError(f"cannot write {path}: {error.strerror}") from None
