"""What operators and their tools ask."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from polyarm import metrics
from polyarm.api.problems import DOCUMENTED
from polyarm.api.routes.routing import RunningEngine, guarded_router
from polyarm.schemas.replies import Access, Health

router = guarded_router("Operations")
probes = APIRouter(tags=["Operations"], responses=DOCUMENTED)


class Exposition(Response):
    media_type = CONTENT_TYPE_LATEST


@probes.get("/healthz")
async def healthz() -> Health:
    """The process is up."""
    return Health("ok")


@probes.get("/readyz")
async def readyz(engine: RunningEngine) -> Health:
    """A select would be stored; 503 while it would not."""
    await engine.check_database()
    return Health("ok")


@router.get("/access")
async def read_access(request: Request) -> Access:
    """The caller's role."""
    return Access(request.state.role)


@router.get("/metrics", response_class=Exposition)
def read_metrics() -> Exposition:
    """Metrics for Prometheus, summed over all workers."""
    return Exposition(metrics.exposition())
