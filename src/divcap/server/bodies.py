"""Receiving a request's body within limits. An uploaded video goes to a file that the client never names."""

import json
import re
import shutil
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar
from urllib.parse import unquote

from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from divcap.errors import name_a_few
from divcap.server.settings import MEGABYTE, MOST_JSON_BYTES

M = TypeVar("M", bound=BaseModel)

_MOST_OTHER_BYTES = 16_384
_LONGEST_NAME = 255
_HOW = "upload the video itself as the form field 'file', as in: curl -F file=@clip.mp4"


def label_of(name: str) -> str:
    """The last part of a client's file name. It labels results and is never opened."""
    return PureWindowsPath(f"./{name}").name.encode(errors="replace").decode() or "video"


async def limited(request: Request, most_bytes: int, allowance: int = 0) -> AsyncGenerator[bytes, None]:
    """The body in pieces. `allowance` is room for what wraps the content."""
    _check_size(int(request.headers.get("content-length", 0)) - allowance, most_bytes)
    size = -allowance
    async for chunk in request.stream():
        size += len(chunk)
        _check_size(size, most_bytes)
        yield chunk


def _check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        limit = f"{most_bytes / MEGABYTE:g} MB"
        raise HTTPException(413, f"the upload is larger than this server's limit of {limit}")


def refuse_query(request: Request) -> None:
    if request.query_params:
        raise HTTPException(422, "options go in the body, not in the address; see /openapi.json")


async def json_body(request: Request, most_bytes: int = MOST_JSON_BYTES) -> bytes:
    refuse_query(request)
    body = b"".join([chunk async for chunk in limited(request, most_bytes)])
    try:
        # A shell redirection on Windows writes UTF-16.
        return body.decode(json.detect_encoding(body)).encode()
    except UnicodeError as error:
        raise HTTPException(400, "the body is not JSON in UTF-8") from error


def checked(model: type[M], data: bytes | dict[str, Any]) -> M:
    """From JSON or from a form's fields."""
    try:
        return model.model_validate_json(data) if isinstance(data, bytes) else model.model_validate(data)
    except ValidationError as error:
        faults = []
        for fault in error.errors(include_input=False, include_url=False, include_context=False):
            message = {
                "extra_forbidden": f"unknown field; there are {', '.join(model.model_fields)}",
                "string_pattern_mismatch": "is empty",
            }.get(fault["type"], fault["msg"])
            faults.append(f"{'.'.join(map(str, fault['loc']))[:100] or 'the body'}: {message}")
        raise HTTPException(422, name_a_few(faults)) from error


class _Parser(MultiPartParser):
    """Starlette's own takes a form that is cut short for a whole one with fewer fields."""

    is_complete = False

    def on_end(self) -> None:
        self.is_complete = True


@asynccontextmanager
async def received(request: Request, most_bytes: int) -> AsyncIterator[tuple[Path, str, FormData]]:
    """The video's file, its name and the whole form. The file is removed however the block ends."""
    if not re.match("multipart/form-data *;.*boundary=", request.headers.get("content-type", ""), re.I):
        raise HTTPException(415, f"expected multipart/form-data; {_HOW}")
    body = limited(request, most_bytes, allowance=4 * _MOST_OTHER_BYTES)
    parser = _Parser(request.headers, body, max_files=1, max_fields=400, max_part_size=_MOST_OTHER_BYTES)
    async with AsyncExitStack() as cleanup:
        try:
            form = await parser.parse()
            cleanup.push_async_callback(form.close)
            if not parser.is_complete:
                raise HTTPException(400, "the multipart form is cut short")
            upload, name = _video_in(form)
            _check_size(upload.size or 0, most_bytes)
            # The decoder's process needs a file with a name, and FFmpeg knows some raw streams by extension.
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="divcap-upload-"))
            path = Path(folder, "video" + "".join(re.findall(r"\.[A-Za-z0-9]{1,5}\Z", name)))
            with path.open("wb") as file:
                await run_in_threadpool(lambda: shutil.copyfileobj(upload.file, file))
            await upload.close()
        except (MultiPartException, ValueError) as error:
            if "Too many files" in str(error):
                raise HTTPException(422, "send one video in each request") from error
            if "maximum" in str(error).lower():
                raise HTTPException(413, f"the form's other fields are too large; {_HOW}") from error
            raise HTTPException(400, f"the multipart form is malformed: {error}") from error
        except OSError as error:
            raise HTTPException(507, f"the server cannot store the upload: {error.strerror}") from error
        yield path, name, form


def _video_in(form: FormData) -> tuple[UploadFile, str]:
    if any((field == "file") == isinstance(value, str) for field, value in form.multi_items()):
        raise HTTPException(422, f"paths, URLs and other files are not read; {_HOW}")
    if not isinstance(upload := form.get("file"), UploadFile):
        raise HTTPException(422, f"the form has no video; {_HOW}")
    # Browsers and curl spell these three as escapes, and everything else as it is.
    name = label_of(re.sub("%22|%0A|%0D", lambda match: unquote(match[0]), upload.filename or ""))
    if len(name) > _LONGEST_NAME:
        raise HTTPException(422, f"the file name is longer than {_LONGEST_NAME} characters")
    return upload, name
