"""mamba-ssm's kernels. They are for validation: no ranker is trained on them."""

import importlib.util
import sys
from typing import Any

from torch.nn.functional import normalize

from corpus.cases import case, half, single
from corpus.libraries import both_passes
from corpus.norms import WHOLE_ROWS

_PACKAGE = "mamba_ssm"
_BATCHES = [(2, 4096), (1, 512), (16, 1024), (4, 2048)]


def _run(function: str, *inputs: Any, **options: Any) -> None:
    # The package's `__init__` needs its CUDA extension, and its Triton kernels don't.
    if _PACKAGE not in sys.modules and (found := importlib.util.find_spec(_PACKAGE)):
        sys.modules[_PACKAGE] = importlib.util.module_from_spec(found)
    both_passes(f"{_PACKAGE}.ops.triton.{function}", *inputs, **options)


@case("state spaces", *_BATCHES, package=_PACKAGE)
def mamba_2(batch: int, t: int) -> None:
    x, z = half(batch, t, 32, 64), half(batch, t, 32, 64)
    b, c = half(batch, t, 1, 128), half(batch, t, 1, 128)
    inputs = x, half(batch, t, 32), -single(32), b, c, 256, single(32), z
    _run("ssd_combined:mamba_chunk_scan_combined", *inputs, dt_softplus=True)


@case("state spaces", *_BATCHES, package=_PACKAGE)
def mamba_3(batch: int, t: int) -> None:
    q, k = (normalize(half(batch, t, 1, 64), dim=-1) for _ in range(2))
    steps = (sign * single(batch, 16, t) for sign in (-1, 1, 1))
    biases, angles = (single(16, 64), single(16, 64)), single(batch, t, 16, 16)
    inputs = q, k, half(batch, t, 16, 64), *steps, *biases, angles
    _run("mamba3.mamba3_siso_combined:mamba3_siso_combined", *inputs)


@case("norm", *WHOLE_ROWS, package=_PACKAGE)
def mamba_norm(rows: int, n: int) -> None:
    _run("layer_norm:rms_norm_fn", half(rows, n), half(n), None, half(rows, n))


@case("elementwise", *WHOLE_ROWS, package=_PACKAGE)
def mamba_gate(rows: int, n: int) -> None:
    _run("k_activations:swiglu", half(rows, 2 * n))
