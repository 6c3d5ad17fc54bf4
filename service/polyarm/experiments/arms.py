"""Adding, changing and removing an experiment's arms."""

from typing import Any

from polyarm import limits
from polyarm.counting.state import ExperimentState
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.errors import ApiError
from polyarm.experiments.revising import Change, Editor, as_text, lock_for, record, reply
from polyarm.experiments.validation import completed_history
from polyarm.experiments.views import ExperimentJson
from polyarm.fields import is_invisible, looks
from polyarm.schemas.experiments import ArmChange, NewArm
from polyarm.serving.transaction import Transaction
from polyarm.stats.rules import CountingRules
from polyarm.storage import catalog, sums
from polyarm.storage.rows import ArmRow
from polyarm.storage.session import Session


def add_arm(transaction: Transaction, id: str, new: NewArm, editor: Editor) -> ExperimentJson:
    unit = lock_for(transaction, id, editor)
    add(unit, [new], unit.state.rules)
    record(unit, editor, {"arm": new.name, "added": True})
    return reply(transaction, unit)


def change_arm(
    transaction: Transaction, id: str, name: str, change: ArmChange, editor: Editor
) -> ExperimentJson:
    unit = lock_for(transaction, id, editor)
    state, number = unit.state, _named_arm(unit.state, name)
    if change.active is False and state.candidates == (number,):
        remedy = "unpin it" if name == state.definition.pinned_arm else "add or activate another arm"
        raise ApiError("arm_in_use", f"The arm {name!r} is the only one being served; {remedy} first.")
    record(unit, editor, update(unit, number, change.model_dump(exclude_unset=True)))
    return reply(transaction, unit)


def remove_arm(transaction: Transaction, id: str, name: str, editor: Editor) -> ExperimentJson:
    unit = lock_for(transaction, id, editor)
    state, number = unit.state, _named_arm(unit.state, name)
    if state.arms[number].active:
        raise ApiError("arm_in_use", f"The arm {name!r} is active; deactivate it first.")
    catalog.update_arm(unit.session, state.row.serial, number, payload=None, features=None)
    sums.drop_arm(unit.session, state.row.serial, number)
    del state.arms[number]
    for aggregates in filter(None, (state.live, state.next_generation)):
        del aggregates.stats[number]
    record(unit, editor, {"arm": name, "removed": True})
    return reply(transaction, unit)


def add(unit: UnitOfWork, new_arms: list[NewArm], rules: CountingRules) -> None:
    """Add arms as part of an edit, after which the experiment has these rules."""
    state = unit.state
    names = {looks(name): name for name in state.numbers}
    for new in new_arms:
        if twin := names.get(looks(new.name)):
            raise ApiError(
                "arm_exists", f"The arm {twin!r} exists already; choose a name that looks different."
            )
    if len(state.arms) + len(new_arms) > limits.ARMS:
        raise ApiError(
            "invalid_request", f"An experiment may have at most {limits.ARMS:,} arms; remove an inactive one."
        )
    numbered = dict(enumerate(new_arms, state.next_arm))
    state.arms |= insert_arms(unit.session, state.row.serial, numbered, rules, unit.tick())
    state.next_arm += len(new_arms)
    state.complete(state.live)
    unit.note_offered(numbered, state.row.decisions)
    if any(new.features for new in new_arms):
        unit.use_context()


def update(unit: UnitOfWork, number: int, fields: dict[str, Any]) -> Change:
    """Set an arm's fields as part of an edit, and return what a revision should say of that.

    Setting `active` ends a guardrail's stop, unless `stopped_by` is given with it.
    """
    arm, changed, columns = unit.state.arms[number], fields.copy(), dict[str, Any]()
    if "active" in fields and (fields["active"], fields.get("stopped_by")) == (arm.active, arm.stopped_by):
        del changed["active"]
    if "max_share" in fields and fields["max_share"] == arm.max_share:
        del changed["max_share"]

    if "active" in changed:
        arm.active, arm.stopped_by, arm.switched_at = fields["active"], fields.get("stopped_by"), unit.tick()
        columns |= {"active": arm.active, "stopped_by": arm.stopped_by, "switched_at": arm.switched_at}
        if arm.active:
            unit.note_offered([number], unit.state.row.decisions)
    if "max_share" in changed:
        arm.max_share = columns["max_share"] = fields["max_share"]
    if "payload" in changed:
        arm.has_payload = fields["payload"] is not None
        columns["payload"] = as_text(fields["payload"])
    if "features" in changed:
        columns["features"] = as_text(fields["features"] or None)
        if fields["features"]:
            unit.use_context()
    if columns:
        catalog.update_arm(unit.session, unit.state.row.serial, number, **columns)
    return changed and {"arm": arm.name} | changed


def insert_arms(
    session: Session, serial: int, new_arms: dict[int, NewArm], rules: CountingRules, now: int
) -> dict[int, ArmRow]:
    rows = {}
    for number, new in new_arms.items():
        # The schema cannot check this, since a whole definition must still be able to name an older arm.
        if is_invisible(new.name):
            raise ApiError("invalid_request", "An arm's name needs at least one character that can be seen.")
        history = as_text(new.history and completed_history(new.name, new.history, rules))
        has_payload = new.payload is not None
        arm = ArmRow(new.name, new.active, history, has_payload, added_at=now, max_share=new.max_share)
        rows[number] = catalog.NewArmRow(arm, as_text(new.payload), as_text(new.features or None))
    catalog.insert_arms(session, serial, rows)
    return {number: row.arm for number, row in rows.items()}


def _named_arm(state: ExperimentState, name: str) -> int:
    if name not in state.numbers:
        raise ApiError("arm_not_found", f"The experiment {state.row.id!r} has no arm named {name[:200]!r}.")
    return state.numbers[name]
