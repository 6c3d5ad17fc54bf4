"""Creating, changing and deleting experiments and arms. Each runs as one of the writer's jobs."""

import math
from typing import Any

from pydantic_core import to_json

from polyarm import limits
from polyarm.bandits.analysis import first_due
from polyarm.bandits.policies import Policy
from polyarm.bandits.stats import Rules
from polyarm.engine.clock import SECOND
from polyarm.engine.experiments.views import ExperimentJson, describe
from polyarm.engine.ledger import Ledger
from polyarm.engine.state import State, history_of, no_such_experiment, starting_stats
from polyarm.engine.transaction import Transaction
from polyarm.errors import ApiError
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
from polyarm.storage import catalog, sums
from polyarm.storage.rows import ArmRow
from polyarm.storage.statements import StoredExperiment


def create_experiment(transaction: Transaction, new: NewExperiment) -> ExperimentJson:
    now = transaction.session.now()
    definition = Definition(**{name: getattr(new, name) for name in Definition.model_fields})
    if not (row := catalog.insert_experiment(transaction.session, new.id, now, definition.model_dump_json())):
        raise ApiError(
            "experiment_exists", f"The experiment {new.id!r} exists; choose another id, or delete it."
        )
    row.analyse_after = first_due(len(new.arms), seeks_verdict=definition.policy.seeks_verdict)
    arms = _insert_arms(transaction, row.serial, 0, new.arms, definition, now)
    rules = rules_of(definition.policy, definition.reward)
    stats = {number: starting_stats(arm, rules) for number, arm in arms.items()}
    stored = StoredExperiment(row, now, "", None, len(arms), arms, {row.edition: stats})
    ledger = transaction.adopt(State(stored, definition), now)
    ledger.books.changed |= stats
    return _finish(transaction, ledger, definition)


def change_experiment(transaction: Transaction, id: str, change: ExperimentChange) -> ExperimentJson:
    ledger = transaction.lock_one(id)
    state, old = ledger.state, ledger.state.definition
    changes = {name: getattr(change, name) for name in change.model_fields_set}
    if "policy" in changes:
        changes["policy"] = _keep_fixed_fields(old.policy, change.policy)
    if "reward" in changes:
        changes["reward"] = _widen(old.reward, change.reward)
    definition = old.model_copy(update=changes)
    if state.row.closes_at is not None:
        state.row.closes_at += round(definition.reward.window_seconds * SECOND) - state.window
    catalog.update_definition(transaction.session, state.row.serial, definition=definition.model_dump_json())
    return _finish(transaction, ledger, definition)


def delete_experiment(transaction: Transaction, id: str) -> None:
    """Free the id at once. Upkeep purges the rest in chunks."""
    if not (serials := transaction.lock_unread([id])):
        raise no_such_experiment(id)
    catalog.mark_deleted(transaction.session, serials[0])


def add_arm(transaction: Transaction, id: str, new: NewArm) -> ExperimentJson:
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
    return _finish(transaction, ledger, state.definition)


def change_arm(transaction: Transaction, id: str, name: str, change: ArmChange) -> ExperimentJson:
    ledger = transaction.lock_one(id)
    state, number = ledger.state, _named_arm(ledger.state, name)
    arm = state.arms[number]
    if "active" in change.model_fields_set:
        if not change.active and state.candidates == (number,):
            remedy = "unpin it" if name == state.definition.pinned_arm else "add or activate another arm"
            raise ApiError("arm_in_use", f"The arm {name!r} is the only one being served; {remedy} first.")
        if change.active and not arm.active:
            ledger.offer([number], state.row.decisions)
        arm.active = change.active
        catalog.update_arm(transaction.session, state.row.serial, number, active=change.active)
    if "payload" in change.model_fields_set:
        arm.has_payload = change.payload is not None
        catalog.update_arm(transaction.session, state.row.serial, number, payload=_as_text(change.payload))
    return _finish(transaction, ledger, state.definition)


def remove_arm(transaction: Transaction, id: str, name: str) -> ExperimentJson:
    ledger = transaction.lock_one(id)
    state, number = ledger.state, _named_arm(ledger.state, name)
    if state.arms[number].active:
        raise ApiError("arm_in_use", f"The arm {name!r} is active; deactivate it first.")
    catalog.update_arm(transaction.session, state.row.serial, number, payload=None)
    sums.drop_arm(transaction.session, state.row.serial, number)
    for by_arm in state.arms, state.stats, state.draft:
        by_arm.pop(number, None)
    return _finish(transaction, ledger, state.definition)


def _named_arm(state: State, name: str) -> int:
    if name not in state.numbers:
        raise ApiError("arm_not_found", f"The experiment {state.row.id!r} has no arm named {name[:200]!r}.")
    return state.numbers[name]


def _finish(transaction: Transaction, ledger: Ledger, definition: Definition) -> ExperimentJson:
    """Check the experiment as it now stands. A refusal rolls the whole job back."""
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
    now = ledger.tick()
    transaction.save()
    return describe(transaction.session, state, now)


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
        rows.append(
            (ArmRow(new.name, new.active, history, new.payload is not None, now), _as_text(new.payload))
        )
    catalog.insert_arms(transaction.session, serial, first, rows)
    return {number: arm for number, (arm, _) in enumerate(rows, first)}


def _complete_history(name: str, history: History, rules: Rules) -> History:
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
    return None if value is None else to_json(value).decode()
