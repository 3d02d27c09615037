"""FlagGems's kernels for PyTorch's operators. Only their counts and times are kept."""

import importlib
import operator
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import torch
from triton.runtime.autotuner import Autotuner

from corpus.cases import CASES, Case, Sizes, half, indices, single

_MATRICES = [(4096, 4096), (256, 2048), (32768, 512), (1024, 16384)]
_PRODUCTS = [(2048, 2048, 2048), (64, 4096, 4096), (512, 1024, 4096), (8192, 768, 512)]
_IMAGES = [(16, 64, 112, 112), (32, 256, 32, 32), (4, 128, 64, 64)]


def _gems(name: str, twins: str, inputs: Callable[..., Any], sizes: Sequence[Sizes]) -> None:
    def run(*sizes: int) -> None:
        library = importlib.import_module("flag_gems")
        entries = importlib.import_module("flag_gems.utils.libentry")
        # These two remember earlier calls, and launch by themselves.
        with (
            mock.patch.object(entries.LibTuner, "run", Autotuner.run),
            mock.patch.object(entries.LibEntry, "run", _straight_through),
        ):
            operator.attrgetter(name.partition(" ")[0])(library)(*inputs(*sizes))

    CASES.append(Case(f"gems_{name.replace(' ', '_')}", run, sizes, lambda _: twins, "flag_gems"))


def _straight_through(entry: Any, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
    return entry.fn.run(*args, **kwargs), {}


def _labels(m: int, n: int) -> tuple[torch.Tensor, torch.Tensor]:
    return half(m, n), indices(n, m).long()


def _norm_gradients(m: int, n: int) -> tuple[Any, ...]:
    return half(m, n), half(m, n), [n], single(m), single(m), half(n), half(n), [True] * 3


def _statistics(*sizes: int) -> tuple[Any, ...]:
    return half(*sizes), *(half(sizes[1]) for _ in range(4)), True


def _softmax_gradients(axis: int) -> Callable[..., tuple[Any, ...]]:
    return lambda m, n: (half(m, n), half(m, n), axis, torch.bfloat16)


for reduction in ("max_dim", "prod_dim", "any_dim", "count_nonzero"):
    _gems(reduction, "row reduction", lambda m, n: (half(m, n), 1), _MATRICES)
for reduction in ("amax", "var_mean"):
    _gems(reduction, "row reduction", lambda m, n: (half(m, n), [1]), _MATRICES)
_gems("vector_norm", "row reduction", lambda m, n: (half(m, n), 2, [1]), _MATRICES)
_gems("mv", "gemv", lambda m, n: (half(m, n), half(n)), _MATRICES)
_gems("addmv", "gemv", lambda m, n: (half(m), half(m, n), half(n)), _MATRICES)
_gems("layer_norm", "norm", lambda m, n: (half(m, n), [n], half(n), half(n)), _MATRICES)
_gems("layer_norm_backward", "norm backward", _norm_gradients, _MATRICES)
_gems("weight_norm_interface", "norm", lambda m, n: (half(m, n), half(m), 0), _MATRICES)
_gems(
    "weight_norm_interface columns",
    "column reduction",
    lambda m, n: (half(m, n), half(n), 1),
    _MATRICES,
)
_gems("batch_norm", "column reduction", _statistics, _IMAGES)
_gems("softmax_backward", "softmax", _softmax_gradients(1), _MATRICES)
_gems("softmax_backward columns", "softmax", _softmax_gradients(0), _MATRICES)
_gems("log_softmax_backward", "softmax", _softmax_gradients(1), _MATRICES)
_gems("scaled_softmax_forward", "softmax", lambda m, n: (half(2, 8, m // 16, n), 0.1), _MATRICES)
_gems("cross_entropy_loss", "cross-entropy", _labels, _MATRICES)
_gems("triu", "elementwise", lambda m, n: (half(m, n),), _MATRICES)
_gems("reglu", "elementwise", lambda m, n: (half(m, n),), _MATRICES)
_gems("vstack", "elementwise", lambda m, n: ([half(m, n), half(m, n)],), _MATRICES)
_gems("kron", "gather", lambda m, n: (half(m // 16, n // 32), half(16, 32)), _MATRICES)
_gems("moe_sum", "gather", lambda m, n: (half(m, 4, n), half(m, n)), _MATRICES)
_gems("avg_pool2d", "pooling", lambda *sizes: (half(*sizes), 3, 2), _IMAGES)
_gems("max_pool2d_with_indices", "pooling", lambda *sizes: (half(*sizes), 3, 2), _IMAGES)
_gems("upsample_bicubic2d", "resampling", lambda *s: (half(*s), (2 * s[2], 2 * s[3])), _IMAGES)
_gems("conv2d", "convolution", lambda *s: (half(*s), half(128, s[1], 3, 3)), _IMAGES)
_gems("addmm", "gemm", lambda m, n, k: (half(n), half(m, k), half(k, n)), _PRODUCTS)
_gems("bmm", "gemm", lambda m, n, k: (half(8, m, k // 4), half(8, k // 4, n)), _PRODUCTS)
_gems(
    "scaled_dot_product_attention_forward",
    "attention",
    lambda b, t: [half(b, 16, t, 64) for _ in range(3)],
    [(2, 2048), (16, 256), (1, 512), (1, 4096)],
)
