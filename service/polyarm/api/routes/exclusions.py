"""The endpoints that take decisions out of an experiment's figures, and put them back."""

from typing import Annotated

from fastapi import Path, Response

from polyarm.api.access import allow
from polyarm.api.routes.editing import CurrentEditor, DryRun
from polyarm.api.routes.routing import Id, RunningEngine, guarded_router
from polyarm.schemas.exclusions import NewExclusion
from polyarm.schemas.replies import Exclusion, Exclusions

router = guarded_router("Exclusions")


@router.post(
    "/experiments/{id}/exclusions",
    status_code=201,
    responses={200: {"model": Exclusion, "description": "What a dry run would cover"}},
)
async def add_exclusion(
    engine: RunningEngine,
    editor: CurrentEditor,
    id: Id,
    body: NewExclusion,
    response: Response,
    dry_run: DryRun = False,
) -> Exclusion:
    """Leave past and future decisions out of every figure. They are still served, rewarded and logged."""
    if dry_run:
        response.status_code = 200
        return await engine.try_exclusion(id, body, editor)
    return await engine.add_exclusion(id, body, editor)


@router.get("/experiments/{id}/exclusions")
@allow("read")
async def list_exclusions(engine: RunningEngine, id: Id) -> Exclusions:
    """List the exclusions, oldest first, with how many decisions each covers."""
    return await engine.list_exclusions(id)


@router.delete("/experiments/{id}/exclusions/{exclusion}")
async def remove_exclusion(
    engine: RunningEngine,
    editor: CurrentEditor,
    id: Id,
    exclusion: Annotated[int, Path(examples=[1])],
    dry_run: DryRun = False,
) -> Exclusion:
    """Undo an exclusion. Its decisions count again, unless another one covers them too."""
    if dry_run:
        return await engine.try_removing_exclusion(id, exclusion, editor)
    return await engine.remove_exclusion(id, exclusion, editor)
