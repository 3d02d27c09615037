"""Matrix products: plain, fused, split, persistent, through TMA, and with quantised weights."""

import torch
import triton
import triton.language as tl
from triton.language import constexpr, tensor

from corpus.cases import case, half, indices, single, tiles, tuned

_SIZES = [(16, 4096, 4096), (128, 6144, 4096), (512, 1024, 2048), (2000, 3072, 768)]
_SIZES += [(4096, 4096, 4096), (8192, 512, 256)]
_FEW_ROWS = [(16, 4096, 4096), (16, 14336, 4096), (64, 2048, 8192), (256, 4096, 4096)]
_SMS = 132
_tiled = tuned(
    (2, 4, 8), (2, 3, 4, 5), BM=(16, 32, 64, 128), BN=(32, 64, 128, 256), BK=(32, 64, 128)
)
_large = tuned((4, 8), (2, 3, 4), BM=(64, 128), BN=(64, 128, 256), BK=(32, 64, 128))
_skinny = tuned((2, 4, 8), (2, 3, 4), BM=(16, 32, 64), BN=(32, 64, 128), BK=(32, 64, 128))

# fmt: off


@triton.jit
def _corner(
    tile: tensor, m: tensor, n: tensor, BM: constexpr, BN: constexpr
) -> tuple[tensor, tensor]:
    """Tiles run down groups of 8 rows."""
    per_group = 8 * tl.cdiv(n, BN)
    top = tile // per_group * 8
    height = tl.minimum(tl.cdiv(m, BM) - top, 8)
    return (top + tile % per_group % height) * BM, tile % per_group // height * BN


@triton.jit
def _product(
    a: tensor, b: tensor, rows: tensor, columns: tensor, k: tensor, first: tensor, last: tensor,
    BK: constexpr,
) -> tensor:
    """Both operands are contiguous along k."""
    depths = first + tl.arange(0, BK)
    a += rows[:, None] * k + depths[None, :]
    b += columns[None, :] * k + depths[:, None]
    sums = tl.zeros((rows.shape[0], columns.shape[0]), tl.float32)
    for done in range(0, last - first, BK):
        inside = depths < last - done
        sums = tl.dot(tl.load(a, inside[None, :], 0.0), tl.load(b, inside[:, None], 0.0), sums)
        a += BK
        b += BK
    return sums


@triton.jit
def store_tile(
    d: tensor, sums: tensor, rows: tensor, columns: tensor, m: tensor, n: tensor
) -> None:
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tl.store(d + rows[:, None] * n + columns[None, :], sums.to(d.dtype.element_ty), inside)


@_tiled
def gemm(
    a: tensor, b: tensor, d: tensor, m: tensor, n: tensor, k: tensor,
    BM: constexpr, BN: constexpr, BK: constexpr,
) -> None:
    row, column = _corner(tl.program_id(0), m, n, BM, BN)
    rows, columns = row + tl.arange(0, BM), column + tl.arange(0, BN)
    store_tile(d, _product(a, b, rows % m, columns % n, k, 0, k, BK), rows, columns, m, n)


@case("gemm", *_SIZES)
def plain_gemm(m: int, n: int, k: int) -> None:
    gemm[lambda meta: (triton.cdiv(m, meta["BM"]) * triton.cdiv(n, meta["BN"]),)](
        half(m, k), half(n, k), half(m, n), m, n, k
    )


@_tiled
def gemm_bias_gelu(
    a: tensor, b: tensor, bias: tensor, d: tensor, m: tensor, n: tensor, k: tensor,
    BM: constexpr, BN: constexpr, BK: constexpr,
) -> None:
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    sums = _product(a, b, rows % m, columns % n, k, 0, k, BK)
    sums += tl.load(bias + columns, columns < n).to(tl.float32)[None, :]
    store_tile(d, 0.5 * sums * (1 + tl.erf(0.70710678 * sums)), rows, columns, m, n)


@case("gemm", *_SIZES)
def fused_gemm(m: int, n: int, k: int) -> None:
    gemm_bias_gelu[tiles((m, "BM"), (n, "BN"))](
        half(m, k), half(n, k), half(n), half(m, n), m, n, k
    )


@_skinny
def gemm_batched_tf32(
    a: tensor, b: tensor, d: tensor, m: tensor, n: tensor, k: tensor,
    BM: constexpr, BN: constexpr, BK: constexpr,
) -> None:
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    batch = tl.program_id(2)
    sums = _product(a + batch * m * k, b + batch * n * k, rows % m, columns % n, k, 0, k, BK)
    store_tile(d + batch * m * n, sums, rows, columns, m, n)


