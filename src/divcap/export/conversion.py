"""A results file in another format, without captioning again."""

from collections import Counter
from pathlib import Path

from divcap.data import iter_results
from divcap.errors import InputError, name_a_few
from divcap.export.common import name_of
from divcap.export.destination import Destination
from divcap.export.prefix import with_prefix
from divcap.progress import SILENT, Progress


class Conversion:
    """Reads `source` once to learn what it holds and again to write it, so that it is never all in memory."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self._lines: Counter[tuple[str, int | None]] = Counter()
        self._failed: set[str] = set()
        for result in iter_results(source):
            if result.captions:
                self._lines[name_of(result), result.scene] += 1
            else:
                self._failed.add(name_of(result))
        if not source.is_file():
            raise InputError(source, "is a pipe; save the results to a file first")
        if not self._lines and not self._failed:
            raise InputError(source, "holds no results")
        self.videos = list(dict.fromkeys(video for video, _ in self._lines))

    def write(
        self, destination: Destination, prefix: str = "", progress: Progress = SILENT
    ) -> list[InputError]:
        """Returns why each video that was left out could not be written."""
        form = destination.format
        repeated = {video: None for (video, _), count in self._lines.items() if count > 1}
        if repeated and (form.needs_paths or form.key):
            cause = f"has several results for {name_a_few(repeated)}, and {form.name} takes one"
            raise InputError(self._source, cause)
        destination.check_free()
        scenes = any(scene is not None for _, scene in self._lines)
        plan = destination.plan(self.videos, scenes=scenes, progress=progress)
        if self._failed:
            progress.warn(f"no captions for {len(self._failed)}: {name_a_few(sorted(self._failed))}")
        wanted = {*plan.videos, *self._failed}
        results = (with_prefix(r, prefix) for r in iter_results(self._source) if name_of(r) in wanted)
        if files := destination.write(results):
            progress.note(f"wrote {destination.file or f'{files} {form.suffix} files'}")
        return plan.refused
