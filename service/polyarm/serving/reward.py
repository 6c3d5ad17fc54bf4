"""The rules of reward, which are also those of a metric.

A request is checked in full before it changes anything, so one that is refused leaves no trace.
"""

import math
from collections.abc import Sequence
from random import Random

from polyarm import limits
from polyarm.counting.events import UNNAMED, Events, events_of, shared_events_of, total
from polyarm.counting.offer import UNKNOWN
from polyarm.counting.state import ExperimentState, no_such_metric
from polyarm.errors import ApiError
from polyarm.learning.evidence import estimate_of_arm
from polyarm.schemas.decisions import RewardRequest
from polyarm.schemas.replies import Receipt
from polyarm.serving import returning
from polyarm.serving.decision_cache import DecisionCache
from polyarm.stats.rules import CountingRules
from polyarm.storage.rows import TOKEN_BITS, DecisionRow, number_in


def reward(cache: DecisionCache, request: RewardRequest, random: Random) -> Receipt:
    state, metric = cache.state, request.metric
    name, value = request.event or UNNAMED, request.reward
    rules = state.rules if metric is None else _rules_of_metric(state, metric, request.is_public)
    _check_value(rules, request)
    decision = _target(cache, request, rules, random)
    if decision.arm not in state.arms:
        raise ApiError(
            "arm_removed",
            "This decision's arm has been removed from the experiment, and takes no more rewards.",
        )
    earlier = events_of(decision, metric)
    duplicate = earlier.get(name) == value
    events = earlier | {name: value}
    summed = total(events) if earlier else value
    if not duplicate:
        _check_total(rules, request, summed, several=len(events) > 1)
        if earlier:
            _check_addition(rules, earlier, name, request.replace)
        credit = None
        if shared_events_of(decision, metric) is not None:
            credit = returning.with_event(state, decision, metric, name, value, replace=request.replace)
        if metric is None:
            cache.unit.reward(decision, events, summed, credit)
        else:
            cache.unit.measure(decision, metric, events, credit)
        if decision.credits_to:
            returning.pass_on(cache, decision, metric, name, value, replace=request.replace)
    stats, arm = state.live.stats[decision.arm], state.arms[decision.arm].name
    if cache.model:
        estimate = cache.average_estimates[state.columns[decision.arm]]
    else:
        estimate = estimate_of_arm(state, decision.arm, cache.unit.now)
    id = request.decision_id or decision.id
    return Receipt(id, arm, int(stats.n), stats.q, estimate, duplicate, summed)


def _rules_of_metric(state: ExperimentState, name: str, is_public: bool) -> CountingRules:
    settings = state.definition.metrics.get(name)
    if is_public and not (settings and settings.public):
        raise ApiError("forbidden", 'A public key may send only the metrics that have "public": true.')
    if settings is None:
        raise no_such_metric(state, name)
    return state.metric_rules[name]


def _check_value(rules: CountingRules, request: RewardRequest) -> None:
    value = request.reward
    if not abs(value) <= limits.REWARD_SIZE:  # an event of any lesser size will do, if the total is in range
        _check_total(rules, request, value)
    if request.replace and rules.step_size:
        raise ApiError("invalid_request", "replace: with a step_size, a counted reward cannot be taken back.")


def _check_addition(rules: CountingRules, events: Events, name: str, replace: bool) -> None:
    """Check that a decision which has these events can take one with this name."""
    if name in events and not replace:
        what = "the reward" if name == UNNAMED else "this event, as"
        raise ApiError(
            "reward_conflict",
            f'This decision already holds {what} {events[name]:.15g}; send "replace": true to change it, '
            'or name each order or click with an "event" of its own.',
        )
    if rules.step_size:
        raise ApiError("invalid_request", "event: with a step_size, a counted reward cannot be added to.")
    if name not in events and len(events) >= limits.EVENTS:
        raise ApiError("invalid_request", f"event: a decision may have at most {limits.EVENTS:,} events.")


