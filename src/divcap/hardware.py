"""Which device to run on, and which number formats it is fast at."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from divcap.errors import UsageError

# The values of ONEDNN_MAX_CPU_ISA that rule each feature out. Any other value allows it.
_BEFORE_AVX2 = ("SSE41", "AVX")
_BEFORE_AVX512 = (*_BEFORE_AVX2, "AVX2", "AVX2_VNNI", "AVX2_VNNI_2")
_BEFORE_BFLOAT16 = (*_BEFORE_AVX512, "AVX512_CORE", "AVX512_CORE_VNNI")
_RULED_OUT_BY = {
    "avx2": _BEFORE_AVX2,
    "avx512_vnni": (*_BEFORE_AVX512, "AVX512_CORE"),
    "avx512_bf16": _BEFORE_BFLOAT16,
    "amx_tile": _BEFORE_BFLOAT16,
}
# glibc's names for mallopt's settings, and the most that the second may be.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_LARGEST_HEAP_BLOCK = 32 << 20
# Twice as many as one step of writing uses.
_KERNELS_KEPT = 96


def keep_freed_memory() -> None:
    """Stops glibc from handing each large activation back to the system, only to ask for it again.

    The page faults that follow take a third of an image tower's time.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_HEAP_BLOCK)
        mallopt(_M_TRIM_THRESHOLD, 4 * _LARGEST_HEAP_BLOCK)


def keep_few_kernels() -> None:
    """Limits the kernels that oneDNN keeps. It reads the limit once, so call this before any product.

    oneDNN compiles a kernel for each shape of matrix, and a VLM's shapes change with every step of writing.
    The 1,024 that it would keep take over 500 MB, and compiling them again costs about 1% of the time.
    """
    # The second is the limit of torch's own cache, which holds on to the same kernels.
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, str(_KERNELS_KEPT))


@contextmanager
def single_threaded() -> Iterator[None]:
    """For work on a thread other than the one that will go on to run the model.

    OpenMP keeps a team of threads for each thread that has used one. With two teams it has more threads than
    there are cores, and then puts them to sleep between operations, of which a caption takes thousands.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA or the CPU. Other accelerators lack some operations, and must be asked for by name."""
    if name == "auto":
        cards = range(torch.cuda.device_count() or 1) if torch.cuda.is_available() else ()
        card = next(filter(_has_kernels, cards), None)
        return torch.device("cpu" if card is None else f"cuda:{card}" if card else "cuda")
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # Backends differ in what they raise.
        raise UsageError(f"the device '{name}' is not available here; try auto or cpu") from error
    return device


def _has_kernels(card: int) -> bool:
    """Whether this torch was built for a CUDA card, which `is_available` does not ask.

    Machine code (sm) runs on its own generation from its minor version on, PTX (compute) on any later card.
    """
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    ours = tuple(torch.cuda.get_device_capability(card))
    # ROCm builds name their cards otherwise.
    return not builds or any(
        (int(major), int(minor)) <= ours and (kind == "compute" or int(major) == ours[0])
        for kind, major, minor in builds
    )


def _cpu_has(*features: str) -> bool:
    """Whether oneDNN will use one of them. Without, a format is emulated, many times slower than float32."""
    limit = (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")).upper()
    allowed = (feature for feature in features if limit not in _RULED_OUT_BY.get(feature, ()))
    return torch.backends.mkldnn.is_available() and any(map(torch.cpu.get_capabilities().get, allowed))


def is_arm() -> bool:
    return "neon" in torch.cpu.get_capabilities()


def _has_arm_dot_product() -> bool:
    return bool(torch.cpu.get_capabilities().get("dot"))


def fast_at_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and _cpu_has("avx512_bf16", "amx_tile")


def fast_at_int8(device: torch.device) -> bool:
    return device.type == "cpu" and (_cpu_has("avx512_vnni", "avx2") or _has_arm_dot_product())


def largest_int8_weight() -> int:
    """Without a dot product, pairs of products are summed in 16 bits, which holds 2 · 255 · 63 at most."""
    return 127 if _cpu_has("avx512_vnni") or _has_arm_dot_product() else 63


def mixed_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    """Matrix products in bfloat16 where that is faster, for training."""
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and fast_at_bfloat16(device))
