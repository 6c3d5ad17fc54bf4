"""The endpoints that create, read, change and delete experiments and their arms."""

from typing import Annotated, Literal

from fastapi import Body, Path, Query, Response

from polyarm import limits
from polyarm.api.access import allow
from polyarm.api.routes.routing import CallerName, CurrentSettings, Id, RunningEngine, Search, guarded_router
from polyarm.schemas.decisions import SelectRequest
from polyarm.schemas.experiments import ArmChange, ExperimentChange, NewArm, NewExperiment
from polyarm.schemas.replies import Experiment, ExperimentPage, Preview, RevisionPage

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
    if settings.keep_seconds and "keep_seconds" not in body.model_fields_set:
        body = body.model_copy(
            update={"keep_seconds": max(settings.keep_seconds, body.reward.window_seconds)}
        )
    return _json(await engine.create_experiment(body, by), 201)


@router.get("/experiments", response_model=ExperimentPage)
@allow("read")
async def list_experiments(
    engine: RunningEngine,
    q: Search = "",
    state: Literal["running", "pinned"] | None = None,
    limit: Limit = 100,
    after: After = "",
) -> Response:
    """List experiments, newest first. A page of large ones may be short; only a null `next` marks the end."""
    pinned = None if state is None else state == "pinned"
    return _json(await engine.list_experiments(q, pinned, int(after) if after else None, limit))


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


@router.post("/experiments/{id}/preview")
@allow("read")
async def preview(
    engine: RunningEngine, id: Id, body: Annotated[SelectRequest, Body(default_factory=SelectRequest)]
) -> Preview:
    """Show each arm's estimate and probability for a new visitor with this context. Nothing is stored."""
    return await engine.preview(id, body)


@router.patch("/experiments/{id}", response_model=Experiment)
async def change_experiment(
    engine: RunningEngine, by: CallerName, id: Id, body: ExperimentChange
) -> Response:
    """Pin or unpin an arm, widen the range, or change another setting."""
    return _json(await engine.change_experiment(id, body, by))


@router.delete("/experiments/{id}", status_code=204)
async def delete_experiment(engine: RunningEngine, by: CallerName, id: Id) -> None:
    """Remove the experiment and its log. Its id is free again at once."""
    await engine.delete_experiment(id, by)


@router.post("/experiments/{id}/arms", status_code=201, response_model=Experiment)
async def add_arm(engine: RunningEngine, by: CallerName, id: Id, body: NewArm) -> Response:
    """Add an arm while the experiment runs."""
    return _json(await engine.add_arm(id, body, by), 201)


@router.patch("/experiments/{id}/arms/{name:path}", response_model=Experiment)
async def change_arm(
    engine: RunningEngine,
    by: CallerName,
    id: Id,
    name: Annotated[str, Path(examples=["red"])],
    body: ArmChange,
) -> Response:
    """Change an arm's payload or features, or stop or resume serving it. It keeps its statistics."""
    return _json(await engine.change_arm(id, name, body, by))


@router.delete("/experiments/{id}/arms/{name:path}", response_model=Experiment)
async def remove_arm(
    engine: RunningEngine, by: CallerName, id: Id, name: Annotated[str, Path(examples=["red"])]
) -> Response:
    """Remove an inactive arm, which frees its name and its place. The log keeps its rows."""
    return _json(await engine.remove_arm(id, name, by))
