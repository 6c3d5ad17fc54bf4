"""Every call of the API, described once for both clients. An argument left as `...` is not sent."""

import logging
import secrets
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from types import EllipsisType
from typing import Any, Literal, SupportsFloat, Unpack, cast

import httpx

from polyarm import limits
from polyarm.client.batches import BatchReply, send_batch
from polyarm.client.exchange import Service
from polyarm.client.items import Action, Item
from polyarm.client.outage import Outage
from polyarm.client.remembered import RememberedArms
from polyarm.client.reward_queue import RewardQueue
from polyarm.client.sharing import Sharing
from polyarm.client.steps import Reply, Runtime, Steps, Wait
from polyarm.client.wire import arm_path, decode, decode_receipt, experiment_path, sendable
from polyarm.errors import ApiError, PolyarmError, UnreachableError
from polyarm.fields import is_placeholder
from polyarm.schemas.replies import (
    Access,
    Aliased,
    Aliases,
    Breakdown,
    Checkpoint,
    Decision,
    Decisions,
    Differences,
    Exclusion,
    Exclusions,
    Experiment,
    ExperimentPage,
    Failure,
    Forgotten,
    Health,
    NoticePage,
    Preview,
    RankedDecision,
    Ranking,
    Rankings,
    Receipt,
    Receipts,
    Report,
    RevisionPage,
    Role,
    Timeline,
    TotalGain,
)
from polyarm.schemas.settings_types import ChangedSettings, NewSettings

TIMEOUT_SECONDS = 10.0
SELECT_TIMEOUT_SECONDS = 1.0

type Fields = Mapping[str, Any]
type Time = date | str  # a datetime too; one without an offset is in UTC
type LogFormat = Literal["jsonl", "csv"]

logger = logging.getLogger("polyarm.client")


