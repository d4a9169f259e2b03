"""Whole results: text for people, JSON Lines for programs."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from divcap.data.locations import relative_path
from divcap.export.common import json_line, name_of, one_line, utf8
from divcap.export.subtitles import timestamp
from divcap.results import CaptionSet


def write_text(results: Iterable[CaptionSet], folder: Path) -> Iterator[bytes]:
    for number, result in enumerate(result for result in results if result.captions or result.speech):
        title = one_line(name_of(result).removeprefix(f"{folder}/"))
        if result.scene is not None:
            title += f"  scene {result.scene}, {timestamp(result.start or 0)} to {timestamp(result.end or 0)}"
        if result.is_uncalibrated:
            title += "  (uncalibrated scores)"
        lines = ["", title] if number else [title]
        for caption in result.captions:
            concepts = ", ".join(one_line(concept.name) for concept in caption.concepts)
            doubt = f"  (doubtful: {one_line(caption.doubtful)})" if caption.doubtful else ""
            if not doubt and result.is_doubtful(caption):
                doubt = "  (doubtful)"
            lines.append(
                f"  {caption.score:.2f}  {one_line(caption.text)}{concepts and f'  [{concepts}]'}{doubt}"
            )
        lines += [f"  said  {timestamp(said.start)}  {one_line(said.text)}" for said in result.speech or ()]
        yield utf8("\n".join(lines) + "\n")


def write_jsonl(results: Iterable[CaptionSet], folder: Path) -> Iterator[bytes]:
    return (json_line(placed(result.to_dict(), folder)) for result in results)


def placed(row: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A line of a file in `folder`, with what finds its video again if the two are moved together."""
    if row.get("path") and row.get("fingerprint") is not None:
        return row | {"relative_path": relative_path(row["path"], folder)}
    return row
