"""The public object: a video in, a set of captions out."""

import hashlib
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from divcap.errors import ModelError, UsageError
from divcap.inference.features import completed
from divcap.inference.job import CaptionJob, results_of
from divcap.inference.loading import Parts
from divcap.inference.pictures import picture_of
from divcap.inference.pipeline import Clip, Pipeline, Style
from divcap.inference.steering import content_words
from divcap.modules.fusion import fuse
from divcap.progress import Progress
from divcap.results import Caption, CaptionSet
from divcap.storage.streams import FrameFeatures
from divcap.text.vocabulary import split_clitics
from divcap.video import Frames, FrameSpec, IsolatedDecoder, SceneSpec, find_videos
from divcap.video.loop import Task, run_job

if TYPE_CHECKING:
    from divcap.inference.attention import WordAttention
    from divcap.inference.checked import CheckedModel
    from divcap.storage.feature_store import FeatureSource
    from divcap.video.decode.sources import Source

MOST_CAPTIONS = 1000
LONGEST_CHECKED = 2000
_USUAL_CAPTIONS = 5
_BLANK_SCORE_FACTOR = 0.05

PathLike = str | os.PathLike[str]


class _PythonWarnings(Progress):
    def warn(self, message: str) -> None:
        warnings.warn(message, stacklevel=2)


