"""The models of training.py: transformers' own, with random weights, and a batch for each."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor, nn

LORA_RANK = 16


class Case(NamedTuple):
    model: Any
    inputs: dict[str, Any]
    trains: bool = True
    autocasts: bool = False


class Adapted(nn.Module):
    """A frozen layer with a LoRA adapter."""

    def __init__(self, base: nn.Linear) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, LORA_RANK, bias=False, dtype=base.weight.dtype)
        self.up = nn.Linear(LORA_RANK, base.out_features, bias=False, dtype=base.weight.dtype)
        self.scale = 0.125

    def forward(self, x: Tensor) -> Any:
        return self.base(x) + self.up(self.down(x)) * self.scale


def language_model(config: Any) -> Any:
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def llama(tokens: int) -> Case:
    """Llama-3.2-1B, on sequences of 512 tokens."""
    config = transformers.LlamaConfig(
        vocab_size=128256,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        tie_word_embeddings=True,
    )
    ids = torch.randint(config.vocab_size, (max(tokens // 512, 1), min(tokens, 512)))
    return Case(language_model(config), {"input_ids": ids, "labels": ids, "use_cache": False})


def lora(tokens: int) -> Case:
    """The same, with adapters on all seven projections of each block."""
    case = llama(tokens)
    for module in list(case.model.requires_grad_(False).model.layers.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Linear):
                setattr(module, name, Adapted(child))
    return case


def vit(tokens: int) -> Case:
    """ViT-B/16 with float32 weights, on an image for each 64 of the others' tokens."""
    model = transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000))
    count = max(tokens // 64, 1)
    images, labels = torch.randn(count, 3, 224, 224), torch.randint(1000, (count,))
    return Case(model, {"pixel_values": images, "labels": labels}, autocasts=True)


def qwen(_: int) -> Case:
    """Qwen3-0.6B, reading one prompt of 128 tokens."""
    config = transformers.Qwen3Config(
        vocab_size=151936,
        hidden_size=1024,
        intermediate_size=3072,
        num_hidden_layers=28,
        num_attention_heads=16,
        num_key_value_heads=8,
        head_dim=128,
        tie_word_embeddings=True,
    )
    inputs = {"input_ids": torch.randint(config.vocab_size, (1, 128)), "use_cache": False}
    return Case(language_model(config).eval(), inputs, trains=False)


CASES: dict[str, Callable[[int], Case]] = {"llama": llama, "lora": lora, "vit": vit, "qwen": qwen}
