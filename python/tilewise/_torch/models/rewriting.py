"""A rewrite is another way to compute a module's `forward`, from the module's own parameters.

The module keeps its children and its own `forward`, which takes every call that the rewrite can't.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as all_modules

from tilewise._torch.models.holding import QuantizedLinear
from tilewise._torch.models.projecting import Gemm, merge_layers
from tilewise._torch.modules import _is_dense
from tilewise._torch.observers import has_default_device, without_mode

Call = tuple[tuple[Any, ...], dict[str, Any]]
# An argument that tells a decoder layer that its mask hides only later tokens.
ONLY_CAUSAL = "tilewise_only_causal"


@dataclass(frozen=True, kw_only=True)
class Rewrite:
    # What a report calls it.
    title: ClassVar[str]
    # The arguments that may follow the input unnamed.
    positional: ClassVar[tuple[str, ...]] = ()
    reads_buffers: ClassVar[bool] = False

    # Each child's name, and its class or that of its rewrite.
    parts: tuple[tuple[str, type], ...] = ()
    # The linear layers that take the module's input, and the one that gives its result.
    readers: tuple[str, ...] = ()
    writer: str | None = None
    # The children that it calls as they are, whatever they compute.
    called: tuple[str, ...] = ()
    # Whether the module computes the same in training mode.
    holds_in_training: bool = True

    @classmethod
    def proposals(cls, module: nn.Module) -> Iterator[Rewrite]:
        """Those that the module looks as if it might compute."""
        raise NotImplementedError

    def trials(self, module: nn.Module, width: int) -> Iterator[Call]:
        """Calls that would tell it from a look-alike, if its input has `width` features."""
        raise NotImplementedError

    def trial_shape(self, name: str, shape: Sequence[int], width: int) -> Sequence[int]:
        """Of one of the module's own parameters, if its input has `width` features."""
        raise NotImplementedError

    def run(self, module: nn.Module, x: Tensor, options: dict[str, Any]) -> Any:
        raise NotImplementedError

    def accepts(self, module: nn.Module, x: Tensor, options: dict[str, Any]) -> bool:
        return not options

    def gemms(self, module: nn.Module, has_residual: bool = False) -> Iterator[Gemm]:
        """Those that it runs for its linear layers."""
        return iter(())

    def obstacle(self, module: nn.Module, dtype: torch.dtype) -> str | None:
        """Why it would be wrong to run now. Hooks, wrappers and weights can come at any time."""
        children = module._modules
        if len(children) != len(self.parts):
            return "its children have changed"
        if module.training and not self.holds_in_training:
            return "it computes something else in training mode"
        for name, kind in self.parts:
            child = children.get(name)
            rewrite = child._tilewise if isinstance(child, Rewritten) else None
            if type(child) is not kind and type(rewrite) is not kind:
                return f"{name} isn't a plain {getattr(kind, 'title', 'linear layer')}"
            if child._forward_hooks or child._forward_pre_hooks or "forward" in child.__dict__:
                return f"{name} has a hook, or a replaced forward"
            if child.training and not self.holds_in_training:
                return f"{name} is in training mode"
            if (
                why := _odd_weight(child, dtype)
                if rewrite is None
                else rewrite.obstacle(child, dtype)
            ):
                return f"{name}: {why}"
        return _odd_weight(module, dtype)

    def merge(self, module: nn.Module) -> None:
        merge_layers([module._modules.get(name) for name in self.readers])


def _odd_weight(module: nn.Module, dtype: torch.dtype) -> str | None:
    if "weight" in module.__dict__ or isinstance(module.__dict__.get("bias"), Tensor):
        return "its weights aren't parameters"  # As in a replica, or under FSDP.
    for name, parameter in module._parameters.items():
        if parameter is not None and (parameter.dtype != dtype or not _is_dense(parameter)):
            return f"its {name} isn't a plain tensor of {dtype}"
    return None


