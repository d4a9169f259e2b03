"""Writing files so that a reader sees the old content or the new, never a part."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from divcap.errors import InputError

# Where divcap keeps its own records, inside a folder of the user's.
WORK_FOLDER = ".divcap"


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `destination` if the block succeeds. The file's mode is kept."""
    temporary = destination.parent / f".divcap-{secrets.token_hex(6)}.tmp"
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        mode = stat.S_IMODE(destination.stat().st_mode) if destination.is_file() else None
        try:
            if mode is not None:
                # What is private stays so while it is written.
                temporary.touch(mode | stat.S_IRUSR | stat.S_IWUSR)
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            if mode is not None:
                with suppress(OSError):  # Some file systems have no modes.
                    temporary.chmod(mode)
            temporary.replace(destination)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(destination, f"cannot write: {error.strerror or error}") from error


def write_atomically(destination: Path, content: str | bytes) -> None:
    """Replace `destination` with `content`. Text is written as UTF-8, line endings untouched."""
    with atomic_path(destination) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def cache_folder() -> Path:
    """Where divcap keeps what it can make again: `$DIVCAP_CACHE`, or `divcap` in the user's cache."""
    if chosen := os.environ.get("DIVCAP_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "divcap"
