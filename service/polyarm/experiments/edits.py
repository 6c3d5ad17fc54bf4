"""Creating, changing and deleting experiments and arms. Each runs as one of the writer's jobs."""

import math
from typing import Any

from pydantic_core import to_json

from polyarm import limits
from polyarm.clock import SECOND
from polyarm.counting.state import State, history_of, no_such_experiment, starting_stats
from polyarm.counting.unit_of_work import Ledger
from polyarm.errors import ApiError
from polyarm.experiments.views import ExperimentJson, describe
from polyarm.fields import looks
from polyarm.schemas.experiments import (
    ArmChange,
    Definition,
    ExperimentChange,
    History,
    NewArm,
    NewExperiment,
    RewardChange,
    RewardSettings,
    rules_of,
)
from polyarm.serving.transaction import Transaction
from polyarm.stats.analysis import first_due
from polyarm.stats.policies import Policy
from polyarm.stats.rules import CountingRules
from polyarm.storage import alarms, catalog, revisions, sums
from polyarm.storage.rows import ArmRow, Life
from polyarm.storage.session import Session
from polyarm.storage.statements import StoredExperiment


def create_experiment(transaction: Transaction, new: NewExperiment, by: str) -> ExperimentJson:
    now = transaction.session.now()
    definition = new.definition()
    if not (
        row := catalog.insert_experiment(transaction.session, new.id, now, **_columns(new.id, definition))
    ):
        raise ApiError(
            "experiment_exists", f"The experiment {new.id!r} exists; choose another id, or delete it."
        )
    row.analyse_after = first_due(len(new.arms), seeks_verdict=definition.policy.seeks_verdict)
    arms = _insert_arms(transaction, row.serial, 0, new.arms, definition, now)
    rules = rules_of(definition.policy, definition.reward)
    stats = {number: starting_stats(arm, rules) for number, arm in arms.items()}
    stored = StoredExperiment(row, now, "", None, len(arms), arms, {row.edition: stats}, Life())
    ledger = transaction.adopt(State(stored, definition), now)
    ledger.books.changed |= stats
    if any(arm.features for arm in new.arms):
        transaction.call_for_model(ledger)
    created = definition.model_dump() | {"arms": [arm.name for arm in new.arms]}
    return _finish(transaction, ledger, definition, by, {"created": created})


def change_experiment(transaction: Transaction, id: str, change: ExperimentChange, by: str) -> ExperimentJson:
    ledger = transaction.lock_one(id)
    state, old = ledger.state, ledger.state.definition
    changes = change.settings()
    if "if_pinned" in change.model_fields_set and change.if_pinned != old.pinned_arm:
        now = "no arm" if old.pinned_arm is None else repr(old.pinned_arm)
        raise ApiError("experiment_changed", f"The experiment has changed meanwhile: {now} is pinned now.")
    if "policy" in changes:
        changes["policy"] = _keep_fixed_fields(old.policy, change.policy)
    if "reward" in changes:
        changes["reward"] = _widen(old.reward, change.reward)
    if old.pinned_arm is not None and changes.get("pinned_arm", old.pinned_arm) is None:
        changes.setdefault("end", None)  # or it would end again at once
        state.life.ended_at = None
    definition = old.model_copy(update=changes)
    try:
        definition.check_together()
    except ValueError as error:
        raise ApiError("invalid_request", f"{error}.") from None
    if state.row.closes_at is not None:
        state.row.closes_at += round(definition.reward.window_seconds * SECOND) - state.window
    return redefine(transaction, ledger, definition, by, _differences(old, definition))


def redefine(
    transaction: Transaction, ledger: Ledger, definition: Definition, by: str, change: dict[str, Any]
) -> ExperimentJson:
    row, ended_at = ledger.state.row, ledger.state.life.ended_at
    catalog.update_definition(
        transaction.session, row.serial, ended_at=ended_at, **_columns(row.id, definition)
    )
    return _finish(transaction, ledger, definition, by, change)


def delete_experiment(transaction: Transaction, id: str) -> None:
    """Free the id at once. Upkeep purges the rest in chunks."""
    if not (serials := transaction.lock_unread([id])):
        raise no_such_experiment(id)
    catalog.mark_deleted(transaction.session, serials[0])


