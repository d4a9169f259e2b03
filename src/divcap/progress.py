"""How long work tells its caller where it stands. The library itself never prints."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


class Progress:
    """A silent listener. The command line passes a subclass that draws on standard error."""

    def track(self, items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
        """Yield `items`, each of which is one step of the work."""
        return items

    def note(self, message: str) -> None:
        """Report a fact worth one line."""

    def warn(self, message: str) -> None:
        """Report something the user may have to act on."""


SILENT = Progress()
