"""What the passes ask of a graph's nodes, and do to them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten = torch.ops.aten
RESHAPES = (aten.reshape.default, aten.view.default, aten._unsafe_view.default)


def value_of(node: Any) -> Any:
    return node.meta.get("val") if isinstance(node, Node) else None


def call_before(place: Node, target: Any, *args: Any) -> Node:
    with place.graph.inserting_before(place), value_of(place).fake_mode:
        node = place.graph.call_function(target, args)
        node.meta["val"] = target(*map_arg(args, value_of))
    return node


def transposed(matrix: Node, place: Node) -> Any:
    if matrix.target is aten.permute.default and list(matrix.args[1]) == [1, 0]:
        return matrix.args[0]
    return call_before(place, aten.permute.default, matrix, [1, 0])


def is_packed(value: Tensor) -> bool:
    """As `is_contiguous`, but it asks nothing of sizes that aren't known."""
    expected = 1
    for size, stride in zip(reversed(value.shape), reversed(value.stride()), strict=True):
        if not (statically_known_true(size == 1) or statically_known_true(stride == expected)):
            return False
        expected = expected * size
    return True


def can_gate(k: Any, n: Any) -> bool:
    """The fast kernels can gate only aligned weights."""
    return bool(statically_known_true(k % 8 == 0) and statically_known_true(n % 16 == 0))


def erase(node: Node, *firsts: Node) -> None:
    """Back to `firsts`. A dead node would count as a user, and end a later GEMM's fusion."""
    arguments = [] if node in firsts else node.all_input_nodes
    node.graph.erase_node(node)
    for argument in arguments:
        if argument.op == "call_function" and not argument.users and not argument._erased:
            erase(argument, *firsts)
