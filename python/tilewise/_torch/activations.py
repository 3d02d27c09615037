"""What the kernels' activations compute, in PyTorch's own operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from torch import Tensor
from torch.nn import functional

Activation = Literal["relu", "gelu", "silu", "gelu_erf", "swiglu", "geglu", "clamped_swiglu"]

_GATE_LIMIT = 7
_GATE_SLOPE = 1.702


def _tanh_gelu(x: Tensor) -> Tensor:
    return functional.gelu(x, approximate="tanh")


def _clamped_swiglu(gate: Tensor, up: Tensor) -> Tensor:
    gate = gate.clamp(max=_GATE_LIMIT)
    return gate * (_GATE_SLOPE * gate).sigmoid() * (up.clamp(-_GATE_LIMIT, _GATE_LIMIT) + 1)


def _on_halves(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: function(*x.chunk(2, -1))


# These take [gate | up], and give half as many columns.
GATED = {
    "swiglu": _on_halves(lambda gate, up: functional.silu(gate) * up),
    "geglu": _on_halves(lambda gate, up: _tanh_gelu(gate) * up),
    "clamped_swiglu": _on_halves(_clamped_swiglu),
}
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "gelu": _tanh_gelu,
    "silu": functional.silu,
    "gelu_erf": functional.gelu,
    **GATED,
}
