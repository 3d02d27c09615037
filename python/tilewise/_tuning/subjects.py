"""Turns whatever is to be tuned into the library's subjects, and owns what they need meanwhile."""

from __future__ import annotations

import contextlib
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilewise import _core
from tilewise._tuning import signatures
from tilewise._tuning.functions import Figures, GpuMeasure, SelfTimedMeasure, Timed, check_timing
from tilewise._tuning.isolation import Measure, Worker
from tilewise._tuning.kernel import Kernel
from tilewise._tuning.kernel_file import KernelFile
from tilewise._tuning.space import Constraints, Space, SpaceSection, UnforeseenKeyError


@dataclass(frozen=True)
class Replay:
    """A file of earlier results for `tune` to search, in place of running anything.

    With `forecast`, a search of several sizes of a built-in family's kernels starts from that
    family's analytical model.
    """

    path: str | os.PathLike[str]
    forecast: bool = False


Subject = Callable[..., Any] | Timed | Kernel | Sequence[Kernel] | Replay | str | os.PathLike[str]

_FOR_WORKERS_ONLY = ("gpu", "platform", "jobs", "ray", "build_timeout", "keep_spills")


def first_objective(options: Mapping[str, Any]) -> str:
    """What a function's lone figure is. An objective that is worked out can't be that."""
    objectives = options.get("objectives") or ["time"]
    first: str = objectives if isinstance(objectives, str) else objectives[0]
    name = first.removeprefix("min:").removeprefix("max:")
    return "time" if name in (options.get("metrics") or ()) else name


def with_constraints(
    space: SpaceSection, sizes: Sequence[str], make: Callable[[list[Any]], _core.Subject]
) -> _core.Subject:
    """`make` takes the constraints that are functions."""
    if space.functions:
        # Only where all is counted has each function been seen to read no other key.
        with contextlib.suppress(UnforeseenKeyError):
            if (subject := make(space.conditions(sizes, guess_keys=True))).is_counted():
                return subject
    return make(space.conditions(sizes, guess_keys=False))


