"""The options and the entry point of `polyarm simulate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from polyarm.cli.parsing import Columns
lazy from polyarm.cli.simulate import output
lazy from polyarm.cli.simulate.plan import choose_scenario, make_plan
lazy from polyarm.cli.simulate.run import run

MOST_RUNS = 100_000
MOST_STEPS = 10_000_000
MOST_DECISIONS_TOGETHER = 100_000


def _option(metavar: str, help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, **settings)


def simulate(
    scenario: Annotated[
        Literal["slots", "testbed", "drift", "clicks", "sale", "pin", "shop", "mailing", "break", "context"]
        | None,
        typer.Argument(help="slots by default"),
    ] = None,
    arms: Annotated[str | None, _option("P,P,...", "Arms that pay 1 with these chances")] = None,
    source: Annotated[
        Path | None,
        _option("FILE", "Arms with the click rates in a CSV of arm, impressions, clicks", "--from"),
    ] = None,
    columns: Columns = None,
    policy: Annotated[
        list[str] | None,
        _option(
            "NAME[:field=value,...]", "epsilon_greedy, ucb1, thompson, med or race; repeat it to compare"
        ),
    ] = None,
    runs: Annotated[int | None, _option("R", "Independent runs to average", min=1, max=MOST_RUNS)] = None,
    steps: Annotated[int | None, _option("T", "Decisions in each run", min=1, max=MOST_STEPS)] = None,
    seed: Annotated[int | None, _option("S", "Makes the results repeat", min=0)] = None,
    refresh_every: Annotated[
        int | None,
        _option("N", "Decisions that share one set of probabilities", min=1, max=MOST_DECISIONS_TOGETHER),
    ] = None,
    rate: Annotated[float | None, _option("PER_SECOND", "Decisions a second on the simulated clock")] = None,
    delay: Annotated[float | None, _option("SECONDS", "Mean time until an outcome is reported")] = None,
    window: Annotated[float | None, _option("SECONDS", "The reward window")] = None,
    only_successes: Annotated[
        bool | None,
        typer.Option("--only-successes/--every-outcome", help="Whether outcomes of 0 go unreported"),
    ] = None,
    url: Annotated[
        str | None, _option("URL", "A running service to use; its key is POLYARM_API_KEY", "--url")
    ] = None,
    offline: Annotated[
        bool, typer.Option("--offline", help="Run the policies in process, far faster")
    ] = False,
    plot: Annotated[Path | None, _option("FILE", "Draw the curves in a .png, .svg or .pdf file")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the results as JSON")] = False,
) -> None:
    """Compare policies on simulated traffic.

    It drives a real service over HTTP: the one at --url, or a private one that it starts and removes.
    The clicks scenario, a half-life, --rate, --delay, --window and --only-successes need a simulated
    clock, so they imply --offline. So do sale, pin, shop, mailing, break and context, which play realistic
    traffic to the service's own engine. The last shows what each policy gains from knowing its visitors.
    """
    plan = make_plan(
        choose_scenario(scenario, arms, source, columns),
        size={"runs": runs, "steps": steps, "refresh_every": refresh_every},
        traffic={"rate": rate, "delay": delay, "window": window, "only_successes": only_successes},
        policies=policy,
        seed=seed,
        url=url,
        offline=offline,
    )
    if plot:
        output.check_plot_file(plot)
    results, load = run(plan)
    if json:
        output.print_json(plan, results, load)
    else:
        output.print_table(plan, results, load)
    if plot:
        output.save_plot(plan, results, plot)
