"""What is said in a video file, on whichever of its sound tracks."""

import base64
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import chain

import numpy as np

from divcap.errors import VideoError
from divcap.pretrained.speech.transcriber import Transcriber
from divcap.pretrained.speech.whisper import Whisper
from divcap.results import Utterance
from divcap.video import IsolatedDecoder

_JOBS = "divcap.video.decode.sound"
# Two microphones in one room give texts with at least this share of their letters in common.
_SAME_WORDS = 0.6


@dataclass(frozen=True)
class Transcript:
    utterances: tuple[Utterance, ...]
    warnings: tuple[str, ...]


class Listener:
    """Transcribes every sound track or, given its number from 1, one `track`.

    `setting` is its part of a result's signature.
    """

    def __init__(
        self, model: str, device: str, language: str | None = None, track: int | None = None
    ) -> None:
        whisper = Whisper(model, device)
        self._rate = whisper.rate
        self._transcriber = Transcriber(whisper, language)
        self._track = track
        self.setting = f"|speech:{whisper.fingerprint[:12]}"
        if language:
            self.setting += f",{self._transcriber.language}"
        if track:
            self.setting += f",track{track}"

    def listen(self, decoder: IsolatedDecoder, path: str) -> Transcript:
        """If the sound breaks off, what was heard until then comes with a warning."""
        heard: list[Utterance] = []
        warnings = []
        try:
            tracks = list(decoder.run(f"{_JOBS}:track_numbers", path))
            if self._track in tracks:
                tracks = [self._track]
            elif self._track:
                warnings.append(f"not transcribed: there is no sound track {self._track}, of {len(tracks)}")
                tracks = []
            for track in tracks:
                earlier = list(heard)
                heard.extend(said for said in self._on_track(decoder, path, track) if _is_new(said, earlier))
        except VideoError as error:
            warnings.append(f"not all of the sound was transcribed: {error.cause}")
        return Transcript(tuple(sorted(heard, key=lambda said: said.start)), tuple(warnings))

    def _on_track(self, decoder: IsolatedDecoder, path: str, track: int) -> Iterator[Utterance]:
        with closing(decoder.run(f"{_JOBS}:pieces", path, rate=self._rate, track=track)) as job:
            if first := next(job, None):
                pieces = (
                    np.frombuffer(base64.b64decode(data), np.float32).reshape(channels, -1)
                    for _, channels, data in chain([first], job)
                )
                yield from self._transcriber.transcribe(pieces, first[0])


def _is_new(said: Utterance, earlier: list[Utterance]) -> bool:
    """False for a dub or a second microphone's copy of what an `earlier` track has at that time."""
    meanwhile = [other for other in earlier if other.start < said.end and said.start < other.end]
    if any(other.language != said.language for other in meanwhile):
        return False
    theirs = " ".join(other.text for other in meanwhile).casefold()
    blocks = SequenceMatcher(None, said.text.casefold(), theirs, autojunk=False).get_matching_blocks()
    # Any two sentences share single letters.
    return sum(block.size for block in blocks if block.size > 2) < _SAME_WORDS * len(said.text)
