"""Planning runs."""

from __future__ import annotations

import json
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from tilewise import _core
from tilewise.doe._rows import Rows, as_list, in_python_terms, noted_rows, reworded, spelling


class Design:
    """Runs in the order to make them. Each has its `run`, its `block` and its factors' settings."""

    def __init__(self, plan: _core.Plan, categories: dict[str, dict[str, Any]]) -> None:
        self._plan = plan
        self._categories = categories
        facts = json.loads(plan.json())
        self.title: str = facts["design"]
        self.resolution: int | None = facts["resolution"]
        self.aliases: list[list[str]] = facts["aliases"]
        self.models = Rows(facts["models"])
        self.notes = [reworded(note) for note in facts["notes"]]
        self.runs = Rows(
            {**run, **{name: values[run[name]] for name, values in categories.items()}}
            for run in facts["runs"]
        )

    def __len__(self) -> int:
        return len(self.runs)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.runs)

    def __repr__(self) -> str:
        return f"<Design: {self.title}, {len(self)} runs>"

    def __str__(self) -> str:
        return self._plan.summary()

    def to_frame(self) -> Any:
        """The runs as a pandas DataFrame, to add each response's column to."""
        return self.runs.to_frame()

    def augment(
        self,
        type: Literal["fold_over", "star_points", "center_points", "d_optimal"],
        *,
        factors: str | Iterable[str] | None = None,
        runs: int | None = None,
        model: str | None = None,
        distance: float | None = None,
        new_block: bool | None = None,
        seed: int | None = None,
    ) -> Design:
        """A design of these runs and then more, as from `tilewise doe augment`."""
        options = {
            "type": type,
            "factors": as_list(factors),
            "runs": runs,
            "model": model,
            "distance": distance,
            "new_block": new_block,
            "seed": seed,
        }
        with in_python_terms():
            return Design(self._plan.augmented(options), self._categories)

    def power(
        self,
        *,
        sigma: float = 1,
        delta: float | None = None,
        alpha: float = 0.05,
        power: float = 0.8,
        model: str | None = None,
        plot_sigma: float | None = None,
    ) -> Rows:
        """For each term, the chance of finding an effect of `delta`, by default twice `sigma`."""
        options: dict[str, Any] = {"sigma": sigma, "delta": delta, "alpha": alpha, "power": power}
        with in_python_terms():
            return noted_rows(
                self._plan.power(options | {"model": model, "plot_sigma": plot_sigma})
            )


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _factor(name: str, levels: Any) -> dict[str, Any]:
    if isinstance(levels, Mapping):
        return {"name": name, **levels}
    if isinstance(levels, range) and levels.step == 1 and levels:
        ends = [levels[0], levels[-1]]
        return {"name": name, "type": "continuous", "dtype": "int", "levels": ends}
    if isinstance(levels, str) or not isinstance(levels, Iterable):
        raise TypeError(f"{name} must have a list of levels or a (low, high) pair, not {levels!r}")
    values = list(levels)
    if not all(map(_is_number, values)):
        kind = "categorical"
    else:
        kind = "continuous" if isinstance(levels, tuple) and len(values) == 2 else "ordinal"
    return {"name": name, "type": kind, "levels": values}


def design(
    factors: Mapping[str, Any],
    operation: str = "full_factorial",
    *,
    constraints: str | Iterable[str] | None = None,
    **settings: Any,
) -> Design:
    """Plans an experiment.

    A factor is a `(low, high)` pair, a `range` of whole numbers, a list of levels, or a dictionary
    of a study's factor keys. `settings` are a study's, such as `block_count` and `seed`.
    """
    if not isinstance(factors, Mapping):
        raise TypeError(f"factors must map names to levels, not be a {type(factors).__name__}")
    declared = [_factor(name, levels) for name, levels in factors.items()]
    categories = {}
    for factor in declared:
        values = list(factor.get("levels", ()))
        factor["levels"] = [spelling(value) or str(value) for value in values]
        if factor.get("type") == "categorical":
            categories[factor["name"]] = dict(zip(factor["levels"], values, strict=True))
    study = {
        "factors": declared,
        "responses": ["(any)"],
        "constraints": as_list(constraints),
        "settings": {"operation": operation, **settings},
    }
    with in_python_terms():
        return Design(_core.Plan(json.dumps(study, default=spelling)), categories)
