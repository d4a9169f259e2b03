"""Training SCG-SP's slots on a tiny random VLM."""

import json
from itertools import permutations

import numpy as np
import pytest
import torch
from adapters import SCENES, SMALL, write_sets

from divcap import Captioner, DivcapError
from divcap.data.caption_sets import holds_caption_sets, read_caption_sets
from divcap.inference import loading
from divcap.inference.vlm.tuned import TunedWriter
from divcap.methods.vlm_slots import criterion, decoding
from divcap.methods.vlm_slots.config import Config
from divcap.methods.vlm_slots.folder import load_adapter
from divcap.methods.vlm_slots.grammar import Line, Slot, truth_question
from divcap.methods.vlm_slots.model import Adapter, VlmSlots
from divcap.pretrained.kernels import Backend
from divcap.pretrained.vlm.smolvlm import SmolVlm
from divcap.pretrained.vlm.token_tree import TokenTree
from divcap.training import loop
from divcap.training.api import train
from divcap.video import sample_frames


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("DIVCAP_CACHE", str(tmp_path / "cache"))
    write_sets(tmp_path)
    return tmp_path


def train_tiny(data, vlm, name="model", **settings):
    usual = SMALL | {"vlm": str(vlm), "validation_share": 0.0, "sentence_share": 1.0, "restyled_share": 0.0}
    train(data / "sets.jsonl", data / name, videos=data, recipe="scg-sp-vlm", settings=usual | settings)
    return data / name


def random_slots(folder, precision):
    vlm = SmolVlm(folder, Backend.choose("cpu", precision))
    torch.manual_seed(0)
    model = VlmSlots(vlm, Adapter(vlm.shape, 4), Config(**SMALL))
    for parameter in model.adapter.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model, [
        model.vlm.prefix(noise)
        for noise in np.random.default_rng(0).integers(0, 256, (3, 1, 32, 32, 3), np.uint8)
    ]


@pytest.mark.parametrize("seed", [0, 1])
def test_the_adapter_learns_to_write_to_keep_silent_and_to_check(
    data, tiny_vlm, tiny_model, monkeypatch, seed
):
    monkeypatch.setattr(loading, "SET_MODEL", tiny_model)
    captioner = Captioner.load(
        train_tiny(data, tiny_vlm, min_steps=200, learning_rate=0.02, seed=seed), min_score=0
    )
    for colour, (action, place, elsewhere) in SCENES.items():
        first, second = captioner.caption(data / f"{colour}.png", 2).captions
        assert (first.text, second.text) == (f"{action}.", f"{action} in the {place}.")
        assert [concept.name for concept in second.slot_concepts] == [place]
        true, false = captioner.check(
            data / f"{colour}.png", [second.text, f"{action} in the {elsewhere}."]
        ).captions
        assert false.score < 0.5 < true.score


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(("complete", "vague"), list(permutations(["A dog runs.", "A dog sleeps."])))
def test_judged_captions_teach_the_slots_to_be_complete_and_the_checker_what_is_true(
    data, tiny_vlm, complete, vague, seed
):
    marks = {
        complete: {"true": True, "vague": False},
        vague: {"true": True, "vague": True},
        "A cat sleeps.": {"true": False},
    }
    captions = [{"role": "action", "text": text} | mark for text, mark in marks.items()]
    picture = f"{next(iter(SCENES))}.png"
    (data / "sets.jsonl").write_text(json.dumps({"video": picture, "captions": captions, "complete": False}))
    stored = load_adapter(train_tiny(data, tiny_vlm, min_steps=80, learning_rate=0.02, seed=seed))
    model = stored.on(SmolVlm(tiny_vlm, Backend.choose("cpu")))
    prefix = model.prefix(sample_frames(data / picture, model.frame_spec).pixels)
    (((written,),),) = decoding.write(model, [prefix], [[Slot("action")]])
    assert written.text == complete
    (verdicts,) = TunedWriter(model).verdicts([prefix], [list(map(truth_question, marks))])
    assert [verdict > 0 for verdict in verdicts] == [True, True, False]


