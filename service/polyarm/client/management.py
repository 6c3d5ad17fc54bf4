"""The calls that manage experiments and read their results. An argument left as `...` is not sent."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date
from types import EllipsisType
from typing import Any, Literal, Unpack, cast

import httpx

from polyarm import limits
from polyarm.client.exchange import Service
from polyarm.client.remembered import RememberedArms
from polyarm.client.steps import Steps
from polyarm.client.wire import arm_path, decode, experiment_path, sendable
from polyarm.errors import ApiError, PolyarmError
from polyarm.schemas.replies import (
    Access,
    Breakdown,
    Checkpoint,
    Differences,
    Exclusion,
    Exclusions,
    Experiment,
    ExperimentPage,
    Gains,
    Health,
    ListState,
    NoticePage,
    Report,
    RevisionPage,
    Role,
    Timeline,
    TotalGain,
)
from polyarm.schemas.settings_types import ChangedSettings, NewSettings

type Fields = Mapping[str, Any]
type Time = date | str  # a datetime too; one without an offset is in UTC
type LogFormat = Literal["jsonl", "csv"]


class ManagementCalls:
    """The part of `Calls` that is not on an application's request path."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._remembered = RememberedArms()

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
        state: ListState | None = None,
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
        body = without_none(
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
        body = without_none(reason=reason, keys=keys, context=sendable(context), since=since, until=until)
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

    def gains(
        self, *, search: str | None = None, state: ListState | None = None, versus: str | None = None
    ) -> Steps[Gains]:
        """Like `gain`, but with a total for each range of rewards, so that clicks are not added to money."""
        return self._get(Gains, "/gains", q=search, state=state, versus=versus)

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

    def _open(self, path: str, **query: str | int | None) -> Steps[httpx.Response]:
        reply = yield from self._service.request("GET", path, query=query, idempotent=True, stream=True)
        return cast(httpx.Response, reply.unread)

    def _probe(self, path: str, timeout: float | None) -> Steps[None]:
        reply = yield from self._service.request("GET", path, idempotent=True, timeout=timeout)
        decode(Health, reply.content)

    def _get[T](self, reply_type: type[T], path: str, **query: str | int | None) -> Steps[T]:
        return self._send(reply_type, "GET", path, None, idempotent=True, **query)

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
        reply = yield from self._service.request(method, path, body, query=query, idempotent=idempotent)
        value = decode(reply_type, reply.content)
        if isinstance(value, Experiment):
            self._remembered.note_experiment(value)
        return value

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
        reply = yield from self._service.request(
            method, path, body, query=query, idempotent=True, timeout=timeout
        )
        return decode(reply_type, reply.content)


def _check_names(settings: Mapping[str, object], known: type) -> None:
    """Refuse a misspelt keyword as Python would. `Unpack` leaves that check to type checkers."""
    for name in settings:
        if name not in known.__annotations__:
            raise TypeError(f"got an unexpected keyword argument {name!r}")


def _without_omitted(**fields: object) -> dict[str, object]:
    """Drop the fields whose value is `...`. None stays, and is sent as null."""
    return {name: value for name, value in fields.items() if value is not ...}


def without_none(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}
