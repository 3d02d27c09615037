"""Normalisations along rows and down columns, and their gradients."""

import torch
import triton
import triton.language as tl
from triton.language import constexpr, tensor

from corpus.cases import case, half, single, tiles, tuned

ROWS_AND_WIDTHS = [(64, 4096), (2048, 768), (4096, 4096), (16384, 1024), (1024, 14336)]
# For kernels that hold whole rows, so that few widths have to be compiled.
WHOLE_ROWS = [(512, 128), (262144, 128), (128, 2048), (16384, 2048)]

# fmt: off


@tuned(BLOCK=(128, 256, 512, 1024, 2048, 4096, 8192))
def layer_norm(x: tensor, w: tensor, b: tensor, y: tensor, n: tensor, BLOCK: constexpr) -> None:
    line = tl.program_id(0) * n
    sums, squares = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        cells = start + tl.arange(0, BLOCK)
        values = tl.load(x + line + cells, cells < n, 0.0).to(tl.float32)
        sums += values
        squares += values * values
    mean = tl.sum(sums) / n
    scale = tl.rsqrt(tl.sum(squares) / n - mean * mean + 1e-5)
    for start in range(0, n, BLOCK):
        cells = start + tl.arange(0, BLOCK)
        values = (tl.load(x + line + cells, cells < n).to(tl.float32) - mean) * scale
        result = values * tl.load(w + cells, cells < n) + tl.load(b + cells, cells < n)
        tl.store(y + line + cells, result, cells < n)


@case("norm", *ROWS_AND_WIDTHS, (4096, 1001))
def looping_layer_norm(rows: int, n: int) -> None:
    layer_norm[(rows,)](half(rows, n), half(n), half(n), half(rows, n), n)


@triton.jit
def row_cells(first: tensor, ROWS: constexpr, N: constexpr) -> tensor:
    return (first + tl.arange(0, ROWS))[:, None] * N + tl.arange(0, N)[None, :]


@tuned(ROWS=(1, 2, 4, 8, 16))
def rms_norm(x: tensor, w: tensor, y: tensor, N: constexpr, ROWS: constexpr) -> None:
    cells = row_cells(tl.program_id(0) * ROWS, ROWS, N)
    values = tl.load(x + cells).to(tl.float32)
    scales = tl.rsqrt(tl.sum(values * values, 1) / N + 1e-6)
    tl.store(y + cells, values * scales[:, None] * tl.load(w + tl.arange(0, N))[None, :])


@case("norm", *WHOLE_ROWS)
def tiled_rms_norm(rows: int, n: int) -> None:
    rms_norm[tiles((rows, "ROWS"))](half(rows, n), half(n), half(rows, n), n)


@tuned(ROWS=(1, 2, 4, 8))
def add_norm_quantise(
    x: tensor, residual: tensor, y: tensor, scales: tensor, N: constexpr, ROWS: constexpr
) -> None:
    cells = row_cells(tl.program_id(0) * ROWS, ROWS, N)
    values = tl.load(x + cells).to(tl.float32) + tl.load(residual + cells)
    tl.store(residual + cells, values)
    values *= tl.rsqrt(tl.sum(values * values, 1) / N + 1e-6)[:, None]
    steps = tl.max(tl.abs(values), 1) / 448
    tl.store(scales + tl.program_id(0) * ROWS + tl.arange(0, ROWS), steps)
    tl.store(y + cells, (values / steps[:, None]).to(tl.float8e4nv))


@case("norm", *WHOLE_ROWS)
def fused_norm(rows: int, n: int) -> None:
    add_norm_quantise[tiles((rows, "ROWS"))](
        half(rows, n), half(rows, n), half(rows, n).to(torch.float8_e4m3fn), single(rows), n
    )


@tuned(ROWS=(1, 2, 8), PROGRAMS=(132, 528, 2112))
def rms_norm_gradients(
    x: tensor, w: tensor, dy: tensor, dx: tensor, dw: tensor, rows: tensor,
    N: constexpr, ROWS: constexpr, PROGRAMS: constexpr,
) -> None:
    weights = tl.load(w + tl.arange(0, N)).to(tl.float32)[None, :]
    sums = tl.zeros((ROWS, N), tl.float32)
    for first in range(tl.program_id(0) * ROWS, rows, PROGRAMS * ROWS):
        cells = row_cells(first, ROWS, N)
        values, given = tl.load(x + cells).to(tl.float32), tl.load(dy + cells).to(tl.float32)
        scales = tl.rsqrt(tl.sum(values * values, 1) / N + 1e-6)[:, None]
        values *= scales
        shared = tl.sum(values * given * weights, 1)[:, None] / N
        tl.store(dx + cells, (given * weights - values * shared) * scales)
        sums += given * values
    tl.store(dw + tl.program_id(0) * N + tl.arange(0, N), tl.sum(sums, 0))


@case("norm backward", *WHOLE_ROWS)
def norm_gradients(rows: int, n: int) -> None:
    rms_norm_gradients[lambda meta: (meta["PROGRAMS"],)](
        half(rows, n), half(n), half(rows, n), half(rows, n), single(2112, n), rows, n
    )


@tuned(ROWS=(8, 32, 128, 256), COLUMNS=(8, 32, 64, 128))
def column_moments(
    x: tensor, means: tensor, variances: tensor, m: tensor, n: tensor,
    ROWS: constexpr, COLUMNS: constexpr,
) -> None:
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    sums, squares = tl.zeros((ROWS, COLUMNS), tl.float32), tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, m, ROWS):
        rows = start + tl.arange(0, ROWS)[:, None]
        values = tl.load(x + rows * n + columns[None, :], rows < m, 0.0).to(tl.float32)
        sums += values
        squares += values * values
    mean = tl.sum(sums, 0) / m
    tl.store(means + columns, mean)
    tl.store(variances + columns, tl.sum(squares, 0) / m - mean * mean)


@case("column reduction", *ROWS_AND_WIDTHS)
def batch_norm_statistics(m: int, n: int) -> None:
    column_moments[tiles((n, "COLUMNS"))](half(m, n), single(n), single(n), m, n)


@tuned(PIXELS=(16, 64, 256, 1024))
def group_norm(
    x: tensor, y: tensor, pixels: tensor, channels: tensor, GROUP: constexpr, PIXELS: constexpr
) -> None:
    """Channels are innermost, so a group's elements come in short runs."""
    start = tl.program_id(1) * pixels * channels + tl.program_id(0) * GROUP
    cells = start + tl.arange(0, PIXELS)[:, None] * channels + tl.arange(0, GROUP)[None, :]
    squares = tl.zeros((PIXELS, GROUP), tl.float32)
    for pixel in range(0, pixels, PIXELS):
        values = tl.load(x + cells + pixel * channels).to(tl.float32)
        squares += values * values
    scale = tl.rsqrt(tl.sum(squares) / (pixels * GROUP) + 1e-5)
    for pixel in range(0, pixels, PIXELS):
        values = tl.load(x + cells + pixel * channels).to(tl.float32) * scale
        tl.store(y + cells + pixel * channels, values * tl.sigmoid(values))


@case("group norm", (2, 4096, 512), (16, 1024, 512), (8, 16384, 256), (64, 1024, 256))
def channels_last_group_norm(batch: int, pixels: int, channels: int) -> None:
    x = half(batch, pixels, channels)
    group_norm[(32, batch)](x, torch.empty_like(x), pixels, channels, channels // 32)
