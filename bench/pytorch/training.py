"""Whole steps of transformers' models: stock, after `swap_linear`, and under `install`.

    python bench/pytorch/training.py [--model llama|lora|vit|qwen]... [--tokens COUNT]

A training step is the forward pass, the backward pass and fused AdamW. Compiled, each block goes
through `torch.compile`. Qwen only runs forward, and is compiled whole. Models are readied side by
side in processes of their own, and timed one at a time, with their variants in turn. `error` is
the relative distance of a gradient, or of the logits, from stock PyTorch's.
"""

import argparse
import contextlib
import copy
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy
import torch
from torch import Tensor, nn
from training_models import CASES, Case

import tilewise

VARIANTS = ("pytorch", "swapped", "installed")
ROUND_SECONDS = 0.1

# In a model's process, by mode and variant.
steps: dict[tuple[str, str], Callable[[], Tensor]] = {}


def variant_of(case: Case, mode: str, swaps: bool) -> Any:
    """All share their weights."""
    model = copy.deepcopy(case.model, {id(weight): weight for weight in case.model.parameters()})
    if swaps:
        tilewise.swap_linear(model)
    if mode == "eager":
        return model
    if not case.trains:
        return torch.compile(model)
    for block in max((x for x in model.modules() if isinstance(x, nn.ModuleList)), key=len):
        block.compile()
    return model


def train(case: Case, model: Any, optimizer: Any) -> Any:
    """Gives a gradient that has come through most of the model."""
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.bfloat16, enabled=case.autocasts):
        loss = model(**case.inputs).loss
    loss.backward()
    optimizer.step()
    return next(x for x in optimizer.param_groups[0]["params"] if x.dim() == 2).grad


@torch.no_grad()
def infer(case: Case, model: Any) -> Any:
    return model(**case.inputs).logits


def run(mode: str, variant: str, count: int) -> tuple[float, Tensor]:
    with tilewise.install() if variant == "installed" else contextlib.nullcontext():
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            result = steps[mode, variant]()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / count, result


def seconds(mode: str, variant: str, count: int) -> float:
    return run(mode, variant, count)[0]


def ready(name: str, tokens: int, variants: tuple[str, ...]) -> dict[tuple[str, str], Any]:
    """Gives a sample of each step's result."""
    tilewise.configure(use_tuned=False)
    torch.manual_seed(0)
    with torch.device("cuda"):
        case = CASES[name](tokens)
    step = partial(infer, case)
    if case.trains:
        trained = [weight for weight in case.model.parameters() if weight.requires_grad]
        # With no rate, every step sees the same weights.
        step = partial(train, case, optimizer=torch.optim.AdamW(trained, lr=0, fused=True))
    for mode in ("eager", "compiled"):
        models = {swaps: variant_of(case, mode, swaps) for swaps in (False, True)}
        steps.update({(mode, each): partial(step, models[each == "swapped"]) for each in variants})
    return {key: run(*key, 3)[1].flatten()[::97].float().cpu().numpy() for key in steps}


def compare(name: str, workers: dict[str, Any], samples: dict[Any, Any], rounds: int) -> None:
    for mode in ("eager", "compiled"):
        first = workers["pytorch"].submit(seconds, mode, "pytorch", 1).result()
        count = max(round(ROUND_SECONDS / first), 2)
        times: dict[str, list[float]] = {variant: [] for variant in VARIANTS}
        for turn in range(rounds):
            for variant in numpy.roll(VARIANTS, turn).tolist():
                times[variant] += [workers[variant].submit(seconds, mode, variant, count).result()]
        expected = samples[mode, "pytorch"]
        for variant, series in times.items():
            speedups = sorted(numpy.divide(times["pytorch"], series))
            error = numpy.linalg.norm(samples[mode, variant] - expected) / numpy.linalg.norm(
                expected
            )
            ratios = f"{statistics.median(speedups):.3f},{speedups[0]:.3f},{speedups[-1]:.3f}"
            step = f"{name},{mode},{variant},{1e3 * statistics.median(series):.2f}"
            print(f"{step},{ratios},{error:.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", choices=list(CASES), action="append")
    parser.add_argument("--tokens", type=int, default=2048, help="in a training step")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    names = options.model or list(CASES)
    # Each process would otherwise start a compiler process for every core.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

    with contextlib.ExitStack() as stack:
        workers: dict[str, dict[str, Any]] = {name: {} for name in names}
        readying: dict[str, list[Any]] = {name: [] for name in names}
        for name in names:
            # A whole model takes so long to compile that each gets a process.
            for variants in [VARIANTS[::2], VARIANTS[1:2]] if name == "qwen" else [VARIANTS]:
                worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
                workers[name] |= dict.fromkeys(variants, stack.enter_context(worker))
                readying[name] += [worker.submit(ready, name, options.tokens, variants)]
        samples = {
            name: {key: sample for each in futures for key, sample in each.result().items()}
            for name, futures in readying.items()
        }
        print("model,mode,variant,ms,speedup,least,most,error")
        for name in names:
            compare(name, workers[name], samples[name], options.rounds)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", file=sys.stderr)


if __name__ == "__main__":
    main()
