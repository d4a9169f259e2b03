"""The form of request that one server takes. Servers differ, and say so only by refusing."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

# What a model that cannot be stopped from thinking may spend on it, beyond its reply.
THINKING_TOKENS = 4096
# Some servers list no more than five.
_TOP_LOGPROBS = 5
_NEXT_EFFORT = {"none": "minimal", "minimal": "low", "low": None}
_IMAGE_LIMIT = re.compile(r"(?:at most|up to|maximum of) (\d+) image", re.I)


@dataclass(frozen=True)
class Dialect:
    """The defaults ask for the most. llama.cpp and vLLM stop thinking by template, and others by effort."""

    takes_template_kwargs: bool = True
    reasoning_effort: str | None = "none"
    takes_logprobs: bool = True
    takes_temperature: bool = True
    length_field: str = "max_tokens"
    most_images: int | None = None
    thinks: bool = False

    def fields(self, max_tokens: int, wants_logprobs: bool) -> dict[str, Any]:
        """All of a request but its model and messages."""
        fields: dict[str, Any] = {self.length_field: max_tokens + (THINKING_TOKENS if self.thinks else 0)}
        if self.takes_temperature:
            fields["temperature"] = 0
        if self.takes_template_kwargs:
            fields["chat_template_kwargs"] = {"enable_thinking": False}
        if self.reasoning_effort:
            fields["reasoning_effort"] = self.reasoning_effort
        if self.takes_logprobs and wants_logprobs:
            fields |= {"logprobs": True, "top_logprobs": _TOP_LOGPROBS}
        return fields

    def after_refusal(self, reason: str, images: int, wants_logprobs: bool) -> Self | None:
        """What to try next, once a request with so many `images` was refused. None if nothing is left.

        Whatever the `reason` names is given up. If it names nothing, the least useful thing is.
        """
        sent_logprobs = self.takes_logprobs and wants_logprobs
        if (limit := _IMAGE_LIMIT.search(reason)) and 0 < int(limit[1]) < images:
            return replace(self, most_images=int(limit[1]))
        if images > 1 and re.search(r"(one|single|multiple|many) image", reason, re.I):
            return replace(self, most_images=1)
        if self.takes_template_kwargs and "chat_template_kwargs" in reason:
            return replace(self, takes_template_kwargs=False)
        if self.length_field == "max_tokens" and "max_completion_tokens" in reason:
            # Only reasoning models insist on this field, and their thoughts count against it.
            return replace(self, length_field="max_completion_tokens", thinks=True)
        if self.takes_temperature and "temperature" in reason:
            return replace(self, takes_temperature=False)
        if sent_logprobs and "logprobs" in reason.lower():
            return replace(self, takes_logprobs=False)
        if self.reasoning_effort and re.search("reasoning|think", reason, re.I):
            return replace(self, reasoning_effort=_NEXT_EFFORT[self.reasoning_effort])

        if self.takes_template_kwargs:
            return replace(self, takes_template_kwargs=False)
        if self.reasoning_effort:
            return replace(self, reasoning_effort=None)
        if sent_logprobs:
            return replace(self, takes_logprobs=False)
        return None
