"""What a launch needs from PyTorch, by the private shortcuts that its own compiled code takes.

The public ways cost several microseconds a call, and stand in where a shortcut is missing.
"""

from collections.abc import Callable, Sequence

import torch

DEVICE_TYPE = "cuda"


def _stream(gpu: int) -> int:
    return int(torch.cuda.current_stream(gpu).cuda_stream)


def _empty(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device=DEVICE_TYPE)


current_gpu: Callable[[], int] = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)
current_stream: Callable[[int], int] = getattr(torch._C, "_cuda_getCurrentRawStream", _stream)
empty_on_current_gpu: Callable[[Sequence[int], Sequence[int], torch.dtype], torch.Tensor] = getattr(
    torch._C._dynamo.guards, "_empty_strided_cuda", _empty
)


def is_hopper(gpu: int) -> bool:
    return bool(torch.cuda.get_device_capability(gpu) == (9, 0))


def allows_tf32() -> bool:
    # Reading the older setting is an error once the newer has been used.
    settings = torch.backends.cuda.matmul
    precision = getattr(settings, "fp32_precision", None)
    return bool(settings.allow_tf32 if precision is None else precision == "tf32")
