"""Replaces each 16-bit GEMM of Inductor's graph, with its bias, activation and residual.

It sees forward and backward graphs after they are split. A value that the backward pass needs has
a second user there, which ends the fusion.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from tilewise._torch.call import ACTIVATIONS, GATED
from tilewise._torch.compiling.activations import find_activation
from tilewise._torch.models.projecting import has_kernels
from tilewise._torch.operators import ops

aten = torch.ops.aten
_RESHAPES = (aten.reshape.default, aten.view.default, aten._unsafe_view.default)


class FuseGemms(CustomGraphPass):
    def __init__(self, earlier: Callable[[Graph], None] | None = None) -> None:
        """`earlier` is the user's own pass for the same hook."""
        self.earlier = earlier

    def __call__(self, graph: Graph) -> None:
        if self.earlier is not None:
            self.earlier(graph)
        for node in list(graph.nodes):
            if node.target in (aten.mm.default, aten.addmm.default, aten.bmm.default):
                _replace(node)

    def uuid(self) -> Any:
        """What Inductor's cache knows the pass by. None turns the cache off."""
        earlier = "" if self.earlier is None else getattr(self.earlier, "uuid", lambda: None)()
        if earlier is None:
            return None
        sources = tuple(sorted(map(str, Path(__file__).parent.glob("*.py"))))
        return get_hash_for_files(sources, repr((earlier, *ACTIVATIONS)))


def _value(node: Any) -> Any:
    return node.meta.get("val") if isinstance(node, Node) else None


def _is_like(node: Any, like: Tensor, shape: Any) -> bool:
    value = _value(node)
    return (
        isinstance(value, Tensor)
        and (value.dtype, value.device, value.dim()) == (like.dtype, like.device, len(shape))
        and statically_known_true(sym_eq(tuple(value.shape), tuple(shape)))
    )


def _is_packed(value: Tensor) -> bool:
    """As `is_contiguous`, but it asks nothing of sizes that aren't known."""
    expected = 1
    for size, stride in zip(reversed(value.shape), reversed(value.stride()), strict=True):
        if not (statically_known_true(size == 1) or statically_known_true(stride == expected)):
            return False
        expected = expected * size
    return True


class _Chain:
    """A GEMM, and as much of what follows it as its kernel can do."""

    def __init__(self, gemm: Node) -> None:
        self.last = gemm
        # The sizes of the latest reshape, but for the last.
        self.leading: list[Any] | None = None
        self.bias: Node | None = None
        self.activation: str | None = None
        self.residual: Node | None = None

    def add(self, addend: Any) -> bool:
        """Takes it as the bias or the residual, if it can be one."""
        value = _value(self.last)
        if self.bias is None and not self.activation and _is_like(addend, value, value.shape[-1:]):
            self.bias = addend
        elif _is_like(addend, value, value.shape) and _is_packed(_value(addend)):
            self.residual = addend
        else:
            return False
        return True

    def extend(self, may_gate: bool) -> None:
        while self.residual is None and (
            self._reshape() or self._sum() or self._activate(may_gate)
        ):
            pass

    def _only_user(self) -> Any:
        users = list(self.last.users)
        return users[0] if len(users) == 1 and isinstance(_value(users[0]), Tensor) else None

    def _reshape(self) -> bool:
        """Dropout leaves a clone when it is off."""
        user = self._only_user()
        if user is None or user.target not in (*_RESHAPES, aten.clone.default):
            return False
        value = _value(user)
        if value.dim() < 2 or not _is_packed(value):
            return False
        if not statically_known_true(value.shape[-1] == _value(self.last).shape[-1]):
            return False
        self.last = user
        if user.target in _RESHAPES:
            self.leading = list(user.args[1][:-1])
        return True

    def _sum(self) -> bool:
        user = self._only_user()
        if user is None or user.target is not aten.add.Tensor or user.kwargs:
            return False
        others = [argument for argument in user.args if argument is not self.last]
        if len(others) != 1 or not _is_packed(_value(user)) or not self.add(others[0]):
            return False
        self.last = user
        return True

    def _activate(self, may_gate: bool) -> bool:
        found = None if self.activation else find_activation(self.last)
        if found is None or not _is_packed(_value(found[1])):
            return False
        if found[0] in GATED and not may_gate:
            return False
        self.activation, self.last = found
        return True


def _replace(gemm: Node) -> None:
    *addend, a, b = gemm.args
    result, graph = _value(gemm), gemm.graph
    if result is None or not has_kernels(result) or gemm.kwargs or not _is_packed(result):
        return
    chain = _Chain(gemm)
    if addend and not chain.add(addend[0]):
        return
    k, n = _value(b).shape[-2:]
    # Epilogues are matched by the number of columns.
    if result.dim() == 2 and statically_known_true(n > 0) and isinstance(n, int):
        conditions = _value(b).stride(0) == 1, k % 8 == 0, n % 16 == 0
        chain.extend(may_gate=all(map(statically_known_true, conditions)))

    def call(target: Any, *args: Any) -> Node:
        node = graph.call_function(target, args)
        with result.fake_mode:
            node.meta["val"] = target(*map_arg(args, _value))
        return node

    with graph.inserting_before(chain.last):
        columns = _value(chain.last).shape[-1]
        if chain.bias is chain.residual is chain.activation is None:
            fused = call(ops.matmul.default, a, b)
        else:
            is_turned = b.target is aten.permute.default and list(b.args[1]) == [1, 0]
            weight = b.args[0] if is_turned else call(aten.permute.default, b, [1, 0])
            residual = chain.residual
            if residual is not None and chain.leading is not None:
                residual = call(aten.reshape.default, residual, [-1, columns])
            fused = call(
                ops.linear.default, a, weight, chain.bias, residual, chain.activation, False
            )
        if chain.leading is not None:
            fused = call(aten.reshape.default, fused, [*chain.leading, columns])
    chain.last.replace_all_uses_with(fused)
    _erase(chain.last, gemm)


def _erase(node: Node, first: Node) -> None:
    """Back to `first`. A dead node would count as a user, and end a later GEMM's fusion."""
    arguments = [] if node is first else node.all_input_nodes
    node.graph.erase_node(node)
    for argument in arguments:
        if argument.op == "call_function" and not argument.users and not argument._erased:
            _erase(argument, first)
