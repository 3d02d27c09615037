"""Mixtures of experts: routing, the grouped product, and moving tokens."""

import triton.language as tl
from triton.language import constexpr, tensor

from corpus.cases import case, half, indices, lengths, single, tiles, tuned
from corpus.gemms import store_tile
from corpus.norms import row_cells

_TOKENS_AND_WIDTHS = [(32, 4096), (512, 2048), (4096, 7168), (16384, 1024)]

# fmt: off


@tuned((1, 2, 4, 8), TOKENS=(1, 2, 4, 8, 16, 32))
def route_tokens(
    logits: tensor, chosen: tensor, weights: tensor, EXPERTS: constexpr, TOKENS: constexpr
) -> None:
    tokens = tl.program_id(0) * TOKENS + tl.arange(0, TOKENS)
    scores = tl.sigmoid(tl.load(logits + row_cells(tl.program_id(0) * TOKENS, TOKENS, EXPERTS)))
    for rank in range(8):
        best, expert = tl.max(scores, 1, True)
        tl.store(chosen + tokens * 8 + rank, expert)
        tl.store(weights + tokens * 8 + rank, best)
        scores = tl.where(tl.arange(0, EXPERTS)[None, :] == expert[:, None], -1.0, scores)


@case("routing", (128, 64), (16384, 64), (1024, 256), (32768, 256))
def routing(tokens: int, experts: int) -> None:
    route_tokens[tiles((tokens, "TOKENS"))](
        single(tokens, experts), indices(experts, tokens, 8), single(tokens, 8), experts
    )


@tuned((2, 4, 8), (2, 3, 4, 5), BM=(16, 32, 64, 128), BN=(32, 64, 128, 256), BK=(64, 128))
def expert_gemm(
    x: tensor, w: tensor, y: tensor, tokens: tensor, starts: tensor, n: tensor, k: tensor,
    BM: constexpr, BN: constexpr, BK: constexpr,
) -> None:
    """Gathers each expert's tokens, which are listed together."""
    expert = tl.program_id(2)
    start, end = tl.load(starts + expert), tl.load(starts + expert + 1)
    if start + tl.program_id(0) * BM >= end:
        return
    rows = start + tl.program_id(0) * BM + tl.arange(0, BM)
    columns, depths = tl.program_id(1) * BN + tl.arange(0, BN), tl.arange(0, BK)
    x += tl.load(tokens + rows, rows < end, 0)[:, None] * k + depths[None, :]
    w += (expert * n + columns[None, :]) * k + depths[:, None]
    sums = tl.zeros((BM, BN), tl.float32)
    for depth in range(0, k, BK):
        sums = tl.dot(tl.load(x + depth, rows[:, None] < end, 0.0), tl.load(w + depth), sums)
    store_tile(y, sums, rows, columns, end, n)


@case("gemm", (64, 4, 1536, 2048), (64, 48, 1536, 2048), (8, 512, 4096, 4096), (96, 200, 768, 512))
def grouped_gemm(experts: int, mean: int, n: int, k: int) -> None:
    ends = [0]
    for expert in range(experts):
        ends.append(ends[-1] + mean // 2 + expert * 7919 % (mean + 1))
    rows, starts = ends[-1], lengths(ends)
    expert_gemm[tiles((mean * 3 // 2, "BM"), (n, "BN"), experts)](
        half(rows, k), half(experts, n, k), half(rows, n), indices(rows, rows), starts, n, k
    )


@tuned(TOKENS=(1, 2, 8), BLOCK=(128, 512, 1024))
def combine_experts(
    y: tensor, slots: tensor, weights: tensor, out: tensor, n: tensor,
    TOKENS: constexpr, BLOCK: constexpr,
) -> None:
    tokens = (tl.program_id(0) * TOKENS + tl.arange(0, TOKENS))[:, None]
    columns = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    sums = tl.zeros((TOKENS, BLOCK), tl.float32)
    for rank in range(4):
        slot = tl.load(slots + tokens * 4 + rank)
        sums += tl.load(weights + tokens * 4 + rank) * tl.load(y + slot * n + columns)
    tl.store(out + tokens * n + columns, sums)


@case("gather", *_TOKENS_AND_WIDTHS)
def combining(tokens: int, n: int) -> None:
    combine_experts[tiles((tokens, "TOKENS"), (n, "BLOCK"))](
        half(4 * tokens, n), indices(4 * tokens, tokens, 4), single(tokens, 4), half(tokens, n), n
    )


@tuned(TOKENS=(1, 4, 16), BLOCK=(32, 128, 1024))
def scatter_add(
    x: tensor, slots: tensor, out: tensor, n: tensor, TOKENS: constexpr, BLOCK: constexpr
) -> None:
    tokens = (tl.program_id(0) * TOKENS + tl.arange(0, TOKENS))[:, None]
    columns = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    values = tl.load(x + tokens * n + columns).to(tl.float32)
    tl.atomic_add(out + tl.load(slots + tokens) * n + columns, values, sem="relaxed")


@case("scatter", *_TOKENS_AND_WIDTHS)
def scattering(tokens: int, n: int) -> None:
    scatter_add[tiles((tokens, "TOKENS"), (n, "BLOCK"))](
        half(tokens, n), indices(tokens, tokens), single(tokens, n), n
    )
