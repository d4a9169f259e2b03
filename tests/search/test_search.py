import csv
import json
import math
import re
import zlib
from dataclasses import replace

import numpy as np
import pytest
from pretrained.test_sentences import folder as sentence_model  # noqa: F401
from report.result_files import result, write_results

from divcap.pretrained.sentences import DEFAULT_SENTENCE_MODEL
from divcap.results import Caption, Utterance
from divcap.search import SearchIndex, catalogue, scores, stored


class CountingWords:
    """A sentence's vector counts these words. It notes what it embeds, and can press Ctrl-C."""

    name = "words"

    def __init__(self, words="dog cat beach sofa runs", stop_at=None):
        self.words, self.seen, self.stop_at = words.split(), [], stop_at

    def embed(self, sentences):
        if self.stop_at in sentences:
            raise KeyboardInterrupt
        self.seen += [text for text in sentences if text != stored._PROBE]
        counts = np.array([[text.count(word) for word in self.words] for text in sentences], np.float32)
        return counts / np.linalg.norm(counts, axis=1, keepdims=True)


RESULTS = [
    result("/a.mp4", "cat sofa", "cat"),
    result("/b.mp4", "dog", "dog beach", scene=3, start=61.5, end=64.0),
    result("/c.mp4", "dog", "dog sofa"),
    result("/broken.mp4", error="empty"),
]


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("DIVCAP_CACHE", str(tmp_path / "cache"))
    return write_results(tmp_path / "r.jsonl", RESULTS)


def embedded_on_opening(file, **settings):
    embedder = CountingWords(**settings)
    found = SearchIndex.open(file, embedder)
    seen = list(embedder.seen)
    assert found.search("beach", 1)[0].id == "b"
    return seen


def test_a_clip_is_found_by_a_caption_that_is_not_its_first(file):
    hits = SearchIndex.open(file, CountingWords()).search("dog beach")
    assert [hit.id for hit in hits] == ["b", "c", "a"]
    assert (hits[0].caption, hits[0].scene, hits[0].start, hits[0].end) == ("dog beach", 3, 61.5, 64.0)
    k = scores.SHARPNESS
    assert hits[0].score == pytest.approx(math.log((math.exp(k * 0.5**0.5) + math.exp(k)) / 2) / k, abs=1e-3)


def test_the_index_is_kept_and_follows_the_file_and_the_model(file, monkeypatch):
    assert len(embedded_on_opening(file)) == 5
    with monkeypatch.context() as patch:
        patch.delattr(catalogue.Catalogue, "read")
        assert embedded_on_opening(file) == []
    write_results(file, [result("/d.mp4", "cat runs"), *RESULTS[1:]])
    assert embedded_on_opening(file) == ["cat runs"]
    assert {hit.id for hit in SearchIndex.open(file, CountingWords()).search("cat")} == {"b", "c", "d"}
    assert len(embedded_on_opening(file, words="beach sofa runs dog cat")) == 4


def test_an_interrupted_index_carries_on(file, monkeypatch):
    monkeypatch.setattr(stored, "_TEXTS_PER_STEP", 2)
    with pytest.raises(KeyboardInterrupt):
        SearchIndex.open(file, CountingWords(stop_at="dog sofa"))
    assert embedded_on_opening(file) == ["dog sofa"]


def test_a_damaged_or_unwritable_index_costs_only_time(file, tmp_path, monkeypatch):
    embedded_on_opening(file)
    (kept,) = (tmp_path / "cache" / "search").iterdir()
    kept.write_bytes(kept.read_bytes()[:-9])
    assert len(embedded_on_opening(file)) == 5
    monkeypatch.setenv("DIVCAP_CACHE", str(file))
    assert len(embedded_on_opening(file)) == 5


def test_the_command_prints_times_for_people_and_for_programs(divcap, tmp_path, sentence_model):  # noqa: F811
    scene = result(tmp_path / "b.mp4", "a cat runs", scene=3, start=61.5, end=64.0)
    write_results(tmp_path / "r.jsonl", [result("/a.mp4", "dog"), scene, RESULTS[-1]])
    call = ("search", "a cat runs", "r.jsonl", "--sentence-model", sentence_model)
    run = divcap(*call, "-n", 1)
    assert run.out == "1.00  b.mp4  scene 3, 00:01:01.500 to 00:01:04.000\n      a cat runs\n"
    assert "indexing 2 captions" in run.err and "not searched: 1 (broken)" in run.err
    run = divcap(*call, "--format", "jsonl")
    hits = [json.loads(line) for line in run.out.splitlines()]
    assert [(hit["id"], hit["start"]) for hit in hits] == [
        ("b", 61.5),
        ("a", 0),
    ] and "indexing" not in run.err


@pytest.mark.parametrize(
    ("query", "name", "status", "message"),
    [
        (" ?", "r.jsonl", 2, "has no words"),
        ("dog " * 300, "r.jsonl", 2, "limit of 1,000 characters"),
        ("dog", "absent", 1, "absent: cannot read"),
        ("dog", ".", 1, "cannot read"),
        ("dog", "table.csv", 1, "table.csv, line 1"),
    ],
    ids=["blank", "long", "absent", "folder", "table"],
)
def test_bad_calls_are_refused_before_a_model_is_looked_for(divcap, file, query, name, status, message):
    file.with_name("table.csv").write_text("id,caption\n")
    run = divcap("search", query, name, "--sentence-model", file.parent)
    assert run.status == status and message in run.err


