"""Lays parameters side by side, so that one GEMM can read them all.

Each keeps a storage of its own, which covers just its part of the memory. Plain views would share
one, and checkpoint writers take tensors that do for tied weights, and drop all but the first.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_WHOLE = "_tilewise_whole"


def merged(tensors: Sequence[Tensor]) -> Tensor | None:
    """Their concatenation, if they still lie as `merge` left them."""
    if len(tensors) == 1:
        return tensors[0]
    whole = getattr(tensors[0].untyped_storage(), _WHOLE, None)
    if whole is None:
        return None
    start = address = whole.data_ptr()
    for tensor in tensors:
        if tensor.data_ptr() != address or not tensor.is_contiguous():
            return None
        address += tensor.nbytes
    return whole if address - start == whole.nbytes else None


def merge(parameters: Sequence[nn.Parameter]) -> None:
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


def _may_join(parameter: nn.Parameter, first: nn.Parameter) -> bool:
    return (
        type(parameter) is nn.Parameter
        and parameter.layout == torch.strided
        and (parameter.is_cuda or (parameter.is_cpu and not parameter.is_shared()))
        and (parameter.dtype, parameter.device) == (first.dtype, first.device)
        and parameter.shape[1:] == first.shape[1:]
        # Compiled code takes a parameter to start on 16 bytes.
        and parameter.nbytes % 16 == 0
    )
