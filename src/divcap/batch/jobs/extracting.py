"""Extracting one stream of features, with an encoder that is loaded where the job runs."""

from dataclasses import replace

from divcap.batch.workers import BatchJob, Setup, decoder_starting
from divcap.pretrained.encoders import EncoderChoice
from divcap.pretrained.job import Embedded, EmbeddingJob
from divcap.storage.streams import StreamInfo
from divcap.video import Frames


class Extracting(EmbeddingJob, BatchJob[StreamInfo, str, tuple[Frames, str | None], Embedded]):
    """The encoder's name is taken from `setup`, where a cluster has made it absolute."""

    def __init__(self, setup: Setup, choice: EncoderChoice) -> None:
        with decoder_starting(setup) as decoder:
            choice = replace(choice, name=setup.encoder or choice.name)
            super().__init__(choice.load(setup.device, setup.precision), decoder)

    def identity(self) -> StreamInfo:
        return self.encoder.stream

    def close(self) -> None:
        self.decoder.close()
