"""The frames' keys and values, computed once for each clip and cached. They take about 4 MB each."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from divcap.data.locations import fingerprint
from divcap.errors import InputError
from divcap.methods.vlm_slots.model import VlmSlots
from divcap.pretrained.vlm.protocol import Pixels
from divcap.progress import Progress
from divcap.storage.code import code_digest
from divcap.storage.files import cache_folder, write_atomically
from divcap.video import IsolatedDecoder
from divcap.video.loop import End, Job, run_job, tracked

_CODE = ("divcap.pretrained.vlm.smolvlm", "divcap.methods.vlm_slots.frames", "divcap.video.decode.sampling")


@dataclass(frozen=True)
class Span:
    """A picture, or a video from `start` to `end` in seconds."""

    path: Path
    start: float | None = None
    end: float | None = None


class Prefixes:
    """Those of one VLM, at the number and size of frames that `model` reads."""

    def __init__(self, model: VlmSlots) -> None:
        self._model = model
        frames = [model.config.frames, model.config.frame_width, model.config.frame_height]
        settings = [model.vlm.identity, model.vlm.backend.dtype, frames, code_digest(*_CODE)]
        self.folder = cache_folder() / "prefixes" / digest(settings)
        self._files: dict[Span, Path] = {}

    def compute(self, spans: Iterable[Span], progress: Progress) -> set[Span]:
        """Make those that are missing. Returns the spans that can be read, and warns of the others."""
        readable = dict.fromkeys(spans)
        for span in readable:
            self._files[span] = (
                self.folder / f"{digest([fingerprint(span.path), span.start, span.end])}.safetensors"
            )
        missing = [span for span in readable if not self._files[span].exists()]
        if not missing:
            return set(readable)
        with IsolatedDecoder() as decoder:
            events = run_job(_PrefixJob(self._model, decoder), missing)
            for event in tracked(events, "reading frames", len(missing), progress):
                if not isinstance(event, End):
                    write_atomically(self._files[event.video], save({"prefix": event.outcome.cpu()}))
                elif event.error:
                    progress.warn(f"{event.error}; it is left out")
                    del readable[event.video]
        return set(readable)

    def file(self, span: Span) -> Path:
        """Its name covers the video's content and all that shapes the prefix."""
        return self._files[span]

    def __getitem__(self, span: Span) -> Tensor:
        file = self._files[span]
        try:
            return load_file(file)["prefix"].to(self._model.vlm.backend.device)
        except (SafetensorError, OSError) as error:
            file.unlink(missing_ok=True)
            raise InputError(file, "was damaged or deleted; the same command makes it again") from error


class _PrefixJob(Job[Span, Pixels, Tensor]):
    def __init__(self, model: VlmSlots, decoder: IsolatedDecoder) -> None:
        self._model = model
        self._decoder = decoder

    def prepare(self, video: Span) -> list[Pixels]:
        frames = self._decoder.sample(video.path, self._model.frame_spec, video.start, video.end)
        return [frames.pixels]

    def finish(self, group: Sequence[Pixels]) -> list[Tensor]:
        return [self._model.prefix(pixels) for pixels in group]


def digest(parts: Sequence[object]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
