"""Lays parameters side by side, so that one GEMM can read them all.

Each keeps a storage of its own, which covers just its part of the memory. Plain views would share
one, and checkpoint writers take tensors that do for tied weights, and drop all but the first.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

_WHOLE = "_tilewise_whole"


def merged(tensors: Sequence[Tensor]) -> Tensor | None:
    """Their concatenation, if they still lie as `merge` left them, or are slices of it."""
    first = tensors[0]
    if len(tensors) == 1:
        return first
    start = address = first.data_ptr()
    for tensor in tensors:
        if tensor.data_ptr() != address or not tensor.is_contiguous():
            return None
        address += tensor.nbytes
    whole = whole_of(first)
    if whole.data_ptr() == start and whole.nbytes == address - start:
        return whole
    if any(tensor.untyped_storage() is not first.untyped_storage() for tensor in tensors):
        return None
    return first.as_strided((sum(map(len, tensors)), *first.shape[1:]), first.stride())


def whole_of(tensor: Tensor) -> Tensor:
    """The concatenation that it was the first of, or else itself."""
    return getattr(tensor.untyped_storage(), _WHOLE, tensor)


def merged_shapes(values: Sequence[Any]) -> frozenset[tuple[int, ...]]:
    """Of those that are matrices, and are merged with the next in memory."""
    matrices = [x for x in values if type(x) in (Tensor, nn.Parameter) and _is_matrix(x)]
    starts = {x.data_ptr(): x for x in matrices}
    pairs = [(x, starts.get(x.data_ptr() + x.nbytes)) for x in matrices]
    return frozenset(
        tuple(x.shape) for x, y in pairs if y is not None and merged((x, y)) is not None
    )


def _is_matrix(x: Tensor) -> bool:
    return x.layout == torch.strided and not x.is_nested and x.dim() == 2


def merge(parameters: Sequence[Tensor]) -> None:
    """Does nothing if they are merged already, or can't be."""
    first = parameters[0]
    if not all(_may_join(each, first) for each in parameters) or merged(parameters) is not None:
        return
    with torch.inference_mode(first.is_inference()):
        whole = torch.cat([parameter.detach() for parameter in parameters]).contiguous()
        memory, end = whole.untyped_storage(), 0
        for parameter in parameters:
            part = memory[end : (end := end + parameter.nbytes)]
            parameter.data = whole.new_empty(0).set_(part, 0, parameter.shape)
    # There it lives exactly as long as the memory is in use.
    setattr(first.untyped_storage(), _WHOLE, whole)


def _may_join(parameter: Tensor, first: Tensor) -> bool:
    return (
        type(parameter) in (nn.Parameter, Tensor)
        and parameter.layout == torch.strided
        and (parameter.is_cuda or (parameter.is_cpu and not parameter.is_shared()))
        and (parameter.dtype, parameter.device) == (first.dtype, first.device)
        and parameter.shape[1:] == first.shape[1:]
        # Compiled code takes a parameter to start on 16 bytes. Only our kernels read scales.
        and (parameter.nbytes % 16 == 0 or type(parameter) is Tensor)
    )
