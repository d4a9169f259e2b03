"""Caption sets: training captions that each have a role, as JSON Lines. docs/training.md has the format."""

import re
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from divcap.data.text_files import read_text
from divcap.errors import InputError
from divcap.progress import SILENT, Progress

# The one fact that a caption adds to the subject and its action.
DetailRole = Literal["place", "look", "feature", "object", "background", "manner", "view"]
DETAIL_ROLES: tuple[DetailRole, ...] = get_args(DetailRole)
_LONGEST_TEXT = 2000


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_max_length=_LONGEST_TEXT, defer_build=True)


class Reference(_Strict):
    """One caption. `phrase` is its role's fact, and `twin` a phrase that would be false in that one's place.

    `follow_on` is that fact alone, as a later sentence of a paragraph. `true` is set on a caption that a
    model wrote and a labeller then judged. A true one is `vague` if it misses the main subject or its action,
    or if the fact that it adds is filler.
    """

    role: Literal["action", "about", "change", "then", "paragraph", DetailRole]
    text: str = Field(min_length=1)
    phrase: str = ""
    twin: str = ""
    follow_on: str = ""
    true: bool | None = None
    vague: bool | None = None

    @property
    def false_text(self) -> str:
        return self.text.replace(self.phrase, self.twin, 1)


class ReferenceSet(_Strict):
    """The captions of a picture, or of a video from `start` to `end` in seconds.

    `absent` are things that are not there. In a `complete` set, a role without a caption has nothing to say.
    """

    video: str
    start: float | None = None
    end: float | None = None
    captions: tuple[Reference, ...] = Field(min_length=1)
    absent: tuple[str, ...] = ()
    complete: bool = True

    def with_role(self, role: str) -> list[Reference]:
        return [caption for caption in self.captions if caption.role == role]


def holds_caption_sets(path: Path) -> bool:
    """Whether `path` is a file of caption sets, or a folder of such files."""
    files = _files(path)
    if not files or not files[0].is_file():
        return False
    first = read_text(files[0], SILENT).lstrip().partition("\n")[0]
    return '"captions"' in first and bool(re.search(r'"role"\s*:', first))


def read_caption_sets(path: Path, progress: Progress = SILENT) -> list[ReferenceSet]:
    sets = []
    for file in _files(path):
        for number, line in enumerate(read_text(file, progress).split("\n"), 1):
            if not line.strip():
                continue
            try:
                sets.append(ReferenceSet.model_validate_json(line))
            except ValidationError as error:
                first = error.errors()[0]
                place = ".".join(map(str, first["loc"])) or "the line"
                raise InputError(file, f"{place}: {first['msg']}", number) from error
    return sets


def _files(path: Path) -> list[Path]:
    return sorted(path.glob("*.jsonl")) if path.is_dir() else [path]
