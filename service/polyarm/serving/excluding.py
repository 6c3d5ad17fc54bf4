"""Taking logged decisions out of an experiment's figures, and putting them back."""

from collections.abc import Collection

from pydantic_core import from_json

from polyarm.counting.events import by_metric, events_of
from polyarm.counting.exclusions import Sweep, excluded_by
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.serving import returning
from polyarm.storage import catalog, change_points, excluded_keys, statements, visitors
from polyarm.storage.rows import DecisionRow


def refresh(unit: UnitOfWork, numbers: Collection[int]) -> None:
    """Bring these decisions in line with the exclusions as they are now."""
    session, state, serial = unit.session, unit.state, unit.state.row.serial
    decisions = _load(unit, numbers)
    contexts, named_by = {}, {}
    if any(rule.context for rule in state.exclusions):
        contexts = statements.load_contexts(session, serial, numbers)
    if any(rule.has_keys for rule in state.exclusions):
        keys = {decision.key for decision in decisions if decision.key}
        named_by = excluded_keys.exclusions_naming(session, serial, keys)

    lenders = []
    for decision in decisions:
        context, earlier = from_json(contexts.get(decision.number, "{}")), decision.excluded_by
        naming = named_by.get(decision.key or "", ())
        wanted = excluded_by(state.exclusions, naming, context, decision.decided_at, earlier)
        if wanted != earlier:
            unit.exclude(decision, wanted)
            lends = decision.credits_to and (decision.rewarded_at or decision.metrics)
            if (
                lends
                and state.excluded
                and state.excluded.withholds(earlier) != state.excluded.withholds(wanted)
            ):
                lenders.append(decision)
    for decision in lenders:
        _credit_afresh(unit, decision)


def sweep_to(unit: UnitOfWork, sweep: Sweep, number: int) -> None:
    """Note that the decisions through this number are in line. After the last, the sweep is over."""
    assert unit.state.excluded
    sweep.through = number
    if number >= sweep.last:
        unit.state.excluded.sweep = None
        settle(unit)


def settle(unit: UnitOfWork) -> None:
    """Renew all that was concluded from the decisions that have been taken out or put back."""
    state, excluded = unit.state, unit.state.excluded
    if excluded is None or excluded.sweep:
        return
    unit.jobs_may_be_due = True
    earliest, excluded.unsettled_from = excluded.unsettled_from, None
    if earliest is None:
        return
    if _drop_change_points(unit, earliest) or state.rules.step_size:  # neither can be taken back in place
        unit.start_rebuild(keeps_order=False)
    state.define(state.definition)
    state.row.updates_at_shift = state.row.updates
    unit.analyse_soon()


def _drop_change_points(unit: UnitOfWork, moment: int) -> bool:
    """Forget the changes in arms that were found after this moment. An analysis finds the real ones again."""
    session, state, serial = unit.session, unit.state, unit.state.row.serial
    outdated = [arm for arm, change in state.change_points.items() if change.found_at > moment]
    if outdated:
        change_points.drop_found_after(session, serial, moment)
        latest = dict(reversed(change_points.newest(session, serial, limit=None)))
        for arm in outdated:
            state.arms[arm].change = latest.get(arm)
            catalog.update_arm(session, serial, arm, change=latest.get(arm))
        state.define(state.definition)
        dropped_at = state.incidents.changes_dropped_at | dict.fromkeys(outdated, unit.now)
        unit.note_incidents(changes_dropped_at=dropped_at)
    return bool(outdated)


def _credit_afresh(unit: UnitOfWork, lender: DecisionRow) -> None:
    """Withdraw a decision's events from the earlier decisions that they count for, or restore them."""
    unit.save()  # the visitor's decisions are read below
    keys = visitors.keys_of(unit.session, lender.key) if lender.key else ()
    wanted = [(lender.experiment, key) for key in keys]
    visits = statements.load_decisions(unit.session, statements.BY_KEY, wanted) or [lender]
    for decision in _load(unit, from_json(lender.credits_to or "[]")):
        lenders = [each for each in visits if decision.number in from_json(each.credits_to or "[]")]
        for metric in None, *by_metric(lender.metrics).keys() & unit.state.metric_rules.keys():
            returning.credit_afresh(unit, decision, metric, events_of(lender, metric), lenders)


def _load(unit: UnitOfWork, numbers: Collection[int]) -> list[DecisionRow]:
    """Those of these decisions that are still in the log."""
    state = unit.state
    wanted = [(state.row.serial, number) for number in numbers if number > state.retention.trimmed]
    return statements.load_decisions(unit.session, statements.BY_NUMBER, wanted)
