"""The files that a browser loads: the dashboard, the API's documentation and the JavaScript client.

All links are relative, so that they work when a proxy serves the service under a path prefix.
"""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from polyarm.api.access import keyless

DASHBOARD = Path(__file__).parents[2] / "dashboard"
CLIENT = Path(__file__).parents[2] / "polyarm.js"  # built from clients/typescript

router = APIRouter(include_in_schema=False)
_dashboard_files = StaticFiles(directory=DASHBOARD)
_swagger_files = StaticFiles(packages=[("fastapi_offline", "static")])


@router.get("/")
@keyless
async def dashboard() -> Response:
    return FileResponse(DASHBOARD / "index.html")


@router.get("/static/{file:path}")
@keyless
async def static(request: Request, file: str) -> Response:
    return await _dashboard_files.get_response(file, request.scope)


@router.get("/polyarm.js")
@keyless
async def client() -> Response:
    """Serve the JavaScript client. Browsers may cache it, since a page must load it before it can select."""
    headers = {"Cache-Control": "max-age=3600", "Vary": "Origin"}
    return FileResponse(CLIENT, headers=headers, media_type="text/javascript")


@router.get("/openapi.json")
@keyless
async def openapi(request: Request) -> Response:
    return JSONResponse(request.app.openapi())


@router.get("/docs")
@keyless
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
@keyless
async def docs_files(request: Request, file: str) -> Response:
    return await _swagger_files.get_response(file, request.scope)
