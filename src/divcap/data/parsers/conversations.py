"""Conversations, as LLaVA, ShareGPT and chat models store them. The assistant's turn is the caption."""

from typing import Any

from divcap.data.parsers.fields import RowError, plain_name

_NAMES = ("conversations", "conversation", "messages")
_ASSISTANTS = ("gpt", "assistant", "model", "bot")
_MEDIA = ("video", "videos", "image", "images")


def conversation_key(row: dict[str, Any]) -> str | None:
    return next((key for key in row if plain_name(key) in _NAMES and _turns(row[key])), None)


def as_plain_row(row: dict[str, Any], key: str) -> tuple[dict[str, Any], int]:
    """The row with a `video` and the first answer as its `caption`, and the number of answers that it had."""
    turns = _turns(row[key])
    answers = [
        _text(turn) for turn in turns if str(turn.get("from") or turn.get("role")).lower() in _ASSISTANTS
    ]
    if not answers:
        raise RowError("the conversation has no turn by the assistant")
    plain = {name: value for name, value in row.items() if name != key}
    if video := _video([row, *(part for turn in turns for part in _parts(turn))]):
        # `id` numbers the conversations.
        plain = {name: value for name, value in plain.items() if name not in ("id", *_MEDIA)} | {
            "video": video
        }
    return plain | {"caption": answers[0]}, len(answers)


def _turns(value: Any) -> list[dict[str, Any]]:
    """Empty unless `value` is a list of turns."""
    is_turns = isinstance(value, list) and all(
        isinstance(turn, dict) and turn.keys() & {"from", "role"} for turn in value
    )
    return value if is_turns else []


def _parts(turn: dict[str, Any]) -> list[dict[str, Any]]:
    content = turn.get("content")
    return [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []


def _text(turn: dict[str, Any]) -> Any:
    if parts := _parts(turn):
        return " ".join(part["text"] for part in parts if isinstance(part.get("text"), str))
    return turn.get("value", turn.get("content"))


def _video(holders: list[dict[str, Any]]) -> Any:
    """The first file that the row, or else a part of a turn, names."""
    for number, holder in enumerate(holders):
        names = _MEDIA if number == 0 else (*_MEDIA, "video_url", "image_url", "path", "url")
        value = next((holder[name] for name in names if holder.get(name)), None)
        if isinstance(value, list):
            if len(value) > 1:
                raise RowError(f"the conversation is about {len(value)} files, and a caption is about one")
            value = value[0]
        if isinstance(value, dict):
            value = value.get("url") or value.get("path")
        if value:
            return value.removeprefix("file://") if isinstance(value, str) else value
    return None
