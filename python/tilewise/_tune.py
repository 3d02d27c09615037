"""Searching for the configuration of a function, a kernel or a command that measures best."""

from __future__ import annotations

import json
import os
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsFloat, TypedDict

from tilewise import _core
from tilewise._kernel import Kernel, t1_kernel
from tilewise._space import Space, t1_space

if TYPE_CHECKING:
    from typing_extensions import Unpack

Figures = SupportsFloat | Mapping[str, SupportsFloat]


class SearchOptions(TypedDict, total=False):
    strategy: str
    seed: int
    objectives: str | Sequence[str]
    budget: int | None
    time_limit: float | None
    target: float | None
    prior: str | os.PathLike[str]
    store: str | os.PathLike[str]
    name: str
    retime_rounds: int
    progress: bool


@dataclass(frozen=True)
class Evaluation:
    """What became of one configuration. `status` is "ok" or a kind of failure."""

    configuration: dict[str, Any]
    status: str
    metrics: dict[str, float]
    message: str


@dataclass(frozen=True)
class Result:
    """`best` is None if nothing worked. `interval` is that of its first objective."""

    best: Evaluation | None
    interval: tuple[float, float]
    evaluations: list[Evaluation]
    pareto_front: list[Evaluation]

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


def tune(
    subject: Callable[..., Figures] | Kernel | str | os.PathLike[str],
    space: Space | None = None,
    constraints: str | Iterable[str] = (),
    **options: Unpack[SearchOptions],
) -> Result:
    """Searches `space` for the configuration of `subject` that measures best.

    The subject is a function, a `Kernel`, or the path of a T1 file, which has its own space. A
    function takes the parameters as keywords, and returns its time in milliseconds or a dict of
    metrics. An exception from it fails that configuration only.

    The space maps each name to a list, a range, a `Real` or a `Permutation`. A constraint is an
    expression such as "block * unroll <= 1024".
    """
    if isinstance(subject, Kernel):
        fields = _tune_kernel(subject, t1_space(space, constraints), _plain_options(options))
    elif callable(subject):
        section = t1_space(space, constraints)
        fields = _core.tune_function(_guarded(subject), section, _function_options(options))
    elif space is None and not constraints and isinstance(subject, str | os.PathLike):
        fields = _core.tune_file(os.fspath(subject), _plain_options(options))
    else:
        raise TypeError(
            f"the subject is {subject!r:.60}; expected a function or a tilewise.Kernel with a "
            "space, or a T1 file's path without one"
        )
    result = _result_of(fields)
    if result.best is None and result.evaluations:
        first = result.evaluations[0]
        warnings.warn(
            f"no configuration worked; the first ended in {first.status}: {first.message}",
            RuntimeWarning,
            stacklevel=2,
        )
    return result


class Tuner:
    """A search that the caller drives, from any threads, with any number of runs in flight."""

    def __init__(
        self, space: Space, constraints: str | Iterable[str] = (), **options: Unpack[SearchOptions]
    ) -> None:
        self._tuner = _core.Tuner(t1_space(space, constraints), _function_options(options))
        self._lock = threading.Lock()

    def ask(self) -> dict[str, Any] | None:
        """A configuration not given before, or None once the space or a limit is spent."""
        with self._lock:
            return self._tuner.ask()

    def tell(self, configuration: Mapping[str, Any], figures: Figures) -> None:
        """Reports the first objective's value, or a dict of metrics."""
        with self._lock:
            self._tuner.tell(dict(configuration), _plain_figures(figures))

    def tell_failure(self, configuration: Mapping[str, Any], message: str = "") -> None:
        with self._lock:
            self._tuner.tell_failure(dict(configuration), str(message))

    def result(self) -> Result:
        """The search so far."""
        with self._lock:
            return _result_of(self._tuner.result())


def _tune_kernel(kernel: Kernel, space: dict[str, Any], options: dict[str, Any]) -> tuple[Any, ...]:
    with tempfile.TemporaryDirectory(prefix="tilewise-") as folder:
        specification = {
            "ConfigurationSpace": space,
            "KernelSpecification": t1_kernel(kernel, Path(folder)),
        }
        path = Path(folder) / "kernel.json"
        path.write_text(json.dumps(specification), encoding="utf-8")
        return _core.tune_file(str(path), options)


def _guarded(
    function: Callable[..., Figures],
) -> Callable[[dict[str, Any]], float | dict[str, float] | str]:
    """Turns a configuration's failure into its message, and lets Ctrl-C through."""

    def measure(configuration: dict[str, Any]) -> float | dict[str, float] | str:
        try:
            figures = function(**configuration)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return _plain_figures(figures)

    return measure


def _plain_figures(figures: Any) -> float | dict[str, float]:
    if isinstance(figures, Mapping):
        return {str(name): float(value) for name, value in figures.items()}
    if not isinstance(figures, SupportsFloat):
        raise TypeError(
            f"a measurement is {figures!r:.60}; expected a time in milliseconds or another "
            "number, or a dict of metrics"
        )
    return float(figures)


def _plain_options(options: Mapping[str, Any]) -> dict[str, Any]:
    plain = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in options.items()
    }
    if isinstance(plain.get("objectives"), str):
        plain["objectives"] = [plain["objectives"]]
    return plain


def _function_options(options: Mapping[str, Any]) -> dict[str, Any]:
    if options.get("store") and not options.get("name"):
        raise _core.InputError("store= needs name=, which keeps these results from others'")
    return _plain_options(options)


def _result_of(fields: tuple[Any, ...]) -> Result:
    best, low, high, evaluations, front = fields
    return Result(
        Evaluation(*best) if best else None,
        (low, high),
        [Evaluation(*each) for each in evaluations],
        [Evaluation(*each) for each in front],
    )
