"""Stand-ins for Triton's autotuner and for its `perf_model`."""

import contextlib
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import triton
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources, PTXASError

from tilewise._core import InputError, TritonJudge
from tilewise.triton._choosing import Call, Policy, decide
from tilewise.triton._family import rank
from tilewise.triton._reading import Names, Reading, check_names

# Triton's autotuner also passes over a configuration that fails in these ways.
_UNBUILDABLE = (OutOfResources, CompileTimeAssertionFailure, PTXASError)


def autotune(
    configs: Sequence[triton.Config],
    key: Sequence[str],
    *options: Any,
    names: Names | None = None,
    selector: str | os.PathLike[str] = "auto",
    by_code: bool = False,
    measure: int = 0,
    **named_options: Any,
) -> Callable[[Any], Autotuner]:
    """`triton.autotune` for any kernel. It compiles one of `configs`, and times none.

    A GEMM whose sizes and blocks have the usual names, or those in `names`, is ranked as a GEMM.
    Any other kernel is ranked by its code, and so is a GEMM with `by_code` or `measure`. With
    `measure` above 1, so many are timed. `selector` is "auto", "analytical", or a file from
    `tilewise train`. Triton's other options are taken, and those about timing apply only to that.
    """
    check_names(names or {})
    policy = Policy.checked(measure, selector)
    by_code = by_code or measure > 1
    if names and by_code:
        raise InputError("a kernel that is ranked by its code or timed takes no names; drop them")

    def decorate(kernel: Any) -> Autotuner:
        for name in key:
            # Triton 3.6 ignores such a name, and keeps its first choice for every value of it.
            if name not in kernel.arg_names:
                raise InputError(
                    f"key has {name!r}, but the kernel's arguments are "
                    f"{', '.join(kernel.arg_names)}"
                )
        tuner = triton.autotune(list(configs), list(key), *options, **named_options)(kernel)
        return Picker(tuner, None if by_code else names or {}, policy)

    return decorate


def helion_autotuner(
    *, measure: int = 30, selector: str | os.PathLike[str] = "auto"
) -> Callable[..., Any]:
    """An `autotuner_fn` for `helion.kernel`, which times `measure` configurations, or none."""
    policy = Policy.checked(measure, selector)
    TritonJudge("h100", policy.selector)

    def search(kernel: Any, args: Sequence[Any], **_: Any) -> Any:
        from tilewise.triton._helion import RankedSearch

        return RankedSearch(kernel, args, policy)

    return search


def perf_model(names: Names | None = None, /, **arguments: Any) -> float:
    """The analytical model's milliseconds, for `prune_configs_by={"perf_model": ..., "top_k": 4}`.

    It is infinite for a configuration that can't run. Give `names` with `functools.partial`.
    """
    check_names(names or {})
    reading = Reading(arguments, names or {})
    picks = rank({**reading.gemm(), "selector": "analytical"}, [reading.candidate()])
    return 1e-3 * picks[0].predicted_us if picks and _is_modelled(arguments) else math.inf


def _is_modelled(arguments: Mapping[str, Any]) -> bool:
    return bool(arguments.get("num_ctas", 1) == 1)


class Picker(Autotuner):
    """Has all of an Autotuner's attributes, such as `best_config`, `cache` and `warmup`."""

    has_own_policy = True

    def __init__(self, tuner: Autotuner, names: Names | None, policy: Policy) -> None:
        """Without `names`, the kernel is never taken for a GEMM."""
        self.__dict__.update(vars(tuner))
        self._names = names
        self.policy = policy
        # Triton's autotuner, for the keys that we can't choose for.
        self._tuner = tuner
        tuner.cache, tuner.has_own_policy = {}, True

    def run(self, *args: Any, **kwargs: Any) -> Any:
        call = Call(self, args, kwargs)
        key = call.key()
        if key in self.cache:
            return self._launch(self.cache[key], args, kwargs)
        ranked = self._ranked(call)
        if not ranked:
            result = self._tuner.run(*args, **kwargs)
            self.best_config = self.cache[key] = self._tuner.best_config
            return result
        for config in ranked[:-1]:
            with contextlib.suppress(*_UNBUILDABLE):
                return self._adopt(key, config, args, kwargs)
        return self._adopt(key, ranked[-1], args, kwargs)

    def warmup(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Compiles the pick alone."""
        ranked = self._ranked(Call(self, args, kwargs))
        if not ranked:
            return list(self._tuner.warmup(*args, **kwargs))
        return [self.fn.warmup(*args, **kwargs, **ranked[0].all_kwargs())]

    def _ranked(self, call: Call) -> list[triton.Config]:
        """The configurations to try in turn. None of them, if Triton must tune."""
        configs = call.pruned()
        if len(configs) == 1:
            return configs
        if by_names := self.rank_gemm(call, configs):
            return by_names
        # A bad selector is the caller's mistake, and no reason to fall back.
        if self.policy.selector != "auto":
            TritonJudge("h100", self.policy.selector)
        # Triton's timing reads the arguments from here.
        self.nargs: dict[str, Any] | None = dict(zip(self.arg_names, call.args, strict=False))
        try:
            decision = decide(call, configs, self.policy)
        finally:
            self.nargs = None
        return [] if decision is None else [decision.config]

    def rank_gemm(self, call: Call, configs: list[triton.Config]) -> list[triton.Config] | None:
        """If it is a GEMM: all of them. Those that the model can't judge come last, in order."""
        if self._names is None:
            return None
        judged = [config for config in configs if _is_modelled(config.all_kwargs())] or configs
        # Keywords go in the kernel's order, which says which tensors are A and B.
        named = dict(zip(self.arg_names, call.args, strict=False))
        named |= {name: call.kwargs[name] for name in self.arg_names if name in call.kwargs}
        readings = [Reading(named | config.all_kwargs(), self._names) for config in judged]
        try:
            gemm = {**readings[0].gemm(), "selector": self.policy.selector}
            candidates = [reading.candidate() for reading in readings]
        except InputError:
            if self._names:
                raise
            return None
        ranked = [judged[pick.place] for pick in rank(gemm, candidates)]
        taken = {id(config) for config in ranked}
        return ranked + [config for config in configs if id(config) not in taken]

    def _adopt(
        self,
        key: tuple[Any, ...],
        config: triton.Config,
        args: Sequence[Any],
        kwargs: dict[str, Any],
    ) -> Any:
        result = self._launch(config, args, kwargs)
        self.cache[key] = config
        if triton.knobs.autotuning.print:
            print(f"Tilewise picked for {self.base_fn.__name__}, with key {key}: {config}")
        return result

    def _launch(self, config: triton.Config, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        self.best_config = config
        settings = config.all_kwargs()
        if config.pre_hook is not None:
            config.pre_hook(dict(zip(self.arg_names, args, strict=False)) | kwargs | settings)
        return self.fn.run(*args, **kwargs, **settings)
