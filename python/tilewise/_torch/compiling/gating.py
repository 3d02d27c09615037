"""Makes one GEMM of a gate's and an up projection's, if their weights lie side by side.

It comes after `fusing`, which has given the gate its activation. The operator looks again at where
the weights are on each call, so a wrong guess here costs only time.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from tilewise._torch.call import GATED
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
from tilewise._torch.models.projecting import GATES
from tilewise._torch.operators import ops

Shapes = frozenset[tuple[int, ...]]
_GATED_FORMS = {activation: gated for gated, activation in GATES.items() if gated in GATED}


class _Projection(NamedTuple):
    gemm: Node
    x: Any
    weight: Any
    bias: Any
    activation: Any


def _projection(factor: Any) -> _Projection | None:
    """The GEMM whose result it is, if nothing else needs that."""
    while isinstance(factor, Node) and len(factor.users) == 1:
        if factor.target is ops.linear.default and factor.args[3] is None:
            x, weight, bias, _, activation = factor.args[:5]
            return _Projection(factor, x, weight, bias, activation)
        if factor.target is ops.matmul.default and value_of(factor).dim() == 2:
            return _Projection(factor, factor.args[0], None, None, None)
        factor = factor.args[0] if factor.target in RESHAPES else None
    return None


def _is_same(one: Node, other: Node) -> bool:
    """Each linear layer flattens its input for itself."""
    return one is other or (one.target in RESHAPES and one.args == other.args)


def _lie_together(gate: Any, up: Any, merged_shapes: Shapes) -> bool:
    if not statically_known_true(sym_eq(tuple(gate.shape), tuple(up.shape))):
        return False
    if not (is_packed(gate) and is_packed(up) and can_gate(gate.shape[1], 2 * gate.shape[0])):
        return False
    if gate.untyped_storage() is up.untyped_storage():
        return bool(
            statically_known_true(up.storage_offset() - gate.storage_offset() == gate.numel())
        )
    return any(statically_known_true(sym_eq(tuple(gate.shape), x)) for x in merged_shapes)


def join_gate(product: Node, merged_shapes: Shapes) -> None:
    """`merged_shapes` are those of the graph's inputs that are known to lie beside another."""
    factors = [x for x in map(_projection, product.args) if x is not None]
    if len(factors) != 2:
        return
    gate, up = sorted(factors, key=lambda factor: factor.activation is None)
    shapes = [tuple(value_of(x).shape) for x in (product, *product.args)]
    if (
        gate.activation not in _GATED_FORMS
        or up.activation is not None
        or (gate.bias is None) != (up.bias is None)
        or not _is_same(gate.x, up.x)
        or not all(statically_known_true(sym_eq(shapes[0], shape)) for shape in shapes)
        or not is_packed(value_of(product))
    ):
        return
    up_value = value_of(up.gemm.args[1])
    with up_value.fake_mode:
        up_value = up_value if up.weight else up_value.T
    if not _lie_together(value_of(gate.weight), up_value, merged_shapes):
        return

    weights = [gate.weight, up.weight or transposed(up.gemm.args[1], product)]
    arguments = gate.x, weights, [gate.bias, up.bias], _GATED_FORMS[gate.activation], None, False
    joined = call_before(product, ops.joined_linear.default, *arguments, None)
    if (first := product.args[0]).target in RESHAPES:
        joined = call_before(product, aten.reshape.default, joined, first.args[1])
    product.replace_all_uses_with(joined)
    erase(product, gate.gemm, up.gemm)