def add_arm(transaction: Transaction, id: str, new: NewArm, by: str) -> ExperimentJson:
    ledger = transaction.lock_one(id)
    state, number = ledger.state, ledger.state.next_arm
    new_look = looks(new.name)
    if twin := next((name for name in state.numbers if looks(name) == new_look), None):
        raise ApiError("arm_exists", f"The arm {twin!r} exists already; choose a name that looks different.")
    if len(state.arms) >= limits.ARMS:
        raise ApiError(
            "invalid_request", f"An experiment may have at most {limits.ARMS:,} arms; remove an inactive one."
        )
    state.arms |= _insert_arms(transaction, state.row.serial, number, [new], state.definition, ledger.tick())
    state.stats[number], state.next_arm = starting_stats(state.arms[number], state.rules), number + 1
    ledger.offer([number], state.row.decisions)
    if new.features:
        transaction.call_for_model(ledger)
    return _finish(transaction, ledger, state.definition, by, {"arm": new.name, "added": True})


def change_arm(transaction: Transaction, id: str, name: str, change: ArmChange, by: str) -> ExperimentJson:
    ledger = transaction.lock_one(id)
    state, number = ledger.state, _named_arm(ledger.state, name)
    arm, changed = state.arms[number], change.model_dump(exclude_unset=True)
    if change.active == arm.active:
        del changed["active"]
    if "active" in changed:
        if not change.active and state.candidates == (number,):
            remedy = "unpin it" if name == state.definition.pinned_arm else "add or activate another arm"
            raise ApiError("arm_in_use", f"The arm {name!r} is the only one being served; {remedy} first.")
        if change.active:
            ledger.offer([number], state.row.decisions)
        arm.active = change.active
        catalog.update_arm(transaction.session, state.row.serial, number, active=change.active)
    if "payload" in changed:
        arm.has_payload = change.payload is not None
        catalog.update_arm(transaction.session, state.row.serial, number, payload=_as_text(change.payload))
    if "features" in changed:
        catalog.update_arm(
            transaction.session, state.row.serial, number, features=_as_text(change.features or None)
        )
        if change.features:
            transaction.call_for_model(ledger)
    return _finish(transaction, ledger, state.definition, by, changed and {"arm": name} | changed)


def remove_arm(transaction: Transaction, id: str, name: str, by: str) -> ExperimentJson:
    ledger = transaction.lock_one(id)
    state, number = ledger.state, _named_arm(ledger.state, name)
    if state.arms[number].active:
        raise ApiError("arm_in_use", f"The arm {name!r} is active; deactivate it first.")
    catalog.update_arm(transaction.session, state.row.serial, number, payload=None, features=None)
    sums.drop_arm(transaction.session, state.row.serial, number)
    for by_arm in state.arms, state.stats, state.draft:
        by_arm.pop(number, None)
    return _finish(transaction, ledger, state.definition, by, {"arm": name, "removed": True})


def _named_arm(state: State, name: str) -> int:
    if name not in state.numbers:
        raise ApiError("arm_not_found", f"The experiment {state.row.id!r} has no arm named {name[:200]!r}.")
    return state.numbers[name]


def _finish(
    transaction: Transaction, ledger: Ledger, definition: Definition, by: str, change: dict[str, Any]
) -> ExperimentJson:
    """Check the experiment as it now stands, and record the change. A refusal rolls the whole job back."""
    state = ledger.state
    served, sought_verdict = (state.active, state.definition.pinned_arm), state.seeks_verdict
    cap = state.rules.cap
    state.define(definition)
    if state.rules.cap != cap:
        ledger.begin_recount()
    if not state.arms[state.candidates[0]].active:
        raise ApiError(
            "unknown_arm", f"The arm {definition.pinned_arm!r} is inactive; activate it to pin it."
        )
    if definition.policy.needs_variance:
        for arm in state.arms.values():
            if (history := history_of(arm)).n and history.std is None:
                raise ApiError(
                    "invalid_request",
                    f"On an unbounded range, this policy needs a std in the history of {arm.name!r}.",
                )
    if served != (state.active, definition.pinned_arm):
        state.row.period_end = 0
        if state.row.decisions:
            state.row.changes = state.row.analyse_after = 0
    if state.seeks_verdict and not sought_verdict:
        state.row.analyse_after = 0
    now, session, row = ledger.tick(), transaction.session, state.row
    if change:
        revisions.add(
            session, row.serial, now, by, row.decisions + 1, to_json(change, inf_nan_mode="null").decode()
        )
        _wake_jobs(session, state)
    transaction.save()
    return describe(session, state, now)


