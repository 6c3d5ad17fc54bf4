"""Creating, changing and deleting experiments and arms.

Each edit is a transaction, which a refusal undoes.
"""

from typing import Any

from pydantic_core import to_json

from polyarm import limits
from polyarm.counting.state import ExperimentState, no_such_experiment, starting_stats
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.errors import ApiError
from polyarm.experiments.validation import changed_definition, check_servable, completed_history
from polyarm.experiments.views import ExperimentJson, describe
from polyarm.fields import looks
from polyarm.schemas.experiments import (
    ArmChange,
    Definition,
    ExperimentChange,
    NewArm,
    NewExperiment,
    rules_of,
)
from polyarm.serving.transaction import Transaction
from polyarm.stats.analysis import first_due
from polyarm.stats.rules import CountingRules
from polyarm.storage import catalog, revisions, sums
from polyarm.storage.rows import ArmRow, Retention
from polyarm.storage.session import Session
from polyarm.storage.statements import StoredExperiment

SERVICE_AS_AUTHOR = "polyarm"


def create_experiment(transaction: Transaction, new: NewExperiment, by: str) -> ExperimentJson:
    session, now, definition = transaction.session, transaction.session.now(), new.definition()
    row = catalog.insert_experiment(session, new.id, now, **_columns(new.id, definition))
    if row is None:
        raise ApiError(
            "experiment_exists", f"The experiment {new.id!r} exists; choose another id, or delete it."
        )
    row.analyse_after = first_due(len(new.arms), seeks_verdict=definition.policy.seeks_verdict)
    rules = rules_of(definition.policy, definition.reward)
    arms = _insert_arms(session, row.serial, dict(enumerate(new.arms)), rules, now)
    stored = StoredExperiment(
        row=row,
        created_at=now,
        ended_at=None,
        definition="",
        analysis=None,
        retention=Retention(),
        next_arm=len(arms),
        arms=arms,
        stats={row.generation: {number: starting_stats(arm, rules) for number, arm in arms.items()}},
    )
    unit = transaction.add(ExperimentState(stored, definition), now)
    unit.state.live.changed_arms.update(arms)
    if any(arm.features for arm in new.arms):
        unit.use_context()
    created = definition.model_dump() | {"arms": [arm.name for arm in new.arms]}
    _record(unit, definition, by, {"created": created})
    return _reply(transaction, unit)


def change_experiment(transaction: Transaction, id: str, change: ExperimentChange, by: str) -> ExperimentJson:
    unit = transaction.lock_one(id)
    state, old = unit.state, unit.state.definition
    new = changed_definition(old, change)
    if state.ended_at is not None and new.pinned_arm is not None and new.end not in (None, old.end):
        raise ApiError(
            "invalid_request",
            'end: this experiment has ended. To run it again, send "pinned_arm": null with the new end.',
        )
    if new.pinned_arm is None:
        state.ended_at = None
    _redefine(unit, new, by, _differences(old, new))
    return _reply(transaction, unit)


def end_experiment(unit: UnitOfWork, arm: str, reason: str) -> None:
    """Pin an arm because a condition of the experiment's `end` is met."""
    unit.state.ended_at = unit.tick()
    definition = unit.state.definition.model_copy(update={"pinned_arm": arm})
    _redefine(unit, definition, SERVICE_AS_AUTHOR, {"pinned_arm": arm, "ended": reason})


def delete_experiment(transaction: Transaction, id: str) -> None:
    """Free the id at once. A job purges the rest in chunks."""
    if not (serials := transaction.lock_without_loading([id])):
        raise no_such_experiment(id)
    catalog.mark_deleted(transaction.session, serials[0])


def add_arm(transaction: Transaction, id: str, new: NewArm, by: str) -> ExperimentJson:
    unit = transaction.lock_one(id)
    state, number = unit.state, unit.state.next_arm
    new_look = looks(new.name)
    if twin := next((name for name in state.numbers if looks(name) == new_look), None):
        raise ApiError("arm_exists", f"The arm {twin!r} exists already; choose a name that looks different.")
    if len(state.arms) >= limits.ARMS:
        raise ApiError(
            "invalid_request", f"An experiment may have at most {limits.ARMS:,} arms; remove an inactive one."
        )
    state.arms |= _insert_arms(unit.session, state.row.serial, {number: new}, state.rules, unit.tick())
    state.next_arm += 1
    state.complete(state.live)
    unit.note_offered([number], state.row.decisions)
    if new.features:
        unit.use_context()
    _record(unit, state.definition, by, {"arm": new.name, "added": True})
    return _reply(transaction, unit)


