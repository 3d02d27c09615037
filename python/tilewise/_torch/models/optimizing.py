"""Gives each of a model's modules the rewrite that computes the same, if there is one."""

from __future__ import annotations

import dataclasses
import math
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

import torch
from torch import nn

from tilewise._torch.models import experts
from tilewise._torch.models.caches import learn_caches
from tilewise._torch.models.checking import MismatchError, checked
from tilewise._torch.models.decoder import Attention, DecoderLayer
from tilewise._torch.models.generating import replay_generated_steps
from tilewise._torch.models.holding import LINEAR_KINDS, HeldWeight
from tilewise._torch.models.parts import Affine, GatedMlp, Norm
from tilewise._torch.models.projecting import has_kernels
from tilewise._torch.models.quantizing import Rounding, quantize_model
from tilewise._torch.models.readying import ready_kernels
from tilewise._torch.models.report import Report
from tilewise._torch.models.rewriting import Rewrite, is_under_fsdp, rewrite_of, set_rewrite
from tilewise._torch.models.rotary import Rotary
from tilewise._torch.models.stacks import link_layers
from tilewise._torch.modules import swap_linear
from tilewise._torch.quantized.weight import USUAL_GROUP

_REWRITES = (Affine, Norm, Rotary, GatedMlp, Attention, DecoderLayer)


def optimize(
    model: nn.Module,
    *,
    weights: str | None = None,
    group_size: int | None = USUAL_GROUP,
    zero_points: bool = False,
    activations: str | None = None,
    exclude: Sequence[str] = (),
    quantize_head: bool = False,
    constant_weights: bool = True,
) -> Report:
    """Merges a model's projections, and fuses its norms, gates, residuals and attention, in place.

    A module is rewritten only if trial calls show that it computes the same. It keeps its children
    and parameters, and runs its own `forward` for calls that a gradient or a hook needs.
    Merged weights move in memory, so call this before capturing a CUDA graph or compiling.

    Args:
        weights: A format of `tilewise.quantize`, to which the linear layers and experts are rounded
            with that function's `group_size`, `zero_points` and `activations`.
        exclude: Names of modules to leave unquantised, in which * matches anything.
        constant_weights: Lets a decoder layer's GEMMs start to load their weights early. Turn it
            off if a kernel writes those between the start of the model and a layer.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"tilewise.optimize: expected a torch.nn.Module, not {type(model).__name__}"
        )
    rounding = Rounding(weights, group_size, zero_points, activations, exclude, quantize_head)
    rounding.check(model)
    swap_linear(model)
    unquantized = quantize_model(model, rounding) if weights else {}
    refusals = _rewrite_modules(model, bool(constant_weights))
    for name, why in experts.optimize_experts(model).items():
        refusals.pop(name, None)
        refusals |= {} if why is None else {name: why}
    if weights:
        others = [name for name, x in model.named_modules() if isinstance(rewrite_of(x), Affine)]
        unquantized |= dict.fromkeys(others, "it isn't an nn.Linear")
    has_attention = any(isinstance(rewrite_of(module), Attention) for module in model.modules())
    odd_caches = learn_caches() if has_attention else []
    link_layers(model)
    replay_generated_steps(model)
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()  # Or the memory that merged weights have left would stay reserved.
        ready_kernels(model)
    refusals |= {name: f"unquantised, as {why}" for name, why in unquantized.items()}
    return _report(model, refusals, odd_caches)


def _rewrite_modules(model: nn.Module, constant_weights: bool) -> dict[str, str]:
    """Returns why each look-alike was refused, by its name."""
    uses = Counter(id(x) for module in model.modules() for x in module.parameters(recurse=False))
    refusals = {}
    for name, module in sorted(model.named_modules(), key=lambda named: _height(named[1])):
        try:
            rewrite = _rewrite_for(module, uses)
        except MismatchError as error:
            rewrite, refusals[name] = None, str(error)
        if isinstance(rewrite, DecoderLayer):
            rewrite = dataclasses.replace(rewrite, constant_weights=constant_weights)
        set_rewrite(module, rewrite)
    return refusals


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
    fused |= {name: experts.TITLE for name, x in modules.items() if experts.is_fused(x)}
    held = {name: x for name, x in modules.items() if isinstance(x, HeldWeight)}
    quantized = sum(math.prod(x.weight.shape) for x in held.values())
    reached = {
        id(parameter): parameter
        for name, module in modules.items()
        if name in fused or isinstance(module, LINEAR_KINDS)
        for parameter in module.parameters(recurse=False)
    }
    left = {}
    for name, module in modules.items():
        if name in refusals:
            left[name] = refusals[name]
        elif any(id(x) not in reached for x in module.parameters(recurse=False)):
            left[name] = _why_unreached(module)
    return Report(
        weights=quantized + sum(parameter.numel() for parameter in model.parameters()),
        reached=quantized + sum(parameter.numel() for parameter in reached.values()),
        fused=fused,
        left=left,
        notes=tuple(_notes(modules, list(reached.values()), odd_caches)),
        quantized={name: x.describe() for name, x in held.items()},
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
