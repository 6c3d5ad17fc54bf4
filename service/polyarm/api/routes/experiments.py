"""The endpoints that create, read, change and delete experiments and their arms."""

from typing import Annotated

from fastapi import Body, Path, Query, Response

from polyarm import limits
from polyarm.api.access import allow
from polyarm.api.routes.editing import CurrentEditor, DryRun
from polyarm.api.routes.routing import CallerName, CurrentSettings, Id, RunningEngine, Search, guarded_router
from polyarm.errors import ApiError
from polyarm.experiments.revising import Editor
from polyarm.fields import ExperimentId
from polyarm.schemas.decisions import SelectRequest
from polyarm.schemas.experiments import ArmChange, ExperimentChange, NewArm, NewExperiment, WholeExperiment
from polyarm.schemas.replies import (
    Differences,
    Experiment,
    ExperimentPage,
    ListState,
    NoticePage,
    Preview,
    RevisionPage,
)
from polyarm.settings import ServiceSettings

router = guarded_router("Experiments")

Limit = Annotated[int, Query(ge=1, le=limits.PAGE_ITEMS)]
After = Annotated[str, Query(description="The previous page's `next`", pattern=r"^[0-9]{0,18}$")]


def _json(body: bytes, status: int = 200) -> Response:
    return Response(body, status, media_type="application/json")


@router.post("/experiments", status_code=201, response_model=Experiment)
async def create_experiment(
    engine: RunningEngine, settings: CurrentSettings, by: CallerName, body: NewExperiment
) -> Response:
    """Create an experiment. Only an id and some arms are required."""
    return _json(await engine.create_experiment(_with_retention(body, settings), Editor(by)), 201)


@router.put(
    "/experiments/{id}",
    response_model=Experiment | Differences,
    responses={201: {"model": Experiment, "description": "Created"}},
)
async def apply_definition(
    engine: RunningEngine,
    settings: CurrentSettings,
    editor: CurrentEditor,
    id: Annotated[ExperimentId, Path(examples=["cta"])],
    body: WholeExperiment,
    dry_run: DryRun = False,
) -> Response | Differences:
    """Create the experiment, or bring it to this definition. Sending the same one again changes nothing."""
    if body.id not in ("", id):
        raise ApiError("invalid_request", f"id: the body has {body.id!r}, but the path has {id!r}.")
    whole = _with_retention(body.model_copy(update={"id": id}), settings)
    if dry_run:
        return await engine.try_definition(whole, editor)
    applied = await engine.apply_definition(whole, editor)
    return _json(applied.experiment, 201 if applied.is_new else 200)


def _with_retention(body: NewExperiment, settings: ServiceSettings) -> NewExperiment:
    """Give a definition the service's `keep_seconds`, unless it has its own."""
    if not settings.keep_seconds or "keep_seconds" in body.model_fields_set:
        return body
    return body.model_copy(update={"keep_seconds": max(settings.keep_seconds, body.reward.window_seconds)})


@router.get("/experiments", response_model=ExperimentPage)
@allow("read")
async def list_experiments(
    engine: RunningEngine,
    q: Search = "",
    state: ListState | None = None,
    limit: Limit = 100,
    after: After = "",
) -> Response:
    """List experiments, newest first. A page of large ones may be short; only a null `next` marks the end."""
    return _json(await engine.list_experiments(q, state, int(after) if after else None, limit))


@router.get("/experiments/{id}", response_model=Experiment)
@allow("read")
async def read_experiment(engine: RunningEngine, id: Id) -> Response:
    """Read an experiment, with each arm's statistics and its probability in the next select."""
    return _json(await engine.read_experiment(id))


@router.get("/experiments/{id}/revisions")
@allow("read")
async def list_revisions(
    engine: RunningEngine, id: Id, limit: Limit = 100, after: After = ""
) -> RevisionPage:
    """List an experiment's revisions, newest first: who changed what, and when."""
    return await engine.list_revisions(id, int(after) if after else None, limit)


@router.get("/notices")
@allow("read")
async def list_notices(
    engine: RunningEngine,
    experiment: Annotated[ExperimentId | None, Query(description="Only this experiment's")] = None,
    limit: Limit = 100,
    after: After = "",
) -> NoticePage:
    """List what a person should hear about, newest first."""
    return await engine.list_notices(experiment, int(after) if after else None, limit)


@router.post("/experiments/{id}/preview")
@allow("read")
async def preview(
    engine: RunningEngine, id: Id, body: Annotated[SelectRequest, Body(default_factory=SelectRequest)]
) -> Preview:
    """Show each arm's estimate and probability for a new visitor with this context. Nothing is stored."""
    return await engine.preview(id, body)


@router.patch("/experiments/{id}", response_model=Experiment)
async def change_experiment(
    engine: RunningEngine, editor: CurrentEditor, id: Id, body: ExperimentChange
) -> Response:
    """Pin or unpin an arm, widen the range, or change another setting."""
    return _json(await engine.change_experiment(id, body, editor))


@router.delete("/experiments/{id}", status_code=204)
async def delete_experiment(engine: RunningEngine, editor: CurrentEditor, id: Id) -> None:
    """Remove the experiment and its log. Its id is free again at once."""
    await engine.delete_experiment(id, editor)


@router.post("/experiments/{id}/arms", status_code=201, response_model=Experiment)
async def add_arm(engine: RunningEngine, editor: CurrentEditor, id: Id, body: NewArm) -> Response:
    """Add an arm while the experiment runs."""
    return _json(await engine.add_arm(id, body, editor), 201)


@router.patch("/experiments/{id}/arms/{name:path}", response_model=Experiment)
async def change_arm(
    engine: RunningEngine,
    editor: CurrentEditor,
    id: Id,
    name: Annotated[str, Path(examples=["red"])],
    body: ArmChange,
) -> Response:
    """Change an arm's payload, features or `max_share`, or switch it off or on. It keeps its statistics."""
    return _json(await engine.change_arm(id, name, body, editor))


@router.delete("/experiments/{id}/arms/{name:path}", response_model=Experiment)
async def remove_arm(
    engine: RunningEngine, editor: CurrentEditor, id: Id, name: Annotated[str, Path(examples=["red"])]
) -> Response:
    """Remove an inactive arm, which frees its name and its place. The log keeps its rows."""
    return _json(await engine.remove_arm(id, name, editor))
