"""Kernels of installed packages. Only their counts and times are kept, and none of their code."""

import importlib
import re
from typing import Any

import torch
from torch.nn.functional import logsigmoid, normalize

from corpus.cases import case, half

# Sequences, tokens, heads and a head's width. The last two are compiled in.
_SIZES = [(1, 512, 16, 128), (1, 4096, 16, 128), (4, 4096, 16, 128), (8, 1024, 8, 64)]
_ROWS = [(1, 512, 2048), (4, 4096, 2048), (8, 1024, 512)]

# fla-core has a variant of most kernels for each kind of attention. The first match counts, and
# some names are those of our own kernels' groups.
_TWINS = {
    "cumsum": "cumulative sum",
    "norm.*bwd": "norm backward",
    "norm": "norm",
    "conv1d|token_shift": "short convolution",
    "rotary": "rotary",
    "swiglu|sigmoid|swish": "elementwise",
    "recurrent": "recurrence",
    "parallel.*bwd": "attention backward",
    "parallel": "attention",
    "solve|inverse|merge_16": "chunk inverse",
    "wy_repr|w_u|wu_": "chunk representation",
    "kkt|intra|_A_|_A$|_dA": "chunk scores",
    "_h$|_h_|_dh": "chunk states",
    "_o$|_o_|_dv": "chunk outputs",
}


def _twins(kernel: str) -> str:
    matches = (name for pattern, name in _TWINS.items() if re.search(pattern, kernel))
    return next(matches, "chunk gradients")


def _train(function: str, *inputs: Any, **options: Any) -> None:
    """A forward and a backward pass."""
    module, name = function.rsplit(".", 1)
    for one in inputs:
        if one is not None:
            one.requires_grad_()
    result = getattr(importlib.import_module(f"fla.{module}"), name)(*inputs, **options)
    output = result[0] if isinstance(result, tuple) else result
    output.backward(torch.ones_like(output))


def _heads(*sizes: int) -> tuple[torch.Tensor, ...]:
    """Queries, keys and values."""
    return normalize(half(*sizes), dim=-1), normalize(half(*sizes), dim=-1), half(*sizes)


def _gates(*sizes: int) -> torch.Tensor:
    return logsigmoid(half(*sizes))


_attention = case(_twins, *_SIZES, package="fla")
_layer = case(_twins, *_ROWS, package="fla")


@_attention
def fla_gated_delta_rule(*sizes: int) -> None:
    rates = half(*sizes[:3]).sigmoid()
    _train("ops.chunk_gated_delta_rule", *_heads(*sizes), _gates(*sizes[:3]), rates)


@_attention
def fla_delta_rule(*sizes: int) -> None:
    _train("ops.chunk_delta_rule", *_heads(*sizes), half(*sizes[:3]).sigmoid())


@_attention
def fla_kda(*sizes: int) -> None:
    _train("ops.chunk_kda", *_heads(*sizes), _gates(*sizes).float(), half(*sizes[:3]).sigmoid())


@_attention
def fla_gla(*sizes: int) -> None:
    _train("ops.chunk_gla", *_heads(*sizes), _gates(*sizes))


@_attention
def fla_retention(*sizes: int) -> None:
    _train("ops.chunk_retention", *_heads(*sizes))


@_attention
def fla_rwkv6(*sizes: int) -> None:
    _train("ops.chunk_rwkv6", *_heads(*sizes), _gates(*sizes), half(*sizes[2:]))


@_attention
def fla_rwkv7(*sizes: int) -> None:
    r, k, v = _heads(*sizes)
    _train("ops.chunk_rwkv7", r, -0.5 * half(*sizes).sigmoid(), k, v, -k, 0.5 * k)


@_attention
def fla_parallel_gla(*sizes: int) -> None:
    _train("ops.parallel_simple_gla", *_heads(*sizes), _gates(*sizes[:3]))


@_layer
def fla_hgrn(*sizes: int) -> None:
    _train("ops.fused_recurrent_hgrn", half(*sizes), _gates(*sizes))


@_layer
def fla_layers(*sizes: int) -> None:
    width = sizes[-1]
    _train("modules.norm.layernorm.rms_norm", half(*sizes), half(width), None)
    gated = "modules.norm.fused_norm_gate.rms_norm_gated"
    _train(gated, half(*sizes), half(*sizes), half(width), None)
    _train("modules.norm.l2norm.l2norm", half(*sizes))
    _train("modules.activations.swiglu", half(*sizes), half(*sizes))
    _train("modules.token_shift.token_shift", half(*sizes))
    _train("modules.causal_conv1d.causal_conv1d", half(*sizes), half(width, 4), activation="silu")
