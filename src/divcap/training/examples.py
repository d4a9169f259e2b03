"""Training videos as tensors, and batches of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from divcap.models.scg_sp import ScgSp
from divcap.text.vocabulary import END
from divcap.training.stand_ins import FrameNoise

_LONGEST_CAPTION = 40
# Stand-ins get as many frames as real videos have, up to this. More would only cost time.
_MOST_STAND_IN_FRAMES = 3


@dataclass(frozen=True)
class Batch:
    """`frames` (videos, frames, width) are scaled, and `real` is False at their padding.

    `tokens` is (videos, references, steps), padded with END. `lengths` (videos, references) count one closing
    END, and are 0 where a video has no more references. `wordiness` (videos,) is the mean caption length.
    """

    frames: Tensor
    real: Tensor
    tokens: Tensor
    lengths: Tensor
    wordiness: Tensor


class Examples:
    """Videos with frames first, then those that have only captions and a stand-in for their frames."""

    def __init__(
        self,
        model: ScgSp,
        captions: Sequence[Sequence[Sequence[str]]],
        frames: Sequence[Tensor],
        stand_ins: tuple[Tensor, FrameNoise] | None = None,
    ) -> None:
        self._model = model
        self._frames = frames
        self._stand_ins = stand_ins
        self._stand_in_frames = min(_MOST_STAND_IN_FRAMES, round(sum(map(len, frames)) / len(frames)))
        self.paired = len(frames)
        self._tokens: list[Tensor] = []
        for video in captions:
            rows = [model.vocabulary.encode(caption[:_LONGEST_CAPTION]) for caption in video]
            steps = max(map(len, rows)) + 1
            self._tokens.append(torch.tensor([row + [END] * (steps - len(row)) for row in rows]).int())

    def __len__(self) -> int:
        return len(self._tokens)

    def word_counts(self) -> Tensor:
        words = torch.cat([tokens.flatten() for tokens in self._tokens])
        counts = words.bincount(minlength=len(self._model.vocabulary))
        counts[END] = sum(map(len, self._tokens))
        return counts

    def concept_shares(self, indices: Sequence[int]) -> Tensor:
        """(videos, concepts): the share of each video's captions that name each concept."""
        owners, concepts = self._model.concept_of_word.cpu(), len(self._model.concepts)
        shares = []
        for index in indices:
            named = owners[self._tokens[index]].sort(1).values
            first = named.diff(dim=1, prepend=named[:, :1] - 1) > 0
            shares.append(named[first].bincount(minlength=concepts + 1)[:-1] / len(named))
        return torch.stack(shares)

    def frames(self, indices: Sequence[int], *, drop: bool = True) -> tuple[Tensor, Tensor]:
        """Scaled frames and their mask. Stand-ins get fresh noise, and `drop` leaves out random frames."""
        videos = {index: self._frames[index].float() for index in indices if index < self.paired}
        if lone := [index for index in indices if index >= self.paired]:
            assert self._stand_ins is not None
            centres, noise = self._stand_ins
            drawn = noise.draw(len(lone), self._stand_in_frames)
            videos |= zip(lone, centres[torch.tensor(lone) - self.paired, None] + drawn, strict=True)
        ordered = [videos[index] for index in indices]
        frames = pad_sequence(ordered, batch_first=True)
        real = torch.arange(frames.shape[1]) < torch.tensor([len(video) for video in ordered])[:, None]
        if drop:
            luck = torch.rand(real.shape) * real
            real &= (luck > 0.15) | (luck == luck.amax(1, keepdim=True))
        device = self._model.concept_vectors.device
        return self._model.scaler(frames.to(device)), real.to(device)

    def batch(self, indices: Sequence[int], references: int) -> Batch:
        """A video with more than `references` captions gets a random draw of them."""
        frames, real = self.frames(indices)
        videos = [self._tokens[index] for index in indices]
        wordiness = torch.stack([(video != END).sum() / len(video) for video in videos])
        drawn = [video[torch.randperm(len(video))[:references]] for video in videos]
        tokens = torch.full((len(drawn), max(map(len, drawn)), max(video.shape[1] for video in drawn)), END)
        for place, video in zip(tokens, drawn, strict=True):
            place[: len(video), : video.shape[1]] = video
        words = (tokens != END).sum(2)
        lengths = words + (words > 0)
        return Batch(frames, real, *(part.to(frames.device) for part in (tokens, lengths, wordiness)))
