"""Finding videos, sampling their frames and splitting them into scenes. Nothing here imports torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from divcap.video.finding import find_videos
from divcap.video.frames import Frames, FrameSpec, SceneSpec, Timing
from divcap.video.isolation import IsolatedDecoder

if TYPE_CHECKING:
    from divcap.video.decode.sampling import sample_frames
    from divcap.video.decode.sources import frames_from_images, load_frames
    from divcap.video.scenes.splitting import split_scenes

__all__ = [
    "FrameSpec",
    "Frames",
    "IsolatedDecoder",
    "SceneSpec",
    "Timing",
    "find_videos",
    "frames_from_images",
    "load_frames",
    "sample_frames",
    "split_scenes",
]

# Imported on first use, so that a process which leaves decoding to a worker never loads FFmpeg.
_HOME_OF = {
    "frames_from_images": "divcap.video.decode.sources",
    "load_frames": "divcap.video.decode.sources",
    "sample_frames": "divcap.video.decode.sampling",
    "split_scenes": "divcap.video.scenes.splitting",
}


def __getattr__(name: str) -> Any:
    if name in _HOME_OF:
        return getattr(import_module(_HOME_OF[name]), name)
    raise AttributeError(f"module 'divcap.video' has no attribute {name!r}")
