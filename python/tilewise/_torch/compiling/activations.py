"""Finds an activation in a graph by its values, however the model or Inductor has spelt it."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg
from torch.utils._python_dispatch import _disable_current_modes

from tilewise._torch.call import ACTIVATIONS, GATED

aten = torch.ops.aten
_CONVERT = torch.ops.prims.convert_element_type.default
# None has a kink that the trial values might miss, as a clamp would.
_POINTWISE = {
    *(aten.add, aten.sub, aten.neg, aten.mul, aten.div, aten.reciprocal, aten.pow),
    *(aten.erf, aten.exp, aten.gelu, aten.relu, aten.sigmoid, aten.silu, aten.tanh),
}
_CUTS = (aten.split.Tensor, aten.split_with_sizes.default, aten.slice.Tensor)
_MOST_NODES = 32


def find_activation(start: Node) -> tuple[str, Node] | None:
    """Its name and its last node, if nothing else needs `start` or any value on the way."""
    result = start.meta["val"]
    with _disable_current_modes():
        x = _trial_values(result.dim(), result.shape[-1])
        values: dict[Node, Any] = {start: x}
        for node in _region(start):
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            value = values[node] = (
                args[0] if node.target is _CONVERT else node.target(*args, **kwargs)
            )
            is_last = all(
                user in values for each in values if each is not node for user in each.users
            )
            if is_last and isinstance(value, Tensor) and node.meta["val"].dtype == result.dtype:
                for name, function in ACTIVATIONS.items():
                    if (name not in GATED or x.shape[-1] % 2 == 0) and _agree(value, function(x)):
                        return name, node
    return None


def _trial_values(dimensions: int, columns: int) -> Tensor:
    shape = (*[1] * (dimensions - 2), max(256 // columns, 1), columns)
    generator = torch.Generator().manual_seed(0)
    unit, powers = torch.randn(2, *shape, generator=generator, dtype=torch.float64, device="cpu")
    return unit * 10**powers


def _agree(actual: Tensor, expected: Tensor) -> bool:
    return actual.shape == expected.shape and bool(torch.allclose(actual, expected, 1e-6, 1e-6))


def _region(start: Node) -> Iterator[Node]:
    """The nodes that depend on `start` alone, each after its arguments."""
    known = {start: None}
    while len(known) < _MOST_NODES:
        ready = (
            user
            for node in known
            for user in node.users
            if user not in known
            and all(argument in known for argument in user.all_input_nodes)
            and _is_simple(user, start.meta["val"])
        )
        if (found := next(ready, None)) is None:
            return
        known[found] = None
        yield found


def _is_simple(node: Node, start: Tensor) -> bool:
    if node.target is _CONVERT:
        return node.args[1] in (start.dtype, torch.float32)
    if node.target in _CUTS:
        place = 1 if node.target is aten.slice.Tensor else 2
        return len(node.args) > place and node.args[place] in (-1, start.dim() - 1)
    return node.target is operator.getitem or (
        getattr(node.target, "overloadpacket", None) in _POINTWISE
    )
