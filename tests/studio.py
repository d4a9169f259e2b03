"""divcap as a person uses it, but quick: a stand-in model, remembered decoding, and runs that can be killed.

It keeps to the command line and to what the review page calls, so that it can drive an earlier release too.
"""

import errno
import hashlib
import io
import json
import os
import sys
import traceback
import warnings
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from copy import deepcopy
from dataclasses import replace
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import typer
from clips import write_video
from footage import textured

from divcap import Caption, CaptionSet
from divcap.batch.workers import Setup
from divcap.cli import app
from divcap.data import read_results
from divcap.data.corrections import Change, Corrections
from divcap.errors import DivcapError, UsageError, VideoError
from divcap.video import FrameSpec, IsolatedDecoder
from divcap.video.scenes.splitting import SplitProgress

SUBJECTS = range(1, 7)
KILLED = 137
_WRITES = {"os.rename", "os.remove", "os.truncate", "os.mkdir", "os.chmod", "sqlite3.connect", "captioning"}


@cache
def _frames(subject):
    return [frame[::2, ::2] for frame in textured(subject, 40)[::2]]


@cache
def footage(subject):
    """A two-second MP4 of one shot."""
    with TemporaryDirectory() as folder:
        return write_video(Path(folder, "a.mp4"), _frames(subject)).read_bytes()


class StandIn:
    """Tells the subjects apart by their colour. Its captions are such as "subject 3 take 0"."""

    frame_spec = FrameSpec(2, 16, 16)
    videos_at_once = 2

    def __init__(self):
        self.seen, self.scores = [], {}
        self._colours = {subject: _hue(np.array(_frames(subject))) for subject in SUBJECTS}

    def signature(self, n, about=()):
        return f"stand-in|n:{n}"

    def caption_frames(self, frames, n, *, about=(), path=None):
        sys.audit("captioning")
        self.seen.append(path.name)
        subject = min(SUBJECTS, key=lambda each: np.abs(self._colours[each] - _hue(frames.pixels)).sum())
        captions = [Caption(f"subject {subject} take {n}", self.scores.get(subject, 0.9)) for n in range(n)]
        result = CaptionSet(path.stem, str(path), self.signature(n), tuple(captions))
        return replace(
            result, start=frames.start, end=frames.end, **{"min_score": 0.8} if self.scores else {}
        )

    def caption_frames_batch(self, batch, n, *, about, paths):
        return [self.caption_frames(frames, n, path=path) for frames, path in zip(batch, paths, strict=True)]

    def check_signature(self):
        return "stand-in|check"

    def check_frames(self, frames, texts):
        self.seen += texts
        return CaptionSet("", None, self.check_signature(), tuple(Caption(text, 0.5) for text in texts))


def _hue(pixels):
    colour = pixels.reshape(-1, 3).mean(0)
    return colour - colour.mean()


_decoded = {}


def _decode(decoder, job, path, **settings):
    """`IsolatedDecoder.run` in this process, once for each content and request."""
    settings = json.loads(json.dumps(settings))
    files = [Path(clip[2]) for clip in settings.get("clips", ())]
    request = settings | {"clips": [[*clip[:2], *clip[3:]] for clip in settings.get("clips", ())]}
    content = Path(path).read_bytes() if Path(path).is_file() else b"absent"
    key = job, hashlib.sha256(content).digest(), json.dumps(request)
    if key not in _decoded:
        items = list(resolve_name(job)(str(path), SplitProgress(), **settings))
        _decoded[key] = [file.read_bytes() for file in files] or items
    for file, clip in zip(files, _decoded[key], strict=False):
        file.write_bytes(clip)
    yield from map(str, files) if files else deepcopy(_decoded[key])


def _decode_or_fail(decoder, job, path, **settings):
    try:
        yield from _decode(decoder, job, path, **settings)
    except OSError as error:
        raise VideoError(path, error.strerror) from error


def _nothing(*_):
    pass


def decode_in_this_process():
    """A patch that spares each command the start of a decoder's process."""
    return mock.patch.multiple(IsolatedDecoder, _start=_nothing, close=_nothing, run=_decode_or_fail)


