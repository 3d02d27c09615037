"""One GEMM for linear layers that have the same input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tilewise._torch import runtime
from tilewise._torch.call import ACTIVATIONS, GATED
from tilewise._torch.functions import linear, run_linear
from tilewise._torch.models.folding import FoldedNorm
from tilewise._torch.models.holding import QuantizedLinear, join, joined
from tilewise._torch.models.merging import merge, merged, whole_of
from tilewise._torch.modules import _DENSE_KINDS, SIXTEEN_BIT_TYPES, Linear
from tilewise._torch.observers import is_unobserved
from tilewise._torch.operators import define, ops
from tilewise._torch.quantized.forms import Form
from tilewise._torch.quantized.weight import WEIGHT_SCHEMA, QuantizedWeight

# How much of the next GEMM's weight each one of a decoding step brings into L2.
# More gains nothing on an H100, and slows small models and large batches.
READ_AHEAD_BYTES = 4 << 20
# What each applies to the gate. No GEMM's kernel has the last.
GATES = {"swiglu": "silu", "geglu": "gelu", "geglu_erf": "gelu_erf"}

_hoppers: dict[int, bool] = {}


def _is_hopper(gpu: int) -> bool:
    if gpu not in _hoppers:
        _hoppers[gpu] = runtime.is_hopper(gpu)
    return _hoppers[gpu]


# This is all that `assume_constant_result` does, but calling that would import the compiler.
_is_hopper._dynamo_marked_constant = True  # type: ignore[attr-defined]


def has_kernels(tensor: Tensor) -> bool:
    """Whether our GEMMs are the ones to use. Elsewhere, fused ones are slower than PyTorch's."""
    return (
        tensor.dtype in SIXTEEN_BIT_TYPES
        and (tensor.is_cuda or tensor.device.type == runtime.DEVICE_TYPE)
        and _is_hopper(tensor.device.index)
    )


def inputs_of(layer: Any) -> Any:
    is_quantized = type(layer) is QuantizedLinear
    return layer.in_features if is_quantized else layer._parameters["weight"].shape[1]


def merge_layers(layers: Sequence[Any]) -> None:
    kinds = set(map(type, layers))
    if len(layers) < 2 or len({getattr(x, "bias", None) is None for x in layers}) > 1:
        return
    if kinds == {Linear}:
        merge([layer.weight for layer in layers])
    elif kinds == {QuantizedLinear}:
        join(layers)
    else:
        return
    merge([layer.bias for layer in layers])


def cast_for(layers: Sequence[Any]) -> dict[str, Any]:
    """The options with which a norm gives these layers their input in FP8, if they take that."""
    weight = _quantized_whole(layers) if type(layers[0]) is QuantizedLinear else None
    if weight is None or weight.activations is None:
        return {}
    scaling = weight.activation_scaling
    return {"quantize": scaling} | ({"block_size": weight.group_size} if scaling == "block" else {})


def project(
    x: Any,
    layers: Sequence[nn.Module],
    activation: Any = None,
    residual: Tensor | None = None,
    is_constant: bool = False,
    then: nn.Module | None = None,
    norm: FoldedNorm | None = None,
) -> Tensor:
    """`activation(torch.cat([layer(x) for layer in layers], -1)) + residual`.

    Args:
        x: A tensor, or the codes and scales that `cast_for` asks for.
        then: The first linear layer of the next GEMM. While decoding, it starts to be read.
        norm: With a residual, the norm that the result will go through. Without, the one that `x`
            has yet to.
    """
    biases = [layer._parameters["bias"] for layer in layers]
    x, scales = x if isinstance(x, tuple) else (x, None)
    upcoming = _stored(then, x) if then is not None and x.dim() == 3 and x.shape[1] == 1 else None
    options = activation, residual, is_constant, upcoming
    if norm is not None:
        if (result := _with_norm(norm, x, layers, biases, *options)) is not None:
            return result
        x = norm.of(x) if residual is None else x
    if QuantizedLinear in [type(layer) for layer in layers]:
        return _project_quantized(x, scales, layers, biases, *options)
    weights = [layer._parameters["weight"] for layer in layers]
    if not has_kernels(x):
        results = [nn.functional.linear(x, *each) for each in zip(weights, biases, strict=True)]
        return _finished(results, activation, residual)
    if is_unobserved(x, weights[0]) or (
        len(layers) == 1 and upcoming is None and activation is None
    ):
        return _joined_linear(x, weights, biases, *options)
    return ops.joined_linear(x, weights, biases, *options)


def _with_norm(
    norm: FoldedNorm, x: Tensor, layers: Sequence[Any], biases: Sequence[Any], *options: Any
) -> Tensor | None:
    activation, residual, is_constant, upcoming = options
    weight, (can_add, bias) = joined_weight(layers), _joined_bias(biases)
    if weight is None or not can_add or not can_finish(weight.shape, activation):
        return None
    arguments = weight, bias, residual, activation, is_constant, _start_of(upcoming)
    return norm.end(*arguments) if residual is None else norm.start(x, *arguments)


