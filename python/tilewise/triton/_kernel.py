"""The generic GEMM. One compiled kernel serves every size, group size and split."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def _multiple_of(value: tensor, FACTOR: constexpr) -> tensor:
    # Triton only notices multiples of 16, and would load a row of 4104 one element at a time.
    return value // FACTOR * FACTOR


@triton.jit
def _place(
    tile: tensor, m: tensor, n: tensor, group_m: tensor,
    BLOCK_M: constexpr, BLOCK_N: constexpr,
) -> tuple[tensor, tensor, tensor]:  # fmt: skip
    """A tile's matrix, first row and first column. Tiles run down groups of `group_m` rows."""
    tiles_m = tl.cdiv(m, BLOCK_M)
    tiles_n = tl.cdiv(n, BLOCK_N)
    matrix = tile // (tiles_m * tiles_n)
    tile -= matrix * tiles_m * tiles_n
    group_m = tl.minimum(group_m, tiles_m)
    top = tile // (group_m * tiles_n) * group_m
    tile -= top * tiles_n
    height = tl.minimum(tiles_m - top, group_m)
    return matrix, (top + tile % height) * BLOCK_M, tile // height * BLOCK_N


@triton.jit
def _multiply(
    a: tensor, b: tensor, m: tensor, n: tensor, k: tensor, a_stride_m: tensor, a_stride_k: tensor,
    b_stride_k: tensor, b_stride_n: tensor, row: tensor, column: tensor, first: tensor,
    last: tensor,
    BLOCK_M: constexpr, BLOCK_N: constexpr, BLOCK_K: constexpr,
) -> tensor:  # fmt: skip
    """A tile's sums over the steps from `first` up to `last`."""
    rows = row + tl.arange(0, BLOCK_M)[:, None]
    columns = column + tl.arange(0, BLOCK_N)[None, :]
    depths = tl.arange(0, BLOCK_K)
    a += rows * a_stride_m + (first * BLOCK_K + depths[None, :]) * a_stride_k
    b += columns * b_stride_n + (first * BLOCK_K + depths[:, None]) * b_stride_k
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    # If the loop might not run at all, ptxas waits after each wgmma of a large tile.
    for step in range(tl.maximum(last - first, 1)):
        left = k - (first + step) * BLOCK_K
        a_tile = tl.load(a, (rows < m) & (depths[None, :] < left), other=0.0)
        b_tile = tl.load(b, (columns < n) & (depths[:, None] < left), other=0.0)
        sums = tl.dot(a_tile, b_tile, sums)
        a += BLOCK_K * a_stride_k
        b += BLOCK_K * b_stride_k
    return sums


@triton.jit
def _store(d: tensor, sums: tensor, m: tensor, n: tensor, row: tensor, column: tensor) -> None:
    rows = row + tl.arange(0, sums.shape[0])[:, None]
    columns = column + tl.arange(0, sums.shape[1])[None, :]
    inside = (rows < m) & (columns < n)
    tl.store(d + rows.to(tl.int64) * n + columns, sums.to(d.dtype.element_ty), inside)


