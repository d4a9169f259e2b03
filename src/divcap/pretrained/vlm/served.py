"""A VLM behind an OpenAI-compatible server."""

import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import replace
from io import BytesIO
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from divcap.pretrained.vlm.chat_server import REQUESTS_AT_ONCE, BadRequest, ChatServer, Choice, Token
from divcap.pretrained.vlm.dialect import THINKING_TOKENS, Dialect
from divcap.pretrained.vlm.protocol import Pixels, Prompt, with_full_stop
from divcap.pretrained.vlm.verdicts import (
    BARE_VERDICT,
    NO,
    YES,
    NoAnswer,
    insisted_log_odds,
    opening_verdict,
    without_thoughts,
)

# Room for Markdown's asterisks before the word, and for what shows that it stands alone.
_VERDICT_TOKENS = 6

Question = TypeVar("Question")
Reply = TypeVar("Reply")


class ServedVlm:
    """`url` is as for `ChatServer`. The identity is the model's name, so a batch survives a new port.

    Each request opens with the same frames, so that the server's prefix cache encodes them once.
    """

    videos_at_once = 1

    def __init__(self, url: str) -> None:
        self._server = ChatServer(url)
        self._dialect = Dialect()
        self.fingerprint = quote(self._server.model, safe="/:@", errors="replace")
        self.identity = f"served-{self.fingerprint}"

    def replies(self, prompts: Sequence[Prompt]) -> list[str]:
        return _in_parallel(self._reply, prompts)

    def log_odds(self, questions: Sequence[Prompt]) -> list[float]:
        return _in_parallel(self._log_odds, questions)

    def _reply(self, prompt: Prompt) -> str:
        choice = self._complete(prompt, wants_logprobs=False)
        return with_full_stop(_text(choice)) if choice.finish_reason == "stop" else _text(choice)

    def _log_odds(self, question: Prompt) -> float:
        choice = self._complete(replace(question, max_tokens=_VERDICT_TOKENS), wants_logprobs=True)
        verdict = opening_verdict(_text(choice))
        if verdict is None:
            return insisted_log_odds(self._server.address, question, self._words)
        # After thoughts the tokens are mostly theirs, and the verdict is foregone.
        tokens = choice.logprobs.content if choice.logprobs and not _has_thoughts(choice) else None
        odds = _odds_among(tokens or [])
        if odds is None:
            return BARE_VERDICT if verdict else -BARE_VERDICT
        return odds

    def _words(self, prompt: Prompt) -> str:
        """The reply or else the refusal, without any credential that the server echoes."""
        choice = self._complete(prompt, wants_logprobs=False)
        return self._server.without_secrets(_text(choice) or choice.message.refusal or "")

    def _complete(self, prompt: Prompt, wants_logprobs: bool) -> Choice:
        """Ask in the dialect that the server last took, and give way until it answers."""
        dialect = self._dialect
        while True:
            frames = _spread(prompt.pixels, dialect.most_images)
            content = [*map(_image_part, frames), {"type": "text", "text": prompt.text}]
            fields = dialect.fields(prompt.max_tokens, wants_logprobs)
            try:
                choice = self._server.complete({"messages": [{"role": "user", "content": content}], **fields})
            except BadRequest as refusal:
                plainer = dialect.after_refusal(refusal.reason, len(frames), wants_logprobs)
                if plainer is None:
                    raise
                dialect = plainer
                continue
            was_cut_by_thoughts = choice.finish_reason == "length" and (
                _has_thoughts(choice) or not _text(choice)
            )
            if was_cut_by_thoughts and not dialect.thinks:
                dialect = replace(dialect, thinks=True)
                continue
            # Only now is it known that the form was at fault, and not the frames or the question.
            self._dialect = dialect
            if was_cut_by_thoughts and not _text(choice):
                cause = (
                    f"the VLM thought for {THINKING_TOKENS} tokens without answering; serve an instruct model"
                )
                raise NoAnswer(self._server.address, cause)
            return choice


def _text(choice: Choice) -> str:
    return without_thoughts(choice.message.content or "")


def _has_thoughts(choice: Choice) -> bool:
    message = choice.message
    return bool(message.reasoning or message.reasoning_content) or "think>" in (message.content or "")


def _odds_among(tokens: Sequence[Token]) -> float | None:
    """The log-odds of yes at the first token that is a verdict, if the server lists its rivals."""
    token = next((token for token in tokens if _first_word(token.token) in YES + NO), None)
    if token is None:
        return None
    top = [(_first_word(t.token), t.logprob) for t in token.top_logprobs or () if t.logprob is not None]
    if len({word for word, _ in top}) < 2:
        return None
    # A word that is not listed is at most as likely as the last one that is.
    least = min(logprob for _, logprob in top)
    yes, no = ([logprob for word, logprob in top if word in side] or [least] for side in (YES, NO))
    return float(np.logaddexp.reduce(yes) - np.logaddexp.reduce(no))


def _spread(pixels: Pixels, most: int | None) -> Pixels:
    """At most so many frames, from the middles of equal stretches."""
    if most is None or len(pixels) <= most:
        return pixels
    return pixels[(2 * np.arange(most) + 1) * len(pixels) // (2 * most)]


def _image_part(frame: NDArray[np.uint8]) -> dict[str, Any]:
    file = BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=90)
    url = f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _in_parallel(ask: Callable[[Question], Reply], questions: Sequence[Question]) -> list[Reply]:
    """The first goes alone, so that the others find the dialect settled and the frames in the server's cache.

    Unlike an executor, this pool does not keep Ctrl-C or an error waiting for the other requests.
    """
    first = [ask(question) for question in questions[:1]]
    with ThreadPool(REQUESTS_AT_ONCE) as pool:
        return [*first, *pool.imap(ask, questions[1:])]


def _first_word(text: str) -> str:
    return next(iter(re.findall(r"\w+", text.lower())), "")
