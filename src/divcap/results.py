"""What captioning returns, and its JSON Lines form."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

RESULT_FORMAT = 1
# The warnings of a result that is blank.
BLACK = "every sampled frame is black, so there is nothing to describe"
FEATURELESS = "every sampled frame is blank or noise, so there is nothing to describe"


@dataclass(frozen=True)
class Concept:
    """A noun or verb, with the probability that a person describing the video would use it."""

    name: str
    probability: float


@dataclass(frozen=True)
class Caption:
    """One sentence. `score` runs from 0 to 1, and higher means more likely right.

    `doubtful` is the text of its most doubtful clause, and `slot_concepts` are those that its slot predicted.
    `extra` holds the JSON fields that divcap does not know.
    """

    text: str
    score: float
    concepts: tuple[Concept, ...] = ()
    doubtful: str | None = None
    slot_concepts: tuple[Concept, ...] = ()
    extra: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @property
    def is_corrected(self) -> bool:
        """Whether a person wrote it."""
        return self.extra.get("corrected") is True

    @property
    def is_typed(self) -> bool:
        """Whether a person wrote all of it. One that find and replace changed keeps the model's score."""
        return self.is_corrected and self.score == 1

    def to_dict(self) -> dict[str, Any]:
        always = {"text": self.text, "score": self.score, "concepts": _dicts(self.concepts)}
        optional = {"doubtful": self.doubtful, "slot_concepts": _dicts(self.slot_concepts) or None}
        return _joined(always, optional, self.extra)


@dataclass(frozen=True)
class Utterance:
    """What is said between `start` and `end`, in seconds from the video's first frame.

    `language` is a code such as "de", where it is known.
    """

    start: float
    end: float
    text: str
    language: str | None = None


@dataclass(frozen=True)
class Picture:
    """An image encoder's embedding of a video or scene: unit length, as little-endian float16."""

    encoder: str
    revision: str | None
    fingerprint: str
    vector: bytes

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"vector": b64encode(self.vector).decode()}


@dataclass(frozen=True)
class CaptionSet:
    """The captions of one video or scene, best first.

    `path` (absolute) and `scene` identify the set; `id` matches it to references. `start` and `end` are
    seconds from the video's first frame. `concepts` are the likeliest concepts of the video as a whole.
    `path`, `start` and `end` are None for features that came without their video. In a batch, a file that
    failed has `error` and no captions. `speech` is None unless the sound was transcribed. `extra` holds the
    JSON fields that divcap does not know.

    Timelines also use the file's `video_seconds`, `sound_channels` and `rate_varies`, as `Timing` has them.

    `extra` and the later fields take no part in comparisons. Those describe the file: its `frame_rate` (as
    "30000/1001"), first `timecode`, the `offset` in seconds from a player's zero to the first frame, its
    number of scenes, and a `fingerprint` of its content (empty if it could not be read).
    `pictures_digest` covers its pictures alone, and so stays the same when the file is retagged or remuxed.

    `min_score` is the bar that was in force when the set was made: a caption that scores less is doubtful.
    It is None if no VLM or truth labels stand behind the scores. `trigger_words` stand before every
    caption. `corrections_key` ties the set to a person's corrections. `is_missing` is set by an export that
    looked for the video and did not find it. `is_blank` says that the frames show nothing, so that any
    caption is made up. `is_uncalibrated` says that the scores are another VLM's own confidence.
    `has_subject` says whether a subject that was to be named was seen, and is None if none was to be.
    """

    id: str
    path: str | None
    signature: str
    captions: tuple[Caption, ...] = ()
    concepts: tuple[Concept, ...] = ()
    scene: int | None = None
    start: float | None = None
    end: float | None = None
    warnings: tuple[str, ...] = ()
    error: str | None = None
    speech: tuple[Utterance, ...] | None = None
    picture: Picture | None = field(default=None, repr=False)
    extra: Mapping[str, Any] = field(default_factory=dict, compare=False)
    frame_rate: str | None = field(default=None, compare=False)
    timecode: str | None = field(default=None, compare=False)
    offset: float = field(default=0.0, compare=False)
    video_seconds: float | None = field(default=None, compare=False, kw_only=True)
    sound_channels: int | None = field(default=None, compare=False, kw_only=True)
    rate_varies: bool | None = field(default=None, compare=False, kw_only=True)
    scene_count: int | None = field(default=None, compare=False)
    fingerprint: str | None = field(default=None, compare=False)
    min_score: float | None = field(default=None, compare=False)
    pictures_digest: str | None = field(default=None, compare=False)
    trigger_words: str = field(default="", compare=False)
    corrections_key: str | None = field(default=None, compare=False)
    is_missing: bool = field(default=False, compare=False)
    has_subject: bool | None = field(default=None, compare=False, kw_only=True)
    is_blank: bool = field(default=False, compare=False)
    is_uncalibrated: bool = field(default=False, compare=False, kw_only=True)

    @property
    def is_accepted(self) -> bool:
        """Whether a person has reviewed these captions and accepted them."""
        return self.extra.get("review") == "accepted"

    @property
    def is_rejected(self) -> bool:
        """Whether a person has dropped all of its captions."""
        return not self.captions and self.extra.get("review") in ("accepted", "edited")

    def is_doubtful(self, caption: Caption) -> bool:
        """Whether `caption` scores under the bar, and no person has written or accepted it."""
        if self.min_score is None or self.is_accepted or caption.is_typed:
            return False
        return caption.score < self.min_score

    def to_dict(self) -> dict[str, Any]:
        """The object written as one line of a `.jsonl` results file."""
        head = {"format": RESULT_FORMAT, "signature": self.signature, "id": self.id, "path": self.path}
        if self.error is not None:
            optional = {"scene": self.scene, "error": self.error, "fingerprint": self.fingerprint}
            return _joined(head, optional, self.extra)
        always = head | {
            "scene": self.scene,
            "start": self.start,
            "end": self.end,
            "warnings": list(self.warnings),
            "captions": [caption.to_dict() for caption in self.captions],
            "concepts": _dicts(self.concepts),
            "min_score": self.min_score,
        }
        about_file = {
            "frame_rate": self.frame_rate,
            "timecode": self.timecode,
            "offset": self.offset or None,
            "video_seconds": self.video_seconds,
            "sound_channels": self.sound_channels,
            "rate_varies": self.rate_varies,
            "scene_count": self.scene_count,
            "fingerprint": self.fingerprint,
            "pictures_digest": self.pictures_digest,
            "trigger_words": self.trigger_words or None,
            "corrections_key": self.corrections_key,
            "is_missing": self.is_missing or None,
            "is_uncalibrated": self.is_uncalibrated or None,
            "has_subject": self.has_subject,
            "is_blank": self.is_blank or None,
        }
        speech = None if self.speech is None else _dicts(self.speech)
        picture = self.picture and self.picture.to_dict()
        return _joined(always, about_file | {"speech": speech, "picture": picture}, self.extra)


def _dicts(items: tuple[Concept, ...] | tuple[Utterance, ...]) -> list[dict[str, Any]]:
    return [{key: value for key, value in vars(item).items() if value is not None} for item in items]


def _joined(always: dict[str, Any], optional: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """Optional fields are written only when set, and an extra one never takes the place of ours."""
    known = always | {key: value for key, value in optional.items() if value is not None}
    return known | {key: value for key, value in extra.items() if key not in known}
