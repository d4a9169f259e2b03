from collections import Counter
from itertools import product

import pytest
import torch
from networks import FRAME_WIDTH, small_network

from divcap.models.beam import beam_search
from divcap.models.generation import Generation, WordRules
from divcap.models.sampling import sample
from divcap.text.function_words import CANNOT_END, FUNCTION_WORDS
from divcap.text.vocabulary import END, UNKNOWN

WORDS, LONGEST, SLOTS = 4, 3, 3


def toy_model(seed):
    """Each slot has its own table of p(word | the two words before), and `step` reads it."""
    shape = (SLOTS, WORDS, WORDS, WORDS)
    table = (2 * torch.randn(shape, generator=torch.Generator().manual_seed(seed))).log_softmax(-1)

    def step(previous, state):
        slot, before = state
        return table[slot, before, previous], (slot, previous)

    def log_probability(slot, words):
        path = [END, END, *words, END]
        return sum(table[slot, *path[i : i + 3]].item() for i in range(len(words) + 1))

    return step, (torch.arange(SLOTS), torch.full((SLOTS,), END)), log_probability


@pytest.mark.parametrize("seed", range(10))
def test_a_wide_beam_finds_what_exhaustive_search_finds(seed):
    step, start, log_probability = toy_model(seed)
    sentences = [words for n in range(LONGEST + 1) for words in product(range(1, WORDS), repeat=n)]
    for slot, found in enumerate(beam_search(step, start, 200, LONGEST)):
        ranked = sorted(sentences, key=lambda words: -log_probability(slot, words))
        assert [h.words for h in found] == ranked
        assert [h.log_probability for h in found] == pytest.approx(
            [log_probability(slot, words) for words in ranked], abs=1e-4
        )


@pytest.mark.parametrize("seed", range(10))
def test_slots_do_not_affect_each_other(seed):
    step, start, _ = toy_model(seed)
    alone = [beam_search(step, tuple(part[[slot]] for part in start), 2, 6)[0] for slot in range(SLOTS)]
    assert beam_search(step, start, 2, 6) == alone


def test_samples_follow_the_model():
    step, _, log_probability = toy_model(1)
    count = 4000
    drawn = Counter(sample(step, (torch.zeros(count, dtype=torch.int64),) * 2, 8, temperature=1))
    for words, times in drawn.most_common(4):
        assert times / count == pytest.approx(torch.tensor(log_probability(0, words)).exp().item(), abs=0.03)


@torch.inference_mode()
def generate(seed, about=()):
    network, _, _ = small_network(seed=seed, max_words=8)
    network.word_bias[END], network.word_bias[UNKNOWN] = 1.0, 2.0
    frames = torch.randn(1, 3, FRAME_WIDTH)
    detections = network.detect(frames, torch.ones(1, 3, dtype=torch.bool))
    asked = [network.concepts.names.index(name) for name in about]
    generation = Generation(network, WordRules(network), frames[0], detections[0], asked)
    return network, frames, detections, generation.candidates(3), generation.samples(5)


@pytest.mark.parametrize("seed", range(5))
def test_even_a_random_network_writes_no_unknown_word_stutter_or_stump(seed):
    network, _, _, candidates, samples = generate(seed)
    assert candidates and samples
    for ids in [candidate.words for candidate in candidates] + samples:
        words = [network.vocabulary.words[index] for index in ids]
        families = [network.concepts.of_word.get(word, word) for word in words if word not in FUNCTION_WORDS]
        assert UNKNOWN not in ids and words[-1] not in CANNOT_END
        assert len(set(families)) == len(families)


@pytest.mark.parametrize("seed", range(3))
def test_every_steered_candidate_names_what_was_asked_for(seed):
    network, _, _, candidates, _ = generate(seed, about=["cat", "ball"])
    assert candidates
    for candidate in candidates:
        named = network.concepts.find(network.vocabulary.words[index] for index in candidate.words)
        assert {"cat", "ball"} <= {network.concepts.names[index] for index in named}


@torch.inference_mode()
def test_search_scores_sentences_as_training_does():
    network, frames, detections, candidates, _ = generate(0)
    wordiness = torch.tensor([network.config.caption_length])
    encodings, _ = network.encode(frames, torch.ones(1, 3, dtype=torch.bool), detections, wordiness)
    words = network.words(torch.arange(len(network.vocabulary)), detections)
    for candidate in candidates:
        tokens = torch.tensor([[*candidate.words, END]])
        length = torch.tensor([tokens.shape[1]])
        states, targets, rows = network.head.read(encodings[:, candidate.slot], tokens, length, words.vectors)
        scores = network.head.logits(states, rows, words).log_softmax(1)
        assert scores.gather(1, targets[:, None]).sum().item() == pytest.approx(
            candidate.log_probability, abs=1e-3
        )