class Studio(ExitStack):
    """A scratch folder, which is the current one until this is closed."""

    def __init__(self):
        super().__init__()
        self.root = Path(self.enter_context(TemporaryDirectory())).resolve()
        self.model = StandIn()
        self.callback(os.chdir, Path.cwd())
        os.chdir(self.root)
        for patch in (
            mock.patch.dict(os.environ, DIVCAP_CACHE=str(self.root / ".cache")),
            mock.patch.object(Setup, "captioner", lambda *_, **__: self.model),
            decode_in_this_process(),
            mock.patch("os.fsync", _nothing),
        ):
            self.enter_context(patch)

    def add(self, path, subject):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(footage(subject))

    def run(self, command):
        """The status and the output of `divcap COMMAND`."""
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            try:
                status = _command().main(command.split(), "divcap", standalone_mode=False) or 0
            except DivcapError as error:
                err.write(f"error: {error}\n")
                status = 2 if isinstance(error, UsageError) else 1
        out.flush()
        return SimpleNamespace(status=status, out=out.buffer.getvalue().decode(), err=err.getvalue())

    def stop(self, command, write, *, disk_full=False):
        """Run it in a copy of this process, which dies at its write of this number, or can write no more.

        Returns the status, which is the usual one if the command makes fewer writes.
        """
        if not hasattr(os, "fork"):
            pytest.skip("this system cannot fork")
        with warnings.catch_warnings(action="ignore"):  # Of forking beside idle threads.
            child = os.fork()
        if child:
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        writes = 0

        def count(event, arguments):
            nonlocal writes
            opens_to_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if not (opens_to_write or event in _WRITES) or (writes := writes + 1) <= write:
                return
            if not disk_full:
                os._exit(KILLED)
            if opens_to_write and not str(arguments[0]).endswith(".lock"):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        status = 99  # A traceback.
        try:
            sys.addaudithook(count)
            status = self.run(command).status
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(status)

    def correct(self, results, line, text=None, *, accept=False):
        """As the page does: type `text`, or only accept, or drop all. Returns the change's number."""
        corrections = Corrections(results)
        captions = (Caption(text, 1.0, extra={"corrected": True}),) if text else ()
        if accept and not text:
            captions = corrections.apply(line).captions
        entry = replace(corrections.entry_for(line), captions=captions, accepted=accept)
        return corrections.add(Change("correcting", (entry,)))

    def undo(self, results, line, number):
        corrections = Corrections(results)
        earlier = [entry for at, entry in corrections.history(line) if at < number]
        corrections.add(Change("undoing", (earlier[-1] if earlier else corrections.entry_for(line),), number))


@cache
def _command():
    return typer.main.get_command(app)


def lines(results):
    """A results file's lines as the model wrote them."""
    return read_results(results, corrected=False) if Path(results).exists() else []


def best(line):
    return line.captions[0].text if line.captions else None


def texts_in(folder):
    """What each `.txt` sidecar says first, by its stem."""
    return {file.stem: file.read_text().partition("\n")[0] for file in Path(folder).glob("*.txt")}


def set_as_trained(folder="set"):
    """Each clip's best caption, by the clip's stem. Every caption file in the set has to agree."""
    folder = Path(folder)
    clips = {clip.stem for clip in folder.glob("*-[0-9][0-9][0-9][0-9]-*.mp4")}
    views = {"txt": texts_in(folder)} if texts_in(folder) else {}
    for name, video, text in (
        ("metadata.jsonl", "file_name", "text"),
        ("captions.jsonl", "video_path", "caption"),
    ):
        if (folder / name).exists():
            rows = map(json.loads, (folder / name).read_text().splitlines())
            views[name] = {Path(row[video]).stem: row[text] for row in rows}
    if (folder / "captions.json").exists():
        listed = json.loads((folder / "captions.json").read_text())
        views["captions.json"] = {Path(name).stem: texts[0] for name, texts in listed.items()}
    agreed = views.get("metadata.jsonl", {})
    assert all(view == agreed for view in views.values()), views
    assert clips == agreed.keys(), (clips, agreed)
    return agreed
