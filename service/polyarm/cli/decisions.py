"""The commands about a visitor's decisions: `select`, `rank`, `preview`, `reward`, `alias` and `forget`."""

from typing import Annotated, Any

import typer

from polyarm.cli.parsing import parse_json
from polyarm.cli.remote import AsJson, Id, Url, connect, print_json, print_reply
from polyarm.cli.wording import count_of
lazy from polyarm.cli import display

Key = Annotated[str, typer.Argument(help="A key given to select, such as a user's id")]
Visitor = Annotated[str | None, typer.Option("--key", help="The visitor, who then keeps this decision")]
Eligible = Annotated[
    list[str] | None, typer.Option(metavar="ARM", help="An arm that may be chosen; repeat it for each")
]
Context = Annotated[str | None, typer.Option(metavar="JSON", help='Such as {"device": "ios", "cart": 83.5}')]


def select(
    id: Id,
    key: Visitor = None,
    eligible: Eligible = None,
    context: Context = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Choose an arm, as an application does. The decision counts."""
    with connect(url) as client:
        decision = client.select(id, key=key, **_visit(eligible, context))
    if as_json:
        print_json(decision)
    else:
        display.decisions([decision])


def rank(
    id: Id,
    count: Annotated[int, typer.Argument(help="How many arms to show")],
    key: Visitor = None,
    eligible: Eligible = None,
    context: Context = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Choose several arms in order. The decisions count."""
    with connect(url) as client:
        decisions = client.rank(id, count, key=key, **_visit(eligible, context))
    if as_json:
        print_json({"decisions": decisions})
    else:
        display.decisions(decisions)


def preview(
    id: Id, eligible: Eligible = None, context: Context = None, url: Url = None, as_json: AsJson = False
) -> None:
    """Show each arm's estimate and chance for a visitor. Nothing is stored."""
    with connect(url) as client:
        found = client.preview(id, **_visit(eligible, context))
    print_reply(found, display.preview, as_json)


def _visit(eligible: list[str] | None, context: str | None) -> dict[str, Any]:
    return {"eligible": eligible or None, "context": None if context is None else parse_json(context)}


def reward(
    id: Id,
    value: Annotated[float, typer.Argument(help="Put -- before a negative one")],
    key: Annotated[str | None, typer.Option(help="The visitor")] = None,
    arm: Annotated[str | None, typer.Option(help="With --key, the item of a ranked list")] = None,
    decision_id: Annotated[str | None, typer.Option(help="Or the decision")] = None,
    event: Annotated[str | None, typer.Option(help="A name, such as an order's id, that counts once")] = None,
    metric: Annotated[str | None, typer.Option(help="Record this metric, and not the reward")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Correct an earlier value")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Report or correct one reward, as in: reward cta 20 --key user-42 --event order-7"""
    with connect(url) as client:
        receipt = client.reward(
            id,
            value,
            decision_id=decision_id or ...,
            key=key,
            arm=arm,
            event=event,
            metric=metric,
            replace=replace,
        )
    if as_json:
        print_json(receipt)
    elif receipt is None:  # a public key gets no receipt
        typer.echo("Counted.")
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
        typer.echo(f"{opening} {count_of(decisions, 'decision')}.")
