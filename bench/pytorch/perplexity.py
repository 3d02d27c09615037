"""A trained model's perplexity on the start of a text, stock and after `optimize`.

    python bench/pytorch/perplexity.py [--model NAME] [--text FILE] [--device cpu|cuda]

The model comes from the Hugging Face Hub or a folder. The text is read at once, and again a token
at a time, as in decoding. On a CPU the operations' references compute it, so that checks the
rewriting and not the kernels. It fails if `optimize` changes a perplexity by more than 0.5%.
"""

import argparse
import copy
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

import tilewise

MOST_CHANGE = 0.005


def perplexity(model: Any, ids: Tensor, step: int) -> float:
    cache = transformers.DynamicCache(config=model.config)
    logits = [model(part, past_key_values=cache).logits for part in ids[:, :-1].split(step, 1)]
    loss = torch.nn.functional.cross_entropy(torch.cat(logits, 1).float().mT, ids[:, 1:])
    return float(loss.exp())


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path, default=Path(__file__).parents[2] / "LICENSE")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--sequences", type=int, default=16)
    parser.add_argument("--tokens", type=int, default=64, help="in each sequence")
    options = parser.parse_args()
    text = " ".join(options.text.read_text().split())
    tokens = transformers.AutoTokenizer.from_pretrained(options.model)(text).input_ids
    count = options.sequences * options.tokens
    if len(tokens) < count:
        parser.error(f"the text has {len(tokens)} tokens; expected at least {count}")
    ids = torch.tensor(tokens[:count], device=options.device).view(options.sequences, -1)

    stock = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.bfloat16)
    ours = copy.deepcopy(stock.to(options.device))
    print(tilewise.optimize(ours), file=sys.stderr)
    exact = perplexity(copy.deepcopy(stock).float(), ids, options.tokens)
    print("reading,fp32,stock,tilewise,change")
    changes = []
    for reading, step in (("prefill", options.tokens), ("decode", 1)):
        before, after = (perplexity(model, ids, step) for model in (stock, ours))
        changes.append(after / before - 1)
        print(f"{reading},{exact:.3f},{before:.3f},{after:.3f},{changes[-1]:+.2%}", flush=True)
    return 0 if max(map(abs, changes)) <= MOST_CHANGE else 1


if __name__ == "__main__":
    sys.exit(main())