def parts_of(module: nn.Module, expected: dict[str, type]) -> tuple[tuple[str, type], ...]:
    """Any other child, such as an activation, is expected to stay what it is."""
    kinds = {name: type(child) for name, child in module._modules.items()}
    return tuple(
        (name, kind if kind is QuantizedLinear else expected.get(name, kind))
        for name, kind in kinds.items()
    )


def children(module: nn.Module, names: Sequence[str]) -> list[Any]:
    """`getattr` would take the module's slow `__getattr__`."""
    return [module._modules[name] for name in names]


def split_call(
    args: tuple[Any, ...], kwargs: dict[str, Any], positional: Sequence[str] = ()
) -> tuple[Any, dict[str, Any]]:
    """The input, or None if there are other unnamed arguments, and the named ones."""
    if not args and "hidden_states" in kwargs:
        options = dict(kwargs)
        return options.pop("hidden_states"), options
    if 1 < len(args) <= 1 + len(positional):
        return args[0], dict(zip(positional, args[1:], strict=False)) | kwargs
    return args[0] if len(args) == 1 else None, kwargs


class Rewritten:
    """Comes before a module's own class, in a class of the same name."""

    _tilewise: Any = None
    _own_class: ClassVar[type]

    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.pop(ONLY_CAUSAL, False) and "attention_mask" in kwargs:
            kwargs["attention_mask"] = None
        positional = () if self._tilewise is None else self._tilewise.positional
        result = _run_if_possible(self, *split_call(args, kwargs, positional))
        return super().forward(*args, **kwargs) if result is None else result  # type: ignore[misc]

    def _apply(self: Any, *args: Any, **kwargs: Any) -> Any:
        """`to` and its kin move each parameter separately."""
        super()._apply(*args, **kwargs)  # type: ignore[misc]
        _merge_again(self)
        return self

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[misc]
        _merge_again(self)

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        return _new_module, (self._own_class,), self.__getstate__()


def _run_if_possible(module: nn.Module, x: Any, options: dict[str, Any]) -> Any:
    if has_default_device():
        return without_mode(_run_if_possible, module, x, options)
    rewrite = module._tilewise
    if (
        rewrite is not None
        and _is_plain_inference(module, x)
        and rewrite.obstacle(module, x.dtype) is None
        and rewrite.accepts(module, x, options)
    ):
        return rewrite.run(module, x, options)
    return None


def _merge_again(module: nn.Module) -> None:
    if module._tilewise is not None and not is_under_fsdp(module):
        module._tilewise.merge(module)


def is_under_fsdp(module: nn.Module) -> bool:
    return any("_is_fsdp_managed_module" in vars(each) for each in module.modules())


def _is_plain_inference(module: nn.Module, x: Any) -> bool:
    if (
        not _is_dense(x)
        or all_modules._global_forward_hooks
        or all_modules._global_forward_pre_hooks
    ):
        return False
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return False
    if torch._C._is_any_autocast_enabled() and x.dtype != torch.get_autocast_dtype(x.device.type):
        return False
    return not torch.is_grad_enabled() or not (
        x.requires_grad or any(parameter.requires_grad for parameter in module.parameters())
    )


@functools.cache
def _rewritten_class(kind: type) -> type:
    # Libraries such as accelerate know a layer by the name of its class.
    return type(kind.__name__, (Rewritten, kind), {"_own_class": kind})


def _new_module(kind: type) -> Any:
    return object.__new__(_rewritten_class(kind))


def own_class(module: nn.Module) -> type:
    return module._own_class if isinstance(module, Rewritten) else type(module)


def rewrite_of(module: nn.Module) -> Any:
    return vars(module).get("_tilewise")


@functools.cache
def _shared(rewrite: Rewrite) -> Rewrite:
    """The first that was equal. Compiled code checks each object's members before every call."""
    return rewrite


def set_rewrite(module: nn.Module, rewrite: Rewrite | None) -> None:
    if rewrite is not None:
        module.__class__ = _rewritten_class(own_class(module))
        module._tilewise = _shared(rewrite)
        rewrite.merge(module)
    elif isinstance(module, Rewritten):
        module.__class__ = module._own_class
        del module._tilewise
