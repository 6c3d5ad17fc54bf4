"""Puts the service together."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from random import Random

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from polyarm.api import problems
from polyarm.api.access import Guard
from polyarm.api.middleware import Gate
from polyarm.api.routes import decisions, experiments, operations, results
from polyarm.engine.engine import Engine, run_engine
from polyarm.errors import ApiError
from polyarm.settings import Settings, read_settings
from polyarm.storage.session import Clock

DASHBOARD = Path(__file__).parents[1] / "dashboard"


def create_app(settings: Settings, clock: Clock | None, random: Random) -> Gate:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Engine]]:
        async with run_engine(settings.database_url, clock, random) as engine:
            yield {"engine": engine}

    app = FastAPIOffline(
        title="Polyarm",
        version=version("polyarm"),
        description="Create an experiment, ask `select` which arm to show, and tell `reward` what happened.",
        lifespan=lifespan,
        redirect_slashes=False,
        redoc_url=None,
        static_url="/docs/files",
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(
            (ApiError, RequestValidationError, HTTPException, 500), problems.handle
        ),
    )
    for router in (
        decisions.router,
        experiments.router,
        results.router,
        operations.router,
        operations.probes,
    ):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=DASHBOARD), name="static")

    @app.get("/", include_in_schema=False)
    async def dashboard() -> FileResponse:
        return FileResponse(DASHBOARD / "index.html")

    return Gate(app, Guard(settings))


def worker_app() -> Gate:
    """What uvicorn calls in each worker process."""
    app = create_app(read_settings(), None, Random())
    # Nearly all that a request allocates is freed without the collector, whose pauses only add latency.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    return app
