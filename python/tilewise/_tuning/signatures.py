"""Finds out what users' functions want to be given."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from types import CodeType
from typing import Any

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # A builtin need not say, and is then given everything.
        return [inspect.Parameter("all", inspect.Parameter.VAR_KEYWORD)]


def keywords_of(function: Callable[..., Any]) -> list[str]:
    return [each.name for each in _parameters(function) if each.kind in _NAMED]


def required_of(function: Callable[..., Any]) -> list[str]:
    optional = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
    return [
        each.name
        for each in _parameters(function)
        if each.default is each.empty and each.kind not in optional
    ]


def takes_any_keyword(function: Callable[..., Any]) -> bool:
    return any(each.kind == each.VAR_KEYWORD for each in _parameters(function))


def wanted(function: Callable[..., Any], offered: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the offered keywords that it takes."""
    if takes_any_keyword(function):
        return dict(offered)
    return {name: offered[name] for name in keywords_of(function) if name in offered}


def strings_in(function: Callable[..., Any]) -> set[str]:
    """The string literals in its code, such as the keys by which it reads a dict."""

    def literals(constant: object) -> Iterator[str]:
        if isinstance(constant, str):
            yield constant
        elif isinstance(constant, tuple | CodeType):
            for inner in constant if isinstance(constant, tuple) else constant.co_consts:
                yield from literals(inner)

    while isinstance(function, functools.partial):
        function = function.func
    return set(literals(getattr(function, "__code__", None)))


def name_of(function: Callable[..., Any]) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    code = getattr(function, "__code__", None)
    return f"the lambda at line {code.co_firstlineno}" if code and name == "<lambda>" else name