class Captioner:
    """A captioning model with its encoders. Make one with `Captioner.load`."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._style, self._extractor = parts, parts.style, parts.extractor

    @classmethod
    def load(
        cls,
        model: PathLike | None = None,
        *,
        device: str = "auto",
        precision: str = "auto",
        encoder: PathLike | None = None,
        vlm: PathLike | None = None,
        long: bool = False,
        prompt: str = "",
        min_score: float = 0.0,
        progress: Progress | None = None,
    ) -> "Captioner":
        """Load a model. Its encoders and VLM are loaded, and if need be downloaded, with the first video.

        Args:
            model: "default" (or None), "open", "fast", a folder written by `divcap train`, or a hub
                repository that holds one. The first two download a VLM of 2 GB.
            device: "auto", or a torch device such as "cpu" or "cuda".
            precision: the number format: "int8", "bfloat16", "float32" (exact), or "auto" for the fastest
                that the device has.
            encoder: a local copy of the model's image encoder, for working offline.
            vlm: a SmolVLM checkpoint's hub repository or folder, or an OpenAI-compatible server's URL.
            long: write paragraphs of 30 to 80 words.
            prompt: an instruction that is added to the VLM's questions.
            min_score: leave out captions that score less.
            progress: told of a download, and of doing without the VLM. By default that is a Python warning.
        """
        names = (os.fspath(name) if name else None for name in (encoder, vlm))
        style = Style(long, prompt, min_score)
        return cls(
            Parts(model, device, precision, *names, style=style, progress=progress or _PythonWarnings())
        )

    def caption(
        self,
        path: "Source",
        n: int = 5,
        *,
        about: Sequence[str] = (),
        start: float | None = None,
        end: float | None = None,
    ) -> CaptionSet:
        """`n` different captions of a video, best first. Raises `DivcapError` if it cannot be read.

        The video is a path, a binary file object, PIL images or a (T, H, W, 3) uint8 array. `start` and `end`
        are seconds from its first frame. Every caption names the words in `about`. One that the video does
        not seem to show is left out, with a warning in the result.
        """
        self.signature(n, about)
        return self.caption_frames(self._sample(path, start, end), n, about=about, path=_path_of(path))

    def caption_many(
        self,
        paths: PathLike | Iterable[PathLike],
        n: int = 5,
        *,
        about: Sequence[str] = (),
        scenes: bool = False,
    ) -> Iterator[CaptionSet]:
        """A result for each video, or each scene, in files, folders or globs. The next decodes meanwhile.

        A file that cannot be read gives a result with `error` set.
        """
        self.signature(n, about)
        listed = (
            [paths]
            if isinstance(paths, str | os.PathLike) or not isinstance(paths, Iterable)
            else list(paths)
        )
        if not all(isinstance(path, str | os.PathLike) for path in listed):
            raise UsageError("caption_many takes paths; give images and file objects to caption")
        videos = find_videos(listed) if listed else []

        def results() -> Iterator[CaptionSet]:
            with IsolatedDecoder() as decoder:
                job = CaptionJob(self, decoder, n, about, SceneSpec() if scenes else None)
                yield from results_of(run_job(job, [Task(str(video)) for video in videos]), job.signature)

        return results()

    def check(
        self,
        source: "Source",
        captions: Sequence[str],
        *,
        start: float | None = None,
        end: float | None = None,
    ) -> CaptionSet:
        """Captions made elsewhere, in their order, each with its score and its most doubtful clause."""
        return self.check_frames(self._sample(source, start, end), captions, path=_path_of(source))

    def check_frames(
        self, frames: Frames, captions: Sequence[str], *, path: PathLike | None = None
    ) -> CaptionSet:
        """The same for frames that are already sampled."""
        texts = (
            [captions] if isinstance(captions, str) or not isinstance(captions, Iterable) else list(captions)
        )
        if len(texts) > MOST_CAPTIONS or not all(
            isinstance(t, str) and len(t) <= LONGEST_CHECKED for t in texts
        ):
            limits = f"{MOST_CAPTIONS} texts of up to {LONGEST_CHECKED} characters"
            raise UsageError(f"the captions of one video can be at most {limits}")
        checker, (clip, features) = self._checker(), self._encode(frames)
        result = self._about_video(
            _blank(path, self.check_signature()), checker.pipeline, clip, features, frames
        )
        return replace(result, captions=_discounted(result, checker.audit(clip, texts)))

    def check_signature(self) -> str:
        self._checker()
        return f"{self._networks(self._checked)}|check"

    @property
    def frame_spec(self) -> FrameSpec:
        """The frames that `caption_frames` wants."""
        spec = self._extractor.frame_spec
        return (
            replace(spec, companions=spec.companions + self._checked.frame_specs) if self._checked else spec
        )

    def signature(self, n: int = 5, about: Sequence[str] = ()) -> str:
        """Names the model and every setting that changes its captions."""
        settings = self._settings(n, about)
        return self._networks(self._checked) + settings

    def caption_frames(
        self, frames: Frames, n: int = 5, *, about: Sequence[str] = (), path: PathLike | None = None
    ) -> CaptionSet:
        """The same for frames that are already sampled. `path` only labels the result."""
        blank, pipeline = (
            _blank(path, self.signature(n, about)),
            (self._checked or self._parts.set_model).pipeline,
        )
        clip, features = self._encode(frames)
        return self._run(self._about_video(blank, pipeline, clip, features, frames), pipeline, clip, n, about)

    def caption_stored(
        self, store: "FeatureSource", key: str, n: int = 5, *, about: Sequence[str] = ()
    ) -> CaptionSet:
        """The same for a video in a feature store. There are no frames to show a VLM, so none takes part."""
        if self._parts.needs_vlm:
            raise UsageError(
                "a VLM needs the videos, and stored features have no frames; use the model 'fast'"
            )
        streams, entry = self._extractor.read(store, key), store.entry(key)
        signature = self._networks(None) + self._settings(n, about)
        blank = CaptionSet(entry.id, entry.path if entry.is_file else None, signature)
        clip, pipeline = Clip(fuse(streams)), self._parts.set_model.pipeline
        return self._run(
            self._about_video(blank, pipeline, clip, streams["appearance"]), pipeline, clip, n, about
        )

    def attention(self, path: PathLike, caption: str | None = None) -> tuple["WordAttention", ...]:
        """For each word of `caption`, or of the best one, the frames and objects that ORG-TRL attends to."""
        from divcap.inference.attention import Attending, attend, words_of
        from divcap.video import sample_frames

        model = self._parts.set_model
        if not isinstance(network := model.network, Attending):
            raise ModelError(
                f"only org-trl models attend word by word; this one is {network.config.architecture}"
            )
        words = None if caption is None else words_of(caption)
        features = self._extractor.embed(sample_frames(path, self._extractor.frame_spec))
        clip = Clip(fuse(features), n=_USUAL_CAPTIONS)
        if words is None:
            if not (captions := model.pipeline.run(clip)):
                raise ModelError(f"{os.fspath(path)}: the model has no caption for this video")
            words = split_clitics(captions[0].text)
        return attend(network, clip.once(model.encode), features, words)

    @cached_property
    def _checked(self) -> "CheckedModel | None":
        return self._parts.checked_model()

    def _checker(self) -> "CheckedModel":
        if self._checked is None:
            raise ModelError(
                "checking needs a VLM: use the model 'default' or 'open', or name one with --vlm"
            )
        return self._checked

    def _networks(self, checked: "CheckedModel | None") -> str:
        vlm = f"|vlm:{checked.identity}" if checked else ""
        return f"model:{self._parts.identity}{vlm}|precision:{self._extractor.precisions}"

    def _settings(self, n: int, about: Sequence[str]) -> str:
        if isinstance(n, bool) or not hasattr(n, "__index__") or not 1 <= n <= MOST_CAPTIONS:
            raise UsageError(f"the number of captions must be from 1 to {MOST_CAPTIONS}, not {n!r}")
        words, style = content_words(about), self._style
        prompt = hashlib.sha256(style.prompt.encode(errors="replace")).hexdigest()[:8]
        optional = {
            f"about:{','.join(words)}": words,
            "long": style.long,
            f"prompt:{prompt}": style.prompt,
            f"min-score:{style.min_score:g}": style.min_score,
        }
        return "".join(f"|{part}" for part in [f"n:{n}", *filter(optional.get, optional)])

    def _sample(self, source: "Source", start: float | None, end: float | None) -> Frames:
        from divcap.video.decode.sources import load_frames

        return load_frames(source, self.frame_spec, start, end)

    def _encode(self, frames: Frames) -> tuple[Clip, FrameFeatures]:
        """The companions of the feature streams come first, and those for the VLM after them."""
        frames, own = completed(frames, self.frame_spec), len(self._extractor.frame_spec.companions)
        streams = self._extractor.embed(replace(frames, companions=frames.companions[:own]))
        return Clip(fuse(streams), frames.companions[own:], appearance=streams["appearance"].values), streams[
            "appearance"
        ]

    def _about_video(
        self,
        blank: CaptionSet,
        pipeline: Pipeline,
        clip: Clip,
        features: FrameFeatures,
        frames: Frames | None = None,
    ) -> CaptionSet:
        return replace(
            blank,
            concepts=pipeline.detector.concepts(clip),
            start=features.start,
            end=features.end,
            warnings=features.warnings,
            picture=picture_of(self._parts.streams["appearance"], features),
            **asdict(frames.timing) if frames and frames.timing else {},
        )

    def _run(
        self, result: CaptionSet, pipeline: Pipeline, clip: Clip, n: int, about: Sequence[str]
    ) -> CaptionSet:
        topics, notes = pipeline.detector.topics(clip, [about] if isinstance(about, str) else about)
        captions, least = (
            _discounted(result, pipeline.run(replace(clip, n=n, about=topics))),
            self._style.min_score,
        )
        captions = tuple(caption for caption in captions if caption.score >= least)
        if least and not captions:
            notes.append(f"no caption scores {least:g} or more")
        elif len(captions) < n and not least:
            notes.append(f"the model has {len(captions)} different captions for this video, not {n}")
        return replace(result, captions=captions, warnings=(*result.warnings, *notes))


def _path_of(source: object) -> PathLike | None:
    return source if isinstance(source, str | os.PathLike) else None


def _blank(path: PathLike | None, signature: str) -> CaptionSet:
    video = None if path is None else Path(path).absolute()
    return CaptionSet(video.stem if video else "", str(video) if video else None, signature)


def _discounted(result: CaptionSet, captions: tuple[Caption, ...]) -> tuple[Caption, ...]:
    """Networks describe blank frames as confidently as any."""
    if not result.is_blank:
        return captions
    return tuple(replace(c, score=round(c.score * _BLANK_SCORE_FACTOR, 4)) for c in captions)
