"""Search spaces as Python writes them, put in the terms of a T1 file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tilewise._core import InputError
from tilewise._tuning import signatures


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
Constraint = str | Callable[..., object]
Constraints = Constraint | Iterable[Constraint]

_T1_TYPES: dict[type, str] = {bool: "bool", int: "int", float: "double", str: "string"}


class UnforeseenKeyError(Exception):
    """A constraint has read a key that its code doesn't spell out."""


class _Settings(dict[str, Any]):
    """What a constraint that takes a dict gets: only the keys that it is thought to read."""

    withheld: frozenset[str] = frozenset()

    def __missing__(self, key: str) -> Any:
        raise UnforeseenKeyError(key) if key in self.withheld else KeyError(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self or key in self.withheld else default


class SpaceSection:
    """A space and its constraints, as the library takes them, and the way back to its values."""

    def __init__(
        self, space: Space | None, constraints: Constraints, default: Mapping[str, Any] | None
    ) -> None:
        if not isinstance(space, Mapping):
            raise TypeError(
                f"the space is {space!r}; expected a dict such as {{'block': [64, 128]}}"
            )
        self.names = [str(name) for name in space]
        self.parameters = [
            {"Name": str(name), **_t1_values(name, values)} for name, values in space.items()
        ]
        self._permutations = {
            each["Name"] for each in self.parameters if each["Type"] == "permutation"
        }
        self.expressions, self.functions = split_constraints(constraints)
        if default is not None:
            self._set_default(default)

    def _set_default(self, default: Mapping[str, Any]) -> None:
        if unknown := [name for name in default if name not in self.names]:
            raise InputError(f"default has {unknown[0]!r}, which is no parameter")
        for parameter in self.parameters:
            name, values = parameter["Name"], parameter.get("Values")
            if name not in default and len(values or "..") > 1:
                raise InputError(f"default has no value for {name!r}")
            if name not in default:
                continue
            parameter["Default"] = value = plain_value(name, default[name])
            if values and name not in self._permutations and value not in values:
                raise InputError(f"default[{name!r}] is {value!r}, which is not among its values")

    def t1(self) -> dict[str, Any]:
        """The ConfigurationSpace section, without the constraints that are functions."""
        return {
            "TuningParameters": self.parameters,
            "Conditions": [{"Expression": text} for text in self.expressions],
        }

    def as_given(self, configuration: Mapping[str, Any]) -> dict[str, Any]:
        """The library gives every sequence as a tuple, and a permutation is a list."""
        return {
            name: list(value) if self._is_list(name, value) else value
            for name, value in configuration.items()
        }

    def _is_list(self, name: str, value: object) -> bool:
        # A file's space has no tuples.
        return name in self._permutations or (not self.names and isinstance(value, tuple))

    def conditions(self, sizes: Sequence[str], *, guess_keys: bool) -> list[Any]:
        """For each function: its name, the names that it reads, and a call with their values.

        A constraint that reads few parameters is far quicker to count by, so with `guess_keys` one
        that takes a dict gets the keys that its code spells.
        """
        known = [*self.names, *sizes]
        return [self._condition(function, known, guess_keys) for function in self.functions]

    def _condition(
        self, function: Callable[..., object], known: list[str], guess_keys: bool
    ) -> Any:
        required = signatures.required_of(function)
        takes_dict = len(required) == 1 and required[0] not in known
        if not takes_dict and (unknown := [name for name in required if name not in known]):
            raise InputError(
                f"the constraint {signatures.name_of(function)} takes {unknown[0]!r}, which is "
                f"not one of {', '.join(known)}"
            )
        names = known if takes_dict else list(signatures.wanted(function, dict.fromkeys(known)))
        if takes_dict and guess_keys:
            names = [name for name in known if name in signatures.strings_in(function)] or known
        withheld = frozenset(known) - frozenset(names)

        def holds(values: tuple[Any, ...]) -> bool:
            settings = _Settings(zip(names, values, strict=True))
            settings.withheld = withheld
            if self._permutations:
                settings.update(self.as_given(settings))
            try:
                return bool(function(settings) if takes_dict else function(**settings))
            except ZeroDivisionError:
                return False

        return signatures.name_of(function), names, holds


def split_constraints(constraints: Constraints) -> tuple[list[str], list[Callable[..., object]]]:
    """The expressions, and the functions."""
    is_one = isinstance(constraints, str) or not isinstance(constraints, Iterable)
    given: list[Any] = [constraints] if is_one else list(constraints)  # type: ignore[arg-type]
    for constraint in given:
        if not isinstance(constraint, str) and not callable(constraint):
            raise TypeError(
                f"a constraint is {constraint!r}; expected a string such as 'x * y < 9', or a "
                "function"
            )
    return [each for each in given if isinstance(each, str)], list(filter(callable, given))


def _t1_values(name: str, values: object) -> dict[str, Any]:
    if isinstance(values, Real):
        bounds = [float(values.low), float(values.high)]
        return {"Type": "double", "Range": bounds, "Scale": "log" if values.log else "linear"}
    if isinstance(values, Permutation):
        return {"Type": "permutation", "Values": list(range(values.count))}
    if isinstance(values, range) and values:
        low, high = sorted((values[0], values[-1]))
        return {
            "Type": "int",
            "Range": [plain_value(name, n) for n in (low, high, abs(values.step))],
        }
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"{name} is {values!r}; expected a list, a range, a Real or a Permutation")
    choices = [plain_value(name, value) for value in values]
    types = {_T1_TYPES.get(type(choice), "categorical") for choice in choices}
    return {"Type": types.pop() if len(types) == 1 else "categorical", "Values": choices}


def plain_value(name: str, given: Any) -> Any:
    """With NumPy's and PyTorch's numbers as Python's, and any sequence as a tuple."""
    value = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(value, tuple | list):
        return tuple(plain_value(name, item) for item in value)
    is_too_large = isinstance(value, int) and abs(value) >= 2**63
    if value is not None and (type(value) not in _T1_TYPES or is_too_large):
        raise TypeError(
            f"{name} has the value {given!r}; expected None, a bool, a 64-bit integer, a float, "
            "a tuple of those, or a string, which may stand for anything else"
        )
    return value
