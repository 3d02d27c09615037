"""Tokens a second of a Llama-3-8B-shaped model, stock and with only its linear layers swapped.

    python bench/pytorch/llama.py [--layout separate|merged]... [--context TOKENS]

Decoding runs in a CUDA graph, and prefill eagerly. The variants share their weights and run in
turn. `error` is the logits' relative distance from those of linear layers that work in FP32.
"""

import argparse
import copy
import statistics
import sys
from collections.abc import Callable

import torch
from llama_model import Llama, Shape, random_llama
from torch import Tensor, nn

import tilewise

PREFILL_TOKENS = 2048
DECODE_ROUNDS = 9
# Prefill's times vary more, and a round has only one.
PREFILL_ROUNDS = 18


class PreciseLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return nn.functional.linear(input.float(), self.weight.float()).to(input.dtype)


def twin(model: Llama) -> Llama:
    return copy.deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})


def variants_of(stock: Llama) -> dict[str, Llama]:
    variants = {"pytorch": stock, "tilewise": twin(stock), "tilewise constant": twin(stock)}
    tilewise.swap_linear(variants["tilewise"])
    tilewise.swap_linear(variants["tilewise constant"], constant_weights=True)
    return variants


def precise_twin(stock: Llama) -> Llama:
    model = twin(stock)
    for module in model.modules():
        if isinstance(module, nn.Linear):
            module.__class__ = PreciseLinear
    return model


def runner(model: Llama, inputs: tuple[Tensor, ...], in_graph: bool) -> Callable[[], Tensor]:
    model(*inputs)
    if not in_graph:
        return lambda: model(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = model(*inputs)

    def replay() -> Tensor:
        graph.replay()
        return logits

    return replay


def milliseconds(run: Callable[[], Tensor], steps: int) -> float:
    """Of one step. The untimed one fills the queue, as the step before does in use."""
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    run()
    start.record()
    for _ in range(steps):
        run()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) / steps


def compare(layout: str, stock: Llama, batch: int, tokens: int, context: int) -> bool:
    """Prints a row for each variant. Returns whether all are about as accurate as PyTorch."""
    decodes = tokens == 1
    inputs = stock.inputs(batch, tokens, context)
    precise = precise_twin(stock)(*inputs).float()
    runs = {name: runner(model, inputs, decodes) for name, model in variants_of(stock).items()}
    times: dict[str, list[float]] = {name: [] for name in runs}
    names = list(runs)
    for turn in range(DECODE_ROUNDS if decodes else PREFILL_ROUNDS):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            times[name].append(milliseconds(runs[name], 4 if decodes else 1))

    errors = {}
    for name, run in runs.items():
        errors[name] = float((run().float() - precise).norm() / precise.norm())
        step = statistics.median(times[name])
        speedup = statistics.median(times["pytorch"]) / step
        phase = f"{layout},{'decode' if decodes else 'prefill'},{batch},{name}"
        figures = f"{step:.3f},{1e3 * batch * tokens / step:.1f},{speedup:.3f},{errors[name]:.4f}"
        print(f"{phase},{figures}", flush=True)
    return all(error <= 1.5 * errors["pytorch"] for error in errors.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--layout", choices=["separate", "merged"], action="append")
    parser.add_argument("--context", type=int, default=1024, help="cached tokens when decoding")
    options = parser.parse_args()
    tilewise.configure(use_tuned=False)
    torch.manual_seed(0)
    phases = [(1, 1, options.context), (32, 1, options.context), (1, *[PREFILL_TOKENS] * 2)]
    agree = []
    print("layout,phase,batch,linear,ms,tokens_per_second,speedup,error")
    for layout in options.layout or ["separate", "merged"]:
        stock = random_llama(Shape(merged=layout == "merged"))
        agree += [compare(layout, stock, *phase) for phase in phases]
        del stock
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", file=sys.stderr)
    print(f"the outputs {'agree' if all(agree) else 'DISAGREE'}", file=sys.stderr)
    return 0 if all(agree) else 1


if __name__ == "__main__":
    sys.exit(main())
