"""The bodies of the page's requests."""

from pydantic import BaseModel, Field

from divcap.results import Caption, Concept
from divcap.server.api.schemas import Wishes


class ShownCaption(BaseModel):
    """`mine` says that a person wrote it. Only a caption that came from steering brings its concepts."""

    text: str
    score: float = Field(allow_inf_nan=False)
    mine: bool = False
    doubtful: str | None = None
    concepts: tuple[Concept, ...] = ()
    slot_concepts: tuple[Concept, ...] = ()

    def caption(self) -> Caption:
        extra = {"corrected": True} if self.mine else {}
        return Caption(self.text, self.score, self.concepts, self.doubtful, self.slot_concepts, extra)


class ShownState(BaseModel):
    captions: list[ShownCaption]
    dropped: tuple[str, ...]
    accepted: bool


class Operation(BaseModel):
    """The clip `key` as a person saw it, and as they left it. Only the difference is applied."""

    key: str
    before: ShownState
    after: ShownState


class Action(BaseModel):
    """What one key or click did. It is applied once, however often its `id` arrives."""

    id: str = Field(min_length=1)
    label: str
    operations: list[Operation]


class Actions(BaseModel):
    """In the order in which they were done. `review` is the id of the review that the page was opened on."""

    review: str
    actions: list[Action]


class Division(Wishes):
    scenes: bool


class Download(BaseModel):
    keys: list[str]
    only_mine: bool = False
