"""`divcap search`."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from divcap.cli import batch_options as shared
from divcap.cli.console import ConsoleProgress
from divcap.cli.reading_results import check_outputs, load_embedder
from divcap.errors import DivcapError, UsageError
from divcap.export import Destination, choose_format
from divcap.export.advice import tell_of_held_back
from divcap.export.common import json_line, name_of, one_line, utf8
from divcap.export.subtitles import timestamp
from divcap.progress import Progress
from divcap.results import CaptionSet
from divcap.storage.files import write_atomically

if TYPE_CHECKING:
    from divcap.search import Hit

HIT_FORMAT = 1
_IMAGES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".heic", ".avif")


class Format(StrEnum):
    text = "text"
    jsonl = "jsonl"
    otio = "otio"
    edl = "edl"
    xmp = "xmp"


def search(
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="What to find, in English, or an image file.")
    ],
    results: Annotated[list[Path], typer.Argument(metavar="RESULTS...", help="Files from `divcap caption`.")],
    n: Annotated[int, typer.Option("-n", min=1, metavar="N", help="Clips to show.")] = 10,
    form: Annotated[
        Format | None,
        typer.Option("--format", help="By default it follows -o. Editors get only the matches."),
    ] = None,
    output: shared.Output = None,
    overwrite: shared.Overwrite = False,
    include_missing: shared.IncludeMissing = False,
    sentence_model: Annotated[
        str | None, typer.Option(metavar="NAME|DIR", help="A sentence model in place of MiniLM.")
    ] = None,
    encoder: shared.LocalEncoder = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda, ...")] = "auto",
) -> None:
    """Find clips and scenes by what they show and what is said in them."""
    from divcap.data import iter_results
    from divcap.search.index import SearchIndex, check_query
    from divcap.search.stored import content_hash

    # A wrong call or a wrong file should not wait for the models to load.
    progress, is_image = ConsoleProgress(), query.lower().endswith(_IMAGES)
    content_hash(Path(query)) if is_image else check_query(query)
    for path in results:
        content_hash(path)
        next(iter_results(path), None)
    name, destination = choose_format(form, Path(output) if output else None).name, None
    if name not in list(Format):
        raise UsageError(f"search writes {', '.join(Format)}, not {name}")
    if name in (Format.text, Format.jsonl):
        check_outputs([Path(output) if output else None], [*results], overwrite)
    else:
        destination = Destination(
            choose_format(name), output, shared.write_to_stdout, overwrite=overwrite, inputs=results
        )
        destination.check_free()

    embedder = load_embedder(sentence_model, device)
    index = SearchIndex.open(
        results, embedder, progress, encoder=encoder, device=device, include_missing=include_missing
    )
    hits = index.search(Path(query) if is_image else query, n)
    matches = [hit for hit in hits if hit.is_match]
    if destination:
        return _export(index.results_of(matches), destination, progress)
    chunks = [
        _lines(h) if name == Format.text else json_line({"format": HIT_FORMAT} | asdict(h)) for h in hits
    ]
    if output:
        write_atomically(Path(output), b"".join(chunks))
    else:
        shared.write_to_stdout(b"".join(chunks[: len(matches)]))
    if len(matches) < len(hits):
        progress.note(f"nothing {'else ' * bool(matches)}matches; the nearest follow")
        if not output:
            shared.write_to_stdout(b"".join(chunks[len(matches) :]))


def _export(found: list[CaptionSet], destination: Destination, progress: Progress) -> None:
    if not found:
        raise DivcapError("nothing matches, so nothing was written")
    plan = destination.plan(list(dict.fromkeys(map(name_of, found))), scenes=True, progress=progress)
    wanted = set(plan.videos)
    if files := destination.write(result for result in found if name_of(result) in wanted):
        progress.note(f"wrote {destination.file or f'{files} {destination.format.suffix} files'}")
    tell_of_held_back(destination.held_back, destination.doubtful, None, progress)
    for error in plan.refused:
        progress.note(f"error: {error}")
    if plan.refused:
        raise typer.Exit(1)


def _lines(hit: "Hit") -> bytes:
    title = one_line((hit.path or hit.id).removeprefix(f"{Path.cwd()}/"))
    place = [] if hit.scene is None else [f"scene {hit.scene}"]
    if hit.start is not None and hit.end is not None:
        place.append(f"{timestamp(hit.start)} to {timestamp(hit.end)}")
    if hit.is_missing:
        place.append("missing")
    text = hit.caption if hit.said is None else f"said: {hit.said}"
    return utf8(f"{hit.score:.2f}  {title}  {', '.join(place)}".rstrip() + f"\n      {one_line(text)}\n")
