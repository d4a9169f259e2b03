"""Finding a pretrained model's files: a local folder, the hub's cache, or a download."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from divcap.errors import ModelError

# Weights in pickle formats are never fetched.
_WANTED = ["*.json", "*.safetensors", "*.txt", "*.model"]


def model_files(name: str | Path, revision: str | None = None) -> Path:
    """The folder holding `name`, a local folder or a hub repository. A cached copy needs no network."""
    if Path(name).is_dir():
        return Path(name)
    try:
        if folder := _cached(str(name), revision or "main"):
            return folder
        from huggingface_hub import snapshot_download

        return Path(snapshot_download(str(name), revision=revision, allow_patterns=_WANTED))
    except Exception as error:  # The hub client raises its own, its transport's and the system's errors.
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"cannot get the model '{name}': it is not a folder, not cached, and the hub did not supply it "
            f"({cause}). To work offline, download it elsewhere and give its local folder instead "
            "(for a captioner's image encoder: --encoder FOLDER)."
        ) from error


def _cached(name: str, revision: str) -> Path | None:
    """By the cache's documented layout: importing the hub's client takes a tenth of a command's time."""
    from huggingface_hub import constants

    repository = Path(constants.HF_HUB_CACHE) / f"models--{name.replace('/', '--')}"
    reference = repository / "refs" / revision
    folder = repository / "snapshots" / (reference.read_text().strip() if reference.is_file() else revision)
    return folder if hub_revision(folder) and _is_whole(folder) else None


def _is_whole(folder: Path) -> bool:
    """False for a download that was interrupted before the configuration or the last shard."""
    index = folder / "model.safetensors.index.json"
    shards = set(read_config(index)["weight_map"].values()) if index.exists() else {"model.safetensors"}
    return all((folder / name).exists() for name in {"config.json", *shards})


def hub_revision(folder: Path) -> str | None:
    """The commit of a folder in the hub's cache; None for any other folder."""
    is_snapshot = folder.parent.name == "snapshots" and re.fullmatch(r"[0-9a-f]{40}", folder.name)
    return folder.name if is_snapshot else None


def read_config(path: Path) -> dict[str, Any]:
    """One of a pretrained model's JSON files."""
    try:
        config = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ModelError(f"{path}: cannot read it: {getattr(error, 'strerror', None) or error}") from error
    if not isinstance(config, dict):
        raise ModelError(f"{path}: expected a JSON object")
    return config


def weights_fingerprint(folder: Path) -> str:
    """A hash of 256 evenly spaced samples of each weights file, which tells checkpoints apart quickly."""
    files = sorted(folder.glob("*.safetensors"))
    if not files:
        raise ModelError(
            f"{folder}: no .safetensors weights here; pickled weights (.bin, .pt) are never read"
        )
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as weights:
            for offset in range(0, size := path.stat().st_size, max(size // 256, 1)):
                weights.seek(offset)
                digest.update(weights.read(1024))
    return digest.hexdigest()[:32]
