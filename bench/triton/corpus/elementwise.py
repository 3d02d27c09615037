"""Kernels that only move memory, in orders of varying awkwardness."""

import torch
import triton.language as tl
from triton.language import constexpr, tensor

from corpus.cases import case, half, single, tiles, tuned
from corpus.norms import row_cells

_COUNTS = [(1 << 16,), (1 << 20,), (10_000_001,), (1 << 26,)]
_flat = tuned(BLOCK=(128, 256, 512, 1024, 2048, 4096, 8192))

# fmt: off


@_flat
def swiglu(gate: tensor, up: tensor, y: tensor, count: tensor, BLOCK: constexpr) -> None:
    cells = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = cells < count
    gates = tl.load(gate + cells, inside).to(tl.float32)
    tl.store(y + cells, gates * tl.sigmoid(gates) * tl.load(up + cells, inside), inside)


@case("elementwise", *_COUNTS)
def activation(count: int) -> None:
    swiglu[tiles((count, "BLOCK"))](half(count), half(count), half(count), count)


@_flat
def adam(
    weights: tensor, slopes: tensor, means: tensor, squares: tensor, count: tensor, BLOCK: constexpr
) -> None:
    cells = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = cells < count
    slope = tl.load(slopes + cells, inside).to(tl.float32)
    mean = 0.9 * tl.load(means + cells, inside) + 0.1 * slope
    tl.store(means + cells, mean, inside)
    square = 0.99 * tl.load(squares + cells, inside) + 0.01 * slope * slope
    tl.store(squares + cells, square, inside)
    step = 1e-3 * mean / (tl.sqrt(square) + 1e-8)
    tl.store(weights + cells, tl.load(weights + cells, inside) - step, inside)


@case("elementwise", *_COUNTS)
def optimiser_step(count: int) -> None:
    adam[tiles((count, "BLOCK"))](single(count), half(count), single(count), single(count), count)


@tuned((1, 2, 4, 8), TOKENS=(1, 4, 16), HEADS=(1, 2, 8))
def rotate_pairs(
    x: tensor, angles: tensor, y: tensor, heads: tensor, TOKENS: constexpr, HEADS: constexpr
) -> None:
    tokens = (tl.program_id(0) * TOKENS + tl.arange(0, TOKENS))[:, None, None]
    head = (tl.program_id(1) * HEADS + tl.arange(0, HEADS))[None, :, None]
    pairs = tl.arange(0, 64)[None, None, :]
    cells = (tokens * heads + head) * 128 + pairs
    cosine = tl.load(angles + tokens * 128 + pairs)
    sine = tl.load(angles + tokens * 128 + 64 + pairs)
    low, high = tl.load(x + cells), tl.load(x + cells + 64)
    tl.store(y + cells, low * cosine - high * sine)
    tl.store(y + cells + 64, high * cosine + low * sine)


@case("rotary", (64, 32), (2048, 8), (4096, 32), (16384, 16))
def rotary(tokens: int, heads: int) -> None:
    rotate_pairs[tiles((tokens, "TOKENS"), (heads, "HEADS"))](
        half(tokens, heads, 128), single(tokens, 128), half(tokens, heads, 128), heads
    )


@tuned((1, 2, 4, 8), ROWS=(8, 16, 32, 64, 128), COLUMNS=(8, 32, 64, 128))
def transpose(
    x: tensor, y: tensor, m: tensor, n: tensor, ROWS: constexpr, COLUMNS: constexpr
) -> None:
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    inside = (rows < m) & (columns < n)
    tl.store(y + columns * m + rows, tl.load(x + rows * n + columns, inside), inside)


@case("transposition", (512, 512), (4096, 4096), (65536, 48), (3001, 5003), (8192, 14336))
def transposition(m: int, n: int) -> None:
    transpose[tiles((m, "ROWS"), (n, "COLUMNS"))](half(m, n), half(n, m), m, n)


@tuned(GROUPS=(1, 4, 16, 32, 64, 128))
def quantise_groups(x: tensor, y: tensor, scales: tensor, GROUPS: constexpr) -> None:
    cells = row_cells(tl.program_id(0) * GROUPS, GROUPS, 128)
    values = tl.load(x + cells).to(tl.float32)
    steps = tl.max(tl.abs(values), 1) / 127
    tl.store(scales + tl.program_id(0) * GROUPS + tl.arange(0, GROUPS), steps)
    tl.store(y + cells, (values / steps[:, None]).to(tl.int8))


@case("norm", (1 << 10,), (1 << 14,), (1 << 17,), (1 << 19,))
def quantisation(groups: int) -> None:
    quantise_groups[tiles((groups, "GROUPS"))](
        half(groups, 128), torch.empty(groups, 128, dtype=torch.int8), single(groups)
    )
