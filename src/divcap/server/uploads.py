"""Receiving a multipart form: the video streams to a temporary file, which the client never names."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from email.parser import HeaderParser
from email.utils import collapse_rfc2231_value
from pathlib import Path, PureWindowsPath
from typing import IO
from urllib.parse import unquote

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import Request

from divcap.server.settings import MEGABYTE, Refusal

_MOST_OTHER_BYTES = 16_384
_LONGEST_NAME = 255
_HOW = "upload the video itself as the form field 'file', as in: curl -F file=@clip.mp4"


def label_of(name: str) -> str:
    """The last part of a client's file name. It labels results and is never opened."""
    return PureWindowsPath(f"./{name}").name.encode(errors="replace").decode() or "video"


async def limited(request: Request, most_bytes: int, allowance: int = 0) -> AsyncIterator[bytes]:
    """The body in pieces. `allowance` is room for what wraps the content."""
    declared, size = request.headers.get("content-length", ""), 0
    if declared.isdecimal() and int(declared) > most_bytes + allowance:
        raise _too_large(most_bytes)
    async for chunk in request.stream():
        if (size := size + len(chunk)) > most_bytes + allowance:
            raise _too_large(most_bytes)
        yield chunk


def _too_large(most_bytes: int) -> Refusal:
    return Refusal(413, f"the upload is larger than this server's limit of {most_bytes / MEGABYTE:g} MB")


class Form:
    """The video is at `path` and was sent as `name`. `fields` are the other parts."""

    path: Path
    name: str

    def __init__(self, cleanup: ExitStack, most_bytes: int) -> None:
        self.fields: defaultdict[str, list[bytearray]] = defaultdict(list)
        self.file: IO[bytes] | None = None
        self.is_complete = False
        self._cleanup, self._most_bytes = cleanup, most_bytes
        self._headers = bytearray()
        self._field: bytearray | None = None
        self._other_bytes = 0

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": self._on_header,
                "on_header_value": self._on_header_value,
                "on_header_end": lambda: self._on_header(b"\n", 0, 1),
                "on_headers_finished": self._on_part,
                "on_part_data": self._on_data,
                "on_end": lambda: setattr(self, "is_complete", True),
            },
        )

    def _count(self, size: int) -> None:
        self._other_bytes += size
        if self._other_bytes > _MOST_OTHER_BYTES:
            raise Refusal(413, f"the form's other fields are over {_MOST_OTHER_BYTES >> 10} KB; {_HOW}")

    def _on_header(self, data: bytes, start: int, end: int) -> None:
        self._count(end - start)
        self._headers += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        if b":" not in self._headers.rpartition(b"\n")[2]:
            self._headers += b": "
        self._on_header(data, start, end)

    def _on_part(self) -> None:
        headers = HeaderParser().parsestr(self._headers.decode(errors="replace"))
        self._headers.clear()
        try:
            field = collapse_rfc2231_value(headers.get_param("name", "", "content-disposition"))
            name = headers.get_filename()
        except TypeError as error:  # The standard library's answer to a parameter continued in two ways.
            raise ValueError("a part's name cannot be read") from error
        if (field == "file") != (name is not None):
            raise Refusal(422, f"paths, URLs and other files are not read; {_HOW}")
        if name is None:
            self._field = bytearray()
            self.fields[field].append(self._field)
            return
        if self.file is not None:
            raise Refusal(422, "send one video in each request")
        # Browsers and curl spell these three as escapes, and everything else as it is.
        self.name = label_of(re.sub("%22|%0A|%0D", lambda match: unquote(match[0]), name))
        if len(self.name) > _LONGEST_NAME:
            raise Refusal(422, f"the file name is longer than {_LONGEST_NAME} characters")
        # FFmpeg needs the extension to recognise some raw streams.
        suffix = re.search(r"\.[A-Za-z0-9]{1,5}\Z", self.name)
        descriptor, path = tempfile.mkstemp(suffix[0] if suffix else "", "divcap-upload-")
        self.path, self._field = Path(path), None
        self._cleanup.callback(self.path.unlink, missing_ok=True)
        self.file = os.fdopen(descriptor, "wb")
        self._cleanup.callback(self._abandon, self.file)

    @staticmethod
    def _abandon(file: IO[bytes]) -> None:
        """On a full disk, closing fails as the write did."""
        with suppress(OSError):
            file.close()

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._field is not None:
            self._count(end - start)
            self._field += data[start:end]
        elif self.file is not None:
            if self.file.tell() + end - start > self._most_bytes:
                raise _too_large(self._most_bytes)
            self.file.write(memoryview(data)[start:end])


@asynccontextmanager
async def received(request: Request, most_bytes: int) -> AsyncIterator[Form]:
    """The request's form. Its file is removed when the block ends, however it ends."""
    kind, options = parse_options_header(request.headers.get("content-type", ""))
    if kind.lower() != b"multipart/form-data" or not options.get(b"boundary"):
        raise Refusal(415, f"expected multipart/form-data; {_HOW}")
    with ExitStack() as cleanup:
        form = Form(cleanup, most_bytes)
        try:
            parser = form.parser(options[b"boundary"])
            async for chunk in limited(request, most_bytes, allowance=4 * _MOST_OTHER_BYTES):
                parser.write(chunk)
            if form.file is not None:
                form.file.close()
        except (FormParserError, ValueError) as error:
            raise Refusal(400, f"the multipart form is malformed: {error}") from error
        except OSError as error:
            raise Refusal(507, f"the server cannot store the upload: {error.strerror}") from error
        if not form.is_complete:
            raise Refusal(400, "the multipart form is cut short")
        if form.file is None:
            raise Refusal(422, f"the form has no video; {_HOW}")
        yield form
