"""Chooses among an autotuner's configurations from the kernel's code, timing none or a few."""

import contextlib
import copy
import dataclasses
import hashlib
import math
import os
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
import triton
from triton.runtime.autotuner import Autotuner

from tilewise import _core
from tilewise.triton._building import build_leaders, warming_up
from tilewise.triton._ranking import Launch, Ranking, judge_for


@dataclasses.dataclass(frozen=True)
class Policy:
    measure: int = 0
    selector: str = "auto"
    device: str | None = None

    @classmethod
    def checked(
        cls,
        measure: int = 0,
        selector: str | os.PathLike[str] = "auto",
        device: str | os.PathLike[str] | None = None,
    ) -> "Policy":
        if isinstance(measure, bool) or not isinstance(measure, int):
            raise TypeError(f"measure is {measure!r}; expected how many configurations to time")
        if measure < 0:
            raise _core.InputError(f"measure is {measure}; expected 0 or more")
        return cls(measure, os.fspath(selector), None if device is None else os.fspath(device))


class Call(NamedTuple):
    """One call of an autotuner. Its keywords include `grid`, and `warmup` if it is a launch."""

    tuner: Autotuner
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    def named(self) -> dict[str, Any]:
        return dict(zip(self.tuner.arg_names, self.args, strict=False)) | dict(self.kwargs)

    def is_warm_up(self) -> bool:
        return bool(self.kwargs.get("warmup", True))

    def key(self) -> tuple[Any, ...]:
        arguments = self.named()
        return (
            *(arguments.get(name) for name in self.tuner.keys),
            *(str(value.dtype) for value in arguments.values() if hasattr(value, "dtype")),
        )

    def pruned(self) -> list[triton.Config]:
        """What the autotuner's own pruning leaves."""
        # That reads the arguments from here. On a copy, they don't outlive the call.
        pruner = copy.copy(self.tuner)
        pruner.nargs = dict(zip(pruner.arg_names, self.args, strict=False))
        pruner.has_own_policy = True
        return list(pruner.prune_configs(dict(self.kwargs)))

    def launch(self, config: triton.Config) -> Launch:
        """It is valid until the next, since a `pre_hook` changes tensor descriptors in place."""
        kwargs = {**self.kwargs, **config.all_kwargs()}
        if config.pre_hook is not None:
            # Other hooks are left out: they may write to tensors, and can't change the code.
            named = self.named() | kwargs
            if any(hasattr(value, "block_shape") for value in named.values()):
                config.pre_hook(named)
        grid = kwargs.pop("grid")
        kwargs.pop("warmup", None)
        # A warm-up may give types for tensors.
        wrap = triton.runtime.MockTensor.wrap_dtype
        args = list(map(wrap, self.args)) if self.is_warm_up() else self.args
        return Launch(self.tuner.fn, grid, args, kwargs, config.kwargs)

    def rank(self, configs: Sequence[triton.Config], policy: Policy) -> Ranking:
        ranking = Ranking(judge_for(policy.device, policy.selector))
        for config in configs:
            ranking.add(self.launch(config))
        ranking.order()
        return ranking

    def compile(self, config: triton.Config) -> Any:
        kernel, grid, args, kwargs, _ = self.launch(config)
        return kernel.run(*args, grid=grid, warmup=True, **kwargs)


class Decision(NamedTuple):
    config: triton.Config
    # Measured if it was timed, and otherwise predicted.
    milliseconds: float
    # The pick's place in the ranking, and lines for people on whatever overruled that.
    ranking: Ranking | None = None
    place: int = 0
    notes: Sequence[tuple[str, str]] = ()

    def explain(self) -> str:
        lines = "".join(f"  {label:<11}{note}\n" for label, note in self.notes)
        if self.ranking is None:
            return f"  {'pick':<11}{self.config}\n{lines}"
        return self.ranking.explain(self.place) + lines


# Each autotuner's latest.
decisions: weakref.WeakKeyDictionary[Autotuner, Decision] = weakref.WeakKeyDictionary()
_warned: weakref.WeakSet[Autotuner] = weakref.WeakSet()


