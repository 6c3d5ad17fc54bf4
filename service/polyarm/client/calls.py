"""Every call of the API, described once for both clients. Those about visitors are here."""

import logging
import secrets
import time
from collections.abc import Collection, Iterable, Sequence
from types import EllipsisType
from typing import SupportsFloat

from polyarm.client.batches import BatchReply, send_batch
from polyarm.client.exchange import Service
from polyarm.client.items import Action, Item
from polyarm.client.management import Fields, ManagementCalls, without_none
from polyarm.client.outage import Outage
from polyarm.client.reward_queue import RewardQueue
from polyarm.client.sharing import Sharing
from polyarm.client.steps import Reply, Runtime, Steps, Wait
from polyarm.client.wire import decode, decode_receipt, experiment_path, sendable
from polyarm.errors import ApiError, PolyarmError, UnreachableError
from polyarm.fields import is_placeholder
from polyarm.schemas.replies import (
    Aliased,
    Aliases,
    Decision,
    Decisions,
    Failure,
    Forgotten,
    Preview,
    RankedDecision,
    Ranking,
    Rankings,
    Receipt,
    Receipts,
)

TIMEOUT_SECONDS = 10.0
SELECT_TIMEOUT_SECONDS = 1.0

logger = logging.getLogger("polyarm.client")


