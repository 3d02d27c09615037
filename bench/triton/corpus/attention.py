"""Attention: forward and backward, windowed, ragged, and decoding from a paged cache."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from corpus.cases import case, half, indices, lengths, single, tiles, tuned

# Heads in all, tokens, and a head's width.
_SIZES = [(256, 256, 64), (32, 2048, 64), (8, 1024, 128), (32, 4096, 128)]
_tiled = tuned((2, 4, 8), (1, 2, 3, 4), BM=(32, 64, 128), BN=(32, 64, 128))

# fmt: off


@triton.jit
def _rows(base: tensor, tokens: tensor, end: tensor, D: constexpr) -> tensor:
    cells = tokens[:, None] * D + tl.arange(0, D)[None, :]
    return tl.load(base + cells, tokens[:, None] < end, 0.0)


@triton.jit
def _store_rows(base: tensor, tokens: tensor, end: tensor, values: tensor) -> None:
    cells = tokens[:, None] * values.shape[1] + tl.arange(0, values.shape[1])[None, :]
    tl.store(base + cells, values.to(base.dtype.element_ty), tokens[:, None] < end)


@triton.jit
def _absorb(
    scores: tensor, values: tensor, peak: tensor, total: tensor, sums: tensor
) -> tuple[tensor, tensor, tensor]:
    """One step of the online softmax."""
    higher = tl.maximum(peak, tl.max(scores, 1))
    weights = tl.exp2(scores - higher[:, None])
    decay = tl.exp2(peak - higher)
    sums = tl.dot(weights.to(values.dtype), values, sums * decay[:, None])
    return higher, total * decay + tl.sum(weights, 1), sums


@triton.jit
def _attend(
    q: tensor, k: tensor, v: tensor, o: tensor, t: tensor, first: tensor, last: tensor,
    window: tensor, CAUSAL: constexpr, D: constexpr, BM: constexpr, BN: constexpr,
) -> None:
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    queries = _rows(q, rows, t, D)
    peak, total = tl.full((BM,), -1e9, tl.float32), tl.zeros((BM,), tl.float32)
    sums = tl.zeros((BM, D), tl.float32)
    for start in range(first, last, BN):
        columns = start + tl.arange(0, BN)
        scores = tl.dot(queries, _rows(k, columns, t, D).T) * 0.1
        if CAUSAL:
            lag = rows[:, None] - columns[None, :]
            scores = tl.where((lag >= 0) & (lag < window), scores, -1e9)
        peak, total, sums = _absorb(scores, _rows(v, columns, t, D), peak, total, sums)
    _store_rows(o, rows, t, sums / total[:, None])


@_tiled
def attention_full(
    q: tensor, k: tensor, v: tensor, o: tensor, t: tensor,
    D: constexpr, BM: constexpr, BN: constexpr,
) -> None:
    head = tl.program_id(1) * t * D
    _attend(q + head, k + head, v + head, o + head, t, 0, t, t, False, D, BM, BN)


@case("attention", *_SIZES)
def full_attention(heads: int, t: int, d: int) -> None:
    attention_full[tiles((t, "BM"), heads)](*(half(heads, t, d) for _ in range(4)), t, d)


@_tiled
def attention_windowed(
    q: tensor, k: tensor, v: tensor, o: tensor, t: tensor, window: tensor,
    D: constexpr, BM: constexpr, BN: constexpr,
) -> None:
    head, top = tl.program_id(1) * t * D, tl.program_id(0) * BM
    first = tl.maximum(top - window, 0) // BN * BN
    _attend(q + head, k + head, v + head, o + head, t, first, top + BM, window, True, D, BM, BN)


@case("attention", *((*sizes, window) for sizes in _SIZES for window in (128, 4096)))
def causal_attention(heads: int, t: int, d: int, window: int) -> None:
    tensors = [half(heads, t, d) for _ in range(4)]
    attention_windowed[tiles((t, "BM"), heads)](*tensors, t, window, d)


@_tiled
def attention_ragged(
    q: tensor, k: tensor, v: tensor, o: tensor, starts: tensor,
    D: constexpr, BM: constexpr, BN: constexpr,
) -> None:
    start = tl.load(starts + tl.program_id(1))
    t = tl.load(starts + tl.program_id(1) + 1) - start
    if tl.program_id(0) * BM >= t:
        return
    at = start * D
    _attend(q + at, k + at, v + at, o + at, t, 0, (tl.program_id(0) + 1) * BM, t, True, D, BM, BN)


@case("attention", (1024, 96), (256, 700), (64, 3000))
def ragged_attention(sequences: int, longest: int) -> None:
    ends = [0]
    for place in range(sequences):
        ends.append(ends[-1] + 1 + place * 7919 % longest)
    attention_ragged[tiles((longest, "BM"), sequences)](
        *(half(ends[-1], 64) for _ in range(4)), lengths(ends), 64
    )


@_tiled
def attention_key_gradients(
    q: tensor, k: tensor, v: tensor, do: tensor, lse: tensor, delta: tensor, dk: tensor, dv: tensor,
    t: tensor, D: constexpr, BM: constexpr, BN: constexpr,
) -> None:
    line = tl.program_id(1) * t
    columns = tl.program_id(0) * BN + tl.arange(0, BN)
    keys, values = _rows(k + line * D, columns, t, D), _rows(v + line * D, columns, t, D)
    key_sums, value_sums = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    for start in range(0, t, BM):
        rows = start + tl.arange(0, BM)
        queries, given = _rows(q + line * D, rows, t, D), _rows(do + line * D, rows, t, D)
        weights = tl.exp2(tl.dot(keys, queries.T) * 0.1 - tl.load(lse + line + rows)[None, :])
        value_sums = tl.dot(weights.to(tl.bfloat16), given, value_sums)
        slopes = weights * (tl.dot(values, given.T) - tl.load(delta + line + rows)[None, :])
        key_sums = tl.dot(slopes.to(tl.bfloat16), queries, key_sums)
    _store_rows(dk + line * D, columns, t, key_sums)
    _store_rows(dv + line * D, columns, t, value_sums)


@case("attention backward", *_SIZES)
def key_gradients(heads: int, t: int, d: int) -> None:
    q, k, v, do, dk, dv = (half(heads, t, d) for _ in range(6))
    attention_key_gradients[tiles((t, "BN"), heads)](
        q, k, v, do, single(heads, t), single(heads, t), dk, dv, t, d
    )


@_tiled
def attention_query_gradients(
    q: tensor, k: tensor, v: tensor, do: tensor, lse: tensor, delta: tensor, dq: tensor, t: tensor,
    D: constexpr, BM: constexpr, BN: constexpr,
) -> None:
    line = tl.program_id(1) * t
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    queries, given = _rows(q + line * D, rows, t, D), _rows(do + line * D, rows, t, D)
    logs, deltas = tl.load(lse + line + rows), tl.load(delta + line + rows)
    sums = tl.zeros((BM, D), tl.float32)
    for start in range(0, t, BN):
        columns = start + tl.arange(0, BN)
        keys, values = _rows(k + line * D, columns, t, D), _rows(v + line * D, columns, t, D)
        weights = tl.exp2(tl.dot(queries, keys.T) * 0.1 - logs[:, None])
        slopes = weights * (tl.dot(given, values.T) - deltas[:, None])
        sums = tl.dot(slopes.to(tl.bfloat16), keys, sums)
    _store_rows(dq + line * D, rows, t, sums)


@case("attention backward", *_SIZES)
def query_gradients(heads: int, t: int, d: int) -> None:
    q, k, v, do, dq = (half(heads, t, d) for _ in range(5))
    attention_query_gradients[tiles((t, "BM"), heads)](
        q, k, v, do, single(heads, t), single(heads, t), dq, t, d
    )


@tuned((1, 2, 4, 8), (1, 2, 3, 4), BN=(16, 32, 64, 128, 256))
def attention_paged(
    q: tensor, k: tensor, v: tensor, o: tensor, pages: tensor, ends: tensor, most_pages: tensor,
    D: constexpr, BN: constexpr,
) -> None:
    """16 heads share each key, and a page holds 16 tokens."""
    sequence = tl.program_id(0)
    length = tl.load(ends + sequence)
    heads = tl.arange(0, 16)
    queries = _rows(q + sequence * 16 * D, heads, 16, D)
    peak, total = tl.full((16,), -1e9, tl.float32), tl.zeros((16,), tl.float32)
    sums = tl.zeros((16, D), tl.float32)
    for start in range(0, length, BN):
        tokens = start + tl.arange(0, BN)
        page = tl.load(pages + sequence * most_pages + tokens // 16, tokens < length, 0)
        cells = (page * 16 + tokens % 16)[:, None] * D + tl.arange(0, D)[None, :]
        scores = tl.where(tokens[None, :] < length, tl.dot(queries, tl.load(k + cells).T), -1e9)
        peak, total, sums = _absorb(scores, tl.load(v + cells), peak, total, sums)
    _store_rows(o + sequence * 16 * D, heads, 16, sums / total[:, None])


@case("decoding", (16, 4096), (128, 1024), (256, 2048), (2048, 128))
def paged_decoding(sequences: int, length: int) -> None:
    count = sequences * length // 16
    q, o = half(sequences, 16, 128), half(sequences, 16, 128)
    attention_paged[(sequences,)](
        q, half(count, 16, 128), half(count, 16, 128), o, indices(count, count),
        lengths([length - 5] * sequences), length // 16, 128,
    )


@tuned((1, 2, 4, 8), BN=(8, 32, 64, 128), PARTS=(1, 4, 16))
def attention_one_query(
    q: tensor, k: tensor, v: tensor, o: tensor, t: tensor,
    D: constexpr, BN: constexpr, PARTS: constexpr,
) -> None:
    """Without tensor cores. Each part leaves its own unnormalised sums."""
    head, part, width = tl.program_id(0), tl.program_id(1), tl.arange(0, D)
    query = tl.load(q + head * D + width).to(tl.float32)
    peak, sums = tl.full((), -1e9, tl.float32), tl.zeros((D,), tl.float32)
    for start in range(part * BN, t, BN * PARTS):
        tokens = start + tl.arange(0, BN)
        scores = tl.sum(_rows(k + head * t * D, tokens, t, D) * query[None, :], 1)
        higher = tl.maximum(peak, tl.max(scores))
        weighted = tl.exp2(scores - higher)[:, None] * _rows(v + head * t * D, tokens, t, D)
        peak, sums = higher, sums * tl.exp2(peak - higher) + tl.sum(weighted, 0)
    tl.store(o + (head * PARTS + part) * D + width, sums)


@case("decoding", (32, 8192), (256, 1024), (2048, 256), (128, 4096))
def split_decoding(heads: int, t: int) -> None:
    attention_one_query[lambda meta: (heads, meta["PARTS"])](
        half(heads, 128), half(heads, t, 128), half(heads, t, 128), single(heads, 16, 128), t, 128
    )
