"""The keywords of a search."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, SupportsFloat, TypedDict

from tilewise._tuning import signatures
from tilewise._tuning.functions import Cache
from tilewise._tuning.space import SpaceSection

FilePath = str | os.PathLike[str]
Metric = str | Callable[..., SupportsFloat]


class SearchOptions(TypedDict, total=False):
    strategy: str
    seed: int
    objectives: str | Sequence[str]
    metrics: Mapping[str, Metric]
    budget: int | None
    time_limit: float | None
    target: float | None
    prior: FilePath
    store: FilePath
    name: str
    retime_rounds: int
    progress: bool


class TuneOptions(SearchOptions, total=False):
    default: Mapping[str, Any]
    fresh: bool
    repeats: int
    cache: Cache
    timeout: float
    build_timeout: float
    keep_spills: bool
    jobs: int
    workers: int
    gpu: int
    platform: int
    ray: str
    shard: str
    output: FilePath
    report: FilePath
    winner: FilePath
    table: FilePath | Sequence[FilePath]


def plain_options(options: Mapping[str, Any]) -> dict[str, Any]:
    plain = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in options.items()
    }
    for name in ("objectives", "table"):
        if isinstance(plain.get(name), str):
            plain[name] = [plain[name]]
    if plain.get("table"):
        plain["table"] = [os.fspath(path) for path in plain["table"]]
    return plain


def take_metrics(options: dict[str, Any], space: SpaceSection) -> list[Any]:
    """Each one's name, formula, and function if it has one."""
    metrics = options.pop("metrics", None) or {}
    if not isinstance(metrics, Mapping):
        raise TypeError(
            f"metrics is {metrics!r:.60}; expected a dict such as {{'GB/s': '8e3 / time'}}"
        )
    earlier = ["time", "energy", "power"]
    taken = []
    for name, metric in metrics.items():
        if not isinstance(metric, str) and not callable(metric):
            raise TypeError(
                f"metrics[{name!r}] is {metric!r:.60}; expected a formula or a function"
            )
        taken.append(
            (name, metric, None)
            if isinstance(metric, str)
            else (name, *_computed(metric, earlier, space))
        )
        earlier.append(name)
    return taken


def _computed(
    function: Callable[..., SupportsFloat], earlier: list[str], space: SpaceSection
) -> tuple[str, Callable[[dict[str, Any]], float]]:
    """A formula that only names the metrics that the function reads, and a call of it."""
    required = signatures.required_of(function)
    mentioned = {*signatures.strings_in(function), *signatures.keywords_of(function)}

    def compute(variables: dict[str, Any]) -> float:
        given = space.as_given(variables)
        try:
            if len(required) == 1 and required[0] not in given:
                return float(function(given))
            return float(function(**signatures.wanted(function, given)))
        except ArithmeticError:
            return math.nan

    read = [name for name in earlier if name in mentioned and name.isidentifier()]
    return f"[{', '.join(read)}]", compute
