"""Times quantised layers and the casts to FP8, from CUDA graphs whose weights are never in L2.

    python bench/pytorch/quantized.py [humming] [fp8] [casts] [--warm]

humming  INT4 and MXFP4 layers beside Humming's (pip install humming-kernels), on the same codes
fp8      an FP8 layer from BF16 inputs, its cast included, beside PyTorch's BF16 layer
casts    quantising activations, alone and in a norm

With --warm it only compiles, which takes minutes for Humming. Calls follow each other directly.
"""

import argparse
import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from graph_timer import GraphTimer, Launch
from rivals import checked_difference, summary_of
from torch import Tensor

import tilewise

# The (n, k) of each.
LAYERS = {
    "llama-3-8b qkv": (6144, 4096),
    "qwen3-32b output": (5120, 8192),
    "llama-3-8b down": (4096, 14336),
    "qwen3-4b gate_up": (19456, 2560),
    "llama-3-70b qkv": (10240, 8192),
    "llama-3-8b gate_up": (28672, 4096),
}
TOKENS = (1, 16, 64, 256, 1024, 4096)
HUMMING_FORMATS = {
    "int4": {"dtype": "int4", "group_size": 128},
    "mxfp4": {"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"},
}
COPIES = 12

Timer = Callable[[list[Launch], int], list[float]]


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def copies_of(weight: tilewise.QuantizedWeight) -> list[tilewise.QuantizedWeight]:
    tensors = {name: each for name, each in weight.state_dict().items() if name != "layout"}
    return [
        replace(weight, **{name: each.clone() for name, each in tensors.items()})
        for _ in range(COPIES)
    ]


def launches_in_a_graph(m: int) -> int:
    return COPIES if m <= 256 else 3


def our_launch(x: Tensor, weights: list[tilewise.QuantizedWeight], **options: Any) -> Launch:
    return lambda i: tilewise.linear(x, weights[i], **options)


def humming_layers(weight: tilewise.QuantizedWeight) -> Callable[[Tensor, int], Tensor]:
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config

    codes, scales, _, _ = weight.to_codes()
    words = (codes[:, ::2] | codes[:, 1::2] << 4).view(torch.int32)
    layers = []
    for _ in range(COPIES):
        with torch.device("cuda"):
            config = dict(HUMMING_FORMATS[weight.format])
            layer = HummingLayer(*weight.shape, weight_config=config, torch_dtype=weight.dtype)
        layer.weight.data.copy_(words)
        layer.weight_scale.data.copy_(scales)
        layer.transform()
        layers.append(layer)
    # Its own picks, less those for other sizes, which it would compile too.
    picks = get_heuristics_config(layers[0].humming_config)
    needed = json.dumps([each for each in picks if any(each[0] < m <= each[1] for m in TOKENS)])
    return lambda x, i: layers[i](x, tuning_config=needed)


def race_humming(timer: Timer, cases: Iterable[tuple[str, str]]) -> Iterator[str]:
    yield "layer,format,m,n,k,us,constant_weight_us,humming_us,speedup,error,humming_error"
    speedups = defaultdict(list)
    for layer, format in cases:
        n, k = LAYERS[layer]
        weight = tilewise.quantize(normal(n, k) / k**0.5, format)  # type: ignore[arg-type]
        ours, theirs = copies_of(weight), humming_layers(weight)
        for m in TOKENS:
            x = normal(m, k)
            exact = x.float() @ weight.dequantize(torch.float32).T
            error = checked_difference(tilewise.linear(x, weight), exact)
            their_error = float((theirs(x, 0) - exact).abs().max() / exact.abs().max())
            launches = [our_launch(x, ours, constant_weight=each) for each in (False, True)]
            times = timer([*launches, partial(theirs, x)], launches_in_a_graph(m))
            speedups[format, "up to 64" if m <= 64 else "from 256"].append(times[2] / times[0])
            cells = ",".join(f"{us:.2f}" for us in (*times, times[2] / times[0]))
            yield f"{layer},{format},{m},{n},{k},{cells},{error:.4f},{their_error:.4f}"
    for (format, sizes), each in speedups.items():
        yield "# " + summary_of(f"{format}, m {sizes}", each)


def race_bf16(timer: Timer, n: int = 14336, k: int = 4096) -> Iterator[str]:
    yield "scales,m,n,k,us,gemm_alone_us,pytorch_bf16_us,speedup"
    plain = [normal(n, k) / k**0.5 for _ in range(COPIES)]
    for group_size in (128, None):
        weights = copies_of(tilewise.quantize(plain[0], "fp8", group_size, activations="fp8"))
        scaling: Any = weights[0].activation_scaling
        for m in (1, 32, 4096):
            x = normal(m, k)
            launches = [
                our_launch(each, weights) for each in (x, tilewise.quantize_fp8(x, scaling))
            ]
            launches.append(partial(lambda x, i: torch.nn.functional.linear(x, plain[i]), x))
            times = timer(launches, launches_in_a_graph(m))
            cells = ",".join(f"{us:.2f}" for us in (*times, times[2] / times[0]))
            yield f"{scaling},{m},{n},{k},{cells}"


def time_casts(timer: Timer) -> Iterator[str]:
    yield "scaling,rows,width,us,tb_per_s,norm_us,norm_with_cast_us"
    sizes = (1, 4096), (32, 4096), (1, 14336), (4096, 4096), (4096, 14336)
    for (rows, width), scaling in itertools.product(sizes, ("block", "row", "tensor")):
        inputs, weight = [normal(rows, width) for _ in range(COPIES)], normal(width)
        functions = (
            partial(tilewise.quantize_fp8, scaling=scaling),  # type: ignore[arg-type]
            partial(tilewise.rms_norm, weight=weight),
            partial(tilewise.rms_norm, weight=weight, quantize=scaling),
        )
        # Keeping the results gives each its own memory, so that they too go to DRAM.
        kept: list[object] = []
        launches = [partial(keep_result, kept, function, inputs) for function in functions]
        alone, norm, fused = timer(list(launches), COPIES)
        rate = 3e-6 * rows * width / alone
        yield f"{scaling},{rows},{width},{alone:.2f},{rate:.2f},{norm:.2f},{fused:.2f}"


def keep_result(kept: list[object], function: Any, inputs: list[Tensor], number: int) -> None:
    kept.append(function(inputs[number]))


def run_once(launches: list[Launch], _: int) -> list[float]:
    for launch in launches:
        launch(0)
    return [1.0] * len(launches)


def main() -> None:
    parts: dict[str, Callable[[Timer], Iterator[str]]] = {
        "humming": partial(race_humming, cases=itertools.product(LAYERS, HUMMING_FORMATS)),
        "fp8": race_bf16,
        "casts": time_casts,
    }
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--warm", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    tilewise.configure(use_tuned=False)
    torch.manual_seed(0)
    print(f"# {torch.cuda.get_device_name()}")
    timer: Timer = run_once if arguments.warm else GraphTimer(is_spaced=False).medians
    for part in arguments.parts:
        for line in parts[part](timer):
            if not arguments.warm:
                print(line, flush=True)


if __name__ == "__main__":
    main()
