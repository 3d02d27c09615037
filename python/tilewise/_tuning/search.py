"""Searching for the configuration of a function, a kernel or a command that measures best."""

from __future__ import annotations

import itertools
import os
import threading
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tilewise import _core
from tilewise._tuning.functions import Figures, plain_figures
from tilewise._tuning.kernel import Kernel
from tilewise._tuning.options import (
    FilePath,
    SearchOptions,
    TuneOptions,
    plain_options,
    take_metrics,
)
from tilewise._tuning.results import EntryCheck, Evaluation, Result, SizeResult
from tilewise._tuning.space import Constraints, Space, SpaceSection, plain_value
from tilewise._tuning.subjects import Subject, Subjects, first_objective, with_constraints

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from typing_extensions import Unpack

Sizes = Mapping[str, Any] | Iterable[Mapping[str, Any]]

_MOST_SIZES = 1000


def tune(
    subject: Subject,
    space: Space | None = None,
    constraints: Constraints = (),
    **options: Unpack[TuneOptions],
) -> Result:
    """Searches `space` for the configuration of `subject` that measures best.

    The subject is a function, a `Timed` one, a `Kernel`, a list of them, or a `Replay` or the path
    of a T1 file, which have their own spaces. A function takes the parameters as keywords, and
    returns its time in milliseconds or a dict of metrics. An exception from it fails that
    configuration only.

    The space maps each name to a list, a range, a `Real` or a `Permutation`. A constraint is an
    expression such as "block * unroll <= 1024", or a function of some parameters or of a dict.
    """
    return _search(subject, space, constraints, [{}], plain_options(options))[0].result


def tune_sizes(
    subject: Subject,
    space: Space | None = None,
    constraints: Constraints = (),
    *,
    sizes: Sizes,
    most_configurations: int | None = None,
    **options: Unpack[TuneOptions],
) -> list[SizeResult]:
    """Tunes several sizes under one budget, each starting from what the others have shown.

    `sizes` is a dict of lists, for all their combinations, a list of dicts or a pandas DataFrame. A
    T1 file has them as its constants, and a function takes them as keywords. A function that takes
    them and no parameter makes each size's subject, such as its `Kernel`.
    """
    plain = plain_options({**options, "most_configurations": most_configurations})
    return _search(subject, space, constraints, _each_size(sizes), plain)


def check_table(
    path: FilePath,
    subject: Subject,
    space: Space | None = None,
    constraints: Constraints = (),
    *,
    tolerance: float | None = None,
    **options: Unpack[TuneOptions],
) -> list[EntryCheck]:
    """Times this device's entries of a table again, given what `tune_sizes` was given."""
    plain = plain_options(options)
    with Subjects(subject, space, constraints, plain) as subjects, subjects.translating():
        metrics = take_metrics(plain, subjects.space)
        rows = _core.check_table(os.fspath(path), subjects.make, plain, metrics, tolerance)
        return [
            EntryCheck(
                size, subjects.space.as_given(values), then, now, subjects.in_python_terms(fault)
            )
            for size, values, then, now, fault in rows
        ]


def compile_only(
    subject: Kernel | Sequence[Kernel] | FilePath,
    space: Space | None = None,
    constraints: Constraints = (),
    *,
    device: FilePath | None = None,
    **options: Unpack[TuneOptions],
) -> list[Evaluation]:
    """Builds configurations and runs none. For CUDA that needs no GPU, and the metrics are each
    one's registers, shared memory, spills and occupancy on `device`, such as "a100"."""
    if not isinstance(subject, Kernel | list | tuple | str | os.PathLike):
        raise TypeError(
            f"the subject is {subject!r:.60}; expected a Kernel, a list of them or a T1 file"
        )
    plain = plain_options(options)
    with Subjects(subject, space, constraints, plain) as subjects, subjects.translating():
        subjects.warns_unchecked = False
        rows = _core.compile_only(subjects.make({}), os.fspath(device) if device else None, plain)
        return [_evaluation(row, subjects.space, subjects.in_python_terms) for row in rows]


