"""The one place that holds a key to its scope, so that other experiments do not exist for it.

A route under `/experiments/{id}` is checked by its path. Any other route is closed to a key with a scope,
unless `SCOPED_ENDPOINTS` lists it. No answer here depends on whether a hidden experiment exists.
"""

from collections.abc import Awaitable, Callable
from dataclasses import fields
from functools import lru_cache
from typing import Any

from polyarm.api.routes import decisions, downloads, experiments, openfeature, operations, results
from polyarm.counting.state import no_such_experiment
from polyarm.engine import Engine
from polyarm.errors import ApiError
from polyarm.experiments.revising import LOCAL, Editor
from polyarm.experiments.views import ExperimentJson
from polyarm.schemas.decisions import RankItem
from polyarm.schemas.experiments import NewExperiment
from polyarm.scope import Scope
from polyarm.serving.batch import Item, Result
from polyarm.serving.writer import Writer

EXPERIMENT_PATH = "/experiments/{"

SCOPED_ENDPOINTS: set[object] = {
    # `_ScopedEngine` and its writer check each experiment that these name.
    decisions.select_batch,
    decisions.rank_batch,
    decisions.reward_batch,
    openfeature.evaluate_flag,
    openfeature.evaluate_flags,
    experiments.create_experiment,
    # The queries of these keep to `engine.scope`.
    experiments.list_experiments,
    experiments.list_notices,
    results.read_gain,
    results.read_gains,
    operations.read_metrics,
    # These read no experiment. A ticket has the scope of the key that signed it.
    operations.read_access,
    downloads.create_ticket,
}


def check_route(scope: Scope, endpoint: object, method: str, id_in_path: str | None) -> None:
    """Refuse a request unless a key with this scope may make it."""
    if id_in_path is None:
        if endpoint not in SCOPED_ENDPOINTS:
            raise ApiError(
                "forbidden", "This call reaches every experiment; use a key that is not limited to some."
            )
    elif id_in_path not in scope:
        raise _cannot_create(scope) if method == "PUT" else no_such_experiment(id_in_path)


def engines_by_scope(engine: Engine) -> Callable[[Scope], Engine]:
    """A function that gives the engine as a key with some scope sees it."""
    parts = {field.name: getattr(engine, field.name) for field in fields(engine)}

    @lru_cache(maxsize=1024)
    def within(scope: Scope) -> Engine:
        own: dict[str, Any] = {"scope": scope, "writer": _ScopedWriter(engine.writer, scope)}
        return _ScopedEngine(**parts | own)

    return within


def _cannot_create(scope: Scope) -> ApiError:
    allowed = " or ".join(scope.patterns) or "nothing"
    return ApiError("forbidden", f"This key may create an experiment only if its id matches {allowed}.")


class _ScopedEngine(Engine):
    """The engine, with a check on each operation that takes experiments from a request's body."""

    scope: Scope

    async def create_experiment(self, new: NewExperiment, editor: Editor = LOCAL) -> ExperimentJson:
        if new.id not in self.scope:
            raise _cannot_create(self.scope)
        return await super().create_experiment(new, editor)

    async def check_reply_size(self, items: list[RankItem]) -> None:
        # A refusal would tell of a hidden experiment's payloads.
        await super().check_reply_size([item for item in items if item.experiment in self.scope])


class _ScopedWriter:
    """Stands in for the writer, and answers the selects, ranks and rewards of hidden experiments itself."""

    def __init__(self, writer: Writer, scope: Scope) -> None:
        self._writer = writer
        self._scope = scope

    def __getattr__(self, name: str) -> Any:
        return getattr(self._writer, name)

    async def serve(self, items: list[Item]) -> list[Result]:
        return await self._serve_in_scope(items, self._writer.serve)

    async def serve_many(self, items: list[Item]) -> list[Result]:
        return await self._serve_in_scope(items, self._writer.serve_many)

    async def _serve_in_scope(
        self, items: list[Item], serve: Callable[[list[Item]], Awaitable[list[Result]]]
    ) -> list[Result]:
        hidden = {id for id, _ in items if id not in self._scope}
        visible = [(id, request) for id, request in items if id not in hidden]
        served = iter(await serve(visible) if visible else [])
        return [no_such_experiment(id) if id in hidden else next(served) for id, _ in items]