def test_a_fact_that_was_judged_filler_teaches_its_slot_silence(data, tiny_vlm):
    captions = [
        {"role": "action", "text": "A dog runs."},
        {"role": "place", "phrase": "park", "text": "A dog runs in the park.", "true": True},
        {"role": "manner", "phrase": "on foot", "text": "A dog runs on foot.", "true": True, "vague": True},
    ]
    (data / "sets.jsonl").write_text(
        json.dumps({"video": "red.png", "captions": captions, "complete": False})
    )
    stored = load_adapter(train_tiny(data, tiny_vlm, min_steps=60, learning_rate=0.02, batch_size=1))
    model = stored.on(SmolVlm(tiny_vlm, Backend.choose("cpu")))
    tree = TokenTree(model.prefix(sample_frames(data / "red.png", model.frame_spec).pixels))
    ends = [
        tree.add(model.opening(Slot(role, (Line("action", "A dog runs."),)))) for role in ("place", "manner")
    ]
    model.run([tree])
    place, manner = model.next_token(torch.stack([tree.states[end] for end in ends]))[:, model.end].exp()
    assert place < 0.2 < 0.5 < manner


def test_a_resumed_run_ends_as_an_unbroken_one(data, tiny_vlm, monkeypatch):
    whole = train_tiny(data, tiny_vlm, "whole", min_steps=6)
    take_step = loop.take_step

    def step_until_killed(learner, step):
        if step == 4:
            raise KeyboardInterrupt
        return take_step(learner, step)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "take_step", step_until_killed)
        patch.setattr(loop, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
        train_tiny(data, tiny_vlm, min_steps=6)
    with pytest.raises(DivcapError, match="another min_steps"):
        train_tiny(data, tiny_vlm, min_steps=7)
    resumed = train_tiny(data, tiny_vlm, min_steps=6)
    assert (resumed / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("auto", 0.3)])
def test_writing_token_by_token_gives_the_training_paths_log_probabilities(tiny_vlm, precision, tolerance):
    model, (prefix, *_) = random_slots(tiny_vlm, precision)
    slot = Slot("place", (Line("action", "A dog runs."),))
    tokens = model.words("park | A dog runs in the park.")
    trained, _ = criterion._predict(
        model, prefix, [criterion._Target("caption", model.opening(slot), tokens)], []
    )
    assert trained.requires_grad
    search = decoding._Search(model, decoding.TokenTree(prefix), slot, "")
    node = search.open_beams()[0].node
    with torch.inference_mode():
        for token, expected in zip(tokens, trained, strict=True):
            model.run([search.tree])
            found = model.next_token(search.tree.states[node][None])[0]
            torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)
            node = search.tree.add([token], node)


def test_gradients_through_int8_point_the_way_of_exact_ones(tiny_vlm):
    if Backend.choose("cpu").precision != "int8":
        pytest.skip("this processor has no int8 kernels")
    gradients = []
    for precision in ("float32", "int8"):
        model, (prefix, *_) = random_slots(tiny_vlm, precision)
        target = criterion._Target("caption", model.opening(Slot("action")), model.words("A dog runs."))
        criterion._predict(model, prefix, [target], [])[0][:, 7].sum().backward()
        gradients.append(
            torch.cat([parameter.grad.flatten() for parameter in model.adapter.lora.parameters()])
        )
    assert torch.cosine_similarity(*gradients, dim=0) > 0.95


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_sets_as_windows_saves_them_keep_their_roles(data, encoding):
    clean = data / "sets.jsonl"
    (saved := data / "saved.jsonl").write_text("\n" + clean.read_text(), encoding=encoding, newline="\r\n")
    assert holds_caption_sets(saved) and read_caption_sets(saved) == read_caption_sets(clean)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"video": "a", "captions": [{"role": "mood", "text": "x"}]}', r"line 2.*captions\.0\.role"),
        ('{"video": "a", "captions": [', "line 2.*Invalid JSON"),
    ],
)
def test_a_bad_set_is_named_by_its_line(data, line, cause):
    good = (data / "sets.jsonl").read_text().splitlines()[0]
    (data / "sets.jsonl").write_text(f"{good}\r\n{line}\r\n", encoding="utf-8-sig")
    with pytest.raises(DivcapError, match=cause):
        read_caption_sets(data / "sets.jsonl")