@case("gemm", (512, 64, 64, 64), (64, 512, 512, 64), (128, 48, 256, 512), (8, 1024, 1024, 1024))
def batched_gemm(batch: int, m: int, n: int, k: int) -> None:
    gemm_batched_tf32[tiles((m, "BM"), (n, "BN"), batch)](
        single(batch, m, k), single(batch, n, k), single(batch, m, n), m, n, k
    )


@tuned((2, 4, 8), (3, 5), BM=(16, 64), BN=(32, 64, 128), BK=(64, 128), PARTS=(1, 2, 4, 8, 16))
def gemm_split_k(
    a: tensor, b: tensor, d: tensor, m: tensor, n: tensor, k: tensor,
    BM: constexpr, BN: constexpr, BK: constexpr, PARTS: constexpr,
) -> None:
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    share = tl.cdiv(k, BK * PARTS) * BK
    first = tl.program_id(2) * share
    sums = _product(a, b, rows % m, columns % n, k, first, tl.minimum(first + share, k), BK)
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tl.atomic_add(d + rows[:, None] * n + columns[None, :], sums, inside, sem="relaxed")


@case("gemm", *_FEW_ROWS, (128, 256, 32768))
def split_gemm(m: int, n: int, k: int) -> None:
    gemm_split_k[lambda meta: (*tiles((m, "BM"), (n, "BN"))(meta), meta["PARTS"])](
        half(m, k), half(n, k), single(m, n), m, n, k
    )


@_large
def gemm_persistent(
    a: tensor, b: tensor, d: tensor, m: tensor, n: tensor, k: tensor,
    BM: constexpr, BN: constexpr, BK: constexpr,
) -> None:
    for tile in range(tl.program_id(0), tl.cdiv(m, BM) * tl.cdiv(n, BN), tl.num_programs(0)):
        row, column = _corner(tile, m, n, BM, BN)
        rows, columns = row + tl.arange(0, BM), column + tl.arange(0, BN)
        store_tile(d, _product(a, b, rows % m, columns % n, k, 0, k, BK), rows, columns, m, n)


@case("gemm", *_SIZES[1:])
def persistent_gemm(m: int, n: int, k: int) -> None:
    gemm_persistent[(_SMS,)](half(m, k), half(n, k), half(m, n), m, n, k)


@_large
def gemm_tma(
    a: tensor, b: tensor, d: tensor, m: tensor, n: tensor, k: tensor, PERSISTS: constexpr,
    BM: constexpr, BN: constexpr, BK: constexpr,
) -> None:
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [BM, BK])
    right = tl.make_tensor_descriptor(b, [n, k], [k, 1], [BN, BK])
    result = tl.make_tensor_descriptor(d, [m, n], [n, 1], [BM, BN])
    count = tl.cdiv(m, BM) * tl.cdiv(n, BN)
    for tile in tl.range(tl.program_id(0), count, tl.num_programs(0), flatten=PERSISTS):
        row, column = _corner(tile, m, n, BM, BN)
        sums = tl.zeros((BM, BN), tl.float32)
        for depth in range(0, k, BK):
            sums = tl.dot(left.load([row, depth]), right.load([column, depth]).T, sums)
        result.store([row, column], sums.to(tl.bfloat16))


def _allow_descriptors() -> None:
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))


@case("gemm through TMA", *_SIZES[1:])
def tma_gemm(m: int, n: int, k: int) -> None:
    _allow_descriptors()
    gemm_tma[lambda meta: (triton.cdiv(m, meta["BM"]) * triton.cdiv(n, meta["BN"]),)](
        half(m, k), half(n, k), half(m, n), m, n, k, False
    )


@case("gemm through TMA", *_SIZES[1:])
def persistent_tma_gemm(m: int, n: int, k: int) -> None:
    _allow_descriptors()
    gemm_tma[(_SMS,)](half(m, k), half(n, k), half(m, n), m, n, k, True)


@tuned((4, 8), (2, 3, 4), BM=(16, 64, 128), BN=(32, 64, 128), BK=(32, 64))
def gemm_gated(
    x: tensor, gate: tensor, up: tensor, d: tensor, m: tensor, n: tensor, k: tensor,
    BM: constexpr, BN: constexpr, BK: constexpr,
) -> None:
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    gates, ups = tl.zeros((BM, BN), tl.float32), tl.zeros((BM, BN), tl.float32)
    for depth in range(0, k, BK):
        depths = depth + tl.arange(0, BK)
        inputs = tl.load(x + rows[:, None] * k + depths[None, :], rows[:, None] < m, 0.0)
        cells = depths[:, None] * n + columns[None, :]
        gates = tl.dot(inputs, tl.load(gate + cells), gates)
        ups = tl.dot(inputs, tl.load(up + cells), ups)
    store_tile(d, gates * tl.sigmoid(gates) * ups, rows, columns, m, n)


