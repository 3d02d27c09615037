"""Makes every Triton autotuner in the process choose from its kernel's code.

An autotuner prunes its configurations, times those that are left, and remembers the best. Here the
pruning leaves one, and the timing of that one runs nothing. So a subclass's own `run` still works,
and a repeated call costs what it always did.
"""

from __future__ import annotations

import os
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import triton
from triton.runtime.autotuner import Autotuner

from tilewise import _core
from tilewise.triton._choosing import Call, Decision, Policy, decide
from tilewise.triton._ir import UnreadableError, check_version

_lock = threading.Lock()
# The last one's policy holds.
_installations: list[Installation] = []
_originals: dict[str, Callable[..., Any]] = {}
# The keys that each autotuner had before we first chose for it.
_own_keys: weakref.WeakKeyDictionary[Autotuner, set[Any]] = weakref.WeakKeyDictionary()
_untimed: weakref.WeakKeyDictionary[Autotuner, Decision] = weakref.WeakKeyDictionary()


class Installation:
    """What `install` returns. As a context manager, it removes itself at the end."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._unhook: Callable[[], None] = lambda: None

    def remove(self) -> None:
        """Once any other installation is removed too, Triton forgets our picks and tunes again."""
        with _lock:
            if self not in _installations:
                return
            _installations.remove(self)
            self._unhook()
            if not _installations:
                _restore()

    def __enter__(self) -> Installation:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def install(
    *,
    measure: int = 0,
    selector: str | os.PathLike[str] = "auto",
    device: str | os.PathLike[str] | None = None,
    inductor: bool = False,
) -> Installation:
    """Makes every `triton.autotune` choose from its kernel's code, in place of timing them all.

    With `measure` above 1, so many are compiled together and timed, and the store keeps the result.
    `selector` is "auto", "analytical", or a file from `tilewise train`. `device` describes the GPU,
    if not as Tilewise does by itself. With `inductor`, the same goes for the Triton templates that
    `torch.compile` would time.
    """
    installation = Installation(policy := Policy.checked(measure, selector, device))
    if (policy.selector, policy.device) != ("auto", None):
        _core.TritonJudge(policy.device or "h100", policy.selector)
    try:
        check_version()
    except UnreadableError as error:
        warnings.warn(f"tilewise: kernels are left to Triton's own tuning: {error}", stacklevel=2)
        return installation
    if inductor:
        # Inductor takes seconds to import.
        from tilewise.triton._inductor import hook

        installation._unhook = hook(policy)
    with _lock:
        if not _installations:
            _replace()
        _installations.append(installation)
    return installation


def uninstall() -> None:
    """Removes every installation."""
    for installation in list(_installations):
        installation.remove()


def _replace() -> None:
    prune = _originals["prune_configs"] = Autotuner.prune_configs
    bench = _originals["_bench"] = Autotuner._bench

    def prune_configs(tuner: Autotuner, kwargs: dict[str, Any]) -> list[triton.Config]:
        configs: list[triton.Config] = prune(tuner, kwargs)
        latest = _installations[-1:]
        _untimed.pop(tuner, None)
        if not latest or "grid" not in kwargs or getattr(tuner, "has_own_policy", False):
            return configs
        # A subclass may keep its picks elsewhere, such as in a database.
        if isinstance(tuner.cache, dict) and tuner not in _own_keys:
            _own_keys[tuner] = set(tuner.cache)
        call = Call(tuner, list(tuner.nargs.values()), kwargs)
        decision = decide(call, configs, latest[0]._policy)
        if decision is None:
            return configs
        _untimed[tuner] = decision
        return [decision.config]

    def _bench(tuner: Autotuner, *args: Any, config: triton.Config, **kwargs: Any) -> Any:
        decision = _untimed.pop(tuner, None)
        if decision is not None and decision.config is config:
            return [decision.milliseconds] * 3
        return bench(tuner, *args, config=config, **kwargs)

    Autotuner.prune_configs, Autotuner._bench = prune_configs, _bench


def _restore() -> None:
    for name, method in _originals.items():
        setattr(Autotuner, name, method)
    for tuner, keys in _own_keys.items():
        for key in tuner.cache.keys() - keys:
            del tuner.cache[key]
    _own_keys.clear()
    _untimed.clear()