class Tuner:
    """A search that the caller drives, from any threads, with any number of runs in flight."""

    def __init__(
        self, space: Space, constraints: Constraints = (), **options: Unpack[SearchOptions]
    ) -> None:
        plain = plain_options(options)
        if stray := [name for name in plain if name not in SearchOptions.__annotations__]:
            raise TypeError(f"Tuner takes no argument {stray[0]!r}")
        name = plain.pop("name", None) or ""
        if plain.get("store") and not name:
            raise _core.InputError("store= needs name=, which keeps these results from others'")
        self._space = section = SpaceSection(space, constraints, None)
        subject = with_constraints(
            section,
            [],
            lambda functions: _core.Subject.of_function(
                {**section.t1(), "Functions": functions}, {}, name, "", "", []
            ),
        )
        self._objective = first_objective(plain)
        metrics = take_metrics(plain, section)
        self._tuner = _core.Tuner(subject, name, plain, metrics)
        self._lock = threading.Lock()

    def ask(self) -> dict[str, Any] | None:
        """A configuration not given before, or None once the space or a limit is spent."""
        with self._lock:
            configuration = self._tuner.ask()
        return None if configuration is None else self._space.as_given(configuration)

    def tell(self, configuration: Mapping[str, Any], figures: Figures) -> None:
        """Reports the first objective's value, or a dict of metrics."""
        with self._lock:
            self._tuner.tell(dict(configuration), plain_figures(figures, self._objective))

    def tell_failure(self, configuration: Mapping[str, Any], message: str = "") -> None:
        with self._lock:
            self._tuner.tell_failure(dict(configuration), str(message))

    def result(self) -> Result:
        """The search so far."""
        with self._lock:
            return _result(self._tuner.result(), self._space, str)


def _search(
    subject: Subject,
    space: Space | None,
    constraints: Constraints,
    sizes: list[dict[str, Any]],
    options: dict[str, Any],
) -> list[SizeResult]:
    with Subjects(subject, space, constraints, options) as subjects, subjects.translating():
        metrics = take_metrics(options, subjects.space)
        made = subjects.make_each(sizes)
        rows = _core.search(
            made, list(sizes[0]), options, metrics, subjects.timing, subjects.specification
        )
    terms = subjects.space, subjects.in_python_terms
    results = [
        SizeResult(size, _result(fields, *terms), choice and _evaluation(choice, *terms), share)
        for size, (fields, choice, share) in zip(sizes, rows, strict=True)
    ]
    for each in results:
        where = f" at {each.size}" if each.size else ""
        if each.result.best is None and each.result.evaluations:
            first = each.result.evaluations[0]
            ending = f"{first.status}: {first.message}"
            message = f"no configuration worked{where}; the first ended in {ending}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        elif each.result.best and each.choice is None:
            message = f"none of the configurations that were kept works{where}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
    return results


def _each_size(sizes: Sizes) -> list[dict[str, Any]]:
    rows: Iterable[Any] = sizes
    if isinstance(sizes, str | os.PathLike):
        raise TypeError(f"sizes is {sizes!r}; read that table first, as with pandas.read_csv")
    if hasattr(sizes, "columns") and hasattr(sizes, "to_dict"):
        rows = sizes.to_dict("records")
    elif isinstance(sizes, Mapping):
        lists = [
            list(values)
            if isinstance(values, Iterable) and not isinstance(values, str)
            else [values]
            for values in sizes.values()
        ]
        rows = (dict(zip(sizes, values, strict=True)) for values in itertools.product(*lists))
    found: list[dict[str, Any]] = []
    for row in rows:
        if not isinstance(row, Mapping):
            raise TypeError(f"a size is {row!r:.60}; expected a dict such as {{'N': 256}}")
        size = {str(name): plain_value(name, value) for name, value in row.items()}
        if size not in found:
            found.append(size)
        if len(found) > _MOST_SIZES:
            raise _core.InputError(f"there are more than {_MOST_SIZES} sizes; tune fewer")
    if not found:
        raise _core.InputError("sizes is empty; give at least one")
    return found


def _evaluation(fields: Any, space: SpaceSection, translate: Callable[[str], str]) -> Evaluation:
    configuration, status, metrics, message = fields
    if message and status != "compile_error":  # A compiler quotes the user's own code.
        message = translate(message)
    return Evaluation(space.as_given(configuration), status, metrics, message)


def _result(fields: Any, space: SpaceSection, translate: Callable[[str], str]) -> Result:
    best, interval, evaluations, front, gain = fields
    return Result(
        best and _evaluation(best, space, translate),
        interval,
        [_evaluation(each, space, translate) for each in evaluations],
        [_evaluation(each, space, translate) for each in front],
        gain,
    )
