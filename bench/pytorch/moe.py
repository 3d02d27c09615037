"""Times `tilewise.moe` on four models' expert layers, beside a peer and the memory's floor.

    python bench/pytorch/moe.py [--model NAME]... [--format NAME]... [--tokens COUNT]...

In BF16 the peer is transformers' `grouped_mm` experts under torch.compile. In FP8 and MXFP4 it is
Humming's two grouped GEMMs alone (PyPI's humming-kernels), on rows that are already sorted and
cast, with widths rounded up to 128. `floor` is the time to read the touched experts at the rate of
a long sum. All run from CUDA graphs with a cold L2, less the time of an empty graph.
"""

import argparse
import functools
import importlib.util
import itertools
import json
import statistics
import sys
from collections import defaultdict
from typing import Any, NamedTuple

import torch
from graph_timer import GraphTimer, Launch
from quantized import HUMMING_FORMATS
from torch import Tensor
from torch.nn.functional import pad

import tilewise


class Shape(NamedTuple):
    family: str
    experts: int
    top_k: int
    hidden: int
    inner: int
    # The experts are shared among so many, and this is the first.
    gpus: int = 1


MODELS = {
    "mixtral-8x7b": Shape("mixtral", 8, 2, 4096, 14336),
    "qwen3-30b-a3b": Shape("qwen3_moe", 128, 8, 2048, 768),
    "deepseek-v3-ep8": Shape("deepseek_v3", 32, 8, 7168, 2048, gpus=8),
    "gpt-oss-120b": Shape("gpt_oss", 128, 4, 2880, 2880),
}
FORMATS: dict[str, Any] = {
    "bf16": None,
    "fp8": {"format": "fp8", "activations": "fp8"},
    "mxfp4": {"format": "mxfp4"},
}
TOKENS = (1, 4, 16, 64, 256, 1024, 4096, 8192)
# As many as a graph has launches.
DRAWS = 12
ON_GPU: dict[str, Any] = {"device": "cuda", "dtype": torch.bfloat16}


def draw_ids(shape: Shape, tokens: int, is_skewed: bool) -> Tensor:
    """Skewed experts are popular by Zipf's law. Those on other GPUs all get the first such id."""
    total = shape.experts * shape.gpus
    while True:
        ranks = torch.randperm(total, device="cuda")
        popularity = 1 / (1 + ranks) if is_skewed else torch.ones_like(ranks).float()
        ids = popularity.expand(tokens, total).multinomial(shape.top_k).clamp(max=shape.experts)
        if ids.min() < shape.experts:
            return ids


def counts_of(ids: Tensor, shape: Shape) -> Tensor:
    return ids.flatten().bincount(minlength=shape.experts)[: shape.experts]


def stock_experts(shape: Shape, gate_up: Tensor, down: Tensor, options: dict[str, Any]) -> Any:
    import transformers

    config = transformers.AutoConfig.for_model(shape.family, experts_implementation="grouped_mm")
    code = importlib.import_module(type(config).__module__.replace("configuration_", "modeling_"))
    with torch.device("meta"):
        module = getattr(code, type(config).__name__.replace("Config", "Experts"))(config)
    module.num_experts = shape.experts
    for name, weight in (("gate_up", gate_up), ("down", down)):
        module._parameters[f"{name}_proj"] = weight.mT if module.is_transposed else weight
        if module.has_bias:
            module._parameters[f"{name}_proj_bias"] = options[f"{name}_bias"]
    return module


def humming_gemm(experts: int, n: int, k: int, format: str) -> Any:
    from humming.layer import HummingLayer

    blocks = {"dtype": "float8e4m3", "group_size": 128}
    with torch.device("cuda"):
        layer = HummingLayer(
            shape_n=n + -n % 128,
            shape_k=k + -k % 128,
            weight_config=blocks | {"group_size_n": 128}
            if format == "fp8"
            else dict(HUMMING_FORMATS[format]),
            input_config=dict(blocks) if format == "fp8" else None,
            num_experts=experts,
            torch_dtype=torch.bfloat16,
        )
    for x in layer.parameters():
        if x.dtype == torch.int32:
            x.data.random_(-(2**31), 2**31).bitwise_and_(~0x40404040 if format == "fp8" else -1)
        else:
            x.data.copy_(torch.ones(x.shape, device="cuda"))
    layer.transform()
    return layer


