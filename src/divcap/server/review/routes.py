"""The page's routes that need no model."""

import json
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from divcap.data.identity import Span
from divcap.export import choose_format
from divcap.report.cards import clock
from divcap.report.legend import legend
from divcap.server.api.schemas import with_words
from divcap.server.bodies import checked, json_body
from divcap.server.guard import PAGE_ROUTES
from divcap.server.review.downloads import download, write_training_set
from divcap.server.review.pictures import Pictures, video_response
from divcap.server.review.schemas import Actions, Download
from divcap.server.review.session import Review
from divcap.server.settings import MEGABYTE

# Replacing a word in every clip is one action.
_MOST_ACTION_BYTES = 512 * MEGABYTE


def review_routes(review: Review, pictures: Pictures) -> APIRouter:
    router = APIRouter(prefix=PAGE_ROUTES, include_in_schema=False)

    def check_is_meant(review_id: str | None) -> None:
        if review_id not in (None, review.id):
            raise HTTPException(409, "the server now shows other results; start it on these again")

    @router.get("/clips")
    def clips(request: Request, version: str = "", since: int = 0) -> Response:
        check_is_meant(request.query_params.get("review"))
        return json_response(review.listing(version, since))

    @router.get("/clips/{key}")
    def details(key: str) -> Response:
        clip = review.clip(key)
        captions = (*clip.result.captions, *clip.original.captions)
        set_aside = review.set_aside([clip])
        return json_response(
            {
                "captions": [asdict(caption) | {"concepts": with_words(caption)} for caption in captions],
                "original": clip.shown(clip.original.captions),
                "concepts": [asdict(concept) for concept in clip.original.concepts],
                "legend": [asdict(mark) for mark in legend([clip.result])],
                "set_aside": [{"text": caption.text, "part": _part(span)} for _, span, caption in set_aside],
            }
        )

    @router.get("/clips/{key}/thumbnail")
    def thumbnail(key: str) -> Response:
        return Response(pictures.thumbnail(review.clip(key)), media_type="image/jpeg")

    @router.get("/clips/{key}/video")
    def video(key: str) -> Response:
        return video_response(review.clip(key))

    @router.get("/clips/{key}/frames")
    def frames(key: str) -> Response:
        return json_response(pictures.flipbook(review.clip(key)))

    @router.post("/actions")
    async def save(request: Request) -> Response:
        def job(body: bytes) -> Response:
            # Unlike pydantic's parser, this one takes the lone surrogates that a results file may hold.
            try:
                sent = checked(Actions, json.loads(body))
            except (ValueError, RecursionError) as error:
                raise HTTPException(422, "the body is not JSON") from error
            check_is_meant(sent.review)
            return json_response(review.save(sent.actions))

        return await run_in_threadpool(job, await json_body(request, _MOST_ACTION_BYTES))

    @router.post("/download/{format_name}")
    async def download_file(request: Request, format_name: str) -> Response:
        choice = checked(Download, await json_body(request))
        return await run_in_threadpool(download, review, choice, choose_format(format_name))

    @router.post("/training-set")
    def training_set() -> Response:
        return json_response(write_training_set(review))

    return router


def json_response(content: Any) -> Response:
    # ASCII, because a file name may not be valid Unicode.
    return Response(json.dumps(content, separators=(",", ":")), media_type="application/json")


def _part(span: Span | None) -> str:
    return "the whole video" if span is None else f"{clock(span[0])} to {clock(span[1])}"
