"""The `polyarm arms` commands, which change an experiment's arms."""

from typing import Annotated

import typer

from polyarm.cli.parsing import parse_fields, parse_json, parse_number_or_null
from polyarm.cli.remote import ArmName, AsJson, Id, IfRevision, Url, connect, print_experiment
from polyarm.errors import PolyarmError

app = typer.Typer(help="Change an experiment's arms while it runs.", no_args_is_help=True)

Features = Annotated[
    str | None, typer.Option(metavar="JSON", help='What the arm is like, such as {"colour": "red"}')
]
MaxShare = Annotated[
    str | None, typer.Option(metavar="SHARE", help="The most of the traffic that it may get, such as 0.05")
]


@app.command()
def add(
    id: Id,
    arm: ArmName,
    payload: Annotated[
        str, typer.Option(metavar="JSON", help="What select hands back with the arm")
    ] = "null",
    history: Annotated[
        str, typer.Option(metavar="FIELDS", help="Earlier results, such as n=1000,q=0.03")
    ] = "",
    features: Features = None,
    max_share: MaxShare = None,
    inactive: Annotated[bool, typer.Option("--inactive", help="Do not serve it yet")] = False,
    if_revision: IfRevision = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Add an arm."""
    with connect(url) as client:
        experiment = client.add_arm(
            id,
            arm,
            payload=parse_json(payload),
            active=not inactive,
            history=parse_fields(history) or None,
            features=parse_json(features or "null"),
            max_share=parse_number_or_null("--max-share", max_share or "null"),
            if_revision=if_revision,
        )
    print_experiment(experiment, as_json)


@app.command()
def deactivate(
    id: Id, arm: ArmName, if_revision: IfRevision = None, url: Url = None, as_json: AsJson = False
) -> None:
    """Stop serving an arm, and keep its statistics."""
    with connect(url) as client:
        print_experiment(client.update_arm(id, arm, active=False, if_revision=if_revision), as_json)


@app.command()
def activate(
    id: Id, arm: ArmName, if_revision: IfRevision = None, url: Url = None, as_json: AsJson = False
) -> None:
    """Serve an inactive arm."""
    with connect(url) as client:
        print_experiment(client.update_arm(id, arm, active=True, if_revision=if_revision), as_json)


@app.command()
def edit(
    id: Id,
    arm: ArmName,
    payload: Annotated[str | None, typer.Option(metavar="JSON", help="The new payload")] = None,
    features: Features = None,
    max_share: MaxShare = None,
    if_revision: IfRevision = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Replace an arm's payload, its features or the limit on its share. null removes any of them."""
    given = {"payload": payload, "features": features}
    changes = {name: parse_json(text) for name, text in given.items() if text is not None}
    if max_share is not None:
        changes["max_share"] = parse_number_or_null("--max-share", max_share)
    if not changes:
        raise PolyarmError("say what to change, with --payload, --features or --max-share")
    with connect(url) as client:
        print_experiment(client.update_arm(id, arm, if_revision=if_revision, **changes), as_json)


@app.command()
def remove(
    id: Id, arm: ArmName, if_revision: IfRevision = None, url: Url = None, as_json: AsJson = False
) -> None:
    """Remove an inactive arm and its statistics. The log keeps its rows."""
    with connect(url) as client:
        print_experiment(client.remove_arm(id, arm, if_revision=if_revision), as_json)
