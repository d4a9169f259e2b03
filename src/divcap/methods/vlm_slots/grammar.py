"""The text that slots continue, and the questions that the checker answers.

After the frames and the request, the reply is a tree of lines. The action slot writes first:

     action: A man throws a frisbee.
    place: beach | A man is playing frisbee on a beach.

Every other slot continues that first line with a line of its own. In the paper's terms its role is the
concept query, the phrase before the bar is the concept head's output, and the sentence is the caption
head's. A slot that has nothing plain to say ends its line at once.

A paragraph is made of the same facts. One slot says what moves, and others each put one fact into prose:

     action: A man throws a frisbee.
    change: He swings his arm forward.

     action: A man throws a frisbee.
    look: red shorts
    then: He wears red shorts.

A model that was tuned to a user's style has a second adapter, which rewords one or more plain captions:

     plain: A man in red shorts is throwing a frisbee.
    plain: A man is throwing a frisbee on a beach.
    style: EXT. WIDE - Man in red shorts throws frisbee, beach.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from divcap.text.lexicon import Lexicon

REQUEST = "Write a short caption."
BAR = " |"
END = "\n"

ACTION = "action"
ABOUT = "about"
# A whole paragraph, its sentence on what moves, and each of its sentences that adds a fact.
PARAGRAPH = "paragraph"
CHANGE = "change"
THEN = "then"
# A caption that is to be put in a user's style, and the result.
PLAIN = "plain"
STYLE = "style"


@dataclass(frozen=True)
class Line:
    """A finished line that a slot sees."""

    role: str
    text: str


@dataclass(frozen=True)
class Slot:
    """A request for the `beams` likeliest captions in a role. An `about` slot must name its `topic`.

    A slot that has a `lexicon` may use no other words.
    """

    role: str
    seen: tuple[Line, ...] = ()
    topic: str = ""
    beams: int = 1
    lexicon: Lexicon | None = None

    @property
    def query(self) -> str:
        return f"{self.role} {self.topic}:" if self.topic else f"{self.role}:"

    @property
    def given_fact(self) -> str:
        """What its caption is to be about, if that is not its own choice."""
        return self.seen[-1].text if self.role == THEN else self.topic


def styled_slot(captions: Sequence[str]) -> Slot:
    """The slot that puts the facts of these plain `captions` into one caption in a user's style."""
    return Slot(STYLE, tuple(Line(PLAIN, caption) for caption in captions))


def follow_on_slot(action: str, role: str, fact: str) -> Slot:
    """The slot that states the `fact` of a `role` as a later sentence of a paragraph about the `action`."""
    return Slot(THEN, (Line(ACTION, action), Line(role, fact)))


def truth_question(claim: str) -> str:
    claim = " ".join(claim.split()).rstrip(".!? ")
    claim = claim.lower() if claim.isupper() else claim[:1].lower() + claim[1:]
    return f"Is it true that {claim}?"


def presence_question(topic: str) -> str:
    return f"Does the video show {topic}?"
