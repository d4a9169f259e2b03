"""A whole run of captioning: skip what is done, do the rest, save it as it comes."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from divcap.batch.cluster import RayWorker
from divcap.batch.journal import Journal, OtherSettings
from divcap.batch.receipt import Receipt
from divcap.batch.summary import Summary
from divcap.batch.workers import LocalWorker
from divcap.errors import VideoError
from divcap.export import Destination
from divcap.export.advice import advise
from divcap.export.common import name_of
from divcap.inference.job import results_of
from divcap.progress import SILENT, Progress
from divcap.results import CaptionSet
from divcap.storage.files import cache_folder
from divcap.storage.locks import exclusive
from divcap.video import FrameSpec, IsolatedDecoder
from divcap.video.loop import End, Task, tracked

Captioning = LocalWorker[str, Task, CaptionSet] | RayWorker[str, Task, CaptionSet]


def caption_all(
    videos: Sequence[str],
    start_worker: Callable[[], Captioning],
    destination: Destination,
    *,
    scenes: bool,
    earlier_models: Collection[str] = (),
    progress: Progress = SILENT,
) -> Summary:
    """Caption `videos` into `destination`. The worker starts only once the output is known to be usable.

    A file begun by one of `earlier_models` is carried on.
    """
    summary = Summary()
    path = _journal_path(destination, videos)
    receipt = Receipt(path, destination, videos)
    plan = destination.plan(videos, scenes=scenes, progress=progress)
    for error in plan.refused:
        summary.fail(error, progress)
    with exclusive(destination.file or path):
        # A run that was killed just after it wrote its output has left a journal, and no receipt.
        if path is None or not os.path.lexists(path) or receipt.exists:
            destination.check_free()
        if plan.videos:
            with closing(start_worker()) as worker:
                if path is None:
                    tasks = list(map(Task, plan.videos))
                    destination.write(chain.from_iterable(_by_video(worker, tasks, summary, progress)))
                else:
                    with Journal(path, worker.identity(), earlier_models, progress) as journal:
                        _carry_on(worker, plan.videos, journal, destination, receipt, summary, progress)
        if path and path != destination.file and (plan.videos or not (destination.file or receipt.exists)):
            receipt.settle(has_failures=len(summary.failures) > len(plan.refused))
    advise(destination, videos, progress)
    return summary


def _journal_path(destination: Destination, videos: Sequence[str]) -> Path | None:
    """Where results wait until every one is in. JSON Lines needs no such place unless it replaces a file."""
    if destination.stream:
        return None
    if file := destination.file:
        partial = file.with_name(f"{file.name}.partial.jsonl")
        return file if destination.format.name == "jsonl" and not destination.overwrite else partial
    # Files beside the videos have no one folder to keep it in.
    files = sorted({str(destination.file_for(video)) for video in videos})
    digest = hashlib.sha256(os.fsencode("\0".join([destination.format.name, *files]))).hexdigest()
    return cache_folder() / "runs" / f"{digest[:24]}.jsonl"


def _carry_on(
    worker: Captioning,
    videos: list[str],
    journal: Journal,
    destination: Destination,
    receipt: Receipt,
    summary: Summary,
    progress: Progress,
) -> None:
    wanted = dict.fromkeys(videos)
    try:
        done, failed = journal.resume(wanted, _is_last_scene)
    except OtherSettings:
        # The journal of a finished run has no use once its output is gone.
        if not (destination.overwrite or (receipt.exists and not destination.own_files)):
            raise
        journal.clear()
        done, failed = set(), set()
    summary.earlier = len(done)
    for video, scene in journal.next_scene.items():
        progress.note(f"{video}: carrying on after {scene} scenes")
    # Files that failed before go last, so that their time limits do not hold up the rest again.
    left = sorted((video for video in videos if video not in done), key=lambda video: video in failed)
    tasks = [Task(video, journal.next_scene.get(video, 0)) for video in left]
    for results in _by_video(worker, tasks, summary, progress, journal):
        if destination.format.is_sidecar and results[0].scene:
            done.add(name_of(results[0]))  # Its first scenes are in the journal only.
        elif destination.format.is_sidecar:
            destination.write(results)

    def is_due(result: CaptionSet) -> bool:
        if destination.format.is_sidecar:
            return name_of(result) in done
        # Trying one file again must not drop the others from the output.
        was_written = result.error is None and destination.file_for(name_of(result)) in destination.own_files
        return name_of(result) in wanted or (was_written and not destination.overwrite)

    if journal.path != destination.file:
        destination.write(filter(is_due, journal.results()))


def _by_video(
    worker: Captioning,
    tasks: list[Task],
    summary: Summary,
    progress: Progress,
    journal: Journal | None = None,
) -> Iterator[list[CaptionSet]]:
    """Each video's results, or its error alone. Every scene is saved in `journal` as it arrives."""
    signature = journal.signature if journal else worker.identity()
    unfinished = defaultdict[Task, list[CaptionSet]](list)
    for event in tracked(worker.run(tasks), "captioning", len(tasks), progress):
        if new := list(results_of([event], signature)):
            if journal:
                journal.add(new)
            unfinished[event.video] += new
        if isinstance(event, End) and (results := unfinished.pop(event.video, None)):
            results = new or results
            yield results
            summary.count(results, progress)


def _is_last_scene(scene: CaptionSet) -> bool:
    with IsolatedDecoder() as decoder:
        try:
            return (scene.end or 0) >= decoder.sample(name_of(scene), FrameSpec(1, 16, 16)).end - 1e-3
        except VideoError:
            # The video is out of reach, so these scenes are all there will be.
            return True