class Calls[R: Runtime](ManagementCalls):
    """The API's calls as generators of steps. `Client` and `AsyncClient` wrap each public method."""

    def __init__(self, service: Service, runtime: R, select_timeout: float, queue_size: int) -> None:
        super().__init__(service)
        self.runtime = runtime
        self.rewards = RewardQueue(runtime, service.timeout, queue_size)
        self._select_timeout = select_timeout
        self._sharing = Sharing(runtime)
        self._outage = Outage(runtime, select_timeout)

    def select(
        self,
        experiment: str,
        *,
        key: str | int | None = None,
        eligible: Collection[str] | None = None,
        context: Fields | None = None,
        fallback: str | None = None,
        no_arm_ok: bool = False,
        timeout: float | None = None,
    ) -> Steps[Decision]:
        """Choose an arm. The same `key`, such as a user's id, gets the same decision back.

        `context` is what you know of the visitor, such as `{"device": "ios", "cart": 83.5}`.
        Given a `fallback`, an arm is returned with `decision_id=None` if the service gives no answer in time:
        the one that this key last had, or else the pinned one, or else the fallback.
        With `no_arm_ok`, the fallback is also returned if `eligible` leaves no arm to choose.
        """
        body = _visit_body(key, eligible, context)
        try:
            reply = yield from self._choose("select", experiment, body, timeout, fallback is not None)
        except PolyarmError as error:
            if fallback is None or not _should_fall_back(error, no_arm_ok):
                raise
            is_away = isinstance(error, UnreachableError)
            remembered = self._remembered.recall(experiment, key, eligible) if is_away else None
            decision = remembered or Decision(None, fallback, payload=None, probability=None, repeated=False)
            logger.warning("Experiment %r falls back to arm %r: %s", experiment, decision.arm, error)
            return decision
        decision = decode(Decision, reply.content)
        if key is None:
            decision.repeated = False  # a retry under a made-up key is not a repeat to the caller
        self._remembered.note_decision(experiment, key, eligible, decision)
        return decision

    def rank(
        self,
        experiment: str,
        count: int,
        *,
        key: str | int | None = None,
        eligible: Collection[str] | None = None,
        context: Fields | None = None,
        fallback: Sequence[str] | None = None,
        no_arm_ok: bool = False,
        timeout: float | None = None,
    ) -> Steps[list[RankedDecision]]:
        """Choose `count` different arms, in the order to show them. Otherwise it is like `select`.

        If the service gives no answer in time, the first `count` arms of a `fallback` list are returned.
        """
        if isinstance(fallback, str):
            raise PolyarmError(f"a ranking's fallback is a list of arms, such as [{fallback!r}]")
        body = _visit_body(key, eligible, context) | {"count": count}
        try:
            reply = yield from self._choose("rank", experiment, body, timeout, fallback is not None)
        except PolyarmError as error:
            if fallback is None or not _should_fall_back(error, no_arm_ok):
                raise
            arms = list(fallback)[:count]
            logger.warning("Experiment %r falls back to arms %r: %s", experiment, arms, error)
            return [
                RankedDecision(None, arm, payload=None, probability=None, repeated=False, position=position)
                for position, arm in enumerate(arms, start=1)
            ]
        ranking = decode(Ranking, reply.content)
        if key is None:
            for decision in ranking.decisions:
                decision.repeated = False
        return ranking.decisions

    def preview(
        self, experiment: str, *, eligible: Collection[str] | None = None, context: Fields | None = None
    ) -> Steps[Preview]:
        """Return each arm's estimate and probability for a new visitor. Nothing is stored."""
        body = _visit_body(None, eligible, context)
        return self._send(Preview, "POST", f"{experiment_path(experiment)}/preview", body, idempotent=True)

    def reward(
        self,
        experiment: str,
        value: SupportsFloat,
        *,
        decision_id: str | EllipsisType | None = ...,
        key: str | int | None = None,
        arm: str | None = None,
        event: str | int | None = None,
        metric: str | None = None,
        replace: bool = False,
        once: bool = False,
        missing_ok: bool = False,
        timeout: float | None = None,
    ) -> Steps[Receipt | None]:
        """Report the outcome of a decision, named by one of `decision_id`, `key` and `arm`.

        An item of a ranked list is named by its `decision_id`, or by `key` and `arm` together.
        A decision's reward is the sum of its events, and each `event`, such as an order's id, counts once.
        With `metric`, the value is recorded as that metric of the decision, and not as its reward.
        With `once`, a guarded metric's value by `key` counts once for the visitor, and not for each decision.
        A fallback's `decision_id`, which is None, makes this do nothing and return None.
        With `missing_ok`, a decision that is not found also returns None, as for a visitor who never had one.
        With a public key the reward counts, but None is returned in place of a receipt.
        """
        if not (body := _reward_body(value, decision_id, key, arm, event, metric, replace, once)):
            return None
        item = Item("reward", experiment, body)
        try:
            reply = yield from self._send_item(item, _is_idempotent_reward(body), timeout)
        except ApiError as error:
            if missing_ok and error.code == "decision_not_found":
                return None
            raise
        return decode_receipt(reply.content)

    def reward_later(
        self,
        experiment: str,
        value: SupportsFloat,
        *,
        decision_id: str | EllipsisType | None = ...,
        key: str | int | None = None,
        arm: str | None = None,
        event: str | int | None = None,
        metric: str | None = None,
        replace: bool = False,
        once: bool = False,
        missing_ok: bool = False,
    ) -> None:
        """Queue a `reward` and return at once. It is sent in the background, and waits out an outage.

        One that has to be dropped is logged, and counted in `dropped_rewards`.
        """
        if body := _reward_body(value, decision_id, key, arm, event, metric, replace, once):
            item = Item("reward", experiment, body)
            self.rewards.add(item, idempotent=_is_idempotent_reward(body), missing_ok=missing_ok)

    def flush(self, timeout: float | None = None) -> Steps[bool]:
        """Wait for the rewards that `reward_later` has queued. Return False if some still wait at the end."""
        return self.rewards.flush(timeout)

    def finish(self) -> Steps[None]:
        """End the background work, once the queued rewards have had their chance."""
        self._outage.close()
        return self.rewards.close()

    def select_batch(self, items: Iterable[Fields]) -> Steps[list[Decision | Failure]]:
        """Many selects at once, each like `{"experiment": "cta", "key": "user-42"}`."""
        return self._choose_batch(Decisions, "/batch/select", items)

    def rank_batch(self, items: Iterable[Fields]) -> Steps[list[Ranking | Failure]]:
        """Many rankings at once, each like `{"experiment": "shelf", "key": "ann", "count": 3}`."""
        return self._choose_batch(Rankings, "/batch/rank", items)

    def reward_batch(self, items: Iterable[Fields]) -> Steps[list[Receipt | Failure]]:
        """Many rewards at once, each like `{"experiment": "cta", "decision_id": ..., "reward": 1}`."""
        return send_batch(self._service, Receipts, "/batch/reward", items, idempotent=_is_idempotent_reward)

    def alias(self, key: str | int, other_key: str | int) -> Steps[int]:
        """Make two keys one visitor, as at a login, and return how many decisions that visitor has."""
        body = {"key": key, "as": other_key}
        aliased = yield from self._send(Aliased, "POST", "/alias", body, idempotent=True)
        return aliased.decisions

    def alias_batch(self, items: Iterable[Fields]) -> Steps[list[Aliased | Failure]]:
        """Many aliases at once, each like `{"key": "anon-1", "as": "user-42"}`."""
        return send_batch(self._service, Aliases, "/batch/alias", items, idempotent=lambda _: True)

    def forget(self, key: str | int) -> Steps[int]:
        """Erase a visitor's keys from every experiment's log, and return how many decisions lost one."""
        self._remembered.forget(key)
        forgotten = yield from self._send(Forgotten, "POST", "/forget", {"key": key}, idempotent=True)
        return forgotten.decisions

    def _choose(
        self, action: Action, experiment: str, body: Fields, timeout: float | None, has_fallback: bool
    ) -> Steps[Reply]:
        """Send a select or a rank."""
        timeout = self._select_timeout if timeout is None else timeout
        if "key" not in body:  # without one, a retry would make a second decision
            body = {"key": _request_key(), **body}
        item = Item(action, experiment, body)
        if has_fallback and self._outage.would_fail(timeout):
            yield Wait(0)  # or a loop of such calls would keep the probes from running
            raise self._service.unreachable("it has stopped answering, so this call was not sent")
        try:
            return (yield from self._send_item(item, not is_placeholder(body["key"]), timeout))
        except UnreachableError:
            self._outage.note_failure(timeout)
            raise

    def _send_item(self, item: Item, idempotent: bool, timeout: float | None) -> Steps[Reply]:
        """Send a select, a rank or a reward. Even a refusal shows that the service is there."""
        try:
            reply = yield from self._service.send(item, self._sharing.send_once, idempotent, timeout)
        except ApiError:
            self._outage.note_answer()
            raise
        self._outage.note_answer()
        return reply

    def _choose_batch[T](
        self, reply_type: type[BatchReply[T]], path: str, items: Iterable[Fields]
    ) -> Steps[list[T]]:
        items = [{**item, **without_none(context=sendable(item.get("context")))} for item in items]
        return send_batch(self._service, reply_type, path, items, idempotent=_has_key)


