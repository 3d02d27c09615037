"""Times tilewise.decode_attention against the faster of PyTorch's flash and cuDNN kernels.

    python bench/pytorch/attention.py

Each has one BF16 query for each sequence, and the same full cache, laid out head by head. They run
from CUDA graphs, with a small ordinary kernel after each launch, whose time counts.
"""

import itertools
import statistics
from functools import partial

import torch
from graph_timer import GraphTimer
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import tilewise

BATCHES = (1, 8, 32, 128)
CONTEXTS = (128, 1024, 4096, 32768)
# Heads, key heads and their size, of Llama-3-8B, gpt-oss and Gemma-3-4B.
HEADS = ((32, 8, 128), (64, 8, 64), (8, 4, 256))
PEERS = (SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION)


class Case:
    def __init__(self, pool: Tensor, batch: int, context: int, heads: tuple[int, int, int]) -> None:
        self.pool = pool
        self.shape = (2, batch, heads[1], context, heads[2])
        self.elements = 2 * batch * heads[1] * context * heads[2]
        self.q = torch.randn(batch, heads[0], 1, heads[2], device="cuda", dtype=pool.dtype)

    def cache(self, number: int) -> Tensor:
        return self.pool[number * self.elements :][: self.elements].view(self.shape)

    def ours(self, number: int) -> Tensor:
        k, v = self.cache(number).transpose(2, 3)
        return tilewise.decode_attention(self.q.transpose(1, 2), k, v).transpose(1, 2)

    def theirs(self, backend: SDPBackend, number: int) -> Tensor:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(
                self.q, *self.cache(number), enable_gqa=True
            )

    def can_run(self, backend: SDPBackend) -> bool:
        try:
            self.theirs(backend, 0)
        except RuntimeError:
            return False
        return True


def main() -> None:
    most = 2 * max(BATCHES) * max(CONTEXTS) * max(kv_heads * size for _, kv_heads, size in HEADS)
    pool = torch.randn(most, device="cuda", dtype=torch.bfloat16)
    timer = GraphTimer()
    speedups = []
    print("batch,context,heads,kv_heads,head_size,us,pytorch_us,speedup,difference")
    for heads, batch, context in itertools.product(HEADS, BATCHES, CONTEXTS):
        case = Case(pool, batch, context, heads)
        peers = [partial(case.theirs, backend) for backend in PEERS if case.can_run(backend)]
        expected = peers[0](0).float()
        difference = (case.ours(0) - expected).norm() / expected.norm()
        ours, *theirs = timer.microseconds([case.ours, *peers], case.elements / 1.5e6)
        speedups.append(min(theirs) / ours)
        sizes = ",".join(map(str, (batch, context, *heads)))
        print(
            f"{sizes},{ours:.2f},{min(theirs):.2f},{speedups[-1]:.3f},{difference:.4f}", flush=True
        )
    print(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}: "
        f"{statistics.geometric_mean(speedups):.3f}x, the worst {min(speedups):.3f}x"
    )


if __name__ == "__main__":
    main()
