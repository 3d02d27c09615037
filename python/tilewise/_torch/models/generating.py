"""Gives `generate` a CUDA graph of the fused step, where it would compile the model.

A compiler finds nothing left to fuse there. It would take seconds to start, and then check every
module and weight before each token, while the GPU waits.
"""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as all_modules

from tilewise._torch import launch, runtime
from tilewise._torch.models import experts
from tilewise._torch.models.caches import count_replayed, restoring_counts, static_state
from tilewise._torch.models.capturing import Graphs
from tilewise._torch.models.decoder import _HEAD_SIZES
from tilewise._torch.models.masking import shorten_masking
from tilewise._torch.models.projecting import has_kernels
from tilewise._torch.models.quantizing import head_of
from tilewise._torch.models.rewriting import Rewritten, rewrite_of
from tilewise._torch.models.stacks import STEP_HOOKS, is_fused_stack
from tilewise._torch.observers import has_default_device, is_unobserved, without_mode

_ENTRY = "get_compiled_call"
# Their modules keep no state on the host that a step changes, and that a replay would skip.
_KNOWN_CODE = ("transformers.", "torch.nn.", "tilewise.")
_PLAIN = frozenset((bool, int, float, str, type(None)))
_TENSORS = ("input_ids", "position_ids", "attention_mask")
_OPTIONS = frozenset(("use_cache", "return_dict", "logits_to_keep"))


def replay_generated_steps(model: nn.Module) -> None:
    for owner in model.modules():
        if isinstance(vars(owner).get(_ENTRY), StepSource):
            delattr(owner, _ENTRY)
        if (
            hasattr(owner, _ENTRY)
            and _ENTRY not in vars(owner)
            and head_of(owner) is not None
            and any(map(is_fused_stack, owner.children()))
        ):
            setattr(owner, _ENTRY, StepSource(owner))
            shorten_masking(owner)


class StepSource:
    """A model's `get_compiled_call`, which each `generate` calls once if its cache is static."""

    def __init__(self, model: Any) -> None:
        # A cycle would keep the weights until the collector runs.
        self._model = weakref.ref(model)
        self._graphs, self._state = Graphs(), None

    def __reduce__(self) -> Any:
        return StepSource, (self._model(),)

    def __call__(self, compile_config: Any = None) -> Callable[..., Any]:
        model: Any = self._model()
        compiled = partial(getattr(type(model), _ENTRY), model, compile_config)
        if compile_config is not None or not _can_replay(model):
            return compiled()  # type: ignore[no-any-return]
        tensors = [x for each in model.modules() for x in _tensors_of(each)]
        state: Any = _settings_of(model), [(x.data_ptr(), x.shape, x.stride()) for x in tensors]
        if state != self._state:
            self._graphs, self._state = Graphs(), state
        return _Steps(model, self._graphs, compiled, [x.untyped_storage() for x in tensors])


def _tensors_of(module: nn.Module) -> list[Tensor]:
    return [x for x in (*module._parameters.values(), *module._buffers.values()) if x is not None]


def _can_replay(model: Any) -> bool:
    """Whether a step is all on one GPU, and has nothing that a capture would miss."""
    stack = next(filter(is_fused_stack, model.children()), None)
    first = next(model.parameters())
    if stack is None or not has_kernels(first) or first.get_device() != runtime.current_gpu():
        return False
    if all_modules._global_forward_hooks or all_modules._global_forward_pre_hooks:
        return False
    parts = [x for x in (*stack.layers, *stack.children()) if x is not stack.layers]
    return (
        all(_is_plain(module, first.device) for module in model.modules())
        and all(x.self_attn.head_dim in _HEAD_SIZES for x in stack.layers)
        and all(isinstance(x, nn.Embedding) or _runs_fused(x, first.dtype) for x in parts)
    )


def _runs_fused(module: nn.Module, dtype: torch.dtype) -> bool:
    rewrite = rewrite_of(module)
    return rewrite is not None and rewrite.obstacle(module, dtype) is None


