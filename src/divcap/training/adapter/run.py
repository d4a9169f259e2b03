"""A whole run that trains an adapter: from captions and videos to a model folder, resumable at any point."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from divcap.data.caption_sets import read_caption_sets
from divcap.errors import InputError, name_a_few
from divcap.methods.vlm_slots.folder import StoredAdapter, save_adapter
from divcap.methods.vlm_slots.model import Adapter, VlmSlots
from divcap.pretrained.kernels import Backend
from divcap.pretrained.vlm.loading import vlm_files
from divcap.pretrained.vlm.smolvlm import SmolVlm
from divcap.progress import SILENT, Progress
from divcap.storage.checkpoint import CHECKPOINT, RunState, restore, save_checkpoint
from divcap.storage.hub import lasting_name
from divcap.training.adapter.prefixes import Prefixes, Span
from divcap.training.adapter.recipe import AdapterRecipe
from divcap.training.adapter.trainer import AdapterTrainer, Item
from divcap.training.logs import Log
from divcap.training.loop import run_steps
from divcap.training.resuming import AGAIN, Outcome, earlier_run, locked


@dataclass(frozen=True)
class Parent:
    """The adapter that a run starts from, and the name that the user gave it."""

    name: str
    stored: StoredAdapter


def train_adapter(
    recipe: AdapterRecipe,
    captions: Path,
    videos: Path,
    folder: Path,
    *,
    parent: Parent | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Outcome:
    """Train into `folder`, or carry on with the same run there."""
    items = [
        (Span(videos / found.video, found.start, found.end), found)
        for found in read_caption_sets(captions, progress)
    ]
    asked = RunState(dict(recipe), _digest(items, parent), features="")
    with locked(folder):
        earlier, finished = _same_run(folder, asked, overwrite)
        if finished is not None:
            progress.note(f"{folder} is already trained")
            return Outcome(finished, 0)
        vlm = SmolVlm(vlm_files(recipe.vlm, progress), Backend.choose(device))
        model = _starting_model(vlm, recipe, parent)
        prefixes = Prefixes(model)
        readable = prefixes.compute((span for span, _ in items), progress)
        usable = [item for item in items if item[0] in readable]
        train, validation = _split(usable, recipe)
        if not train:
            raise InputError(captions, f"too few of its videos can be read in {videos}")
        teacher = parent.stored.on(vlm, recipe.model) if parent else None
        trainer = AdapterTrainer(model, train, prefixes, recipe, teacher)
        progress.note(
            f"{len(train)} training videos, {len(validation)} validation videos, {trainer.steps} steps"
        )
        state = earlier or asked
        if earlier:
            restore(folder / CHECKPOINT, model.adapter, trainer.optimizer)
            progress.note(f"resuming at step {state.step} of {trainer.steps}")
        _run_epochs(trainer, model, state, validation, recipe.epochs, folder, progress)
        scores = {name: value for name, value in state.history[-1].items() if name.startswith("validation")}
        sizes = {"training videos": len(train), "validation videos": len(validation), "steps": trainer.steps}
        _save(folder, model, _facts(state, scores, sizes, captions, recipe, parent), parent)
        (folder / CHECKPOINT).unlink()
        return Outcome(scores, len(items) - len(usable))


def _same_run(
    folder: Path, asked: RunState, overwrite: bool
) -> tuple[RunState | None, dict[str, float] | None]:
    """As `earlier_run`, if that is the run `asked` for. Any other is an error, without `overwrite`."""
    try:
        earlier, finished = earlier_run(folder)
        if earlier and (
            changed := [key for key in asked.recipe if earlier.recipe.get(key) != asked.recipe[key]]
        ):
            raise InputError(folder, f"holds a run with another {name_a_few(changed)}; {AGAIN}")
        if earlier and earlier.data != asked.data:
            raise InputError(folder, f"holds a run on other captions, or from another model; {AGAIN}")
    except InputError:
        if overwrite:
            return None, None
        raise
    # A stopped command with --overwrite must carry on too, not overwrite its own work.
    return (None, None) if overwrite and finished is not None else (earlier, finished)


def _starting_model(vlm: SmolVlm, recipe: AdapterRecipe, parent: Parent | None) -> VlmSlots:
    if parent:
        return parent.stored.on(vlm, recipe.model)
    torch.manual_seed(recipe.seed)
    return VlmSlots(vlm, Adapter(vlm.shape, recipe.rank), recipe.model.changed(vlm=lasting_name(recipe.vlm)))


def _split(items: Sequence[Item], recipe: AdapterRecipe) -> tuple[list[Item], list[Item]]:
    """Training and validation items. All parts of one video go the same way, by a hash of its name."""
    names = sorted(
        {found.video for _, found in items}, key=lambda name: hashlib.sha256(ascii(name).encode()).digest()
    )
    held = set(names[: min(round(recipe.validation_share * len(names)), recipe.validation_videos)])
    return [item for item in items if item[1].video not in held], [
        item for item in items if item[1].video in held
    ]


def _run_epochs(
    trainer: AdapterTrainer,
    model: VlmSlots,
    state: RunState,
    validation: Sequence[Item],
    epochs: int,
    folder: Path,
    progress: Progress,
) -> None:
    def checkpoint() -> None:
        save_checkpoint(folder / CHECKPOINT, state, model.adapter, trainer.optimizer)

    for epoch in range(len(state.history) + 1, epochs + 1):
        first, last = (trainer.steps * number // epochs for number in (epoch - 1, epoch))
        run_steps(trainer, state, last, checkpoint, f"epoch {epoch}/{epochs}", progress)
        losses = {f"{name}_loss": total / (last - first) for name, total in state.loss_sums.items()}
        losses |= {
            f"validation_{name}_loss": value for name, value in trainer.losses(validation, progress).items()
        }
        state.history.append(
            {"epoch": epoch} | {name: round(value, 3) for name, value in sorted(losses.items())}
        )
        state.loss_sums = {}
        Log(folder, tensorboard=False).write(state.history)
        checkpoint()


def _facts(
    state: RunState,
    scores: dict[str, float],
    sizes: dict[str, int],
    captions: Path,
    recipe: AdapterRecipe,
    parent: Parent | None,
) -> dict[str, Any]:
    """The `training` section of model.json."""
    inherited = parent.stored.training.get("terms", []) if parent else []
    return {
        "finished": True,
        "recipe": state.recipe,
        "data": state.data,
        "features": state.features,
        "sizes": sizes,
        "parent": parent and {"name": Path(parent.name).name, "identity": parent.stored.identity},
        "files": [captions.name],
        "terms": list(dict.fromkeys(filter(None, [*inherited, recipe.terms]))),
        "validation": scores,
        "history": state.history,
    }


def _save(folder: Path, model: VlmSlots, facts: dict[str, Any], parent: Parent | None) -> None:
    stored = StoredAdapter(model.config, model.adapter.state_dict(), model.vlm.fingerprint, training=facts)
    save_adapter(folder, replace(stored, calibration=parent.stored.calibration) if parent else stored)


def _digest(items: Sequence[Item], parent: Parent | None) -> str:
    parts = [found.model_dump_json() for _, found in items] + [parent.stored.identity if parent else ""]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
