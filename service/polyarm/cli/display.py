"""Printing the service's replies as tables and sentences. Each public function prints one kind of reply."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from rich import box
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from polyarm.cli.settings import show_settings
from polyarm.cli.wording import count_of
from polyarm.schemas.replies import (
    Arm,
    Breakdown,
    ContextFindings,
    Decision,
    Difference,
    Differences,
    Exclusion,
    Exclusions,
    Experiment,
    Gain,
    NoticePage,
    Preview,
    RankedDecision,
    Report,
    ReportArm,
    Revision,
    TotalGain,
)
lazy from polyarm.cli.reward_file import Refusal
lazy from polyarm.evaluation.outcomes import Evaluation

JSON_WIDTH = 40
UNWRAPPED_WIDTH = 10_000
NUMBER_COLUMNS = {
    "Arms",
    "At most",
    "Decisions",
    "Estimate",
    "From decision",
    "High",
    "Importance",
    "Low",
    "n",
    "Pending",
    "Position",
    "Probability",
    "Selections",
    "Share",
    "Value",
    "Visitors",
}


def experiments(found: Sequence[Experiment]) -> None:
    if not found:
        return _print(_escaped("No experiments found. To make one: polyarm experiments create cta red blue"))
    rows = (
        {
            "Id": each.id,
            "Policy": each.policy["name"],
            "Arms": f"{sum(arm.active for arm in each.arms):,}",
            "Selections": f"{sum(arm.selections for arm in each.arms):,}",
            "Pinned": each.pinned_arm or "",
            "Created": f"{each.created_at:%Y-%m-%d}",
            "Ended": f"{each.ended_at:%Y-%m-%d}" if each.ended_at else "",
        }
        for each in found
    )
    return _print(_table(rows))


def experiment(shown: Experiment) -> None:
    facts = {
        "Experiment": shown.id,
        **show_settings(shown),
        "Revision": str(shown.revision),
        "Created": _time(shown.created_at),
        "Ended": _time(shown.ended_at),
    }
    _print(_facts(facts), "", _table(_arm_row(arm, shown.pinned_arm) for arm in shown.arms))


def report(shown: Report) -> None:
    rows = ({**_value_row(arm), "Verdict": _verdict(arm.name, shown)} for arm in shown.arms)
    _print(_escaped(shown.summary), "", _table(rows))
    if shown.metrics:
        rows = (
            {"Metric": name, **_value_row(arm)} for name, each in shown.metrics.items() for arm in each.arms
        )
        _print("", _table(rows))
    facts = {
        "Risk": "" if shown.risk is None else _risk(shown.risk),
        "Gain": _gain(shown.gain) if shown.gain else "",
    }
    if any(facts.values()):
        _print("", _facts(facts))
    if shown.context:
        _context_findings(shown.context)


def breakdown(shown: Breakdown) -> None:
    rows = [
        {
            "Group": _group_name(group.value) if len(shown.groups) > 1 or group.value is not None else "",
            "Decisions": f"{group.decisions:,}",
            **_value_row(arm),
            "Verdict": "winner" if arm.name == group.winner else "",
        }
        for group in shown.groups
        for arm in group.arms
    ]
    _print(_table(rows) if rows else "There are no such decisions.", *_note(shown.note))


def notices(shown: NoticePage) -> None:
    rows = [{"At": _time(each.at), "Kind": each.kind, "Notice": each.text} for each in shown.notices]
    _print(_table(rows) if rows else "There are no notices.")


def exclusion(shown: Exclusion) -> None:
    covers = count_of(shown.decisions, "decision")
    if shown.id is None:
        sentence = f"It would cover {covers}."
    elif shown.recounting:
        sentence = (
            f"Exclusion {shown.id} is being applied. `polyarm exclusions list` shows how far it has come."
        )
    else:
        sentence = f"Exclusion {shown.id} covers {covers}."
    _print(_escaped(sentence), *_note(shown.note))


def undone_exclusion(shown: Exclusion) -> None:
    state = "is being undone" if shown.recounting else "is undone"
    _print(_escaped(f"Exclusion {shown.id} {state}."), *_note(shown.note))


def exclusions(shown: Exclusions) -> None:
    rows = [
        {
            "Id": str(each.id),
            "Reason": each.reason,
            "Keys": _json(each.keys),
            "Context": _json(each.context),
            "Since": _time(each.since),
            "Until": _time(each.until),
            "Decisions": f"{each.decisions:,}" + (" so far" if each.recounting else ""),
        }
        for each in shown.exclusions
    ]
    _print(_table(rows) if rows else "It has no exclusions.")


def differences(id: str, shown: Differences) -> None:
    lines = [id, *(f"  {_difference(change)}" for change in shown.changes)]
    print(_escaped("\n".join(lines)).plain)  # rich is too slow for thousands of experiments


def total_gain(shown: TotalGain) -> None:
    gain = "not known yet" if shown.total is None else _gain(shown)
    _print(_facts({"Experiments": f"{shown.experiments:,}", "Gain": gain}))


def revisions(found: Sequence[Revision]) -> None:
    rows = [
        {
            "At": _time(each.at),
            "By": each.by,
            "From decision": f"{each.from_decision:,}",
            "Change": _json(each.change, width=4 * JSON_WIDTH),
        }
        for each in found
    ]
    _print(_table(rows) if rows else "It has not been changed.")


def decisions(found: Sequence[Decision]) -> None:
    rows = (
        {
            "Position": str(each.position) if isinstance(each, RankedDecision) else "",
            "Arm": each.arm,
            "Probability": "" if each.probability is None else f"{each.probability:.1%}",
            "Decision": each.decision_id or "",
            "Repeated": "yes" if each.repeated else "",
            "Payload": _json(each.payload),
        }
        for each in found
    )
    _print(_table(rows))


def preview(shown: Preview) -> None:
    rows = (
        {"Arm": arm.name, "Estimate": _number(arm.estimate), "Probability": f"{arm.probability:.1%}"}
        for arm in shown.arms
    )
    _print(_table(rows))


def evaluation(policy: str, shown: Evaluation) -> None:
    lines = [
        f"{policy} would have earned {_number(shown.value)} per decision "
        f"({_number(shown.low)} to {_number(shown.high)}).",
        f"As served, the same {shown.decisions:,} decisions earned {_number(shown.logged_value)}. "
        f"They tell as much as {shown.effective_size:,.0f} of the policy's own.",
        *shown.notes,
    ]
    _print(*map(_escaped, lines))


def refusal(row: Refusal) -> None:
    print(_escaped(f"line {row.line}: {row.detail}").plain)  # rich is too slow for thousands of rows


def _difference(change: Difference) -> str:
    if change.setting == "id":
        return "+ a new experiment"
    arm = "" if change.arm is None else f"arm {_json(change.arm, UNWRAPPED_WIDTH)}"
    if change.setting is None:
        return f"+ {arm}"
    before, after = (_json(value, 4 * JSON_WIDTH) or "null" for value in (change.before, change.after))
    setting = f"{arm} {change.setting}" if arm else change.setting
    return f"~ {setting}: {before} -> {after}"


def _value_row(arm: ReportArm) -> dict[str, str]:
    return {"Arm": arm.name, "Value": _number(arm.value), "Low": _number(arm.low), "High": _number(arm.high)}


def _group_name(value: object) -> str:
    return value if isinstance(value, str) else _json(value) or "(not sent)"


def _note(note: str | None) -> list[Text]:
    return [_escaped(note)] if note else []


def _arm_row(arm: Arm, pinned_arm: str | None) -> dict[str, str]:
    return {
        "Arm": arm.name,
        "State": _state(arm, pinned_arm),
        "Estimate": _number(arm.estimate),
        "Share": f"{arm.probability:.1%}",
        "At most": "" if arm.max_share is None else f"{arm.max_share:.1%}",
        "Selections": f"{arm.selections:,}",
        "Pending": f"{arm.pending:,}",
        "n": f"{arm.n:,}",
        "Payload": _json(arm.payload),
        "Features": _json(arm.features),
    }


def _state(arm: Arm, pinned_arm: str | None) -> str:
    if arm.name == pinned_arm:
        return "pinned"
    if arm.stopped_by:
        return f"stopped by {arm.stopped_by}"
    return "" if arm.active else "inactive"


def _verdict(arm: str, shown: Report) -> str:
    if arm == shown.winner:
        return "winner"
    return "leader" if arm == shown.leader else ""


def _context_findings(findings: ContextFindings) -> None:
    fields = [{"Field": field.name, "Importance": _number(field.importance)} for field in findings.fields]
    segments = [
        {"When": segment.when, "Visitors": f"{segment.share:.0%}", "Best": segment.best}
        for segment in findings.segments
    ]
    unused = [{"Unused field": field.name, "Why": field.reason} for field in findings.unused]
    for rows in fields, segments, unused:
        if rows:
            _print("", _table(rows))


def _risk(risk: float) -> str:
    if risk == 0:
        return "none found in shipping the leader"
    return f"at most {_number(risk)} per decision, in shipping the leader"


def _gain(gain: Gain | TotalGain) -> str:
    versus = "an even split" if gain.versus is None else f"always showing {gain.versus!r}"
    relative = "" if gain.relative is None else f", or {gain.relative:+.1%},"
    return f"{_number(gain.total)} ({_number(gain.low)} to {_number(gain.high)}){relative} against {versus}"


def _json(value: object, width: int = JSON_WIDTH) -> str:
    text = "" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= width else text[: width - 3] + "..."


def _time(time: datetime | None) -> str:
    return "" if time is None else f"{time:%Y-%m-%d %H:%M} UTC"


def _facts(facts: Mapping[str, str]) -> Table:
    """Lay out labels and their values in two columns, leaving out the empty values."""
    grid = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for name, fact in facts.items():
        if fact:
            grid.add_row(name, _escaped(fact))
    return grid


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _table(rows: Iterable[Mapping[str, str]]) -> Table:
    """Lay out rows, given by column name, leaving out any column that is empty in every row."""
    rows = list(rows)
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in names:
        is_number = name in NUMBER_COLUMNS
        table.add_column(name, justify="right" if is_number else "left", no_wrap=is_number, overflow="fold")
    for row in rows:
        table.add_row(*(_escaped(row[name]) for name in names))
    return table


def _escaped(text: str) -> Text:
    """Make users' text safe to print: no markup, no terminal codes, and nothing that the encoding lacks."""
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda control: repr(control[0])[1:-1], text)
    return Text(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def _print(*parts: RenderableType) -> None:
    # In a pipe a row stays on one line, for grep.
    console = Console(width=None if sys.stdout.isatty() else UNWRAPPED_WIDTH)
    for part in parts:
        console.print(part)
