"""From a data set to an untrained network and its examples."""

import torch
from torch import Tensor
from torch.nn import functional

from divcap.errors import DivcapError, UsageError
from divcap.features.hub import model_files
from divcap.features.texts import TextEncoder, has_text_side
from divcap.models.scg_sp import ScgSp
from divcap.progress import Progress
from divcap.text.concepts import Concepts
from divcap.text.tokens import tokenize
from divcap.text.vocabulary import Vocabulary
from divcap.training.dataset import Dataset
from divcap.training.examples import Examples
from divcap.training.recipe import Recipe
from divcap.training.stand_ins import FrameNoise, fit_stand_ins, summarise
from divcap.training.word_vectors import concept_vectors

Tokenised = list[list[list[str]]]


def prepare(
    data: Dataset, recipe: Recipe, device: torch.device, progress: Progress
) -> tuple[ScgSp, Examples]:
    groups = [video.captions for video in data.train + data.calibration] + data.lone
    videos: Tokenised = [[tokenize(caption) for caption in captions] for captions in groups]
    captions = [caption for video in videos for caption in video]
    vocabulary = Vocabulary.build(captions, recipe.min_word_count, recipe.vocabulary)
    concepts = Concepts.build(captions, vocabulary, recipe.concepts)
    if len(concepts) < 2:
        raise DivcapError(
            f"the training captions have {len(concepts)} nouns and verbs that occur at least "
            f"{recipe.min_word_count} times (min_word_count); training needs two, in a language with spaces"
        )

    torch.manual_seed(recipe.seed)
    texts = _text_encoder(data, device) if data.lone or recipe.word_vectors == "encoder" else None
    source = texts if texts and recipe.word_vectors == "encoder" else recipe.word_vectors
    vectors = concept_vectors(concepts, source, progress)
    model = ScgSp(recipe.model_config(), vocabulary, concepts, data.stream.width, vectors.shape[1])
    model.concept_centre.copy_(vectors.mean(0))
    model.concept_vectors.copy_(functional.normalize(vectors - model.concept_centre))
    frames = [video.frames for video in data.train]
    model.scaler.fit(torch.cat(frames))

    paired, lone = len(data.train), len(groups) - len(data.lone)
    stand_ins: tuple[Tensor, FrameNoise] | None = None
    if texts and data.lone:
        summaries = summarise(videos)
        embedded = texts.embed(summaries[:paired] + summaries[lone:], progress, "embedding captions")
        stand_ins = fit_stand_ins(frames, embedded[:paired], embedded[paired:])
    return model.to(device), Examples(model, videos[:paired] + videos[lone:], frames, stand_ins)


def _text_encoder(data: Dataset, device: torch.device) -> TextEncoder:
    folder = model_files(data.stream.encoder, data.stream.revision)
    if not has_text_side(folder):
        remedy = "--set zero_shot=false --set word_vectors=openai-community/gpt2"
        need = "--text needs" if data.lone else f"this recipe, unless you add {remedy}, needs"
        raise UsageError(f"{need} an encoder with a SigLIP text side, and {data.stream.encoder} has none")
    return TextEncoder(folder, str(device))
