"""Linear layers that run Tilewise's kernels."""

import functools
from types import MethodType

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.compiler import is_dynamo_compiling

from tilewise._torch import runtime
from tilewise._torch.functions import run_linear
from tilewise._torch.mixed import mixed_linear, trains_mixed
from tilewise._torch.observers import has_default_device, without_mode

SIXTEEN_BIT_TYPES = (torch.bfloat16, torch.float16)
# Any other kind of tensor, such as a quantised one, knows only PyTorch's own operators.
_DENSE_KINDS = (nn.Parameter, Tensor, FakeTensor, FunctionalTensor)


class Linear(nn.Linear):
    """An `nn.Linear` that leaves to PyTorch all but dense 16-bit arithmetic on a GPU.

    Attributes:
        constant_weight: See `tilewise.linear`.
    """

    constant_weight: bool = False

    def forward(self, input: Tensor) -> Tensor:
        if has_default_device():
            return without_mode(Linear.forward, self, input)
        # `self.weight` would take the module's slow __getattr__.
        own = self._parameters
        weight = own["weight"] if "weight" in own else self.weight  # noqa: SIM401
        bias = own["bias"] if "bias" in own else self.bias  # noqa: SIM401
        if type(weight) in _DENSE_KINDS and _is_dense(input):
            if _is_16_bit_on_gpu(weight):
                if is_dynamo_compiling() and trains_mixed(input, weight):
                    return mixed_linear(input, weight, bias)
                is_constant = self.constant_weight and not self._fetches_weight()
                return run_linear(input, weight, bias, None, None, is_constant)
        elif is_sharded(weight) and _is_16_bit_on_gpu(weight):
            from tilewise._torch.sharded import sharded_linear  # DTensor is slow to import.

            return sharded_linear(input, weight, bias)
        return nn.functional.linear(input, weight, bias)

    def _fetches_weight(self) -> bool:
        """FSDP and accelerate's hooks may write the weight just before a call."""
        return "_is_fsdp_managed_module" in self.__dict__ or "_hf_hook" in self.__dict__


def _is_dense(tensor: Tensor) -> bool:
    return type(tensor) in _DENSE_KINDS and tensor.layout == torch.strided and not tensor.is_nested


def is_sharded(tensor: Tensor) -> bool:
    return type(tensor).__name__ == "DTensor" and _is_dense(tensor._local_tensor)


def _is_16_bit_on_gpu(weight: Tensor) -> bool:
    is_16_bit = weight.dtype in SIXTEEN_BIT_TYPES or (
        weight.dtype == torch.float32 and torch.is_autocast_enabled(runtime.DEVICE_TYPE)
    )
    # The device's type takes ten times as long to read as `is_cuda`.
    return bool(is_16_bit and (weight.is_cuda or weight.device.type == runtime.DEVICE_TYPE))


def swap_linear(model: nn.Module, *, constant_weights: bool = False) -> int:
    """Makes each `nn.Linear` in `model` a `tilewise.Linear`, and returns how many there now are.

    Each keeps its parameters, hooks, sharding and place in the state dict. Subclasses, layers with
    a `forward` of their own, and those with quantised or sparse weights are left alone.

    Args:
        constant_weights: Promises that nothing writes the weights while the model is queued or
            running, as in inference. After changing them, synchronise before the next call.
    """
    layers = swappable_layers(model)
    for layer in layers:
        for name in _names_of_forward(layer):
            setattr(layer, name, MethodType(Linear.forward, layer))
        layer.__class__ = _swapped_class(type(layer))
        layer.constant_weight = constant_weights
    if constant_weights:
        for device in {layer.weight.device for layer in layers if layer.weight.is_cuda}:
            torch.cuda.synchronize(device)
    return len(layers)


def swappable_layers(model: nn.Module) -> list[nn.Linear]:
    return [
        layer
        for layer in model.modules()
        if _swapped_class(type(layer))
        and (_is_dense(layer.weight) or is_sharded(layer.weight))
        and ("forward" not in vars(layer) or _names_of_forward(layer))
    ]


def _swapped_class(kind: type) -> type | None:
    if kind in (nn.Linear, Linear):
        return Linear
    mixin, *others = kind.__bases__
    if others in ([nn.Linear], [Linear]) and mixin.__module__.startswith("torch.distributed"):
        return _with_mixin(kind)
    return None


@functools.cache
def _with_mixin(kind: type) -> type:
    """`fully_shard` gives a layer a class that it makes from a mixin and the layer's own."""
    return type(kind.__name__, (kind.__bases__[0], Linear), dict(vars(kind)))


def _names_of_forward(layer: nn.Module) -> list[str]:
    """Wrappers such as accelerate's hooks keep the layer's method among its attributes."""
    own = [MethodType(kind.forward, layer) for kind in (nn.Linear, Linear)]
    return [name for name, x in vars(layer).items() if isinstance(x, MethodType) and x in own]
