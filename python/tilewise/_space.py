"""Search spaces as Python writes them, put in the terms of a T1 file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Real:
    """Any number from `low` to `high`, spread evenly or, with `log`, by ratio."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Permutation:
    """Any order of the numbers from 0 to `count - 1`, as a list."""

    count: int


Space = Mapping[str, Iterable[Any] | Real | Permutation]

_T1_TYPES: dict[type, str] = {bool: "bool", int: "int", float: "double", str: "string"}


def t1_space(space: Space | None, constraints: str | Iterable[str]) -> dict[str, Any]:
    """The ConfigurationSpace section."""
    if not isinstance(space, Mapping):
        raise TypeError(f"the space is {space!r}; expected a dict such as {{'block': [64, 128]}}")
    conditions = [constraints] if isinstance(constraints, str) else list(constraints)
    for condition in conditions:
        if not isinstance(condition, str):
            raise TypeError(f"a constraint is {condition!r}; expected a string such as 'x * y < 9'")
    return {
        "TuningParameters": [
            {"Name": str(name), **_t1_values(name, values)} for name, values in space.items()
        ],
        "Conditions": [{"Expression": condition} for condition in conditions],
    }


def _t1_values(name: str, values: object) -> dict[str, Any]:
    if isinstance(values, Real):
        bounds = [float(values.low), float(values.high)]
        return {"Type": "double", "Range": bounds, "Scale": "log" if values.log else "linear"}
    if isinstance(values, Permutation):
        return {"Type": "permutation", "Values": list(range(values.count))}
    if isinstance(values, range) and values:
        low, high = sorted((values[0], values[-1]))
        return {"Type": "int", "Range": [_plain(name, n) for n in (low, high, abs(values.step))]}
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"{name} is {values!r}; expected a list, a range, a Real or a Permutation")
    choices = [_plain(name, value) for value in values]
    types = {_T1_TYPES[type(choice)] for choice in choices}
    return {"Type": types.pop() if len(types) == 1 else "categorical", "Values": choices}


def _plain(name: str, given: Any) -> Any:
    value = given.item() if hasattr(given, "item") else given  # NumPy's and PyTorch's numbers.
    if type(value) not in _T1_TYPES or (isinstance(value, int) and abs(value) >= 2**63):
        raise TypeError(
            f"{name} has the value {given!r}; expected a bool, a 64-bit integer, a float or a "
            "string, which may stand for anything else"
        )
    return value
