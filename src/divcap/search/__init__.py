"""Finding clips and scenes by the meaning of their captions."""

from divcap.search.index import Hit, SearchIndex

__all__ = ["Hit", "SearchIndex"]
