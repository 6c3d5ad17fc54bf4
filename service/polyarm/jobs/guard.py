"""Stops the arms that have crossed a metric's guardrail, and lets them back."""

from functools import partial
from itertools import compress
from typing import NamedTuple

from polyarm.clock import SECOND
from polyarm.counting.state import ExperimentState
from polyarm.counting.sums_table import SumsTable
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.experiments import arms
from polyarm.experiments.revising import SERVICE, record
from polyarm.learning.evidence import contending
from polyarm.results.sentences import amount, quoted, rough_time
from polyarm.scheduling.job import Job, Run
from polyarm.schemas.measures import Guardrail
from polyarm.stats.arrays import Flags
from polyarm.stats.guardrails import standing_of
from polyarm.storage.jobs import AT_ONCE, NEVER, Schedule
from polyarm.storage.session import Session

PAUSE = SECOND // 4  # between two looks, while there is traffic


class _Reading(NamedTuple):
    """How the active arms stand to one metric's guardrail."""

    metric: str
    guardrail: Guardrail
    beyond: dict[int, float]  # with each one's recent mean
    suspect: set[int]  # those whose values prove that they are beyond, or come near to it
    well: set[int]
    is_shared: bool  # whether every arm that is on offer is beyond the limit, or looks it
    is_hindsight: bool  # whether an arm is beyond by its older decisions alone, as when values come late


def _when(state: ExperimentState) -> Schedule | None:
    return AT_ONCE if state.has_guardrails else None


async def _run(run: Run) -> Schedule | None:
    seen, now, readings = await run.read(_read)
    if not seen.has_guardrails:
        return None
    next_retry = min(_retry_times(seen).values(), default=NEVER)
    if next_retry <= now or any(_calls_for_action(seen, reading) for reading in readings):
        await run.write(partial(_act, seen, readings))
        return AT_ONCE
    return Schedule(at=next_retry, at_if_updated=now + PAUSE)


def _read(session: Session, state: ExperimentState) -> tuple[ExperimentState, int, list[_Reading]]:
    readings = [
        _reading(session, state, metric, settings.guardrail)
        for metric, settings in state.definition.metrics.items()
        if settings.guardrail
    ]
    return state, session.now(), readings


def _reading(session: Session, state: ExperimentState, metric: str, guardrail: Guardrail) -> _Reading:
    def active_among(flags: Flags) -> set[int]:
        return set(compress(state.arms, flags)).intersection(state.active)

    table = SumsTable.load(session, state, state.series_of(metric, guarding=True).number)
    since = {arm: state.judged_from(metric, arm) for arm in state.arms}
    cells = table.cells(state, {arm: moment for arm, moment in since.items() if moment})
    found = standing_of(cells, state.metric_rules[metric], guardrail.limit, is_max=guardrail.side == "max")
    beyond = {arm: float(found.mean[state.columns[arm]]) for arm in sorted(active_among(found.is_beyond))}
    # Where values come late, the newest decisions always seem well, even if the fault goes on.
    is_well = found.is_spared if metric in state.incidents.crossed_in_hindsight else found.seems_well
    return _Reading(
        metric,
        guardrail,
        beyond,
        suspect=active_among(found.is_suspect),
        well=active_among(is_well),
        is_shared=bool(beyond) and bool((found.is_beyond | found.looks_beyond)[contending(state)].all()),
        is_hindsight=bool(active_among(found.is_beyond & found.seems_well)),
    )


def _retry_times(state: ExperimentState) -> dict[int, int]:
    """When each stopped arm is to be tried again, if its guardrail says so."""
    times = {}
    for number, arm in state.arms.items():
        settings = state.definition.metrics.get(arm.stopped_by or "")
        if settings and settings.guardrail and (seconds := settings.guardrail.retry_after_seconds):
            times[number] = (arm.switched_at or 0) + round(seconds * SECOND)
    return times


def _calls_for_action(state: ExperimentState, reading: _Reading) -> bool:
    if reading.metric in state.incidents.crossed_by_all:
        return bool(reading.well) or not reading.suspect
    if (told := state.incidents.crossed_by_pin.get(reading.metric)) is None:
        return bool(reading.beyond)
    return told != _pinned(state) or _is_cleared(told, reading) or bool(reading.beyond.keys() - {told})


def _is_cleared(arm: int, reading: _Reading) -> bool:
    return arm in reading.well or arm not in reading.suspect


