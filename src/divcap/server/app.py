"""The application: the API, the page, and every error as `{"error": cause}`."""

import asyncio
import html
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from importlib.resources import files
from importlib.util import find_spec
from string import Template

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from divcap.errors import DivcapError, UsageError
from divcap.export import FORMATS
from divcap.report.cards import asset
from divcap.server.engine import Engine
from divcap.server.guard import Guard, refuse
from divcap.server.line import Line
from divcap.server.routes import api
from divcap.server.settings import MOST_CAPTIONS, Refusal, Settings

_SECONDS_BETWEEN_TIDYING = 60
_SCRIPTS = ("page.js", "api.js", "videos.js", "captions.js")


def create_app(engine: Engine, settings: Settings) -> FastAPI:
    line = Line(settings.queue)

    async def tidy() -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_TIDYING)
            await line.submit(engine.shelf.tidy)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        tidying = asyncio.create_task(tidy())
        yield
        tidying.cancel()
        line.close()

    # FastAPI's own documentation pages load scripts from other sites.
    app = FastAPI(
        title="divcap",
        summary="A set of different, correct captions for a video.",
        version=version("divcap"),
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
    )
    app.include_router(api(engine, line, settings))
    for path, (content, media_type) in _page_files(settings).items():
        app.add_route(path, _fixed(content, media_type), ["GET"], include_in_schema=False)
    for kind in (DivcapError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, _as_refusal)
    app.add_middleware(Guard, settings=settings)
    if settings.token is not None:
        description = app.openapi()
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        for route in description["paths"].values():
            route.get("post", {})["security"] = [{"token": []}]
    return app


def _fixed(content: str, media_type: str) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        return Response(content, media_type=media_type)

    return endpoint


async def _as_refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        answer = refuse(error.status_code, f"{error.detail}; /openapi.json describes the routes")
        answer.headers.update(error.headers or {})
        return answer
    if isinstance(error, Refusal):
        return refuse(error.status, str(error))
    if isinstance(error, ClientDisconnect):
        return refuse(400, "the client left")
    return refuse(422 if isinstance(error, UsageError) else 500, str(error))


def _page_files(settings: Settings) -> dict[str, tuple[str, str]]:
    """Each address with its content and media type."""

    def own(name: str) -> str:
        return files(__package__).joinpath("page", name).read_text(encoding="utf-8")

    formats = "".join(
        f'<option value="{html.escape(form.name)}"{" data-scenes" * form.holds_scenes}'
        f"{' data-many' * (not form.is_sidecar)}{' selected' * (form.name == 'jsonl')}>{form.name}</option>"
        for form in FORMATS.values()
        if form.name != "parquet" or find_spec("pyarrow")
    )
    limits = {"most_bytes": settings.upload_bytes, "most_captions": MOST_CAPTIONS}
    return {
        "/": (Template(own("index.html")).substitute(limits, formats=formats), "text/html"),
        "/page/style.css": (asset("cards.css") + asset("page.css") + own("style.css"), "text/css"),
    } | {f"/page/{name}": (own(name), "text/javascript") for name in _SCRIPTS}
