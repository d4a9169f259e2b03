"""The network class behind each `architecture`."""

from divcap.models.config import ModelConfig
from divcap.models.dml import Dml
from divcap.models.network import Network, Widths
from divcap.models.org import Org
from divcap.models.scg_sp import ScgSp
from divcap.models.slots import SlotNetwork
from divcap.text.concepts import Concepts
from divcap.text.vocabulary import Vocabulary

ARCHITECTURES: dict[str, type[Network]] = {"scg-sp": ScgSp, "div-bs": SlotNetwork, "dml": Dml, "org-trl": Org}


def build_network(config: ModelConfig, vocabulary: Vocabulary, concepts: Concepts, widths: Widths) -> Network:
    return ARCHITECTURES[config.architecture](config, vocabulary, concepts, widths)
