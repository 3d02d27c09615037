"""Whether a module computes what a rewrite does.

Both run on the CPU in FP32, on a narrow copy of the module that has random weights. Equal results
there say nothing of a clamp or a branch that those values don't reach, so the module may also use
only views and smooth arithmetic.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from tilewise._core import InputError
from tilewise._torch.models.holding import LINEAR_KINDS
from tilewise._torch.models.rewriting import Call, Rewrite, own_class, rewrite_of, split_call

_WIDTH = 8
# The two forms of GELU are five times as far apart.
_TOLERANCE = 3e-5
_SMOOTH = {
    *("add", "add_", "sub", "neg", "mul", "mul_", "div", "reciprocal", "sum", "mean"),
    *("pow", "square", "sqrt", "rsqrt", "gelu", "sigmoid", "silu", "tanh", "rms_norm"),
    *("cos", "sin"),
    *("addmm", "linear", "matmul", "mm", "scaled_dot_product_attention"),
    *("cat", "clone", "dropout", "type_as", "_to_copy"),
}


class MismatchError(Exception):
    """Its message completes "the module was left because"."""


class _OnlySmooth(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if not func.is_view and name not in _SMOOTH:
            raise MismatchError(f"it calls {name}, which the fused form doesn't")
        if name == "slice":
            bounds = [abs(x) for x in args[2:4] if x not in (None, sys.maxsize)]
            if bounds and max(bounds) > args[0].shape[args[1]]:
                raise MismatchError("it cuts long inputs short")
        return func(*args, **(kwargs or {}))


class TrialCache:
    """Stands for any of transformers' caches, and keeps what it is given."""

    def __init__(self, past: Tensor) -> None:
        self.past = past
        self.updates: list[Any] = []

    def update(self, keys: Tensor, values: Tensor, index: int) -> tuple[Tensor, Tensor]:
        self.updates.append((keys, values, index))
        return torch.cat([self.past[0], keys], 2), torch.cat([self.past[1], values], 2)


@contextlib.contextmanager
def seeded_on_cpu() -> Iterator[None]:
    """With random numbers of its own, and none of the caller's modes."""
    with (
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(),
        torch.autocast("cpu", enabled=False),
        torch.device("cpu"),
    ):
        torch.default_generator.manual_seed(0)
        yield


def checked(rewrite: Rewrite, module: nn.Module) -> Rewrite:
    """Gives it back knowing whether it holds in training mode, or raises MismatchError."""
    with seeded_on_cpu():
        twin = _twin(module, rewrite, is_narrow=True)
        _compare(rewrite, twin.eval(), rewrite.trials(twin, _WIDTH))
        try:
            _compare(rewrite, twin.train(), itertools.islice(rewrite.trials(twin, _WIDTH), 1))
        except MismatchError:
            return dataclasses.replace(rewrite, holds_in_training=False)
    return rewrite


def _twin(module: nn.Module, rewrite: Rewrite | None, is_narrow: bool) -> nn.Module:
    """It runs its own `forward`. If it `is_narrow`, it takes few features and gives few."""
    twin: Any = object.__new__(own_class(module))
    vars(twin).update(_state(module), **vars(nn.Module()), _compiled_call_impl=None)
    buffers = {name: x for name, x in module._buffers.items() if x is not None}
    if buffers and not (rewrite and rewrite.reads_buffers):
        raise MismatchError("it has buffers, which the fused form doesn't read")
    twin._buffers.update({name: torch.rand(x.shape) for name, x in buffers.items()})
    if rewrite is None and (module._parameters or module._modules):
        raise MismatchError(f"the fused form has no place for its {type(module).__name__}")
    if rewrite is None:
        return twin
    if module._modules and module._parameters:
        raise MismatchError(f"the fused form has no place for its {', '.join(module._parameters)}")

    for name, x in module._parameters.items():
        shape = rewrite.trial_shape(name, x.shape, _WIDTH) if is_narrow and x is not None else None
        twin._parameters[name] = None if x is None else torch.randn(shape or x.shape)
    if "normalized_shape" in vars(twin):
        twin.normalized_shape = twin.weight.shape
    for name, child in module._modules.items():
        if type(child) in LINEAR_KINDS and name in (*rewrite.readers, rewrite.writer):
            twin._modules[name] = _narrow_linear(child, name != rewrite.writer)
        elif name in rewrite.called:
            twin._modules[name] = nn.SiLU()
        else:
            # The children of a module with projections work on what those give.
            twin._modules[name] = _twin(child, rewrite_of(child), not rewrite.readers)
    return twin


def _narrow_linear(layer: nn.Linear, reads: bool) -> nn.Linear:
    outputs, inputs = (layer.weight.shape[0], _WIDTH) if reads else (_WIDTH, layer.weight.shape[1])
    twin = nn.Linear(inputs, outputs, bias=False, device="meta")
    twin._parameters["weight"] = torch.randn(outputs, inputs) * inputs**-0.5
    twin._parameters["bias"] = None if layer.bias is None else torch.randn(outputs)
    return twin


def _state(module: nn.Module) -> dict[str, Any]:
    return {
        name: copy.copy(value) if isinstance(value, (dict, list, set)) else value
        for name, value in vars(module).items()
    }


def _fingerprint(module: nn.Module) -> list[Any]:
    """It holds each value, so that no other can take its id."""
    values = [value for each in module.modules() for value in vars(each).values()]
    return [(id(x), len(x) if isinstance(x, (dict, list, set)) else None, x) for x in values]


def _compare(rewrite: Rewrite, twin: nn.Module, trials: Iterator[Call]) -> None:
    before = _fingerprint(twin)
    for args, kwargs in trials:
        expected = None
        # Each side gets its own, as a module may write to them.
        own_args, own_kwargs = _copied(args), _copied(kwargs)
        try:
            with _OnlySmooth():
                expected = twin.forward(*own_args, **own_kwargs)
            actual = rewrite.run(twin, *split_call(args, kwargs))
        except InputError:  # Its weights don't fit the fused form.
            actual = NotImplemented
        except MismatchError:
            raise
        except Exception as error:
            raise MismatchError(f"a trial call raised {error!r}") from None
        if not agree((actual, args, kwargs), (expected, own_args, own_kwargs)):
            raise MismatchError(f"it computes something other than a plain {rewrite.title}")
    if _fingerprint(twin) != before:
        raise MismatchError("its forward changes its attributes")


def _copied(value: Any) -> Any:
    if isinstance(value, TrialCache):
        return TrialCache(value.past)
    if isinstance(value, dict):
        return {name: _copied(each) for name, each in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_copied, value))
    return value.clone() if isinstance(value, Tensor) else value


def agree(actual: Any, expected: Any) -> bool:
    if type(actual) is not type(expected):
        return False
    if isinstance(actual, Tensor):
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            return False
        if not actual.is_floating_point():
            return bool(torch.equal(actual, expected))
        return bool((actual - expected).norm() <= _TOLERANCE * expected.norm())
    if isinstance(actual, TrialCache):
        return agree(actual.updates, expected.updates)
    if isinstance(actual, dict):
        return agree(list(actual.items()), list(expected.items()))
    if isinstance(actual, (tuple, list)):
        return len(actual) == len(expected) and all(map(agree, actual, expected))
    return bool(actual == expected)
