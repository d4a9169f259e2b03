"""A captioner that costs nothing, and batches of plain colours for it."""

import threading
from dataclasses import replace

import numpy as np
from clips import write_video
from report.result_files import write_results

from divcap import Caption, CaptionSet, Concept
from divcap.data import read_results
from divcap.data.locations import fingerprint
from divcap.video import FrameSpec

COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}
VERBS = ("waits", "shines", "fades", "glows", "stays", "hums", "rests")


def sentences(colour, count=5, topic=""):
    return [f"A {colour} wall {verb}{topic and ' by a '}{topic}." for verb in VERBS[:count]]


class ColourCaptioner:
    """Names the frames' colour. It finds anything but an elephant, and waits while `may_answer` is clear."""

    frame_spec = FrameSpec(2, 16, 16)

    def __init__(self):
        self.name = "colours"
        self.is_asked = threading.Event()
        self.may_answer = threading.Event()
        self.may_answer.set()

    def signature(self, n=5, about=()):
        return f"model:{self.name}|n:{n}"

    videos_at_once = 1

    def caption_frames_batch(self, batch, n=5, *, about=(), paths=()):
        pairs = zip(batch, paths, strict=True)
        return [self.caption_frames(frames, n, about=about, path=path) for frames, path in pairs]

    def caption_frames(self, frames, n=5, *, about=(), path=None):
        self.is_asked.set()
        assert self.may_answer.wait(60)
        colour = list(COLOURS)[frames.pixels[0].mean(axis=(0, 1)).argmax()]
        concepts = (Concept("wall", 0.9), Concept(colour, 0.8))
        texts = sentences(colour, n, " ".join(word for word in about if word != "elephant"))
        captions = tuple(Caption(text, 0.9 - rank / 20, concepts) for rank, text in enumerate(texts))
        warnings = frames.warnings + ("'elephant' was not found in the video",) * ("elephant" in about)
        times = (None, frames.start, frames.end)
        return CaptionSet("", None, self.signature(n), captions, concepts, *times, warnings, frame_rate="25")


def write_colours(path, *colours, seed=0):
    """Two seconds of each colour, in a codec for browsers unless the name asks for another."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pictures = [
        np.full((32, 48 + 2 * seed, 3), COLOURS[name], np.uint8) for name in colours for _ in range(8)
    ]
    codec = {".webm": "libvpx", ".avi": "mpeg4", ".mp4": "libx264"}[path.suffix]
    return write_video(path, pictures, fps=4, codec=codec)


def result_for(video, colour, count=5, **facts):
    captions = tuple(Caption(text, 0.9, (Concept("wall", 0.9),)) for text in sentences(colour, count))
    result = CaptionSet(video.stem, str(video), "model:colours", captions, start=0.0, end=2.0)
    return replace(result, fingerprint=fingerprint(video), **facts)


def write_batch(folder, count):
    """`count` red clips in `folder/videos`, and their results beside that."""
    videos = [write_colours(folder / "videos" / f"clip{n:02}.webm", "red", seed=n) for n in range(count)]
    return write_results(folder / "results.jsonl", [result_for(video, "red") for video in videos])


def texts_in(file):
    """Each result's captions, as corrected."""
    return [[caption.text for caption in result.captions] for result in read_results(file)]
