"""Creating, reading, changing and deleting experiments."""

from typing import Annotated

from fastapi import Path, Query, Response

from polyarm import limits
from polyarm.api.access import allow
from polyarm.api.routes.routing import Id, RunningEngine, guarded_router
from polyarm.fields import NO_NUL
from polyarm.schemas.experiments import ArmChange, ExperimentChange, NewArm, NewExperiment
from polyarm.schemas.replies import Experiment, ExperimentPage

router = guarded_router("Experiments")


def _json(body: bytes, status: int = 200) -> Response:
    return Response(body, status, media_type="application/json")


@router.post("/experiments", status_code=201, response_model=Experiment)
async def create_experiment(engine: RunningEngine, body: NewExperiment) -> Response:
    """An id and some arms are all that is needed."""
    return _json(await engine.create_experiment(body), 201)


@router.get("/experiments", response_model=ExperimentPage)
@allow("read")
async def list_experiments(
    engine: RunningEngine,
    q: Annotated[str, Query(description="Part of an id", max_length=1000, pattern=NO_NUL)] = "",
    limit: Annotated[int, Query(ge=1, le=limits.PAGE_ITEMS)] = 100,
    after: Annotated[str, Query(description="The page before's `next`", pattern=r"^[0-9]{0,18}$")] = "",
) -> Response:
    """Newest first. A page of large experiments may be short; only a null `next` marks the end."""
    return _json(await engine.list_experiments(q, int(after) if after else None, limit))


@router.get("/experiments/{id}", response_model=Experiment)
@allow("read")
async def read_experiment(engine: RunningEngine, id: Id) -> Response:
    """The experiment, with each arm's statistics and its chance in the next select."""
    return _json(await engine.read_experiment(id))


@router.patch("/experiments/{id}", response_model=Experiment)
async def change_experiment(engine: RunningEngine, id: Id, body: ExperimentChange) -> Response:
    """Pin or unpin an arm, replace the policy, change the window or the description, or widen the range."""
    return _json(await engine.change_experiment(id, body))


@router.delete("/experiments/{id}", status_code=204)
async def delete_experiment(engine: RunningEngine, id: Id) -> None:
    """Remove the experiment and its log. Its id is free again at once."""
    await engine.delete_experiment(id)


@router.post("/experiments/{id}/arms", status_code=201, response_model=Experiment)
async def add_arm(engine: RunningEngine, id: Id, body: NewArm) -> Response:
    """Add an arm while the experiment runs."""
    return _json(await engine.add_arm(id, body), 201)


@router.patch("/experiments/{id}/arms/{name:path}", response_model=Experiment)
async def change_arm(
    engine: RunningEngine, id: Id, name: Annotated[str, Path(examples=["red"])], body: ArmChange
) -> Response:
    """Change the payload, or stop or resume serving the arm. An inactive arm keeps its statistics."""
    return _json(await engine.change_arm(id, name, body))


@router.delete("/experiments/{id}/arms/{name:path}", response_model=Experiment)
async def remove_arm(engine: RunningEngine, id: Id, name: Annotated[str, Path(examples=["red"])]) -> Response:
    """Remove an inactive arm, which frees its name and its place. The log keeps its rows."""
    return _json(await engine.remove_arm(id, name))
