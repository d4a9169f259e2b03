from types import SimpleNamespace

import pytest
import torch

from divcap.server.settings import ServerSettings
from divcap.video import FrameSpec


def test_warming_up_starts_no_team_of_threads_and_leaves_the_engine_all_of_them():
    engine = pytest.importorskip("divcap.server.engine")
    seen = []

    def note(*_):
        seen.append(torch.get_num_threads())
        return SimpleNamespace(frame_spec=FrameSpec(1, 8, 8), caption_frames=note)

    usual = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        engine.CaptionEngine(note, None, ServerSettings()).warm_up()
        note()
    finally:
        torch.set_num_threads(usual)
    assert seen == [1, 1, 2]
