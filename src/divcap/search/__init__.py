"""Finding clips and scenes by their pictures, their captions and what is said in them."""

from divcap.search.file import Hit
from divcap.search.index import SearchIndex

__all__ = ["Hit", "SearchIndex"]
