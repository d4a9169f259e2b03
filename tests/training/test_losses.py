from dataclasses import replace
from itertools import permutations
from math import exp, log, sqrt

import pytest
import torch
from networks import small_network, whole_batch

from divcap.training.lesson import sample_columns
from divcap.training.losses import caption_loss, classification_loss, diversity_loss
from divcap.training.matcher import ANCHOR_BONUS, match, matching_costs
from divcap.training.objective import loss_terms, total_loss
from divcap.training.recipe import load_recipe


def test_caption_loss_sums_over_words():
    logits = torch.tensor([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]]).log() + 3
    assert caption_loss(logits, torch.tensor([1, 2])).item() == pytest.approx(-log(0.25) - log(0.8))


def test_classification_loss_is_the_focal_sum():
    logits = torch.tensor([[0.9, 0.2], [0.3, 0.6]]).logit()
    labels = torch.tensor([[1.0, 0.0], [1.0, 0.0]])
    expected = -(0.1**2 * log(0.9) + 0.2**2 * log(0.8) + 0.7**2 * log(0.3) + 0.6**2 * log(0.4))
    assert classification_loss(logits, labels, gamma=2).item() == pytest.approx(expected, rel=1e-5)


def test_diversity_loss_is_minus_the_summed_deviations():
    logits = torch.tensor([[[0.1, 0.5], [0.4, 0.5], [0.7, 0.5]]]).logit()
    assert diversity_loss(logits).item() == pytest.approx(-sqrt(0.06), abs=2e-4)


def test_collapsed_slots_have_finite_gradients():
    logits = torch.zeros(1, 3, 2, requires_grad=True)
    diversity_loss(logits).backward()
    assert logits.grad.isfinite().all()


def test_total_loss_uses_the_papers_weights():
    terms = {
        "caption": torch.tensor(10.0),
        "classification": torch.tensor(3.0),
        "diversity": torch.tensor(-4.0),
    }
    assert total_loss(terms, load_recipe("scg-sp-lstm")).item() == 10 + 3 - 2


def test_reading_a_share_of_the_captions_leaves_the_expected_loss_as_it_was():
    network, recipe, examples = small_network("scg-sp-lstm", dropout=0.0)
    batch = whole_batch(network, examples)
    whole = loss_terms(network.train(), batch, recipe)
    parts = [loss_terms(network, batch, replace(recipe, caption_share=0.3)) for _ in range(100)]
    captions = torch.stack([part["caption"] for part in parts])
    assert captions.std() > 0 and captions.mean().item() == pytest.approx(whole["caption"].item(), rel=0.05)
    assert all(part["classification"] == whole["classification"] for part in parts)


@pytest.mark.parametrize("anchored", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_matcher_agrees_with_brute_force(seed, anchored):
    torch.manual_seed(seed)
    slots, counts = 4, [4, 2, 5]
    logits, labels = torch.randn(3, slots, 6), (torch.rand(3, 5, 6) < 0.4).float()
    anchors = torch.randint(6, (3, slots))

    def cost(video, slot, reference):
        focal = classification_loss(logits[video, slot], labels[video, reference], 2).item()
        return focal - anchored * ANCHOR_BONUS * labels[video, reference, anchors[video, slot]].item()

    matched = match(matching_costs(logits, labels, anchors if anchored else None, 2), counts)
    for video, count in enumerate(counts):
        ours = [(s, r) for v, s, r in torch.stack(matched, 1).tolist() if v == video]
        table = [[cost(video, slot, reference) for reference in range(count)] for slot in range(slots)]
        best = min(
            sum(table[slot][reference] for slot, reference in enumerate(order[:slots]) if reference < count)
            for order in permutations(range(max(slots, count)))
        )
        assert len({s for s, _ in ours}) == len({r for _, r in ours}) == len(ours) == min(slots, count)
        assert sum(table[slot][reference] for slot, reference in ours) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize(
    ("recipe_name", "settings"),
    [
        ("default", {}),
        ("default", {"objects": 3}),
        ("scg-sp-lstm", {"random_queries": 0.5}),
        ("div-bs", {}),
        ("dml", {}),
        ("org-trl", {}),
        ("org-trl", {"graph": "partial"}),
    ],
)
def test_padding_changes_no_loss_term(recipe_name, settings):
    network, recipe, examples = small_network(recipe_name, sampled_words=0, **settings)

    def terms(indices):
        return loss_terms(network, whole_batch(network, examples, indices), recipe)

    together, alone = terms([0, 1, 2]), [terms([index]) for index in range(3)]
    for name, value in together.items():
        assert value.item() == pytest.approx(sum(each[name].item() for each in alone), rel=1e-4)


def test_without_a_classifier_only_the_caption_loss_is_left():
    network, recipe, examples = small_network("scg-sp-lstm", classifier=False)
    assert list(loss_terms(network, whole_batch(network, examples), recipe)) == ["caption"]


def test_random_queries_ignore_the_detected_concepts():
    for share, depends in ((0.5, True), (1.0, False)):
        network, _, examples = small_network("scg-sp-lstm", random_queries=share)
        seen = whole_batch(network, examples).seen
        before = network.encode(seen)
        seen.detections.neg_()
        assert network.encode(seen).equal(before) != depends


def test_only_rebuilding_and_the_codebook_loss_teach_dmls_codebook():
    network, recipe, examples = small_network("dml")
    terms = loss_terms(network, whole_batch(network, examples), recipe)

    def reaches(term, parameter):
        (gradient,) = torch.autograd.grad(terms[term], parameter, retain_graph=True, allow_unused=True)
        return gradient is not None and bool(gradient.any())

    text_encoder, frames = network.text_layers[0].linear1.weight, network.frame_input[0].weight
    assert reaches("rebuilding", text_encoder) and reaches("codebook", network.codebook)
    assert reaches("caption", frames) and not reaches("rebuilding", frames)
    assert not reaches("caption", network.codebook) and not reaches("caption", text_encoder)


def test_sampled_softmax_estimates_the_denominator():
    torch.manual_seed(0)
    logits = torch.randn(2000) - torch.arange(1, 2001).log()
    draws = [sample_columns(2000, torch.tensor([[1500, 7]]), 200) for _ in range(300)]
    assert all(1500 in ids and len(ids) < 400 for ids, _ in draws)
    estimate = sum(exp((logits[ids] - chance.log()).logsumexp(0)) for ids, chance in draws) / len(draws)
    assert estimate == pytest.approx(logits.exp().sum().item(), rel=0.02)
