"""The LSTM captioning head (eq. 1): p(w_t) = softmax(LSTM([encoding, Emb(w_t-1)]))."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence

from divcap.models.config import ModelConfig
from divcap.text.vocabulary import END


@dataclass(frozen=True)
class Words:
    """Words to score: `vectors` (words, word width), `bias` (words,) and `lift` (videos, words).

    `lift` is the log of how much likelier the detector finds a word's concept in this video than in any.
    """

    vectors: Tensor
    bias: Tensor
    lift: Tensor


class LstmHead(nn.Module):
    """logit_w = output · vector_w + bias_w + trust · lift_w, with `output` and `trust` from the LSTM's state.

    Input and output share their word vectors.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        # The input matrix is split in two, so that the encoding's part is computed once and not per word.
        self.from_encoding = nn.Linear(width, 4 * width)
        self.from_word = nn.Linear(config.word_width, 4 * width, bias=False)
        self.from_state = nn.Linear(width, 4 * width, bias=False)
        self.output = nn.Linear(width, config.word_width)
        self.trust = nn.Linear(width, 1)
        self.dropout = nn.Dropout(config.dropout)

    def start(self, encodings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(rows, width) to the state before the first word: hidden, cell, and the encoding's gate inputs."""
        blank = torch.zeros_like(encodings)
        return blank, blank, self.from_encoding(encodings)

    def advance(self, gate_inputs: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        gates = gate_inputs + self.from_state(hidden)
        keep, write, show, content = gates.chunk(4, 1)
        cell = keep.sigmoid() * cell + write.sigmoid() * content.tanh()
        return show.sigmoid() * cell.tanh(), cell

    def logits(self, hidden: Tensor, videos: Tensor, words: Words) -> Tensor:
        """(rows, words) for states (rows, width), each of which belongs to the video `videos[row]`."""
        output = self.output(hidden)
        # Trust goes in its video's column, so that one product serves for both terms.
        trust = self.trust(hidden).sigmoid() * functional.one_hot(videos, len(words.lift))
        weights = torch.cat([words.vectors, words.lift.T], 1)
        return functional.linear(torch.cat([output, trust.to(output.dtype)], 1), weights, words.bias)

    def read(
        self, encodings: Tensor, tokens: Tensor, lengths: Tensor, vectors: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Run over known captions. `tokens` is (captions, steps), and `lengths` count the closing END.

        Returns, for every real token, the state that predicts it (tokens, width), the token, and its
        caption. Padding is never computed.
        """
        previous = functional.pad(tokens[:, :-1], (1, 0), value=END)
        captions = torch.arange(len(tokens), device=tokens.device)[:, None].expand_as(tokens)
        table = torch.stack([previous, tokens, captions], -1)
        packed = pack_padded_sequence(table, lengths.cpu(), batch_first=True, enforce_sorted=False)
        previous, targets, captions = packed.data.unbind(1)
        hidden, cell, constant = self.start(encodings[packed.sorted_indices])
        states = []
        # A batch has about four tokens for each distinct word.
        distinct, places = previous.unique(return_inverse=True)
        inputs = functional.embedding(places, self.from_word(functional.embedding(distinct, vectors)))
        for step in inputs.split(packed.batch_sizes.tolist()):
            alive = len(step)
            hidden, cell = self.advance(step + constant[:alive], hidden[:alive], cell[:alive])
            states.append(hidden)
        return self.dropout(torch.cat(states)), targets, captions
