"""Cumulative sums and recurrences."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from corpus.cases import case, half, single, tiles, tuned

# Sequences, steps and channels.
_SEQUENCES = [(1, 4096, 2048), (8, 1024, 1024), (64, 256, 512), (4, 8192, 256)]

# fmt: off


@tuned(ROWS=(1, 4, 16), BLOCK=(128, 512, 2048))
def cumulative_sum(x: tensor, y: tensor, n: tensor, ROWS: constexpr, BLOCK: constexpr) -> None:
    lines = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * n
    carried = tl.zeros((ROWS, 1), tl.float32)
    for start in range(0, n, BLOCK):
        columns = start + tl.arange(0, BLOCK)[None, :]
        values = tl.load(x + lines + columns, columns < n, 0.0)
        tl.store(y + lines + columns, carried + tl.cumsum(values, 1), columns < n)
        carried += tl.sum(values, 1)[:, None]


@case("cumulative sum", (64, 32000), (1024, 4096), (8192, 2048), (65536, 256))
def row_sums(rows: int, n: int) -> None:
    cumulative_sum[tiles((rows, "ROWS"))](single(rows, n), single(rows, n), n)


@triton.jit
def _compose(gain: tensor, shift: tensor, then: tensor, plus: tensor) -> tuple[tensor, tensor]:
    return gain * then, shift * then + plus


@tuned((1, 2, 4, 8), STEPS=(16, 64, 128), CHANNELS=(8, 16, 32, 64))
def gated_scan(
    x: tensor, gates: tensor, y: tensor, t: tensor, d: tensor, STEPS: constexpr, CHANNELS: constexpr
) -> None:
    steps = tl.arange(0, STEPS)[:, None]
    channels = tl.program_id(0) * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    state = tl.zeros((1, CHANNELS), tl.float32)
    for start in range(0, t, STEPS):
        cells = (tl.program_id(1) * t + start + steps) * d + channels
        given = (tl.load(gates + cells), tl.load(x + cells).to(tl.float32))
        gains, shifts = tl.associative_scan(given, 0, _compose)
        states = gains * state + shifts
        tl.store(y + cells, states)
        state = tl.sum(tl.where(steps == STEPS - 1, states, 0.0), 0)[None, :]


@case("parallel scan", *_SEQUENCES)
def parallel_recurrence(batch: int, t: int, d: int) -> None:
    gated_scan[tiles((d, "CHANNELS"), batch)](
        half(batch, t, d), single(batch, t, d), half(batch, t, d), t, d
    )


@tuned((1, 2, 4, 8), CHANNELS=(8, 16, 32, 64, 128), AHEAD=(1, 3))
def selective_scan(
    x: tensor, decays: tensor, b: tensor, c: tensor, y: tensor, t: tensor, d: tensor,
    CHANNELS: constexpr, AHEAD: constexpr,
) -> None:
    """One step at a time, with 16 states for each channel."""
    channels, modes = tl.program_id(0) * CHANNELS + tl.arange(0, CHANNELS), tl.arange(0, 16)
    rates = tl.load(decays + channels[:, None] * 16 + modes[None, :])
    state = tl.zeros((CHANNELS, 16), tl.float32)
    for step in tl.range(tl.program_id(1) * t, (tl.program_id(1) + 1) * t, num_stages=AHEAD):
        values = tl.load(x + step * d + channels)[:, None]
        state = state * tl.exp(-rates * values) + values * tl.load(b + step * 16 + modes)[None, :]
        outputs = tl.sum(state * tl.load(c + step * 16 + modes)[None, :], 1)
        tl.store(y + step * d + channels, outputs)


@case("recurrence", (1, 512, 2048), (8, 512, 4096), (64, 128, 1024), (256, 16, 2048))
def stepwise_recurrence(batch: int, t: int, d: int) -> None:
    x, b, c = single(batch, t, d), single(batch, t, 16), single(batch, t, 16)
    selective_scan[tiles((d, "CHANNELS"), batch)](x, single(d, 16), b, c, single(batch, t, d), t, d)
