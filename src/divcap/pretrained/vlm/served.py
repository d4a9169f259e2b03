"""A VLM behind an OpenAI-compatible server."""

import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from io import BytesIO
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from divcap.pretrained.vlm.chat_server import REQUESTS_AT_ONCE, ChatServer
from divcap.pretrained.vlm.protocol import Prompt

# Fields of llama.cpp and vLLM, which stricter servers refuse.
_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
# Some servers list no more than five.
_LOG_PROBABILITIES = {"logprobs": True, "top_logprobs": 5}
# Room for a space or Markdown's asterisks before the word.
_VERDICT_TOKENS = 3
# The log-odds of a bare "yes", from a server that gives no log-probabilities: 95%.
_BARE_VERDICT = 3.0

Question = TypeVar("Question")
Reply = TypeVar("Reply")


class ServedVlm:
    """`url` is as for `ChatServer`. The identity is the model's name, so a batch survives a new port.

    Each request opens with the same frames, so that the server's prefix cache encodes them once.
    """

    videos_at_once = 1

    def __init__(self, url: str) -> None:
        self._server = ChatServer(url)
        self.identity = f"served-{quote(self._server.model, safe='/:@', errors='replace')}"

    def replies(self, prompts: Sequence[Prompt]) -> list[str]:
        return _in_parallel(self._reply, prompts)

    def log_odds(self, questions: Sequence[Prompt]) -> list[float]:
        return _in_parallel(self._log_odds, questions)

    def _reply(self, prompt: Prompt) -> str:
        asked = _form(prompt, prompt.max_tokens)
        return self._server.complete(asked | _NO_THINKING, asked).message.content or ""

    def _log_odds(self, question: Prompt) -> float:
        asked = _form(question, _VERDICT_TOKENS)
        scored = asked | _LOG_PROBABILITIES
        choice = self._server.complete(scored | _NO_THINKING, scored, asked | _NO_THINKING, asked)
        word = _first_word(choice.message.content or "")
        for token in (choice.logprobs and choice.logprobs.content) or ():
            top = [
                (_first_word(t.token), t.logprob) for t in token.top_logprobs or () if t.logprob is not None
            ]
            if word in ("yes", "no") and _first_word(token.token) == word and any(w != word for w, _ in top):
                # A word that is not listed is at most as likely as the last one that is.
                least = min(p for _, p in top)
                yes, no = ([p for w, p in top if w == side] or [least] for side in ("yes", "no"))
                return float(np.logaddexp.reduce(yes) - np.logaddexp.reduce(no))
        return {"yes": _BARE_VERDICT, "no": -_BARE_VERDICT}.get(word, 0.0)


def _form(prompt: Prompt, max_tokens: int) -> dict[str, Any]:
    content = [*map(_image_part, prompt.pixels), {"type": "text", "text": prompt.text}]
    return {"messages": [{"role": "user", "content": content}], "max_tokens": max_tokens}


def _image_part(frame: NDArray[np.uint8]) -> dict[str, Any]:
    file = BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=90)
    url = f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _in_parallel(ask: Callable[[Question], Reply], questions: Sequence[Question]) -> list[Reply]:
    """Unlike an executor, this pool does not keep Ctrl-C or an error waiting for the other requests."""
    with ThreadPool(REQUESTS_AT_ONCE) as pool:
        return list(pool.imap(ask, questions))


def _first_word(text: str) -> str:
    return next(iter(re.findall(r"\w+", text.lower())), "")
