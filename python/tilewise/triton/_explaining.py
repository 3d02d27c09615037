"""Says what bounds a kernel, and why its configuration won."""

from typing import Any

from triton.runtime.autotuner import Autotuner, Heuristics

from tilewise._core import InputError
from tilewise.triton._autotune import Picker
from tilewise.triton._choosing import Call, Decision, Policy, decisions
from tilewise.triton._ranking import Launch


def explain(
    kernel: Any = None, grid: Any = None, /, *args: Any, device: str | None = None, **kwargs: Any
) -> str:
    """For people: what bounds an autotuned kernel, and why the pick beats the runners-up.

    With a grid and arguments, it ranks `kernel[grid](*args, **kwargs)` without compiling or running
    it, so it needs no GPU. With a kernel alone it explains the latest pick, and with nothing, the
    latest of every kernel.
    """
    if kernel is None:
        return "\n".join(_titled(tuner, decision) for tuner, decision in list(decisions.items()))
    tuner = kernel
    while isinstance(tuner, Heuristics):
        tuner = tuner.fn
    if not isinstance(tuner, Autotuner):
        raise InputError(f"{tuner!r} has no configurations; expected a kernel under an autotuner")
    if grid is not None:
        kwargs = dict(Launch(kernel, grid, args, kwargs, {}).past_heuristics().kwargs)
        return _titled(tuner, _foreseen(Call(tuner, args, kwargs | {"grid": grid}), device))
    if tuner not in decisions:
        raise InputError(
            f"nothing has been picked from the code of {tuner.base_fn.__name__}; "
            "give a grid and arguments too"
        )
    return _titled(tuner, decisions[tuner])


def _titled(tuner: Autotuner, decision: Decision) -> str:
    return f"{tuner.base_fn.__name__}\n{decision.explain()}"


def _foreseen(call: Call, device: str | None) -> Decision:
    configs, tuner = call.pruned(), call.tuner
    by_names = tuner.rank_gemm(call, configs) if isinstance(tuner, Picker) else None
    selector = tuner.policy.selector if isinstance(tuner, Picker) else "auto"
    ranking = call.rank(configs, Policy.checked(0, "auto" if by_names else selector, device))
    order = ranking.order()
    place, notes = order[0], []
    if by_names and configs.index(by_names[0]) in order:
        place = configs.index(by_names[0])
        notes = [("overruled", "the GEMM selector picks, since it knows the arguments' names")]
    return Decision(configs[place], ranking.microseconds(place) / 1e3, ranking, place, notes)