def decide(call: Call, configs: Sequence[triton.Config], policy: Policy) -> Decision | None:
    """None, with a warning the first time, if Triton must tune the kernel itself."""
    is_new = decisions.pop(call.tuner, None) is None
    if len(configs) == 1:
        decision = Decision(configs[0], 0.0, notes=[("selector", "there was no other")])
    elif (kept := _recall(call, configs, policy)) is not None:
        decision = kept
    else:
        with warming_up(lambda: call.launch(configs[0])) if is_new else contextlib.nullcontext():
            try:
                ranking = call.rank(configs, policy)
            # Whatever is in a stranger's kernel or in another Triton, the program has to go on.
            except Exception as error:
                _warn_once(call.tuner, "is left to Triton's own tuning", error)
                return None
            decision = _settle(call, configs, policy, ranking)
    decisions[call.tuner] = decision
    return decision


def _warn_once(tuner: Autotuner, what: str, error: Exception) -> None:
    if tuner not in _warned:
        _warned.add(tuner)
        reason = error if isinstance(error, _core.Error) else repr(error)
        warnings.warn(f"tilewise: {tuner.base_fn.__name__} {what}: {reason}", stacklevel=2)


def _may_time(call: Call, policy: Policy) -> bool:
    is_capturing = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    return policy.measure > 1 and not call.is_warm_up() and not is_capturing


def _settle(
    call: Call, configs: Sequence[triton.Config], policy: Policy, ranking: Ranking
) -> Decision:
    count = policy.measure if _may_time(call, policy) else 1
    leaders, failures = build_leaders(ranking, lambda place: call.compile(configs[place]), count)
    if not leaders:
        raise next(iter(failures.values()))
    notes = [
        ("failed", f"{ranking.name(place)}: {type(error).__name__}")
        for place, error in failures.items()
    ]
    pick = leaders[0]
    if len(leaders) == 1:
        return Decision(configs[pick], ranking.microseconds(pick) / 1e3, ranking, pick, notes)
    times = {place: _time(call, configs[place]) for place in leaders}
    pick = min(leaders, key=times.__getitem__)
    call.tuner.pre_hook(call.named() | configs[pick].all_kwargs(), reset_only=True)
    notes += [("timed", f"{1e3 * ms:.2f} µs: {ranking.name(at)}") for at, ms in times.items()]
    try:
        kept = {str(configs[place]): ms for place, ms in times.items()}
        _core.triton_keep_times(_conditions(call, configs, policy), kept)
    except _core.Error as error:
        _warn_once(call.tuner, "will be timed again in the next process", error)
    return Decision(configs[pick], times[pick], ranking, pick, notes)


def _time(call: Call, config: triton.Config) -> float:
    """As Triton does, with its hooks that restore the arguments."""
    times = call.tuner._bench(*call.args, config=config, **call.kwargs)
    return float(times[0] if isinstance(times, Sequence) else times)


def _conditions(call: Call, configs: Sequence[triton.Config], policy: Policy) -> list[str]:
    function = call.tuner.fn
    while not hasattr(function, "cache_key") and hasattr(function, "fn"):
        function = function.fn
    source = "\n".join([getattr(function, "cache_key", ""), *map(str, configs)])
    return [
        f"{call.tuner.base_fn.__module__}.{call.tuner.base_fn.__qualname__}",
        repr(call.key()),
        judge_for(policy.device, policy.selector).product,
        f"Triton {triton.__version__}",
        f"Triton's timer, on the first {policy.measure} by their code",
        hashlib.sha256(source.encode()).hexdigest()[:32],
    ]


def _recall(call: Call, configs: Sequence[triton.Config], policy: Policy) -> Decision | None:
    if policy.measure < 2:
        return None
    try:
        kept = _core.triton_kept_times(_conditions(call, configs, policy))
    except _core.Error:
        # Keeping the new times will fail too, and say why.
        return None
    best = min(configs, key=lambda config: kept.get(str(config), math.inf))
    milliseconds = kept.get(str(best), math.inf)
    if math.isinf(milliseconds):
        return None
    note = f"the store has it at {1e3 * milliseconds:.2f} µs, the fastest of {len(kept)} timed"
    return Decision(best, milliseconds, notes=[("selector", note)])
