"""Compiles the first of a ranking, and passes over those that turn out not to be usable."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import triton
from triton.backends.nvidia import driver as nvidia
from triton.compiler import CompiledKernel
from triton.runtime import _async_compile, cache

from tilewise.triton._ir import FrontEnd
from tilewise.triton._ranking import Launch, Ranking

# If so many more have spilled badly too, the rest probably would as well.
_SPARE_COMPILES = 2


@contextlib.contextmanager
def warming_up(launch: Callable[[], Launch]) -> Iterator[None]:
    """Meanwhile does what a first compile would wait for, and no configuration changes.

    That is hashing Triton's own files, and in Triton 3.6, compiling the C that launches the kernel.
    Both leave the interpreter free. Whatever fails here will be met again, and reported then.
    """
    with ThreadPoolExecutor(2) as pool:
        with contextlib.suppress(Exception):
            driver = triton.runtime.driver.active
            if isinstance(driver, nvidia.CudaDriver):
                kernel, _, args, kwargs, _ = launch().past_heuristics()
                front_end = FrontEnd.of(kernel, driver.get_current_target().arch)
                pool.submit(cache.triton_key)
                pool.submit(_build_launcher, front_end.signature(args, kwargs))
        yield


def _build_launcher(signature: dict[str, Any]) -> None:
    # A descriptor's form is the compiler's choice.
    if "tensordesc" not in str(signature.values()):
        code = nvidia.make_launcher({}, signature, None)
        paths = nvidia.library_dirs(), nvidia.include_dirs, nvidia.libraries
        nvidia.compile_module_from_src(code, "__triton_launcher", *paths)


def build_leaders(
    ranking: Ranking, compile_at: Callable[[int], Any], count: int
) -> tuple[list[int], dict[int, Exception]]:
    """The places of the `count` best that load, and what went wrong with those passed over.

    `compile_at` compiles a place's kernel, and returns it or Inductor's launcher of it.
    """
    built: set[int] = set()
    failures: dict[int, Exception] = {}
    while True:
        usable = [place for place in ranking.order() if place not in failures]
        missing = [place for place in usable[:count] if place not in built]
        if not missing or len(built) >= count + _SPARE_COMPILES:
            return [place for place in usable if place in built][:count], failures
        for place, kernel in _compile_together(compile_at, missing, failures).items():
            with _noting(failures, place):
                if isinstance(kernel, CompiledKernel):
                    kernel._init_handles()
                # A `jit_cache_hook` may have stopped the compile.
                if getattr(kernel, "n_spills", None) is not None:
                    ranking.correct(place, kernel)
                built.add(place)


def _compile_together(
    compile_at: Callable[[int], Any], places: Sequence[int], failures: dict[int, Exception]
) -> dict[int, Any]:
    started, kernels = {}, {}
    with contextlib.ExitStack() as stack:
        if len(places) > 1 and _async_compile.active_mode.get() is None:
            pool = stack.enter_context(ThreadPoolExecutor(len(places)))
            stack.enter_context(_async_compile.AsyncCompileMode(pool, ignore_errors=True))
        for place in places:
            with _noting(failures, place):
                started[place] = compile_at(place)
        for place, kernel in started.items():
            with _noting(failures, place):
                is_pending = isinstance(kernel, _async_compile.FutureKernel)
                kernels[place] = kernel.result() if is_pending else kernel
    return kernels


@contextlib.contextmanager
def _noting(failures: dict[int, Exception], place: int) -> Iterator[None]:
    # The compiler's passes fail with errors of any kind.
    try:
        yield
    except Exception as error:
        failures[place] = error
