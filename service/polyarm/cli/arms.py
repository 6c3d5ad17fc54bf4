"""The `polyarm arms` commands, which change an experiment's arms."""

from typing import Annotated

import typer

from polyarm.cli.parsing import parse_fields, parse_json
from polyarm.cli.remote import ArmName, AsJson, Id, Url, connect, print_experiment
from polyarm.errors import PolyarmError

app = typer.Typer(help="Change an experiment's arms while it runs.", no_args_is_help=True)

Features = Annotated[
    str | None, typer.Option(metavar="JSON", help='What the arm is like, such as {"colour": "red"}')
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
    inactive: Annotated[bool, typer.Option("--inactive", help="Do not serve it yet")] = False,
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
        )
    print_experiment(experiment, as_json)


@app.command()
def deactivate(id: Id, arm: ArmName, url: Url = None, as_json: AsJson = False) -> None:
    """Stop serving an arm, and keep its statistics."""
    with connect(url) as client:
        print_experiment(client.update_arm(id, arm, active=False), as_json)


@app.command()
def activate(id: Id, arm: ArmName, url: Url = None, as_json: AsJson = False) -> None:
    """Serve an inactive arm."""
    with connect(url) as client:
        print_experiment(client.update_arm(id, arm, active=True), as_json)


@app.command()
def edit(
    id: Id,
    arm: ArmName,
    payload: Annotated[str | None, typer.Option(metavar="JSON", help="The new payload")] = None,
    features: Features = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Replace an arm's payload or its features. null removes either."""
    given = {"payload": payload, "features": features}
    if not (changes := {name: parse_json(text) for name, text in given.items() if text is not None}):
        raise PolyarmError("say what to change, with --payload or --features")
    with connect(url) as client:
        print_experiment(client.update_arm(id, arm, **changes), as_json)


@app.command()
def remove(id: Id, arm: ArmName, url: Url = None, as_json: AsJson = False) -> None:
    """Remove an inactive arm and its statistics. The log keeps its rows."""
    with connect(url) as client:
        print_experiment(client.remove_arm(id, arm), as_json)
