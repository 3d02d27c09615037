"""Linear layers that run Tilewise's kernels."""

import torch
from torch import Tensor, nn

from tilewise._torch import runtime
from tilewise._torch.functions import linear


class Linear(nn.Linear):
    """An `nn.Linear` that leaves to PyTorch all but 16-bit arithmetic on a GPU.

    Attributes:
        constant_weight: See `tilewise.linear`.
    """

    constant_weight: bool = False

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight
        is_16_bit = weight.dtype in (torch.bfloat16, torch.float16) or (
            weight.dtype == torch.float32 and torch.is_autocast_enabled(runtime.DEVICE_TYPE)
        )
        if is_16_bit and weight.device.type == runtime.DEVICE_TYPE and not input.is_nested:
            return linear(input, weight, self.bias, constant_weight=self.constant_weight)
        return nn.functional.linear(input, weight, self.bias)


def swap_linear(model: nn.Module, *, constant_weights: bool = False) -> int:
    """Makes each `nn.Linear` in `model` a `tilewise.Linear`, and returns how many there now are.

    Each keeps its parameters, hooks and place in the state dict. Subclasses, and layers whose
    weights are special tensors, such as quantised or sharded ones, are left alone.

    Args:
        constant_weights: Promises that nothing writes the weights while the model is queued or
            running, as in inference. After changing them, synchronise before the next call.
    """
    layers = [
        module
        for module in model.modules()
        if type(module) in (nn.Linear, Linear) and type(module.weight) is nn.Parameter
    ]
    for layer in layers:
        layer.__class__ = Linear
        layer.constant_weight = constant_weights
    if constant_weights:
        for device in {layer.weight.device for layer in layers if layer.weight.is_cuda}:
            torch.cuda.synchronize(device)
    return len(layers)
