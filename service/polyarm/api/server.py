"""Runs the service under uvicorn. Checks that may fail come first, so that each gives a one-line error."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import uvicorn
from fastapi import FastAPI

from polyarm import limits
from polyarm.api.access import is_loopback
from polyarm.api.http.connection import Connection
from polyarm.api.keyring import Keyring
from polyarm.api.workers import run_workers, worker_app
from polyarm.errors import PolyarmError
from polyarm.migrations.runner import migrate
from polyarm.settings import ServiceSettings
from polyarm.storage.database import Database

logger = logging.getLogger(__name__)


def configure(app: Callable[[], FastAPI], **options: Any) -> uvicorn.Config:
    """Configure uvicorn to listen, start and stop, and to leave each socket's HTTP to our `Connection`."""
    return uvicorn.Config(
        app,
        factory=True,
        loop="uvloop",
        http=Connection,
        ws="none",
        lifespan="on",
        # With any lame-duck period, a stopping uvicorn marks all connections as retiring, new ones included.
        timeout_lame_duck=0.1,  # type: ignore[arg-type]
        timeout_graceful_shutdown=limits.DEADLINE_SECONDS + 3,
        backlog=4096,
        **options,
    )


def serve(settings: ServiceSettings) -> None:
    """Open the port, migrate the database, and serve until a signal stops the service."""
    if not (settings.has_keys or is_loopback(settings.host)):
        raise PolyarmError(f"refusing to listen on {settings.host!r} without keys: set POLYARM_ADMIN_KEYS")
    keyring = Keyring(settings)
    config = configure(
        partial(worker_app, keyring), workers=settings.workers, log_config=_log_config(settings)
    )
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
            # A new worker starts from a copy of this keyring, so it has keys even while the file is broken.
            with keyring.following_the_file():
                run_workers(config, listener)
        logger.info("Stopped")


def _run_here(server: uvicorn.Server, listener: socket.socket) -> None:
    """Serve in this process, as the only worker."""
    # Uvicorn raises the signal again once it has finished. These handlers let a clean stop exit with 0.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
    server.run([listener])
    # Force the exit if a thread hangs in the database, since Python would wait for it for ever. The requests
    # that it was serving have already been answered with 503.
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