@triton.jit
def _add_parts(
    d: tensor, parts: tensor, count: tensor, m: tensor, n: tensor, row: tensor, column: tensor,
    BLOCK_M: constexpr, BLOCK_N: constexpr, THREADS: constexpr,
) -> None:  # fmt: skip
    """Stores the sum of a tile's parts, added in their order so that every run gives the same."""
    # Each thread keeps 64 loads in flight: a slice of a large part, or several small parts.
    ROWS: constexpr = min(BLOCK_M, 64 * THREADS // BLOCK_N)
    AT_ONCE: constexpr = min(8, 64 * THREADS // (ROWS * BLOCK_N))
    for top in range(0, tl.minimum(BLOCK_M, m - row), ROWS):
        rows = top + tl.arange(0, ROWS)[:, None]
        cells = parts + rows * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
        sums = tl.zeros((ROWS, BLOCK_N), tl.float32)
        for first in range(0, count, AT_ONCE):
            for offset in tl.static_range(AT_ONCE):
                part = first + offset
                real = (row + rows < m) & (part < count)
                sums += tl.load(cells + part * BLOCK_M * BLOCK_N, real, 0.0, cache_modifier=".cg")
        _store(d, sums, m, n, row + top, column)


_SIZES = ["m", "n", "k", "lda", "ldb", "a_batch_stride", "b_batch_stride"]
_SCHEDULE = ["group_m", "shared_tiles", "streams", "stream_steps", "tile_steps"]


@triton.jit(do_not_specialize=_SIZES + _SCHEDULE)
def gemm(
    a: tensor, b: tensor, d: tensor, parts: tensor, arrivals: tensor, m: tensor, n: tensor,
    k: tensor,
    lda: tl.int64, ldb: tl.int64, a_batch_stride: tl.int64, b_batch_stride: tl.int64,
    group_m: tensor, shared_tiles: tensor, streams: tensor, stream_steps: tensor,
    tile_steps: tensor,
    A_IS_ROW: constexpr, B_IS_ROW: constexpr, LOAD_WIDTH: constexpr, STORE_WIDTH: constexpr,
    BLOCK_M: constexpr, BLOCK_N: constexpr, BLOCK_K: constexpr, THREADS: constexpr,
    SHARES_K: constexpr,
) -> None:  # fmt: skip
    """Packed D = A @ B, with a program for each tile unless SHARES_K.

    With SHARES_K, the first `shared_tiles` are laid end to end, `tile_steps` each, and the first
    `streams` programs take `stream_steps` of them each. That is split-K if one divides the other,
    and stream-K if not. The last program to finish its part of a tile adds up the parts, so none
    ever waits. `arrivals` has a zero for each shared tile, and is left so.
    """
    lda = _multiple_of(lda, LOAD_WIDTH)
    ldb = _multiple_of(ldb, LOAD_WIDTH)
    a_batch_stride = _multiple_of(a_batch_stride, LOAD_WIDTH)
    b_batch_stride = _multiple_of(b_batch_stride, LOAD_WIDTH)
    m = _multiple_of(m, 1 if A_IS_ROW else LOAD_WIDTH)
    n = _multiple_of(n, max(STORE_WIDTH, LOAD_WIDTH) if B_IS_ROW else STORE_WIDTH)
    k = _multiple_of(k, LOAD_WIDTH if A_IS_ROW or not B_IS_ROW else 1)
    a_stride_m = lda if A_IS_ROW else 1
    a_stride_k = 1 if A_IS_ROW else lda
    b_stride_k = ldb if B_IS_ROW else 1
    b_stride_n = 1 if B_IS_ROW else ldb
    steps = tl.cdiv(k, BLOCK_K)
    program = tl.program_id(0)

    if not SHARES_K:
        matrix, row, column = _place(program, m, n, group_m, BLOCK_M, BLOCK_N)
        sums = _multiply(
            a + matrix * a_batch_stride, b + matrix * b_batch_stride, m, n, k,
            a_stride_m, a_stride_k, b_stride_k, b_stride_n, row, column, 0, steps,
            BLOCK_M, BLOCK_N, BLOCK_K,
        )  # fmt: skip
        _store(d + matrix.to(tl.int64) * m * n, sums, m, n, row, column)
    else:
        if program < streams:
            start = program * stream_steps
            tile = start // tile_steps
            first = start - tile * tile_steps
            left = tl.minimum(stream_steps, shared_tiles * tile_steps - start)
        else:
            tile = program - streams + shared_tiles
            first = 0
            left = tile_steps
        while left > 0:
            taken = tl.minimum(left, tile_steps - first)
            matrix, row, column = _place(tile, m, n, group_m, BLOCK_M, BLOCK_N)
            result = d + matrix.to(tl.int64) * m * n
            sums = _multiply(
                a + matrix * a_batch_stride, b + matrix * b_batch_stride, m, n, k,
                a_stride_m, a_stride_k, b_stride_k, b_stride_n, row, column,
                first, tl.minimum(first + taken, steps), BLOCK_M, BLOCK_N, BLOCK_K,
            )  # fmt: skip
            if taken == tile_steps:
                _store(result, sums, m, n, row, column)
            else:
                # From one part to the next, the program or the tile goes up: their sum is a slot.
                rows = tl.arange(0, BLOCK_M)[:, None]
                cells = rows * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
                tl.store(parts + (program + tile) * BLOCK_M * BLOCK_N + cells, sums, row + rows < m)
                # One thread announces the part, so all must have written theirs.
                tl.debug_barrier()
                earliest = tile * tile_steps // stream_steps
                count = ((tile + 1) * tile_steps - 1) // stream_steps - earliest + 1
                if tl.atomic_add(arrivals + tile, 1, sem="acq_rel") == count - 1:
                    tl.store(arrivals + tile, 0)
                    _add_parts(
                        result, parts + (earliest + tile) * BLOCK_M * BLOCK_N, count,
                        m, n, row, column, BLOCK_M, BLOCK_N, THREADS,
                    )  # fmt: skip
            left -= taken
            tile += 1
            first = 0
