"""Softmax, cross-entropy and other passes over a vocabulary."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from corpus.cases import case, half, indices, single, tiles, tuned
from corpus.norms import ROWS_AND_WIDTHS, WHOLE_ROWS, row_cells

_VOCABULARIES = [(32, 128256), (512, 32000), (2048, 50257), (1024, 128256), (16384, 1008)]
_blocked = tuned((2, 4, 8, 16, 32), BLOCK=(512, 1024, 2048, 4096, 8192, 16384))

# fmt: off


@tuned(ROWS=(1, 2, 4, 8, 16))
def softmax(x: tensor, y: tensor, N: constexpr, ROWS: constexpr) -> None:
    cells = row_cells(tl.program_id(0) * ROWS, ROWS, N)
    values = tl.load(x + cells).to(tl.float32)
    weights = tl.exp(values - tl.max(values, 1)[:, None])
    tl.store(y + cells, weights / tl.sum(weights, 1)[:, None])


@case("softmax", *WHOLE_ROWS)
def tiled_softmax(rows: int, n: int) -> None:
    softmax[tiles((rows, "ROWS"))](half(rows, n), half(rows, n), n)


@tuned((2, 4, 8, 16), PROGRAMS=(132, 264, 1056), AHEAD=(1, 2, 4))
def softmax_gradients(
    y: tensor, dy: tensor, dx: tensor, rows: tensor, n: tensor,
    WIDTH: constexpr, PROGRAMS: constexpr, AHEAD: constexpr,
) -> None:
    columns = tl.arange(0, WIDTH)
    for row in tl.range(tl.program_id(0), rows, PROGRAMS, num_stages=AHEAD):
        weights = tl.load(y + row * n + columns, columns < n, 0.0)
        given = tl.load(dy + row * n + columns, columns < n, 0.0)
        tl.store(dx + row * n + columns, weights * (given - tl.sum(weights * given)), columns < n)


@case("softmax", (2048, 768), (16384, 1024), (512, 3072), (8192, 4096))
def persistent_softmax_gradients(rows: int, n: int) -> None:
    softmax_gradients[lambda meta: (meta["PROGRAMS"],)](
        single(rows, n), single(rows, n), single(rows, n), rows, n, triton.next_power_of_2(n)
    )


@triton.jit
def _log_sum_exp(x: tensor, n: tensor, BLOCK: constexpr) -> tensor:
    peak, total = tl.full((), -1e30, tl.float32), tl.zeros((), tl.float32)
    for start in range(0, n, BLOCK):
        cells = start + tl.arange(0, BLOCK)
        values = tl.load(x + cells, cells < n, -1e30).to(tl.float32)
        higher = tl.maximum(peak, tl.max(values))
        peak, total = higher, total * tl.exp(peak - higher) + tl.sum(tl.exp(values - higher))
    return peak + tl.log(total)


@_blocked
def log_softmax(x: tensor, y: tensor, n: tensor, BLOCK: constexpr) -> None:
    line = tl.program_id(0) * n
    shift = _log_sum_exp(x + line, n, BLOCK)
    for start in range(0, n, BLOCK):
        cells = start + tl.arange(0, BLOCK)
        tl.store(y + line + cells, tl.load(x + line + cells, cells < n) - shift, cells < n)


@case("cross-entropy", *ROWS_AND_WIDTHS, (512, 32000))
def online_log_softmax(rows: int, n: int) -> None:
    log_softmax[(rows,)](half(rows, n), half(rows, n), n)


@_blocked
def cross_entropy(x: tensor, labels: tensor, losses: tensor, n: tensor, BLOCK: constexpr) -> None:
    row = tl.program_id(0)
    wanted = tl.load(x + row * n + tl.load(labels + row))
    tl.store(losses + row, _log_sum_exp(x + row * n, n, BLOCK) - wanted)


@case("cross-entropy", *_VOCABULARIES)
def cross_entropy_loss(rows: int, n: int) -> None:
    cross_entropy[(rows,)](half(rows, n), indices(n, rows), single(rows), n)


@_blocked
def cross_entropy_gradients(
    x: tensor, labels: tensor, shifts: tensor, dx: tensor, n: tensor, BLOCK: constexpr
) -> None:
    row, cells = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    shares = tl.exp(tl.load(x + row * n + cells, cells < n).to(tl.float32) - tl.load(shifts + row))
    slopes = tl.where(cells == tl.load(labels + row), shares - 1, shares)
    tl.store(dx + row * n + cells, slopes, cells < n)


@case("cross-entropy", *_VOCABULARIES)
def cross_entropy_backward(rows: int, n: int) -> None:
    cross_entropy_gradients[tiles(rows, (n, "BLOCK"))](
        half(rows, n), indices(n, rows), single(rows), half(rows, n), n
    )


@_blocked
def jensen_shannon(p: tensor, q: tensor, losses: tensor, n: tensor, BLOCK: constexpr) -> None:
    line = tl.program_id(0) * n
    sums = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        cells = start + tl.arange(0, BLOCK)
        log_p = tl.load(p + line + cells, cells < n, 0.0).to(tl.float32)
        log_q = tl.load(q + line + cells, cells < n, 0.0).to(tl.float32)
        log_mean = tl.log(0.5 * (tl.exp(log_p) + tl.exp(log_q)))
        sums += tl.exp(log_p) * (log_p - log_mean) + tl.exp(log_q) * (log_q - log_mean)
    tl.store(losses + tl.program_id(0), 0.5 * tl.sum(sums))


@case("divergence", *_VOCABULARIES)
def divergence(rows: int, n: int) -> None:
    jensen_shannon[(rows,)](half(rows, n), half(rows, n), single(rows), n)


@_blocked
def sample_token(x: tensor, tokens: tensor, n: tensor, seed: tensor, BLOCK: constexpr) -> None:
    """The largest logit after Gumbel noise."""
    line = tl.program_id(0) * n
    best, token = tl.full((), -1e30, tl.float32), 0
    for start in range(0, n, BLOCK):
        cells = start + tl.arange(0, BLOCK)
        noise = -tl.log(-tl.log(tl.rand(seed, line + cells)))
        peak, at = tl.max(tl.load(x + line + cells, cells < n, -1e30) + noise, 0, True)
        token = tl.where(peak > best, start + at, token)
        best = tl.maximum(best, peak)
    tl.store(tokens + tl.program_id(0), token)


@case("sampling", (16, 128256), (256, 32000), (1024, 32000), (8192, 1008))
def sampling(rows: int, n: int) -> None:
    sample_token[(rows,)](single(rows, n), indices(n, rows), n, 7)
