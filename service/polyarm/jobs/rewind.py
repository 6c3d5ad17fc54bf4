"""Brings back an experiment whose times were stamped by a clock that ran ahead, and has since been put right.

An experiment's time never goes back, so its windows and its half-life would otherwise stand still until the
clock had caught up.
"""

import logging

from polyarm.clock import SECOND
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.learning import analysis
from polyarm.scheduling.job import Job, Run
from polyarm.storage import catalog, jobs, periods, restamping
from polyarm.storage.jobs import NEVER, Schedule
from polyarm.storage.session import Session

# A smaller lead passes by itself. A larger one must also last this long, since it may be the clock that is
# wrong now, and the log's times right.
TOLERANCE = 60 * SECOND

logger = logging.getLogger(__name__)


def _finds(session: Session) -> dict[int, Schedule]:
    now = session.now()
    return dict.fromkeys(catalog.ahead_of(session, now + TOLERANCE), Schedule(at=now + TOLERANCE))


async def _run(run: Run) -> None:
    await run.write(_rewind)


def _rewind(unit: UnitOfWork, _: int) -> None:
    session, state, row, now = unit.session, unit.state, unit.state.row, unit.now
    if (lead := row.last_event_at - now) <= TOLERANCE:
        return
    message = "The experiment %r is %d seconds ahead of the clock; moving its later times back to now"
    logger.warning(message, row.id, lead // SECOND)
    session.allow_slow_statements()

    if row.feed is not None:
        row.feed = restamping.enter_in_feed(session, row.serial, now, row.feed)
    row.last_event_at = restamping.restamp_log(session, row.serial, now)
    row.last_decided_at = min(row.last_decided_at, row.last_event_at)
    row.alarm_at = min(row.alarm_at, now)
    renamed = restamping.rename_periods(session, row.serial, now)
    if row.period > now:
        row.period = renamed.pop().started_at if renamed else now
    periods.replace(session, row.serial, now + 1, NEVER, renamed)

    restamping.restamp_arms(session, row.serial, now, now / SECOND)
    for number, arm in state.arms.items():
        arm.added_at, stats = min(arm.added_at, now), state.live.stats[number]
        arm.switched_at = arm.switched_at and min(arm.switched_at, now)
        stats.as_of = min(stats.as_of, row.last_event_at / SECOND)
        stats.learns_since = min(stats.learns_since, now / SECOND)
        state.live.changed_arms.add(number)
        if (change := state.change_points.get(number)) and change.found_at > now:
            change.since, change.found_at = min(change.since, now), now
            arm.change = change.model_dump_json()
            catalog.update_arm(session, row.serial, number, change=arm.change)
    times = {
        name: getattr(state.incidents, name)
        for name in ("judged_since", "changes_told", "changes_dropped_at")
    }
    unit.note_incidents(
        **{name: {key: min(time, now) for key, time in own.items()} for name, own in times.items()}
    )
    analysis.store(unit, analysis.Result(None, {}), state)
    unit.start_rebuild()
    jobs.make_all_due(session, [row.serial])


JOB = Job("rewind", _run, finds=_finds)
