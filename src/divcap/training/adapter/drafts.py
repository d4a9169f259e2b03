"""What the starting model writes for each clip. That takes seconds, so it is cached beside the prefix."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from divcap.inference.types import Candidate, Request
from divcap.inference.vlm.model import CheckedModel, Draft
from divcap.inference.vlm.styled import StyledModel
from divcap.progress import Progress
from divcap.results import Caption
from divcap.storage.code import code_digest
from divcap.storage.files import write_atomically
from divcap.training.adapter.prefixes import Prefixes, Span, digest

_CODE = ("divcap.inference.vlm.model", "divcap.inference.vlm.tuned")


@dataclass(frozen=True)
class PlainCaptions:
    """A `Draft` without its frames, which are too large to hold for every clip."""

    action: Candidate | None
    candidates: list[Candidate]

    def shown_by(self, model: CheckedModel[Tensor], prefix: Tensor, request: Request) -> tuple[Caption, ...]:
        """The set of the model that wrote these, or of one that was tuned from it."""
        draft = Draft(prefix, candidates=list(self.candidates), action=self.action)
        if isinstance(model, StyledModel):
            (draft,) = model.restyled([draft], request)
        return model.description(draft, model.select(draft, request), request).captions


_STORED = TypeAdapter(PlainCaptions)


def plain_captions(
    model: CheckedModel[Tensor],
    prefixes: Prefixes,
    spans: Iterable[Span],
    request: Request,
    progress: Progress,
) -> dict[Span, PlainCaptions]:
    suffix = f".{digest([model.identity, request, code_digest(*_CODE)])}.json"
    files = {span: prefixes.file(span).with_suffix(suffix) for span in spans}
    found = {span: cached for span, file in files.items() if (cached := _read(file))}
    missing = [span for span in files if span not in found]
    size = model.videos_at_once
    groups = [missing[first : first + size] for first in range(0, len(missing), size)]
    for group in progress.track(groups, "finding the facts") if groups else ():
        drafts = model.drafts_of_seen([prefixes[span] for span in group], request)
        for span, draft in zip(group, drafts, strict=True):
            found[span] = PlainCaptions(draft.action, draft.candidates)
            write_atomically(files[span], _STORED.dump_json(found[span]))
    return found


def _read(file: Path) -> PlainCaptions | None:
    with suppress(OSError, ValidationError):
        return _STORED.validate_json(file.read_bytes())
    return None
