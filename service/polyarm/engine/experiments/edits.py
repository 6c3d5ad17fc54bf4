"""Creating, changing and deleting experiments and arms. Each runs as one of the writer's jobs."""

import math
from typing import Any

from pydantic_core import to_json

from polyarm import limits
from polyarm.bandits.policies import Policy
from polyarm.bandits.stats import ArmStats, Rules
from polyarm.engine.clock import SECOND
from polyarm.engine.experiments.views import ExperimentJson, describe
from polyarm.engine.ledger import Ledger
from polyarm.engine.state import State, no_such_experiment
from polyarm.engine.transaction import Transaction
from polyarm.errors import ApiError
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
from polyarm.storage import catalog, statements
from polyarm.storage.rows import ArmRow

FIXED_AT_CREATION = ("step_size", "initial_value", "half_life_seconds")


def create_experiment(transaction: Transaction, new: NewExperiment) -> ExperimentJson:
    now = transaction.session.now()
    definition = Definition(**{name: getattr(new, name) for name in Definition.model_fields})
    if not (row := catalog.insert_experiment(transaction.session, new.id, now, definition.model_dump_json())):
        raise ApiError(
            "experiment_exists", f"The experiment {new.id!r} exists; choose another id, or delete it."
        )
    arms, stats = _insert_arms(transaction, row.serial, 0, new.arms, definition, now)
    ledger = transaction.adopt(State(row, now, definition, arms, stats), now)
    ledger.stats.update(enumerate(stats))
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
    catalog.update_definition(transaction.session, state.row.serial, definition.model_dump_json())
    return _finish(transaction, ledger, definition)


def delete_experiment(transaction: Transaction, id: str) -> None:
    """Free the id at once. Upkeep purges the rest in chunks."""
    if not (serials := _lock_unread(transaction, [id])):
        raise no_such_experiment(id)
    catalog.mark_deleted(transaction.session, serials[0])


def add_arm(transaction: Transaction, id: str, new: NewArm) -> ExperimentJson:
    ledger = transaction.lock_one(id)
    state, position = ledger.state, len(ledger.state.arms)
    if new.name in state.positions:
        raise ApiError("arm_exists", f"The arm {new.name!r} exists already; choose another name.")
    if position >= limits.ARMS:
        raise ApiError("invalid_request", f"An experiment may have at most {limits.ARMS:,} arms.")
    [arm], [stats] = _insert_arms(
        transaction, state.row.serial, position, [new], state.definition, ledger.tick()
    )
    state.arms.append(arm)
    state.stats.append(stats)
    ledger.stats[position] = stats
    return _finish(transaction, ledger, state.definition)


def change_arm(transaction: Transaction, id: str, name: str, change: ArmChange) -> ExperimentJson:
    ledger = transaction.lock_one(id)
    state = ledger.state
    if (position := state.positions.get(name)) is None:
        raise ApiError("arm_not_found", f"The experiment {id!r} has no arm named {name[:200]!r}.")
    arm = state.arms[position]
    if "active" in change.model_fields_set:
        if not change.active and state.candidates == (position,):
            remedy = "unpin it" if name == state.definition.pinned_arm else "add or activate another arm"
            raise ApiError("arm_in_use", f"The arm {name!r} is the only one being served; {remedy} first.")
        arm.active = change.active
        catalog.update_arm(transaction.session, state.row.serial, position, active=change.active)
    if "payload" in change.model_fields_set:
        arm.has_payload = change.payload is not None
        catalog.update_arm(transaction.session, state.row.serial, position, payload=_as_text(change.payload))
    return _finish(transaction, ledger, state.definition)


def erase_key(transaction: Transaction, ids: list[str], key: str) -> int:
    """Take a key off its decisions in these experiments, and say how many there were."""
    wanted = [(serial, key) for serial in _lock_unread(transaction, ids)]
    decisions = statements.load_decisions(transaction.session, statements.BY_KEY, wanted)
    catalog.erase_keys(transaction.session, decisions)
    return len(decisions)


def _lock_unread(transaction: Transaction, ids: list[str]) -> list[int]:
    """Their serials. Erasing must work even on an experiment that this version cannot read."""
    return [serial for _, serial, _ in statements.find_experiments(transaction.session, statements.LOCK, ids)]


def _finish(transaction: Transaction, ledger: Ledger, definition: Definition) -> ExperimentJson:
    """Check the experiment as it now stands. A refusal rolls the whole job back."""
    state = ledger.state
    served = (state.active, state.definition.pinned_arm)
    state.define(definition)
    if not state.arms[state.candidates[0]].active:
        raise ApiError(
            "unknown_arm", f"The arm {definition.pinned_arm!r} is inactive; activate it to pin it."
        )
    if definition.policy.needs_variance:
        for arm in state.arms:
            if (
                arm.history
                and (history := History.model_validate_json(arm.history)).n
                and history.std is None
            ):
                raise ApiError(
                    "invalid_request",
                    f"On an unbounded range, this policy needs a std in the history of {arm.name!r}.",
                )
    if served != (state.active, definition.pinned_arm):
        ledger.end_period()
    return describe(transaction.session, state, ledger.tick())


def _insert_arms(
    transaction: Transaction,
    serial: int,
    first: int,
    new_arms: list[NewArm],
    definition: Definition,
    now: int,
) -> tuple[list[ArmRow], list[ArmStats]]:
    rules = rules_of(definition.policy, definition.reward)
    rows, arms, stats = [], [], []
    for new in new_arms:
        history = new.history and _complete_history(new.name, new.history, rules)
        arm = ArmRow(new.name, new.active, _as_text(history), new.payload is not None)
        arms.append(arm)
        rows.append((arm, _as_text(new.payload)))
        earlier = (history.n, history.q, history.std or 0.0) if history else ()
        stats.append(ArmStats.start(rules, now / SECOND, *earlier))
    catalog.insert_arms(transaction.session, serial, first, rows)
    return arms, stats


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
    kept = {name: value for name in FIXED_AT_CREATION if (value := getattr(old, name, None)) is not None}
    for name in FIXED_AT_CREATION:
        if name in kept and not hasattr(new, name):
            reason = f"{new.name} cannot keep it"
        elif name in new.model_fields_set and getattr(new, name) != kept.get(name):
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
    return new


def _as_text(value: Any) -> str | None:
    return None if value is None else to_json(value).decode()
