"""Runs the app under uvicorn, after the checks that can end in one clear line."""

import logging
import os
import signal
import socket
import threading
from contextlib import closing
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from polyarm import limits
from polyarm.api.access import is_loopback
from polyarm.api.protocol import Protocol
from polyarm.errors import PolyarmError
from polyarm.settings import Settings
from polyarm.storage.database import Database
from polyarm.storage.migrate import migrate

logger = logging.getLogger(__name__)

# Longer than clients and proxies keep an idle connection, so that they close it and no request is cut off.
KEEP_ALIVE_SECONDS = 75


class GentleServer(uvicorn.Server):
    """Closing an idle connection can cut off a request that a proxy has just sent on it.

    So this server stops listening, then spends a second closing each connection with its next reply.
    """

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        for listener in sockets or ():
            listener.close()
        self.config.timeout_lame_duck = 1 if self.server_state.connections else 0
        await super().shutdown(sockets)


def serve(settings: Settings) -> None:
    if not (settings.has_keys or is_loopback(settings.host)):
        raise PolyarmError(f"refusing to listen on {settings.host!r} without keys: set POLYARM_ADMIN_KEYS")
    config = uvicorn.Config(
        "polyarm.api.app:worker_app",
        factory=True,
        workers=settings.workers,
        loop="uvloop",
        http=Protocol,
        ws="none",
        lifespan="on",
        proxy_headers=False,  # or a header could pass for a loopback peer
        server_header=False,
        access_log=settings.access_log,
        log_config=_log_config(settings),
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=limits.DEADLINE_SECONDS + 3,
        backlog=4096,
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
            _run_here(GentleServer(config), listener)
        else:
            with TemporaryDirectory(prefix="polyarm-metrics-") as folder:
                os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
                Multiprocess(config, [listener]).run()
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


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise PolyarmError(
            f"cannot listen on {settings.host} port {settings.port}: {reason}; change --port or --host"
        ) from None


def _log_config(settings: Settings) -> dict[str, Any]:
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "polyarm": {"level": settings.log_level.upper()},
            "uvicorn.error": {"level": "WARNING"},
            "uvicorn.access": {"level": "INFO"},
        },
    }
