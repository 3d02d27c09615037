"""`tilewise.moe` as one of transformers' experts implementations.

A module is taken only if a narrow copy of it, with random weights, gives the same by its own code
and by ours.
"""

from __future__ import annotations

import copy
import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from tilewise._core import InputError
from tilewise._torch.activations import ACTIVATIONS, GATED
from tilewise._torch.mixture.layer import moe, warm_up_moe
from tilewise._torch.models.checking import MismatchError, agree
from tilewise._torch.models.holding import HeldWeight
from tilewise._torch.models.routers import fuse_router, is_router
from tilewise._torch.models.twins import WIDTH, Settings, are_kept, settings_of, trial, twin_of

NAME = "tilewise"
TITLE = "layer of experts"

_FLAGS = ("config", "has_gate", "has_bias", "is_transposed")
_INNER = 16


@dataclasses.dataclass(frozen=True)
class Form:
    """What a module computes, for as long as it keeps its settings."""

    activation: str
    interleaved: bool
    settings: Settings

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        register_experts()  # It may have been pickled by another process.


def register_experts() -> str:
    """Adds "tilewise" to transformers' experts implementations, and returns that name."""
    from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

    ALL_EXPERTS_FUNCTIONS.register(NAME, _forward)
    return NAME


def is_experts(module: nn.Module) -> bool:
    """Whether it is of a class that transformers lets others implement."""
    return all(flag in vars(module) for flag in _FLAGS)


def is_fused(module: nn.Module) -> bool:
    return (
        isinstance(vars(module).get("_tilewise_form"), Form)
        and module.config._experts_implementation == NAME
    )


def optimize_experts(model: nn.Module) -> dict[str, str | None]:
    """Fuses the experts and their routers. Gives why each wasn't, or None, by its name."""
    names = {module: name for name, module in model.named_modules()}
    steps = {module: fuse_experts for module in names if is_experts(module)}
    for parent in names:
        if any(map(is_experts, parent.children())):
            steps |= {child: fuse_router for child in parent.children() if is_router(child)}
    reasons: dict[str, str | None] = {}
    for module, fuse in steps.items():
        try:
            fuse(module)
            reasons[names[module]] = None
        except MismatchError as error:
            reasons[names[module]] = str(error)
    return reasons


def fuse_experts(module: nn.Module) -> None:
    """Or raises MismatchError. The module gets its own config, which others may have shared."""
    module._tilewise_form = _checked_form(module)
    module.config = _with_implementation(module.config, NAME)


