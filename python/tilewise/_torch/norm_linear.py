"""A linear layer after an RMSNorm, which a GEMM of a few rows does in its own kernel."""

from __future__ import annotations

from typing import Any, NamedTuple

from torch import Tensor
from torch._C import _is_any_autocast_enabled

from tilewise import _core
from tilewise._torch.activations import Activation
from tilewise._torch.call import ACTIVATIONS
from tilewise._torch.functions import run_linear, tensor_to_read
from tilewise._torch.norms import rms_norm
from tilewise._torch.observers import has_default_device, is_unobserved, without_mode
from tilewise._torch.operators import linear_product
from tilewise._torch.quantized.linear import launch_with_norm
from tilewise._torch.quantized.weight import QuantizedWeight


class InputNorm(NamedTuple):
    weight: Tensor
    eps: float
    weight_offset: float

    def of(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.weight, eps=self.eps, weight_offset=self.weight_offset)


def norm_linear(
    x: Tensor,
    norm_weight: Tensor,
    weight: Tensor | QuantizedWeight,
    bias: Tensor | None = None,
    *,
    eps: float = 1e-6,
    weight_offset: float = 0.0,
    activation: Activation | None = None,
    constant_weight: bool = False,
    read_next: Tensor | QuantizedWeight | None = None,
) -> Tensor:
    """`linear(rms_norm(x, norm_weight), weight, bias)`, in one kernel where that is faster."""
    norm = InputNorm(norm_weight, eps, weight_offset)
    ahead = None if read_next is None else tensor_to_read(read_next)
    arguments = norm, x, weight, bias, None, activation, bool(constant_weight), ahead
    if has_default_device():
        return without_mode(run_norm_linear, *arguments)
    return run_norm_linear(*arguments)


def run_norm_linear(norm: InputNorm | None, x: Any, weight: Any, *others: Any) -> Tensor:
    """The others are `run_linear`'s."""
    if norm is None:
        return run_linear(x, weight, *others)
    result = _folded(norm, x, weight, *others)
    return run_linear(norm.of(x), weight, *others) if result is None else result


def _folded(norm: InputNorm, x: Tensor, weight: Any, *others: Any) -> Tensor | None:
    bias, residual, activation, _, _ = others
    is_quantized = type(weight) is QuantizedWeight
    if (
        not is_unobserved(x, weight.codes if is_quantized else weight, norm.weight, bias, residual)
        or _is_any_autocast_enabled()
        or not x.is_cuda
        or x.shape[:-1].numel() > _core.most_normed_rows
        or (activation is not None and activation not in ACTIVATIONS)
    ):
        return None
    if is_quantized:
        return launch_with_norm(norm, x, weight, *others)
    product = linear_product(x, weight, *others)
    return None if product is None else product.launch_with_norm(norm)
