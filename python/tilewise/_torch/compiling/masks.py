"""Drops attention's masks that no input affects, if they hide nothing or only later tokens.

transformers leaves these out in eager code, but builds them when it is compiled. Attention then
takes a slower kernel. This works on Dynamo's graph, because that choice is made before Inductor's.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

_ATTEND = torch.nn.functional.scaled_dot_product_attention
_PARAMETERS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")


class _OnlyFixed(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded in func.tags or "empty" in func.__name__:
            raise RuntimeError(f"the result of {func} varies")
        return func(*args, **(kwargs or {}))


def drop_plain_masks(module: GraphModule) -> None:
    masks: dict[Node, Tensor | None] = {}
    for node in module.graph.find_nodes(op="call_function", target=_ATTEND):
        given = dict(zip(_PARAMETERS, node.args, strict=False)) | node.kwargs
        source = given.get("attn_mask")
        if not isinstance(source, Node) or given.get("is_causal", False) is not False:
            continue
        if source not in masks:
            masks[source] = _fixed_value(module, source)
        if (mask := masks[source]) is None:
            continue
        with _disable_current_modes():
            hides_none = bool(mask.all())
            if hides_none or _is_causal(mask, given["query"], given["key"]):
                node.args = tuple(given.pop(name) for name in _PARAMETERS[:3])
                node.kwargs = given | {"attn_mask": None, "is_causal": not hides_none}
    if any(mask is not None for mask in masks.values()):
        module.recompile()


def _is_causal(mask: Tensor, query: Node, key: Node) -> bool:
    sizes = tuple(_tensors_of(x)[0].shape[-2] for x in (query, key))
    if any(type(size) is not int for size in sizes) or mask.shape[-2:] != sizes:
        return False
    return bool((mask == mask.new_ones(sizes).tril()).all())


def _tensors_of(node: Node) -> list[Tensor]:
    return [x for x in tree_leaves(node.meta.get("example_value")) if isinstance(x, Tensor)]


def _fixed_value(module: GraphModule, mask: Node) -> Any:
    """None unless it comes from constants alone, by PyTorch's exact arithmetic."""
    needed = {mask}
    for node in reversed(module.graph.nodes):
        if node in needed:
            if not _is_builtin(node) or any(x.is_floating_point() for x in _tensors_of(node)):
                return None
            needed.update(node.all_input_nodes)
    interpreter = Interpreter(module)
    try:
        if _may_be_written(module, needed):
            return None
        with _disable_current_modes(), _OnlyFixed():
            for node in filter(needed.__contains__, module.graph.nodes):
                interpreter.env[node] = interpreter.run_node(node)
    except RuntimeError:  # Also if a tensor has no storage to look at, as under vmap.
        return None
    value: Any = interpreter.env[mask]
    return None if value.is_meta else value


def _is_builtin(node: Node) -> bool:
    """Then it writes a tensor only as that tensor's version shows."""
    if node.op != "call_function":
        return bool(node.op == "call_method")
    home = getattr(node.target, "__module__", None) or ""
    return home in ("torch", "_operator", "builtins", "torch._C._nn", "torch.nn.functional")


def _may_be_written(module: GraphModule, nodes: set[Node]) -> bool:
    """Also through a view, which need not be among them."""
    memory = {x.untyped_storage() for node in nodes for x in _tensors_of(node)}
    for node in module.graph.nodes:
        dense = [x for x in _tensors_of(node) if x.layout == torch.strided]
        views = [x for x in dense if x.untyped_storage() in memory]
        if views and (
            any(x.is_inference() or x._version for x in views)
            or not all(user.op == "output" or _is_builtin(user) for user in node.users)
        ):
            return True
    return False
