"""Builds the FastAPI app from the routers, and runs the engine for as long as the app lives."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from random import Random

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from polyarm import __version__
from polyarm.api import problems
from polyarm.api.dispatcher import Dispatcher
from polyarm.api.http.capacity import Capacity
from polyarm.api.keyring import Keyring
from polyarm.api.routes import (
    decisions,
    downloads,
    exclusions,
    experiments,
    openfeature,
    operations,
    pages,
    results,
    visitors,
)
from polyarm.engine import run_engine
from polyarm.errors import ApiError
from polyarm.settings import ServiceSettings
from polyarm.storage.session import Clock
from polyarm.webhook import Webhook


def create_app(
    settings: ServiceSettings, clock: Clock | None, random: Random, keyring: Keyring | None = None
) -> FastAPI:
    """Create the FastAPI app. Tests pass a `clock`; with None, the database's clock is used.

    The app checks no keys itself. Serve it with `server.configure`, so that requests pass the dispatcher.
    """
    keyring = keyring or Keyring(settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, object]]:
        webhook = (
            Webhook(str(settings.webhook_url), settings.webhook_secret) if settings.webhook_url else None
        )
        async with run_engine(settings.database_url, clock, random, webhook) as engine:
            capacity = Capacity()
            deadlines = asyncio.create_task(capacity.enforce_deadlines())
            with keyring.following_the_file():
                # Uvicorn passes this state to every `Connection`.
                yield {"handler": Dispatcher(app, engine, keyring, settings), "capacity": capacity}
            deadlines.cancel()

    app = FastAPI(
        title="Polyarm",
        version=__version__,
        description="Create an experiment, ask `select` which arm to show, and tell `reward` what happened.",
        servers=[{"url": "."}],  # relative to the OpenAPI document, so it works under any path prefix
        lifespan=lifespan,
        redirect_slashes=False,
        openapi_url=None,  # routes/pages.py serves the document, so that it can be declared keyless
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(
            (ApiError, RequestValidationError, HTTPException, 500), problems.handle
        ),
    )
    app.state.settings = settings
    for router in (
        decisions.router,
        openfeature.router,
        visitors.router,
        experiments.router,
        exclusions.router,
        results.router,
        downloads.router,
        operations.router,
        operations.probes,
        pages.router,
    ):
        app.include_router(router)
    return app
