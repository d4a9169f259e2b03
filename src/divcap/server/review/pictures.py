"""What the page shows of a clip: its thumbnail, its file, or its frames where a browser cannot play it."""

import io
import os
import threading
from base64 import b64encode
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from PIL import Image
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse

from divcap.errors import VideoError
from divcap.report.entries import span_of
from divcap.server.review.clips import ListedClip
from divcap.server.settings import MEGABYTE
from divcap.video import Frames, FrameSpec, IsolatedDecoder

# Only these are given out as they are, so a results file that names some other file gives nothing away.
_PLAYABLE = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mp4", ".webm": "webm", ".mkv": "webm", ".ogv": "ogg"}
_THUMBNAIL = FrameSpec(1, 288, 162, keep_shape=True)
_FRAMES_PER_SECOND = 8
_MOST_FRAMES = 48
_TIME_LIMIT_SECONDS = 30


def file_of(clip: ListedClip) -> str:
    # os.path's test, unlike Path's, answers False for a name that is too long or out of reach.
    if clip.file is None or not os.path.isfile(clip.file):  # noqa: PTH113
        raise HTTPException(404, f"{clip.name} is not where the results say; start with --videos DIR")
    return clip.file


def frames_of(clip: ListedClip, spec: FrameSpec, decoder: IsolatedDecoder) -> Frames:
    try:
        return decoder.sample(file_of(clip), spec, *span_of(clip.original))
    except VideoError as error:
        raise HTTPException(422, f"{clip.name}: {error.cause}") from error


def video_response(clip: ListedClip) -> FileResponse:
    """Answers range requests."""
    file = file_of(clip)
    kind = _PLAYABLE.get(Path(file).suffix.lower())
    if kind is None:
        raise HTTPException(415, f"browsers do not play {clip.name}; ask for its frames")
    return FileResponse(file, media_type=f"video/{kind}")


class Pictures:
    """Has a decoder of its own, so that browsing never waits for captioning."""

    def __init__(self) -> None:
        self._decoder: IsolatedDecoder | None = None
        self._thumbnails: LRUCache[str, bytes] = LRUCache(64 * MEGABYTE, len)
        self._lock = threading.Lock()

    def _sample(self, clip: ListedClip, spec: FrameSpec) -> Frames:
        file_of(clip)
        with self._lock:
            self._decoder = self._decoder or IsolatedDecoder(time_limit=_TIME_LIMIT_SECONDS)
        return frames_of(clip, spec, self._decoder)

    def thumbnail(self, clip: ListedClip) -> bytes:
        with self._lock:
            image = self._thumbnails.get(clip.key)
        if image is None:
            image = _jpeg(self._sample(clip, _THUMBNAIL).pixels[0])
            with self._lock:
                self._thumbnails[clip.key] = image
        return image

    def flipbook(self, clip: ListedClip) -> list[dict[str, Any]]:
        """Evenly spaced frames, each with its time in seconds and its image as a data address."""
        seconds = (clip.original.end or 0) - (clip.original.start or 0)
        count = round(min(max(seconds * _FRAMES_PER_SECOND, _FRAMES_PER_SECOND), _MOST_FRAMES))
        frames = self._sample(clip, FrameSpec(count, 640, 360, keep_shape=True))
        return [
            {"time": time, "image": f"data:image/jpeg;base64,{b64encode(_jpeg(pixels)).decode()}"}
            for time, pixels in dict(zip(frames.times, frames.pixels, strict=True)).items()
        ]

    def close(self) -> None:
        if self._decoder:
            self._decoder.close()


def _jpeg(pixels: NDArray[np.uint8]) -> bytes:
    image = io.BytesIO()
    Image.fromarray(pixels).save(image, "JPEG", quality=78)
    return image.getvalue()
