"""DeepGEMM's process-wide settings. They affect this package's calls only."""

from __future__ import annotations

import operator

import torch

from tilewise import _core
from tilewise._torch import launch

_DEFAULT_ALIGNMENT = 128
_values = {
    "block_multiple_m": 1,
    "block_multiple_n": 1,
    "group_alignment": _DEFAULT_ALIGNMENT,
    "sms": 0,
    "batch_invariant": False,
}

# Those that are set, as `Form.constraints`. The others are left to `tilewise.configure`.
constraints = tuple(item for item in _values.items() if item[1])

only_compiles = False
# The kinds of call that have been readied since `only_compiles` was set.
compiled: set[object] = set()
_tc_util = 100


def _change(**changes: int) -> None:
    global constraints
    changes = {name: type(_values[name])(operator.index(value)) for name, value in changes.items()}
    _core.Gemm(**changes)  # Raises if one is bad.
    _values.update(changes)
    constraints = tuple(item for item in _values.items() if item[1])


def _sms_of_gpu() -> int:
    return int(torch.cuda.get_device_properties().multi_processor_count)


def set_num_sms(new_num_sms: int, /) -> None:
    """Limits the SMs that a kernel occupies. 0 is all of them."""
    if torch.cuda.is_available() and new_num_sms > _sms_of_gpu():
        raise _core.InputError(f"num_sms is {new_num_sms}, but the GPU has {_sms_of_gpu()}")
    _change(sms=new_num_sms)


def get_num_sms() -> int:
    return _values["sms"] or launch.settings["sms"] or _sms_of_gpu()


def set_block_size_multiple_of(new_value: int | tuple[int, int], /) -> None:
    """Allows only tiles whose extents along m and n are multiples of this, or of this pair."""
    pair = new_value if isinstance(new_value, (tuple, list)) else (new_value, new_value)
    if len(pair) != 2:
        raise TypeError(f"the multiple is {new_value!r}; expected an integer or a pair of them")
    _change(block_multiple_m=pair[0], block_multiple_n=pair[1])


def get_block_size_multiple_of() -> tuple[int, int]:
    return _values["block_multiple_m"], _values["block_multiple_n"]


def set_mk_alignment_for_contiguous_layout(new_value: int, /) -> None:
    """Says that contiguous groups start at multiples of this many rows, itself a multiple of 8."""
    _change(group_alignment=new_value)


def get_mk_alignment_for_contiguous_layout() -> int:
    return _values["group_alignment"]


def get_theoretical_mk_alignment_for_contiguous_layout(
    expected_m: int | None = None, num_groups: int | None = None
) -> int:
    """On Hopper it is the default, whatever the groups' sizes are."""
    return _DEFAULT_ALIGNMENT


def use_deterministic_algorithms(enabled: bool, /) -> None:
    """Makes each row of a result bitwise the same, whatever rows come with it."""
    _change(batch_invariant=enabled)


def get_deterministic_algorithms() -> bool:
    return bool(_values["batch_invariant"] or launch.settings["batch_invariant"])


def set_compile_mode(new_mode: int, /) -> None:
    """In mode 1 a GEMM readies its kernels and launches none, so d is not written."""
    global only_compiles
    if new_mode not in (0, 1):
        raise _core.InputError(f"the mode is {new_mode!r}; expected 0 to run, or 1 only to compile")
    only_compiles = new_mode == 1
    compiled.clear()


def get_compile_mode() -> int:
    return int(only_compiles)


def set_pdl(enabled: bool, /) -> None:
    if not enabled:
        raise NotImplementedError(
            "Tilewise can't turn programmatic dependent launch off. Its kernels keep stream order "
            "with it, so no result depends on the setting."
        )


def get_pdl() -> bool:
    return True


def set_tc_util(percent: int, /) -> None:
    """Only remembered: DeepGEMM too throttles the tensor cores on Blackwell alone. 0 is 100."""
    global _tc_util
    if not 0 <= operator.index(percent) <= 100:
        raise _core.InputError(f"tc_util is {percent}; expected 0 to 100")
    _tc_util = operator.index(percent) or 100


def get_tc_util() -> int:
    return _tc_util


def set_ignore_compile_dims(ignored: bool, /) -> None:
    """Changes nothing, as no size is ever compiled in."""
