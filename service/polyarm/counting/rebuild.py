"""Working out an experiment's statistics and sums afresh from its log, a chunk at a time.

That follows a changed cap, a reward that was wildly wrong, and an upgrade. The new edition is built beside
the one in use, and both follow the traffic until it takes over, so a crash at any point loses nothing.
"""

import math

from pydantic_core import from_json

from polyarm.counting import offer as choices
from polyarm.counting.events import UNNAMED, events_of
from polyarm.counting.state import Recount
from polyarm.counting.unit_of_work import Books, Ledger
from polyarm.serving import returning
from polyarm.serving.decision_cache import Recalled
from polyarm.stats.arm_stats import ArmStats
from polyarm.stats.cells import MIXED
from polyarm.storage import statements, sums
from polyarm.storage.rows import DecisionRow
from polyarm.storage.session import Session


def advance(session: Session, ledger: Ledger, progress: Recount, chunk: int) -> None:
    serial, recalled, ledger.changed = ledger.state.row.serial, Recalled(ledger), True
    if progress.through < (trimmed := ledger.state.life.trimmed):
        _start_from_checkpoint(session, ledger, progress)
        progress.through = trimmed
    span = (serial, progress.through, progress.through + chunk)
    decisions = statements.load_decisions(session, statements.BETWEEN, [span])
    old = [decision for decision in decisions if decision.choices is None]
    last_arms = sums.last_arms(session, serial, {decision.period for decision in old})
    keys = {(serial, decision.key) for decision in old if decision.key is not None}
    # The chunk's own rows come first, so that one which is loaded twice is held as it is counted.
    for decision in (*old, *statements.load_decisions(session, statements.BY_KEY, sorted(keys))):
        recalled.learn(decision)
    for decision in decisions:
        if decision.choices is None:
            progress.last_arm = max(progress.last_arm, last_arms.get(decision.period, 0))
            _complete(recalled, progress, decision)
        ledger.recount(decision)


def _start_from_checkpoint(session: Session, ledger: Ledger, progress: Recount) -> None:
    serial = ledger.state.row.serial
    assert ledger.draft
    ledger.draft.changed |= (stats := sums.checkpoint_stats(session, serial))
    ledger.draft.stats |= stats
    sums.copy_checkpoint(session, serial, progress.edition)


def finish(ledger: Ledger, progress: Recount) -> None:
    """Put the new edition in use. All that has changed in the old one must have been saved."""
    state, row, ledger.changed = ledger.state, ledger.state.row, True
    rules = state.rules
    for arm, old in state.stats.items():
        new = state.draft[arm]
        if rules.step_size:  # q follows the order in which rewards came, and a recount goes by the log's
            new.q = old.q
            new.mean = new.mean if rules.half_life or rules.cap < math.inf else old.q
        new.offered = old.offered
        state.draft[arm] = old if _agree(old, new) else new
    state.stats, state.draft, state.recount = state.draft, {}, None
    ledger.books, ledger.draft = Books(state.stats), None
    ledger.books.changed |= state.stats
    row.edition, row.analyse_after, row.analyse_at = progress.edition, 0, ledger.now


def _agree(old: ArmStats[float], new: ArmStats[float]) -> bool:
    """Whether they differ by no more than the order of adding would explain."""
    names = ("n", "q", "selections", "pending", "weight", "mean", "spread", "waiting")
    return all(math.isclose(getattr(old, name), getattr(new, name), rel_tol=1e-11) for name in names)


def _complete(recalled: Recalled, progress: Recount, decision: DecisionRow) -> None:
    """Fill in what a row of format 0001 lacks, as it would have been when the decision was made."""
    ledger, state = recalled.ledger, recalled.ledger.state
    ledger.decisions[decision.number] = decision
    if decision.probability is None:
        decision.choices = MIXED
        return
    if decision.period != progress.period:
        progress.period, progress.period_choices = decision.period, ""
    # Arms are numbered as they are added, so the highest seen so far tells which there were.
    arms = tuple(from_json(decision.eligible) if decision.eligible else range(progress.last_arm + 1))
    pinned = state.definition.pinned_arm is not None and arms == state.candidates
    among = state.choices_among(arms, pinned=pinned)
    earlier = [other for other in recalled.held_by(decision.key) if other.number < decision.number]
    decision.credits_to = decision.credits_to or returning.credited(state, earlier, arms)
    among = returning.as_counted(among, decision.credits_to)
    among, seen = choices.admit(among, progress.period_choices, restricted=decision.eligible is not None)
    if seen is not progress.period_choices:
        progress.period_choices = seen
        ledger.offer(arms, decision.number)
    decision.choices = ledger.as_pair(arms, decision.arm, decision.number) if among == MIXED else among
    if not choices.had_no_rival(among):
        ledger.offer([decision.arm], decision.number)
        state.row.divergence += choices.tilt(decision) ** 2  # the other arms' chances were not logged
    if (value := events_of(decision).get(UNNAMED)) is not None:
        returning.pass_on(recalled, decision, UNNAMED, value, replace=True)
