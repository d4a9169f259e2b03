import pytest
from batch.conftest import divcap  # noqa: F401


@pytest.fixture(autouse=True)
def videos_are_at_hand(monkeypatch):
    """The results in most of these tests name videos that were never made."""
    monkeypatch.setattr("divcap.export.whereabouts.lexists", lambda path: True)
    monkeypatch.setattr("divcap.search.videos.is_in_place", lambda video: True)
