"""What a decoding worker and its parent send each other: a line of JSON, then any pixels."""

import json
from typing import IO, Any

import numpy as np

from divcap.video.frames import Frames


def send(pipe: IO[bytes], message: dict[str, Any], frames: Frames | None = None) -> None:
    if frames is not None:
        about = [frames.pixels.shape, frames.times, frames.start, frames.end, frames.warnings]
        message = message | {"frames": about}
    pipe.write(json.dumps(message).encode() + b"\n")
    if frames is not None:
        pipe.write(frames.pixels.tobytes())
    pipe.flush()


def receive(pipe: IO[bytes]) -> dict[str, Any]:
    """The next message, with any Frames under "frames". Raises EOFError if the other side is gone."""
    line = pipe.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    message = json.loads(line)
    if "frames" in message:
        shape, times, start, end, warnings = message["frames"]
        pixels = np.empty(shape, np.uint8)
        if pipe.readinto(pixels.data) != pixels.size:  # type: ignore[attr-defined]
            raise EOFError
        message["frames"] = Frames(pixels, tuple(times), start, end, tuple(warnings))
    return message
