"""What searches and checks return."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Evaluation:
    """What became of one configuration. `status` is "ok" or a kind of failure."""

    configuration: dict[str, Any]
    status: str
    metrics: dict[str, float]
    message: str


@dataclass(frozen=True)
class Result:
    """`best` is None if nothing worked. `interval` is that of its first objective.

    `gain` is how many times better it is than the default configuration, if there is one.
    """

    best: Evaluation | None
    interval: tuple[float, float]
    evaluations: list[Evaluation]
    pareto_front: list[Evaluation]
    gain: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def records(self) -> list[dict[str, Any]]:
        """A flat row for each evaluation, as `pandas.DataFrame` takes them.

        A name that an earlier column has taken gets a leading underscore.
        """
        rows = []
        for each in self.evaluations:
            row = dict(each.configuration)
            for name, value in [
                *each.metrics.items(),
                ("status", each.status),
                ("message", each.message),
            ]:
                while name in row:
                    name = f"_{name}"
                row[name] = value
            rows.append(row)
        return rows

    def __repr__(self) -> str:
        return f"Result(best={self.best!r}, {len(self.evaluations)} evaluations)"


@dataclass(frozen=True)
class SizeResult:
    """One size's search. `choice` is what serves it: its winner, or its best of the configurations
    that were kept, which has `share_of_best` of the winner's performance."""

    size: dict[str, Any]
    result: Result
    choice: Evaluation | None
    share_of_best: float | None


@dataclass(frozen=True)
class EntryCheck:
    """A table's entry, timed again. `fault` says why it is stale, and is empty if it holds."""

    size: dict[str, Any]
    configuration: dict[str, Any]
    then: float
    now: float | None
    fault: str

    @property
    def is_stale(self) -> bool:
        return bool(self.fault)