def _check_total(
    rules: CountingRules, request: RewardRequest, value: float, *, several: bool = False
) -> None:
    if not (rules.low <= value <= rules.high and math.isfinite(value)):
        instead = f"but its events would add up to {value}" if several else f"not {value}"
        raise _out_of_range(rules, request.metric, instead)
    if abs(value) > limits.REWARD_SIZE:
        raise ApiError("invalid_request", f"reward: its size may be at most {limits.REWARD_SIZE:g}.")


def _out_of_range(rules: CountingRules, metric: str | None, instead: str) -> ApiError:
    what, setting = ("A reward", "reward") if metric is None else ("This metric", f"metrics.{metric}")
    return ApiError(
        "reward_out_of_range",
        f"{what} must be a finite number from {rules.low:.15g} to {rules.high:.15g}, {instead}. "
        f"The experiment's {setting}.min and {setting}.max set that range.",
    )


def _target(
    cache: DecisionCache, request: RewardRequest, rules: CountingRules, random: Random
) -> DecisionRow:
    """The decision that the request names."""
    if request.arm is not None and request.key is None:
        _check_total(rules, request, request.reward)
        return _newest_pending(cache, request.arm, random)
    if request.decision_id is not None:
        if decision := cache.by_id.get(request.decision_id):
            return decision
        detail = "This experiment has no such decision_id; use one from its select."
        if 0 < number_in(request.decision_id) <= cache.state.retention.trimmed:
            detail = "This decision is older than the experiment's keep_seconds, and has left the log."
    elif request.key and (held := _held(cache, request)):
        return held[0] if len(held) == 1 else _of_visitor(cache.state, held, request)
    else:
        what = "that key and arm" if request.arm else "that key"
        detail = f"This experiment has no decision for {what}; select with it first."
    if request.event is None:
        # It would be the whole reward, and being out of range is the first thing to say.
        _check_total(rules, request, request.reward)
    raise ApiError("decision_not_found", detail)


def _held(cache: DecisionCache, request: RewardRequest) -> Sequence[DecisionRow]:
    """The decisions that a reward by key could be for."""
    if request.arm is not None:
        return cache.of_arm(request.key, cache.state.number_of(request.arm))
    if cache.ranked_for(request.key):
        raise ApiError(
            "invalid_request", "arm: this key was given a ranked list, so say which of its arms is meant."
        )
    return cache.held_by(request.key)


def _of_visitor(state: ExperimentState, held: Sequence[DecisionRow], request: RewardRequest) -> DecisionRow:
    """Choose among a visitor's decisions. An event counts once for a visitor, so it stays where it is."""
    name, current = request.event or UNNAMED, returning.current(state, held)
    is_guarded = request.metric and state.definition.metrics[request.metric].guardrail
    if is_guarded and not (request.event or request.once):
        return current  # a guardrail must know what happened on each arm that the visitor was shown
    candidates = [(decision, events_of(decision, request.metric)) for decision in (current, *reversed(held))]
    for decision, events in candidates:
        # A named event is a repeat wherever it is, and an unnamed one only while its decision's arm exists.
        if name in events and (request.event or decision.arm in state.arms):
            return decision
    if is_guarded and request.event:  # the harm of an order lies with the arm that it was placed on
        for decision in reversed(held):
            if request.event in events_of(decision, None):
                return decision
    if request.reward < 0:  # a refund goes where there is something to refund
        for decision, events in candidates:
            if total(events | {name: request.reward}) >= state.rules_for(request.metric).low:
                return decision
    return current


def _newest_pending(cache: DecisionCache, name: str, random: Random) -> DecisionRow:
    state, arm = cache.state, cache.state.number_of(name)
    if decision := cache.newest_pending(arm):
        return decision
    if state.rules.default is None:  # every outcome is reported, so this one can stand without a select
        decision = DecisionRow(state.row.serial, random.getrandbits(TOKEN_BITS), arm, probability=None)
        decision.excluded_by = cache.exclusions_of_next(None, None)
        cache.unit.add_decision(decision, UNKNOWN, ())
        return decision
    raise ApiError(
        "decision_not_found",
        f"The arm {name!r} has no pending decision, and a reward without one would inflate it. "
        "Call select for each showing and reward its decision_id, or, if every outcome is reported, "
        "create the experiment with reward.default set to null.",
    )