class Subjects(contextlib.ExitStack):
    """Takes from `options` those that say how to measure, and leaves the search's own."""

    def __init__(
        self,
        subject: Subject,
        space: Space | None,
        constraints: Constraints,
        options: dict[str, Any],
    ) -> None:
        super().__init__()
        self._subject = subject
        self._options = options
        self._objective = first_objective(options)
        self._name = options.pop("name", None) or ""
        self._device = {key: options.pop(key, None) for key in ("gpu", "platform")}
        given = {key: options.pop(key, None) for key in ("cache", "repeats")}
        check_timing(**given)
        self.timing = {key: value for key, value in given.items() if value is not None}
        default = options.pop("default", None)
        self.has_own_space = isinstance(subject, Replay | str | os.PathLike)
        self.specification = os.fspath(subject) if isinstance(subject, str | os.PathLike) else ""
        if self.has_own_space and (space is not None or constraints or default):
            self._refuse(subject)
        self.space = SpaceSection({} if self.has_own_space else space, constraints, default)
        self._files: list[KernelFile] = []
        self._workers: dict[int, list[Worker]] = {}
        self._timers: dict[str, _core.CallTimer] = {}
        self._worker_count = options.get("workers")
        self.warns_unchecked = True

    def make_each(self, sizes: list[dict[str, Any]]) -> list[_core.Subject]:
        if isinstance(self._subject, Replay):
            path = os.fspath(self._subject.path)
            return _core.Subject.of_replay(path, sizes, bool(self._subject.forecast))
        return [self.make(size) for size in sizes]

    def make(self, size: dict[str, Any], timing: Mapping[str, Any] | None = None) -> _core.Subject:
        """`timing` is a table's, which counts where the options are silent."""
        timing = {**(timing or {}), **self.timing}
        subject: Any = self._subject
        if isinstance(subject, Replay):
            return self.make_each([size])[0]
        if self.has_own_space:
            settings = {**self._settings(timing), "is_checked": not self.warns_unchecked}
            self.warns_unchecked = False
            return _core.Subject.of_file(self.specification, size, settings, [], None)
        if size and self._is_factory(subject):
            subject = subject(**signatures.wanted(subject, size))
        if isinstance(subject, Timed) or callable(subject):
            return self._of_function(subject, size, timing)
        kernels = list(subject) if isinstance(subject, list | tuple) else [subject]
        if not kernels or not all(isinstance(kernel, Kernel) for kernel in kernels):
            self._refuse(subject)
        return self._of_kernels(kernels, size, timing)

    def in_python_terms(self, message: str) -> str:
        for file in self._files:
            if str(file.path.parent) in message or file is self._files[-1]:
                return file.in_python_terms(message)
        return message

    @contextlib.contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except _core.Error as error:
            error.args = (self.in_python_terms(str(error)),)
            raise

    @staticmethod
    def _refuse(subject: object) -> None:
        raise TypeError(
            f"the subject is {subject!r:.60}; expected a function, a tilewise.Timed, a "
            "tilewise.Kernel or a list of them with a space, or a T1 file's path without one"
        )

    def _is_factory(self, subject: object) -> bool:
        """A function that takes no parameter can't measure a configuration."""
        return callable(subject) and not signatures.wanted(subject, dict.fromkeys(self.space.names))

    def _settings(self, timing: Mapping[str, Any]) -> dict[str, Any]:
        cold = timing["cache"] == "cold" if "cache" in timing else None
        return {**self._device, "cold": cold, "repeats": timing.get("repeats")}

    def _of_kernels(
        self, kernels: list[Kernel], size: dict[str, Any], timing: Mapping[str, Any]
    ) -> _core.Subject:
        if self._options.get("ray"):
            raise _core.InputError(
                "a Kernel's arrays are on this machine alone; give ray= a T1 file"
            )
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tilewise-"))).resolve()
        # Workers take a GPU each, unless the file names one.
        file = KernelFile(
            kernels, self.space, size, folder, names_gpu=self._worker_count in (None, 1)
        )
        self._files.append(file)
        if not file.is_checked and self.warns_unchecked:
            self.warns_unchecked = False
            warnings.warn(
                f"{kernels[-1].name} has no expected=, reference= or verify=, so a wrong answer "
                "can win",
                RuntimeWarning,
                stacklevel=5,
            )
        settings = {**self._settings(timing), "is_checked": True}
        verify = file.verify if any(kernel.verify for kernel in kernels) else None
        return with_constraints(
            self.space,
            list(size),
            lambda conditions: _core.Subject.of_file(
                str(file.path), size, settings, conditions, verify
            ),
        )

    def _of_function(
        self,
        subject: Timed | Callable[..., Figures],
        size: dict[str, Any],
        timing: Mapping[str, Any],
    ) -> _core.Subject:
        self._check_function_options(subject, timing)
        measure: Measure
        if isinstance(subject, Timed):
            function: Callable[..., Any] = subject.function
            measure = GpuMeasure(subject, timing.get("cache"), timing.get("repeats"), self._timers)
        else:
            function = subject
            measure = SelfTimedMeasure(subject, self._objective, timing.get("repeats"))
        # What a factory has made is for this size already.
        takes_size = subject is self._subject or not signatures.takes_any_keyword(function)
        extra = signatures.wanted(function, size) if takes_size else {}
        if size and not extra and subject is self._subject:
            warnings.warn(
                f"{signatures.name_of(function)} takes none of the sizes ({', '.join(size)}), so "
                "it measures the same work at each",
                RuntimeWarning,
                stacklevel=5,
            )

        def lane(worker: Worker | None) -> Callable[..., Any]:
            def run(configuration: dict[str, Any], cutoff: float | None, is_cancelled: Any) -> Any:
                keywords = {**self.space.as_given(configuration), **extra}
                return (
                    worker(keywords, cutoff, is_cancelled) if worker else measure(keywords, cutoff)
                )

            return run

        workers = self._workers_for(subject, measure)
        device = workers[0].device() if workers else measure.device()
        lanes = [lane(worker) for worker in workers] or [lane(None)]
        return with_constraints(
            self.space,
            list(size),
            lambda conditions: _core.Subject.of_function(
                {**self.space.t1(), "Functions": conditions},
                size,
                self._name,
                device,
                measure.method(),
                lanes,
            ),
        )

    def _check_function_options(self, subject: object, timing: Mapping[str, Any]) -> None:
        if self._options.get("store") and not self._name:
            raise _core.InputError("store= needs name=, which keeps these results from others'")
        given = {**self._options, **self._device}
        stray = [name for name in _FOR_WORKERS_ONLY if given.get(name) is not None]
        if "cache" in timing and not isinstance(subject, Timed):
            stray.append("cache")
        if stray:
            raise _core.InputError(
                f"{stray[0]}= is for kernels, and means nothing for this function"
            )
        count = self._worker_count
        if count is not None and not (isinstance(count, int) and 1 <= count <= 1024):
            raise _core.InputError(f"workers is {count!r}; expected a count from 1 to 1024")
        if isinstance(subject, Timed) and (count or 1) > 1:
            raise _core.InputError(
                "workers on one GPU would spoil each other's times; give workers=1"
            )

    def _workers_for(self, subject: object, measure: Measure) -> list[Worker]:
        timeout = self._options.get("timeout")
        if timeout is None and self._worker_count is None:
            return []
        if id(subject) not in self._workers or subject is not self._subject:
            self._workers[id(subject)] = [
                Worker(measure, timeout) for _ in range(self._worker_count or 1)
            ]
            for worker in self._workers[id(subject)]:
                self.callback(worker.close)
        return self._workers[id(subject)]
