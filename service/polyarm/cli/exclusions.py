"""The `polyarm exclusions` commands, which take decisions out of an experiment's figures."""

from typing import Annotated

import typer

from polyarm.cli.parsing import parse_json
from polyarm.cli.remote import AsJson, DryRun, Id, IfRevision, Since, Until, Url, connect, print_reply
lazy from polyarm.cli import display

app = typer.Typer(
    help="Leave decisions out of an experiment's figures, or put them back.", no_args_is_help=True
)


@app.command()
def add(
    id: Id,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for whoever reads the revisions")],
    key: Annotated[list[str] | None, typer.Option(help="A visitor; repeat it for each")] = None,
    context: Annotated[str | None, typer.Option(metavar="JSON", help='Such as {"staff": true}')] = None,
    since: Since = None,
    until: Until = None,
    dry_run: DryRun = False,
    if_revision: IfRevision = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Exclude the decisions, past and future, that meet all the conditions."""
    with connect(url) as client:
        exclusion = client.add_exclusion(
            id,
            reason=reason,
            keys=key or None,
            context=parse_json(context or "null"),
            since=since,
            until=until,
            dry_run=dry_run,
            if_revision=if_revision,
        )
    print_reply(exclusion, display.exclusion, as_json)


@app.command("list")
def list_exclusions(id: Id, url: Url = None, as_json: AsJson = False) -> None:
    """List the exclusions, with how many decisions each covers."""
    with connect(url) as client:
        found = client.exclusions(id)
    print_reply(found, display.exclusions, as_json)


@app.command()
def remove(
    id: Id,
    exclusion: Annotated[int, typer.Argument(help="Its id")],
    if_revision: IfRevision = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Undo an exclusion."""
    with connect(url) as client:
        removed = client.remove_exclusion(id, exclusion, if_revision=if_revision)
    print_reply(removed, display.undone_exclusion, as_json)
