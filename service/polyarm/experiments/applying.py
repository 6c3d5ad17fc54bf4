"""Bringing an experiment to a whole definition, such as one that is kept in git.

What the service or an operator has done meanwhile stays, unless the definition says otherwise: a pin, an
ending, and a guardrail's stop.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Never

from pydantic_core import from_json

from polyarm.counting.state import ExperimentState, history_of
from polyarm.counting.unit_of_work import UnitOfWork
from polyarm.errors import ApiError, PolyarmError
from polyarm.experiments import arms, edits
from polyarm.experiments.revising import Editor, as_text, record, reply
from polyarm.experiments.validation import check_can_become
from polyarm.experiments.views import ExperimentJson, describe
from polyarm.schemas.experiments import Definition, NewArm, NewExperiment, rules_of
from polyarm.schemas.replies import Difference, Differences
from polyarm.serving.transaction import Transaction
from polyarm.storage import statements


class Applied(NamedTuple):
    experiment: ExperimentJson
    is_new: bool


class DryRunError(PolyarmError):
    """Raised to undo a dry run's transaction, which has been through all the checks of a real one."""

    def __init__(self, differences: Differences) -> None:
        super().__init__("a dry run")
        self.differences = differences


def apply_definition(transaction: Transaction, whole: NewExperiment, editor: Editor) -> Applied:
    unit, differences = _apply(transaction, whole, editor)
    if not differences.changes:
        return Applied(describe(unit.session, unit.state, unit.now), is_new=False)
    return Applied(reply(transaction, unit), is_new=differences.changes[0].setting == "id")


def try_definition(transaction: Transaction, whole: NewExperiment, editor: Editor) -> Differences:
    _, differences = _apply(transaction, whole, editor)
    if differences.changes:
        raise DryRunError(differences)
    return differences


def _apply(transaction: Transaction, whole: NewExperiment, editor: Editor) -> tuple[UnitOfWork, Differences]:
    if whole.id not in transaction.lock([whole.id]) and (unit := edits.create(transaction, whole, editor)):
        editor.check(revision=0)
        changes = [Difference(None, "id", None, whole.id), *map(_addition, whole.arms)]
        return unit, Differences(0, changes)

    unit = transaction.units.get(whole.id) or transaction.lock_one(whole.id)  # it may just have been created
    state, revision = unit.state, unit.state.revision
    editor.check(revision)
    definition = whole.definition()
    if _keeps_pin(state, whole):
        definition = definition.model_copy(update={"pinned_arm": state.definition.pinned_arm})
    check_can_become(state.definition, definition)

    added = [arm for arm in whole.arms if arm.name not in state.numbers]
    in_arms = list(_differences_in_arms(unit, whole.arms))
    in_settings = list(_differences_in("", state.definition.model_dump(), definition.model_dump()))
    if changes := [*in_settings, *map(_addition, added), *in_arms]:
        _edit(unit, editor, definition, added, in_arms)
    return unit, Differences(revision, changes)


def _keeps_pin(state: ExperimentState, whole: NewExperiment) -> bool:
    """Whether the present pin stays.

    An ending's pin stays while its `end` does. Otherwise each apply would unpin it, and it would end again.
    """
    has_reached_this_end = (
        state.ended_at is not None and whole.end is not None and whole.end == state.definition.end
    )
    return "pinned_arm" not in whole.model_fields_set or (has_reached_this_end and whole.pinned_arm is None)


def _edit(
    unit: UnitOfWork, editor: Editor, definition: Definition, added: list[NewArm], in_arms: list[Difference]
) -> None:
    """Make all the changes in one revision."""
    state = unit.state
    fields: dict[int, dict[str, Any]] = {}
    for difference in in_arms:
        setting, value = str(difference.setting), difference.after
        if setting == "stopped_by":  # the arm stays inactive, but now by a person's wish
            setting, value = "active", False
        fields.setdefault(state.numbers[str(difference.arm)], {})[setting] = value
    arms.add(unit, added, rules_of(definition.policy, definition.reward))
    arm_changes = [{"arm": arm.name, "added": True} for arm in added]
    arm_changes += [arms.update(unit, number, own) for number, own in fields.items()]
    _check_some_arm_serves(state, definition)
    change = edits.prepare_for(state, definition) | ({"arms": arm_changes} if arm_changes else {})
    record(unit, editor, change, definition)


def _differences_in(path: str, before: Any, after: Any) -> Iterator[Difference]:
    """Each setting that differs, under a name such as `reward.cap`."""
    if isinstance(before, dict) and isinstance(after, dict) and not _is_other_policy(path, before, after):
        for name in before | after:
            yield from _differences_in(f"{path}.{name}" if path else name, before.get(name), after.get(name))
    elif before != after:
        yield Difference(None, path, before, after)


def _is_other_policy(path: str, before: dict[str, Any], after: dict[str, Any]) -> bool:
    return path == "policy" and before["name"] != after["name"]


def _differences_in_arms(unit: UnitOfWork, listed: list[NewArm]) -> Iterator[Difference]:
    state, by_name = unit.state, {arm.name: arm for arm in listed}
    stored = unit.session.lookup(statements.ATTACHMENTS, [(state.row.serial,)])
    attachments = {number: (payload, features) for number, payload, features in stored}
    for number, arm in state.arms.items():
        wanted = by_name.get(arm.name)
        active = wanted is not None and wanted.active
        keeps_stop = arm.stopped_by and wanted and "active" not in wanted.model_fields_set
        if active != arm.active and not keeps_stop:
            yield Difference(arm.name, "active", arm.active, active)
        elif arm.stopped_by and not keeps_stop:
            yield Difference(arm.name, "stopped_by", arm.stopped_by, None)
        if wanted is None:
            continue

        _check_history(state, number, wanted)
        if wanted.max_share != arm.max_share:
            yield Difference(arm.name, "max_share", arm.max_share, wanted.max_share)
        payload, features = attachments.get(number, (None, None))
        if as_text(wanted.payload) != payload:
            yield Difference(arm.name, "payload", from_json(payload or "null"), wanted.payload)
        if as_text(wanted.features or None) != features:
            yield Difference(arm.name, "features", from_json(features or "null"), wanted.features)


def _addition(arm: NewArm) -> Difference:
    return Difference(arm.name, None, None, arm.model_dump(exclude_defaults=True))


def _check_history(state: ExperimentState, number: int, wanted: NewArm) -> None:
    """A history has long been counted, so a definition may leave it out, but not give another."""
    if wanted.history is None:
        return
    stored = history_of(state.arms[number]).model_dump()
    if stored | wanted.history.model_dump(exclude_none=True) != stored:
        detail = (
            f"history of {wanted.name!r} is fixed when the arm is added; leave it out, or add another arm."
        )
        raise ApiError("invalid_request", detail)


def _check_some_arm_serves(state: ExperimentState, definition: Definition) -> None:
    inactive = {arm.name for arm in state.arms.values() if not arm.active}
    if definition.pinned_arm in inactive:
        _refuse(f'The arm {definition.pinned_arm!r} is pinned; keep it active, or send "pinned_arm": null.')
    if len(inactive) == len(state.arms):
        _refuse('A guardrail has stopped each arm that would be left; give one of them "active": true.')


def _refuse(detail: str) -> Never:
    raise ApiError("arm_in_use", detail)
