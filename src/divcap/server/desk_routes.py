"""The routes under `/desk`. They serve the page, and are no part of the public API."""

import json
import re
import threading
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from divcap.batch import CaptionOptions
from divcap.data.corrections import is_mine
from divcap.errors import VideoError
from divcap.export import choose_format, render, with_prefix
from divcap.results import CaptionSet
from divcap.server.desk import Clip, Desk, brief
from divcap.server.engine import Engine, Part
from divcap.server.pictures import Pictures, file_of, frames_of, video_response
from divcap.server.queue import JobQueue
from divcap.server.routes import attachment, json_body, upload_wishes
from divcap.server.schemas import Changes, Download, Undo, Upload, Wishes, checked, with_words
from divcap.server.settings import MEGABYTE, Settings
from divcap.server.uploads import received
from divcap.server.workspace import Workspace
from divcap.text.function_words import FUNCTION_WORDS
from divcap.text.tokens import tokenize
from divcap.video import SceneSpec

# Replacing a word in every clip is one change.
_MOST_CHANGE_BYTES = 256 * MEGABYTE


def where_work_is_kept(desk: Desk) -> str:
    if isinstance(desk, Workspace):
        return f"Uploads and corrections are kept in {desk.path.parent}. Delete that folder to clear them."
    return f"Corrections are saved in {desk.corrections.path}."


def review_routes(desk: Desk, pictures: Pictures) -> APIRouter:
    """What needs no model."""
    router = APIRouter(prefix="/desk", include_in_schema=False)

    @router.get("/clips")
    def clips(version: str = "", since: int = 0) -> Response:
        facts = {"results": desk.path.name, "kept": where_work_is_kept(desk), "takes_uploads": False}
        if isinstance(desk, Workspace):
            facts |= {"takes_uploads": True, "orphans": ""}  # Those of closed videos are no surprise.
        return _json(desk.listing(version, since) | facts)

    @router.get("/clips/{key}")
    def details(key: str) -> Response:
        clip = desk.clip(key)
        captions = (*clip.result.captions, *clip.original.captions)
        return _json(
            {
                "captions": [asdict(caption) | {"concepts": with_words(caption)} for caption in captions],
                "original": [brief(caption) for caption in clip.original.captions],
                "concepts": [asdict(concept) for concept in clip.original.concepts],
                "prefix": _prefix_of(clip.result),
            }
        )

    @router.get("/clips/{key}/thumbnail")
    def thumbnail(key: str) -> Response:
        return Response(pictures.thumbnail(desk.clip(key)), media_type="image/jpeg")

    @router.get("/clips/{key}/video")
    def video(key: str) -> Response:
        return video_response(desk.clip(key))

    @router.get("/clips/{key}/frames")
    def frames(key: str) -> Response:
        return _json(pictures.flipbook(desk.clip(key)))

    @router.post("/changes")
    async def save(request: Request) -> Response:
        def job(body: bytes) -> Response:
            wish = checked(Changes, body)
            number, clips = desk.save(wish.label, wish.clips)
            return _json({"change": number, "clips": [clip.row() for clip in clips]})

        return await run_in_threadpool(job, await json_body(request, _MOST_CHANGE_BYTES))

    @router.post("/undo")
    async def undo(request: Request) -> Response:
        label, clips = await run_in_threadpool(desk.undo, checked(Undo, await json_body(request)).change)
        return _json({"label": label, "clips": [clip.row() for clip in clips]})

    @router.post("/export/{name}")
    async def export(request: Request, name: str) -> Response:
        return await run_in_threadpool(_exported, desk, checked(Download, await json_body(request)), name)

    return router