def _request_key() -> str:
    """A key that nobody can guess. It starts with the time, so new keys share a page of the index."""
    return f"request-{time.time_ns() // 1_000_000:012x}{secrets.token_urlsafe(12)}"


def _reward_body(
    value: SupportsFloat,
    decision_id: str | EllipsisType | None,
    key: str | int | None,
    arm: str | None,
    event: str | int | None,
    metric: str | None,
    replace: bool,
    once: bool,
) -> dict[str, object] | None:
    """A reward's body, or None if it is for a fallback."""
    if key is None and arm is None:
        if decision_id is None:
            return None
        if decision_id is ...:
            raise PolyarmError("a reward needs one of decision_id, key and arm, to say what it is for")
    return without_none(
        reward=float(value),
        decision_id=None if decision_id is ... else decision_id,
        key=key,
        arm=arm,
        event=event,
        metric=metric,
        replace=replace or None,
        once=once or None,
    )


def _visit_body(key: object, eligible: object, context: Fields | None) -> dict[str, object]:
    return without_none(key=key, eligible=eligible, context=sendable(context))


def _should_fall_back(error: PolyarmError, no_arm_ok: bool) -> bool:
    """Whether a fallback may replace this error. It must not hide a misspelt id or a wrong key."""
    if isinstance(error, ApiError):
        return no_arm_ok and error.code == "no_eligible_arm"
    return isinstance(error, UnreachableError)


def _has_key(visit: Fields) -> bool:
    return not is_placeholder(str(visit.get("key")))


def _is_idempotent_reward(reward: Fields) -> bool:
    """Whether a reward is safe to retry, because a second copy is recognised as a duplicate.

    That takes a decision's id or a named event. A second copy by arm alone would reward another decision.
    """
    return reward.get("decision_id") is not None or reward.get("event") is not None
