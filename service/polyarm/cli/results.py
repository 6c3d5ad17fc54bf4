"""The commands that read results: `experiments report` and `breakdown`, `notices` and `gain`."""

from typing import Annotated

import typer

from polyarm.cli.remote import AsJson, Id, Search, Since, Until, Url, connect, print_reply
lazy from polyarm.cli import display

Versus = Annotated[
    str | None, typer.Option(metavar="ARM", help="Give the gain against this arm, not an even split")
]


def report(id: Id, versus: Versus = None, url: Url = None, as_json: AsJson = False) -> None:
    """Say which arm won, or what is still missing, and what the experiment has gained."""
    with connect(url) as client:
        found = client.report(id, versus=versus)
    print_reply(found, display.report, as_json)


def breakdown(
    id: Id,
    by: Annotated[str | None, typer.Option(metavar="FIELD", help="A field of the context")] = None,
    metric: Annotated[str | None, typer.Option(help="Compare this, and not the reward")] = None,
    since: Since = None,
    until: Until = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Compare the arms within each group of visitors, or within a stretch of time."""
    with connect(url) as client:
        found = client.breakdown(id, by=by, metric=metric, since=since, until=until)
    print_reply(found, display.breakdown, as_json)


def notices(
    experiment: Annotated[str | None, typer.Option(metavar="ID", help="Only this experiment's")] = None,
    limit: Annotated[int, typer.Option(help="How many")] = 50,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List what a person should hear about, newest first."""
    with connect(url) as client:
        page = client.notices(experiment=experiment, limit=limit)
    print_reply(page, display.notices, as_json)


def gain(search: Search = None, versus: Versus = None, url: Url = None, as_json: AsJson = False) -> None:
    """Add up what the experiments have gained."""
    with connect(url) as client:
        total = client.gain(search=search, versus=versus)
    print_reply(total, display.total_gain, as_json)