def _wake_jobs(session: Session, state: State) -> None:
    """Each sets its own next alarm, or none if it is no longer wanted."""
    definition, serial = state.definition, state.row.serial
    alarms.ring_all(session, serial)
    if definition.end:
        alarms.ring(session, serial, "end")
    if definition.keep_seconds:
        alarms.ring(session, serial, "trim")


def _columns(id: str | None, definition: Definition) -> dict[str, Any]:
    return {
        "definition": definition.model_dump_json(),
        "searched": f"{id}\n{definition.description}".casefold(),
        "pinned": definition.pinned_arm is not None,
    }


def _differences(old: Definition, new: Definition) -> dict[str, Any]:
    """As a PATCH would give them."""
    before, after = old.model_dump(), new.model_dump()
    changed = {name: value for name, value in after.items() if value != before[name]}
    if "reward" in changed:
        changed["reward"] = dict(
            item for item in after["reward"].items() if item not in before["reward"].items()
        )
    return changed


def _insert_arms(
    transaction: Transaction,
    serial: int,
    first: int,
    new_arms: list[NewArm],
    definition: Definition,
    now: int,
) -> dict[int, ArmRow]:
    rules, rows = rules_of(definition.policy, definition.reward), []
    for new in new_arms:
        history = _as_text(new.history and _complete_history(new.name, new.history, rules))
        row = ArmRow(new.name, new.active, history, new.payload is not None, now)
        rows.append((row, _as_text(new.payload), _as_text(new.features or None)))
    catalog.insert_arms(transaction.session, serial, first, rows)
    return {number: arm for number, (arm, _, _) in enumerate(rows, first)}


def _complete_history(name: str, history: History, rules: CountingRules) -> History:
    if not rules.low <= history.q <= rules.high:
        raise ApiError(
            "invalid_request",
            f"history.q of {name!r} is a mean reward, so it must lie from {rules.low:g} to {rules.high:g}.",
        )
    if (history.std or 0) > rules.high - rules.low:
        raise ApiError(
            "invalid_request",
            f"history.std of {name!r} is wider than the reward's range; give it in the units of one reward.",
        )
    if history.std is None and math.isfinite(rules.high - rules.low):
        widest = math.sqrt((history.q - rules.low) * (rules.high - history.q))
        return history.model_copy(update={"std": widest})
    return history


def _keep_fixed_fields(old: Policy, new: Policy) -> Policy:
    kept = {name: value for name, value in old.counting.items() if value is not None}
    for name in old.counting | new.counting:
        if name in kept and name not in new.counting:
            reason = f"{new.name} cannot keep it"
        elif name in new.model_fields_set and new.counting[name] != kept.get(name):
            reason = "cannot be changed"
        else:
            continue
        raise ApiError(
            "invalid_request", f"policy.{name} is fixed at creation and {reason}; create a new experiment."
        )
    return new.model_copy(update=kept)


def _widen(old: RewardSettings, change: RewardChange) -> RewardSettings:
    new = old.model_copy(update=change.model_dump(exclude_unset=True))
    if new.default != old.default:
        raise ApiError("invalid_request", "reward.default is fixed at creation; create a new experiment.")
    if new.range[0] > old.range[0] or new.range[1] < old.range[1]:
        raise ApiError("invalid_request", "reward.min and reward.max may widen the range, but not narrow it.")
    try:
        new.check_cap()
    except ValueError as error:
        raise ApiError("invalid_request", f"reward.{error}.") from None
    return new


def _as_text(value: Any) -> str | None:
    return None if value is None else to_json(value, inf_nan_mode="null").decode()
