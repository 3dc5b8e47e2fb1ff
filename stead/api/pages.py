"""Serves the console's files, and the API's reference page."""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, Request, Response

from stead.core.errors import NotFound

router = APIRouter(include_in_schema=False)

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # The modules have no version in their names, so a browser must check each one, or it could mix two releases.
    "Cache-Control": "no-cache",
}
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@router.get("/")
@router.head("/")
async def console(request: Request) -> Response:
    return _respond(request, "index.html")


@router.get("/docs")
async def reference(request: Request) -> Response:
    return _respond(request, "reference.html")


@router.get("/console/{name}")
async def asset(name: str, request: Request) -> Response:
    return _respond(request, name)


def _respond(request: Request, name: str) -> Response:
    if name not in _files():
        raise NotFound("The console has no such file.")
    content, tag = _files()[name]
    headers = {**_HEADERS, "ETag": tag}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_TYPES[PurePath(name).suffix])


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """Load the console's files, each with its ETag. A request picks from these, and never reaches the file system."""
    loaded = {}
    for path in (files("stead.api") / "console").iterdir():
        if PurePath(path.name).suffix in _TYPES:
            content = path.read_bytes()
            etag = f'"{hashlib.sha256(content).hexdigest()[:20]}"'
            loaded[path.name] = (content, etag)
    return loaded
