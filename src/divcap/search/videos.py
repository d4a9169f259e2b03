"""Where the videos of an index are now. The index outlives their moves, so it is asked at every opening."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from divcap.data.identity import Identity, is_in_place
from divcap.data.locations import locate
from divcap.export.whereabouts import Whereabouts


class Videos:
    """`stored` has each video's relative path, fingerprint and pictures' digest, by its stored path."""

    def __init__(self, stored: Mapping[str, Sequence[Any]], folder: Path) -> None:
        self._located = {path: locate(path, known[0], known[1], folder) for path, known in stored.items()}
        self._identities = {now: Identity((now,), *stored[path][1:]) for path, now in self._located.items()}
        self.where = Whereabouts.by_place(self._identities)
        self._has_read_all = False

    def path_of(self, stored_path: str | None) -> str | None:
        path = self._located.get(stored_path or "", stored_path)
        return self.where.moved.get(path or "", path)

    def is_missing(self, stored_path: str | None) -> bool:
        return self._located.get(stored_path or "") in self.where.missing

    def confirm(self, paths: Iterable[str | None]) -> bool:
        """Whether these files are still what was captioned. If one is not, every video is looked at."""
        present = (
            self._identities[p] for p in paths if p in self._identities and p not in self.where.missing
        )
        if self._has_read_all or all(is_in_place(v) for v in present if Path(v.places[0]).is_absolute()):
            return True
        self.where = Whereabouts.by_content(self._identities)
        self._has_read_all = True
        return False
