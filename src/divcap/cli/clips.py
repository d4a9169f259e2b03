"""`divcap clips`."""

import re
from collections import Counter
from dataclasses import replace
from enum import StrEnum
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from divcap.cli import batch_options as shared
from divcap.cli.console import ConsoleProgress
from divcap.errors import UsageError
from divcap.export import choose_format

_TRAINERS = ("musubi", "musubi-jsonl", "onetrainer", "diffusion-pipe", "videofolder")
_NTSC = {"23.976": "24000/1001", "23.98": "24000/1001", "29.97": "30000/1001", "59.94": "60000/1001"}

_clips = partial(typer.Option, rich_help_panel="Clips")
_output = partial(typer.Option, rich_help_panel="Output")


class Fault(StrEnum):
    blank = "blank"
    blurred = "blurred"
    frozen = "frozen"
    pattern = "pattern"
    duplicate = "duplicate"


def clips(
    output: Annotated[Path, _output("-o", "--output", metavar="DIR", help="The set's folder.")],
    paths: shared.Paths = None,
    n: Annotated[int, typer.Option("-n", min=1, metavar="N", help="Captions for each clip.")] = 1,
    model: shared.Model = None,
    vlm: shared.Vlm = None,
    frames: shared.VlmFrames = None,
    calibration: shared.CalibrationFile = None,
    long: Annotated[
        bool | None,
        typer.Option("--long/--short", help="Paragraphs, or sentences.", show_default="long, given a VLM"),
    ] = None,
    prompt: shared.Prompt = "",
    min_score: shared.MinScore = None,
    encoder: shared.LocalEncoder = None,
    min_length: Annotated[float, _clips(metavar="SECONDS", help="Drop shorter shots.")] = 1,
    max_length: Annotated[float, _clips(metavar="SECONDS", help="Split longer shots into equal parts.")] = 10,
    fps: Annotated[
        str | None, _clips(metavar="RATE", help="Frames a second.", show_default="the source's")
    ] = None,
    size: Annotated[
        str | None,
        _clips(metavar="WxH|N", help="Scale and crop to WxH, or shrink the shorter side to N pixels."),
    ] = None,
    keep: Annotated[
        list[Fault] | None,
        _clips(metavar="KIND", help=f"Keep shots that are {', '.join(Fault)}. Repeatable."),
    ] = None,
    sensitivity: Annotated[float, _clips(metavar="X", help="Above 1 finds more cuts, and below fewer.")] = 1,
    format_name: Annotated[
        str, _output("--format", metavar="FORMAT", help=f"One of {', '.join(_TRAINERS)}.")
    ] = "musubi",
    prefix: shared.Prefix = "",
    accepted_only: shared.AcceptedOnly = False,
    overwrite: Annotated[
        bool, _output("--overwrite", help="Do again what was made with other settings. Your edits stay.")
    ] = False,
    device: shared.Device = "auto",
    precision: shared.PrecisionName = shared.Precision.auto,
    time_limit: shared.TimeLimit = None,
    engine: shared.EngineName = shared.Engine.local,
    ray_address: shared.RayAddress = None,
) -> None:
    """Cut footage into captioned clips for training. The same command carries on where it stopped."""
    from divcap.batch import CaptionOptions
    from divcap.batch.clips import TrainingSet
    from divcap.batch.jobs.captioning import Captioning
    from divcap.batch.shots import ClipOptions
    from divcap.export.selection import Selection
    from divcap.export.training_set import MANIFEST

    if format_name.lower() not in _TRAINERS:
        raise UsageError(f"{format_name!r} is no trainer's format; choose from {', '.join(_TRAINERS)}")
    progress, passed_over = ConsoleProgress(), Counter[str]()
    options = ClipOptions(min_length, max_length, sensitivity, _rate(fps), _size(size), frozenset(keep or ()))
    setup = shared.make_setup(model, encoder, device, precision, time_limit, engine, ray_address)
    setup = replace(
        setup, vlm=vlm, frames=frames, calibration=calibration, prompt=prompt, min_score=min_score
    )
    setup = replace(setup, long=setup.has_vlm if long is None else long)
    videos = shared.gather_videos(paths, progress, passed_over)
    captioning = partial(Captioning, options=CaptionOptions(n), progress=progress)
    made = TrainingSet(output, options, setup, overwrite=overwrite, progress=progress)
    with shared.interruptible(progress, is_saved=True):
        form = choose_format(format_name)
        summary = made.make(videos, captioning, form, prefix, Selection(accepted_only))
    progress.note(f"{summary.clips} clips in {output}; dropped: {summary}; see {output / MANIFEST}")
    shared.conclude(made.summary, "videos split", progress, passed_over)
    if not summary.clips:
        raise typer.Exit(1)


def _rate(text: str | None) -> Fraction | None:
    if text is None:
        return None
    if not re.fullmatch(r"\d{1,6}(\.\d{1,3}|/[1-9]\d{0,3})?", text):
        raise UsageError(f"--fps takes a rate such as 16, 23.976 or 30000/1001, not {text!r}")
    return Fraction(_NTSC.get(text, text))


def _size(text: str | None) -> tuple[int, ...]:
    if text is not None and not re.fullmatch(r"\d{1,6}([xX\u00d7:]\d{1,6})?", text):
        raise UsageError(f"--size takes a size such as 832x480, or 480 for the shorter side, not {text!r}")
    return tuple(map(int, re.findall(r"\d+", text or "")))
