"""From footage to a training set: measure the shots, choose, cut, caption, and write what a trainer reads.

The set's hidden `.divcap` folder has the journals of measuring and captioning, the clips that are being
written, and those that were taken out of the set. A clip's name ends in a hash of all that decides its
content, so a clip that exists is done.
"""

import hashlib
import json
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from divcap.batch.cluster import start_worker
from divcap.batch.jobs.cutting import Cuts, Cutting
from divcap.batch.jobs.measuring import Measuring
from divcap.batch.journal import Journal, OtherSettings
from divcap.batch.shots import ClipOptions, Shot, choose
from divcap.batch.summary import Summary
from divcap.batch.workers import JobFactory, Setup
from divcap.data import iter_results
from divcap.data.corrections import Corrections
from divcap.data.locations import fingerprint
from divcap.errors import InputError, UsageError
from divcap.export import FORMATS, Destination, Format, with_prefix
from divcap.export.advice import advise
from divcap.export.plain import write_jsonl
from divcap.inference.job import failure, results_of
from divcap.progress import SILENT, Progress
from divcap.results import CaptionSet
from divcap.storage.files import write_atomically
from divcap.storage.locks import exclusive
from divcap.video.loop import Part, Task, by_video, tracked

MANIFEST = "manifest.jsonl"

_CLIP_NAME = re.compile(r".+-\d{4,}-([0-9a-f]{10})\.mp4")
# `datasets` would take these words in a file's name for a split, though not with a capital.
_SPLIT_WORD = re.compile(r"(?<![^\W\d_])(?:train|val|dev|test|eval)")