class Layer:
    """Small ones have several copies, so that no launch finds an earlier one's weights in L2."""

    def __init__(self, shape: Shape, format: str) -> None:
        self.shape, self.format = shape, format
        self.options: dict[str, Any] = {"global_experts": shape.experts * shape.gpus}
        self.sizes = (2 * shape.inner, shape.hidden), (shape.hidden, shape.inner)
        if shape.family == "gpt_oss":
            self.options |= {"activation": "clamped_swiglu", "interleaved": format == "bf16"}
            for name, (n, _) in zip(("gate_up_bias", "down_bias"), self.sizes, strict=True):
                self.options[name] = torch.randn(shape.experts, n, **ON_GPU)
        elements = 3 * shape.hidden * shape.inner
        self.expert_bytes = elements * {"bf16": 2, "fp8": 1, "mxfp4": 17 / 32}[format]
        copies = 3 if shape.experts * self.expert_bytes < 1e9 else 1
        first, second = self.sizes
        self.weights = [(self.matrices(*first), self.matrices(*second)) for _ in range(copies)]

    def matrices(self, n: int, k: int) -> Any:
        weight = torch.empty(self.shape.experts, n, k, **ON_GPU).normal_(std=k**-0.5)
        if FORMATS[self.format]:
            return tilewise.quantize(weight, **FORMATS[self.format])
        return weight.view(-1, k, n).mT if self.shape.family == "gpt_oss" else weight

    def ours(self, x: Tensor, draws: list[Tensor], shares: Tensor) -> Launch:
        copies = self.weights
        return lambda i: tilewise.moe(x, *copies[i % len(copies)], draws[i], shares, **self.options)

    def stock(self, x: Tensor, draws: list[Tensor], shares: Tensor) -> Launch:
        torch.compiler.reset()  # Each count of tokens gets its own code.
        module = torch.compile(stock_experts(self.shape, *self.weights[0], self.options))
        result, ours = module(x, draws[0], shares).float(), self.ours(x, draws, shares)(0)
        if not (result - ours).norm() <= 0.02 * result.norm():
            raise SystemExit(f"the results differ for {len(x)} tokens of {self.shape}")
        return lambda i: module(x, draws[i], shares)

    @functools.cached_property
    def humming_gemms(self) -> list[list[Any]]:
        return [
            [humming_gemm(self.shape.experts, *size, self.format) for size in self.sizes]
            for _ in self.weights
        ]

    def humming(self, draws: list[Tensor]) -> Launch:
        from humming.tune import get_heuristics_config

        starts = [pad(counts_of(ids, self.shape).cumsum(0), (1, 0)) for ids in draws]
        counts = [int(each[-1]) for each in starts]
        kind = {"gemm_type": "grouped_contiguous"}
        operands, settings = [], []
        for gemm in self.humming_gemms[0]:
            rows = torch.randn(max(counts), gemm.shape_k, **ON_GPU)
            inputs = {"inputs": rows, "outputs": rows.new_empty(len(rows), gemm.shape_n)}
            if self.format == "fp8":
                scales = torch.rand(len(rows), gemm.shape_k // 128, device="cuda") + 0.5
                inputs |= {"inputs": rows.to(torch.float8_e4m3fn), "input_scale": scales}
            operands.append(inputs)
            # Its own picks, less those for other sizes, which it would compile too.
            picks = get_heuristics_config(gemm.humming_config, **kind)
            needed = [each for each in picks if any(each[0] < m <= each[1] for m in counts)]
            settings.append(
                {"compute_config": json.dumps(kind), "tuning_config": json.dumps(needed)}
            )

        def launch(i: int) -> None:
            gemms = self.humming_gemms[i % len(self.weights)]
            for gemm, inputs, its_settings in zip(gemms, operands, settings, strict=True):
                rows = {name: x[: counts[i]] for name, x in inputs.items()}
                gemm(**rows, **its_settings, expert_layout=starts[i], use_pdl=True)

        return launch


def measure(
    timer: GraphTimer, layer: Layer, tokens: int, is_skewed: bool, rate: float, has_peer: bool
) -> list[float]:
    """The floor, our time, and the peer's if there is one."""
    shape = layer.shape
    x = torch.randn(tokens, shape.hidden, **ON_GPU)
    shares = torch.rand(tokens, shape.top_k, **ON_GPU)
    draws = [draw_ids(shape, tokens, is_skewed) for _ in range(DRAWS)]
    floors = [
        int(counts_of(ids, shape).count_nonzero()) * layer.expert_bytes / rate for ids in draws
    ]
    launches = [layer.ours(x, draws, shares)]
    if has_peer:
        launches.append(
            layer.stock(x, draws, shares) if layer.format == "bf16" else layer.humming(draws)
        )
    count = max(1, min(DRAWS, round(500 / floors[0])))
    for launch, number in itertools.product(launches, range(count)):
        launch(number)
    empty, *times = timer.microseconds([lambda _: None, *launches], 100 / count)
    return [statistics.mean(floors[:count]), *(time - empty for time in times)]


def bytes_a_microsecond(timer: GraphTimer) -> float:
    words = torch.rand(1 << 29, device="cuda")
    empty, full = timer.microseconds([lambda _: None, lambda _: words.sum()], 1000)
    return int(words.nbytes) / (full - empty)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", choices=list(MODELS), action="append")
    parser.add_argument("--format", choices=list(FORMATS), action="append")
    parser.add_argument("--tokens", type=int, action="append")
    parser.add_argument("--routing", choices=["even", "skewed"], action="append")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    options = parser.parse_args()
    tilewise.configure(use_tuned=False)
    timer = GraphTimer()
    rate = bytes_a_microsecond(timer)
    speedups: dict[str, list[float]] = defaultdict(list)
    print("model,format,tokens,routing,floor_us,tilewise_us,peer_us,speedup")
    for model, format in itertools.product(options.model or MODELS, options.format or FORMATS):
        torch.manual_seed(0)
        layer = Layer(MODELS[model], format)
        peer = "transformers" if format == "bf16" else "humming"
        has_peer = not options.alone and importlib.util.find_spec(peer) is not None
        for tokens, routing in itertools.product(
            options.tokens or TOKENS, options.routing or ("even", "skewed")
        ):
            floor, ours, *theirs = measure(
                timer, layer, tokens, routing == "skewed", rate, has_peer
            )
            speedups[format] += [time / ours for time in theirs]
            beside = f"{theirs[0]:.1f},{theirs[0] / ours:.2f}" if theirs else ","
            print(
                f"{model},{format},{tokens},{routing},{floor:.1f},{ours:.1f},{beside}", flush=True
            )
        del layer
    print(f"{torch.cuda.get_device_name()}, reading {rate / 1e3:.0f} GB/s", file=sys.stderr)
    for format, each in speedups.items():
        if each:
            mean = statistics.geometric_mean(each)
            print(f"{format}: {mean:.2f}× the peer, and at least {min(each):.2f}×", file=sys.stderr)


if __name__ == "__main__":
    main()
