"""One writer at a time for an output file."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from divcap.errors import InputError
from divcap.storage.files import cache_folder


@contextmanager
def in_turn(file: Path) -> Iterator[None]:
    """Wait until no other program on this machine is reading, and then changing, this record.

    The lock lies in the cache, so it works for a file on a network share too.
    """
    lock = FileLock(cache_folder() / "locks" / hashlib.sha256(os.fsencode(file)).hexdigest()[:16])
    # A cache that cannot be written to must not keep a person's work from being saved.
    with suppress(OSError, NotImplementedError):
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def exclusive(file: Path | None) -> Iterator[None]:
    """Refuse other divcap runs that would write `file`, which may be replaced while the lock is held."""
    if file is None:
        yield
        return
    path = file.with_name(f".divcap-{hashlib.sha256(os.fsencode(file.name)).hexdigest()[:12]}.lock")
    lock = FileLock(path, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(file, "another divcap run is writing to it") from None
    except (OSError, NotImplementedError):
        pass  # Some network file systems have no locks, and are still worth writing to.
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()
