import numpy as np
import pytest
import torch
from networks import small_network, write_language_model
from tiny import train_model, write_data, write_scene

from divcap import Captioner
from divcap.progress import SILENT
from divcap.training.clustering import cluster_captions


@pytest.fixture(scope="module")
def sixty_clips(tmp_path_factory):
    folder = write_data(tmp_path_factory.mktemp("sixty"), 60)
    words = ["dog", "cat", "bird", "horse", "park", "kitchen"]
    rows = (f"{word} " + " ".join("1" if word == other else "0" for other in words) for word in words)
    (folder / "glove.txt").write_text("\n".join(rows))
    return folder


@pytest.mark.parametrize("recipe", ["scg-sp-lstm", "scg-sp-prefix", "div-bs", "dml", "org-trl-teacher-only"])
def test_a_recipe_learns_from_a_folder_and_captions_a_new_clip(recipe, sixty_clips, tiny_encoder, tmp_path):
    settings = {"word_vectors": str(sixty_clips / "glove.txt"), "learning_rate": 0.01, "min_steps": 150}
    settings |= {"epochs": 1, "schedule": "one-cycle"}
    if recipe == "dml":
        # With as many modes as these clips have sentences, a mode would give the subject away.
        settings |= {"codebook": 2, "min_steps": 300}
    if recipe == "scg-sp-prefix":
        settings |= {"language_model": write_language_model(tmp_path / "lm"), "tuning": "full"}
    if recipe == "org-trl-teacher-only":
        settings |= {"teacher": write_language_model(tmp_path / "lm", "bert"), "teacher_steps": 2}
    model = train_model(tmp_path / "model", sixty_clips, tiny_encoder, recipe, **settings)
    if "teacher" in settings:
        (tmp_path / "lm").rename(tmp_path / "gone")
    captions = (
        Captioner.load(model).caption(write_scene(tmp_path / "new.mp4", "bird", "park", seed=77)).captions
    )
    assert "bird" in captions[0].text and len({caption.text for caption in captions}) == 5
    assert "bird" in [concept.name for concept in captions[0].concepts]


class FirstLetters:
    def embed(self, sentences):
        return np.array([[ord(text[0]), len(text) / 100] for text in sentences])


def test_each_draw_has_one_caption_of_each_cluster():
    videos = [["a dog", "the park", "a dog runs"], ["a cat"], ["a baby", "babies"]]
    _, _, examples = small_network()
    examples.clusters = cluster_captions(videos, 2, FirstLetters(), SILENT)
    torch.manual_seed(0)
    # The first video's captions start at these places among all the words.
    assert {frozenset(examples.batch([0], 2).offsets[0].tolist()) for _ in range(20)} == {
        frozenset({0, 4}),
        frozenset({11, 4}),
    }
