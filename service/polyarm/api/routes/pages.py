"""What a browser loads: the dashboard and /docs. Links are relative, to work under a prefix."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from polyarm.api.access import public

DASHBOARD = Path(__file__).parents[2] / "dashboard"

router = APIRouter(include_in_schema=False)
_dashboard_files = StaticFiles(directory=DASHBOARD)
_swagger_files = StaticFiles(packages=[("fastapi_offline", "static")])


@router.get("/")
@public
async def dashboard() -> Response:
    return FileResponse(DASHBOARD / "index.html")


@router.get("/static/{file:path}")
@public
async def static(request: Request, file: str) -> Response:
    return await _dashboard_files.get_response(file, request.scope)


@router.get("/openapi.json")
@public
async def openapi(request: Request) -> Response:
    return JSONResponse(request.app.openapi())


@router.get("/docs")
@public
async def docs() -> Response:
    return get_swagger_ui_html(
        title="Polyarm's API",
        openapi_url="openapi.json",
        swagger_js_url="docs/files/swagger-ui-bundle.js",
        swagger_css_url="docs/files/swagger-ui.css",
        swagger_favicon_url="docs/files/favicon.png",
        swagger_ui_parameters={"validatorUrl": None},
    )


@router.get("/docs/files/{file:path}")
@public
async def docs_files(request: Request, file: str) -> Response:
    return await _swagger_files.get_response(file, request.scope)
