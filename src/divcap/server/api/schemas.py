"""The API's requests and answers. They check what arrives, and make up the OpenAPI description."""

from dataclasses import asdict
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter
from starlette.datastructures import FormData

from divcap import results
from divcap.report.words import split_at_concepts
from divcap.server.bodies import checked, label_of
from divcap.server.settings import MOST_CAPTIONS

Share = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
_CAPTION_SET = TypeAdapter(results.CaptionSet)


def with_words(caption: results.Caption) -> list[dict[str, Any]]:
    """The caption's concepts, each with the words that express it."""
    pieces = split_at_concepts(caption)
    return [
        asdict(concept) | {"words": list(dict.fromkeys(word for word, owner in pieces if owner == concept))}
        for concept in caption.concepts
    ]


class Concept(BaseModel):
    name: str
    probability: Share


class NamedConcept(Concept):
    words: list[str] = Field([], description="The caption's words that express it, such as `running`.")


class Caption(BaseModel):
    text: str = Field(pattern=r"\S")
    score: Share = Field(1.0, description="Higher means more likely right.")
    concepts: list[NamedConcept] = []
    doubtful: str | None = Field(None, description="Its most doubtful clause.")
    slot_concepts: list[Concept] = Field([], description="The concepts that its slot predicted.")


class Result(BaseModel):
    """The captions of a video or scene, best first: a line of a results file."""

    format: Literal[1] = 1
    signature: str = ""
    id: str = Field(min_length=1)
    path: str | None = Field(None, description="The name under which the video was uploaded.")
    scene: int | None = Field(None, ge=0, le=10**9)
    start: Seconds | None = None
    end: Seconds | None = None
    warnings: list[str] = []
    captions: list[Caption]
    concepts: list[Concept] = []
    min_score: Share | None = Field(
        None, description="A caption that scores less is doubtful. Null if nothing checked the captions."
    )
    is_uncalibrated: bool = Field(False, description="The scores are another VLM's own confidence.")
    frame_rate: str | None = None
    timecode: str | None = None
    video_seconds: Seconds | None = None
    sound_channels: int | None = Field(None, ge=0)
    rate_varies: bool | None = None
    offset: Seconds = Field(0, description="Seconds from a player's zero to the first frame.")
    handle: str | None = Field(None, description="For `/steer`. Given if the upload had `keep`.")

    @classmethod
    def of(cls, result: results.CaptionSet, handle: str | None) -> Self:
        row = result.to_dict()
        for caption, written in zip(result.captions, row["captions"], strict=True):
            written["concepts"] = with_words(caption)
        return cls(**row, handle=handle)

    def caption_set(self) -> results.CaptionSet:
        # Some formats write paths relative to the working folder, which is none of the client's business.
        return _CAPTION_SET.validate_python(
            self.model_dump(exclude_none=True) | {"path": label_of(self.path or self.id)}
        )


class Results(BaseModel):
    results: list[Result] = Field(min_length=1)


class Wishes(BaseModel):
    model_config = ConfigDict(extra="forbid")
    n: int = Field(5, ge=1, le=MOST_CAPTIONS, description="Captions for each video or scene.")
    about: list[str] = Field([], max_length=20, description="Words that every caption is to name.")


class Upload(Wishes):
    scenes: bool = Field(False, description="Split at cuts and caption each part.")
    keep: bool = Field(False, description="Keep the sampled frames in memory for a while, for `/steer`.")


class Steering(Wishes):
    handle: str


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    version: str
    queued: int = Field(description="Requests being uploaded, waiting or captioned.")
    max_queue: int
    max_upload_bytes: int


class Failure(BaseModel):
    error: str = Field(description="The cause, written for a person.")


def upload_wishes(form: FormData) -> Upload:
    about = [words for words in form.getlist("about") if str(words).strip()]
    return checked(Upload, {key: form[key] for key in form if key != "file"} | {"about": about})


def request_body(media_type: str, model: type[BaseModel]) -> dict[str, Any]:
    """OpenAPI for a route that reads its body itself, in order to limit it."""
    schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
    schema.pop("$defs", None)
    if model is Upload:
        file = {"type": "string", "format": "binary", "description": "The video, or a still image."}
        schema |= {"properties": {"file": file} | schema["properties"], "required": ["file"]}
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}