def _is_plain(module: Any, device: torch.device) -> bool:
    hooks = *module._forward_pre_hooks.values(), *module._forward_hooks.values()
    return (
        not module.training
        and "forward" not in vars(module)
        and module._compiled_call_impl is None
        and all(hook in STEP_HOOKS for hook in hooks)
        and (isinstance(module, Rewritten) or module.forward.__module__.startswith(_KNOWN_CODE))
        and (experts.is_fused(module) or not experts.is_experts(module))
        and all(
            type(x) in (Tensor, nn.Parameter) and x.device == device for x in _tensors_of(module)
        )
    )


def _settings_of(model: Any) -> list[Any]:
    """Whatever else a graph has built in. `generate` keeps notes among the model's private ones."""
    settings: list[Any] = [dict(launch.settings), repr(vars(model.config))]
    for module in model.modules():
        plain = {k: v for k, v in vars(module).items() if type(v) in _PLAIN and k[0] != "_"}
        settings.append((type(module), rewrite_of(module), plain))
    return settings


class _Steps:
    """Those of one `generate`. A kind of step is captured when it comes twice in a row."""

    def __init__(
        self, model: Any, graphs: Graphs, compiled: Callable[[], Any], memory: list[Any]
    ) -> None:
        # The memory is held in case a callback replaces a weight that a graph reads.
        self._model, self._graphs, self._compiled, self._memory = model, graphs, compiled, memory
        self._last: Hashable = None
        self._is_left = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from transformers.modeling_outputs import CausalLMOutputWithPast

        step = None if args or self._is_left else _describe(kwargs)
        if step is None:
            return self._compiled()(*args, **kwargs)
        (key, inputs), cache = step, kwargs["past_key_values"]
        stream = runtime.current_stream(runtime.current_gpu())
        logits = self._graphs.replay(stream, key, inputs)
        if logits is None and key != self._last:
            self._last, output = key, self._model(**kwargs)
            self._is_left = set(output) != {"logits", "past_key_values"}
            return output
        if logits is None:
            try:
                with restoring_counts(cache):
                    logits = self._graphs.add(stream, key, partial(self._logits, kwargs), inputs)
            except RuntimeError as error:
                warnings.warn(f"tilewise: a step can't be captured ({error})", stacklevel=2)
                self._is_left = True
                return self(**kwargs)
        count_replayed(cache)
        return CausalLMOutputWithPast(logits=logits, past_key_values=cache)

    def _logits(self, kwargs: dict[str, Any], inputs: Sequence[Tensor]) -> Any:
        ids, positions, *masks = inputs
        kinds = kwargs["attention_mask"]
        mask = dict(zip(kinds, masks, strict=True)) if isinstance(kinds, dict) else masks[0]
        given = dict(zip(_TENSORS, (ids, positions, mask), strict=True))
        return self._model(**kwargs | given).logits


def _describe(kwargs: dict[str, Any]) -> tuple[Hashable, list[Tensor]] | None:
    """All that decides what a call launches, and its tensors. None unless it is one plain token."""
    ids, positions, mask = map(kwargs.get, _TENSORS)
    masks = mask if isinstance(mask, dict) else {None: mask}
    inputs: list[Any] = [ids, positions, *masks.values()]
    options = {k: v for k, v in kwargs.items() if k not in (*_TENSORS, "past_key_values")}
    if (
        any(type(x) is not Tensor for x in inputs)
        or inputs[0].shape[1:] != (1,)
        or any(x.dim() != 4 or x.dtype != torch.bool for x in inputs[2:])
        or any(type(v) not in _PLAIN or (v and k not in _OPTIONS) for k, v in options.items())
        or not options.get("return_dict")
        or torch.is_grad_enabled()
        or torch._C._is_any_autocast_enabled()
        or not _is_unobserved(inputs)
    ):
        return None
    cache = static_state(kwargs.get("past_key_values"))
    forms = [(x.shape, x.dtype, x.device) for x in inputs]
    key = cache, *forms, *masks, *options.items(), torch.is_inference_mode_enabled()
    return None if cache is None else (key, inputs)


def _is_unobserved(inputs: list[Tensor]) -> Any:
    return without_mode(_is_unobserved, inputs) if has_default_device() else is_unobserved(*inputs)
