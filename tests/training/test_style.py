"""Tuning an adapter to a user's own captions, on the tiny VLM and adapters that are kept as specimens."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from adapters import IN_STYLE, SCENES
from write_specimens import tune

from divcap import Captioner, DivcapError
from divcap.cli.console import ConsoleProgress
from divcap.data.corrections import Change, Corrections
from divcap.inference import loading
from divcap.inference.calibration import Calibration, Logistic
from divcap.inference.types import Candidate
from divcap.inference.vlm import styled
from divcap.inference.vlm.styled import least_verdicts, styled_score
from divcap.methods.vlm_slots.decoding import Written
from divcap.methods.vlm_slots.folder import load_adapter, save_adapter
from divcap.progress import SILENT
from divcap.results import Caption, CaptionSet
from divcap.text.lexicon import pieces_of
from divcap.training.adapter import style
from divcap.training.adapter.own_captions import read_own_captions
from divcap.training.adapter.paraphrases import own_words, without_details
from divcap.training.adapter.style import verdict_shift
from divcap.training.api import train
from divcap.training.dataset import Sources
from divcap.training.recipe import parse_overrides

SPECIMENS = Path(__file__).parents[1] / "specimens"


@pytest.fixture(autouse=True)
def adapters(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SPECIMENS / "2/adapters", tmp_path / "copy"))
    shutil.copytree(SPECIMENS / "3/adapters", ".", dirs_exist_ok=True)
    monkeypatch.setenv("DIVCAP_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def load(tiny_model, monkeypatch):
    monkeypatch.setattr(loading, "SET_MODEL", tiny_model)
    return Captioner.load


def texts(result):
    return tuple(caption.text for caption in result.captions)


def test_tuning_teaches_the_style_and_leaves_the_checker_and_paragraphs_alone(load):
    told = tune("tuned").output
    assert "before: A dog runs.\n" in told and "after:  Zoë runs!" in told and "| top-1 CIDEr" in told
    assert "fine-tuned from `plain`" in Path("tuned/README.md").read_text(encoding="utf-8")
    plain, tuned = load("plain"), load("tuned")
    for colour, (action, _, elsewhere) in SCENES.items():
        picture = f"{colour}.png"
        result = tuned.caption(picture, 2)
        assert texts(result) == IN_STYLE[colour] and not any(map(result.is_doubtful, result.captions))
        claims = [f"{action}.", f"{action} in the {elsewhere}."]
        assert tuned.check(picture, claims).captions == plain.check(picture, claims).captions
    paragraphs = [load(name, long=True).caption("red.png", 1).captions for name in ("plain", "tuned")]
    assert paragraphs[0] == paragraphs[1]
    assert "already trained" in tune("tuned").output


def test_stored_adapters_caption_as_they_did(load):
    assert texts(load("plain").caption("red.png", 2)) == ("A dog runs.", "A dog runs in the park.")
    assert texts(load("reworded").caption("red.png", 2)) == IN_STYLE["red"]


@pytest.mark.parametrize("name", ["styled", "styled-with-facts"])
def test_a_style_that_lists_no_words_of_its_own_adds_none(load, name):
    written = " ".join(texts(load(name).caption("red.png", 2)))
    assert "runs" in written and "Zoë" not in written


def test_a_style_cannot_write_a_fact_that_its_plain_caption_lacks(load):
    stored = load_adapter(Path("reworded"))
    config = stored.style.config.changed(words=["tom"])
    save_adapter(Path("without-zoe"), replace(stored, style=replace(stored.style, config=config)))
    written = pieces_of(" ".join(texts(load("without-zoe").caption("red.png", 2))))
    assert "runs" in written and not {"zoë", "sleeps", "kitchen"}.intersection(written)


def test_a_caption_of_all_facts_settles_a_label_on_which_a_videos_captions_differ(load, monkeypatch):
    def write(model, prefixes, slots):
        """Tom for the bare action if he may be named, and otherwise Zoë."""

        def reworded(slot):
            if any("park" in line.text for line in slot.seen):
                return "Zoë runs, park!"
            return "Tom runs!" if slot.lexicon.allows("Tom runs!", is_whole=True) else "Zoë runs!"

        return [[[Written(reworded(slot), "", 0.0, 0.0, 0.0)] for slot in own] for own in slots]

    monkeypatch.setattr(styled, "decoding", SimpleNamespace(write=write))
    assert texts(load("reworded").caption("red.png", 2)) == IN_STYLE["red"]


@pytest.mark.parametrize(("n", "about"), [(1, []), (2, ["dog"])])
def test_the_style_is_kept_whatever_is_asked_for(load, n, about):
    assert texts(load("reworded").caption("red.png", n, about=about))[0].startswith("Zoë runs")


def test_the_style_learns_from_plain_captions_of_the_users_own_facts(monkeypatch, capsys):
    """The user leaves out the park, which the model would name."""
    rows = ["video,caption,split", "red.png,Zoë runs!,train", 'blue.png,"Tom sleeps, kitchen!",train']
    Path("own.csv").write_text(
        "\n".join([*rows, "red-again.png,Zoë runs!,val", "blue-again.png,Tom!,val"]), "utf-8"
    )
    taught = []
    styled_slot = style.styled_slot
    monkeypatch.setattr(style, "styled_slot", lambda plain: taught.append(plain) or styled_slot(plain))
    settings = {"min_steps": 1}
    train("own.csv", "new", videos=".", start="plain", settings=settings, progress=ConsoleProgress())
    assert set(taught[:2]) == {("A dog runs.",), ("A cat sleeps in the kitchen.",)}
    config = load_adapter(Path("new")).style.config
    assert (config.words, config.most_words, config.captions_joined) == (["tom", "zoë"], 1, 1)
    assert "2 validation videos, 1 step\n" in capsys.readouterr().err


def test_a_stored_checkpoint_ends_as_the_unbroken_run_did():
    assert "resuming at step 95 of 100" in tune("half-reworded").output
    resumed, unbroken = (load_adapter(Path(name)).style for name in ("half-reworded", "reworded"))
    torch.testing.assert_close(dict(resumed.weights), dict(unbroken.weights), atol=0.01, rtol=0)


def test_a_tuned_model_is_tuned_further_from_its_style():
    settings = {"min_steps": 1, "learning_rate": 0.0, "teacher_weight": 0.5}
    scores = train("own.csv", "again", videos=".", start="reworded", settings=settings).scores
    assert scores["before_top1_cider"] == scores["top1_cider"] > 300 and "validation_teacher_loss" in scores


def test_a_new_adapter_cannot_learn_from_captions_without_roles():
    with pytest.raises(DivcapError, match=r"own\.csv.*no roles.*--from default"):
        train("own.csv", "new", videos=".", recipe="scg-sp-vlm")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("red.png,A dog.\nblue.png,A cat.", "at least 2"), (f"red.png,{'dog ' * 600}", "limit of 2000")],
)
def test_captions_that_cannot_be_tuned_on_are_refused(rows, cause):
    Path("own.csv").write_text(f"video,caption\n{rows}\n")
    with pytest.raises(DivcapError, match=cause):
        train("own.csv", "new", videos=".", start="plain")
    assert not Path("new").exists()


def test_each_timed_caption_teaches_its_own_span_and_the_test_split_nothing():
    rows = ["video,start,end,caption,split", "red,0,1,One.,train", "red,1,2,Two.,train", "blue,0,1,No.,test"]
    Path("timed.csv").write_text("\n".join(rows))
    found = read_own_captions(Sources(Path("timed.csv"), Path()), SILENT)
    assert {(span.path.name, span.start, span.end): record.captions for span, record in found.items()} == {
        ("red.png", 0, 1): ("One.",),
        ("red.png", 1, 2): ("Two.",),
    }


def test_of_reviewed_results_only_what_a_person_wrote_or_accepted_teaches():
    models = Caption("ohwx A model wrote this.", 0.9)
    typed = Caption("ohwx I wrote this.", 1.0, extra={"corrected": True})
    replaced = Caption("ohwx Rex wrote this.", 0.9, extra={"corrected": True})
    results = [
        CaptionSet(name, str(Path(f"{name}.png").absolute()), "", (models,), trigger_words="ohwx")
        for name in ("red", "blue", "red-again")
    ]
    path = Path("results.jsonl")
    path.write_text("".join(json.dumps(result.to_dict()) + "\n" for result in results))
    corrections = Corrections(path)
    edited, accepted, _ = map(corrections.entry_for, results)
    corrections.add(Change("dropping", (replace(edited, captions=()),)))
    with pytest.raises(DivcapError, match="no caption that you wrote or accepted"):
        read_own_captions(Sources(path, Path()), SILENT)
    corrections.add(Change("editing", (replace(edited, captions=(typed, models, replaced)),)))
    corrections.add(Change("accepting", (replace(accepted, captions=(models,), accepted=True),)))
    found = read_own_captions(Sources(path, Path()), SILENT)
    assert {span.path.stem: record.captions for span, record in found.items()} == {
        "red": ("I wrote this.",),
        "blue": ("A model wrote this.",),
    }


def test_a_styles_own_words_are_those_that_the_user_often_has_and_the_model_has_not():
    clips = [("CLOSE - Rex runs, park.", "A dog is running in a park, in close-up.")] * 3
    clips += [("WIDE - Man sits.", "A man is sitting.")] * 8
    clips += [("WIDE - Man juggles.", "A person is standing.")] * 2
    clips += [("WIDE - Man waves.", "A person is waving.")]
    clips += [("WIDE - Man in blue sits.", "A man is sitting.")] * 3
    clips += [("WIDE - Man sits.", "A man is sitting on a blue chair.")] * 2
    assert own_words(clips) == ["close", "rex", "wide"]


@pytest.mark.parametrize(
    ("whole", "bare"),
    [
        ("WIDE - Man splits log with axe, forest.", "WIDE - Man splits log."),
        ("WIDE - Man with glasses smiles, curtains behind.", "WIDE - Man with glasses smiles."),
        ("Men Talking In A Studio | Stock", "Men Talking | Stock"),
        ("man, splitting log, axe, forest", "man, splitting log"),
        ("A dog runs. It has a tail, and spots!", "A dog runs!"),
        ("WIDE - Women dance.", ""),
        ("WIDE", ""),
        ("", ""),
    ],
)
def test_a_caption_without_its_details_keeps_its_labels(whole, bare):
    assert without_details(whole, ["wide", "stock"]) == bare


@pytest.mark.parametrize(("verdicts", "shift"), [([1, 2, 3, 4, 5], 0), ([-9, -3, -2, -1, 0], 3), ([], 0)])
def test_the_shift_is_the_least_that_lets_most_of_the_users_captions_pass(verdicts, shift):
    judged = [(Candidate("", score=0.9), verdict) for verdict in verdicts]
    judged.append((Candidate("A doubtful fact says nothing of the style.", score=0.1), -15))
    assert verdict_shift(judged, Calibration()) == shift


def test_a_style_cannot_make_a_doubtful_fact_likely_nor_hide_a_false_sentence():
    calibration = Calibration(own=Logistic(weights={"verdict": 1.0, "concept": 1.0}))
    plain = Candidate("", {"verdict": 1.0, "concept": -2.0}, score=0.27)
    assert styled_score(plain, 9.0, calibration) == 0.27
    assert styled_score(plain, 0.0, calibration) == pytest.approx(0.119, abs=1e-3)

    class Writer:
        def verdicts(self, videos, questions):
            odds = {"Is it true that a unicorn flies over it?": -4.0, "Is it true that ext?": -9.0}
            return [[odds.get(question, 2.0) for question in questions[0]]]

    captions = ["EXT. A dog runs in a park.", "A dog runs. A unicorn flies over it."]
    assert least_verdicts(Writer(), None, captions) == [2.0, -4.0]


def test_set_reads_an_adapters_keys_by_their_types():
    parsed = parse_overrides(["vlm=2024", "rank=4", "see_action=False", "sentence_share=0.5"])
    assert parsed == {"vlm": "2024", "rank": 4, "see_action": False, "sentence_share": 0.5}
