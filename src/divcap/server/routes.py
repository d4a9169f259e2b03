"""The routes of the API."""

import json
import pathlib
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Path, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData

from divcap.batch import CaptionOptions
from divcap.errors import VideoError
from divcap.export import FORMATS, Format, choose_format, render
from divcap.results import CaptionSet
from divcap.server.engine import Engine
from divcap.server.queue import JobQueue
from divcap.server.schemas import Failure, Health, Result, Results, Steering, Upload, checked, request_body
from divcap.server.settings import MOST_JSON_BYTES, Settings
from divcap.server.uploads import limited, received
from divcap.video import SceneSpec

_REFUSED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Failure, "description": "The request was refused."}
}
_OR_BUSY = _REFUSED | {503: {"model": Failure, "description": "The queue is full; see `Retry-After`."}}
_FILE = {"description": "The file.", "content": {"application/octet-stream": {}}}


def api(engine: Engine, queue: JobQueue, settings: Settings) -> APIRouter:
    router = APIRouter()
    installed = version("divcap")

    @router.get("/health", operation_id="health")
    async def health() -> Health:
        """Answers while the model works, and needs no token."""
        return Health(
            version=installed,
            queued=queue.length,
            max_queue=queue.capacity,
            max_upload_bytes=settings.upload_bytes,
        )

    @router.post(
        "/caption",
        operation_id="caption",
        responses=_OR_BUSY,
        openapi_extra=request_body("multipart/form-data", Upload),
    )
    async def caption(request: Request) -> Results:
        """Caption an uploaded video: one result, or one for each scene."""
        _refuse_query(request)
        with queue.slot():
            async with received(request, settings.upload_bytes) as (path, name, form):
                wish = upload_wishes(form)
                options = CaptionOptions(wish.n, tuple(wish.about), SceneSpec() if wish.scenes else None)
                # Refuses wrong words before the video waits its turn.
                await run_in_threadpool(lambda: options.signature(engine.captioner))
                job = partial(engine.caption_file, path, name, options, wish.keep)
                try:
                    return await queue.run(request, lambda abandoned: _answer(job(abandoned)))
                except VideoError as error:
                    raise HTTPException(422, str(error)) from error

    @router.post(
        "/steer",
        operation_id="steer",
        responses=_OR_BUSY,
        openapi_extra=request_body("application/json", Steering),
    )
    async def steer(request: Request) -> Results:
        """Caption a kept video or scene again, about other words, without another upload."""
        with queue.slot():
            wish = checked(Steering, await json_body(request))
            job = partial(engine.steer, wish.handle, wish.n, wish.about)
            return await queue.run(request, lambda _: _answer([(job(), wish.handle)]))

    @router.post(
        "/export/{format}",
        operation_id="export",
        response_class=Response,
        responses=_REFUSED | {200: _FILE},
        openapi_extra=request_body("application/json", Results),
    )
    async def export(
        request: Request,
        name: Annotated[str, Path(alias="format", json_schema_extra={"enum": list(FORMATS)})],
    ) -> Response:
        """Write results, corrected or not, as a file. It does not queue, so work can always be saved."""
        return await run_in_threadpool(_exported, await json_body(request), name)

    return router


def upload_wishes(form: FormData) -> Upload:
    about = [words for words in form.getlist("about") if str(words).strip()]
    return checked(Upload, {key: form[key] for key in form if key != "file"} | {"about": about})


def _answer(captioned: list[tuple[CaptionSet, str | None]]) -> Results:
    return Results.model_construct(results=[Result.of(result, handle) for result, handle in captioned])


def _refuse_query(request: Request) -> None:
    if request.query_params:
        raise HTTPException(422, "options go in the body, not in the address; see /openapi.json")


async def json_body(request: Request, most_bytes: int = MOST_JSON_BYTES) -> bytes:
    _refuse_query(request)
    body = b"".join([chunk async for chunk in limited(request, most_bytes)])
    try:
        # A shell redirection on Windows writes UTF-16.
        return body.decode(json.detect_encoding(body)).encode()
    except UnicodeError as error:
        raise HTTPException(400, "the body is not JSON in UTF-8") from error


def _exported(body: bytes, format_name: str) -> Response:
    form = choose_format(format_name)
    return attachment([result.caption_set() for result in checked(Results, body).results], form)


def attachment(sets: list[CaptionSet], form: Format, folder: pathlib.Path | None = None) -> Response:
    """One file to download, as if it lay in `folder`."""
    videos = list(dict.fromkeys(pathlib.Path(result.path or result.id) for result in sets))
    if form.is_sidecar and len(videos) > 1:
        raise HTTPException(422, f"{form.name} is one file for each video; export them one at a time")
    is_repeated = len({(result.path, result.scene) for result in sets}) < len(sets)
    if (is_repeated and (form.needs_paths or form.key)) or (
        form.key and len(set(map(form.key, videos))) < len(videos)
    ):
        raise HTTPException(422, f"two results have the same name in {form.name}; export them one at a time")
    file_name = form.folder_file or (videos[0].stem if len(videos) == 1 else "captions") + form.suffix
    disposition = f"attachment; filename*=UTF-8''{quote(file_name, safe='')}"
    return Response(
        render(sets, form.name, folder), 200, {"Content-Disposition": disposition}, "application/octet-stream"
    )
