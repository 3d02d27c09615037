"""Convolutions, pooling and a stencil."""

import triton.language as tl
from triton.language import constexpr, tensor

from corpus.cases import case, half, single, tiles, tuned
from corpus.gemms import store_tile

# Images, their side, and their channels.
_IMAGES = [(1, 64, 256), (32, 56, 64), (32, 14, 512), (8, 128, 128)]

# fmt: off


@tuned((2, 4, 8), (2, 3, 4), BM=(32, 64, 128, 256), BN=(32, 64), BK=(16, 32, 64))
def convolve_3x3(
    x: tensor, w: tensor, y: tensor, pixels: tensor, side: tensor, channels: tensor,
    BM: constexpr, BN: constexpr, BK: constexpr,
) -> None:
    """As a matrix product, with channels innermost."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    sums = tl.zeros((BM, BN), tl.float32)
    for step in range(9 * channels // BK):
        tap, depths = step % 9, step // 9 * BK + tl.arange(0, BK)
        down, across = rows // side % side + tap // 3 - 1, rows % side + tap % 3 - 1
        inside = (rows < pixels) & (down >= 0) & (down < side) & (across >= 0) & (across < side)
        sources = rows + (tap // 3 - 1) * side + tap % 3 - 1
        inputs = tl.load(x + sources[:, None] * channels + depths[None, :], inside[:, None], 0.0)
        weights = tl.load(w + (tap * channels + depths[:, None]) * channels + columns[None, :])
        sums = tl.dot(inputs, weights, sums)
    store_tile(y, sums, rows, columns, pixels, channels)


@case("convolution", *_IMAGES)
def dense_convolution(images: int, side: int, channels: int) -> None:
    pixels = images * side * side
    convolve_3x3[tiles((pixels, "BM"), (channels, "BN"))](
        half(pixels, channels), half(9, channels, channels), half(pixels, channels),
        pixels, side, channels,
    )


@tuned((1, 2, 4, 8), STEPS=(4, 16, 64), CHANNELS=(32, 64, 128, 256))
def convolve_causally(
    x: tensor, w: tensor, y: tensor, t: tensor, d: tensor, STEPS: constexpr, CHANNELS: constexpr
) -> None:
    steps = (tl.program_id(1) * STEPS + tl.arange(0, STEPS))[:, None]
    channels = (tl.program_id(0) * CHANNELS + tl.arange(0, CHANNELS))[None, :]
    cells = (tl.program_id(2) * t + steps) * d + channels
    sums = tl.zeros((STEPS, CHANNELS), tl.float32)
    for lag in tl.static_range(4):
        weights = tl.load(w + lag * d + channels).to(tl.float32)
        sums += weights * tl.load(x + cells - lag * d, steps >= lag, 0.0)
    tl.store(y + cells, sums * tl.sigmoid(sums))


@case("short convolution", (1, 512, 2048), (4, 4096, 2048), (64, 128, 768), (2, 8192, 4096))
def depthwise_convolution(batch: int, t: int, d: int) -> None:
    convolve_causally[tiles((d, "CHANNELS"), (t, "STEPS"), batch)](
        half(batch, t, d), half(4, d), half(batch, t, d), t, d
    )


@tuned(BLOCK=(64, 128, 256, 512, 1024, 2048))
def max_pool(x: tensor, y: tensor, count: tensor, side: tensor, BLOCK: constexpr) -> None:
    """Of 2 × 2 pixels, with planes outermost, over a flat index."""
    cells = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    corner = x + cells // side * 4 * side + cells % side * 2
    peak = tl.full((BLOCK,), -1e30, tl.float32)
    for tap in tl.static_range(4):
        peak = tl.maximum(peak, tl.load(corner + tap // 2 * 2 * side + tap % 2, cells < count))
    tl.store(y + cells, peak, cells < count)


@case("pooling", *_IMAGES)
def pooling(images: int, side: int, channels: int) -> None:
    count = images * channels * side * side
    max_pool[tiles((count, "BLOCK"))](half(4 * count), half(count), count, side)


@tuned((1, 2, 4, 8), ROWS=(1, 4, 16, 32), COLUMNS=(16, 64, 256))
def diffuse(x: tensor, y: tensor, side: tensor, ROWS: constexpr, COLUMNS: constexpr) -> None:
    rows = (tl.program_id(1) * ROWS + tl.arange(0, ROWS))[:, None]
    columns = (tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    cells = x + rows * side + columns
    around = tl.load(cells - side, rows > 0, 0.0) + tl.load(cells + side, rows < side - 1, 0.0)
    around += tl.load(cells - 1, columns > 0, 0.0) + tl.load(cells + 1, columns < side - 1, 0.0)
    tl.store(y + rows * side + columns, 0.6 * tl.load(cells) + 0.1 * around)


@case("stencil", (512,), (2048,), (4096,), (8192,))
def stencil(side: int) -> None:
    diffuse[tiles((side, "COLUMNS"), (side, "ROWS"))](single(side, side), single(side, side), side)
