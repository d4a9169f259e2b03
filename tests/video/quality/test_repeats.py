import numpy as np
import pytest
from tiny import write_scene

from divcap.pretrained.encoders import EncoderChoice
from divcap.video import sample_frames
from divcap.video.quality.repeats import representative_frames


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shots", [1, 3, 6, 8])
def test_a_frame_represents_only_its_own_shot(seed, shots):
    random = np.random.default_rng(seed)
    shot_of = np.arange(8) * shots // 8
    cells = random.uniform(0, 255, (shots, 6, 6, 3))[shot_of] + random.normal(0, 3, (8, 6, 6, 3))
    sources = representative_frames(cells)
    assert (shot_of[sources] == shot_of).all() and len(set(sources)) == max(shots, 4)


def test_equal_frames_are_encoded_once():
    assert representative_frames(np.zeros((5, 4, 4, 3))).tolist() == [0] * 5


def test_float32_encodes_every_frame(tiny_encoder, tmp_path):
    encoder = EncoderChoice("appearance", str(tiny_encoder)).load(precision="float32")
    frames = sample_frames(write_scene(tmp_path / "x.mp4", "dog", "park", frames=8), encoder.frame_spec)
    frames.pixels[1:] = frames.pixels[0] // 2 * 2
    frames.pixels[np.arange(8), np.arange(8)] = 255
    assert len(np.unique(encoder.embed(frames).values, axis=0)) == 8
