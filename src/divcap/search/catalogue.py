"""What a search needs of a results file."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from divcap.data.corrections import Corrections
from divcap.data.result_rows import iter_rows
from divcap.errors import InputError
from divcap.results import Picture

MOST_CAPTIONS = 2_000_000


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The clips of a file, each as (id, path, scene, start, end), and its distinct `texts`.

    Clip i has the captions numbered `members[bounds[i]:bounds[i + 1]]`, and the unit vector `pictures[i]`,
    which is zero if it has none from `encoder` (name, revision, fingerprint). A row of `speech` is an
    utterance's clip, text number, start and end. `left_out` names the videos with nothing to search.
    `weights` has the score of each member, or 1 if a person wrote or accepted it. A row of `typed` is the
    clip and text number of a caption from a person.
    A path is as the file has it, and `videos` has what finds its video again.
    """

    clips: list[Any]
    texts: list[str]
    left_out: list[str]
    encoder: Any
    members: NDArray[np.int64]
    bounds: NDArray[np.int64]
    pictures: NDArray[np.float16]
    speech: NDArray[np.float64]
    weights: NDArray[np.float32]
    typed: NDArray[np.int64]
    videos: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Several results for one clip, as in files joined with `cat`, pool their captions."""
        numbers: dict[str, int] = {}
        rows: dict[tuple[Any, ...], int] = {}
        sets: list[dict[int, float]] = []
        typed: dict[tuple[int, int], None] = {}
        pictures: dict[int, Picture] = {}
        speech: dict[tuple[int, int, float, float], None] = {}
        left_out = []
        count = 0
        videos = {}
        corrections = Corrections(path)
        for stored, line in iter_rows(path):
            result = replace(corrections.apply(line), path=stored.get("path"))
            captions = [] if result.is_blank else [c for c in result.captions if c.text.strip()]
            said = [utterance for utterance in result.speech or () if utterance.text.strip()]
            count += len(captions) + len(said)
            if count > MOST_CAPTIONS:
                raise InputError(path, f"is over the limit of {MOST_CAPTIONS:,} captions; split it by lines")
            if not (captions or said or result.picture):
                if result.scene is None:
                    left_out.append(result.id)
                continue
            if result.path:
                videos[result.path] = stored.get("relative_path"), result.fingerprint, result.pictures_digest
            row = rows.setdefault((result.id, result.path, result.scene, result.start, result.end), len(rows))
            if row == len(sets):
                sets.append({})
            for caption in captions:
                number = numbers.setdefault(caption.text, len(numbers))
                weight = 1.0 if caption.is_corrected or result.is_accepted else caption.score
                sets[row][number] = max(weight, sets[row].get(number, 0))
                if caption.is_corrected:
                    typed[row, number] = None
            speech.update(
                ((row, numbers.setdefault(u.text, len(numbers)), u.start, u.end), None) for u in said
            )
            if result.picture:
                pictures[row] = result.picture
        if not rows:
            raise InputError(path, "holds no captions to search")
        encoder, vectors = _of_one_encoder(pictures, len(rows))
        return cls(
            list(rows),
            list(numbers),
            left_out,
            encoder,
            np.array([number for own in sets for number in own], np.int64),
            np.cumsum([0, *map(len, sets)], dtype=np.int64),
            vectors,
            np.array(list(speech), np.float64).reshape(-1, 4),
            np.array([weight for own in sets for weight in own.values()], np.float32),
            np.array(list(typed), np.int64).reshape(-1, 2),
            videos,
        )


def _of_one_encoder(pictures: dict[int, Picture], count: int) -> tuple[Any, NDArray[np.float16]]:
    """The commonest encoder, and (count, width) vectors. Those of two encoders cannot be compared."""
    kinds = Counter((p.fingerprint, len(p.vector)) for p in pictures.values())
    if not kinds:
        return None, np.zeros((count, 0), np.float16)
    kind = kinds.most_common(1)[0][0]
    vectors = np.zeros((count, kind[1] // 2), np.float16)
    for row, picture in pictures.items():
        if (picture.fingerprint, len(picture.vector)) == kind:
            encoder = picture.encoder, picture.revision, picture.fingerprint
            vector = np.frombuffer(picture.vector, "<f2", kind[1] // 2)
            vectors[row] = vector if np.isfinite(vector).all() else 0
    return encoder, vectors
