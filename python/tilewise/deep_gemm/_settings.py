"""DeepGEMM's process-wide settings. They affect this package's calls only."""

from __future__ import annotations

import operator

import torch

from tilewise import _core
from tilewise._torch import launch

_DEFAULT_ALIGNMENT = 128
_values = {"block_multiple_m": 1, "block_multiple_n": 1, "group_alignment": _DEFAULT_ALIGNMENT}

# The same, as `Form.constraints`.
constraints = tuple(_values.items())


def _change(**changes: int) -> None:
    global constraints
    changes = {name: operator.index(value) for name, value in changes.items()}
    _core.Gemm(**changes)  # Raises if one is bad.
    _values.update(changes)
    constraints = tuple(item for item in _values.items() if item != ("sms", 0))


def _sms_of_gpu() -> int:
    return int(torch.cuda.get_device_properties().multi_processor_count)


def set_num_sms(new_num_sms: int, /) -> None:
    """Limits the SMs that a kernel occupies. 0 is all of them."""
    if torch.cuda.is_available() and new_num_sms > _sms_of_gpu():
        raise _core.InputError(f"num_sms is {new_num_sms}, but the GPU has {_sms_of_gpu()}")
    _change(sms=new_num_sms)


def get_num_sms() -> int:
    return _values.get("sms") or launch.settings["sms"] or _sms_of_gpu()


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


def get_theoretical_mk_alignment_for_contiguous_layout(expected_m: int | None = None) -> int:
    """On Hopper it is the default, whatever `expected_m` is."""
    return _DEFAULT_ALIGNMENT
