"""A decoding step of a few layers of Qwen3-30B-A3B's shape, stock and after `optimize`.

    python bench/pytorch/moe_model.py [--layers COUNT] [--batch COUNT]...

Each step is compiled, and replayed from a CUDA graph: with few layers, `generate` would be bound by
the host. The speedup is over the faster of transformers' two experts implementations. The
vocabulary shrinks with the layers, so that the head keeps its share of the time.
"""

import argparse
import copy
import sys

import torch
import transformers
from optimize import graph, race

import tilewise

STOCK = ("grouped_mm", "batched_mm")
LAYERS = 48
VOCABULARY = 151936


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--layers", type=int, default=8)
    parser.add_argument("--batch", type=int, action="append")
    parser.add_argument("--context", type=int, default=1024, help="cached tokens")
    options = parser.parse_args()
    tilewise.configure(use_tuned=False)
    torch.manual_seed(0)
    config = transformers.Qwen3MoeConfig(
        num_hidden_layers=options.layers,
        vocab_size=VOCABULARY * options.layers // LAYERS // 64 * 64,
        hidden_size=2048,
        moe_intermediate_size=768,
        num_experts=128,
        num_experts_per_tok=8,
        norm_topk_prob=True,
        num_attention_heads=32,
        num_key_value_heads=4,
        head_dim=128,
        pad_token_id=0,
        eos_token_id=None,
    )
    with torch.device("cuda"):
        stock = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    shared = {id(weight): weight for weight in stock.parameters()}
    variants = {name: copy.deepcopy(stock, dict(shared)) for name in (*STOCK, "tilewise")}
    for name in STOCK:
        variants[name].set_experts_implementation(name)
    print(tilewise.optimize(variants["tilewise"]), file=sys.stderr)
    print("batch", *(f"{name}_ms" for name in variants), "speedup", sep=",")
    for batch in options.batch or [1, 32]:
        torch.compiler.reset()
        compiled = {name: torch.compile(model, dynamic=False) for name, model in variants.items()}
        steps = race({name: graph(x, batch, options.context) for name, x in compiled.items()}, 5)
        speedup = min(steps[name] for name in STOCK) / steps["tilewise"]
        print(batch, *(f"{ms:.3f}" for ms in steps.values()), f"{speedup:.2f}", sep=",", flush=True)


if __name__ == "__main__":
    main()
