"""`divcap search`."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from divcap.cli import batch_options as shared
from divcap.cli.console import ConsoleProgress
from divcap.cli.reading_results import load_embedder
from divcap.export.common import json_line, one_line, utf8
from divcap.export.subtitles import timestamp

if TYPE_CHECKING:
    from divcap.search import Hit

HIT_FORMAT = 1


class Format(StrEnum):
    text = "text"
    jsonl = "jsonl"


def search(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="What to find, in plain English.")],
    results: Annotated[Path, typer.Argument(metavar="RESULTS", help="A .jsonl file from `divcap caption`.")],
    n: Annotated[int, typer.Option("-n", min=1, metavar="N", help="Matches to show.")] = 10,
    form: Annotated[Format, typer.Option("--format", help="For people or for programs.")] = Format.text,
    sentence_model: Annotated[
        str | None, typer.Option(metavar="NAME|DIR", help="A sentence model in place of MiniLM.")
    ] = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda, ...")] = "auto",
) -> None:
    """Find clips and scenes by the meaning of their captions."""
    from divcap.data import iter_results
    from divcap.search.index import SearchIndex, check_query, content_hash

    # A wrong call or a wrong file should not wait for the model to load.
    check_query(query)
    content_hash(results)
    next(iter_results(results), None)

    embedder = load_embedder(sentence_model, device)
    for hit in SearchIndex.open(results, embedder, ConsoleProgress()).search(query, n):
        is_json = form is Format.jsonl
        shared.write_to_stdout(json_line({"format": HIT_FORMAT} | asdict(hit)) if is_json else _lines(hit))


def _lines(hit: "Hit") -> bytes:
    title = one_line((hit.path or hit.id).removeprefix(f"{Path.cwd()}/"))
    place = [] if hit.scene is None else [f"scene {hit.scene}"]
    if hit.start is not None and hit.end is not None:
        place.append(f"{timestamp(hit.start)} to {timestamp(hit.end)}")
    return utf8(
        f"{hit.score:.2f}  {title}  {', '.join(place)}".rstrip() + f"\n      {one_line(hit.caption)}\n"
    )
