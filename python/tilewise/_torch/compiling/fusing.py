"""Replaces each 16-bit GEMM of Inductor's graph, with its bias, activation and residual.

It sees forward and backward graphs after they are split. A value that the backward pass needs has
a second user there, which ends the fusion.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from tilewise._torch.call import ACTIVATIONS, GATED
from tilewise._torch.compiling.activations import find_activation
from tilewise._torch.compiling.gating import Shapes, join_gate
from tilewise._torch.compiling.nodes import (
    RESHAPES,
    aten,
    call_before,
    can_gate,
    erase,
    is_packed,
    transposed,
    value_of,
)
from tilewise._torch.models.projecting import has_kernels
from tilewise._torch.operators import ops


class FuseGemms(CustomGraphPass):
    def __init__(
        self, earlier: Callable[[Graph], None] | None = None, merged_shapes: Shapes = frozenset()
    ) -> None:
        """`earlier` is the user's own pass for the same hook."""
        self.earlier, self.merged_shapes = earlier, merged_shapes

    def __call__(self, graph: Graph) -> None:
        if self.earlier is not None:
            self.earlier(graph)
        for node in list(graph.nodes):
            if node.target in (aten.mm.default, aten.addmm.default, aten.bmm.default):
                _replace(node)
        for node in graph.find_nodes(op="call_function", target=aten.mul.Tensor):
            join_gate(node, self.merged_shapes)

    def uuid(self) -> Any:
        """What Inductor's cache knows the pass by. None turns the cache off."""
        earlier = "" if self.earlier is None else getattr(self.earlier, "uuid", lambda: None)()
        if earlier is None:
            return None
        sources = tuple(sorted(map(str, Path(__file__).parent.glob("*.py"))))
        return get_hash_for_files(
            sources, repr((earlier, sorted(self.merged_shapes), *ACTIVATIONS))
        )


def _is_like(node: Any, like: Tensor, shape: Any) -> bool:
    value = value_of(node)
    return (
        isinstance(value, Tensor)
        and (value.dtype, value.device, value.dim()) == (like.dtype, like.device, len(shape))
        and statically_known_true(sym_eq(tuple(value.shape), tuple(shape)))
    )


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
        value = value_of(self.last)
        if self.bias is None and not self.activation and _is_like(addend, value, value.shape[-1:]):
            self.bias = addend
        elif _is_like(addend, value, value.shape) and is_packed(value_of(addend)):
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
        return users[0] if len(users) == 1 and isinstance(value_of(users[0]), Tensor) else None

    def _reshape(self) -> bool:
        """Dropout leaves a clone when it is off."""
        user = self._only_user()
        if user is None or user.target not in (*RESHAPES, aten.clone.default):
            return False
        value = value_of(user)
        if value.dim() < 2 or not is_packed(value):
            return False
        if not statically_known_true(value.shape[-1] == value_of(self.last).shape[-1]):
            return False
        self.last = user
        if user.target in RESHAPES:
            self.leading = list(user.args[1][:-1])
        return True

    def _sum(self) -> bool:
        user = self._only_user()
        if user is None or user.target is not aten.add.Tensor or user.kwargs:
            return False
        others = [argument for argument in user.args if argument is not self.last]
        if len(others) != 1 or not is_packed(value_of(user)) or not self.add(others[0]):
            return False
        self.last = user
        return True

    def _activate(self, may_gate: bool) -> bool:
        found = None if self.activation else find_activation(self.last)
        if found is None or not is_packed(value_of(found[1])):
            return False
        if found[0] in GATED and not may_gate:
            return False
        self.activation, self.last = found
        return True


def _replace(gemm: Node) -> None:
    *addend, a, b = gemm.args
    result = value_of(gemm)
    if result is None or not has_kernels(result) or gemm.kwargs or not is_packed(result):
        return
    chain = _Chain(gemm)
    if addend and not chain.add(addend[0]):
        return
    k, n = value_of(b).shape[-2:]
    # Epilogues are matched by the number of columns.
    if result.dim() == 2 and statically_known_true(n > 0) and isinstance(n, int):
        chain.extend(may_gate=statically_known_true(value_of(b).stride(0) == 1) and can_gate(k, n))

    call = partial(call_before, chain.last)
    columns = value_of(chain.last).shape[-1]
    if chain.bias is chain.residual is chain.activation is None:
        fused = call(ops.matmul.default, a, b)
    else:
        weight, residual = transposed(b, chain.last), chain.residual
        if residual is not None and chain.leading is not None:
            residual = call(aten.reshape.default, residual, [-1, columns])
        fused = call(ops.linear.default, a, weight, chain.bias, residual, chain.activation, False)
    if chain.leading is not None:
        fused = call(aten.reshape.default, fused, [*chain.leading, columns])
    chain.last.replace_all_uses_with(fused)
    erase(chain.last, gemm)
