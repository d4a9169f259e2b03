"""What a decoding worker and its parent send each other: a line of JSON, then any pixels."""

import json
from dataclasses import asdict, replace
from typing import IO, Any

import numpy as np

from divcap.video.frames import Frames, Timing


def send(pipe: IO[bytes], message: dict[str, Any], frames: Frames | None = None) -> None:
    parts = [] if frames is None else [frames, *frames.companions]
    if parts:
        message = message | {"frames": [_describe(part) for part in parts]}
    pipe.write(json.dumps(message).encode() + b"\n")
    for part in parts:
        pipe.write(part.pixels.tobytes())
    pipe.flush()


def receive(pipe: IO[bytes]) -> dict[str, Any]:
    """The next message, with any Frames under "frames". Raises EOFError if the other side is gone."""
    line = pipe.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    message = json.loads(line)
    if "frames" in message:
        frames, *companions = (_receive_frames(pipe, about) for about in message["frames"])
        message["frames"] = replace(frames, companions=tuple(companions))
    return message


def _describe(frames: Frames) -> list[Any]:
    timing = frames.timing and asdict(frames.timing)
    shape = frames.pixels.shape
    return [
        shape,
        frames.times,
        frames.start,
        frames.end,
        frames.warnings,
        timing,
        frames.scene_count,
        frames.is_blank,
    ]


def _receive_frames(pipe: IO[bytes], about: list[Any]) -> Frames:
    shape, times, start, end, warnings, timing, scene_count, is_blank = about
    pixels = np.empty(shape, np.uint8)
    if pipe.readinto(pixels.data) != pixels.size:  # type: ignore[attr-defined]
        raise EOFError
    return Frames(
        pixels,
        tuple(times),
        start,
        end,
        tuple(warnings),
        (),
        timing and Timing(**timing),
        scene_count,
        is_blank,
    )
