"""Linear layers for frozen encoders, in int8, bfloat16 or float32."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from divcap.errors import UsageError
from divcap.hardware import choose_device, fast_at_bfloat16, fast_at_int8, largest_int8_weight

PRECISIONS = ("auto", "int8", "bfloat16", "float32")

Linear = Callable[[Tensor], Tensor]


class Int8Linear:
    """y = x Wᵀ + b, with one scale per row of W and one per token of x.

    Scales per token keep a few very large tokens from costing the rest their resolution, and make each
    frame's result independent of the other frames in its batch. Each column's norm is moved from W to x:
    the channels where x is huge are those that W all but ignores, so this evens out both.
    """

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        self._balance = weight.norm(dim=0).clamp_(min=1e-12)
        weight = weight / self._balance
        peaks = torch.maximum(weight.amax(1), -weight.amin(1)).clamp_(min=1e-12)
        self._weight_scale = peaks / largest_int8_weight()
        levels = (weight / self._weight_scale[:, None]).round_().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(levels, None)
        self._weight_zero = torch.zeros(len(weight), dtype=torch.int64)
        self._bias = bias.to(dtype)
        self._dtype = dtype

    def __call__(self, inputs: Tensor) -> Tensor:
        scaled = inputs * self._balance
        step = torch.maximum(scaled.amax(-1, keepdim=True), -scaled.amin(-1, keepdim=True))
        step = step.clamp_(min=1e-12) / 127
        # Unsigned, because oneDNN falls back to a thousand times slower kernel for signed inputs. Adding
        # 128.5 turns the cast's truncation into rounding, and two casts are twice as fast as a direct one.
        levels = scaled.div_(step).add_(128.5).to(torch.int16).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 128, self._packed, self._weight_scale, self._weight_zero, None,
            1.0, 0, self._dtype, "none", [], "",
        )  # fmt: skip
        return torch.addcmul(self._bias, product, step.to(self._dtype), out=product)


@cache
def _int8_kernel_works() -> bool:
    """The kernel is not a stable part of torch's interface, so it is tried before it is trusted."""
    weight = torch.linspace(-1, 1, 64 * 64).view(64, 64)
    try:
        result = Int8Linear(weight, torch.zeros(64), torch.float32)(weight)
    except (AttributeError, RuntimeError):
        return False
    return torch.allclose(result, weight @ weight.T, atol=0.5)


@dataclass(frozen=True)
class Backend:
    """Where and in which number format an encoder runs. `dtype` is that of its activations."""

    device: torch.device
    precision: str
    dtype: torch.dtype

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto", *, has_int8: bool = True) -> "Backend":
        """`auto` is the fastest format that both the device and the encoder (`has_int8`) support."""
        if precision not in PRECISIONS:
            raise UsageError(f"unknown precision '{precision}'; choose from {', '.join(PRECISIONS)}")
        place = choose_device(device)
        half = fast_at_bfloat16(place)
        if precision in ("auto", "int8"):
            if has_int8 and fast_at_int8(place) and _int8_kernel_works():
                return cls(place, "int8", torch.bfloat16 if half else torch.float32)
            if precision == "int8":
                raise UsageError("int8 needs a SigLIP encoder and a processor with AVX2; use auto")
            precision = "bfloat16" if half else "float32"
        return cls(place, precision, getattr(torch, precision))

    def linear(self, weight: Tensor, bias: Tensor, *, sensitive: bool = False) -> Linear:
        """A layer from float32 weights. A `sensitive` one is never quantised."""
        if self.precision == "int8" and not sensitive:
            return Int8Linear(weight, bias, self.dtype)
        weight, bias = weight.to(self.device, self.dtype), bias.to(self.device, self.dtype)
        return lambda inputs: functional.linear(inputs.to(self.dtype), weight, bias)
