"""A client of OpenAI's chat completions API, as llama.cpp, vLLM and Ollama serve it."""

import json
import os
import re
from base64 import b64encode
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

import urllib3
from pydantic import BaseModel, Field, ValidationError
from urllib3.exceptions import HTTPError, ReadTimeoutError

from divcap.errors import ModelError, name_a_few

KEY_VARIABLE = "DIVCAP_VLM_KEY"
REQUESTS_AT_ONCE = 4
# In seconds. A server may have to load its model before the first answer.
_TIMEOUT = urllib3.Timeout(connect=10, read=120)
_RETRY = urllib3.Retry(
    total=5,
    connect=2,
    read=2,
    other=0,
    allowed_methods=None,
    status_forcelist=(408, 429, *range(500, 600)),
    backoff_factor=1,
    retry_after_max=60,
    raise_on_status=False,
)
# llama.cpp and Ollama answer 500 to some requests that will never succeed, so only its text can tell.
_NO_VISION = re.compile(
    r"mmproj|image input is not supported|required for image input|not a multimodal|at most 0 image", re.I
)
_UNSUPPORTED = re.compile(r"not support|unsupported|only supports", re.I)
_LONGEST_QUOTE = 300
# Shorter values in a query are settings, and hiding every "1" would garble a message.
_SHORTEST_TOKEN = 8

Reply = TypeVar("Reply", bound=BaseModel)


class Token(BaseModel):
    token: str
    # JSON has no minus infinity, so some servers write null.
    logprob: float | None = None
    top_logprobs: list["Token"] | None = None


class _LogProbabilities(BaseModel):
    content: list[Token] | None = None


class _Message(BaseModel):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None


class Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None
    logprobs: _LogProbabilities | None = None


class _Completion(BaseModel):
    choices: list[Choice] = Field(min_length=1)


class _Model(BaseModel):
    id: str


class _Models(BaseModel):
    data: list[_Model] | None


class BadRequest(ModelError):
    """The server does not take the request as it is, for the `reason` that it gave."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class ChatServer:
    """`url` is http(s)://[user:password@]host[:port][/path][?query][#model], and the path /v1 unless given.

    Requests go to that host alone, by no redirect and no proxy. No message holds a credential.
    """

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip())
            # An "@" further on belongs to a password with a "/" or "?" in it, so the host is not the host.
            if parts.scheme not in ("http", "https") or "@" in parts.path + parts.query or parts.port == 0:
                raise ValueError
            origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
            self._pool = urllib3.connection_from_url(origin, maxsize=REQUESTS_AT_ONCE)
        except ValueError:
            raise ModelError(
                "the VLM's URL must look like http://localhost:8080/v1#model, any password percent-encoded"
            ) from None
        self._path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self._query = f"?{parts.query}" if parts.query else ""
        self.address = origin + self._path

        key, password = os.environ.get(KEY_VARIABLE, "").strip(), unquote(parts.password or "")
        if not (key.isascii() and key.isprintable()):
            raise ModelError(f"{KEY_VARIABLE} holds a line break or another character that no key has")
        login = b64encode(f"{unquote(parts.username)}:{password}".encode()).decode() if parts.username else ""
        self._headers = {"Content-Type": "application/json"}
        if key or login:
            self._headers["Authorization"] = f"Bearer {key}" if key else f"Basic {login}"
        tokens = [value for _, value in parse_qsl(parts.query) if len(value) >= _SHORTEST_TOKEN]
        self._secrets = [s for s in (self._query, login, key, password or parts.username, *tokens) if s]

        self.model = unquote(parts.fragment) or self._only_model()

    def complete(self, fields: Mapping[str, Any]) -> Choice:
        """The answer to one request. Raises `BadRequest` if another form of it might be taken."""
        body = json.dumps({"model": self.model, **fields}, ensure_ascii=False)
        return self._request("/chat/completions", _Completion, body.encode(errors="replace")).choices[0]

    def _only_model(self) -> str:
        names = [model.id for model in self._request("/models", _Models).data or ()]
        if len(names) != 1:
            found = self._quoted(name_a_few(names, 8)) or "no model"
            raise ModelError(f"{self.address} serves {found}; name one as {self.address}#MODEL")
        return names[0]

    def _request(self, route: str, shape: type[Reply], body: bytes | None = None) -> Reply:
        method, target = "POST" if body else "GET", self._path + route + self._query
        send = partial(
            self._pool.urlopen, method, target, body, self._headers, redirect=False, timeout=_TIMEOUT
        )
        try:
            response = send(_RETRY.new(status_forcelist=set(_RETRY.status_forcelist) - {500}))
            if response.status == 500 and not _is_lasting(response.data.decode(errors="replace")):
                response = send(_RETRY)
        except HTTPError as error:
            reason = getattr(error, "reason", error)
            if isinstance(reason, ReadTimeoutError):
                cause = f"no answer in {_TIMEOUT.read_timeout} seconds, on several tries"
            else:
                cause = f"cannot reach the VLM's server ({self._quoted(str(reason.__cause__ or reason))})"
            # The library's own error spells out the query.
            raise ModelError(f"{self.address}: {cause}") from None
        if response.status != 200:
            raise self._failure(response)
        try:
            return shape.model_validate_json(response.data)
        except ValidationError:
            said = self._quoted(response.data.decode(errors="replace"))
            raise ModelError(f"{self.address}: not an OpenAI-compatible reply to {route}: {said}") from None

    def _failure(self, response: urllib3.BaseHTTPResponse) -> ModelError:
        status = response.status
        start = f"{self.address}: the server answered {status}"
        said = self._quoted(response.data.decode(errors="replace"))
        if status == 403 and "logprobs" in said:
            # OpenAI's way to say that a reasoning model has none.
            return BadRequest(f"{start} to a request for log-probabilities", "logprobs")
        if status in (401, 403):
            # These replies often quote a part of the key.
            return ModelError(f"{start}; set {KEY_VARIABLE} to a key that it accepts")
        if 300 <= status < 400:
            return ModelError(f"{start}, a redirect, which frames do not follow; give the final URL")
        if _NO_VISION.search(said):
            return ModelError(
                f"{self.address}: its model cannot see pictures. Serve a vision model, and give llama-server "
                f"its projector with --mmproj. It said: {said}"
            )
        if status in (400, 422) or (status == 500 and _is_lasting(said)):
            return BadRequest(f"{start}: {said}".rstrip(": "), said)
        tries = ", on several tries" if status in _RETRY.status_forcelist else ""
        return ModelError(f"{start}{tries}: {said}".rstrip(": "))

    def without_secrets(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***").replace(json.dumps(secret)[1:-1], "***")
        return text

    def _quoted(self, text: str) -> str:
        """The server's words as one short line that is safe to print."""
        line = " ".join(self.without_secrets(text).split())
        return "".join(filter(str.isprintable, line[:_LONGEST_QUOTE]))


def _is_lasting(error: str) -> bool:
    return bool(_NO_VISION.search(error) or _UNSUPPORTED.search(error))
