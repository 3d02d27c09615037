"""What a launch needs from PyTorch, by the private shortcuts that its own compiled code takes.

The public ways cost several microseconds a call.
"""

from typing import Any

import torch
from torch import Tensor, bfloat16, float16, float32, int32, int64  # noqa: F401 (for the binding)

DEVICE_TYPE = "cuda"
boolean = torch.bool

# A PyTorch that is built for the CPU alone lacks these two.
current_gpu: Any = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)
current_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)
empty_on_current_gpu = torch._C._dynamo.guards._empty_strided_cuda


def has_cuda() -> bool:
    return torch.version.cuda is not None


def is_capturing() -> bool:
    return bool(torch.cuda.is_current_stream_capturing())


def is_hopper(gpu: int) -> bool:
    return bool(torch.cuda.get_device_capability(gpu) == (9, 0))


def new_workspace(gpu: int, size: int) -> Tensor:
    if current_gpu() == gpu:
        return empty_on_current_gpu((size,), (1,), torch.uint8)
    return torch.empty(size, dtype=torch.uint8, device=gpu)


def has_cached_cast(tensor: Tensor) -> bool:
    return bool(tensor.requires_grad and tensor.is_leaf and tensor.is_cuda)


def cached_cast(weight: Tensor) -> Tensor:
    """Autocast shares its casts only with its own operators, and this one returns a view of it."""
    view = torch._C._VariableFunctions.einsum("...", (weight,))
    return view if view._base is None else view._base


def allows_tf32() -> bool:
    # Reading the older setting is an error once the newer has been used.
    settings = torch.backends.cuda.matmul
    precision = getattr(settings, "fp32_precision", None)
    return bool(settings.allow_tf32 if precision is None else precision == "tf32")