class TrainingSet:
    """The set in `folder`. It holds the shots of this run's footage and of earlier runs'."""

    def __init__(
        self,
        folder: Path,
        options: ClipOptions,
        setup: Setup,
        *,
        overwrite: bool = False,
        progress: Progress = SILENT,
    ) -> None:
        self.folder, self.summary, self.shots = folder.resolve(), Summary(), list[Shot]()
        self._options, self._setup, self._overwrite, self._progress = options, setup, overwrite, progress
        self._work, self._manifest = self.folder / ".divcap", self.folder / MANIFEST

    def make(
        self,
        videos: Sequence[str],
        captioning: JobFactory[str, Task, CaptionSet],
        form: Format,
        prefix: str = "",
    ) -> None:
        videos = [video for video in videos if not Path(video).resolve().is_relative_to(self.folder)]
        if not videos:
            raise UsageError(f"the footage is all inside {self.folder}; give -o a folder of its own")
        if self._manifest.exists() and not self._work.is_dir() and not self._overwrite:
            raise UsageError(f"{self._manifest} already exists; add --overwrite, or choose another output")
        try:
            (self._work / "removed").mkdir(parents=True, exist_ok=True)
            with exclusive(self._manifest):
                self.shots = self._named(self._measure(videos), set(videos))
                choose(self.shots, self._options)
                self._cut()
                self._publish(self._caption(captioning), form, prefix)
        except OSError as error:
            raise InputError(error.filename or self.folder, f"cannot write: {error.strerror}") from error

    def _resume(self, journal: Journal, videos: Sequence[str]) -> list[Task]:
        try:
            done, _ = journal.resume(dict.fromkeys(videos), lambda _: True)
        except OtherSettings:
            if not self._overwrite:
                raise
            journal.clear()
            done = set()
        return [Task(video, journal.next_scene.get(video, 0)) for video in videos if video not in done]

    def _measure(self, videos: Sequence[str]) -> list[CaptionSet]:
        factory = partial(Measuring, options=self._options, progress=self._progress)
        with (
            closing(start_worker(factory, self._setup)) as worker,
            Journal(self._work / "shots.jsonl", worker.identity(), progress=self._progress) as journal,
        ):
            tasks = self._resume(journal, videos)
            self.summary.earlier = len(videos) - len(tasks)
            events = tracked(worker.run(tasks), "finding shots", len(tasks), self._progress)
            for task, shots, error in by_video(events):
                shots = [failure(task.video, journal.signature, error)] if error else shots
                journal.add(shots)
                self.summary.count(shots, self._progress)
            found = [shot for shot in journal.results() if shot.error is None]
        return sorted(found, key=lambda shot: (shot.path, shot.scene))

    def _named(self, found: list[CaptionSet], videos: set[str]) -> list[Shot]:
        written = {key: clip for clip, key in self._clips()}
        shots, copies = [], Counter[str]()
        for shot in found:
            content = (
                f"{shot.fingerprint} {shot.start} {shot.end} {self._options.frame_rate} {self._options.size}"
            )
            copies[content] += 1
            key = hashlib.sha256(f"{content} {copies[content]}".encode()).hexdigest()[:10]
            stem = _SPLIT_WORD.sub(lambda word: word[0].title(), re.sub(r"\W+", "_", shot.id)[:48].strip("_"))
            clip = written.get(key) or self.folder / f"{stem or 'clip'}-{shot.scene:04}-{key}.mp4"
            # Footage of an earlier run may be gone, or have changed.
            if shot.path in videos or key in written or fingerprint(shot.path or "") == shot.fingerprint:
                shots.append(Shot(shot, clip))
        return shots

    def _clips(self) -> Iterator[tuple[Path, str]]:
        return ((f, name[1]) for f in sorted(self.folder.iterdir()) if (name := _CLIP_NAME.fullmatch(f.name)))

    def _cut(self) -> None:
        unfinished = self._work / "unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(exist_ok=True)
        cuts = defaultdict(list)
        for shot in self.shots:
            if shot.dropped or shot.clip.exists():
                continue
            if (removed := self._work / "removed" / shot.clip.name).exists():
                _move_clip(removed, self.folder)
            else:
                part = str(unfinished / f"{shot.clip.stem}.part")
                cuts[shot.found.path or ""].append((shot.found.start or 0, shot.found.end or 0, part))
        if not cuts:
            return
        factory = partial(Cutting, options=self._options, progress=self._progress)
        with closing(start_worker(factory, self._setup)) as worker:
            events = worker.run([Cuts(video, tuple(clips)) for video, clips in cuts.items()])
            for event in tracked(events, "writing clips", len(cuts), self._progress):
                if isinstance(event, Part):
                    Path(event.outcome).replace(self.folder / f"{Path(event.outcome).stem}.mp4")
                elif event.error:
                    self.summary.fail(event.error, self._progress)
        shutil.rmtree(unfinished, ignore_errors=True)
        self.shots = [shot for shot in self.shots if shot.dropped or shot.clip.exists()]

    def _caption(self, factory: JobFactory[str, Task, CaptionSet]) -> dict[str | None, CaptionSet]:
        """Of the clips themselves, as a crop may have left something out."""
        if not (clips := [str(shot.clip) for shot in self.shots if not shot.dropped]):
            return {}
        with (
            closing(start_worker(factory, self._setup)) as worker,
            Journal(self._work / "captions.jsonl", worker.identity(), progress=self._progress) as journal,
        ):
            tasks = self._resume(journal, clips)
            events = tracked(worker.run(tasks), "captioning", len(tasks), self._progress)
            for result in results_of(events, journal.signature):
                journal.add([result])
                if result.error is not None:
                    self.summary.fail(InputError(result.path or "", result.error), self._progress)
            return {result.path: result for result in journal.results()}

    def _publish(self, captioned: dict[str | None, CaptionSet], form: Format, prefix: str) -> None:
        corrections, lines, kept = Corrections(self._manifest), [], []
        extras = {(r.path, r.scene): r.extra for r in self._earlier_lines()}
        for shot in self.shots:
            if not shot.dropped:
                line = with_prefix(captioned[str(shot.clip)], prefix)
                if form.takes(corrected := corrections.apply(line)):
                    kept.append(corrected)
                else:
                    shot.dropped = "uncaptioned"
            if shot.dropped:
                line = replace(shot.found, warnings=(f"dropped: {shot.dropped}",), scene_count=None)
            lines.append(
                replace(line, extra={**extras.get((line.path, line.scene), {}), "shot": _facts(shot)})
            )
        lines += [
            CaptionSet(Path(e.path).stem, e.path, "shots", error=e.cause) for e in self.summary.failures
        ]
        wanted = {shot.clip for shot in self.shots if not shot.dropped}
        if stale := [clip for clip, _ in self._clips() if clip not in wanted]:
            for clip in stale:
                _move_clip(clip, self._work / "removed")
            self._progress.note(f"moved {len(stale)} clips out of the set, to {self._work / 'removed'}")
        write_atomically(self._manifest, b"".join(write_jsonl(lines, self.folder)))
        self._write_captions(kept, form)

    def _earlier_lines(self) -> list[CaptionSet]:
        with suppress(InputError):
            return list(iter_results(self._manifest, corrected=False))
        return []

    def _write_captions(self, kept: list[CaptionSet], form: Format) -> None:
        """A caption file is replaced or removed only while it is as an earlier run wrote it."""
        record, known = self._work / "written.json", {}
        with suppress(OSError, ValueError):
            known = dict(json.loads(record.read_bytes()))
        own = {file for file in self.folder.iterdir() if file.name in known}
        own = {file for file in own if _hash(file) == known[file.name]}
        clips, written = [result.path or "" for result in kept], set[Path]()
        # With `metadata.jsonl`, a set of any format loads in `datasets` too.
        for each in dict.fromkeys([form, FORMATS["videofolder"]]):
            output = self.folder / ("" if each.is_sidecar or each.folder_file else f"captions{each.suffix}")
            destination = Destination(each, output, lambda _: None, overwrite=self._overwrite)
            destination.own_files = own
            plan = destination.plan(clips, scenes=False, progress=self._progress)
            for error in plan.refused:
                self.summary.fail(error, self._progress)
            due = set(plan.videos)
            destination.write(result for result in kept if result.path in due)
            written |= destination.written
            known |= {file.name: _hash(file) for file in destination.written}
            write_atomically(record, json.dumps(known))
            advise(destination, clips, self._progress)
        for file in own - written:
            file.unlink()


def _facts(shot: Shot) -> dict[str, object]:
    found = shot.found
    facts = {
        "source": found.path,
        "start": found.start,
        "end": found.end,
        "measures": found.extra["measures"],
    }
    return (
        facts | {"dropped": shot.dropped} | ({"duplicate_of": shot.duplicate_of} if shot.duplicate_of else {})
    )


def _move_clip(clip: Path, folder: Path) -> None:
    for file in (clip.with_suffix(".txt"), clip):
        with suppress(FileNotFoundError):
            file.replace(folder / file.name)


def _hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16]
