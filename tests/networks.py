"""Small untrained networks and batches for them."""

import torch

from divcap.models.scg_sp import ScgSp
from divcap.text.concepts import Concepts
from divcap.text.vocabulary import Vocabulary
from divcap.training.examples import Examples
from divcap.training.recipe import load_recipe

FRAME_WIDTH = 12
CAPTIONS = [
    ["a dog runs", "dogs are running in the park", "the dog plays with a ball"],
    ["a cat sleeps"],
    ["a baby is playing with a red ball", "babies play"],
]


def small_network(recipe_name="default", seed=0, **settings):
    """The network in evaluation mode, its recipe, and examples with 2, 5 and 3 frames."""
    sizes = {"slots": 4, "width": 16, "word_width": 8, "heads": 2, "detector_width": 8, "min_word_count": 1}
    recipe = load_recipe(recipe_name, sizes | settings)
    videos = [[caption.split() for caption in captions] for captions in CAPTIONS]
    captions = [caption for video in videos for caption in video]
    vocabulary = Vocabulary.build(captions, 1, 100)
    torch.manual_seed(seed)
    network = ScgSp(
        recipe.model_config(), vocabulary, Concepts.build(captions, vocabulary, 100), *[FRAME_WIDTH] * 2
    )
    network.concept_vectors.normal_(std=0.3)
    torch.nn.init.normal_(network.detector.output.weight)
    frames = [torch.randn(count, FRAME_WIDTH) for count in (2, 5, 3)]
    network.scaler.fit(torch.cat(frames))
    return network.eval(), recipe, Examples(network, videos, frames)
