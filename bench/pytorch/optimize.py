"""Tokens a second of transformers' decoders with random weights, stock and after `optimize`.

    python bench/pytorch/optimize.py [--model NAME]... [--phase NAME]... [--batch COUNT]...
                                     [--weights FORMAT] [--no-stock]

eager     a decoding step of plain `generate`, with its growing cache
static    the same with a static cache. `generate` compiles the stock model with
          mode="reduce-overhead", and replays ours from a CUDA graph
compiled  the same with transformers' default `compile_config` given, so that both are compiled
graph     the model's step alone, with a static cache, captured in a CUDA graph without compiling
prefill   2,048 tokens under `torch.compile`

The variants share their weights and run in turn. `error` is the logits' relative distance from
those of the stock model in FP32. With `--weights`, the stock model gets the rounded values in BF16.
"""

import argparse
import copy
import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from llama import PREFILL_TOKENS, milliseconds
from torch import Tensor

import tilewise

# Family, layers, width, MLP's width, heads, head size, vocabulary, and whether the head is tied.
MODELS = {
    "llama-3-8b": ("llama", 32, 4096, 14336, 32, 128, 128256, False),
    "llama-3.2-1b": ("llama", 16, 2048, 8192, 32, 64, 128256, True),
    "qwen3-4b": ("qwen3", 36, 2560, 9728, 32, 128, 151936, True),
}
STEPS = 16

# Gives the milliseconds of a step.
Timer = Callable[[], float]


def random_model(name: str, most_layers: int) -> Any:
    family, layers, width, hidden, heads, head_size, vocabulary, is_tied = MODELS[name]
    config = transformers.AutoConfig.for_model(
        family,
        num_hidden_layers=min(layers, most_layers),
        hidden_size=width,
        intermediate_size=hidden,
        num_attention_heads=heads,
        num_key_value_heads=8,
        head_dim=head_size,
        vocab_size=vocabulary,
        tie_word_embeddings=is_tied,
        max_position_embeddings=1 << 15,
        pad_token_id=0,
        eos_token_id=None,
    )
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def random_ids(model: Any, batch: int, tokens: int) -> Tensor:
    return torch.randint(1, model.config.vocab_size, (batch, tokens), device=model.device)


def filled(cache: Any, model: Any, batch: int, tokens: int) -> Any:
    """Random keys and values stand for a prompt's."""
    shape = batch, model.config.num_key_value_heads, tokens, model.config.head_dim
    for layer in range(model.config.num_hidden_layers):
        cache.update(*torch.randn(2, *shape, dtype=model.dtype, device=model.device), layer)
    return cache


def static_cache(model: Any, context: int) -> Any:
    return transformers.StaticCache(model.config, context + 2 * STEPS)


