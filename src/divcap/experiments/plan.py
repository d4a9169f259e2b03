"""An experiment file: its variants, and what to draw."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, NonNegativeInt

from divcap.errors import UsageError
from divcap.modules.config import Settings
from divcap.training.recipe import DEFAULT_RECIPE, Recipe, built_in_recipes, defaults, load_recipe, read_toml

SEARCH_KEYS = (
    "beams",
    "length_penalty",
    "max_words",
    "group_penalty",
    "guidance",
    "second_length",
    "samples",
    "variety",
    "caution",
)


class _Shared(Settings):
    """The keys that a file gives to all its variants, and that each may change."""

    model_config = ConfigDict(extra="forbid")
    recipe: str = DEFAULT_RECIPE
    protocol: Literal["slots", "distinct", "references"] = "slots"
    set: dict = {}
    most_videos: int | None = Field(None, ge=2)


class _VariantTable(_Shared):
    model: str | None = None
    vlm: str | None = None


class _Plots(Settings):
    model_config = ConfigDict(extra="forbid")
    sweep: str | None = None
    scores: list = []
    curves: list = []
    encodings: bool = False


class _File(_Shared):
    title: str | None = None
    variants: dict[str, dict] = {}
    baseline: str | None = None
    plots: dict = {}
    seeds: list[NonNegativeInt] = []


@dataclass(frozen=True)
class Variant:
    """A `recipe` to train, a `model` with changes to its `search`, or a `vlm`. See docs/experiments.md."""

    name: str
    recipe: Recipe
    model: str | None
    protocol: str
    search: dict[str, Any]
    vlm: str | None = None
    most_videos: int | None = None


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    variants: list[Variant]
    baseline: str | None
    plots: dict[str, Any]
    seeds: list[int]


def read_plan(path: Path, overrides: Mapping[str, Any]) -> Experiment:
    """Every recipe is checked here, before any is trained. `overrides` have the last word in each."""
    place = str(path)
    try:
        file = _File.of(read_toml(path))
        if not file.variants:
            raise UsageError("has no [variants.NAME] table")
        if file.baseline not in (None, *file.variants):
            raise UsageError(f"the baseline '{file.baseline}' is not one of its variants")
        if (sweep := _Plots.of(file.plots).sweep) and not isinstance(defaults().get(sweep), int | float):
            raise UsageError(f"sweep = '{sweep}' is not a recipe key that takes a number")
        variants = []
        for name in file.variants:
            place = f"{path}, variant '{name}'"
            variants.append(_variant(path.parent, file, name, dict(overrides)))
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from error
    seeds = [] if "seed" in overrides else list(dict.fromkeys(file.seeds))
    return Experiment(path.stem, file.title or path.stem, variants, file.baseline, file.plots, seeds)


def _variant(folder: Path, file: _File, name: str, overrides: dict[str, Any]) -> Variant:
    shared = {"recipe": file.recipe, "protocol": file.protocol, "most_videos": file.most_videos}
    own = _VariantTable.of(shared | file.variants[name])
    settings = file.set | own.set | overrides
    model = own.model
    recipe = load_recipe(own.recipe if own.recipe in built_in_recipes() else folder / own.recipe, settings)
    if model and (fixed := [key for key in own.set if key not in SEARCH_KEYS]):
        raise UsageError(f"a trained model's '{fixed[0]}' cannot be changed")
    if model and (folder / model).is_dir():
        model = str(folder / model)
    if own.vlm and (model or recipe.model.architecture != "div-bs"):
        raise UsageError("a vlm takes its search from a div-bs recipe, and no model")
    vlm = str(folder / own.vlm) if own.vlm and (folder / own.vlm).is_dir() else own.vlm
    search = {
        key: value for key, value in (settings if model else recipe.flat()).items() if key in SEARCH_KEYS
    }
    return Variant(name, recipe, model, own.protocol, search, vlm, own.most_videos)
