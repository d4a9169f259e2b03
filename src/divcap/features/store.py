"""Features on disk: `store.json`, and one safetensors file per video.

A video's file appears whole or not at all, so a killed run leaves a valid store, and several processes can
add to one store without a lock.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from divcap.errors import InputError
from divcap.files import write_atomically
from divcap.streams import FrameFeatures, StreamInfo

STORE_FORMAT = 1
_MANIFEST = "store.json"


@dataclass(frozen=True)
class StoreEntry:
    """`key` names the entry in its store; `id` and `path` are those of its video."""

    key: str
    id: str
    path: str


class FeatureStore:
    """Named streams of per-frame features for many videos, read one video at a time."""

    def __init__(self, folder: Path, streams: Mapping[str, StreamInfo]) -> None:
        self.folder = folder
        self.streams = dict(streams)

    @classmethod
    def open(cls, folder: str | Path) -> "FeatureStore":
        path = Path(folder) / _MANIFEST
        if not path.is_file():
            raise InputError(folder, f"not a feature store (no {_MANIFEST}); make one with `divcap extract`")
        try:
            manifest = json.loads(path.read_bytes())
            if manifest["format"] > STORE_FORMAT:
                raise InputError(path, f"format {manifest['format']} needs a newer divcap")
            streams = {name: StreamInfo.from_dict(info) for name, info in manifest["streams"].items()}
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(path, f"damaged ({error!r})") from error
        return cls(Path(folder), streams)

    @classmethod
    def create(cls, folder: str | Path, streams: Mapping[str, StreamInfo]) -> "FeatureStore":
        """A new store, or the one already there if it was made with the same settings."""
        folder = Path(folder)
        if (folder / _MANIFEST).exists():
            store = cls.open(folder)
            if _settings(store.streams) != _settings(streams):
                raise InputError(
                    folder,
                    f"holds {_describe(store.streams)}, not {_describe(streams)}; "
                    "use the same settings or another folder",
                )
            return store
        if folder.is_file() or (folder.is_dir() and any(p.name[0] != "." for p in folder.iterdir())):
            raise InputError(folder, "exists and is not a feature store; choose a new or empty folder")
        manifest = {"format": STORE_FORMAT, "streams": {name: s.to_dict() for name, s in streams.items()}}
        write_atomically(folder / _MANIFEST, json.dumps(manifest, indent=1))
        return cls(folder, streams)

    @staticmethod
    def key_of(video: str | Path) -> str:
        return hashlib.sha256(os.fsencode(os.path.abspath(video))).hexdigest()[:32]  # noqa: PTH100

    def _file(self, key: str) -> Path:
        return self.folder / "videos" / key[:2] / f"{key}.safetensors"

    def add(self, video: str | Path, features: Mapping[str, FrameFeatures]) -> None:
        path = Path(os.path.abspath(video))  # noqa: PTH100 - resolving a link would change the video's id
        streams = {
            name: {"times": f.times, "start": f.start, "end": f.end, "warnings": f.warnings}
            for name, f in features.items()
        }
        about = {"id": path.stem, "path": str(path), "version": _file_version(path), "streams": streams}
        arrays = {name: np.ascontiguousarray(f.values) for name, f in features.items()}
        write_atomically(self._file(self.key_of(path)), save(arrays, {"video": json.dumps(about)}))

    def has(self, video: str | Path) -> bool:
        """False too for a video that changed since it was stored, or whose entry is damaged."""
        try:
            with self._opened(self.key_of(video)) as (_, about):
                return bool(about["version"] == _file_version(Path(video)))
        except InputError:
            return False

    def entries(self) -> list[StoreEntry]:
        """Every video in the store, in order of path."""
        found = []
        for file in self.folder.glob("videos/*/[!.]*.safetensors"):
            with self._opened(file.stem) as (_, about):
                found.append(StoreEntry(file.stem, about["id"], about["path"]))
        return sorted(found, key=lambda entry: entry.path)

    def entry(self, key: str) -> StoreEntry:
        with self._opened(key) as (_, about):
            return StoreEntry(key, about["id"], about["path"])

    def read(self, key: str, stream: str = "appearance") -> FrameFeatures:
        with self._opened(key) as (tensors, about):
            values, facts = tensors.get_tensor(stream), about["streams"][stream]
            if values.ndim != 2 or values.shape[1] != self.streams[stream].width or not len(values):
                raise ValueError(f"features of shape {values.shape}")
            if not np.isfinite(values).all():
                raise ValueError("features that are not finite")
            return FrameFeatures(
                values, tuple(facts["times"]), facts["start"], facts["end"], tuple(facts["warnings"])
            )

    @contextmanager
    def _opened(self, key: str) -> Iterator[tuple[Any, dict[str, Any]]]:
        try:
            with safe_open(self._file(key), "numpy") as tensors:
                yield tensors, json.loads(tensors.metadata()["video"])
        except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
            cause = f"damaged entry ({error}); delete it or run `divcap extract` again"
            raise InputError(self._file(key), cause) from error


def _file_version(path: Path) -> list[int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def _settings(streams: Mapping[str, StreamInfo]) -> dict[str, StreamInfo]:
    """What must agree for features to share a store. Where the weights were found does not."""
    return {name: replace(stream, encoder="", revision=None) for name, stream in streams.items()}


def _describe(streams: Mapping[str, StreamInfo]) -> str:
    return "; ".join(
        f"{name} from {s.describe()} in {s.precision}, {s.frames} frames" for name, s in streams.items()
    )
