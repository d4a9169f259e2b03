"""The model folder: `model.json`, `vocabulary.json` and `model.safetensors`.

The weights carry a digest of themselves and one of the vocabulary and encoder they were trained with, so a
damaged file, or one from another model, is refused.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from divcap.errors import ModelError, UsageError
from divcap.files import write_atomically
from divcap.models.config import ModelConfig
from divcap.models.scg_sp import ScgSp
from divcap.streams import StreamInfo
from divcap.text.concepts import Concepts
from divcap.text.vocabulary import Vocabulary

MODEL_FORMAT = 1
SETTINGS, VOCABULARY, WEIGHTS = "model.json", "vocabulary.json", "model.safetensors"
_ARCHITECTURE = "scg-sp"
_NETWORK, _RANKING = "network.", "ranking."
_LARGEST_JSON = 64 << 20


@dataclass(frozen=True)
class StoredModel:
    """`ranking` holds the ranker's arrays. `identity` changes with anything here that changes a caption."""

    network: ScgSp
    stream: StreamInfo
    ranking: dict[str, Tensor]
    identity: str


def save_model(
    folder: Path, network: ScgSp, stream: StreamInfo, ranking: Mapping[str, Tensor], training: dict[str, Any]
) -> None:
    """Matrices are stored as float16. `training` is kept for people to read."""
    tensors = {
        _NETWORK + name: (value.half() if value.ndim > 1 else value).cpu().contiguous()
        for name, value in network.state_dict().items()
    } | {_RANKING + name: value for name, value in ranking.items()}
    words = {"words": network.vocabulary.words, "concepts": network.concepts.forms}
    settings = {
        "format": MODEL_FORMAT,
        "architecture": _ARCHITECTURE,
        "network": asdict(network.config),
        "streams": {"appearance": stream.to_dict()},
        "training": training,
    }
    seals = {"tensors": tensor_digest(tensors), "vocabulary": _json_digest(words), "stream": _space(stream)}
    write_atomically(folder / VOCABULARY, json.dumps(words, separators=(",", ":")) + "\n")
    # One key, because safetensors writes several in a random order.
    write_atomically(folder / WEIGHTS, save(tensors, {"seals": json.dumps(seals)}))
    write_atomically(folder / SETTINGS, json.dumps(settings, indent=1) + "\n")


def load_model(folder: Path) -> StoredModel:
    if not (folder / SETTINGS).is_file():
        raise ModelError(f"{folder}: not a divcap model: it has no {SETTINGS}")
    config, stream = _read_settings(folder / SETTINGS)
    words = _read_json(folder / VOCABULARY)
    tensors, seals = _read_weights(folder / WEIGHTS)
    if _json_digest(words) != seals.get("vocabulary"):
        raise ModelError(f"{folder / VOCABULARY}: not the vocabulary that these weights were trained with")
    if _space(stream) != seals.get("stream"):
        raise ModelError(f"{folder / SETTINGS}: not the encoder that these weights were trained with")
    weights = {name: value.float() for name, value in _section(tensors, _NETWORK).items()}
    vocabulary, concepts = Vocabulary(words["words"]), Concepts(words["concepts"])
    try:
        # Building the network draws random weights, which must not disturb the caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            network = ScgSp(config, vocabulary, concepts, stream.width, weights["concept_vectors"].shape[1])
        network.load_state_dict(weights, assign=True)
    except (RuntimeError, KeyError, AssertionError) as error:
        raise ModelError(f"{folder / SETTINGS}: does not describe the network in {WEIGHTS}") from error
    identity = _json_digest([seals, asdict(config), stream.frames])[:12]
    return StoredModel(network.eval().requires_grad_(False), stream, _section(tensors, _RANKING), identity)


def tensor_digest(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _json_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _space(stream: StreamInfo) -> str:
    return _json_digest([stream.fingerprint, asdict(stream.preprocessing), stream.width])


def _section(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def _read_json(path: Path) -> Any:
    try:
        if path.stat().st_size > _LARGEST_JSON:
            raise ModelError(f"{path}: larger than the limit of {_LARGEST_JSON >> 20} MB")
        return json.loads(path.read_bytes())
    except OSError as error:
        raise ModelError(f"{path}: cannot read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path}: not valid JSON ({error})") from error


def _read_settings(path: Path) -> tuple[ModelConfig, StreamInfo]:
    settings = _read_json(path)
    try:
        if settings["format"] > MODEL_FORMAT:
            raise ModelError(f"{path}: format {settings['format']} needs a newer divcap")
        if settings["architecture"] != _ARCHITECTURE:
            raise ModelError(f"{path}: the architecture '{settings['architecture']}' needs a newer divcap")
        return ModelConfig(**settings["network"]), StreamInfo.from_dict(settings["streams"]["appearance"])
    except KeyError as error:
        raise ModelError(f"{path}: not a divcap model: it lacks {error}") from error
    except (TypeError, ValueError, UsageError) as error:
        raise ModelError(f"{path}: damaged ({error})") from error


def _read_weights(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            seals = dict(json.loads(file.metadata()["seals"]))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{path}: the weights are missing, cut short or not divcap's ({error})") from error
    if tensor_digest(tensors) != seals.get("tensors"):
        raise ModelError(f"{path}: the weights are damaged: they do not match their checksum")
    return tensors, seals
