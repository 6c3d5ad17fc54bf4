"""Experiments and reports as tables for people."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict

from rich import box
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from polyarm.schemas.replies import Arm, Experiment, Report

PAYLOAD_WIDTH = 40
UNWRAPPED_WIDTH = 10_000
NUMBER_COLUMNS = {"Arms", "Selections", "Pending", "n", "Estimate", "Share", "Value", "Low", "High"}


def experiments(found: Sequence[Experiment]) -> None:
    if not found:
        return _print(_plain("No experiments found. To make one: polyarm experiments create cta red blue"))
    rows = (
        {
            "Id": each.id,
            "Policy": each.policy["name"],
            "Arms": f"{sum(arm.active for arm in each.arms):,}",
            "Selections": f"{sum(arm.selections for arm in each.arms):,}",
            "Pinned": each.pinned_arm or "",
            "Created": f"{each.created_at:%Y-%m-%d}",
        }
        for each in found
    )
    return _print(_table(rows))


def experiment(shown: Experiment) -> None:
    policy = {field: value for field, value in shown.policy.items() if value is not None}
    reward = asdict(shown.reward)
    if shown.reward.cap is None:
        del reward["cap"]
    facts = {
        "Experiment": shown.id,
        "Description": shown.description,
        "Policy": f"{policy.pop('name')}:{_as_typed(policy)}",
        "Reward": _as_typed(reward),
        "Seed": "" if shown.seed is None else str(shown.seed),
        "Created": f"{shown.created_at:%Y-%m-%d %H:%M} UTC",
    }
    heading = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for name, fact in facts.items():
        if fact:
            heading.add_row(name, _plain(fact))
    _print(heading, "", _table(_arm_row(arm, shown.pinned_arm) for arm in shown.arms))


def report(shown: Report) -> None:
    rows = (
        {
            "Arm": arm.name,
            "Value": _number(arm.value),
            "Low": _number(arm.low),
            "High": _number(arm.high),
            "Verdict": "winner" if arm.name == shown.winner else "",
        }
        for arm in shown.arms
    )
    _print(_plain(shown.summary), "", _table(rows))


def _arm_row(arm: Arm, pinned_arm: str | None) -> dict[str, str]:
    payload = "" if arm.payload is None else json.dumps(arm.payload, ensure_ascii=False)
    return {
        "Arm": arm.name,
        "State": "pinned" if arm.name == pinned_arm else "" if arm.active else "inactive",
        "Estimate": _number(arm.estimate),
        "Share": f"{arm.probability:.1%}",
        "Selections": f"{arm.selections:,}",
        "Pending": f"{arm.pending:,}",
        "n": f"{arm.n:,}",
        "Payload": payload if len(payload) <= PAYLOAD_WIDTH else payload[: PAYLOAD_WIDTH - 3] + "...",
    }


def _as_typed(fields: Mapping[str, object]) -> str:
    """The form that --policy and --reward take."""
    written = {name: json.dumps(value, separators=(",", ":")) for name, value in fields.items()}
    return ",".join(f"{name}={value.removesuffix('.0')}" for name, value in written.items())


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _table(rows: Iterable[Mapping[str, str]]) -> Table:
    """A column that is empty throughout is left out."""
    rows = list(rows)
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in names:
        is_number = name in NUMBER_COLUMNS
        table.add_column(name, justify="right" if is_number else "left", no_wrap=is_number, overflow="fold")
    for row in rows:
        table.add_row(*(_plain(row[name]) for name in names))
    return table


def _plain(text: str) -> Text:
    """Users' text, with no markup, no terminal codes and nothing that the output's encoding lacks."""
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda control: repr(control[0])[1:-1], text)
    return Text(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def _print(*parts: RenderableType) -> None:
    # In a pipe a row stays on one line, for grep.
    console = Console(width=None if sys.stdout.isatty() else UNWRAPPED_WIDTH)
    for part in parts:
        console.print(part)
