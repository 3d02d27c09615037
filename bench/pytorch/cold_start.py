"""What a new user waits for: prompts of random length through BF16 layers, from an empty cache.

    python bench/pytorch/cold_start.py [--sizes 4096 6144 4096 14336 4096] [--bias] [--warm-up]

Each library gets a fresh process, and a request ends when the GPU has its result. `setup_s` is
`swap_linear` and any `warm_up`. `error` is the worst relative distance from FP32 layers' results.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch
from torch import nn

import tilewise


def seconds(work: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def set_up(model: nn.Module, options: argparse.Namespace) -> None:
    tilewise.configure(compile=options.compile)
    tilewise.swap_linear(model)
    if options.warm_up:
        tilewise.warm_up(model, options.max_tokens)


@torch.no_grad()
def serve(library: str, options: argparse.Namespace) -> str:
    torch.manual_seed(options.seed)
    pairs = itertools.pairwise(options.sizes)
    model = nn.Sequential(*(nn.Linear(*pair, options.bias, "cuda") for pair in pairs)).bfloat16()
    tokens = torch.randn(options.max_tokens, options.sizes[0], device="cuda").bfloat16()
    rng = random.Random(options.seed)
    prompts = [tokens[: rng.randint(1, options.max_tokens)] for _ in range(options.prompts)]

    setup = seconds(partial(set_up, model, options)) if library == "tilewise" else 0
    times = [seconds(partial(model, prompt)) for prompt in prompts]

    results = [model(prompt) for prompt in prompts]
    exact = model.float()(tokens.float())
    error = max((y - exact[: len(y)]).norm() / exact[: len(y)].norm() for y in results)
    slowest, median = 1e3 * max(times), 1e3 * statistics.median(times)
    return f"{library},{sum(times):.3f},{slowest:.1f},{median:.2f},{setup:.3f},{error:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sizes",
        type=int,
        nargs="+",
        default=[4096, 6144, 4096, 14336, 4096],
        help="the input's features, then those of each layer's result",
    )
    parser.add_argument("--bias", action="store_true")
    parser.add_argument("--prompts", type=int, default=50)
    parser.add_argument("--max-tokens", type=int, default=4096)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--compile", choices=["auto", "wait", "background", "never"])
    parser.add_argument("--warm-up", action="store_true", help="call tilewise.warm_up first")
    options = parser.parse_args()

    print("library,total_s,slowest_ms,median_ms,setup_s,error")
    for library in ("tilewise", "pytorch"):
        with tempfile.TemporaryDirectory() as cache:
            # The driver keeps what it compiles too.
            os.environ.update(TILEWISE_CACHE_DIR=cache, CUDA_CACHE_PATH=f"{cache}/driver")
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(process.submit(serve, library, options).result(), flush=True)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", file=sys.stderr)


if __name__ == "__main__":
    main()