def dense_weights(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """A fused module's matrices by their names, as outputs × inputs and with the gates first."""
    for name in _projections(module):
        weight = _weight_of(module, name).detach()
        is_mixed = module._tilewise_form.interleaved and name != "down_proj"
        yield name, _gates_first(weight) if is_mixed else weight


def set_expert_weights(module: nn.Module, gate_up: Any, down: Any) -> None:
    """Fuses the module, and puts QuantizedWeights of that layout in the place of its matrices."""
    fuse_experts(module)
    for name, weight in zip(_projections(module), (gate_up, down), strict=True):
        module._parameters.pop(name, None)
        module._modules[name] = HeldWeight(weight)


def warm_up_experts(module: nn.Module, max_tokens: int) -> None:
    gate_up, down, options = _arguments(module, module._tilewise_form)
    top_k = getattr(module.config, "num_experts_per_tok", None) or 1
    warm_up_moe(gate_up, down, top_k, max_tokens, **options)


def _forward(module: nn.Module, hidden_states: Tensor, *routing: Tensor, **named: Tensor) -> Tensor:
    ids, weights = *routing, *sorted(named.values(), key=Tensor.is_floating_point)
    form = getattr(module, "_tilewise_form", None)
    if form is None or not are_kept(form.settings, module):
        # As a decorator, this would import the compiler with the package.
        form = torch.compiler.disable(_form_or_refusal)(module)
    if isinstance(form, _Refusal):
        from transformers.integrations.moe import grouped_mm_experts_forward

        return grouped_mm_experts_forward(module, hidden_states, ids, weights)
    gate_up, down, options = _arguments(module, form)
    is_cast = torch.is_autocast_enabled(hidden_states.device.type)
    if hidden_states.dtype == down.dtype and not is_cast:
        return moe(hidden_states, gate_up, down, ids, weights, **options)
    x = hidden_states.to(down.dtype)
    return moe(x, gate_up, down, ids, weights, **options).to(hidden_states.dtype)


def _projections(module: nn.Module) -> tuple[str, str]:
    return "gate_up_proj" if module.has_gate else "up_proj", "down_proj"


def _weight_of(module: nn.Module, name: str) -> Any:
    weight = getattr(module, name)
    if isinstance(weight, HeldWeight):
        return weight.weight
    return weight.mT if module.is_transposed else weight


def _gates_first(outputs: Tensor) -> Tensor:
    return torch.cat([outputs[:, 0::2], outputs[:, 1::2]], 1)


def _arguments(module: nn.Module, form: Form) -> tuple[Any, Any, dict[str, Any]]:
    first, second = _projections(module)
    gate_up = _weight_of(module, first)
    is_reordered = form.interleaved and not isinstance(gate_up, Tensor)
    options = {"activation": form.activation, "interleaved": form.interleaved and not is_reordered}
    if module.has_bias:
        bias = getattr(module, first + "_bias")
        options["gate_up_bias"] = _reordered_bias(module, bias) if is_reordered else bias
        options["down_bias"] = getattr(module, second + "_bias")
    return gate_up, _weight_of(module, second), options


def _reordered_bias(module: nn.Module, bias: Tensor) -> Tensor:
    """The parameter keeps the checkpoint's order. A copy is kept until it changes."""
    if torch.compiler.is_compiling() or (bias.requires_grad and torch.is_grad_enabled()):
        return _gates_first(bias)
    key = bias.data_ptr(), bias.dtype, None if bias.is_inference() else bias._version
    kept_key, kept = vars(module).get("_tilewise_bias", (None, None))
    if key != kept_key:
        with torch.inference_mode(False):
            kept = _gates_first(bias.detach())
        if not (bias.is_cuda and torch.cuda.is_current_stream_capturing()):
            module._tilewise_bias = key, kept
    return kept


@dataclasses.dataclass(frozen=True)
class _Refusal:
    settings: Settings


def _form_or_refusal(module: nn.Module) -> Form | _Refusal:
    form: Form | _Refusal
    try:
        form = _checked_form(module)
    except MismatchError as error:
        message = f"tilewise.moe can't run this {type(module).__name__}, because {error}"
        if isinstance(module.down_proj, HeldWeight):
            raise InputError(message) from None
        warnings.warn(f"{message}; transformers' grouped_mm does", stacklevel=2)
        form = _Refusal(settings_of(module))
    module._tilewise_form = form
    return form


def _with_implementation(config: Any, name: str) -> Any:
    config = copy.copy(config)
    # Its setter would reach the configs within it, which are still shared.
    config._experts_implementation_internal = name
    return config


def _narrow_twin(module: nn.Module) -> nn.Module:
    first, second = _projections(module)
    experts = getattr(module, "num_experts", None)
    if not isinstance(experts, int):
        raise MismatchError("it doesn't say how many experts it has")
    sizes = {first: ((2 if module.has_gate else 1) * _INNER, WIDTH), second: (WIDTH, _INNER)}
    shapes: dict[str, tuple[int, ...]] = {}
    for name, (outputs, inputs) in sizes.items():
        if not hasattr(module, name):
            raise MismatchError(f"it has no {name}")
        shapes[name] = experts, *((inputs, outputs) if module.is_transposed else (outputs, inputs))
        if module.has_bias:
            shapes[name + "_bias"] = experts, outputs
    return twin_of(module, shapes, _INNER)


def _checked_form(module: nn.Module) -> Form:
    if "forward" in vars(module) and not hasattr(module, "_hf_hook"):
        raise MismatchError("its forward is replaced")
    register_experts()
    with trial():
        twin = _narrow_twin(module)
        ids = torch.randint(twin.num_experts, (4, 2))
        # Small values show a bias, and large ones a clamp.
        calls = [(scale * torch.randn(4, WIDTH), ids, torch.rand(4, 2)) for scale in (1, 0.01, 100)]
        twin.config = _with_implementation(module.config, "eager")
        results = [twin.forward(*call) for call in calls]
        twin.config = _with_implementation(module.config, NAME)

        def matches(form: Form) -> bool:
            twin._tilewise_form = form
            pairs = zip(calls, results, strict=True)
            return all(agree(twin.forward(*call), result) for call, result in pairs)

        forms = [
            Form(activation, interleaved, ())
            for activation in ACTIVATIONS
            if (activation in GATED) == bool(module.has_gate)
            for interleaved in ((False, True) if module.has_gate else (False,))
        ]
        matching = list(filter(matches, forms))
    if matching == forms:
        raise MismatchError("its forward ignores the experts implementation")
    if not matching:
        raise MismatchError("it computes something other than the experts that the kernels have")
    return dataclasses.replace(matching[0], settings=settings_of(module))
