"""What is stored about a video's file, and what its paths say of where it has gone.

Results and feature stores keep three things about a video: its absolute path, its path relative to
themselves, and a fingerprint of its content. Early files have only the first.
"""

import hashlib
import os
from collections.abc import Collection, Mapping
from pathlib import Path, PurePath

_BLOCKS = 16
_BLOCK_BYTES = 1 << 16


def fingerprint(path: str | os.PathLike[str]) -> str:
    """A hash of a file's size and of 1 MiB spread evenly over it, or "" if it cannot be read."""
    try:
        if not Path(path).is_file():
            return ""
        with Path(path).open("rb", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            digest = hashlib.sha256(str(size).encode())
            last = max(size - _BLOCK_BYTES, 0)
            for start in sorted({last * block // (_BLOCKS - 1) for block in range(_BLOCKS)}):
                file.seek(start)
                digest.update(file.read(_BLOCK_BYTES))
    except (OSError, ValueError):
        return ""
    return digest.hexdigest()[:24]


def relative_path(path: str, folder: Path) -> str | None:
    try:
        return PurePath(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # Another drive.
        return None


def locate(path: str, relative: object, content: str | None, folder: Path) -> str:
    """Where a video is now: at `relative` to `folder` if they were moved or copied together, or at `path`."""
    if not isinstance(relative, str) or (beside := os.path.normpath(folder / relative)) == path:
        return path
    # A path that was changed by hand no longer ends as the relative one does, and is meant as it stands.
    if not path.replace("\\", "/").endswith("/" + "/".join(_tail(relative))):
        return path
    if os.path.lexists(beside) and (not os.path.lexists(path) or fingerprint(beside) == content):
        return beside
    return path


def guess_moves(
    known: Mapping[str, str | None], videos: Collection[str], folder: Path, located: Mapping[str, str]
) -> dict[str, str]:
    """For `known` paths (with fingerprints) that their content does not place, which of `videos` each is.

    A video is taken by its name, if it went where `locate` found its neighbours (`located` maps old paths to
    new); or, having no fingerprint, by its path below `folder`.
    """
    lost = [path for path in known if path not in videos and PurePath(path).is_absolute()]
    gone = {path for path in lost if not os.path.lexists(path)}
    new = {video: None for video in videos if video not in known}
    moves: dict[str, str] = {}

    def pair(old: str, video: str) -> None:
        if old not in moves and video in new:
            moves[old] = video
            del new[video]

    by_tail = {}
    if early := [path for path in lost if known[path] is None]:
        for video in new:
            by_tail[_tail(relative_path(video, folder) or video)] = video
    for old in early:
        parts = PurePath(old).parts
        fitting = (by_tail[parts[start:]] for start in range(len(parts)) if parts[start:] in by_tail)
        if (video := next(fitting, "")) and (old in gone or fingerprint(old) == fingerprint(video)):
            pair(old, video)

    folders = {PurePath(old).parent: PurePath(now).parent for old, now in located.items()}
    for old in lost:
        if parent := folders.get(PurePath(old).parent):
            pair(old, str(parent / PurePath(old).name))
    return moves


def _tail(relative: str) -> tuple[str, ...]:
    return tuple(part for part in PurePath(relative).parts if part != "..")


def modified_after(path: str | os.PathLike[str], other: str | os.PathLike[str]) -> bool:
    """All that can be told of a change where no fingerprint was kept."""
    try:
        return Path(path).stat().st_mtime > Path(other).stat().st_mtime
    except (OSError, ValueError):
        return False