def change_arm(transaction: Transaction, id: str, name: str, change: ArmChange, by: str) -> ExperimentJson:
    unit = transaction.lock_one(id)
    state, number = unit.state, _named_arm(unit.state, name)
    arm, changed, columns = state.arms[number], change.model_dump(exclude_unset=True), dict[str, Any]()
    if change.active == arm.active:
        del changed["active"]
    if "active" in changed:
        if not change.active and state.candidates == (number,):
            remedy = "unpin it" if name == state.definition.pinned_arm else "add or activate another arm"
            raise ApiError("arm_in_use", f"The arm {name!r} is the only one being served; {remedy} first.")
        if change.active:
            unit.note_offered([number], state.row.decisions)
        arm.active = columns["active"] = change.active
    if "payload" in changed:
        arm.has_payload = change.payload is not None
        columns["payload"] = _as_text(change.payload)
    if "features" in changed:
        columns["features"] = _as_text(change.features or None)
        if change.features:
            unit.use_context()
    if columns:
        catalog.update_arm(unit.session, state.row.serial, number, **columns)
    _record(unit, state.definition, by, changed and {"arm": name} | changed)
    return _reply(transaction, unit)


def remove_arm(transaction: Transaction, id: str, name: str, by: str) -> ExperimentJson:
    unit = transaction.lock_one(id)
    state, number = unit.state, _named_arm(unit.state, name)
    if state.arms[number].active:
        raise ApiError("arm_in_use", f"The arm {name!r} is active; deactivate it first.")
    catalog.update_arm(unit.session, state.row.serial, number, payload=None, features=None)
    sums.drop_arm(unit.session, state.row.serial, number)
    del state.arms[number]
    for aggregates in filter(None, (state.live, state.next_generation)):
        del aggregates.stats[number]
    _record(unit, state.definition, by, {"arm": name, "removed": True})
    return _reply(transaction, unit)


def _named_arm(state: ExperimentState, name: str) -> int:
    if name not in state.numbers:
        raise ApiError("arm_not_found", f"The experiment {state.row.id!r} has no arm named {name[:200]!r}.")
    return state.numbers[name]


def _redefine(unit: UnitOfWork, definition: Definition, by: str, change: dict[str, Any]) -> None:
    unit.update_definition(ended_at=unit.state.ended_at, **_columns(unit.state.row.id, definition))
    _record(unit, definition, by, change)


def _record(unit: UnitOfWork, definition: Definition, by: str, change: dict[str, Any]) -> None:
    """What every edit ends with: check the experiment as it now stands, act on that, and write a revision."""
    state, row = unit.state, unit.state.row
    old_cap, sought_verdict = state.rules.cap, state.seeks_verdict
    was_served = state.active, state.definition.pinned_arm
    state.define(definition)
    check_servable(state)

    if state.rules.cap != old_cap:  # what a decision adds to the statistics depends on it
        unit.start_rebuild()
    if was_served != (state.active, definition.pinned_arm):
        row.period_full_at = 0  # so that the next decision starts a period
        if row.decisions:
            row.updates_at_shift = row.updates
            unit.analyse_soon()
    if state.seeks_verdict and not sought_verdict:
        unit.analyse_soon()

    now = unit.tick()
    if change:
        revisions.add(unit.session, row.serial, now, by, row.decisions + 1, _as_text(change) or "")
        unit.jobs_may_be_due = True


def _reply(transaction: Transaction, unit: UnitOfWork) -> ExperimentJson:
    transaction.save()  # which finishes a short rebuild, so that the reply shows its result
    return describe(unit.session, unit.state, unit.now)


def _columns(id: str | None, definition: Definition) -> dict[str, Any]:
    """The columns of `definitions` that follow from the definition."""
    return {
        "definition": definition.model_dump_json(),
        "search_text": f"{id}\n{definition.description}".casefold(),
        "pinned": definition.pinned_arm is not None,
    }


def _differences(old: Definition, new: Definition) -> dict[str, Any]:
    """The settings that have changed, as a PATCH would give them."""
    before, after = old.model_dump(), new.model_dump()
    changed = {name: value for name, value in after.items() if value != before[name]}
    if "reward" in changed:
        reward = changed["reward"]
        changed["reward"] = {name: value for name, value in reward.items() if value != before["reward"][name]}
    return changed


def _insert_arms(
    session: Session, serial: int, new_arms: dict[int, NewArm], rules: CountingRules, now: int
) -> dict[int, ArmRow]:
    rows = {}
    for number, new in new_arms.items():
        history = _as_text(new.history and completed_history(new.name, new.history, rules))
        arm = ArmRow(new.name, new.active, history, has_payload=new.payload is not None, added_at=now)
        rows[number] = catalog.NewArmRow(arm, _as_text(new.payload), _as_text(new.features or None))
    catalog.insert_arms(session, serial, rows)
    return {number: row.arm for number, row in rows.items()}


def _as_text(value: Any) -> str | None:
    return None if value is None else to_json(value, inf_nan_mode="null").decode()
