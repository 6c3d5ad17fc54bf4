"""What operators and their tools ask."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from polyarm import metrics
from polyarm.api.access import allow, public
from polyarm.api.problems import DOCUMENTED
from polyarm.api.routes.routing import RunningEngine, guarded_router
from polyarm.schemas.replies import Access, Health

router = guarded_router("Operations")
probes = APIRouter(tags=["Operations"], responses=DOCUMENTED)


@probes.get("/healthz")
@public
async def healthz() -> Health:
    """The process is up."""
    return Health("ok")


@probes.get("/readyz")
@public
async def readyz(engine: RunningEngine) -> Health:
    """A select would be stored; 503 while it would not."""
    await engine.check_database()
    return Health("ok")


@router.get("/access")
@allow("app", "read")
async def read_access(request: Request) -> Access:
    """The caller's role."""
    return Access(request.state.caller.role)


@router.get("/metrics", response_class=PlainTextResponse)
@allow("read")
def read_metrics(request: Request) -> Response:
    """Metrics for Prometheus, summed over all workers, in the format that `Accept` asks for."""
    text, media_type = metrics.exposition(request.headers.get("accept", ""))
    return Response(text, media_type=media_type)
