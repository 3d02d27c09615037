"""The rewrite of transformers' rotary embedding, which takes ten small kernels for one token."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling

from tilewise._torch.models.rewriting import Call, Rewrite


@dataclass(frozen=True, kw_only=True)
class Rotary(Rewrite):
    title = "rotary embedding"
    positional = ("position_ids", "layer_type")
    reads_buffers = True

    # Gemma's has frequencies for each of these. Others have just None.
    layer_types: tuple[str | None, ...]
    # Others change their frequencies as the sequence grows, and one may be swapped for another.
    rope_type: str

    @classmethod
    def proposals(cls, module: nn.Module) -> Iterator[Rewrite]:
        names = [x for x in module._buffers if x.endswith("inv_freq") and "original" not in x]
        if names and hasattr(module, "rope_type") and not module._modules:
            kinds = tuple(name.removesuffix("inv_freq")[:-1] or None for name in names)
            yield cls(layer_types=kinds, rope_type=str(module.rope_type))

    def trials(self, module: nn.Module, width: int) -> Iterator[Call]:
        for kind in self.layer_types:
            for batch, most in ((1, 16), (3, 1 << 20)):
                options = {"position_ids": torch.randint(most, (batch, 1))}
                yield (
                    (torch.randn(batch, 1, width),),
                    options | ({"layer_type": kind} if kind else {}),
                )

    def accepts(self, module: nn.Module, x: Tensor, options: dict[str, Any]) -> bool:
        positions: Any = options.get("position_ids")
        return (
            not is_compiling()
            and type(positions) is Tensor
            and positions.dtype == torch.int64
            and positions.shape[1:] == (1,)
            and options.keys() <= {*self.positional}
            and options.get("layer_type") in self.layer_types
            and str(module.rope_type) == self.rope_type
            and all(each.device == x.device for each in module._buffers.values())
        )

    def run(self, module: nn.Module, x: Tensor, options: dict[str, Any]) -> tuple[Tensor, ...]:
        prefix = f"{kind}_" if (kind := options.get("layer_type")) else ""
        frequencies = module._buffers[f"{prefix}inv_freq"].float().expand(2, -1)
        scale = getattr(module, f"{prefix}attention_scaling")
        angles = (options["position_ids"][..., None, None] * frequencies).flatten(2)
        waves = [x.new_empty(angles.shape) for _ in range(2)]
        for function, wave in zip((torch.cos, torch.sin), waves, strict=True):
            if scale == 1:
                function(angles, out=wave)
            else:
                torch.mul(function(angles), scale, out=wave)
        return tuple(waves)
