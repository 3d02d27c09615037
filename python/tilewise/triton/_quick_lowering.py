"""Triton's front end, without the work that only a real compile needs. It takes half the time.

It is written against Triton 3.6, whose own is left as it is. This one keeps no source
locations, and explains no error.
"""

import ast
import functools
import inspect
import types
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

from triton.compiler import code_generator
from triton.language.core import base_value

_signature_of = functools.lru_cache(1024)(inspect.signature)


def _signature(function: Any) -> inspect.Signature:
    """The generator only looks for its own parameters, which a bound method has too."""
    return _signature_of(getattr(function, "__func__", function))


# Triton's functions find these in place of their module's own.
_scope = vars(code_generator) | {
    "inspect": types.SimpleNamespace(**vars(inspect) | {"signature": _signature})
}


def _rescoped(function: Any) -> Callable[..., Any]:
    return types.FunctionType(function.__code__, _scope, argdefs=function.__defaults__)


def _assigned_names(loop: ast.For | ast.While) -> set[str]:
    def bases(target: ast.AST) -> Iterator[str]:
        while isinstance(target, ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name):
            yield target.id

    nodes = (node for statement in loop.body for node in ast.walk(statement))
    stored = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store))
    return {name for node in stored for name in bases(node)}


def _has_handles(value: Any) -> bool:
    return isinstance(value, base_value) and bool(code_generator.flatten_values_to_ir([value]))


class _Generator(code_generator.CodeGenerator):
    call_Function = _rescoped(code_generator.CodeGenerator.call_Function)
    call_JitFunction = _rescoped(code_generator.CodeGenerator.call_JitFunction)

    def visit(self, node: ast.AST | None) -> Any:
        if node is None:
            return None
        return ast.NodeVisitor.visit(self, node)

    def _maybe_set_loc_to_name(self, value: Any, name: str) -> None:
        pass

    def _find_carries(
        self, node: ast.For | ast.While, live: Mapping[str, Any], ignore: Container[str] = ()
    ) -> tuple[list[str], list[Any], list[Any]]:
        """Triton lowers a loop's body twice to learn this, and a nested one four times.

        What is assigned only in a dead branch is carried in vain, until the passes remove it.
        """
        assigned = _assigned_names(node)
        names = [name for name in live if name in assigned and name not in ignore]
        names = [name for name in names if _has_handles(live[name])]
        self.lscope = dict(live)
        self.local_defs: dict[str, Any] = {}
        handles = code_generator.flatten_values_to_ir([live[name] for name in names])
        return names, handles, [live[name].type for name in names]


_scope["CodeGenerator"] = _Generator
lower = _rescoped(code_generator.ast_to_ttir)
