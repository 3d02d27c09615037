"""Judges outputs in Python: by a user's function, or against expected values."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from tilewise._tuning import signatures

# Absolute and relative, as for kernels.
_TOLERANCES = {
    "float64": (1e-12, 1e-10),
    "complex128": (1e-12, 1e-10),
    "float32": (1e-5, 1e-4),
    "complex64": (1e-5, 1e-4),
    "float16": (1e-3, 1e-2),
    "bfloat16": (1e-2, 4e-2),
}
# What Kernel Tuner gives a function that asks for `atol`.
_USUAL_ATOL = 1e-6


class Checked(Protocol):
    @property
    def expected(self) -> Any: ...
    @property
    def verify(self) -> Callable[..., object] | None: ...
    @property
    def atol(self) -> float | None: ...
    @property
    def rtol(self) -> float | None: ...


def verdict(subject: Checked, actual: Any, configuration: Mapping[str, Any]) -> str | None:
    """What is wrong with `actual`, if anything is."""
    verify = subject.verify
    if verify is None:
        return _mismatch(subject, subject.expected, actual)
    offered = {"atol": _USUAL_ATOL if subject.atol is None else subject.atol, **configuration}
    if subject.rtol is not None:
        offered["rtol"] = subject.rtol
    keywords = signatures.wanted(verify, offered)
    for positional in signatures.keywords_of(verify)[:2]:
        keywords.pop(positional, None)
    try:
        answer: Any = verify(subject.expected, actual, **keywords)
    except AssertionError as error:
        return f"verify: {str(error).strip() or 'an assertion failed'}"
    is_right = answer is None or bool(answer.all() if hasattr(answer, "all") else answer)
    return None if is_right else f"verify={signatures.name_of(verify)} refused the outputs"


def _mismatch(subject: Checked, expected: Any, actual: Any) -> str | None:
    if isinstance(expected, list | tuple):
        if not isinstance(actual, list | tuple) or len(actual) != len(expected):
            raise TypeError(
                f"expected has {len(expected)} items, and the function returns {actual!r:.60}"
            )
        pairs = [pair for pair in zip(expected, actual, strict=True) if pair[0] is not None]
        return next(filter(None, (_mismatch(subject, *pair) for pair in pairs)), None)
    if not hasattr(actual, "dtype"):
        raise TypeError(
            f"the function returns {actual!r:.60}, and not an output for expected= to check"
        )
    if tuple(actual.shape) != tuple(expected.shape):
        return f"its shape is {tuple(actual.shape)}, and {tuple(expected.shape)} is expected"
    usual_atol, usual_rtol = _TOLERANCES.get(str(actual.dtype).removeprefix("torch."), (0, 0))
    if usual_atol == 0 and subject.atol is None and subject.rtol is None:
        wrong = actual != expected
    else:
        magnitude = abs(expected)
        finite = magnitude[magnitude < math.inf]
        scale = float((finite * 1.0).mean()) if len(finite) else 1.0
        atol = usual_atol * scale if subject.atol is None else subject.atol
        allowed = atol + (usual_rtol if subject.rtol is None else subject.rtol) * magnitude
        is_near = (abs(actual - expected) <= allowed) & (magnitude < math.inf)
        are_nan = (actual != actual) & (expected != expected)
        wrong = ~(is_near | are_nan | (actual == expected))
    count = int(wrong.sum())
    if count == 0:
        return None
    return (
        f"{count} of {math.prod(actual.shape)} elements differ; the first is "
        f"{actual[wrong][0].item()}, and {expected[wrong][0].item()} is expected"
    )
