"""From a VLM's name to its back end."""

from pathlib import Path

from divcap.errors import ModelError
from divcap.pretrained.kernels import Backend
from divcap.pretrained.vlm import DEFAULT_VLM
from divcap.pretrained.vlm.plain import PlainSmolVlm
from divcap.pretrained.vlm.protocol import Vlm
from divcap.pretrained.vlm.smolvlm import SmolVlm
from divcap.progress import Progress
from divcap.storage.hub import is_cached, model_files


def open_vlm(name: str, backend: Backend, progress: Progress) -> Vlm:
    """`name` is a server's URL, a folder, or a hub repository."""
    if "://" in name:
        from divcap.pretrained.vlm.served import ServedVlm

        return ServedVlm(name)
    return PlainSmolVlm(SmolVlm(vlm_files(name, progress), backend))


def vlm_files(name: str, progress: Progress) -> Path:
    if not Path(name).is_dir() and (name.count("/") != 1 or name[0] in "./"):
        raise ModelError(f"{name}: not a folder, a hub repository (owner/name) or a URL (http://...)")
    if name == DEFAULT_VLM and not is_cached(name):
        progress.warn(f"downloading {name.partition('@')[0]}, 2 GB, once; the model 'fast' does without")
    return model_files(name)
