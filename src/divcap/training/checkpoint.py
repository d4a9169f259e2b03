"""The state of an unfinished run, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn, optim

from divcap.errors import InputError
from divcap.files import atomic_path

CHECKPOINT_FORMAT = 1
CHECKPOINT = "checkpoint.safetensors"
_OPTIMIZER = "optimizer."


@dataclass
class RunState:
    """`recipe` and `data` (a digest) say which run this is. `history` has one entry for each validation."""

    recipe: dict[str, Any]
    data: str
    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    loss_sums: dict[str, float] = field(default_factory=dict)


def save_checkpoint(path: Path, state: RunState, modules: nn.Module, optimizer: optim.Optimizer) -> None:
    tensors = dict(modules.state_dict()) | {
        f"{_OPTIMIZER}{index}.{name}": value
        for index, moments in optimizer.state_dict()["state"].items()
        for name, value in moments.items()
    }
    with atomic_path(path) as temporary:
        try:
            about = json.dumps({"format": CHECKPOINT_FORMAT, "state": asdict(state)})
            save_file(
                {name: value.contiguous() for name, value in tensors.items()}, temporary, {"run": about}
            )
        except SafetensorError as error:
            raise InputError(path, f"cannot write: {error}") from error


def read_run_state(path: Path) -> RunState:
    try:
        with safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["run"])
        if about["format"] > CHECKPOINT_FORMAT:
            raise InputError(path, f"format {about['format']} needs a newer divcap")
        return RunState(**about["state"])
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(path, f"damaged ({error}); add --overwrite to start again") from error


def restore(path: Path, modules: nn.Module, optimizer: optim.Optimizer) -> None:
    weights, moments = {}, dict[int, dict[str, Any]]()
    with safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118
            if key.startswith(_OPTIMIZER):
                _, index, name = key.split(".")
                moments.setdefault(int(index), {})[name] = file.get_tensor(key).clone()
            else:
                weights[key] = file.get_tensor(key)
    try:
        modules.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(path, "does not fit this run's network; delete it and add --overwrite") from error
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
