"""Each arm's traffic and mean reward, period by period."""

from polyarm.bandits.periods import LONGEST_PERIOD_SECONDS, PeriodSums
from polyarm.engine.clock import SECOND, as_datetime
from polyarm.engine.experiments.views import find_state
from polyarm.engine.results.sums import load_sums
from polyarm.engine.state import State
from polyarm.schemas.replies import Period, PeriodArm, Timeline
from polyarm.storage.session import Session

TIMELINE_CELLS = 50_000  # periods times arms; past this, neighbouring periods are shown as one


def read_timeline(session: Session, id: str, now: int) -> Timeline:
    state = find_state(session, id)
    spans, grid = load_sums(session, state, most_periods=TIMELINE_CELLS // len(state.arms))
    following = [*(first for first, _ in spans), max(now, state.row.last_event_at)][1:]
    return Timeline(
        [
            Period(
                as_datetime(first),
                as_datetime(min(next_start, last + LONGEST_PERIOD_SECONDS * SECOND)),
                [_period_arm(state, arm, PeriodSums(*sums)) for arm, sums in enumerate(arms)],
            )
            for (first, last), next_start, arms in zip(
                spans, following, grid.transpose(1, 2, 0).tolist(), strict=True
            )
        ]
    )


def _period_arm(state: State, arm: int, sums: PeriodSums) -> PeriodArm:
    count, total = sums.n, sums.total
    if state.rules.default is not None:
        count, total = count + sums.pending, total + sums.pending * state.rules.default
    value = total / count if count else None
    return PeriodArm(state.arms[arm].name, int(sums.selections), int(sums.pending), value)
