"""Gives each of a model's modules the rewrite that computes the same, if there is one."""

from __future__ import annotations

import dataclasses
import sys
from collections import Counter
from collections.abc import Iterator

import torch
from torch import nn

from tilewise._torch.models.caches import learn_caches
from tilewise._torch.models.checking import MismatchError, checked
from tilewise._torch.models.decoder import Attention, DecoderLayer
from tilewise._torch.models.parts import Affine, GatedMlp, Norm
from tilewise._torch.models.projecting import has_kernels
from tilewise._torch.models.report import Report
from tilewise._torch.models.rewriting import Rewrite, is_under_fsdp, rewrite_of, set_rewrite
from tilewise._torch.modules import Linear, swap_linear

_REWRITES = (Affine, Norm, GatedMlp, Attention, DecoderLayer)


def optimize(model: nn.Module, *, constant_weights: bool = True) -> Report:
    """Merges a model's projections, and fuses its norms, gates, residuals and attention, in place.

    A module is rewritten only if trial calls show that it computes the same. It keeps its children
    and parameters, and runs its own `forward` for calls that a gradient or a hook needs.
    Merged weights move in memory, so call this before capturing a CUDA graph or compiling.

    Args:
        constant_weights: Lets a decoder layer's GEMMs start to load their weights early. Turn it
            off if a kernel writes those between the start of the model and a layer.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"tilewise.optimize: expected a torch.nn.Module, not {type(model).__name__}"
        )
    swap_linear(model)
    uses = Counter(id(x) for module in model.modules() for x in module.parameters(recurse=False))
    left = {}
    for name, module in sorted(model.named_modules(), key=lambda named: _height(named[1])):
        try:
            rewrite = _rewrite_for(module, uses)
        except MismatchError as error:
            rewrite, left[name] = None, str(error)
        if isinstance(rewrite, DecoderLayer):
            rewrite = dataclasses.replace(rewrite, constant_weights=bool(constant_weights))
        set_rewrite(module, rewrite)
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()  # Or the memory that merged weights have left would stay reserved.
    has_attention = any(isinstance(rewrite_of(module), Attention) for module in model.modules())
    return _report(model, left, learn_caches() if has_attention else [])


def _height(module: nn.Module) -> int:
    return 1 + max(map(_height, module.children()), default=0)


def _rewrite_for(module: nn.Module, uses: Counter[int]) -> Rewrite | None:
    """None if it resembles nothing that we know."""
    proposals = [proposal for kind in _REWRITES for proposal in kind.proposals(module)]
    if not proposals:
        return None
    if "forward" in vars(module):
        raise MismatchError("its forward is replaced, as by accelerate's hooks")
    if is_under_fsdp(module):
        raise MismatchError("FSDP manages its weights")
    first = proposals[0]
    dtype = next((x.dtype for x in module.parameters()), torch.get_default_dtype())
    if why := first.obstacle(module, dtype):
        raise MismatchError(why)
    for name in first.readers:
        if any(uses[id(x)] > 1 for x in module._modules[name].parameters()):
            raise MismatchError(f"{name} shares its weights with another layer")
    errors = []
    for proposal in proposals:
        try:
            return checked(proposal, module)
        except MismatchError as error:
            errors.append(str(error))
    raise MismatchError(errors[0])


def _report(model: nn.Module, refusals: dict[str, str], odd_caches: list[str]) -> Report:
    modules = dict(model.named_modules())
    fused = {name: rewrite_of(x).title for name, x in modules.items() if rewrite_of(x)}
    reached = {
        id(parameter): parameter
        for name, module in modules.items()
        if name in fused or isinstance(module, Linear)
        for parameter in module.parameters(recurse=False)
    }
    left = {}
    for name, module in modules.items():
        if name in refusals:
            left[name] = refusals[name]
        elif any(id(x) not in reached for x in module.parameters(recurse=False)):
            left[name] = _why_unreached(module)
    return Report(
        weights=sum(parameter.numel() for parameter in model.parameters()),
        reached=sum(parameter.numel() for parameter in reached.values()),
        fused=fused,
        left=left,
        notes=tuple(_notes(modules, list(reached.values()), odd_caches)),
    )


def _why_unreached(module: nn.Module) -> str:
    if isinstance(module, nn.Embedding):
        return "an embedding is only looked up"
    if isinstance(module, nn.LayerNorm):
        return "PyTorch's LayerNorm is one kernel already"
    return f"Tilewise has no kernel for a {type(module).__name__}"


def _notes(
    modules: dict[str, nn.Module], reached: list[nn.Parameter], odd_caches: list[str]
) -> Iterator[str]:
    rewrites = [(module, rewrite_of(module)) for module in modules.values() if rewrite_of(module)]
    if not all(has_kernels(parameter) for parameter in reached):
        yield "The kernels need bfloat16 or float16 on a Hopper GPU. Elsewhere PyTorch's run."
    if any(module.training and not rewrite.holds_in_training for module, rewrite in rewrites):
        yield "Layers with dropout run their own code until you call eval()."
    if odd_caches:
        version = sys.modules["transformers"].__version__
        yield f"In transformers {version}, these caches write unfused: {', '.join(odd_caches)}."
