"""Where a format's files go, and writing them without harming what is there."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from divcap.data.locations import modified_after
from divcap.errors import InputError, UsageError, name_a_few
from divcap.export.common import name_of
from divcap.export.formats import Format, check_scenes_fit
from divcap.progress import SILENT, Progress
from divcap.results import Caption, CaptionSet
from divcap.storage.files import atomic_path

_FOREIGN = "was written or changed by another program, and is never replaced; give -o another folder"


class AlreadyExists(UsageError):
    def __init__(self, file: Path) -> None:
        super().__init__(f"{file} already exists; add --overwrite to replace it, or choose another output")


@dataclass(frozen=True)
class Plan:
    """The videos to write, and those that would clash or whose folder cannot be written to."""

    videos: list[str]
    refused: list[InputError]


class Destination:
    """One of three: `file`, a `stream` such as standard output, or a file for each video or folder.

    Videos are named by their absolute path, or by their id if they have no path. Without `output`, formats
    that belong beside the videos go there; subtitles for `one_video` go to `stream` like the rest.
    An `output` that ends in a slash is a folder. `inputs` are what the command reads, and are never written.
    """

    def __init__(
        self,
        form: Format,
        output: Path | str | None,
        stream: Callable[[bytes], None],
        *,
        overwrite: bool = False,
        one_video: bool = False,
        inputs: Iterable[Path | str | None] = (),
    ) -> None:
        self.format, self.overwrite = form, overwrite
        self.inputs = {Path(os.path.realpath(name)) for name in inputs if name and "\0" not in str(name)}
        # What an earlier run of this command wrote, and this one may replace.
        self.own_files: set[Path] = set()
        # What `write` has done and seen so far.
        self.written: set[Path] = set()
        self.blank: dict[str, None] = {}
        self.varying_rate: dict[str, None] = {}
        self.most_captions = 0
        self.file: Path | None = None
        self.stream: Callable[[bytes], None] | None = None
        self._folder: Path | None = None
        if output is None:
            if form.name == "parquet":
                raise UsageError("Parquet needs a file: add -o results.parquet")
            is_beside = form.folder_file or (
                form.is_sidecar and not (one_video and form.suffix.endswith((".vtt", ".srt")))
            )
            self.stream = None if is_beside else stream
            return
        has_slash, output = str(output).endswith(("/", os.sep)), Path(os.path.realpath(output))
        is_folder = os.path.isdir(output)  # noqa: PTH112 - Path's test raises for a name that is too long.
        if not os.path.lexists(output):
            is_folder = has_slash or (form.folder_file is not None and not output.suffix)
        elif not is_folder and has_slash:
            raise UsageError(f"{output} is a file, not a folder")
        elif not is_folder and not output.is_file():
            raise UsageError(f"{output} is not a regular file; leave out -o to write to standard output")
        if form.is_sidecar and (is_folder or output.suffix.lower() != Path(f"video{form.suffix}").suffix):
            self._folder = output
        elif is_folder and form.folder_file is None:
            raise UsageError(
                f"{output} is a folder; name a file, such as {output / ('results' + form.suffix)}"
            )
        else:
            self.file = output / form.folder_file if is_folder and form.folder_file else output

    def file_for(self, video: str) -> Path | None:
        """None for the stream."""
        if self.file or self.stream:
            return self.file
        path = Path(video)
        return (self._folder or path.parent) / (self.format.folder_file or path.stem + self.format.suffix)

    def plan(self, videos: Sequence[str], *, scenes: bool, progress: Progress = SILENT) -> Plan:
        """Find what would go wrong, before any work. Videos whose sidecar exists are left out."""
        self._check(videos, scenes, progress)
        form = self.format
        if not (form.is_sidecar or form.folder_file or form.key):
            return Plan(list(videos), [])
        sharers: dict[tuple[Path | None, str], list[str]] = defaultdict(list)
        for video in videos:
            key = form.key(Path(video)) if form.key and Path(video).is_absolute() else video
            sharers[self.file_for(video), "" if form.is_sidecar else key].append(video)
        plan, kept, newer = Plan([], []), {}, []
        for (file, key), names in sharers.items():
            if file and self._is_foreign(file):
                plan.refused.extend(InputError(name, f"left out: {file} {_FOREIGN}") for name in names)
            elif file and not self.file and not self._may_replace(file) and os.path.lexists(file):
                kept[str(file)] = True
                newer += [name for name in names if modified_after(name, file)]
            elif file and not self.file and (why := _why_unwritable(file, make_folder=bool(self._folder))):
                cause = f"left out: cannot write {file}: {why}"
                plan.refused.extend(InputError(name, cause) for name in names)
            elif len(names) == 1:
                plan.videos.append(names[0])
            else:
                shared = f"the name {key!r}" if key else file
                for name in names:
                    others = name_a_few([other for other in names[:4] if other != name])
                    plan.refused.append(InputError(name, f"left out: it would share {shared} with {others}"))
        if kept:
            progress.note(f"kept {len(kept)} existing: {name_a_few(kept)}; --overwrite replaces them")
        if newer:
            progress.warn(
                f"newer than the captions that were kept, and may have changed: {name_a_few(newer)}"
            )
        return plan

    def _check(self, videos: Sequence[str], scenes: bool, progress: Progress) -> None:
        form = self.format
        if scenes:
            check_scenes_fit(form)
        if form.needs_paths and (pathless := [video for video in videos if not Path(video).is_absolute()]):
            raise UsageError(
                f"{form.name} needs video files, but there is no path for {name_a_few(pathless)}"
            )
        for file in filter(None, {self.file, *map(self.file_for, videos)}):
            if "\0" not in str(file) and Path(os.path.realpath(file)) in self.inputs:
                raise UsageError(f"{file} is both an input and the output")
        if self.file is None:
            return
        if form.is_sidecar and len(videos) > 1:
            raise UsageError(f"a {form.suffix} file holds one video; give -o a folder, or leave it out")
        if str(self.file) in videos:
            raise UsageError(f"{self.file} is both an input and the output")
        if why := _why_unwritable(self.file, make_folder=True):
            raise InputError(self.file, f"cannot write: {why}")
        if form.folder_file and not all(Path(video).is_relative_to(self.file.parent) for video in videos):
            progress.warn(f"{form.name} looks for videos beside {self.file}, but some are elsewhere")

    def _may_replace(self, file: Path) -> bool:
        return self.overwrite or file in self.own_files

    def _is_foreign(self, file: Path) -> bool:
        return os.path.lexists(file) and not self.format.may_replace(file)

    def check_free(self) -> None:
        if self.file and self._is_foreign(self.file):
            raise InputError(self.file, _FOREIGN)
        if self.file and not self._may_replace(self.file) and os.path.lexists(self.file):
            raise AlreadyExists(self.file)

    def write(self, results: Iterable[CaptionSet]) -> int:
        """Write every file whole, and return how many.

        A file's old content stays unless `overwrite`, and even then if there is nothing to put in its place.
        """
        results = self._noting(results)
        if self.stream:
            for chunk in self.format.write(results, Path.cwd()):
                self.stream(chunk)
            return 0
        if self.file and not self.format.is_sidecar:
            first = []
            for result in results:
                first.append(result)
                if self.format.takes(result):
                    break
            else:
                if not (first and self.format.keeps_failures) or os.path.lexists(self.file):
                    return 0
            self._write_file(self.file, chain(first, results))
            return 1
        groups = defaultdict(list)
        for result in filter(self.format.takes, results):
            # Concepts are most of a result's memory, and only XMP has a use for them.
            lean = tuple(
                Caption(c.text, c.score, c.concepts * (self.format.name == "xmp")) for c in result.captions
            )
            groups[self.file_for(name_of(result))].append(
                replace(result, captions=lean, concepts=(), picture=None)
            )
        for file, group in groups.items():
            assert file is not None
            self._write_file(file, group)
        return len(groups)

    def _noting(self, results: Iterable[CaptionSet]) -> Iterator[CaptionSet]:
        for result in results:
            if result.captions and not (self.format.takes(result) or self.format.is_speech):
                scene = "" if result.scene is None else f" scene {result.scene}"
                self.blank[name_of(result) + scene] = None
            if result.rate_varies:
                self.varying_rate[name_of(result)] = None
            self.most_captions = max(self.most_captions, len(result.captions))
            yield result

    def _write_file(self, file: Path, results: Iterable[CaptionSet]) -> None:
        with atomic_path(file) as temporary:
            with temporary.open("wb") as written:
                written.writelines(self.format.write(results, file.parent))
            if self._is_foreign(file):
                raise InputError(file, _FOREIGN)
            # The same content is no loss, and is what a run killed just after writing finds.
            with suppress(FileNotFoundError):
                if not self._may_replace(file) and not filecmp.cmp(temporary, file, shallow=False):
                    raise AlreadyExists(file)
        self.written.add(file)


def _why_unwritable(file: Path, *, make_folder: bool) -> str | None:
    """Known beforehand, an unwritable place costs neither the work for it nor the rest of the batch."""
    try:
        file.lstat()
    except FileNotFoundError:
        pass
    except OSError as error:
        return error.strerror
    except ValueError:
        return "this system cannot have a file of that name"
    if not make_folder and not file.parent.is_dir():
        return "the video's folder is not there"
    folder = next((parent for parent in file.parents if parent.exists()), file.parent)
    return None if os.access(folder, os.W_OK) else "the folder is read-only"
