"""The package behind each `architecture`. CONTRIBUTING.md says what one holds.

Its modules are imported one by one when needed, so captioning loads no criterion and no other method.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from divcap.errors import UsageError
from divcap.modules.config import CriterionConfig, NetworkConfig

if TYPE_CHECKING:
    from divcap.modules.criterion import CaptionCriterion
    from divcap.modules.network import DataSpec, Network

METHODS = {
    "scg-sp": "divcap.methods.scg_sp",
    "div-bs": "divcap.methods.div_bs",
    "dml": "divcap.methods.dml",
    "seq-cvae": "divcap.methods.seq_cvae",
    "cos-cvae": "divcap.methods.cos_cvae",
    "str": "divcap.methods.str",
    "org-trl": "divcap.methods.org_trl",
}


def config_classes(architecture: object) -> tuple[type[NetworkConfig], type[CriterionConfig]]:
    module = _module(architecture, "config")
    return module.Config, getattr(module, "LossConfig", CriterionConfig)


def build_network(config: NetworkConfig, spec: "DataSpec") -> "Network":
    return _module(config.architecture, "model").build(config, spec)


def criterion_class(architecture: str) -> type["CaptionCriterion"]:
    return _module(architecture, "criterion").Criterion


def _module(architecture: object, name: str) -> Any:
    if not isinstance(architecture, str) or architecture not in METHODS:
        raise UsageError(f"key 'architecture' must be one of {', '.join(METHODS)}, not {architecture!r}")
    return import_module(f"{METHODS[architecture]}.{name}")
