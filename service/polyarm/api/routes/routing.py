"""The dependencies and parameter types that the endpoints share."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.security import HTTPBearer

from polyarm.api.problems import OPENAPI_RESPONSES
from polyarm.engine import Engine
from polyarm.fields import NO_NUL
from polyarm.settings import ServiceSettings


async def _engine(request: Request) -> Engine:
    engine: Engine = request.state.engine
    return engine


async def _settings(request: Request) -> ServiceSettings:
    settings: ServiceSettings = request.app.state.settings
    return settings


async def _caller_name(request: Request) -> str:
    name: str = request.state.caller.name
    return name


CurrentSettings = Annotated[ServiceSettings, Depends(_settings)]
CallerName = Annotated[str, Depends(_caller_name)]
RunningEngine = Annotated[Engine, Depends(_engine)]
Id = Annotated[str, Path(description="The experiment's id", examples=["cta"])]
Search = Annotated[str, Query(description="Part of an id or a description", max_length=1000, pattern=NO_NUL)]

# This only puts keys in the OpenAPI document. The dispatcher has checked them before any route is reached.
_KEY = Depends(HTTPBearer(auto_error=False, scheme_name="key", description="Needed if the service has keys"))


def guarded_router(tag: str) -> APIRouter:
    """A router whose endpoints are documented as needing a key, and with the usual error responses."""
    return APIRouter(tags=[tag], responses=OPENAPI_RESPONSES, dependencies=[_KEY])
