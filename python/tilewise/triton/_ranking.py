"""Ranks the ways to launch a kernel, by what its code would make the hardware do."""

import contextlib
import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import triton
from triton.runtime.autotuner import Heuristics

from tilewise import _core
from tilewise.triton._ir import (
    FrontEnd,
    RefusedError,
    UnreadableError,
    contents_of,
    number_of,
    parameters,
)


class Launch(NamedTuple):
    """`kernel[grid](*args, **kwargs)`, with one configuration's values among the keywords."""

    kernel: Any
    grid: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    # The configuration's own values, such as its block sizes.
    settings: Mapping[str, Any]

    def name(self) -> str:
        options = {"num_ctas": 1, "maxnreg": None, "num_warps": None, "num_stages": None}
        shown = {
            name: self.kwargs[name]
            for name, usual in options.items()
            if self.kwargs.get(name, usual) != usual
        }
        return ", ".join(f"{name}={value}" for name, value in {**self.settings, **shown}.items())

    def past_heuristics(self) -> "Launch":
        kernel, kwargs = self.kernel, dict(self.kwargs)
        while isinstance(kernel, Heuristics):
            named = dict(zip(kernel.arg_names, self.args, strict=False), grid=self.grid)
            for name, heuristic in kernel.values.items():
                kwargs[name] = heuristic(named | kwargs)
            kernel = kernel.fn
        return self._replace(kernel=kernel, kwargs=kwargs)


def judge_for(device: str | None, selector: str) -> _core.TritonJudge:
    """By default for this thread's GPU, or without one for an H100."""
    ordinal = None
    if device is None:
        # Triton raises this if it finds no GPU.
        with contextlib.suppress(RuntimeError):
            driver = triton.runtime.driver.active
            ordinal = driver.get_current_device()
        if ordinal is not None and (backend := driver.get_current_target().backend) != "cuda":
            raise UnreadableError(
                f"Tilewise knows NVIDIA's GPUs, but Triton's backend is {backend}"
            )
    return _judge(device, selector, ordinal)


@functools.cache
def _judge(device: str | None, selector: str, _ordinal: int | None) -> _core.TritonJudge:
    return _core.TritonJudge(device, selector)


class Ranking:
    """Holds no tensors once it has an order. A place is a launch's number among those added."""

    def __init__(self, judge: _core.TritonJudge) -> None:
        self._judge = judge
        self._names: list[str] = []
        # Those that Triton's front end takes, and each one's place.
        self._candidates: list[tuple[_core.TritonTrace, list[int], int, int, int, int]] = []
        self._places: list[int] = []
        self._first_error = ""
        self._traces: dict[tuple[Any, ...], _core.TritonTrace] = {}
        self._contents: dict[int, Any] = {}

    def add(self, given: Launch) -> None:
        """If it raises an error, the launch has no place."""
        launch = given.past_heuristics()
        try:
            trace = self._trace(launch)
        except RefusedError as error:
            self._first_error = self._first_error or str(error)
            self._names.append(given.name())
            return
        options = launch.kwargs
        sizes = [value for value in launch.settings.values() if type(value) is int]
        self._places.append(len(self._names))
        self._names.append(given.name())
        self._candidates.append(
            (
                trace,
                [max(0, min(size, 1 << 30)) for size in sizes],
                options.get("num_warps") or 4,
                max(1, options.get("num_stages", 3)),
                options.get("num_ctas") or 1,
                options.get("maxnreg") or 255,
            )
        )

    def __len__(self) -> int:
        return len(self._candidates)

    def _trace(self, launch: Launch) -> _core.TritonTrace:
        front_end = FrontEnd.of(launch.kernel, self._judge.compute_capability)
        arguments, specialization, _ = front_end.bind(*launch.args, **launch.kwargs)
        code = front_end.code(arguments, specialization)
        given = launch.grid(arguments) if callable(launch.grid) else launch.grid
        grid = (*map(operator.index, given), 1, 1)[:3]
        values = list(parameters(arguments.values(), [kind for kind, _ in specialization]))
        numbers = list(map(number_of, values))
        key = (code, grid, *numbers)
        if key not in self._traces:
            contents = {}
            for place in code.steering_parameters:
                tensor = values[place]
                # The tensor is kept too, so that no other can take its id.
                if id(tensor) not in self._contents:
                    self._contents[id(tensor)] = tensor, contents_of(tensor)
                if (integers := self._contents[id(tensor)][1]) is not None:
                    contents[place] = integers
            self._traces[key] = code.trace(grid, numbers, contents)
        return self._traces[key]

    @functools.cached_property
    def _choice(self) -> _core.TritonChoice:
        if not self._candidates:
            raise UnreadableError(f"Triton refuses every configuration: {self._first_error}")
        self._contents.clear()
        return self._judge.choose(self._candidates)

    def order(self) -> list[int]:
        """Best first, without those that Triton's front end refuses."""
        return [self._places[index] for index in self._choice.order()]

    def microseconds(self, place: int) -> float:
        return self._choice.microseconds(self._places.index(place))

    def seems_to_fit(self, place: int) -> bool:
        return self._choice.seems_to_fit(self._places.index(place))

    def counts(self, place: int) -> dict[str, float]:
        return self._choice.counts(self._places.index(place))

    def correct(self, place: int, compiled: Any) -> None:
        """Takes a loaded kernel's real registers, which may change the order."""
        self._choice.correct(self._places.index(place), compiled.n_regs, compiled.n_spills)

    def name(self, place: int) -> str:
        return self._names[place]

    def explain(self, pick: int) -> str:
        names = [self._names[place] for place in self._places]
        return self._choice.explain(self._places.index(pick), names)

    def table_rows(self, kernel: str, twins: str, problem: str) -> dict[int, str]:
        """For each place, its row in a table of timings, without the time."""
        rows = self._choice.table_rows(kernel, twins, problem)
        return dict(zip(self._places, rows, strict=True))
