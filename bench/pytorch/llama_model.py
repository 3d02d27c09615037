"""A Llama-3-8B-shaped model with random weights and a static key-value cache."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Shape:
    layers: int = 32
    width: int = 4096
    hidden: int = 14336
    heads: int = 32
    kv_heads: int = 8
    vocabulary: int = 128256
    # Whether q, k and v are one layer, and gate and up another, as inference servers have them.
    merged: bool = False

    @property
    def head_width(self) -> int:
        return self.width // self.heads


class Projections(nn.Module):
    """Linear layers with one input."""

    def __init__(self, width: int, outputs: list[int], merged: bool) -> None:
        super().__init__()
        self.outputs = outputs
        sizes = [sum(outputs)] if merged else outputs
        self.layers = nn.ModuleList(nn.Linear(width, size, bias=False) for size in sizes)

    def forward(self, x: Tensor) -> list[Tensor]:
        results = [layer(x) for layer in self.layers]
        return results if len(results) > 1 else list(results[0].split(self.outputs, -1))


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return x * cos + torch.cat([-high, low], -1) * sin


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.head_width = shape.head_width
        kv_width = shape.kv_heads * shape.head_width
        self.attention_norm = nn.RMSNorm(shape.width, eps=1e-5)
        self.qkv = Projections(shape.width, [shape.width, kv_width, kv_width], shape.merged)
        self.out = nn.Linear(shape.width, shape.width, bias=False)
        self.mlp_norm = nn.RMSNorm(shape.width, eps=1e-5)
        self.gate_up = Projections(shape.width, [shape.hidden] * 2, shape.merged)
        self.down = nn.Linear(shape.hidden, shape.width, bias=False)

    def forward(self, x: Tensor, cache: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        tokens = x.shape[1]
        q, k, v = (y.unflatten(-1, (-1, self.head_width)) for y in self.qkv(self.attention_norm(x)))
        keys, values = cache
        keys[:, -tokens:] = rotate(k, cos, sin)
        values[:, -tokens:] = v
        by_head = [y.transpose(1, 2) for y in (rotate(q, cos, sin), keys, values)]
        mixed = functional.scaled_dot_product_attention(
            *by_head, is_causal=tokens > 1, enable_gqa=True
        )
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(self.mlp_norm(x))
        return x + self.down(functional.silu(gate) * up)


class Llama(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding(shape.vocabulary, shape.width)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.layers))
        self.norm = nn.RMSNorm(shape.width, eps=1e-5)
        self.head = nn.Linear(shape.width, shape.vocabulary, bias=False)

    def inputs(self, batch: int, tokens: int, context: int) -> tuple[Tensor, ...]:
        """For the last `tokens` of `context`: either one of them, or all."""
        shape, like = self.shape, self.head.weight
        ids = torch.randint(shape.vocabulary, (batch, tokens), device=like.device)
        caches = like.new_empty(shape.layers, 2, batch, context, shape.kv_heads, shape.head_width)
        rates = 500_000 ** (-torch.arange(0, shape.head_width, 2) / shape.head_width)
        angles = torch.arange(context - tokens, context)[:, None, None] * rates.repeat(2)
        return ids, caches.normal_(), angles.cos().to(like), angles.sin().to(like)

    def forward(self, ids: Tensor, caches: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        """The next token's logits."""
        x = self.embedding(ids)
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, cache, cos, sin)
        return self.head(self.norm(x[:, -1]))


def random_llama(shape: Shape, device: str = "cuda") -> Llama:
    with torch.device("meta"):
        model = Llama(shape)
    model.bfloat16().requires_grad_(False).to_empty(device=device)
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.fill_(1)
        else:
            parameter.normal_(std=0.02)
    return model
