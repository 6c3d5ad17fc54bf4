"""`polyarm reward`, `polyarm alias` and `polyarm forget`."""

from typing import Annotated

import typer

from polyarm.cli.remote import AsJson, Id, Url, connect, print_json

Key = Annotated[str, typer.Argument(help="A key given to select, such as a user's id")]


def reward(
    id: Id,
    value: Annotated[float, typer.Argument(help="Put -- before a negative one")],
    key: Annotated[str | None, typer.Option(help="The visitor")] = None,
    decision_id: Annotated[str | None, typer.Option(help="Or the decision")] = None,
    event: Annotated[str | None, typer.Option(help="A name, such as an order's id, that counts once")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Correct an earlier value")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Report or correct one reward, as in: reward cta 20 --key user-42 --event order-7"""
    with connect(url) as client:
        receipt = client.reward(
            id, value, decision_id=decision_id or ..., key=key, event=event, replace=replace
        )
    assert receipt
    if as_json:
        print_json(receipt)
    else:
        done = "Already counted" if receipt.duplicate else "Counted"
        typer.echo(f"{done}. The decision {receipt.decision_id} has a total of {receipt.total:,.15g}.")


def alias(
    key: Key,
    other: Annotated[str, typer.Argument(help="Another key of the same visitor")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Make two keys one visitor, in every experiment."""
    with connect(url) as client:
        _print_decisions("They are one visitor, who has", client.alias(key, other), as_json)


def forget(key: Key, url: Url = None, as_json: AsJson = False) -> None:
    """Erase a visitor's keys from every experiment's log."""
    with connect(url) as client:
        _print_decisions("Erased the key from", client.forget(key), as_json)


def _print_decisions(opening: str, decisions: int, as_json: bool) -> None:
    if as_json:
        print_json({"decisions": decisions})
    else:
        typer.echo(f"{opening} {decisions:,} {'decision' if decisions == 1 else 'decisions'}.")
