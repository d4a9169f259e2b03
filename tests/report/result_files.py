"""Results files written by hand."""

from pathlib import PureWindowsPath

from divcap import Caption, CaptionSet, Concept
from divcap.export import render
from divcap.results import Utterance


def result(path, *texts, score=0.5, concepts=(), **facts):
    """`concepts` maps names to probabilities, and every caption has them all."""
    named = tuple(Concept(*pair) for pair in dict(concepts).items())
    captions = tuple(Caption(text, score, named) for text in texts)
    facts = {"signature": "test", "start": 0.0, "end": 1.0} | facts
    return CaptionSet(PureWindowsPath(path).stem, str(path), captions=captions, concepts=named, **facts)


def write_results(path, results):
    path.write_bytes(render(results, "jsonl"))
    return path


def searchable_results():
    """For `SEARCHES`, which the report and the review page must both answer."""
    return [
        result("/footage/one.mp4", "A dog is driving a red car.", "Two men watch."),
        result("/footage/two.mp4", "Dogs catch a ball near buildings.", "柴犬が走る"),
        result("/footage/three.mp4", "A cat, close-up.", concepts={"dog": 0.05}),
        result(
            "/footage/vacation.mp4", "A beach with leaves.", speech=(Utterance(0, 1, "We are driving here"),)
        ),
    ]


SEARCHES = {
    "dogs": ["one.mp4", "two.mp4"],
    "cat": ["three.mp4"],
    "Dog": ["one.mp4", "two.mp4"],
    "drives": ["one.mp4", "vacation.mp4"],
    "man, cars": ["one.mp4"],
    "building": ["two.mp4"],
    "close-up": ["three.mp4"],
    "犬": ["two.mp4"],
    "vaca beaches": ["vacation.mp4"],
    "leaf": ["vacation.mp4"],
    "zebra (": [],
}
