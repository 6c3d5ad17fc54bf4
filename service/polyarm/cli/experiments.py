"""The `polyarm experiments` commands."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from polyarm import limits
from polyarm.cli.export import changes, export
from polyarm.cli.parsing import Columns
from polyarm.cli.remote import (
    ArmName,
    AsJson,
    Id,
    IfRevision,
    Search,
    Url,
    connect,
    print_experiment,
    print_json,
)
from polyarm.cli.results import breakdown, report
from polyarm.cli.settings import CHANGEABLE_SETTINGS, SETTINGS, parse_settings, with_options_for
from polyarm.cli.wording import count_of
from polyarm.errors import PolyarmError
lazy from polyarm.cli import display
lazy from polyarm.cli.definitions_file import as_yaml
lazy from polyarm.cli.past_results import read_past_results
lazy from polyarm.schemas.replies import ExperimentPage, RevisionPage

app = typer.Typer(help="Create, change and read the experiments of a running service.", no_args_is_help=True)


@app.command("list")
def list_experiments(
    search: Search = None,
    state: Annotated[
        Literal["running", "pinned", "needs_attention"] | None, typer.Option(help="Only these")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the experiments, newest first."""
    with connect(url) as client:
        pages = _pages(partial(client.list_experiments, search=search, state=state))
        found = [experiment for page in pages for experiment in page.experiments]
    if as_json:
        print_json({"experiments": found, "next": None})
    else:
        display.experiments(found)


@app.command()
def show(
    id: Id,
    definition: Annotated[
        bool, typer.Option("--definition", help="Print the YAML that `apply` takes")
    ] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show an experiment's settings and its arms' statistics."""
    with connect(url) as client:
        experiment = client.get_experiment(id)
    if definition:
        typer.echo(as_yaml(experiment).encode(), nl=False)
    else:
        print_experiment(experiment, as_json)


@app.command()
@with_options_for(SETTINGS)
def create(
    id: Id,
    arms: Annotated[list[str] | None, typer.Argument(help="The arms' names")] = None,
    results: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="A CSV of arm, impressions and clicks to start from"),
    ] = None,
    columns: Columns = None,
    *,
    exist_ok: Annotated[
        bool, typer.Option("--exist-ok", help="Succeed if it exists with these arms")
    ] = False,
    url: Url = None,
    as_json: AsJson = False,
    **options: object,
) -> None:
    """Create an experiment, as in: create cta red blue"""
    if not (arms or results):
        raise PolyarmError("name the arms after the experiment's id, or give --from FILE")
    if columns is not None and not results:
        raise PolyarmError("--columns goes with --from FILE")
    new_arms = _arms_with_history(results, columns) if results else []
    new_arms += [{"name": name} for name in arms or []]
    settings = parse_settings(options)
    with connect(url) as client:
        print_experiment(client.create_experiment(id, new_arms, exist_ok=exist_ok, **settings), as_json)


@app.command()
@with_options_for(CHANGEABLE_SETTINGS)
def update(
    id: Id, *, if_revision: IfRevision = None, url: Url = None, as_json: AsJson = False, **options: object
) -> None:
    """Change the settings that are given."""
    if not (settings := parse_settings(options)):
        raise PolyarmError("say what to change, such as --policy, --reward or --end; --help lists them all")
    with connect(url) as client:
        print_experiment(client.update_experiment(id, if_revision=if_revision, **settings), as_json)


@app.command()
def pin(
    id: Id, arm: ArmName, if_revision: IfRevision = None, url: Url = None, as_json: AsJson = False
) -> None:
    """Serve one arm to everyone."""
    with connect(url) as client:
        print_experiment(client.update_experiment(id, pinned_arm=arm, if_revision=if_revision), as_json)


@app.command()
def unpin(
    id: Id,
    arm: Annotated[str | None, typer.Argument(help="Refuse unless this is the pinned arm")] = None,
    if_revision: IfRevision = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Let the policy choose again."""
    with connect(url) as client:
        print_experiment(
            client.update_experiment(id, pinned_arm=None, if_pinned=arm or ..., if_revision=if_revision),
            as_json,
        )


app.command()(report)
app.command()(breakdown)


@app.command()
def revisions(id: Id, url: Url = None, as_json: AsJson = False) -> None:
    """List who changed what, newest first."""
    with connect(url) as client:
        found = [revision for page in _pages(partial(client.revisions, id)) for revision in page.revisions]
    if as_json:
        print_json({"revisions": found, "next": None})
    else:
        display.revisions(found)


app.command()(export)
app.command()(changes)


@app.command()
def delete(
    id: Id,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first")] = False,
    if_revision: IfRevision = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Delete an experiment and its log, for good."""
    with connect(url) as client:
        if not yes:
            decisions = count_of(client.checkpoint(id).in_log, "decision")
            typer.confirm(f"Delete {id} and its {decisions}? (--yes skips this)", abort=True, err=True)
        client.delete_experiment(id, if_revision=if_revision)
    if as_json:
        print_json({"deleted": id})
    else:
        typer.echo(f"Deleted {id}.")


def _pages[Page: (ExperimentPage, RevisionPage)](read: Callable[..., Page]) -> Iterator[Page]:
    """Yield every page of a listing. `read` is the client's call for one page."""
    page = read(limit=limits.PAGE_ITEMS)
    yield page
    while page.next:
        page = read(limit=limits.PAGE_ITEMS, after=page.next)
        yield page


def _arms_with_history(path: Path, columns: str | None) -> list[dict[str, Any]]:
    """Read a file of earlier results as new arms, each with its history."""
    return [
        {"name": past.arm, "history": {"n": past.impressions, "q": past.clicks / max(past.impressions, 1)}}
        for past in read_past_results(path, columns)
    ]
