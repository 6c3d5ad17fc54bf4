"""Closes windows, which gives the default to each reward and metric that has got no value."""

from polyarm.counting.state import ExperimentState
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.scheduling.job import Job, Run
from polyarm.storage import statements
from polyarm.storage.jobs import AT_ONCE, Schedule


def _when(state: ExperimentState) -> Schedule:
    row = state.row
    return AT_ONCE if row.closed_through < row.decisions else Schedule(at_decision_count=row.decisions + 1)


async def _run(run: Run) -> Schedule | None:
    return await run.repeat(lambda: run.write(_close_some))


def _close_some(unit: UnitOfWork, chunk: int) -> Schedule:
    state, row = unit.state, unit.state.row
    # The arms' statistics know nothing of removed arms, of metrics, or of excluded decisions.
    may_be_incomplete = len(state.arms) < state.next_arm or state.series or state.excluded
    if not (may_be_incomplete or any(stats.pending for stats in state.live.stats.values())):
        # No decision is pending, and none that is made from now on can close before a window has passed.
        # So under traffic the job sleeps for a window. Without any, it sleeps until the next decision.
        was_idle = row.closed_through == row.decisions
        row.closed_through = row.decisions
        return _when(state) if was_idle else Schedule(at=unit.now + state.window)

    last = row.closed_through + chunk
    for decision in statements.decisions_between(unit.session, row.serial, row.closed_through, last):
        closes_at = decision.decided_at + state.window
        if closes_at > unit.now:
            return Schedule(at=closes_at)
        unit.close_window(decision)
    return _when(state)


JOB = Job("close_windows", _run, _when)
