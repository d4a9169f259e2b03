import re
from dataclasses import fields
from pathlib import Path

import pytest

from divcap.errors import DivcapError, UsageError
from divcap.training.recipe import Recipe, load_recipe, parse_overrides


def test_a_file_changes_its_base_and_overrides_change_the_file(tmp_path):
    (tmp_path / "mine.toml").write_text('base = "scg-sp-lstm"\nslots = 7\nepochs = 3\ndropout = 0\n')
    overrides = parse_overrides(["epochs=4", "anchored=True", "encoder=a/b", "learning_rate = 1e-4"])
    expected = {
        "slots": 7,
        "epochs": 4,
        "dropout": 0.0,
        "anchored": True,
        "encoder": "a/b",
        "learning_rate": 1e-4,
    }
    assert load_recipe(tmp_path / "mine.toml", overrides) == load_recipe("scg-sp-lstm", expected)
    assert load_recipe(tmp_path / "mine.toml").slots == 7


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("epoch=3", "unknown recipe key 'epoch'; did you mean 'epochs'"),
        ("epochs=many", "'epochs' takes a whole number"),
        ("epochs=0", "'epochs' must be at least 1"),
        ("dropout=1", "'dropout' must be below 1"),
        ("learning_rate=nan", "'learning_rate' must be"),
        ("width=10", "multiple of 'heads'"),
        ("epochs", "key=value"),
    ],
)
def test_a_bad_setting_is_refused_by_name(assignment, message):
    with pytest.raises(UsageError, match=message):
        load_recipe("default", parse_overrides([assignment]))


@pytest.mark.parametrize(
    ("text", "message"), [("slotz = 3", "unknown recipe key 'slotz'"), ("slots = ", "line 1")]
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text + "\n")
    with pytest.raises(DivcapError, match=f"mine.toml: .*{message}"):
        load_recipe(tmp_path / "mine.toml")


def test_the_manual_lists_every_key():
    manual = (Path(__file__).parents[2] / "docs/recipes.md").read_text(encoding="utf-8")
    assert {field.name for field in fields(Recipe)} <= set(re.findall(r"`(\w+)`", manual))


def test_a_file_wins_over_what_a_model_passes_on(tmp_path):
    (tmp_path / "r.toml").write_text("beams = 7\ndropout = 0.4")
    recipe = load_recipe(tmp_path / "r.toml", {"dropout": 0.2}, {"beams": 2, "dropout": 0.3, "width": 64})
    assert (recipe.beams, recipe.dropout, recipe.width) == (7, 0.2, 64)
