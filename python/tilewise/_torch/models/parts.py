"""The rewrites of small modules, which any kind of model may have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling
from torch.nn.modules.linear import NonDynamicallyQuantizableLinear

from tilewise._torch.functions import linear
from tilewise._torch.models.folding import FoldedNorm
from tilewise._torch.models.projecting import GATES, Gemm, has_kernels, project
from tilewise._torch.models.rewriting import Call, Rewrite, children, parts_of
from tilewise._torch.modules import Linear
from tilewise._torch.norms import rms_norm

# The last is in `nn.MultiheadAttention`, which never calls it.
_NOT_AFFINE = (Linear, nn.Embedding, nn.EmbeddingBag, NonDynamicallyQuantizableLinear)


def _trials_at_every_scale(width: int) -> Iterator[Call]:
    """Small values show an epsilon, and large ones a soft cap."""
    for scale, shape in ((1, (2, 3)), (1e-3, (5,)), (1e3, (2, 3, 4))):
        yield (scale * torch.randn(*shape, width),), {}


def _own_parameters(module: nn.Module) -> dict[str, int]:
    """The dimensions of each, if the module has no children."""
    found = {name: x.dim() for name, x in module._parameters.items() if x is not None}
    return {} if module._modules else found


@dataclass(frozen=True, kw_only=True)
class Affine(Rewrite):
    """A linear layer of another class, such as GPT-2's Conv1D."""

    title = "linear layer"

    is_transposed: bool

    @classmethod
    def proposals(cls, module: nn.Module) -> Iterator[Rewrite]:
        has_weights = _own_parameters(module) in ({"weight": 2}, {"weight": 2, "bias": 1})
        if has_weights and not isinstance(module, _NOT_AFFINE):
            yield from (cls(is_transposed=each) for each in (False, True))

    def trial_shape(self, name: str, shape: Sequence[int], width: int) -> Sequence[int]:
        if name == "bias":
            return shape
        return (width, shape[1]) if self.is_transposed else (shape[0], width)

    def trials(self, module: nn.Module, width: int) -> Iterator[Call]:
        return _trials_at_every_scale(width)

    def accepts(self, module: nn.Module, x: Tensor, options: dict[str, Any]) -> bool:
        return not options and has_kernels(x)

    def run(self, module: nn.Module, x: Tensor, options: dict[str, Any]) -> Tensor:
        weight, bias = module._parameters["weight"], module._parameters.get("bias")
        multiply = linear if has_kernels(x) else nn.functional.linear
        return multiply(x, weight.T if self.is_transposed else weight, bias)


@dataclass(frozen=True, kw_only=True)
class Norm(Rewrite):
    title = "RMSNorm"

    eps_name: str
    weight_offset: float

    @classmethod
    def proposals(cls, module: nn.Module) -> Iterator[Rewrite]:
        if _own_parameters(module) == {"weight": 1}:
            for name, value in vars(module).items():
                if "eps" in name and isinstance(value, float):
                    yield from (cls(eps_name=name, weight_offset=each) for each in (0.0, 1.0))

    def trial_shape(self, name: str, shape: Sequence[int], width: int) -> Sequence[int]:
        return (width,)

    def trials(self, module: nn.Module, width: int) -> Iterator[Call]:
        return _trials_at_every_scale(width)

    def accepts(self, module: nn.Module, x: Tensor, options: dict[str, Any]) -> bool:
        # A compiler does better to fuse a lone norm with its neighbours.
        return not options and not is_compiling() and x.is_contiguous()

    def run(self, module: nn.Module, x: Tensor, options: dict[str, Any]) -> Any:
        return normalise(module, x, rewrite=self)

    def settings(self, module: nn.Module) -> tuple[float, float]:
        return getattr(module, self.eps_name), self.weight_offset


def normalise(
    module: nn.Module,
    x: Tensor,
    residual: Tensor | None = None,
    rewrite: Norm | None = None,
    **cast: Any,
) -> Any:
    eps, offset = (rewrite or module._tilewise).settings(module)
    weight = module._parameters["weight"]
    return rms_norm(x, weight, eps=eps, residual=residual, weight_offset=offset, **cast)


@dataclass(frozen=True, kw_only=True)
class GatedMlp(Rewrite):
    title = "gated MLP"

    # One of `GATES`.
    activation: str

    @classmethod
    def proposals(cls, module: nn.Module) -> Iterator[Rewrite]:
        for *readers, writer in (
            ("gate_proj", "up_proj", "down_proj"),
            ("gate_up_proj", "down_proj"),
            ("w1", "w3", "w2"),
            ("wi_0", "wi_1", "wo"),
        ):
            if {*readers, writer} <= module._modules.keys():
                parts = parts_of(module, dict.fromkeys((*readers, writer), Linear))
                for gate in GATES:
                    yield cls(parts=parts, readers=tuple(readers), writer=writer, activation=gate)

    def trials(self, module: nn.Module, width: int) -> Iterator[Call]:
        return _trials_at_every_scale(width)

    def run(self, module: nn.Module, x: Tensor, options: dict[str, Any]) -> Tensor:
        return self.compute(module, x)

    def gemms(self, module: nn.Module, has_residual: bool = False) -> Iterator[Gemm]:
        yield Gemm(children(module, self.readers), self.activation)
        yield Gemm([module._modules[self.writer]], None, has_residual)

    def compute(
        self,
        module: nn.Module,
        x: Tensor,
        residual: Tensor | None = None,
        is_constant: bool = False,
        then: nn.Module | None = None,
        before: FoldedNorm | None = None,
        after: FoldedNorm | None = None,
    ) -> Tensor:
        readers, writer = children(module, self.readers), module._modules[self.writer]
        hidden = project(x, readers, self.activation, None, is_constant, writer, before)
        return project(hidden, [writer], None, residual, is_constant, then, after)
