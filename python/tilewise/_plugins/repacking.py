"""Takes, as they are loaded, the layers whose weights the server would rearrange for its kernels.

There is memory for only one layout. So the first layer of each kind is checked there and then, and
each that is taken gives up the server's layout at once.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tilewise._plugins import layouts
from tilewise._plugins.gemms import SIXTEEN_BIT_FORMATS
from tilewise._plugins.layouts import Tensors
from tilewise._plugins.takeover import (
    PROBE_TOKENS,
    VERDICT,
    Left,
    Taken,
    objection_to_device,
    patched,
    probe,
    require_agreement,
)
from tilewise._torch import linear, moe, warm_up_moe
from tilewise._torch.quantized.linear import warm_up_quantized

LINEAR, EXPERTS = "linear layers", "layers of experts"
# By the servers' names for the gate's.
GATES: dict[str, Any] = {"silu": "swiglu", "gelu_tanh": "geglu"}
_WEIGHTS = "tilewise_weights"
# Two kernels round the gated values to FP8 differently.
_FP8_EXPERTS_TOLERANCE = 0.06


class Repack(NamedTuple):
    """How a layer can run on weights of our own layout."""

    what: str
    read: Callable[[Any, Tensors], tuple[Any, ...]]
    # In place of the method's own, by name. Each takes the layer first.
    methods: dict[str, Callable[..., Any]]
    # Gives `quant_method.apply`'s result for so many tokens, which are the same each time.
    run: Callable[[int], Tensor]
    # Takes the most tokens.
    warm_up: Callable[[int], None]
    variant: Hashable = None


Consider = Callable[[Any], Repack | Left | None]
_verdicts: dict[Hashable, Left | None] = {}


def watch(layer: nn.Module, consider: Consider) -> None:
    """For a layer that has just been made. Layers may share a method."""
    method = getattr(layer, "quant_method", None)
    process = getattr(method, "process_weights_after_loading", None)
    if process is not None and getattr(process, "func", None) is not _process:
        vars(method)["process_weights_after_loading"] = partial(_process, consider, process)


def unless_offloaded(repack: Repack | Left | None, is_offloading: bool) -> Repack | Left | None:
    if is_offloading and isinstance(repack, Repack):
        return Left(repack.what, "the server offloads weights")
    return repack


@torch.no_grad()
def _process(consider: Consider, theirs: Callable[[nn.Module], None], layer: Any) -> None:
    repack = consider(layer)
    if _WEIGHTS in vars(layer):
        return _refresh(layer, repack)
    verdict = repack
    if isinstance(repack, Repack):
        tensors = _tensors(layer)
        kind: Any = type(layer.quant_method), repack.variant, *map(_described, tensors.items())
        verdict = objection_to_device(repack.what, next(layer.parameters())) or _verdicts.get(kind)
        if verdict is None:
            vars(layer)[VERDICT] = _take(layer, repack, kind, theirs)
            return None
    vars(layer)[VERDICT] = verdict
    return theirs(layer)


def _tensors(layer: nn.Module) -> Tensors:
    return {name: x.data for name, x in layer._parameters.items() if x is not None}


def _tensors_of(weight: Any) -> list[Tensor]:
    return [weight] if isinstance(weight, Tensor) else [x for x in weight.tensors if x is not None]


def _described(named: tuple[str, Tensor]) -> Hashable:
    return named[0], named[1].shape, named[1].dtype, named[1].device


def _take(layer: Any, repack: Repack, kind: Hashable, theirs: Any) -> Taken | Left:
    # The server still does its part, as other state hangs on that. It may work in place.
    loaded = {name: x.clone() for name, x in _tensors(layer).items()}
    theirs(layer)
    processed = _tensors(layer)
    try:
        weights = repack.read(layer, loaded)
        expected = [] if kind in _verdicts else [repack.run(n) for n in PROBE_TOKENS]
        _keep_only(layer, loaded, weights)
        with patched(layer, {_WEIGHTS: weights}), patched(layer.quant_method, repack.methods):
            is_fp8 = getattr(weights[0], "activations", None) is not None
            for tokens, result in zip(PROBE_TOKENS, expected, strict=False):
                require_agreement(repack.run(tokens), result, *[_FP8_EXPERTS_TOLERANCE] * is_fp8)
    except Exception as error:  # Whatever it is, the other kinds may still be taken.
        for name, tensor in processed.items():
            layer._parameters[name].data = tensor
        left = _verdicts[kind] = Left(repack.what, f"{type(error).__name__}: {error}", True)
        return left
    _verdicts[kind], vars(layer)[_WEIGHTS] = None, weights
    for name, ours in repack.methods.items():
        own = getattr(layer.quant_method, name, None)
        if own is not None and getattr(own, "func", None) is not _if_taken:
            vars(layer.quant_method)[name] = partial(_if_taken, ours, own)
    format = getattr(weights[0], "format", None) or SIXTEEN_BIT_FORMATS[weights[0].dtype]
    return Taken(f"{format.upper()} {repack.what}", kind, repack.warm_up)


def _if_taken(ours: Any, theirs: Any, layer: Any, *arguments: Any, **keywords: Any) -> Any:
    return (ours if hasattr(layer, _WEIGHTS) else theirs)(layer, *arguments, **keywords)


def _keep_only(layer: nn.Module, loaded: Tensors, weights: tuple[Any, ...]) -> None:
    """A parameter that we read gets its loaded value back, and one that we replace is emptied."""
    read = {x.data_ptr() for weight in weights for x in _tensors_of(weight)}
    for name, tensor in _tensors(layer).items():
        if name in loaded and (name == "bias" or loaded[name].data_ptr() in read):
            layer._parameters[name].data = loaded[name]
        elif tensor.dim() > 1:
            layer._parameters[name].data = tensor.new_empty([0] * tensor.dim())


def _refresh(layer: Any, repack: Any) -> None:
    """New weights go where the old ones were, which CUDA graphs know."""
    tensors = _tensors(layer)
    if isinstance(repack, Repack) and all(x.numel() for x in tensors.values() if x.dim() > 1):
        for old, new in zip(vars(layer)[_WEIGHTS], repack.read(layer, tensors), strict=True):
            for place, values in zip(_tensors_of(old), _tensors_of(new), strict=True):
                place.copy_(values)
        _keep_only(layer, tensors, vars(layer)[_WEIGHTS])


def _apply_linear(layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return linear(x, layer.tilewise_weights[0], None if bias is None else bias.data)


def _apply_linear_into(layer: Any, x: Tensor, output: Tensor, bias: Tensor | None = None) -> Tensor:
    return output.copy_(_apply_linear(layer, x, bias))


def packed_linear(layer: Any) -> Repack | Left | None:
    if not layouts.is_packed(layer):
        return None
    settings = getattr(layer.quant_method, "quant_config", None)
    if getattr(settings, "desc_act", False) or "weight_g_idx" in layer._parameters:
        return Left(f"activation-order {LINEAR}", "Tilewise has no kernel for them")
    k = getattr(layer, "input_size_per_partition", layer.input_size)

    def run(tokens: int) -> Tensor:
        x = probe(tokens, k, layer.params_dtype).to(next(layer.parameters()).device)
        return layer.quant_method.apply(layer, x, getattr(layer, "bias", None))

    def warm_up(max_tokens: int) -> None:
        # A layer may leave its bias to another rank, or to its caller.
        for has_bias in {False, getattr(layer, "bias", None) is not None}:
            warm_up_quantized(layer.tilewise_weights[0], has_bias, None, False, max_tokens)

    methods: dict[str, Any] = {"apply": _apply_linear, "apply_into": _apply_linear_into}
    return Repack(LINEAR, layouts.linear_weights, methods, run, warm_up)


class Routed(NamedTuple):
    x: Tensor
    ids: Tensor
    weights: Tensor


def run_experts(layer: Any, routed: Routed, gate: str, expert_map: Tensor | None = None) -> Tensor:
    """Only this rank's experts add to the result. An id of −1 is nobody's."""
    x, ids, weights = routed
    gate_up, down = layer.tilewise_weights
    return moe(x, gate_up, down, ids, weights, activation=GATES[gate], expert_map=expert_map)


def experts(
    layer: Any,
    gate: str,
    choices: int,
    apply: Callable[..., Any],
    call: Callable[[Routed], Tensor],
    expert_map: Tensor | None = None,
) -> Repack | Left:
    """`apply` stands for the method's, which `call` gives tokens with ids below `choices`."""
    if why := layouts.objection_to_experts(layer):
        return Left(EXPERTS, why)
    if gate not in GATES:
        return Left(EXPERTS, f"their activation is {gate}")

    def routed(tokens: int) -> Routed:
        seeded = torch.Generator().manual_seed(0)  # The global one belongs to the server.
        scores = torch.rand(tokens, choices, generator=seeded, device="cpu", dtype=torch.float32)
        weights, ids = scores.topk(min(layer.top_k, choices))
        x = probe(tokens, layer.hidden_size, layer.params_dtype)
        return Routed(
            *[each.to(next(layer.parameters()).device) for each in (x, ids.int(), weights)]
        )

    def warm_up(max_tokens: int) -> None:
        gate_up, down = layer.tilewise_weights
        options = {"activation": GATES[gate], "expert_map": expert_map}
        warm_up_moe(gate_up, down, layer.top_k, max_tokens, **options)

    methods, variant = {"apply": apply}, (gate, choices, layer.top_k)
    return Repack(
        EXPERTS, layouts.expert_weights, methods, lambda n: call(routed(n)), warm_up, variant
    )
