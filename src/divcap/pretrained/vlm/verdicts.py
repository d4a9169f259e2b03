"""Reading yes or no from a VLM's reply. A reply that says neither is an error, and never a score."""

import re
from collections.abc import Callable
from dataclasses import replace

from divcap.errors import InputError
from divcap.pretrained.vlm.protocol import Prompt

YES = ("yes", "true", "correct")
NO = ("no", "false", "incorrect")
# The log-odds of a verdict that comes without probabilities: 95%.
BARE_VERDICT = 3.0

_INSISTING = "Begin your reply with the word yes or the word no."
_INSISTING_TOKENS = 120
_LONGEST_QUOTE = 80
_WORD = f"({'|'.join(YES + NO)})"
# A verdict stands alone, unlike the "no" of "no image was provided".
_ALONE = r"(?= *(?:[.,;:!(\n\u2013\u2014]|- |$)| (?:it|this|that|there|the|he|she|they)\b)"
_OPENING = re.compile(rf"(?:(?:answer|verdict): *)?{_WORD}{_ALONE}")
_LATER = re.compile(rf"(?:[.,:\n]|\b(?:answer|statement|claim) is) *{_WORD}{_ALONE}")


class NoAnswer(InputError):
    """A VLM would not answer about one video, which then fails alone."""


def opening_verdict(reply: str) -> bool | None:
    found = _OPENING.match(_plain(reply))
    return found[1] in YES if found else None


def verdict_in(reply: str) -> bool | None:
    """The verdict that a reply opens with, or else the one that it comes to, if it has only one."""
    if (opening := opening_verdict(reply)) is not None:
        return opening
    later = {word in YES for word in _LATER.findall(_plain(reply))}
    return later.pop() if len(later) == 1 else None


def insisted_log_odds(vlm_name: str, question: Prompt, reply_to: Callable[[Prompt], str]) -> float:
    """For a question whose reply opened with no verdict: ask again, with room to come to one."""
    reply = reply_to(replace(question, text=f"{question.text} {_INSISTING}", max_tokens=_INSISTING_TOKENS))
    verdict = verdict_in(reply)
    if verdict is None:
        said = " ".join(reply.split())[:_LONGEST_QUOTE]
        answer = repr(said) if said else "nothing"
        raise NoAnswer(vlm_name, f"the VLM was asked twice for yes or no, and answered {answer}")
    return BARE_VERDICT if verdict else -BARE_VERDICT


def without_thoughts(reply: str) -> str:
    """What follows a thinking model's thoughts, which is nothing if they were cut off."""
    return reply.rpartition("</think>")[2].partition("<think>")[0].strip()


def _plain(reply: str) -> str:
    return re.sub(r"[*_`#\"'“”]", "", reply).strip().lower()
