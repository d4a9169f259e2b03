"""The settings of an adapter and of its loss."""

from divcap.modules.config import Settings, setting
from divcap.pretrained.vlm import DEFAULT_VLM
from divcap.storage.models.model_names import ADAPTER_ARCHITECTURE

MOST_TOKENS = 512


class Config(Settings):
    """What shapes an adapter. A model folder stores these."""

    architecture: str = setting(ADAPTER_ARCHITECTURE, "The method")
    vlm: str = setting(DEFAULT_VLM, "The frozen SmolVLM checkpoint: `NAME[@revision]` or a folder")
    rank: int = setting(16, "Of the low-rank changes to the VLM's attention", ge=1, le=256)
    frames: int = setting(2, "Sampled from each video. Near copies are left out", ge=1, le=16)
    frame_width: int = setting(512, "In pixels. Upright frames are made square at this size", ge=16, le=1024)
    frame_height: int = setting(384, "In pixels, of all other frames", ge=16, le=1024)
    max_tokens: int = setting(32, "The longest caption that a slot may write", ge=1, le=MOST_TOKENS)
    concept_head: bool = setting(True, "A slot names its fact in a phrase before it writes its caption")
    see_action: bool = setting(True, "The other slots see the caption that the action slot settled on")


class StyleConfig(Settings):
    """What tuning found out about a user's captions. A model folder stores these with the style's adapter."""

    max_tokens: int = setting(32, "The longest caption in the style", ge=1, le=MOST_TOKENS)
    verdict_shift: float = setting(0.0, "The log-odds that the checker takes off for the style alone")
    words: list[str] = setting([], "The labels, names and terms that it may add to a plain caption's words")
    most_words: int = setting(0, "How many of those one caption may have")
    captions_joined: int = setting(1, "How many plain captions have the facts of one in the style", ge=1)


class LossConfig(Settings):
    sentence_share: float = setting(
        0.5, "The share of slots that learn their caption as well as their phrase. Less is quicker", le=1
    )
    claims: int = setting(1, "Pairs of a true and a false claim that each written set gives the checker")
    restyled_share: float = setting(0.3, "The share of claims that are put in another style", le=1)
    verdict_weight: float = setting(3.0, "Of the checker's loss")
    unlikelihood_weight: float = setting(1.0, "Of the loss on captions that were judged false or vague")
    teacher_weight: float = setting(
        0.0, "TRL: the caption loss is (1 - λ) CE + λ KL, with the starting model as the teacher", le=1
    )
    teacher_k: int = setting(50, "Soft targets for each token", ge=1)
    teacher_temperature: float = setting(2.0, "Of the teacher's softmax", gt=0)