@case("gemm", *_SIZES)
def gated_gemm(m: int, n: int, k: int) -> None:
    gemm_gated[tiles((m, "BM"), (n, "BN"))](half(m, k), half(k, n), half(k, n), half(m, n), m, n, k)


@_skinny
def gemm_int4(
    a: tensor, packed: tensor, scales: tensor, d: tensor, m: tensor, n: tensor, k: tensor,
    BM: constexpr, BN: constexpr, BK: constexpr,
) -> None:
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    sums = tl.zeros((BM, BN), tl.float32)
    for depth in range(0, k, BK):
        depths = depth + tl.arange(0, BK)
        inputs = tl.load(a + rows[:, None] * k + depths[None, :], rows[:, None] < m, 0.0)
        words = tl.load(packed + depths[:, None] // 8 * n + columns[None, :])
        scale = tl.load(scales + depth // 128 * n + columns)
        weights = ((words >> (depths[:, None] % 8 * 4)) & 15).to(tl.float32) - 8
        sums = tl.dot(inputs, (weights * scale[None, :]).to(tl.bfloat16), sums)
    store_tile(d, sums, rows, columns, m, n)


@case("dequantising gemm", *_FEW_ROWS)
def int4_gemm(m: int, n: int, k: int) -> None:
    gemm_int4[tiles((m, "BM"), (n, "BN"))](
        half(m, k), indices(1 << 30, k // 8, n), half(k // 128, n), half(m, n), m, n, k
    )


@_skinny
def gemm_int8_weights(
    a: tensor, b: tensor, scales: tensor, d: tensor, m: tensor, n: tensor, k: tensor,
    BM: constexpr, BN: constexpr, BK: constexpr,
) -> None:
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    sums = tl.zeros((BM, BN), tl.float32)
    for depth in range(0, k, BK):
        depths = depth + tl.arange(0, BK)
        inputs = tl.load(a + rows[:, None] * k + depths[None, :], rows[:, None] < m, 0.0)
        weights = tl.load(b + columns[None, :] * k + depths[:, None])
        sums = tl.dot(inputs, weights.to(tl.bfloat16), sums)
    store_tile(d, sums * tl.load(scales + columns)[None, :], rows, columns, m, n)


@case("dequantising gemm", *_FEW_ROWS)
def int8_gemm(m: int, n: int, k: int) -> None:
    gemm_int8_weights[tiles((m, "BM"), (n, "BN"))](
        half(m, k), indices(127, n, k).to(torch.int8), single(n), half(m, n), m, n, k
    )


@tuned((4, 8), (2, 3, 4, 5), BM=(16, 32, 64, 128), BN=(32, 64, 128))
def gemm_fp8_blocks(
    a: tensor, b: tensor, a_scales: tensor, b_scales: tensor, d: tensor, m: tensor, n: tensor,
    k: tensor, BM: constexpr, BN: constexpr,
) -> None:
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    sums = tl.zeros((BM, BN), tl.float32)
    for step in range(k // 128):
        depths = step * 128 + tl.arange(0, 128)
        left = tl.load(a + rows[:, None] % m * k + depths[None, :])
        right = tl.load(b + columns[None, :] * k + depths[:, None])
        row_scales = tl.load(a_scales + rows % m * (k // 128) + step)
        column_scales = tl.load(b_scales + columns // 128 * (k // 128) + step)
        sums += tl.dot(left, right) * row_scales[:, None] * column_scales[None, :]
    store_tile(d, sums, rows, columns, m, n)


@case("dequantising gemm", *_SIZES)
def fp8_gemm(m: int, n: int, k: int) -> None:
    a, b = half(m, k).to(torch.float8_e4m3fn), half(n, k).to(torch.float8_e4m3fn)
    gemm_fp8_blocks[tiles((m, "BM"), (n, "BN"))](
        a, b, single(m, k // 128), single(n // 128, k // 128), half(m, n), m, n, k
    )


@tuned(BN=(1, 4, 16, 64), BK=(128, 256, 512))
def gemv(w: tensor, x: tensor, y: tensor, k: tensor, BN: constexpr, BK: constexpr) -> None:
    rows = tl.program_id(0) * BN + tl.arange(0, BN)
    sums = tl.zeros((BN, BK), tl.float32)
    for depth in range(0, k, BK):
        depths = depth + tl.arange(0, BK)
        weights = tl.load(w + rows[:, None] * k + depths[None, :]).to(tl.float32)
        sums += weights * tl.load(x + depths).to(tl.float32)[None, :]
    tl.store(y + rows, tl.sum(sums, 1))


@case("gemv", (1024, 1024), (4096, 4096), (2048, 14336), (65536, 512), (32000, 4096))
def vector_product(n: int, k: int) -> None:
    gemv[tiles((n, "BN"))](half(n, k), half(k), single(n), k)
