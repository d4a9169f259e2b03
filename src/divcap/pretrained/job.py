"""Encoding videos as a job for the loop over videos."""

from collections.abc import Sequence
from dataclasses import dataclass

from divcap.pretrained.encoders import Encoder
from divcap.storage.streams import FrameFeatures, StreamInfo
from divcap.video import Frames, IsolatedDecoder, Timing
from divcap.video.loop import Job


@dataclass(frozen=True)
class Embedded:
    """A video's features in one stream, with the decoder's warnings and what describes the file."""

    stream: StreamInfo
    features: FrameFeatures
    warnings: tuple[str, ...]
    timing: Timing | None
    pictures_digest: str | None


class EmbeddingJob(Job[str, tuple[Frames, str | None], Embedded]):
    def __init__(self, encoder: Encoder, decoder: IsolatedDecoder) -> None:
        self.encoder = encoder
        self.decoder = decoder

    def prepare(self, video: str) -> list[tuple[Frames, str | None]]:
        return [(self.decoder.sample(video, self.encoder.frame_spec), self.decoder.pictures_digest(video))]

    def finish(self, group: Sequence[tuple[Frames, str | None]]) -> list[Embedded]:
        return [
            Embedded(self.encoder.stream, self.encoder.embed(frames), frames.warnings, frames.timing, digest)
            for frames, digest in group
        ]
