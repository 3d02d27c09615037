"""Quantises a model's weights one at a time, so that each one's memory is soon free."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from tilewise._core import InputError
from tilewise._torch.models import experts
from tilewise._torch.models.checking import MismatchError
from tilewise._torch.models.holding import HeldWeight, hold_in_linear
from tilewise._torch.models.rewriting import is_under_fsdp
from tilewise._torch.modules import SIXTEEN_BIT_TYPES, Linear, _is_dense
from tilewise._torch.quantized.weight import USUAL_GROUP, QuantizedWeight, quantize

# Any group size divides it.
_TRIAL_DEPTH = 1024


class Rounding(NamedTuple):
    """`optimize`'s arguments."""

    weights: str | None
    group_size: int | None
    zero_points: bool
    activations: str | None
    exclude: Sequence[str]
    quantize_head: bool

    def apply(self, weight: Tensor) -> QuantizedWeight:
        format, size, zeros, activations, *_ = cast("Any", self)
        return quantize(weight, format, size, zero_points=zeros, activations=activations)

    def excludes(self, name: str) -> bool:
        return any(_matches(name, pattern) for pattern in self.exclude)

    def check(self, model: nn.Module) -> None:
        """Before anything changes, so that a mistake isn't taken for something about one layer."""
        if self.weights is None:
            pairs = zip(self._fields, self, strict=True)
            if given := [
                name for name, x in pairs if x and (name, x) != ("group_size", USUAL_GROUP)
            ]:
                raise InputError(f"tilewise.optimize: {given[0]} is given, but weights isn't")
            return
        self.apply(torch.zeros(8, _TRIAL_DEPTH, dtype=torch.bfloat16, device="cpu"))
        if isinstance(self.exclude, str):
            raise TypeError("tilewise.optimize: exclude is a string; expected a list of them")
        for pattern in self.exclude:
            if not any(_matches(name, pattern) for name, _ in model.named_modules()):
                raise InputError(f"tilewise.optimize: no module's name matches {pattern!r}")
        types = {x.dtype for x in model.parameters()}
        if types and not types & {*SIXTEEN_BIT_TYPES}:
            raise InputError(
                f"tilewise.optimize: the model is {types.pop()}; quantised weights need bfloat16 "
                "or float16, so convert it first"
            )


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")


def head_of(model: Any) -> nn.Module | None:
    return model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None


def is_router(name: str, modules: Mapping[str, nn.Module]) -> bool:
    """Or another gate beside the experts. All are small, and their errors are large in effect."""
    return bool(name) and any(map(experts.is_experts, modules[name.rpartition(".")[0]].children()))


def quantize_model(model: nn.Module, rounding: Rounding) -> dict[str, str]:
    """Its linear layers must be swapped. Returns why each other one was left, by its name."""
    modules, head, left = dict(model.named_modules()), head_of(model), {}
    uses = Counter(id(x) for module in modules.values() for x in module.parameters(recurse=False))

    def objection(name: str, module: nn.Module) -> str | None:
        matrices = [x for x in module.parameters(recurse=False) if x.dim() > 1]
        if rounding.excludes(name):
            return "it is excluded"
        if module is head and not rounding.quantize_head:
            return "it is the head"
        if isinstance(module, Linear) and is_router(name, modules):
            return "it routes to experts"
        is_offloaded = getattr(getattr(module, "_hf_hook", None), "offload", False)
        if is_offloaded or is_under_fsdp(module) or not all(map(_is_dense, matrices)):
            return "its weight is sharded or offloaded"
        if module is not head and any(uses[id(x)] > 1 for x in matrices):
            return "its weight is shared"
        return None if matrices else "its weight isn't a parameter"

    for name, module in modules.items():
        has_experts = experts.is_experts(module) and "down_proj" in module._parameters
        if not has_experts and not isinstance(module, Linear):
            continue
        try:
            if why := objection(name, module):
                left[name] = why
            elif has_experts:
                experts.fuse_experts(module)
                weights = [rounding.apply(x) for _, x in experts.dense_weights(module)]
                experts.set_expert_weights(module, *weights)
            else:
                hold_in_linear(module, rounding.apply(module.weight))
        except (InputError, MismatchError) as error:
            left[name] = str(error)
        if module is head and name not in left:
            _untie(model, name)
    if any(isinstance(module, HeldWeight) for module in model.modules()):
        _make_savable(modules)
    return left


def _untie(model: Any, head: str) -> None:
    """Or transformers would give the head the embedding's weight again."""
    if getattr(model, "all_tied_weights_keys", {}).pop(f"{head}.weight", None):
        for config in (model.config, model.config.get_text_config()):
            config.tie_word_embeddings = False


def _make_savable(modules: Mapping[str, Any]) -> None:
    for module in modules.values():
        if hasattr(module, "save_pretrained") and hasattr(module, "config_class"):
            from tilewise._torch.checkpoints.quantizer import take_over_saving

            return take_over_saving(module)
