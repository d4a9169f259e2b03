"""The queue in front of the engine."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

T = TypeVar("T")


class JobQueue:
    """At most `capacity` requests at once. Their jobs run in turn on one thread, which keeps memory flat."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.length = 0
        self._thread = ThreadPoolExecutor(1, "divcap-engine")

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Taken before the body is read, so the queue also bounds the disk that uploads fill."""
        if self.length >= self.capacity:
            raise HTTPException(503, f"busy: the queue of {self.capacity} is full; try again in a moment")
        self.length += 1
        try:
            yield
        finally:
            self.length -= 1

    def submit(self, job: Callable[[], T]) -> "asyncio.Future[T]":
        return asyncio.get_running_loop().run_in_executor(self._thread, job)

    async def run(self, request: Request, job: Callable[[threading.Event], T]) -> T:
        """The job's result, for a request whose body has been read. The event says that its client left."""
        abandoned = threading.Event()
        work = self.submit(lambda: job(abandoned))
        leaving = asyncio.ensure_future(request.receive())
        try:
            either: list[asyncio.Future[Any]] = [work, leaving]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                raise ClientDisconnect
            return work.result()
        finally:
            abandoned.set()
            work.cancel()
            leaving.cancel()

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
