"""What a launch needs from PyTorch, by the private shortcuts that its own compiled code takes.

The public ways cost several microseconds a call.
"""

from typing import Any

import torch

DEVICE_TYPE = "cuda"

# A PyTorch that is built for the CPU alone lacks these two.
current_gpu: Any = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)
current_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)
empty_on_current_gpu = torch._C._dynamo.guards._empty_strided_cuda


def is_hopper(gpu: int) -> bool:
    return bool(torch.cuda.get_device_capability(gpu) == (9, 0))


def allows_tf32() -> bool:
    # Reading the older setting is an error once the newer has been used.
    settings = torch.backends.cuda.matmul
    precision = getattr(settings, "fp32_precision", None)
    return bool(settings.allow_tf32 if precision is None else precision == "tf32")
