"""How the corpus declares its kernels, and how their launches are caught."""

import contextlib
import importlib.util
import itertools
import random
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from unittest import mock

import torch
import triton
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from tilewise.triton._choosing import Call
from tilewise.triton._ir import FrontEnd
from tilewise.triton._ranking import Launch

_MOST_CONFIGS = 30
# Nothing is trained or fitted on these.
_VALIDATION_PACKAGES = ("mamba_ssm", "liger_kernel")

Driver = Callable[..., object]
Sizes = tuple[int, ...]


class Case(NamedTuple):
    """A function that makes tensors of some sizes on the default device, and launches kernels."""

    name: str
    run: Driver
    sizes: Sequence[Sizes]
    # From a kernel's name to that of its near twins, which are left out of training with it.
    twins: Callable[[str], str]
    package: str | None

    def problem(self, sizes: Sizes) -> str:
        return f"{self.name}-{'x'.join(map(str, sizes))}"

    def is_for_validation(self) -> bool:
        return self.package in _VALIDATION_PACKAGES

    def is_available(self) -> bool:
        return self.package is None or importlib.util.find_spec(self.package) is not None


CASES: list[Case] = []


def case(
    twins: str | Callable[[str], str], *sizes: Sizes, package: str | None = None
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


def lengths(values: Sequence[int]) -> torch.Tensor:
    """Integers that steer loops. They have their values even where other tensors have none."""
    device = torch.get_default_device()
    return torch.tensor(values, dtype=torch.int32, device="cpu" if device.type == "meta" else None)


def configs_of(call: Call) -> dict[str, triton.Config]:
    """Those that its pruning leaves, or a fixed random sample of them, each under a name."""
    configs, kernel = call.pruned(), call.tuner.base_fn.__name__
    places = random.Random(kernel).sample(range(len(configs)), min(len(configs), _MOST_CONFIGS))
    chosen = (configs[place] for place in sorted(places))
    return {f"{kernel} {config} {_digest(call.launch(config))}": config for config in chosen}


def _digest(launch: Launch) -> str:
    """So that a time is never joined to the counts of a rehearsal that went another way."""
    kernel, grid, args, kwargs, _ = launch.past_heuristics()
    arguments, specialization, _ = FrontEnd.of(kernel, 90).bind(*args, **kwargs)
    sizes = tuple(grid(arguments) if callable(grid) else grid)
    return f"{zlib.crc32(repr((specialization, sizes)).encode()):08x}"


@contextlib.contextmanager
def intercepted(handle: Callable[[Call], Any]) -> Iterator[None]:
    """Gives each call of an autotuner to `handle`, which may launch the kernel or not."""

    def run(tuner: Autotuner, *args: Any, **kwargs: Any) -> None:
        tuner.best_config = tuner.configs[0]
        handle(Call(tuner, args, kwargs))

    # A backward pass then has this thread's allocator for descriptors.
    with mock.patch.object(Autotuner, "run", run), torch.autograd.set_multithreading_enabled(False):
        yield


@contextlib.contextmanager
def _pretending() -> Iterator[None]:
    """Libraries ask which GPU a tensor is on, and choose their block sizes by the answer."""
    first, properties = torch.device("meta", 0), torch.cuda.get_device_properties
    device = property(lambda tensor: first if tensor.is_meta else torch.device("cpu"))
    with (
        torch.device("meta"),
        mock.patch.object(torch.Tensor, "device", device),
        mock.patch.object(torch.Tensor, "is_cuda", property(lambda tensor: tensor.is_meta)),
        mock.patch.object(torch.cuda, "device", contextlib.nullcontext),
        mock.patch.object(torch.cuda, "get_device_properties", lambda *_, **__: properties(0)),
    ):
        yield


def rehearse(case: Case, sizes: Sizes) -> tuple[list[Call], list[Launch]]:
    """On tensors that have no memory: the calls of autotuners, and other kernels' launches."""
    calls: list[Call] = []
    others: list[Launch] = []

    def note(kernel: JITFunction, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
        others.append(Launch(kernel, grid, args, kwargs, {}))

    with _pretending(), intercepted(calls.append), mock.patch.object(JITFunction, "run", note):
        case.run(*sizes)
    return calls, others
