"""Results files written by hand."""

from pathlib import PureWindowsPath

from divcap import Caption, CaptionSet, Concept
from divcap.export import render


def result(path, *texts, score=0.5, concepts=(), **facts):
    """`concepts` maps names to probabilities, and every caption has them all."""
    named = tuple(Concept(*pair) for pair in dict(concepts).items())
    captions = tuple(Caption(text, score, named) for text in texts)
    facts = {"signature": "test", "start": 0.0, "end": 1.0} | facts
    return CaptionSet(PureWindowsPath(path).stem, str(path), captions=captions, concepts=named, **facts)


def write_results(path, results):
    path.write_bytes(render(results, "jsonl"))
    return path
