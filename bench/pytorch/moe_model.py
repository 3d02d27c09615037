"""A decoding step of a few layers of Qwen3-30B-A3B's shape, stock and after `optimize`.

    python bench/pytorch/moe_model.py [--layers COUNT] [--batch COUNT]...

Both run by `generate` with a static cache, which compiles the step. The vocabulary shrinks with the
layers, so that the head keeps its share of the time.
"""

import argparse
import copy
import sys

import torch
import transformers
from optimize import compiled, race

import tilewise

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
    ours = copy.deepcopy(stock, {id(weight): weight for weight in stock.parameters()})
    print(tilewise.optimize(ours), file=sys.stderr)
    print("batch,stock_ms,tilewise_ms,speedup")
    for batch in options.batch or [1, 32]:
        torch.compiler.reset()  # Or a second batch size would be compiled as a dynamic one.
        variants = {"stock": stock, "tilewise": ours}
        steps = race({key: compiled(x, batch, options.context) for key, x in variants.items()}, 5)
        before, after = steps.values()
        print(f"{batch},{before:.3f},{after:.3f},{before / after:.2f}", flush=True)


if __name__ == "__main__":
    main()