class Calls[R: Runtime]:
    """The API's calls as generators of steps. `Client` and `AsyncClient` wrap each public method."""

    def __init__(self, service: Service, runtime: R, select_timeout: float, queue_size: int) -> None:
        self.runtime = runtime
        self.rewards = RewardQueue(runtime, service.timeout, queue_size)
        self._service = service
        self._select_timeout = select_timeout
        self._sharing = Sharing(runtime)
        self._outage = Outage(runtime, select_timeout)
        self._remembered = RememberedArms()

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
        self,
        experiment: str,
        *,
        key: str | int | None = None,
        eligible: Collection[str] | None = None,
        context: Fields | None = None,
    ) -> Steps[Preview]:
        """Return each arm's estimate and probability for a select like this one. Nothing is stored."""
        body = _visit_body(key, eligible, context)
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
        missing_ok: bool = False,
        timeout: float | None = None,
    ) -> Steps[Receipt | None]:
        """Report the outcome of a decision, named by one of `decision_id`, `key` and `arm`.

        An item of a ranked list is named by its `decision_id`, or by `key` and `arm` together.
        A decision's reward is the sum of its events, and each `event`, such as an order's id, counts once.
        With `metric`, the value is recorded as that metric of the decision, and not as its reward.
        A fallback's `decision_id`, which is None, makes this do nothing and return None.
        With `missing_ok`, a decision that is not found also returns None, as for a visitor who never had one.
        With a public key the reward counts, but None is returned in place of a receipt.
        """
        if not (body := _reward_body(value, decision_id, key, arm, event, metric, replace)):
            return None
        item = Item("reward", experiment, body)
        try:
            reply = yield from self._service.send(
                item, self._sharing.send_once, _is_idempotent_reward(body), timeout
            )
        except ApiError as error:
            if missing_ok and error.code == "decision_not_found":
                return None
            raise
        self._outage.note_answer()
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
        missing_ok: bool = False,
    ) -> None:
        """Queue a `reward` and return at once. It is sent in the background, and waits out an outage.

        One that has to be dropped is logged, and counted in `dropped_rewards`.
        """
        if body := _reward_body(value, decision_id, key, arm, event, metric, replace):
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

    def create_experiment(
        self,
        experiment: str,
        arms: Sequence[str | Fields],
        *,
        exist_ok: bool = False,
        **settings: Unpack[NewSettings],
    ) -> Steps[Experiment]:
        """Create an experiment. An arm is a name, or a dict of `name` and what `add_arm` takes.

        A setting that is None takes its default, except that `keep_seconds=None` keeps the log for ever.
        With `exist_ok`, one that is already stored is returned unchanged, provided that it has these arms.
        """
        _check_names(settings, NewSettings)
        sent = {
            name: value for name, value in settings.items() if value is not None or name == "keep_seconds"
        }
        body = {"id": experiment, "arms": arms, **_without_omitted(**sent)}
        try:
            return (yield from self._send(Experiment, "POST", "/experiments", body, idempotent=exist_ok))
        except ApiError as error:
            if not (exist_ok and error.code == "experiment_exists"):
                raise
        stored = yield from self.get_experiment(experiment)
        wanted = {str(arm["name"] if isinstance(arm, Mapping) else arm) for arm in arms}
        if missing := wanted - {arm.name for arm in stored.arms}:
            detail = (
                f"experiment {experiment!r} exists without the arms {sorted(missing)}: add them with add_arm"
            )
            raise ApiError("experiment_exists", detail)
        return stored

    def get_experiment(self, experiment: str) -> Steps[Experiment]:
        """An experiment, with its arms' current statistics."""
        return self._get(Experiment, experiment_path(experiment))

    def list_experiments(
        self,
        *,
        search: str | None = None,
        state: Literal["running", "pinned"] | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> Steps[ExperimentPage]:
        """A page of the experiments whose ids or descriptions contain `search`, newest first."""
        return self._get(ExperimentPage, "/experiments", q=search, state=state, limit=limit, after=after)

    def update_experiment(
        self,
        experiment: str,
        *,
        if_pinned: str | EllipsisType | None = ...,
        if_revision: int | None = None,
        **settings: Unpack[ChangedSettings],
    ) -> Steps[Experiment]:
        """Change the settings that are given. `pinned_arm=None` unpins.

        With `if_pinned`, the change is refused unless that arm, or with None no arm, is pinned now.
        With `if_revision`, this and any other edit is refused unless that is the experiment's `revision`.
        """
        _check_names(settings, ChangedSettings)
        body = _without_omitted(**settings, if_pinned=if_pinned)
        # With `if_pinned`, a retry could be refused because of the first attempt's change.
        path = experiment_path(experiment)
        return self._edit(Experiment, "PATCH", path, body, if_revision, idempotent=if_pinned is ...)

    def apply_definition(self, definition: Fields, *, if_revision: int | None = None) -> Steps[Experiment]:
        """Create an experiment, or bring it to this definition, which is a creation's body with its `id`."""
        path = experiment_path(definition.get("id", ""))
        return self._edit(Experiment, "PUT", path, definition, if_revision, idempotent=True)

    def compare_definition(self, definition: Fields) -> Steps[Differences]:
        """What `apply_definition` would change. It raises as that would, and changes nothing."""
        path = experiment_path(definition.get("id", ""))
        return self._send(Differences, "PUT", path, definition, idempotent=True, dry_run="true")

    def revisions(
        self, experiment: str, *, limit: int | None = None, after: str | None = None
    ) -> Steps[RevisionPage]:
        """A page of the changes that were made to an experiment, newest first."""
        return self._get(RevisionPage, f"{experiment_path(experiment)}/revisions", limit=limit, after=after)

    def delete_experiment(self, experiment: str, *, if_revision: int | None = None) -> Steps[None]:
        """Delete an experiment and its log, for good."""
        # The id is free at once, so a retry could delete a new experiment that has taken it.
        query = {"if_revision": if_revision}
        yield from self._service.request("DELETE", experiment_path(experiment), query=query, idempotent=False)

    def add_arm(
        self,
        experiment: str,
        name: str,
        *,
        payload: Any = None,
        active: bool = True,
        history: Fields | None = None,
        features: Fields | None = None,
        max_share: float | None = None,
        if_revision: int | None = None,
    ) -> Steps[Experiment]:
        """Add an arm. A `history`, such as `{"n": 1000, "q": 0.03}`, starts it from earlier results.

        With `features`, such as `{"colour": "red"}`, it starts from what similar arms have earned.
        `max_share` is the most probability that a select may give it.
        """
        body = _without_none(
            name=name,
            payload=payload,
            active=active,
            history=history,
            features=sendable(features),
            max_share=max_share,
        )
        return self._edit(
            Experiment, "POST", f"{experiment_path(experiment)}/arms", body, if_revision, idempotent=False
        )

    def update_arm(
        self,
        experiment: str,
        name: str,
        *,
        active: bool | EllipsisType = ...,
        payload: Any = ...,
        features: Fields | EllipsisType | None = ...,
        max_share: float | EllipsisType | None = ...,
        if_revision: int | None = None,
    ) -> Steps[Experiment]:
        """Activate or deactivate an arm, or replace its payload, its features or its `max_share`."""
        body = _without_omitted(
            active=active, payload=payload, features=sendable(features), max_share=max_share
        )
        return self._edit(Experiment, "PATCH", arm_path(experiment, name), body, if_revision, idempotent=True)

    def remove_arm(self, experiment: str, name: str, *, if_revision: int | None = None) -> Steps[Experiment]:
        """Remove an inactive arm. The log keeps its rows."""
        return self._edit(
            Experiment, "DELETE", arm_path(experiment, name), None, if_revision, idempotent=False
        )

    def add_exclusion(
        self,
        experiment: str,
        *,
        reason: str,
        keys: Collection[str | int] | None = None,
        context: Fields | None = None,
        since: Time | None = None,
        until: Time | None = None,
        dry_run: bool = False,
        if_revision: int | None = None,
    ) -> Steps[Exclusion]:
        """Leave out of every figure the decisions, past and future, that meet all of these conditions.

        With `dry_run`, they are only counted.
        """
        body = _without_none(reason=reason, keys=keys, context=sendable(context), since=since, until=until)
        path = f"{experiment_path(experiment)}/exclusions"
        if dry_run:
            return self._scan(Exclusion, "POST", path, body, dry_run="true", if_revision=if_revision)
        return self._edit(Exclusion, "POST", path, body, if_revision, idempotent=False)

    def exclusions(self, experiment: str) -> Steps[Exclusions]:
        """An experiment's exclusions, with how many decisions each covers."""
        return self._get(Exclusions, f"{experiment_path(experiment)}/exclusions")

    def remove_exclusion(
        self, experiment: str, exclusion: int, *, if_revision: int | None = None
    ) -> Steps[Exclusion]:
        """Undo the exclusion with this id, and return it as it was."""
        path = f"{experiment_path(experiment)}/exclusions/{int(exclusion)}"
        return self._edit(Exclusion, "DELETE", path, None, if_revision, idempotent=False)

    def alias(self, key: str | int, as_: str | int) -> Steps[int]:
        """Make two keys one visitor, as at a login, and return how many decisions that visitor has."""
        body = {"key": key, "as": as_}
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

    def report(self, experiment: str, *, versus: str | None = None) -> Steps[Report]:
        """The winner, if there is one yet, and each arm's value with its interval.

        Its `gain` is against an even split, or against the arm `versus`.
        """
        return self._get(Report, f"{experiment_path(experiment)}/report", versus=versus)

    def breakdown(
        self,
        experiment: str,
        *,
        by: str | None = None,
        metric: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
    ) -> Steps[Breakdown]:
        """The arms' values for each value of the context's field `by`, on the reward or on a metric."""
        times = {name: str(time) for name, time in {"since": since, "until": until}.items() if time}
        return self._scan(
            Breakdown, "GET", f"{experiment_path(experiment)}/breakdown", None, by=by, metric=metric, **times
        )

    def notices(
        self, *, experiment: str | None = None, limit: int | None = None, after: str | None = None
    ) -> Steps[NoticePage]:
        """A page of what a person should hear about, newest first."""
        return self._get(NoticePage, "/notices", experiment=experiment, limit=limit, after=after)

    def gain(self, *, search: str | None = None, versus: str | None = None) -> Steps[TotalGain]:
        """The gains of all the experiments that match `search`, added up."""
        return self._get(TotalGain, "/gain", q=search, versus=versus)

    def timeline(self, experiment: str) -> Steps[Timeline]:
        """Each arm's traffic and mean reward, period by period."""
        return self._get(Timeline, f"{experiment_path(experiment)}/timeline")

    def checkpoint(self, experiment: str) -> Steps[Checkpoint]:
        """How many decisions the log has, and the totals of those that have left it."""
        return self._get(Checkpoint, f"{experiment_path(experiment)}/checkpoint")

    def open_log(
        self, experiment: str, format: LogFormat, after: str | None, key: str | int | None
    ) -> Steps[httpx.Response]:
        """Start an export, and return its response with the body unread."""
        if format not in ("jsonl", "csv"):
            raise PolyarmError(f"the log's format is 'jsonl' or 'csv', not {format!r}")
        return self._open(f"{experiment_path(experiment)}/decisions.{format}", after=after, key=key)

    def open_changes(self, experiment: str, cursor: str | None) -> Steps[httpx.Response]:
        """Start reading the change feed, and return its response with the body unread."""
        return self._open(f"{experiment_path(experiment)}/changes.jsonl", cursor=cursor)

    def role(self) -> Steps[Role]:
        """What this client's key may do: "admin", "app" or "read"."""
        return (yield from self._get(Access, "/access")).role

    def check_health(self, *, timeout: float | None = None) -> Steps[None]:
        """Raise unless the service's process answers in time."""
        return self._probe("/healthz", timeout)

    def check_ready(self, *, timeout: float | None = None) -> Steps[None]:
        """Raise unless the service, and its database, answer in time."""
        return self._probe("/readyz", timeout)

    def metrics(self) -> Steps[str]:
        """The service's metrics, in Prometheus's text format."""
        return (yield from self._service.request("GET", "/metrics", idempotent=True)).content.decode()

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
            reply = yield from self._service.send(
                item, self._sharing.send_once, not is_placeholder(body["key"]), timeout
            )
        except UnreachableError:
            self._outage.note_failure(timeout)
            raise
        except ApiError:
            self._outage.note_answer()
            raise
        self._outage.note_answer()
        return reply

    def _choose_batch[T](
        self, reply_type: type[BatchReply[T]], path: str, items: Iterable[Fields]
    ) -> Steps[list[T]]:
        items = [{**item, **_without_none(context=sendable(item.get("context")))} for item in items]
        return send_batch(self._service, reply_type, path, items, idempotent=_has_key)

    def _open(self, path: str, **query: str | int | None) -> Steps[httpx.Response]:
        reply = yield from self._service.request("GET", path, query=query, idempotent=True, stream=True)
        return cast(httpx.Response, reply.unread)

    def _probe(self, path: str, timeout: float | None) -> Steps[None]:
        response = yield from self._service.request("GET", path, idempotent=True, timeout=timeout)
        decode(Health, response.content)

    def _get[T](self, reply_type: type[T], path: str, **query: str | int | None) -> Steps[T]:
        response = yield from self._service.request("GET", path, query=query, idempotent=True)
        return self._read(reply_type, response)

    def _send[T](
        self,
        reply_type: type[T],
        method: str,
        path: str,
        body: Fields | None,
        *,
        idempotent: bool,
        **query: str | int | None,
    ) -> Steps[T]:
        response = yield from self._service.request(method, path, body, query=query, idempotent=idempotent)
        return self._read(reply_type, response)

    def _edit[T](
        self,
        reply_type: type[T],
        method: str,
        path: str,
        body: Fields | None,
        if_revision: int | None,
        *,
        idempotent: bool,
    ) -> Steps[T]:
        """With `if_revision`, a retry could be refused because of the first attempt's change."""
        idempotent &= if_revision is None
        return self._send(reply_type, method, path, body, idempotent=idempotent, if_revision=if_revision)

    def _scan[T](
        self, reply_type: type[T], method: str, path: str, body: Fields | None, **query: str | int | None
    ) -> Steps[T]:
        """A call that reads through the log, which the service may spend longer on than the usual timeout."""
        timeout = self._service.timeout + limits.SCAN_SECONDS
        response = yield from self._service.request(
            method, path, body, query=query, idempotent=True, timeout=timeout
        )
        return decode(reply_type, response.content)

    def _read[T](self, reply_type: type[T], reply: Reply) -> T:
        value = decode(reply_type, reply.content)
        if isinstance(value, Experiment):
            self._remembered.note_experiment(value)
        return value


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
) -> dict[str, object] | None:
    """A reward's body, or None if it is for a fallback."""
    if key is None and arm is None:
        if decision_id is None:
            return None
        if decision_id is ...:
            raise PolyarmError("a reward needs one of decision_id, key and arm, to say what it is for")
    return _without_none(
        reward=float(value),
        decision_id=None if decision_id is ... else decision_id,
        key=key,
        arm=arm,
        event=event,
        metric=metric,
        replace=replace or None,
    )


def _visit_body(key: object, eligible: object, context: Fields | None) -> dict[str, object]:
    return _without_none(key=key, eligible=eligible, context=sendable(context))


def _check_names(settings: Mapping[str, object], known: type) -> None:
    """Refuse a misspelt keyword as Python would. `Unpack` leaves that check to type checkers."""
    for name in settings:
        if name not in known.__annotations__:
            raise TypeError(f"got an unexpected keyword argument {name!r}")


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


def _without_omitted(**fields: object) -> dict[str, object]:
    """Drop the fields whose value is `...`. None stays, and is sent as null."""
    return {name: value for name, value in fields.items() if value is not ...}


def _without_none(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}
