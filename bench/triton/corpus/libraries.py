"""Kernels of installed packages. Only their counts and times are kept, and none of their code."""

import contextlib
import importlib
import operator
import re
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import logsigmoid, normalize

from corpus.cases import CASES, Case, case, half, single

# Sequences and tokens. The kernels have the other sizes compiled in, so a case keeps to one.
_BATCHES = [(2, 4096), (1, 512), (8, 1024), (1, 2048), (32, 128)]
_SHORT_BATCHES = [(4, 512), (1, 256), (32, 64), (128, 16)]

# fla-core has a variant of most kernels for each kind of attention. The first match counts, and
# some names are those of our own kernels' groups.
_TWINS = {
    "cumsum": "cumulative sum",
    "ttt.*norm": "chunk states",
    "norm.*bwd|correction_bwd": "norm backward",
    "norm|correction": "norm",
    "softmax": "softmax",
    "conv1d|token_shift": "short convolution",
    "rotary": "rotary",
    "pooling": "pooling",
    "recurrent|hgrn|additive": "recurrence",
    "swiglu|sigmoid|_gate_|k_update": "elementwise",
    "^parallel.*bwd": "attention backward",
    "^parallel": "attention",
    "solve|inverse|merge_16|wy_repr_fwd": "chunk inverse",
    "wy_repr_bwd|_dqk|bwd_kernel_inter|_dvwg|_dgk|fused_chunk_bwd": "chunk gradients",
    "w_u|wu_|_wy$": "chunk representation",
    "kkt|pkt|intra|_A_|_A$|_dA": "chunk scores",
    "_h$|_h_|_dh|fused_chunk": "chunk states",
    "_o$|_o_|_dv|_inter": "chunk outputs",
}


def _twins(kernel: str) -> str:
    name = kernel.rpartition(".")[2]
    return next((twins for pattern, twins in _TWINS.items() if re.search(pattern, name)), name)


def both_passes(function: str, *inputs: Any, **options: Any) -> None:
    """A forward pass, and a backward pass if it has one."""
    module, name = function.split(":")
    for one in inputs:
        if isinstance(one, torch.Tensor):
            one.requires_grad_()
    result = operator.attrgetter(name)(importlib.import_module(module))(*inputs, **options)
    output = result[0] if isinstance(result, tuple) else result
    # fla-core raises these for what it hasn't written, or knows this Triton to compile wrongly.
    with contextlib.suppress(NotImplementedError, RuntimeError):
        output.backward(torch.ones_like(output))


