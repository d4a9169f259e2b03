"""What a batch did, told at its end."""

from collections import Counter
from dataclasses import dataclass, field

from divcap.errors import InputError
from divcap.progress import Progress
from divcap.results import CaptionSet

_FAILURES_LISTED = 20
_FEWEST_TO_COMPARE = 4
_SUSPICIOUS_SHARE = 0.9


@dataclass
class Summary:
    """Counts of videos: `finished` in this run, and `earlier` by the runs that it carried on from."""

    finished: int = 0
    earlier: int = 0
    failures: list[InputError] = field(default_factory=list)
    _caption_sets: Counter[int] = field(default_factory=Counter)

    def fail(self, error: InputError, progress: Progress) -> None:
        self.failures.append(error)
        progress.note(f"error: {error}")

    def count(self, results: list[CaptionSet], progress: Progress) -> None:
        """Take note of one video's results."""
        first = results[0]
        name = first.path or first.id
        if first.error is not None:
            self.fail(InputError(name, first.error), progress)
            return
        self.finished += 1
        self._caption_sets[hash(frozenset(caption.text for caption in first.captions))] += 1
        for warning, scenes in Counter(w for result in results for w in result.warnings).items():
            share = f" ({scenes} of {len(results)} scenes)" if len(results) > 1 else ""
            progress.warn(f"{name}: {warning}{share}")

    def report(self, verb: str, progress: Progress) -> None:
        """A lone video needs no summary: its result or its error says it all."""
        if self.finished + len(self.failures) > 1 or self.earlier:
            earlier = f", {self.earlier} done before" if self.earlier else ""
            progress.note(f"{self.finished} {verb}{earlier}, {len(self.failures)} failed")
            for error in self.failures[:_FAILURES_LISTED]:
                progress.note(f"  {error}")
            rest = Counter(error.cause for error in self.failures[_FAILURES_LISTED:])
            if rest:
                cause, count = rest.most_common(1)[0]
                progress.note(f"  and {rest.total()} more, {count} of them with: {cause}")
        alike = max(self._caption_sets.values(), default=0)
        if alike >= max(_FEWEST_TO_COMPARE, _SUSPICIOUS_SHARE * self.finished):
            progress.warn(
                f"{alike} of {self.finished} videos got the same captions; unless they are alike, "
                "the model is ignoring the video"
            )
