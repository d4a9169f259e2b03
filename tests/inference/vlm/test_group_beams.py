import pytest
from tiny import write_scene

from divcap.inference.vlm.group_beams import caption_by_groups
from divcap.pretrained.kernels import Backend
from divcap.pretrained.vlm.smolvlm import SmolVlm


@pytest.mark.parametrize(("penalty", "distinct"), [(0.0, 1), (100.0, 4)])
def test_the_penalty_alone_makes_a_vlms_groups_differ(tiny_vlm, tmp_path, penalty, distinct):
    vlm, clip = (
        SmolVlm(tiny_vlm, Backend.choose("cpu", "float32")),
        write_scene(tmp_path / "a.mp4", "dog", "park"),
    )
    captions = caption_by_groups(vlm, str(clip), 1, 4, penalty, 5)
    assert len(captions) == 4 and len(set(captions)) == distinct
    assert captions[0] == caption_by_groups(vlm, str(clip), 1, 1, 0.0, 5)[0]
