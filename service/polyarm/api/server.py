"""Runs the app under uvicorn, after the checks that can end in one clear line."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import closing
from typing import Any

import uvicorn
from fastapi import FastAPI

from polyarm import limits
from polyarm.api.access import is_loopback
from polyarm.api.http.connection import Connection
from polyarm.api.workers import run_workers, worker_app
from polyarm.errors import PolyarmError
from polyarm.migrations.runner import migrate
from polyarm.settings import ServiceSettings
from polyarm.storage.database import Database

logger = logging.getLogger(__name__)


def configure(app: Callable[[], FastAPI], **options: Any) -> uvicorn.Config:
    """Uvicorn listens, starts and stops. What happens on a connection is up to `Connection`."""
    return uvicorn.Config(
        app,
        factory=True,
        loop="uvloop",
        http=Connection,
        ws="none",
        lifespan="on",
        # Any length makes it mark every connection as retiring, new ones included.
        timeout_lame_duck=0.1,  # type: ignore[arg-type]
        timeout_graceful_shutdown=limits.DEADLINE_SECONDS + 3,
        backlog=4096,
        **options,
    )


def serve(settings: ServiceSettings) -> None:
    if not (settings.has_keys or is_loopback(settings.host)):
        raise PolyarmError(f"refusing to listen on {settings.host!r} without keys: set POLYARM_ADMIN_KEYS")
    config = configure(worker_app, workers=settings.workers, log_config=_log_config(settings))
    with _listen(settings) as listener:
        with closing(Database(settings.database_url)) as database:
            migrate(database)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        access = "keys required" if settings.has_keys else "no keys, so for this machine only"
        logger.info(
            "Serving http://%s:%d from %s (%s)", host, listener.getsockname()[1], database.name, access
        )
        if settings.workers == 1:
            _run_here(uvicorn.Server(config), listener)
        else:
            run_workers(config, listener)
        logger.info("Stopped")


def _run_here(server: uvicorn.Server, listener: socket.socket) -> None:
    # Uvicorn raises the signal again once it has finished, but a clean stop is a success.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
    server.run([listener])
    # Python would wait for ever for a thread that hangs in the database. Its callers have had their 503.
    last_resort = threading.Timer(2, os._exit, [0])
    last_resort.daemon = True
    last_resort.start()


def _listen(settings: ServiceSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise PolyarmError(
            f"cannot listen on {settings.host} port {settings.port}: {reason}; change --port or --host"
        ) from None


def _log_config(settings: ServiceSettings) -> dict[str, Any]:
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "polyarm": {"level": settings.log_level.upper()},
            "uvicorn.error": {"level": "WARNING"},
            "polyarm.access": {"level": "INFO"},
        },
    }