def test_several_files_are_one_library_and_only_near_clips_match(file):
    other = write_results(file.with_name("s.jsonl"), [result("/d.mp4", "runs"), RESULTS[1]])
    found = SearchIndex.open([file, other], CountingWords())
    assert [(hit.id, hit.is_match) for hit in found.search("runs beach", 3, min_score=0.4)] == [
        ("d", True),
        ("b", True),
        ("a", False),
    ]


@pytest.mark.parametrize(
    ("query", "start"), [("beach", 4), ("cat, MIA", 8), ("cat 東京", 12), ("cat mi", None)]
)
def test_a_spoken_word_finds_its_moment(file, query, start):
    texts = {4: "beach", 8: "My cat Mia! " + "sofa " * 9, 12: "cat 東京都" + " sofa" * 9}
    speech = tuple(Utterance(time, time + 2, text) for time, text in texts.items())
    write_results(file, [result("/a.mp4", "dog"), result("/talk.mp4", "runs", end=20.0, speech=speech)])
    hit = SearchIndex.open(file, CountingWords()).search(query)[0]
    assert hit.is_match == (start is not None)
    if start:
        assert (hit.id, hit.start, hit.end, hit.caption) == ("talk", start, start + 2, "runs")
        assert hit.said == texts[start]


def test_matches_go_to_an_editor_and_no_match_is_said(divcap, tmp_path, sentence_model):  # noqa: F811
    import opentimelineio as otio

    timing = {"scene": 3, "start": 2.0, "end": 4.0, "frame_rate": "25", "timecode": "01:00:00:00"}
    write_results(tmp_path / "r.jsonl", [result("/a.mp4", "dog"), result("/b.mp4", "a cat runs", **timing)])
    call = ("r.jsonl", "--sentence-model", sentence_model, "--min-score", "0.999")
    assert divcap("search", "a cat runs", *call, "-o", "hits.otio").status == 0
    (clip,) = otio.adapters.read_from_file("hits.otio").video_tracks()[0]
    assert (clip.name, clip.source_range.start_time.value, clip.duration().value) == ("b.mp4", 90_050, 50)
    run = divcap("search", "runs", *call)
    assert run.status == 0 and "nothing matches" in run.err and "no picture vectors" in run.err
    run = divcap("search", "runs", *call, "-o", "none.edl")
    assert run.status == 1 and "nothing matches" in run.err and not (tmp_path / "none.edl").exists()
    advised = re.search(r"--min-score (\S+) would take", run.err)[1]
    assert divcap("search", "runs", *call, "--min-score", advised).err.count("nothing matches") == 0


def test_hits_are_written_as_a_table_and_only_formats_that_work_are_offered(divcap, tmp_path, sentence_model):  # noqa: F811
    said = (Utterance(2, 3, "=a cat runs"),)
    write_results(tmp_path / "r.jsonl", [result("/a.mp4", "dog", speech=said)])
    call = ("search", "=a cat runs", "r.jsonl", "--sentence-model", sentence_model, "-o")
    assert divcap(*call, "hits.csv").status == 0
    (row,) = csv.DictReader((tmp_path / "hits.csv").read_text().splitlines())
    assert (row["id"], row["start"], row["said"], row["is_match"]) == ("a", "2.0", "'=a cat runs", "True")
    assert "one of text, jsonl, csv, otio, edl, xmp\n" in divcap(*call, "hits.xlsx").err


class Unrelated:
    """Stands in for the default model. It finds no two texts alike, unless both are in another script."""

    name = DEFAULT_SENTENCE_MODEL

    def embed(self, sentences):
        seeds = [zlib.crc32(text.encode()) if max(text) < "\u0370" else 0 for text in sentences]
        return np.array([np.random.default_rng(seed).normal(size=256) / 16 for seed in seeds], np.float32)


@pytest.mark.parametrize(
    ("query", "matches"),
    [
        ("Olga, the grandma", ["b"]),
        ("lisbon trip", ["IMG_7"]),
        ("img 7", ["IMG_7"]),
        ("birthday 2019", ["b"]),
        ("zoë", ["Zoe\u0308 swims"]),
        ("home", []),
        ("guitar", []),
        ("東京", ["c"]),
        ("京都で犬が走る", []),
    ],
)
def test_typed_words_and_names_match_and_other_scripts_match_nothing_else(file, query, matches):
    typed = Caption("Grandma Olga's 90th, with cake", 0.0, extra={"corrected": True})
    lines = [
        result("/home/v/LisbonTrip/IMG_7.mp4", "a man plays the guitar"),
        replace(result("/home/v/birthday2019/b.mp4"), captions=(Caption("a woman", 0.9), typed)),
        result("/home/v/c.mp4", "a street", speech=(Utterance(0, 1, "ここは東京です"),)),
        result("/home/v/Zoe\u0308 swims.mp4", "a pool"),
    ]
    hits = SearchIndex.open(write_results(file, lines), Unrelated()).search(query)
    assert [hit.id for hit in hits if hit.is_match] == matches
    assert "Olga" not in query or hits[0].caption == typed.text


def test_a_caption_counts_by_its_score(file):
    lines = [
        replace(result(f"/{name}.mp4"), captions=(Caption("dog", score), Caption("cat", 0.5)))
        for name, score in [("doubted", 0.1), ("sure", 0.9)]
    ]
    assert SearchIndex.open(write_results(file, lines), CountingWords()).search("dog")[0].id == "sure"
