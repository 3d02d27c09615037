"""How the corpus declares its kernels, and how their launches are caught."""

import contextlib
import importlib.util
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
import triton
from triton.runtime.autotuner import Autotuner

from tilewise.triton._choosing import Call

_MOST_CONFIGS = 24

Driver = Callable[..., object]


class Case(NamedTuple):
    """A function that makes tensors of some sizes on the default device, and launches kernels."""

    name: str
    run: Driver
    sizes: Sequence[tuple[int, ...]]
    # From a kernel's name to that of its near twins, which are left out of training with it.
    twins: Callable[[str], str]
    package: str | None

    def is_available(self) -> bool:
        return self.package is None or importlib.util.find_spec(self.package) is not None


CASES: list[Case] = []


def case(
    twins: str | Callable[[str], str], *sizes: tuple[int, ...], package: str | None = None
) -> Callable[[Driver], Driver]:
    def add(run: Driver) -> Driver:
        named = (lambda _: twins) if isinstance(twins, str) else twins
        CASES.append(Case(run.__name__, run, sizes, named, package))
        return run

    return add


def tuned(
    warps: Sequence[int] = (1, 2, 4, 8, 16), stages: Sequence[int] = (3,), **values: Sequence[int]
) -> Callable[[Any], Any]:
    """`triton.jit` under an autotuner, with a fixed random sample of the combinations."""

    def decorate(function: Any) -> Any:
        combinations = list(itertools.product(warps, stages, *values.values()))
        random.Random(function.__name__).shuffle(combinations)
        configs = [
            triton.Config(dict(zip(values, rest, strict=True)), num_warps=count, num_stages=depth)
            for count, depth, *rest in combinations[:_MOST_CONFIGS]
        ]
        return triton.autotune(configs, [])(triton.jit(function))

    return decorate


def tiles(*axes: int | tuple[int, str]) -> Callable[[dict[str, Any]], tuple[int, ...]]:
    """A grid. Each axis is a count, or a size and the name of the block that divides it."""
    return lambda meta: tuple(
        axis if isinstance(axis, int) else triton.cdiv(axis[0], meta[axis[1]]) for axis in axes
    )


def half(*shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=torch.bfloat16)


def single(*shape: int) -> torch.Tensor:
    return torch.rand(shape, dtype=torch.float32)


def indices(limit: int, *shape: int) -> torch.Tensor:
    return torch.randint(limit, shape, dtype=torch.int32)


@contextlib.contextmanager
def intercepted(handle: Callable[[Call], Any]) -> Iterator[None]:
    """Gives each call of an autotuner to `handle`, which may launch the kernel or not."""
    original = Autotuner.run
    Autotuner.run = lambda tuner, *args, **kwargs: handle(Call(tuner, args, kwargs))
    try:
        yield
    finally:
        Autotuner.run = original
