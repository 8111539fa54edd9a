"""Serves the dashboard's files. The page itself talks to the API like any other client."""

from pathlib import Path

from fastapi import APIRouter
from starlette.responses import FileResponse

from app.problems import Refusal

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
ASSETS = {
    path.relative_to(STATIC).as_posix(): path
    for path in STATIC.rglob("*")
    if path.suffix in MEDIA_TYPES
}
POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    *(f"{rule} 'none'" for rule in ("base-uri", "form-action", "frame-ancestors")),
    "require-trusted-types-for 'script'",  # the browser then refuses innerHTML outright
)
# No file has a version in its name, so a cached one could outlive an upgrade.
HEADERS = {"Content-Security-Policy": "; ".join(POLICY), "Cache-Control": "no-cache"}

router = APIRouter(include_in_schema=False)


@router.get("/")
@router.get("/docs")
def page() -> FileResponse:
    return FileResponse(STATIC / "index.html", headers=HEADERS)


@router.get("/static/{name:path}")
def asset(name: str) -> FileResponse:
    if (path := ASSETS.get(name)) is None:
        raise Refusal(404, "not_found", "The dashboard has no such file.")
    return FileResponse(path, headers=HEADERS, media_type=MEDIA_TYPES[path.suffix])