class Clock(transformers.StoppingCriteria):
    """Notes when each token is ready, which `generate` waits for anyway."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def __call__(self, *_: Any, **__: Any) -> bool:
        torch.cuda.synchronize()
        self.times.append(time.perf_counter())
        return False


def generating(model: Any, batch: int, context: int, fixed: Any = None, **options: Any) -> Timer:
    ids = random_ids(model, batch, context + 1)

    def timer() -> float:
        cache, clock = fixed, Clock()
        if fixed is None:
            cache = transformers.DynamicCache(config=model.config)
        cache.reset()
        model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            past_key_values=filled(cache, model, batch, context),
            max_new_tokens=STEPS + 1,
            do_sample=False,
            stopping_criteria=[clock],
            **options,
        )
        return 1e3 * (clock.times[-1] - clock.times[0]) / STEPS

    return timer


def static(model: Any, batch: int, context: int, **options: Any) -> Timer:
    return generating(model, batch, context, static_cache(model, context), **options)


def compiled(model: Any, batch: int, context: int) -> Timer:
    return static(model, batch, context, compile_config=transformers.CompileConfig())


def graph(model: Any, batch: int, context: int) -> Timer:
    ids = random_ids(model, batch, 1)
    cache = filled(static_cache(model, context), model, batch, context)
    model(ids, past_key_values=cache)
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        model(ids, past_key_values=cache)

    def timer() -> float:
        ids.random_(model.config.vocab_size)
        for layer in cache.layers:
            layer.cumulative_length.fill_(context)
        return milliseconds(captured.replay, STEPS)

    return timer


def prefill(model: Any, batch: int, _: int) -> Timer:
    ids, step = random_ids(model, batch, PREFILL_TOKENS), torch.compile(model)
    return lambda: milliseconds(lambda: step(ids, logits_to_keep=1), 2)


PHASES: dict[str, Callable[[Any, int, int], Timer]] = {
    "eager": generating,
    "static": static,
    "compiled": compiled,
    "graph": graph,
    "prefill": prefill,
}


def last_logits(model: Any, ids: Tensor) -> Tensor:
    cache = model(ids[:, :-1], logits_to_keep=1).past_key_values
    return model(ids[:, -1:], past_key_values=cache).logits.float()


def errors_of(variants: dict[str, Any]) -> dict[str, float]:
    stock = variants["stock"]
    ids = random_ids(stock, 8, 64)
    exact = last_logits(copy.deepcopy(stock).float(), ids)
    return {
        name: float((last_logits(model, ids) - exact).norm() / exact.norm())
        for name, model in variants.items()
    }


def race(timers: dict[str, Timer], rounds: int) -> dict[str, float]:
    """The first round is for compiling."""
    times = [{name: timer() for name, timer in timers.items()} for _ in range(1 + rounds)]
    return {name: statistics.median(each[name] for each in times[1:]) for name in timers}


def compare(name: str, options: argparse.Namespace) -> bool:
    """Returns whether the optimised model is about as accurate as the stock one."""
    stock = random_model(name, options.layers)
    ours = copy.deepcopy(stock, {id(weight): weight for weight in stock.parameters()})
    report = tilewise.optimize(ours, weights=options.weights, group_size=options.group_size)
    print(report, file=sys.stderr)
    for layer in report.quantized:
        stock.get_submodule(layer).weight.copy_(ours.get_submodule(layer).weight.dequantize())
    variants = {"tilewise": ours} if options.no_stock else {"stock": stock, "tilewise": ours}
    errors = {"tilewise": math.nan} if options.no_stock else errors_of(variants)
    for phase in options.phase or PHASES:
        for batch in [1] if phase == "prefill" else options.batch or [1, 32]:
            torch.compiler.reset()  # Or a second batch size would be compiled as a dynamic one.
            timers = {key: PHASES[phase](x, batch, options.context) for key, x in variants.items()}
            steps = race(timers, options.rounds)
            tokens = batch * (PREFILL_TOKENS if phase == "prefill" else 1)
            for key, step in steps.items():
                speedup = steps.get("stock", math.nan) / step
                figures = f"{step:.3f},{1e3 * tokens / step:.1f},{speedup:.3f}"
                print(f"{name},{phase},{batch},{key},{figures},{errors[key]:.4f}", flush=True)
    return options.no_stock or errors["tilewise"] <= 1.25 * errors["stock"]


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", choices=list(MODELS), action="append")
    parser.add_argument("--phase", choices=list(PHASES), action="append")
    parser.add_argument("--batch", type=int, action="append")
    parser.add_argument("--context", type=int, default=1024, help="cached tokens when decoding")
    parser.add_argument("--layers", type=int, default=sys.maxsize, help="at most, for a quick look")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--weights", choices=["int4", "int8", "mxfp4", "nvfp4", "fp8"])
    parser.add_argument("--group-size", type=int, default=128)
    parser.add_argument("--no-stock", action="store_true", help="neither time nor compare with it")
    options = parser.parse_args()
    tilewise.configure(use_tuned=False)
    torch.manual_seed(0)
    print("model,phase,batch,variant,ms,tokens_per_second,speedup,error")
    agree = [compare(name, options) for name in options.model or ["llama-3-8b", "qwen3-4b"]]
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", file=sys.stderr)
    if not options.no_stock:
        print(f"the outputs {'agree' if all(agree) else 'DISAGREE'}", file=sys.stderr)
    return 0 if all(agree) else 1


if __name__ == "__main__":
    sys.exit(main())
