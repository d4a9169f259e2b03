import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from divcap.data import read_annotations
from divcap.text.tokens import tokenize
from divcap.text.treebank import split_chunk

# The corpora hold 310,000 captions, so all of them are checked on request only.
STRIDE = 1 if os.environ.get("DIVCAP_TEST_FULL") else 10

CASES = [
    ("A man's dog.", "a man 's dog"),
    ("She can't, won't and cannot", "she ca n't wo n't and can not"),
    ("they are gonna jump", "they are gon na jump"),
    ("It’s “quoted” — twice…", "it 's quoted twice"),
    ("the kids' toys", "the kids toys"),
    ("a cook (in red) [left] {x}", "a cook -lrb- in red -rrb- -lsb- left -rsb- -lcb- x -rcb-"),
    ("wow! really?! no...", "wow really ?! no"),
    ("a 2-year-old's t-shirt -- torn", "a 2-year-old 's t-shirt torn"),
    ("Dr. Who vs. the U.S. on t.v.", "dr. who vs. the u.s. on t.v."),
    ("room no. 5, no. thanks", "room no. 5 no thanks"),
    ("plan B. The end", "plan b the end"),
    ("$5.50, 1,000 or 80% at 10:30", "$ 5.50 1,000 or 80 % at 10:30"),
    ("R&B or r&b &amp; and/or", "r&b or r & b & and/or"),
    ("rock'n'roll at six o'clock", "rock 'n' roll at six o'clock"),
    ("a cat,a dog;a bird", "a cat a dog a bird"),
    ("an <unk> at a café 😀", "an <unk> at a café"),
    ("see www.example.com or file.mp4", "see www.example.com or file.mp4"),
    ("a ||| b", "a | | | b"),
    ("...", ""),
]


def reference_tokens(captions):
    """What the jar in pycocoevalcap gives. Its wrapper is passed over, as it writes into site-packages."""
    wrapper = pytest.importorskip("pycocoevalcap.tokenizer.ptbtokenizer")
    if not shutil.which("java"):
        pytest.skip("the reference tokeniser needs Java")
    jar = Path(wrapper.__file__).with_name(wrapper.STANFORD_CORENLP_3_4_1_JAR)
    command = ["java", "-cp", jar, "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    text = "\n".join(" ".join(caption.split()) for caption in captions)
    output = subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout.decode()
    lines = output.split("\n")[: len(captions)]
    return [[token for token in line.split() if token not in wrapper.PUNCTUATIONS] for line in lines]


@pytest.mark.parametrize(("caption", "expected"), CASES)
def test_tokens(caption, expected):
    assert tokenize(caption) == expected.split()


def test_the_cases_are_what_the_reference_gives():
    assert reference_tokens([caption for caption, _ in CASES]) == [tokens.split() for _, tokens in CASES]


@pytest.mark.parametrize("corpus", ["msrvtt", "msvd", "vatex"])
def test_agreement_with_the_reference_on_real_captions(real_data, corpus):
    records = read_annotations(real_data / "corpora" / f"{corpus}.jsonl")
    captions = [caption for record in records for caption in record.captions][::STRIDE]
    pairs = zip(captions, reference_tokens(captions), strict=True)
    assert sum(tokenize(caption) != expected for caption, expected in pairs) <= len(captions) / 1000


@pytest.mark.parametrize("gap", ["\n", "\r\n", "\t", "\u2028", "\x85", "\xa0", "\u200b", "\0"])
def test_every_kind_of_gap_separates_words(gap):
    assert tokenize(f"one{gap}two") == ["one", "two"]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text() | st.text("ab'.,-n t|@/:(’\xad\ud800"))
def test_any_text_gives_clean_tokens(text):
    for token in tokenize(text):
        assert token.split() == [token]
        assert token.encode().decode() == token


def test_a_very_long_run_of_symbols_keeps_its_words():
    assert tokenize("a," * 5000) == ["a"] * 5000


PARTS = ["a", "n", "ol", "gonna", "anti", "dr", "www", "x", "90", "s", "'s", "-"]


@settings(derandomize=True, max_examples=400)
@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=4).map("".join))
def test_the_shortcut_for_simple_words_agrees_with_the_rules(chunk):
    assert tokenize(chunk) == [token for token in split_chunk(chunk) if token != "'"]
