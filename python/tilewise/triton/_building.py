"""Compiles the first of a ranking, and passes over those that turn out not to be usable."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from triton.compiler import CompiledKernel
from triton.runtime import _async_compile

from tilewise.triton._ranking import Ranking

# If so many more have spilled badly too, the rest probably would as well.
_SPARE_COMPILES = 2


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
