"""A Triton kernel of one's own, with `tilewise.triton.autotune` in place of `triton.autotune`."""

import itertools

import torch
import triton
import triton.language as tl

import tilewise.triton

CONFIGS = [
    triton.Config(
        {"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k, "GROUP_M": 8}, num_warps=warps, num_stages=stages
    )
    for m, n, (k, stages), warps in itertools.product(
        (16, 64, 128), (32, 64, 128, 256), ((64, 3), (64, 4), (128, 4)), (4, 8)
    )
]


@triton.jit
def linear_relu_kernel(
    x: tl.tensor,
    w: tl.tensor,
    y: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    stride_bk: tl.tensor,
    stride_bn: tl.tensor,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    GROUP_M: tl.constexpr,
) -> None:
    tiles_m, tiles_n = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    tile = tl.program_id(0)
    tile_m, tile_n = tl.swizzle2d(tile // tiles_n, tile % tiles_n, tiles_m, tiles_n, GROUP_M)
    rows = tile_m * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    columns = tile_n * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    depths = tl.arange(0, BLOCK_K)
    x += rows * K + depths[None, :]
    w += columns * stride_bn + depths[:, None] * stride_bk
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for done in range(0, K, BLOCK_K):
        inputs = tl.load(x, (rows < M) & (depths[None, :] < K - done), other=0.0)
        weights = tl.load(w, (columns < N) & (depths[:, None] < K - done), other=0.0)
        sums = tl.dot(inputs, weights, sums)
        x += BLOCK_K
        w += BLOCK_K * stride_bk
    tl.store(y + rows * N + columns, tl.maximum(sums, 0.0), (rows < M) & (columns < N))


picked = tilewise.triton.autotune(CONFIGS, key=["M", "N", "K"])(linear_relu_kernel)


def linear_relu(
    x: torch.Tensor, w: torch.Tensor, kernel: triton.KernelInterface = picked
) -> torch.Tensor:
    """relu(x @ w), for a packed x."""
    (m, k), n = x.shape, w.shape[1]
    y = x.new_empty(m, n)

    def grid(config: dict[str, int]) -> tuple[int]:
        return (triton.cdiv(m, config["BLOCK_M"]) * triton.cdiv(n, config["BLOCK_N"]),)

    kernel[grid](x, w, y, m, n, k, *w.stride())
    return y


if __name__ == "__main__":
    weights = torch.randn(4096, 4096, dtype=torch.float16, device="cuda")
    for tokens in (16, 256, 4096):
        linear_relu(weights[:tokens], weights)
        print(f"{tokens} tokens: {picked.best_config}")
