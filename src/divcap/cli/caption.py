"""`divcap caption`."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from divcap.cli import batch_options as shared
from divcap.cli import column_options as columns
from divcap.cli.console import ConsoleProgress
from divcap.errors import InputError, UsageError
from divcap.export import Destination, Format, choose_format
from divcap.progress import Progress

if TYPE_CHECKING:
    from divcap.video import SceneSpec

_scenes = partial(typer.Option, rich_help_panel="Scenes")
_speech = partial(typer.Option, rich_help_panel="Speech")
_choosing = partial(typer.Option, rich_help_panel="Choosing videos")


def caption(
    paths: shared.Paths = None,
    n: Annotated[
        int | None,
        typer.Option(
            "-n", min=1, metavar="N", help="Captions for each video.", show_default="5, or 1 with --long"
        ),
    ] = None,
    model: shared.Model = None,
    vlm: shared.Vlm = None,
    frames: shared.VlmFrames = None,
    calibration: shared.CalibrationFile = None,
    long: shared.Long = False,
    prompt: shared.Prompt = "",
    subject: shared.Subject = "",
    subject_kind: shared.SubjectKind = "",
    min_score: shared.MinScore = None,
    encoder: shared.LocalEncoder = None,
    about: Annotated[
        list[str] | None,
        typer.Option(metavar="WORDS", help="Steer captions to this thing or action. Repeatable."),
    ] = None,
    scenes: Annotated[bool, _scenes("--scenes", help="Split at cuts and caption each part.")] = False,
    min_scene: Annotated[
        float | None, _scenes(metavar="SECONDS", help="The shortest scene.", show_default="0.5")
    ] = None,
    max_scene: Annotated[float | None, _scenes(metavar="SECONDS", help="Longest.", show_default="30")] = None,
    sensitivity: Annotated[
        float | None, _scenes(metavar="X", help="Above 1 finds more cuts, and below fewer.", show_default="1")
    ] = None,
    speech: Annotated[bool, _speech("--speech", help="Also transcribe what is said.")] = False,
    speech_model: Annotated[
        str | None, _speech(metavar="NAME|DIR", help="Another Whisper.", show_default="openai/whisper-base")
    ] = None,
    language: Annotated[
        str | None,
        _speech(metavar="CODE", help="The language that is spoken, such as de.", show_default="any"),
    ] = None,
    audio_track: Annotated[
        int | None, _speech(min=1, metavar="N", help="The sound track, counted from 1.", show_default="all")
    ] = None,
    features: Annotated[Path | None, _choosing(metavar="STORE", help="A store or a features file.")] = None,
    only: Annotated[Path | None, _choosing(metavar="FILE", help="Only this captions file's videos.")] = None,
    split: Annotated[str | None, _choosing(metavar="NAME", help="Only its train, val or test split.")] = None,
    id_column: columns.IdColumn = None,
    format_name: shared.FormatName = None,
    output: shared.Output = None,
    prefix: shared.Prefix = "",
    overwrite: shared.Overwrite = False,
    device: shared.Device = "auto",
    precision: shared.PrecisionName = shared.Precision.auto,
    time_limit: shared.TimeLimit = None,
    engine: shared.EngineName = shared.Engine.local,
    ray_address: shared.RayAddress = None,
) -> None:
    """Caption videos. A run that writes to files carries on where it stopped."""
    from divcap.batch import CaptionOptions, cluster, runs
    from divcap.batch.jobs.captioning import Captioning
    from divcap.batch.resuming import Rules
    from divcap.data.annotations import annotation_files

    progress, passed_over = ConsoleProgress(), Counter[str]()
    form = choose_format(format_name, Path(output) if output else None)
    spec = _scene_spec(scenes, shortest=min_scene, longest=max_scene, sensitivity=sensitivity)
    options = CaptionOptions(n or (1 if long else 5), tuple(about or ()), spec, prefix)
    for_vlm = {"vlm": vlm, "long": long, "prompt": prompt, "min_score": min_score}
    for_vlm |= {"frames": frames, "calibration": calibration}
    for_vlm |= {"subject": subject, "subject_kind": subject_kind}
    setup = shared.make_setup(model, encoder, device, precision, time_limit, engine, ray_address, **for_vlm)
    if (split or id_column) and not only:
        raise UsageError(f"{'--split' if split else '--id-column'} needs --only FILE, which lists the videos")
    if (speech := speech or bool(speech_model or language or audio_track) or form.is_speech) and features:
        raise UsageError("--features holds no sound; give the videos themselves for speech")
    if features is None:
        factory: Any = partial(Captioning, options=options, progress=progress)
        if speech:
            factory = _with_speech(factory, speech_model, language, audio_track, form, progress)
        videos = shared.gather_videos(paths, progress, passed_over)
    else:
        if paths or scenes:
            raise UsageError("--features holds whole videos already; give it no PATH and no --scenes")
        from divcap.batch.jobs.stored import StoredCaptioning
        from divcap.storage.foreign import open_features

        store = open_features(features.absolute())
        keys = {entry.path: entry.key for entry in store.entries()}
        if not keys:
            raise InputError(features, "holds no videos")
        factory = partial(StoredCaptioning, options=options, store=store, keys=keys)
        videos = list(keys)
    if only:
        videos = _listed_in(only, split, id_column, videos, progress)
    start = partial(cluster.start_worker, factory, setup)
    one_file = len(videos) == 1 and [Path(path).name for path in paths or ()] == [Path(videos[0]).name]
    inputs = [*(paths or ()), *annotation_files(only), features]
    with shared.stdout_for_results() as stdout:
        destination = Destination(
            form, output, stdout, overwrite=overwrite, one_video=one_file, inputs=inputs
        )
        with shared.interruptible(progress, is_saved=destination.stream is None):
            summary = runs.caption_all(
                videos,
                start,
                destination,
                scenes=scenes,
                rules=Rules(setup.earlier_models),
                progress=progress,
            )
    shared.conclude(summary, "captioned", progress, passed_over)


def _with_speech(
    factory: Any, model: str | None, language: str | None, track: int | None, form: Format, progress: Progress
) -> Any:
    from divcap.batch.jobs.speech import DEFAULT_SPEECH_MODEL, SpeechOptions, WithSpeech

    if not (form.is_speech or form.keeps_speech):
        raise UsageError(
            f"{form.name} has no place for speech; use --format speech-vtt or speech-srt for subtitles, "
            "or write a .jsonl file, which has both, and convert that"
        )
    name = str(Path(model).absolute()) if model and Path(model).is_dir() else model or DEFAULT_SPEECH_MODEL
    return partial(
        WithSpeech, factory=factory, options=SpeechOptions(name, language, track), progress=progress
    )


def _scene_spec(scenes: bool, **settings: float | None) -> "SceneSpec | None":
    from divcap.video import SceneSpec

    limits = {name: value for name, value in settings.items() if value is not None}
    if limits and not scenes:
        raise UsageError("--min-scene, --max-scene and --sensitivity need --scenes")
    return SceneSpec(**limits) if scenes else None


def _listed_in(
    file: Path, split: str | None, id_column: str | None, videos: list[str], progress: Progress
) -> list[str]:
    from divcap.data import named_columns, read_annotations
    from divcap.data.matching import records_by_video

    with named_columns(id_column, required_in=file):
        records = read_annotations(file, split, need_captions=False, progress=progress)
    return list(records_by_video(records, videos, file, progress))
