"""Diverse video captioning: a set of different, correct captions for one video."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from divcap.errors import DivcapError
from divcap.results import Caption, CaptionSet, Concept

if TYPE_CHECKING:
    from divcap.batch.api import caption_videos, check_captions, extract_features
    from divcap.batch.calibrating import calibrate
    from divcap.batch.importing import import_features
    from divcap.batch.jobs.speech import SpeechOptions
    from divcap.batch.sets.api import make_clips
    from divcap.batch.sets.settings import ClipOptions
    from divcap.batch.workers import Setup
    from divcap.experiments.api import run_experiments
    from divcap.export.conversion import convert
    from divcap.export.selection import Selection
    from divcap.inference.captioner import Captioner
    from divcap.metrics import evaluate
    from divcap.report.document import make_report
    from divcap.search.index import SearchIndex
    from divcap.server.running import serve
    from divcap.training.api import train
    from divcap.video.frames import SceneSpec

__all__ = [
    "Caption",
    "CaptionSet",
    "Captioner",
    "ClipOptions",
    "Concept",
    "DivcapError",
    "SceneSpec",
    "SearchIndex",
    "Selection",
    "Setup",
    "SpeechOptions",
    "calibrate",
    "caption_videos",
    "check_captions",
    "convert",
    "evaluate",
    "extract_features",
    "import_features",
    "make_clips",
    "make_report",
    "run_experiments",
    "serve",
    "train",
]

# Imported on first use, so that `--help` and the metrics never pay for torch.
_HOME_OF = {
    "Captioner": "divcap.inference.captioner",
    "ClipOptions": "divcap.batch.sets.settings",
    "SceneSpec": "divcap.video.frames",
    "SearchIndex": "divcap.search.index",
    "Selection": "divcap.export.selection",
    "Setup": "divcap.batch.workers",
    "SpeechOptions": "divcap.batch.jobs.speech",
    "calibrate": "divcap.batch.calibrating",
    "caption_videos": "divcap.batch.api",
    "check_captions": "divcap.batch.api",
    "convert": "divcap.export.conversion",
    "evaluate": "divcap.metrics",
    "extract_features": "divcap.batch.api",
    "import_features": "divcap.batch.importing",
    "make_clips": "divcap.batch.sets.api",
    "make_report": "divcap.report.document",
    "run_experiments": "divcap.experiments.api",
    "serve": "divcap.server.running",
    "train": "divcap.training.api",
}


def __getattr__(name: str) -> Any:
    if name in _HOME_OF:
        return getattr(import_module(_HOME_OF[name]), name)
    raise AttributeError(f"module 'divcap' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _as_html(self: CaptionSet) -> str:
    from divcap.report import notebook_html

    return notebook_html(self)


# A notebook shows a set as the report does. They are joined here because `results` lies below the report.
CaptionSet._repr_html_ = _as_html  # type: ignore[attr-defined]