def _act(seen: ExperimentState, readings: list[_Reading], unit: UnitOfWork, _: int) -> None:
    """Take one guardrail's action. It may change what the others should do, so all are then read again."""
    state = unit.state
    if (state.revision, state.incidents) != (seen.revision, seen.incidents):
        return
    if due := [arm for arm, time in _retry_times(state).items() if time <= unit.now]:
        for arm in due:
            waited = rough_time((unit.now - (state.arms[arm].switched_at or 0)) / SECOND)
            _resume(unit, arm, f"to be judged afresh after {waited}")
    elif reading := next((each for each in readings if _calls_for_action(state, each)), None):
        _enforce(unit, reading)


def _enforce(unit: UnitOfWork, reading: _Reading) -> None:
    state, incidents, metric = unit.state, unit.state.incidents, reading.metric
    serves_several_arms = _pinned(state) is None or state.row.ranked  # a pin takes only a list's first place
    if metric in incidents.crossed_by_all:
        unit.note_incidents(crossed_by_all=incidents.crossed_by_all - {metric})
        # The fault is over, at least for some arm. What the others got while it lasted was not theirs.
        if reading.well:
            _judge_afresh(unit, metric)
    elif (told := incidents.crossed_by_pin.get(metric)) is not None and _is_cleared(told, reading):
        unit.note_incidents(
            crossed_by_pin={name: arm for name, arm in incidents.crossed_by_pin.items() if name != metric}
        )
        if told in reading.well:
            _judge_afresh(unit, metric)
    elif reading.is_shared and serves_several_arms:
        _excuse_all(unit, reading)
    else:
        _tell_of_pin(unit, reading)
        for arm in reading.beyond.keys() - {_pinned(state)}:
            record(unit, SERVICE, arms.update(unit, arm, {"active": False, "stopped_by": metric}))
            name = quoted(state.arms[arm].name)
            unit.notify("arm_stopped", f"{name} was stopped, since {_finding(state, reading, arm)}.", arm)


def _judge_afresh(unit: UnitOfWork, metric: str) -> None:
    unit.note_incidents(judged_since=unit.state.incidents.judged_since | {metric: unit.tick()})
    unit.state.row.period_full_at = 0


def _note_hindsight(unit: UnitOfWork, reading: _Reading) -> None:
    """Note whether late values revealed this incident, since that decides what counts as a recovery."""
    others = unit.state.incidents.crossed_in_hindsight - {reading.metric}
    unit.note_incidents(crossed_in_hindsight=others | {reading.metric} if reading.is_hindsight else others)


def _excuse_all(unit: UnitOfWork, reading: _Reading) -> None:
    """Where even the last active arm crosses a limit, the fault is not the arms'."""
    state, metric = unit.state, quoted(reading.metric)
    unit.note_incidents(crossed_by_all=state.incidents.crossed_by_all | {reading.metric})
    _note_hindsight(unit, reading)
    reason = (
        f"every arm that is being served is past the guardrail on {metric}, so the fault may lie elsewhere"
    )
    stopped = [number for number, arm in state.arms.items() if arm.stopped_by == reading.metric]
    for arm in stopped:
        _resume(unit, arm, f"since {reason}")
    if not stopped:
        unit.notify("arm_stopped", f"No arm could be stopped: {reason}.")


def _tell_of_pin(unit: UnitOfWork, reading: _Reading) -> None:
    state, pinned, told = unit.state, _pinned(unit.state), unit.state.incidents.crossed_by_pin.copy()
    if told.get(reading.metric) != pinned:
        told.pop(reading.metric, None)
    if pinned is not None and pinned in reading.beyond and reading.metric not in told:
        told[reading.metric], name = pinned, quoted(state.arms[pinned].name)
        text = f"{name} is pinned, so it was not stopped, though {_finding(state, reading, pinned)}."
        unit.notify("arm_stopped", text, pinned)
        _note_hindsight(unit, reading)
    unit.note_incidents(crossed_by_pin=told)


def _resume(unit: UnitOfWork, arm: int, why: str) -> None:
    record(unit, SERVICE, arms.update(unit, arm, {"active": True}))
    unit.notify("arm_resumed", f"{quoted(unit.state.arms[arm].name)} is active again, {why}.", arm)


def _finding(state: ExperimentState, reading: _Reading, arm: int) -> str:
    settings, guardrail = state.definition.metrics[reading.metric], reading.guardrail
    mean, limit = (amount(number, settings) for number in (reading.beyond[arm], guardrail.limit))
    side = "above" if guardrail.side == "max" else "below"
    return f"its recent mean of {quoted(reading.metric)} is about {mean}, {side} the limit of {limit}"


def _pinned(state: ExperimentState) -> int | None:
    return None if state.definition.pinned_arm is None else state.candidates[0]


JOB = Job("guard", _run, _when, share_of_time=0.2)