def _stored(layer: nn.Module, x: Tensor) -> Tensor | None:
    """What its GEMM mostly reads."""
    tensor = (
        layer._buffers.get("codes")
        if type(layer) is QuantizedLinear
        else layer._parameters.get("weight")
    )
    is_plain = type(tensor) in _DENSE_KINDS and tensor.device == x.device
    return tensor if is_plain and READ_AHEAD_BYTES else None


def _start_of(upcoming: Tensor | None) -> Tensor | None:
    if upcoming is None:
        return None
    whole = whole_of(upcoming)
    rows = READ_AHEAD_BYTES * whole.shape[0] // max(whole.nbytes, 1)
    return whole if rows >= whole.shape[0] else whole.data[:rows]


def _joined_bias(biases: Sequence[Any]) -> tuple[bool, Tensor | None]:
    """Whether one GEMM can add them, and by which vector."""
    present = [bias for bias in biases if bias is not None]
    bias = merged(present) if len(present) == len(biases) else None
    return bias is not None or not present, bias


def can_finish(shape: Sequence[int], activation: str | None) -> bool:
    """The fast kernels can gate only aligned weights."""
    return activation is None or (activation in GATED and shape[0] % 16 == shape[1] % 8 == 0)


def _multiplied(
    x: Any,
    weight: Any,
    bias: Tensor | None,
    activation: Any,
    residual: Tensor | None,
    is_constant: bool,
    upcoming: Tensor | None,
) -> Tensor:
    ahead = _start_of(upcoming)
    if can_finish(weight.shape, activation):
        return run_linear(x, weight, bias, residual, activation, is_constant, ahead)
    product = run_linear(x, weight, bias, None, None, is_constant, ahead)
    return _finished([product], activation, residual)


def _joined_linear(
    x: Tensor, weights: Sequence[Any], biases: Sequence[Any], *options: Any
) -> Tensor:
    weight, (can_add, bias) = merged(weights), _joined_bias(biases)
    if weight is not None and can_add:
        return _multiplied(x, weight, bias, *options)
    results = [linear(x, *each) for each in zip(weights, biases, strict=True)]
    return _finished(results, *options[:2])


def _quantized_whole(layers: Sequence[Any]) -> QuantizedWeight | None:
    if any(type(layer) is not QuantizedLinear for layer in layers):
        return None
    are_alike = len({layer._parameters["bias"] is None for layer in layers}) == 1
    return joined(layers) if are_alike else None


def joined_weight(layers: Sequence[Any]) -> Any:
    """None if they run as separate GEMMs."""
    is_dense = all(type(layer) is Linear for layer in layers)
    return (
        merged([x._parameters["weight"] for x in layers]) if is_dense else _quantized_whole(layers)
    )


def _project_quantized(
    x: Tensor, scales: Tensor | None, layers: Sequence[Any], biases: Sequence[Any], *options: Any
) -> Tensor:
    weight = _quantized_whole(layers)
    if weight is None:
        return _finished([layer(x) for layer in layers], *options[:2])
    if is_unobserved(x, weight.codes):
        return _joined_quantized(weight, x, scales, biases, *options)
    return ops.joined_quantized_linear(x, scales, biases, *options, *weight.fields())


def _joined_quantized(
    weight: QuantizedWeight, x: Tensor, scales: Tensor | None, biases: Sequence[Any], *options: Any
) -> Tensor:
    can_add, bias = _joined_bias(biases)
    bias = bias if can_add else torch.cat(list(biases))
    return _multiplied(x if scales is None else (x, scales), weight, bias, *options)


def _finished(results: list[Tensor], activation: str | None, residual: Tensor | None) -> Tensor:
    if activation is None:
        result = results[0] if len(results) == 1 else torch.cat(results, -1)
    else:
        gate, up = results if len(results) == 2 else results[0].chunk(2, -1)
        result = ACTIVATIONS[GATES[activation]](gate) * up
    return result if residual is None else result + residual


def _new_result(x: Tensor, features: int, activation: str | None, dtype: torch.dtype) -> Tensor:
    return x.new_empty(*x.shape[:-1], features // 2 if activation else features, dtype=dtype)


def _new_quantized_result(x: Tensor, _: Any, __: Any, activation: Any, *rest: Any) -> Tensor:
    form = Form(*rest[3:-3])
    return _new_result(x, form.shape[0], activation, form.dtype)


# Where the weights and the biases lie is known only when compiled code runs.
_OPTIONS = "Tensor?[] biases, str? activation, Tensor? residual, bool is_constant, Tensor? upcoming"
define(
    f"joined_linear(Tensor x, Tensor[] weights, {_OPTIONS}) -> Tensor",
    lambda *arguments: _joined_linear(*arguments).contiguous(),
    lambda x, weights, _, gate, *__: _new_result(x, sum(map(len, weights)), gate, x.dtype),
    torch.Tag.flexible_layout,
)
define(
    f"joined_quantized_linear(Tensor x, Tensor? scales, {_OPTIONS}, {WEIGHT_SCHEMA}) -> Tensor",
    lambda *given: _joined_quantized(QuantizedWeight(*given[7:]), *given[:7]).contiguous(),
    _new_quantized_result,
    torch.Tag.flexible_layout,
)


class Gemm(NamedTuple):
    """One that `project` runs."""

    layers: Sequence[Any]
    activation: str | None = None
    has_residual: bool = False
    is_chained: bool = False
