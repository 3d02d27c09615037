"""Explaining results."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tilewise import _core
from tilewise.doe._design import Design
from tilewise.doe._rows import (
    Rows,
    as_list,
    columns_of,
    csv_text,
    in_python_terms,
    noted_rows,
    reworded,
    spelling,
)

FilePath = str | os.PathLike[str]


class Analysis:
    """What `tilewise doe analyze` finds. Its tables have that command's columns."""

    def __init__(self, inquiry: _core.Inquiry, design: Design | None) -> None:
        self._inquiry = inquiry
        self._design = design
        facts = json.loads(inquiry.json())
        self.factors = inquiry.factors()
        self.effects = Rows(facts["effects"])
        self.anova = Rows(facts["anova"])
        self.fit = Rows(facts["fit"])
        self.equation = Rows(facts["equation"])
        self.levels = Rows(facts["levels"])
        self.runs_to_add = Rows(facts["runs_to_add"])
        self.responses = Rows(facts["responses"])
        self.findings: list[str] = [text for each in self.responses for text in each["findings"]]
        self.notes = [reworded(text) for each in self.responses for text in each["notes"]]
        for text in facts["warnings"]:
            warnings.warn(reworded(text), stacklevel=3)

    def __repr__(self) -> str:
        return f"<Analysis of {', '.join(each['response'] for each in self.responses)}>"

    def __str__(self) -> str:
        return reworded(self._inquiry.summary())

    def predict(self, points: Any = None, /, **settings: Any) -> Rows:
        """Each response in its own units, with 95% intervals for the mean and for one run.

        Give a table of points, or one point's settings. A factor that is left out is averaged.
        """
        if points is not None and settings:
            raise TypeError("predict() takes a table of points or one point's settings, not both")
        if unknown := [name for name in settings if name not in self.factors]:
            raise _core.InputError(f"{unknown[0]!r} is not among the factors {self.factors}")
        columns = {name: [value] for name, value in settings.items()}
        if points is not None:
            columns = columns_of(points)
            if not any(name in columns for name in self.factors):
                raise _core.InputError(f"the points have none of the factors {self.factors}")
        count = max(map(len, columns.values()), default=1)
        texts = [map(spelling, columns.get(name, [None] * count)) for name in self.factors]
        return Rows(json.loads(self._inquiry.predict(list(zip(*texts, strict=True)))))

    def optimize(self, *, multi: bool = False, top: int = 5) -> Rows:
        """The `top` runs and the predicted optimum, of each response or of their compromise."""
        if top < 1:
            raise _core.InputError(f"top: expected 1 or more, got {top}")
        with in_python_terms():
            return noted_rows(self._inquiry.optimize(multi, top))

    def steepest(self, steps: int = 10) -> Rows:
        """The path of steepest ascent or descent from the centre."""
        if not 1 <= steps <= 1000:
            raise _core.InputError(f"steps: expected from 1 to 1000, got {steps}")
        with in_python_terms():
            return noted_rows(self._inquiry.steepest(steps))

    def next_batch(
        self,
        strategy: str = "refine",
        size: int = 4,
        *,
        new_block: bool = False,
        seed: int | None = None,
    ) -> Design:
        """The design, followed by runs where the results point."""
        if self._design is None:
            raise _core.InputError("next_batch() needs the factors' ranges; give analyze() design=")
        options = {"strategy": strategy, "size": size, "new_block": new_block, "seed": seed}
        with in_python_terms():
            plan = self._design._plan.with_batch(self._inquiry, options)
        return Design(plan, self._design._categories)

    def report(self, path: FilePath) -> None:
        """Writes the HTML page. It replaces no file but another page."""
        file = Path(path)
        if file.is_file() and file.read_bytes()[:14].lower() not in (b"", b"<!doctype html"):
            raise _core.InputError(f"{file} would be overwritten, and it is no HTML page")
        file.write_text(self._inquiry.page(), encoding="utf-8")


def analyze(
    data: Any = None,
    response: str | Iterable[str] | None = None,
    *,
    model: str | Iterable[str] | None = None,
    factors: str | Iterable[str] | None = None,
    goals: Mapping[str, str | float] | None = None,
    design: Design | FilePath | None = None,
    partial: bool = False,
) -> Analysis:
    """Says which factors matter, and by how much.

    `data` is a DataFrame, a dict of columns, a list of dicts, or a file. `design` declares the
    factors, which are otherwise told from the columns; a study's file also has its own results. A
    goal is "min", "max", a number to aim at, or anything else that the command's --goal takes.
    """
    goals = goals or {}
    options: dict[str, Any] = {
        "response": as_list(response),
        "model": as_list(model),
        "factors": as_list(factors),
        "goals": [
            f"{name}:{goal if isinstance(goal, str) else f'target={spelling(goal)}'}"
            for name, goal in goals.items()
        ],
        "partial": partial,
    }
    if isinstance(design, str | os.PathLike):
        options["config"] = os.fspath(design)
        design = None
    elif data is None:
        raise TypeError("analyze() needs data, or the file of a study as design=")
    elif design is not None and not isinstance(design, Design):
        raise TypeError(f"design must be a Design or a study's file, not {type(design).__name__}")
    elif design is not None and response is None and model is None:
        options["response"] = list(goals)
    if isinstance(data, str | os.PathLike):
        options["path"] = os.fspath(data)
    elif data is not None:
        options["csv"] = csv_text(data)
    with in_python_terms():
        inquiry = _core.Inquiry(None if design is None else design._plan, options)
    return Analysis(inquiry, design)
