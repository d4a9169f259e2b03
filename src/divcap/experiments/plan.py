"""An experiment file: its variants, and what to draw."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from divcap.errors import UsageError
from divcap.training.recipe import Recipe, built_in_recipes, load_recipe, read_toml

_SHARED_KEYS = {"recipe": str, "set": dict, "protocol": str}
_FILE_KEYS = _SHARED_KEYS | {"title": str, "variants": dict, "baseline": str, "plots": dict}
_VARIANT_KEYS = _SHARED_KEYS | {"model": str}
_PLOT_KEYS = {"sweep": str, "scores": list, "curves": list, "encodings": bool}
_SEARCH_KEYS = ("beams", "max_words", "group_penalty", "guidance", "second_length", "samples", "variety")
_PROTOCOLS = ("slots", "distinct", "references")


@dataclass(frozen=True)
class Variant:
    """A `recipe` to train, or a `model` with changes to its `search`. See docs/experiments.md."""

    name: str
    recipe: Recipe
    model: str | None
    protocol: str
    search: dict[str, Any]


@dataclass(frozen=True)
class Plan:
    name: str
    title: str
    variants: list[Variant]
    baseline: str | None
    plots: dict[str, Any]


def read_plan(path: Path, overrides: Mapping[str, Any]) -> Plan:
    """Every recipe is checked here, before any is trained. `overrides` have the last word in each."""
    content = _checked(read_toml(path), _FILE_KEYS, str(path))
    variants = [
        _variant(path, name, content, _checked(own, _VARIANT_KEYS, f"{path}, variant '{name}'"), overrides)
        for name, own in content.get("variants", {}).items()
    ]
    if not variants:
        raise UsageError(f"{path}: has no [variants.NAME] table")
    if content.get("baseline") not in (None, *content["variants"]):
        raise UsageError(f"{path}: the baseline '{content['baseline']}' is not one of its variants")
    plots = _checked(content.get("plots", {}), _PLOT_KEYS, f"{path}, plots")
    if "sweep" in plots and not isinstance(asdict(variants[0].recipe).get(plots["sweep"]), int | float):
        raise UsageError(f"{path}: sweep = '{plots['sweep']}' is not a recipe key that takes a number")
    return Plan(path.stem, content.get("title", path.stem), variants, content.get("baseline"), plots)


def _variant(
    path: Path, name: str, shared: dict[str, Any], own: dict[str, Any], overrides: Mapping[str, Any]
) -> Variant:
    merged = {"recipe": "default", "protocol": "slots"} | shared | own
    source = merged["recipe"] if merged["recipe"] in built_in_recipes() else path.parent / merged["recipe"]
    try:
        if merged["protocol"] not in _PROTOCOLS:
            raise UsageError(f"protocol must be one of {', '.join(_PROTOCOLS)}, not '{merged['protocol']}'")
        recipe = load_recipe(source, shared.get("set", {}) | own.get("set", {}) | dict(overrides))
    except UsageError as error:
        raise UsageError(f"{path}, variant '{name}': {error}") from error
    model = own.get("model")
    if model and (path.parent / model).is_dir():
        model = str(path.parent / model)
    search = own.get("set", {}) if model else {}
    if fixed := [key for key in search if key not in _SEARCH_KEYS]:
        raise UsageError(f"{path}, variant '{name}': a trained model's '{fixed[0]}' cannot be changed")
    wanted = shared.get("set", {}) | search | dict(overrides) if model else {}
    search = {key: value for key, value in wanted.items() if key in _SEARCH_KEYS}
    return Variant(name, recipe, model, merged["protocol"], search)


def _checked(table: Any, kinds: Mapping[str, type], place: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise UsageError(f"{place}: must be a table")
    for key, value in table.items():
        if key not in kinds:
            raise UsageError(f"{place}: unknown key '{key}'; the keys are {', '.join(kinds)}")
        if not isinstance(value, kinds[key]):
            raise UsageError(f"{place}: '{key}' takes a {kinds[key].__name__}, not {value!r}")
    return table
