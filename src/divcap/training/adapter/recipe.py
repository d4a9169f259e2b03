"""Every setting of a run that trains an adapter."""

from collections.abc import Mapping
from typing import Any

from divcap.errors import UsageError
from divcap.methods.vlm_slots.config import Config, LossConfig
from divcap.modules.config import setting

# These shape the weights, or what they were trained to read, so tuning cannot change them.
_FIXED_BY_PARENT = ("vlm", "rank")
# Thirty clips are soon learned by heart, so a style gets few steps, and small ones.
FOR_A_STYLE = {"min_steps": 100, "batch_size": 2, "learning_rate": 5e-4}


class AdapterRecipe(Config, LossConfig):
    epochs: int = setting(1, "Passes over the videos", ge=1)
    min_steps: int = setting(0, "To reach this, an epoch may be several passes")
    batch_size: int = setting(4, "Videos", ge=1)
    learning_rate: float = setting(1e-3, "Of AdamW, at the top of one cycle")
    seed: int = setting(0, "Of weights and batches")
    validation_share: float = setting(0.1, "Held out if there is no `val` split", lt=1)
    validation_videos: int = setting(100, "The most to validate on", ge=2)
    terms: str = setting("", "The data's terms of use, for the cards of this model and its descendants")

    @property
    def model(self) -> Config:
        return Config.of(dict(self))


def adapter_recipe(usual: Mapping[str, Any], own: Mapping[str, Any], parent: Config | None) -> AdapterRecipe:
    """Later ones win: the settings of the `parent` that is tuned, the `usual` ones, and the user's `own`."""
    for key in own:
        if key not in AdapterRecipe.model_fields:
            raise UsageError(
                f"recipe key '{key}' does not apply to an adapter; its keys are "
                f"{', '.join(AdapterRecipe.model_fields)}. To tune the set model, use --from fast"
            )
        if parent and key in _FIXED_BY_PARENT and own[key] != getattr(parent, key):
            raise UsageError(f"recipe key '{key}' is fixed by the model that --from names")
    return AdapterRecipe.of(dict(parent or {}) | dict(usual) | dict(own))
