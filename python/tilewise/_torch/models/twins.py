"""Narrow copies of experts and routers, to learn what they compute.

Unlike those of `checking`, they may sort, index and clamp.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from tilewise._torch.models.checking import MismatchError, seeded_on_cpu
from tilewise._torch.models.holding import HeldWeight
from tilewise._torch.models.rewriting import own_class

WIDTH = 8

# A module's plain attributes and its children's classes, by their names.
Settings = tuple[tuple[str, Any], ...]


def settings_of(module: nn.Module) -> Settings:
    numbers = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, (int, float, str)) and name != "training" and name[0] != "_"
    }
    kinds = {name: type(x) for name, x in module.named_children() if not isinstance(x, HeldWeight)}
    return tuple((numbers | kinds).items())


def are_kept(settings: Settings, module: nn.Module) -> bool:
    for name, value in settings:
        now = getattr(module, name, None)
        if (type(now) if isinstance(value, type) else now) != value:
            return False
    return True


@contextlib.contextmanager
def trial() -> Iterator[None]:
    """Any fault in it is a mismatch."""
    with seeded_on_cpu():
        try:
            yield
        except MismatchError:
            raise
        except Exception as error:
            raise MismatchError(f"a trial call raised {error!r}") from None


def twin_of(module: nn.Module, shapes: Mapping[str, Sequence[int]], inner: int = 0) -> nn.Module:
    """It has random tensors of these shapes, and is in training mode, where any dropout shows."""
    tensors = {**module._parameters, **module._buffers}
    children = {name: x for name, x in module.named_children() if name not in shapes}
    others = [name for name, x in tensors.items() if x is not None and name not in shapes]
    others += [name for name, child in children.items() if child.state_dict()]
    if others:
        raise MismatchError(f"the fused form has no place for its {', '.join(others)}")

    twin: Any = object.__new__(own_class(module))
    state = {name: value for name, value in vars(module).items() if name != "forward"}
    vars(twin).update(state, **vars(nn.Module()), _compiled_call_impl=None)
    for name, value in state.items():
        if type(value) is int and name.startswith(("hidden", "intermediate")):
            setattr(twin, name, WIDTH if name.startswith("hidden") else inner)
    twin._parameters.update(dict.fromkeys(tensors))
    twin._parameters.update({name: torch.randn(shape) for name, shape in shapes.items()})
    twin._modules.update(copy.deepcopy(children))
    return twin.train()
