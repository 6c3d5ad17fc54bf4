"""Adding, listing and undoing an experiment's exclusions. A sweep then brings the log in line with them."""

from polyarm import limits
from polyarm.clock import as_datetime, as_moment
from polyarm.counting.exclusions import STORED_RULES, Excluded, Rule, Sweep
from polyarm.counting.state import ExperimentState, find_state
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.errors import ApiError
from polyarm.experiments.revising import Change, Editor, lock_for, record
from polyarm.schemas.exclusions import NewExclusion
from polyarm.schemas.replies import Exclusion, Exclusions
from polyarm.serving import excluding
from polyarm.serving.transaction import DECISIONS_REBUILT_AT_ONCE, Transaction
from polyarm.storage import excluded_keys
from polyarm.storage.session import Session


def add_exclusion(transaction: Transaction, id: str, new: NewExclusion, editor: Editor) -> Exclusion:
    transaction.session.lock_aliases()  # or an alias that is being made could miss the exclusion, and it that
    unit = lock_for(transaction, id, editor)
    state = unit.state
    if len(state.exclusions) >= limits.EXCLUSIONS:
        raise ApiError("invalid_request", f"An experiment may have at most {limits.EXCLUSIONS} exclusions.")
    state.excluded = state.excluded or Excluded()
    state.excluded.last_id += 1
    rule = rule_for(new, state.excluded.last_id)
    if not (new.context or new.since or new.until):
        state.excluded.of_whole_visitors.add(rule.id)
    excluded_keys.add(unit.session, state.row.serial, rule.id, new.keys or ())
    # The revision leaves the conditions out, since /forget could not reach them there.
    _revise(
        unit, editor, [*state.exclusions, rule], {"exclusion": rule.id, "reason": rule.reason, "added": True}
    )
    transaction.save()  # which finishes a short rebuild, if the exclusion has called for one
    return describe(state, rule, sorted(set(new.keys or ())))


def remove_exclusion(transaction: Transaction, id: str, exclusion: int, editor: Editor) -> Exclusion:
    """The reply has the exclusion as it was."""
    unit = lock_for(transaction, id, editor)
    state, removed = unit.state, read_exclusion(unit.session, unit.state, exclusion)
    excluded_keys.remove(unit.session, state.row.serial, exclusion)
    kept = [rule for rule in state.exclusions if rule.id != exclusion]
    _revise(unit, editor, kept, {"exclusion": exclusion, "reason": removed.reason, "removed": True})
    transaction.save()
    removed.recounting = state.is_unfit_to_report
    return removed


def list_exclusions(session: Session, id: str) -> Exclusions:
    state = find_state(session, id)
    keys = excluded_keys.by_exclusion(session, state.row.serial)
    return Exclusions([describe(state, rule, keys[rule.id]) for rule in state.exclusions])


def try_removing(session: Session, id: str, exclusion: int, editor: Editor) -> Exclusion:
    state = find_state(session, id)
    editor.check(state.revision)
    return read_exclusion(session, state, exclusion)


def read_exclusion(session: Session, state: ExperimentState, exclusion: int) -> Exclusion:
    for rule in state.exclusions:
        if rule.id == exclusion:
            return describe(state, rule, excluded_keys.by_exclusion(session, state.row.serial)[rule.id])
    raise ApiError("exclusion_not_found", f"The experiment {state.row.id!r} has no exclusion {exclusion}.")


def rule_for(new: NewExclusion, id: int) -> Rule:
    since, until = (None if time is None else as_moment(time) for time in (new.since, new.until))
    return Rule(id, new.reason, new.keys is not None, new.context, since, until)


def describe(state: ExperimentState, rule: Rule, keys: list[str]) -> Exclusion:
    note = None
    if trimmed := state.retention.trimmed:
        note = (
            f"Retention has removed the first {trimmed:,} decisions from the log. "
            "Those cannot be excluded or brought back."
        )
    return Exclusion(
        id=rule.id,
        reason=rule.reason,
        keys=keys if rule.has_keys else None,
        context=rule.context,
        since=None if rule.since is None else as_datetime(rule.since),
        until=None if rule.until is None else as_datetime(rule.until),
        decisions=state.excluded.by_exclusion[rule.id] if state.excluded else 0,
        recounting=state.is_unfit_to_report,
        note=note,
    )


def _revise(unit: UnitOfWork, editor: Editor, rules: list[Rule], change: Change) -> None:
    """Put these exclusions in force. A short log is swept at once, and a long one by a job."""
    state = unit.state
    assert state.excluded
    state.exclusions = rules
    unit.update_definition(exclusions=STORED_RULES.dump_json(rules).decode())
    record(unit, editor, change)
    state.excluded.sweep = sweep = Sweep(
        revision=state.revision, through=state.retention.trimmed, last=state.row.decisions
    )
    if sweep.last - sweep.through <= DECISIONS_REBUILT_AT_ONCE:
        excluding.refresh(unit, range(sweep.through + 1, sweep.last + 1))
        excluding.sweep_to(unit, sweep, sweep.last)
