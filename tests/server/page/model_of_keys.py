"""What the review page's keys are meant to do, as simply as it can be said."""

from copy import deepcopy
from dataclasses import dataclass

ACTIONS = ["a"] * 3 + ["u"] * 4 + ["x", "e", "e", "n", "j", "k", "t", "1", "3", "Shift+U", "Shift+X"]
ACTIONS += ["ArrowDown", "ArrowUp", "Shift+ArrowDown", "Shift+ArrowUp"]


@dataclass
class Clip:
    texts: list[str]
    accepted: bool = False


class ModelOfKeys:
    """One tab, which shows these clips."""

    def __init__(self, clips):
        self.clips = clips
        self.place = 0
        self.chosen = 0
        self.done = []
        self.undone = []

    def press(self, key, word):
        """After `e` or `n`, `word` is typed at the end of the caption, and then Enter."""
        clip = self.clips[self.place]
        before = (self.place, deepcopy(clip), self.chosen)
        if key in ("u", "Shift+U"):
            self._retrace(*((self.done, self.undone) if key == "u" else (self.undone, self.done)))
        else:
            self._act(clip, key, word)
            if clip != before[1]:
                self.done.append(before)
                self.undone.clear()
        self.chosen = max(min(self.chosen, len(self.clips[self.place].texts) - 1), 0)

    def _retrace(self, source, target):
        if source:
            self.place, earlier, self.chosen = source.pop()
            target.append((self.place, self.clips[self.place], self.chosen))
            self.clips[self.place] = earlier

    def _go(self, place):
        if 0 <= place < len(self.clips):
            self.place, self.chosen = place, 0

    def _act(self, clip, key, word):
        texts = clip.texts
        moves = {"t": 0, "Shift+ArrowUp": self.chosen - 1, "Shift+ArrowDown": self.chosen + 1}
        choices = {"1": 0, "3": 2, "ArrowUp": self.chosen - 1, "ArrowDown": self.chosen + 1}
        if key == "a":
            clip.accepted = True
            following = [*range(self.place + 1, len(self.clips)), *range(self.place)]
            self._go(next((place for place in following if not self.clips[place].accepted), -1))
        elif key in ("j", "k"):
            self._go(self.place + (1 if key == "j" else -1))
        elif key == "e" and texts:
            texts[self.chosen] += f" {word}"
        elif key in ("e", "n"):
            texts.append(word)
            self.chosen = len(texts) - 1
        elif key == "x":
            del texts[self.chosen : self.chosen + 1]
        elif key == "Shift+X":
            texts.clear()
        elif key in choices:
            self.chosen = choices[key]
        elif 0 <= moves[key] < len(texts):
            texts.insert(moves[key], texts.pop(self.chosen))
            self.chosen = moves[key]
