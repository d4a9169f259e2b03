"""What loudness alone tells of a stretch of sound."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]

# About -66 dB below full scale. Whisper scales its input, and hears words in the faintest hiss.
_SILENCE = 5e-4
# Syllables make the energy of tenths of a second differ by more than this factor. Hum and hiss do not.
_LEAST_VARIATION = 1.4
# A channel whose correlation with the mix is above this has nothing of its own.
_SAME_SOUND = 0.9
_PAUSE_SECONDS = 0.3


@dataclass(frozen=True, eq=False)
class Waveform:
    """Mono `samples` at `rate` a second. `start` is the time of the first, on the clock of all times."""

    samples: Samples
    rate: int
    start: float = 0.0

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    @property
    def end(self) -> float:
        return self.start + self.seconds

    @property
    def may_hold_speech(self) -> bool:
        """False for silence, and for a second or more of steady noise."""
        if not len(self.samples) or self.samples.std() <= _SILENCE:
            return False
        if self.seconds < 1:
            return True
        # The difference takes out rumble, whose slow swings would pass for syllables.
        energy = np.square(np.diff(self.samples))
        tenth = self.rate // 10
        levels = energy[: len(energy) // tenth * tenth].reshape(-1, tenth).mean(axis=1)
        return bool(levels.max() > _LEAST_VARIATION * levels.min())

    def between(self, start: float, end: float) -> "Waveform":
        first, last = (max(round((time - self.start) * self.rate), 0) for time in (start, end))
        return Waveform(self.samples[first:last], self.rate, self.start + first / self.rate)

    def phrases(self, longest: float) -> Iterator["Waveform"]:
        """Parts of at most `longest` seconds, split at the quietest moments, without the silent ones."""
        if self.seconds <= longest:
            if self.may_hold_speech:
                yield self
            return
        inner = self.between(self.start + longest / 5, self.end - longest / 5)
        energy = np.cumsum(np.square(inner.samples, dtype=np.float64))
        pause = round(_PAUSE_SECONDS * self.rate)
        cut = inner.start + int((energy[pause:] - energy[:-pause]).argmin()) / self.rate + _PAUSE_SECONDS / 2
        yield from self.between(self.start, cut).phrases(longest)
        yield from self.between(cut, self.end).phrases(longest)


def mix_and_channels(sound: Samples, rate: int) -> Iterator[Waveform]:
    """The mean of (channels, samples), then each channel unlike those before it, if they may hold speech."""
    given: list[Samples] = []
    for samples in (sound.mean(axis=0), *sound):
        mono = Waveform(samples, rate)
        if mono.may_hold_speech and all(abs(np.corrcoef(samples, old)[0, 1]) < _SAME_SOUND for old in given):
            given.append(samples)
            yield mono
