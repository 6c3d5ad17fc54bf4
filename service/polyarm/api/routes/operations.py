"""The endpoints for operators: health probes, Prometheus metrics, and a check of the caller's role."""

import asyncio
from contextlib import suppress

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from polyarm import monitoring
from polyarm.api.access import allow, keyless
from polyarm.api.problems import OPENAPI_RESPONSES
from polyarm.api.routes.routing import CurrentSettings, RunningEngine, guarded_router
from polyarm.errors import ApiError
from polyarm.schemas.replies import Access, Health

router = guarded_router("Operations")
probes = APIRouter(tags=["Operations"], responses=OPENAPI_RESPONSES)


@probes.get("/healthz")
@keyless
async def healthz() -> Health:
    """Check that the process is up."""
    return Health("ok")


@probes.get("/readyz")
@keyless
async def readyz(engine: RunningEngine) -> Health:
    """Check that the service can store a select. The answer is 503 while it cannot."""
    await engine.check_database()
    return Health("ok")


@router.get("/access")
@allow("app", "read")
async def read_access(request: Request) -> Access:
    """Read the caller's role."""
    return Access(request.state.caller.role)


@router.get("/metrics", response_class=PlainTextResponse)
@allow("read")
async def read_metrics(request: Request, engine: RunningEngine, settings: CurrentSettings) -> Response:
    """Read the metrics for Prometheus, summed over all workers, in the format that `Accept` asks for.

    A key that is limited to some experiments gets only their series.
    """
    traffic = []
    if settings.experiment_metrics:
        with suppress(ApiError):  # the other metrics matter most while the database is away
            traffic = await engine.read_traffic()
    text, media_type = await asyncio.to_thread(
        monitoring.exposition, request.headers.get("accept", ""), traffic, with_totals=engine.scope is None
    )
    return Response(text, media_type=media_type)
