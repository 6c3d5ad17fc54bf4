"""The endpoints that link a visitor's keys to each other, and that erase a visitor."""

from polyarm.api.access import allow
from polyarm.api.routes.items import serve_each, single_result
from polyarm.api.routes.routing import CallerName, RunningEngine, guarded_router
from polyarm.schemas.decisions import AliasBatch, AliasRequest, ForgetRequest
from polyarm.schemas.replies import Aliased, Aliases, Forgotten

router = guarded_router("Visitors")


@router.post("/alias")
@allow("app")
async def alias(engine: RunningEngine, body: AliasRequest) -> Aliased:
    """Make two keys one visitor, in every experiment. Where both have a decision, the earlier one holds."""
    return single_result(await engine.alias([body]))


@router.post("/batch/alias")
@allow("app")
async def alias_batch(engine: RunningEngine, body: AliasBatch) -> Aliases:
    """Make many aliases. Results are in order, and each item fails or succeeds alone."""
    return Aliases(await serve_each(body.items, AliasRequest, engine.alias))


@router.post("/forget")
async def forget(engine: RunningEngine, by: CallerName, body: ForgetRequest) -> Forgotten:
    """Erase a visitor's keys, links and contexts from every experiment's log. Statistics stay."""
    return Forgotten(await engine.forget(body.key, by))