def captioning_routes(desk: Desk, engine: Engine, queue: JobQueue, settings: Settings) -> APIRouter:
    router = APIRouter(prefix="/desk", include_in_schema=False)

    def workspace() -> Workspace:
        if not isinstance(desk, Workspace):
            raise HTTPException(409, "only `divcap caption` changes which videos a batch's results hold")
        return desk

    def caption(path: Path, name: str, wish: Upload) -> list[CaptionSet]:
        """Goes on when the page is reloaded, as its results are kept."""
        options = CaptionOptions(wish.n, scenes=SceneSpec() if wish.scenes else None)
        try:
            return [
                result for result, _ in engine.caption_file(path, name, options, False, threading.Event())
            ]
        except VideoError as error:
            return [CaptionSet(name, name, options.signature(engine.captioner), error=error.cause)]

    @router.post("/clips/{key}/steer")
    async def steer(request: Request, key: str) -> Response:
        """Saves nothing: the page merges the answer with what has been typed meanwhile."""
        clip, wish = desk.clip(key), checked(Wishes, await json_body(request))

        def job(_: object) -> Response:
            frames = frames_of(clip, engine.captioner.frame_spec, engine.decoder)
            result = engine.caption_part(Part(clip.name, 0, frames), wish.n, wish.about)
            result = with_prefix(result, _prefix_of(clip.result))
            notes = [warning for warning in result.warnings if warning not in frames.warnings]
            captions = [asdict(caption) | brief(caption) for caption in result.captions]
            return _json({"captions": captions, "notes": notes, "found": _found(wish.about, notes)})

        with queue.slot():
            return await queue.run(request, job)

    @router.post("/uploads")
    async def upload(request: Request) -> Response:
        kept = workspace()
        with queue.slot():
            async with received(request, settings.upload_bytes) as (path, name, form):
                wish = upload_wishes(form)
                clip = await queue.submit(lambda: kept.add(path, name, caption(path, name, wish)))
        return _json({"key": clip.key})

    @router.post("/clips/{key}/split")
    async def split(request: Request, key: str) -> Response:
        kept, clip, wish = workspace(), desk.clip(key), checked(Upload, await json_body(request))

        def job() -> Clip:
            results = caption(Path(file_of(clip)), clip.name, wish)
            if results[0].error is not None:
                raise HTTPException(422, f"{clip.name}: {results[0].error}")
            return kept.replace_results(clip, results)

        with queue.slot():
            return _json({"key": (await queue.submit(job)).key})

    @router.post("/clips/{key}/close")
    def close(key: str) -> Response:
        workspace().close(desk.clip(key))
        return _json({})

    return router


def _found(about: Sequence[str], notes: Sequence[str]) -> Literal["all", "some", "none"]:
    """How much of a request the video shows. A model's note opens with the word or phrase that it missed."""
    missed = " ".join(re.findall(r"(?m)^'(.+?)' .*found in the video", "\n".join(notes)))
    if not missed:
        return "all"
    return "some" if set(tokenize(" ".join(about))).difference(tokenize(missed), FUNCTION_WORDS) else "none"


def _prefix_of(result: CaptionSet) -> str:
    """The trigger words of `--prefix`, which new captions need too."""
    return " ".join(
        map(json.loads, reversed(re.findall(r'\|prefix:("(?:[^"\\]|\\["\\/bfnrtu])*")', result.signature)))
    )


def _json(content: Any) -> Response:
    # ASCII, because a file name may not be valid Unicode.
    return Response(json.dumps(content, separators=(",", ":")), media_type="application/json")


def _exported(desk: Desk, wish: Download, format_name: str) -> Response:
    """The file, with what it leaves out in the header `X-Notices`."""
    form, folder, results = choose_format(format_name), desk.path.parent, []
    desk.refresh()
    # A download will lie beside the user's own copies of uploads. Only jsonl is there to be opened again.
    is_by_name = isinstance(desk, Workspace) and form.name != "jsonl"
    for clip in map(desk.clip, wish.keys):
        if captions := tuple(c for c in clip.result.captions if is_mine(c) or not wish.only_mine):
            results.append(
                replace(clip.result, captions=captions, path=clip.name if is_by_name else clip.file)
            )
    if not results:
        raise HTTPException(422, "that choice has no captions")
    answer, notices = attachment(results, form, None if is_by_name else folder), []
    firsts = [replace(result, captions=result.captions[:1]) for result in results]
    others = sum(len(result.captions) - 1 for result in results)
    if others and answer.body == render(firsts, form.name, None if is_by_name else folder):
        notices.append(
            f"{form.name} holds only each clip's top caption. The rest ({others:,}) stay saved here"
        )
    if empty := len(wish.keys) - len(results):
        notices.append(f"clips without {'your ' * wish.only_mine}captions are left out ({empty:,})")
    answer.headers["X-Notices"] = json.dumps(notices)
    return answer
