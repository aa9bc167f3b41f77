"""Serves the editor's bundle."""

import asyncio
import gzip
import mimetypes
from functools import lru_cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

BUNDLE = Path(__file__).parent.parent / "bundle"
_ASSETS = "assets/"
# A monitor that guesses one of these must not take the editor's page for a sign of health.
_MONITORS_GUESSES = ("health", "healthcheck", "live", "livez", "metrics", "ping", "ready", "status")
_NOT_BUILT = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Relay: the editor is not installed</title>
<main style="font: 16px/1.5 system-ui; max-width: 36em; margin: 15vh auto; padding: 0 1em">
<h1>The editor is not installed</h1>
<p>Relay is running: webhooks, the API and the <code>relay</code> command all work.</p>
<p>The editor is built while Relay is installed, which takes Node.js and npm. Install those,
then install Relay again with <code>pip install --force-reinstall</code>. In a checkout, <code>make run</code>
builds it.</p>
</main>
</html>
"""


async def serve_editor(request: Request) -> Response:
    takes_gzip = "gzip" in request.headers.get("accept-encoding", "")
    return await asyncio.to_thread(_respond, request.path_params["path"], takes_gzip)


def _respond(path: str, takes_gzip: bool) -> Response:
    # Looking the path up among the bundle's own files leaves no way to name another.
    files = {file.relative_to(BUNDLE).as_posix(): file for file in BUNDLE.rglob("*") if file.is_file()}
    if path not in files and path.startswith(_ASSETS):
        return PlainTextResponse("This version of the editor has no such file. Reload the page.", 404)
    if path.partition("/")[0] in _MONITORS_GUESSES:
        cause = "Health checks are at /healthz and /readyz. Metrics have a listener of their own."
        return PlainTextResponse(cause, 404)
    # Any other address is one of the editor's own pages.
    if not (file := files.get(path) or files.get("index.html")):
        return HTMLResponse(_NOT_BUILT)
    headers = {"Vary": "Accept-Encoding"}
    if path.startswith(_ASSETS):
        # Their names change with their content.
        headers["Cache-Control"] = "public, max-age=31536000, immutable"
    if takes_gzip:
        headers["Content-Encoding"] = "gzip"
    content = _content(file, file.stat().st_mtime_ns, takes_gzip)
    return Response(content, headers=headers, media_type=mimetypes.guess_type(file)[0])


@lru_cache(maxsize=256)
def _content(file: Path, modified: int, compressed: bool) -> bytes:
    """One copy, however many callers are slow to read it."""
    return gzip.compress(file.read_bytes(), compresslevel=6) if compressed else file.read_bytes()
