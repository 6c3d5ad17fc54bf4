"""The report, read from the sums of each period."""

from polyarm.bandits.periods import PeriodSums
from polyarm.engine.experiments.views import find_state
from polyarm.engine.results.summary import build_report
from polyarm.engine.results.sums import load_sums
from polyarm.schemas.replies import Report
from polyarm.storage.session import Session


def read_report(session: Session, id: str) -> Report:
    state = find_state(session, id)
    _, grid = load_sums(session, state)
    names, active = [arm.name for arm in state.arms], [arm.active for arm in state.arms]
    return build_report(PeriodSums(*grid), names, active, state.definition)
