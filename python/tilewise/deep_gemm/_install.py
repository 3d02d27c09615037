"""Puts this package behind `import deep_gemm`, together with DeepGEMM itself if that is there."""

from __future__ import annotations

import functools
import importlib
import logging
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from torch import Tensor

from tilewise._core import InputError
from tilewise._torch import runtime
from tilewise.deep_gemm import _settings

Function = Callable[..., Any]

_NAME = "deep_gemm"
# vLLM uses its own copy only if there is no other, so ours alone would hide its attention kernels.
_REAL_PACKAGES = (_NAME, "vllm.third_party.deep_gemm")
# Each is raised before anything is launched. A TypeError may be another version's argument.
_REFUSALS = (NotImplementedError, InputError, TypeError)

_log = logging.getLogger("tilewise.deep_gemm")
_reported: set[str] = set()
# While one of these is in force, only DeepGEMM can honour it.
_refused_settings: set[str] = set()


def install() -> None:
    """Makes `import deep_gemm` give Tilewise's GEMMs, and DeepGEMM's own functions for the rest.

    Call it first: a function that was already imported by name stays DeepGEMM's.
    """
    if hasattr(sys.modules.get(_NAME), "install"):
        return
    ours = sys.modules["tilewise.deep_gemm"]
    real = _import_real()
    if real is not None:
        _overlay(ours, real)
    package = (real or ours).__name__
    for name, module in list(sys.modules.items()):
        if name == package or name.startswith(f"{package}."):
            sys.modules[_NAME + name.removeprefix(package)] = module


def _import_real() -> ModuleType | None:
    for name in _REAL_PACKAGES:
        try:
            return importlib.import_module(name)
        except Exception as error:  # Without nvcc, or with another PyTorch, it fails in many ways.
            is_absent = isinstance(error, ModuleNotFoundError) and name.startswith(str(error.name))
            if not is_absent:
                _log.warning("%s doesn't load, so Tilewise goes on without it: %r", name, error)
    return None


def _overlay(ours: ModuleType, real: ModuleType) -> None:
    """Getters and helpers stay DeepGEMM's. Our GEMMs take whatever its helpers make."""
    theirs = {name: getattr(real, name) for name in ours.__all__ if hasattr(real, name)}
    # DeepGEMM's versions keep different ones of a function's names.
    counterparts = {getattr(ours, name): their for name, their in theirs.items()}
    for name in ours.__all__:
        our = getattr(ours, name)
        their = theirs.get(name, counterparts.get(our))
        if their is None and "alignment" in name:
            continue  # This version's is fixed, and we follow it.
        if their is None:
            setattr(real, name, our)
        elif "gemm" in name:
            setattr(real, name, _either_gemm(name, our, their, real))
        elif name.startswith(("set_", "use_")):
            setattr(real, name, _both_settings(name, our, their))
        else:
            setattr(real, name, their)


def _either_gemm(name: str, ours: Function, theirs: Function, real: ModuleType) -> Function:
    is_contiguous = name.endswith("contiguous")

    @functools.wraps(ours)
    def gemm(*arguments: Any, **keywords: Any) -> Any:
        d = arguments[2] if len(arguments) > 2 else keywords.get("d")
        try:
            if _refused_settings:
                raise NotImplementedError(f"it alone honours {', '.join(_refused_settings)}")
            if isinstance(d, Tensor) and not _is_hopper(d.get_device()):
                raise NotImplementedError("the GPU isn't a Hopper")
            if is_contiguous:
                _follow_alignment(real)
            return ours(*arguments, **keywords)
        except _REFUSALS as refusal:
            if name not in _reported:
                _reported.add(name)
                _log.info("DeepGEMM runs some calls of %s: %s", name, refusal)
            return theirs(*arguments, **keywords)

    return gemm


def _follow_alignment(real: ModuleType) -> None:
    """Results depend on it, and DeepGEMM has more ways to set it than the one that we replace."""
    alignment = real.get_mk_alignment_for_contiguous_layout()
    if alignment != _settings.get_mk_alignment_for_contiguous_layout():
        _settings.set_mk_alignment_for_contiguous_layout(alignment)


def _both_settings(name: str, ours: Function, theirs: Function) -> Function:
    @functools.wraps(ours)
    def setter(value: Any) -> None:
        theirs(value)
        try:
            ours(value)
            _refused_settings.discard(name)
        except _REFUSALS:
            _refused_settings.add(name)

    return setter


@functools.cache
def _is_hopper(gpu: int) -> bool:
    return runtime.is_hopper(gpu)
