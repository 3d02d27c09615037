"""Inference of transformers' models under our backend, and under Inductor's `max-autotune`.

    python bench/pytorch/backend.py [--model vit|bert|gpt2]... [--variant NAME]...

The models have random BF16 weights, and every variant runs in CUDA graphs. Each is compiled in a
fresh process with empty caches, Tilewise's included, and one at a time unless `--together` is
given. They are then timed in turn. `error` is the relative distance from the model in FP32.
"""

import argparse
import contextlib
import copy
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from functools import partial
from typing import Any

import torch
import transformers
from llama import milliseconds
from optimize import race
from torch import Tensor

import tilewise


def vit() -> tuple[Any, Tensor]:
    """ViT-B/16, on 32 images."""
    model = transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000))
    return model, torch.randn(32, 3, 224, 224).bfloat16()


def bert() -> tuple[Any, Tensor]:
    """BERT-base, on 16 sequences of 512 tokens."""
    return transformers.BertModel(transformers.BertConfig()), torch.randint(30522, (16, 512))


def gpt2() -> tuple[Any, Tensor]:
    """GPT-2, on 4 sequences of 1,024 tokens."""
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False))
    return model, torch.randint(50257, (4, 1024))


MODELS = {"vit": vit, "bert": bert, "gpt2": gpt2}
VARIANTS: dict[str, Callable[[Any], Any]] = {
    "max-autotune": lambda model: torch.compile(model, mode="max-autotune"),
    "inductor": lambda model: torch.compile(model, mode="reduce-overhead"),
    "tilewise": lambda model: torch.compile(
        model, backend=tilewise.compile_graph, mode="reduce-overhead"
    ),
}

# In a variant's process, its one step.
steps: list[Callable[[], Tensor]] = []


@torch.no_grad()
def ready(name: str, variant: str) -> tuple[float, float]:
    """Gives the seconds of the first call, and the error."""
    torch.manual_seed(0)
    with torch.device("cuda"):
        model, x = MODELS[name]()
    model.bfloat16().eval()
    exact = copy.deepcopy(model).float()(x.float() if x.is_floating_point() else x)[0]
    step = VARIANTS[variant](model)
    steps.append(lambda: step(x)[0])
    start = time.perf_counter()
    steps[0]()
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    return seconds, float((steps[0]() - exact).norm() / exact.norm())


@torch.no_grad()
def step_time() -> float:
    return milliseconds(steps[0], 20)


def start_worker(stack: contextlib.ExitStack, name: str, variant: str) -> tuple[Any, Any]:
    folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
    for owner in ("TORCHINDUCTOR", "TRITON", "TILEWISE"):
        os.environ[f"{owner}_CACHE_DIR"] = f"{folder}/{owner}"
    worker = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
    return worker, worker.submit(ready, name, variant)


def time_in(worker: Any) -> float:
    return float(worker.submit(step_time).result())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", choices=list(MODELS), action="append")
    parser.add_argument("--variant", choices=list(VARIANTS), action="append")
    parser.add_argument("--together", action="store_true", help="quicker, but disturbs the tuning")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    names, variants = options.model or list(MODELS), options.variant or list(VARIANTS)
    with contextlib.ExitStack() as stack:
        workers, readied = {}, {}
        for key in [(name, variant) for name in names for variant in variants]:
            workers[key], readied[key] = start_worker(stack, *key)
            if not options.together:
                readied[key].result()
        wait(readied.values())
        print("model,variant,ms,speedup,compile_seconds,error")
        for name in names:
            timers = {variant: partial(time_in, workers[name, variant]) for variant in variants}
            times = race(dict(timers), options.rounds)
            for variant, step in times.items():
                seconds, error = readied[name, variant].result()
                figures = f"{step:.3f},{times[variants[0]] / step:.3f},{seconds:.1f},{error:.4f}"
                print(f"{name},{variant},{figures}", flush=True)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", file=sys.stderr)


if __name__ == "__main__":
    main()
