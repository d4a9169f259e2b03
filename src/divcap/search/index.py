"""Ranking the clips of some results files for a query."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from divcap.data import iter_results
from divcap.errors import ModelError, UsageError, name_a_few
from divcap.progress import SILENT, Progress
from divcap.results import CaptionSet
from divcap.search import scores
from divcap.search.pictures import PictureSpace
from divcap.search.stored import StoredIndex, content_hash
from divcap.search.videos import Videos

if TYPE_CHECKING:
    from divcap.pretrained.sentences import SentenceEmbedder

LONGEST_QUERY = 1000


@dataclass(frozen=True)
class Hit:
    """A clip or scene, with its caption that is nearest to the query. `score` is at most 1.

    Unless `is_match`, it is only among the nearest. If it was found by its speech, `said` has the words,
    and `start` and `end` are theirs. `is_missing` says that its video is not at `path`.
    """

    score: float
    id: str
    path: str | None
    scene: int | None
    start: float | None
    end: float | None
    caption: str
    is_match: bool = True
    said: str | None = None
    is_missing: bool = False


class SearchIndex:
    """The vectors of one or more results files. Make one with `SearchIndex.open`."""

    def __init__(self, files: list["_File"], embedder: "SentenceEmbedder") -> None:
        self._files, self._embedder = files, embedder

    @classmethod
    def open(
        cls,
        results: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        embedder: "SentenceEmbedder | None" = None,
        progress: Progress = SILENT,
        *,
        encoder: str | os.PathLike[str] | None = None,
        device: str = "auto",
        include_missing: bool = False,
    ) -> Self:
        """The index of these files, from the cache. `encoder` is a local copy of their image encoder.

        Videos that are no longer there are counted and left out, unless `include_missing` is set.
        """
        names = [results] if isinstance(results, str | os.PathLike) else results
        if not (paths := list(dict.fromkeys(map(Path, names)))):
            raise UsageError("name at least one results file")
        if embedder is None:
            from divcap.pretrained.sentences import SentenceEmbedder

            content_hash(paths[0])
            embedder = SentenceEmbedder()
        spaces: dict[str, PictureSpace] = {}
        files = []
        for path in paths:
            stored, space = StoredIndex.of(path, embedder, progress), None
            if stored.catalogue.encoder:
                name, revision, weights = stored.catalogue.encoder
                if encoder:
                    name, revision = os.fspath(encoder), None
                try:
                    space = spaces.get(weights) or PictureSpace(name, revision, weights, device)
                    spaces[weights] = space
                except ModelError as error:
                    if encoder:
                        raise
                    progress.warn(f"{path} is searched without its pictures: {error}")
            files.append(_File(path, stored, space, progress, include_missing))
        return cls(files, embedder)

    def search(self, query: Any, n: int = 10) -> list[Hit]:
        """The `n` nearest clips, best first. `query` is text, or an image as a `Path` or from PIL."""
        hits = self._nearest(query, n)
        # Only the hits' files are read. Should one have changed, the videos are found anew.
        while not all(file.confirm(hit.path for hit in hits) for file in self._files):
            hits = self._nearest(query, n)
        return hits

    def _nearest(self, query: Any, n: int) -> list[Hit]:
        if n < 1:
            raise UsageError(f"the number of matches must be at least 1, not {n}")
        spaces = {file.space for file in self._files if file.space}
        if isinstance(query, str):
            check_query(query)
            sentence = self._embedder.embed([query])[0]
            vectors: dict[PictureSpace | None, np.ndarray] = {space: space.of_text(query) for space in spaces}
            found = [file.by_text(query, sentence, vectors.get(file.space), n) for file in self._files]
        elif spaces:
            vectors = {space: space.of_image(query) for space in spaces}
            found = [file.by_image(vectors[file.space], n) for file in self._files if file.space]
        else:
            raise UsageError("an image is compared with picture vectors, which these results lack")
        best: dict[tuple[Any, ...], Hit] = {}
        for hit in sorted((hit for hits in found for hit in hits), key=lambda hit: -hit.score):
            best.setdefault((hit.id, hit.path, hit.scene, hit.start), hit)
        return list(best.values())[:n]

    def results_of(self, hits: list[Hit]) -> list[CaptionSet]:
        """Each hit's whole result, with the hit's times and with its caption first. Reads the files again."""
        wanted: dict[tuple[Any, ...], list[CaptionSet]] = {(h.path or h.id, h.scene): [] for h in hits}
        for result in (result for file in self._files for result in file.results()):
            wanted.get((result.path or result.id, result.scene), []).append(result)
        found = []
        for hit in hits:
            alike = wanted[hit.path or hit.id, hit.scene]
            for result in sorted(alike, key=lambda r: (r.frame_rate is None, r.start != hit.start))[:1]:
                captions = tuple(sorted(result.captions, key=lambda caption: caption.text != hit.caption))
                found.append(replace(result, start=hit.start, end=hit.end, captions=captions))
        return found


class _File:
    def __init__(
        self,
        path: Path,
        stored: StoredIndex,
        space: PictureSpace | None,
        progress: Progress,
        include_missing: bool = False,
    ) -> None:
        self.path, self.space, self._stored, self._catalogue = path, space, stored, stored.catalogue
        catalogue = stored.catalogue
        self._videos = Videos(catalogue.videos, Path(os.path.realpath(path)).parent)
        self._include_missing = include_missing
        self._progress = progress
        self._note_missing()
        self._has_picture = catalogue.pictures.view(np.uint16).any(axis=1)
        self._speakers, self._spoken = catalogue.speech[:, :2].astype(np.int64).T
        self._phrases = scores.Phrases.of([catalogue.texts[number] for number in self._spoken])
        if space and not len(stored.hubness):
            stored.hubness = space.hubness(catalogue, progress)
            stored.save(progress)
        if left_out := catalogue.left_out:
            progress.warn(f"videos without captions, not searched: {len(left_out)} ({name_a_few(left_out)})")
        if count := np.count_nonzero(~self._has_picture & (np.diff(catalogue.bounds) > 0)):
            progress.note(
                f"{path}: {count:,} clips have no picture vectors, and are searched without; to find what "
                "their captions leave out, run `divcap caption --overwrite` on them with a SigLIP model"
            )

    def _note_missing(self) -> None:
        self._is_missing = np.array([self._videos.is_missing(clip[1]) for clip in self._catalogue.clips])
        if self._include_missing:
            self._videos.where.tell("marked so", self._progress)
        else:
            self._videos.where.tell(
                "left out", self._progress, "--include-missing searches them all the same"
            )

    def confirm(self, paths: Iterable[str | None]) -> bool:
        """Whether these videos were what the search took them for."""
        if not (is_confirmed := self._videos.confirm(paths)):
            self._note_missing()
        return is_confirmed

    def results(self) -> Iterator[CaptionSet]:
        return map(self._videos.where.marked, iter_results(self.path, corrected=True))

    def _best(self, values: np.ndarray, n: int) -> list[int]:
        return _best(values if self._include_missing else np.where(self._is_missing, -np.inf, values), n)

    def by_text(self, query: str, sentence: np.ndarray, picture: np.ndarray | None, n: int) -> Iterator[Hit]:
        catalogue, near = self._catalogue, scores.cosines(self._stored.vectors, sentence)
        seen = scores.set_scores(near[catalogue.members], catalogue.bounds)
        if picture is not None:
            corrected = self._picture_cosines(picture) - scores.HUBNESS_WEIGHT * self._stored.hubness
            seen = scores.seen_scores(seen, corrected)
        total = seen = np.where(np.isnan(seen), -np.inf, seen)
        spoken, said = near[self._spoken], np.full(len(seen), -np.inf, np.float32)
        if len(spoken):
            verbatim = self._phrases.holding(query)
            spoken[verbatim] = np.maximum(spoken[verbatim], scores.VERBATIM)
            np.maximum.at(said, self._speakers, spoken)
            total = scores.with_speech(seen, said)
        for clip in self._best(total, n):
            own = catalogue.members[slice(*catalogue.bounds[clip : clip + 2])]
            hit = self._hit(clip, total[clip], scores.MATCH_BAR, own[np.argsort(-near[own], kind="stable")])
            if said[clip] > seen[clip]:
                rows = np.flatnonzero(self._speakers == clip)
                _, number, start, end = catalogue.speech[rows[spoken[rows].argmax()]].tolist()
                hit = replace(hit, start=start, end=end, said=catalogue.texts[int(number)])
            yield hit

    def by_image(self, picture: np.ndarray, n: int) -> Iterator[Hit]:
        near, catalogue = self._picture_cosines(picture), self._catalogue
        for clip in self._best(near, n):
            own = catalogue.members[slice(*catalogue.bounds[clip : clip + 2])]
            yield self._hit(clip, near[clip], scores.IMAGE_MATCH_BAR, own)

    def _picture_cosines(self, vector: np.ndarray) -> np.ndarray:
        if (width := self._catalogue.pictures.shape[1]) != len(vector):
            raise ModelError(f"{self.path}: its picture vectors are {width} wide, not {len(vector)}")
        return np.where(self._has_picture, scores.cosines(self._catalogue.pictures, vector), np.nan)

    def _hit(self, clip: int, score: float, bar: float, captions: np.ndarray) -> Hit:
        caption = self._catalogue.texts[captions[0]] if len(captions) else ""
        name, path, scene, start, end = self._catalogue.clips[clip]
        hit = Hit(round(min(float(score), 1), 4), name, path, scene, start, end, caption, bool(score >= bar))
        return replace(hit, path=self._videos.path_of(path), is_missing=bool(self._is_missing[clip]))


def _best(values: np.ndarray, n: int) -> list[int]:
    """The places of the `n` greatest finite values, and of equal ones the first."""
    places = np.flatnonzero(np.isfinite(values))
    if len(places) > n:
        places = places[values[places] >= np.partition(values[places], -n)[-n]]
    return places[np.argsort(-values[places], kind="stable")[:n]].tolist()


def check_query(query: str) -> None:
    if not any(map(str.isalnum, query[:LONGEST_QUERY])):
        raise UsageError('the query has no words; describe what to find, such as "a dog on a beach"')
    if len(query) > LONGEST_QUERY:
        raise UsageError(f"the query is longer than the limit of {LONGEST_QUERY:,} characters")
