"""Stand-ins for Triton's autotuner and for its `perf_model`."""

import contextlib
import copy
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import triton
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources, PTXASError

from tilewise._core import InputError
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
    **named_options: Any,
) -> Callable[[Any], Autotuner]:
    """`triton.autotune` for a GEMM-like kernel. It compiles one of `configs`, and times none.

    `names` says which arguments are the sizes and the blocks, where theirs aren't the usual ones.
    `selector` is "auto", "analytical", or a file from `tilewise train`. Triton's other options are
    taken, and those about timing have no effect.
    """
    check_names(names or {})

    def decorate(kernel: Any) -> Autotuner:
        for name in key:
            # Triton 3.6 ignores such a name, and keeps its first choice for every value of it.
            if name not in kernel.arg_names:
                raise InputError(
                    f"key has {name!r}, but the kernel's arguments are "
                    f"{', '.join(kernel.arg_names)}"
                )
        tuner = triton.autotune(list(configs), list(key), *options, **named_options)(kernel)
        return _Picker(tuner, names or {}, os.fspath(selector))

    return decorate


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


class _Picker(Autotuner):
    """Has all of an Autotuner's attributes, such as `best_config`, `cache` and `warmup`."""

    def __init__(self, tuner: Autotuner, names: Names, selector: str) -> None:
        self.__dict__.update(vars(tuner))
        self._names = names
        self._selector = selector

    def run(self, *args: Any, **kwargs: Any) -> Any:
        arguments = dict(zip(self.arg_names, args, strict=False)) | kwargs
        key = (
            *(arguments.get(name) for name in self.keys),
            *(str(value.dtype) for value in arguments.values() if hasattr(value, "dtype")),
        )
        if key in self.cache:
            return self._launch(self.cache[key], args, kwargs)
        *leaders, last = self._ranked(args, kwargs)
        for config in leaders:
            with contextlib.suppress(*_UNBUILDABLE):
                return self._adopt(key, config, args, kwargs)
        return self._adopt(key, last, args, kwargs)

    def warmup(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Compiles the pick alone."""
        return [self.fn.warmup(*args, **kwargs, **self._ranked(args, kwargs)[0].all_kwargs())]

    def _ranked(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[triton.Config]:
        """All the configurations. Those that the model can't judge come last, in their order."""
        named = dict(zip(self.arg_names, args, strict=False))
        # Triton's pruning reads the arguments from here. On a copy, they don't outlive the call.
        pruner = copy.copy(self)
        pruner.nargs = named
        configs = list(pruner.prune_configs(kwargs))
        if len(configs) == 1:
            return configs
        judged = [config for config in configs if _is_modelled(config.all_kwargs())] or configs
        # Keywords go in the kernel's order, which says which tensors are A and B.
        named |= {name: kwargs[name] for name in self.arg_names if name in kwargs}
        readings = [Reading(named | config.all_kwargs(), self._names) for config in judged]
        gemm = {**readings[0].gemm(), "selector": self._selector}
        picks = rank(gemm, [reading.candidate() for reading in readings])
        ranked = [judged[pick.place] for pick in picks]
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