# From sequences, tokens, heads and a head's width.
_INPUTS: dict[str, Callable[[int, int, int, int], torch.Tensor | None]] = {
    "key": lambda *sizes: normalize(half(*sizes), dim=-1),
    "value": half,
    "decay": lambda *sizes: logsigmoid(half(*sizes[:3])),
    "decays": lambda *sizes: logsigmoid(half(*sizes)),
    "rate": lambda *sizes: half(*sizes[:3]).sigmoid(),
    "rates": lambda *sizes: half(*sizes).sigmoid(),
    "step": lambda *sizes: 0.01 * half(*sizes[:3], 1),
    "head": lambda *sizes: single(*sizes[2:]).bfloat16(),
    "row": lambda b, t, h, d: half(b, t, h * d),
    "weight": lambda b, t, h, d: half(h * d),
    "taps": lambda b, t, h, d: half(h * d, 4),
    "scalars": lambda b, t, h, d: single(h),
    "angles": lambda b, t, h, d: half(t, d // 2),
    "none": lambda *_: None,
}


def _fla(
    function: str, inputs: str, heads: int, width: int, most_sizes: int = 5, **options: Any
) -> None:
    """`most_sizes` is for those that are compiled again for each length."""

    def run(*sizes: int) -> None:
        both_passes(
            f"fla.{function}", *(_INPUTS[kind](*sizes) for kind in inputs.split()), **options
        )

    name = function.split(":")[1]
    batches = _SHORT_BATCHES if "recurrent" in name else _BATCHES
    sizes = [(*batch, heads, width) for batch in batches[:most_sizes]]
    CASES.append(Case(f"fla_{name}_{heads}_{width}", run, sizes, _twins, "fla"))


_fla("ops:chunk_gated_delta_rule", "key key value decay rate", 16, 128)
_fla("ops:chunk_gla", "key key value decays", 16, 64)
_fla("ops:chunk_retention", "key key value", 8, 128)
_fla("modules.norm.layernorm:rms_norm", "row weight none", 16, 128)
_fla("modules.norm.layernorm:layer_norm", "row weight weight", 6, 64)
_fla("modules.norm.fused_norm_gate:rms_norm_gated", "row row weight none", 2, 128)
_fla("modules.norm.fused_norm_gate:layer_norm_gated", "row row weight weight", 32, 128)
_fla("modules.norm.l2norm:l2norm", "value", 16, 128)
_fla("modules.norm.l2norm:l2norm", "row", 8, 128)
_fla("modules.activations:swiglu", "row row", 32, 128)
_fla("modules.activations:logsigmoid", "row", 16, 64)
_fla("modules.token_shift:token_shift", "row", 16, 128)
_fla("modules.causal_conv1d:causal_conv1d", "row taps", 16, 128, activation="silu")
_fla("modules.rotary:rotary_embedding", "value angles angles", 32, 128, most_sizes=3)
_fla("ops.utils.cumsum:chunk_global_cumsum", "decay", 32, 64)
_fla("ops.utils.cumsum:chunk_global_cumsum", "decays", 8, 128)
_fla("ops.utils.pooling:mean_pooling", "value", 8, 128, chunk_size=64)
_fla("ops.gated_delta_rule.gate:fused_gdn_gate", "rate scalars", 32, 128)
_fla("ops.kda.gate:fused_kda_gate", "value scalars", 16, 128)
_fla("ops.gsa.gate:fused_additive_gate", "value", 8, 64)
_fla(
    "ops.rwkv7.gate_output_correction:gate_output_correction", "row key key head value row", 32, 64
)
_fla("ops.rwkv7.fused_k_update:fused_k_rwkv7", "row row weight", 32, 64)
_fla("ops:fused_recurrent_hgrn", "row row", 16, 128)
_fla("ops.hgrn:chunk_hgrn", "row row", 8, 128)
_fla("ops:fused_recurrent_gla", "key key value decays", 8, 128)
_fla("ops:fused_recurrent_rwkv6", "key key value decays head", 16, 64)
_fla("ops:fused_recurrent_rwkv7", "key decays key value key key", 32, 64)
_fla("ops:fused_recurrent_iplr_delta_rule", "key key value key key", 8, 64)
_fla("ops:chunk_delta_rule", "key key value rate", 8, 64)
_fla("ops:parallel_simple_gla", "key key value decay", 8, 64, most_sizes=3)
_fla("ops:fused_chunk_simple_gla", "key key value decay", 16, 64)
_fla("ops:chunk_kda", "key key value decays rate", 16, 128)
_fla("ops:chunk_rwkv7", "key decays key value key key", 32, 64)
_fla("ops:parallel_stickbreaking_attn", "key key value", 8, 64)
_fla("ops:chunk_rwkv6", "key key value decays head", 8, 64)
_fla("ops:chunk_gsa", "key key value value decays", 4, 64)
_fla("ops.ttt:chunk_ttt_linear", "key key value head head step", 8, 64)
_fla("ops:chunk_comba", "key key value key decay rate", 8, 128)
_fla("ops:chunk_mesa_net", "key key value decay rate head", 8, 64)
_fla("ops:chunk_iplr_delta_rule", "key key value key key", 16, 64)
_fla("ops.gated_oja_rule:chunk_gated_oja_rule", "key key value decays rate", 8, 64)
_fla("ops.gdn2:chunk_gdn2", "key key value decays rates rates", 8, 64)
_fla("ops:parallel_wall_attn", "key key value decays", 8, 64, most_sizes=2)
_fla("ops:chunk_gla", "key key value decays", 4, 256)
_fla("ops:chunk_gated_delta_rule", "key key value decay rate", 32, 64)
_fla("ops:chunk_delta_rule", "key key value rate", 4, 256)


@case("gemm through TMA", (4096,), (128,), (1024,), (512,), package="liger_kernel")
def liger_mlp(tokens: int) -> None:
    weights = half(5632, 2048), half(5632, 2048), half(2048, 5632)
    both_passes("liger_kernel.ops.mlp:LigerMLPFunction.apply", half(1, tokens, 2048), *weights)


@case(
    "gemm", (2048, 2048, 2048), (64, 4096, 4096), (512, 1024, 4096), (8192, 768, 512), package="fla"
)
def fla_matmul(m: int, n: int, k: int) -> None:
    importlib.import_module("fla.ops.utils.matmul").matmul(half(m, k), half(k, n))
