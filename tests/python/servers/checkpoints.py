"""Quantisation settings as checkpoints state them, and weights to match."""

import torch
from tensors import E4M3, dequantised, randn

from tilewise.deep_gemm import per_block_cast_to_fp8, per_token_cast_to_fp8


def _fp8(**settings):
    return {"quant_method": "fp8", "activation_scheme": "dynamic"} | settings


def _compressed(weights, activations):
    common = {"num_bits": 8, "type": "float", "symmetric": True}
    group = {
        "targets": ["Linear"],
        "weights": common | weights | {"dynamic": False},
        "input_activations": common | activations,
    }
    return {
        "quant_method": "compressed-tensors",
        "format": "float-quantized",
        "config_groups": {"group_0": group},
        "ignore": [],
    }


# Each has its settings, and what a weight's scale covers.
FORMATS = {
    "16-bit": (None, None),
    "fp8": (_fp8(), "tensor"),
    "fp8 static": (_fp8(activation_scheme="static"), "tensor"),
    "fp8 blocks": (_fp8(weight_block_size=[128, 128]), "block"),
    "compressed static": (
        _compressed({"strategy": "tensor"}, {"strategy": "tensor", "dynamic": False}),
        "tensor",
    ),
    "compressed channels": (
        _compressed({"strategy": "channel"}, {"strategy": "token", "dynamic": True}),
        "channel",
    ),
    "compressed blocks": (
        _compressed(
            {"strategy": "block", "block_structure": [128, 128]},
            {"strategy": "group", "group_size": 128, "dynamic": True},
        ),
        "block",
    ),
}


def load(layer, format, n, k):
    """Loads a whole layer's tensors through its own loaders. Returns the exact weight and bias."""
    weight = randn(n, k, dtype=torch.float32) * (torch.arange(n)[:, None] // 128 + 1) / 16
    covered = FORMATS[format][1]
    if covered is None:
        values = exact = weight.to(layer.params_dtype)
        scale = None
    elif covered == "block":
        values, scale = per_block_cast_to_fp8(weight)
        exact = dequantised(values, scale, 128)
    else:
        largest = weight.abs().amax(1, keepdim=True) if covered == "channel" else weight.abs().max()
        scale = largest.float() / 448
        values = (weight / scale).to(E4M3)
        exact = values.double() * scale
    tensors = {
        "weight": values,
        "weight_scale": scale,
        "weight_scale_inv": scale,
        "input_scale": torch.tensor(5 / 448, dtype=torch.float32),
        "bias": randn(n, dtype=layer.params_dtype),
    }
    for name, parameter in layer.named_parameters():
        parameter.weight_loader(parameter, tensors[name])
    layer.quant_method.process_weights_after_loading(layer)
    return exact.double(), tensors["bias"].double()


# These stand in for the servers' GPU kernels.


def quantised(x, scale=None, **_):
    if scale is None:
        return per_token_cast_to_fp8(x, gran_k=x.shape[1])
    return (x.float() / scale).clamp(-448, 448).to(E4M3), scale


def scaled_product(a, b, a_scales, b_scales, dtype, bias=None):
    """With a scale for each operand, token or feature."""
    result = (a.float() * a_scales.reshape(-1, 1)) @ (b.float() * b_scales.reshape(1, -1))
    return (result if bias is None else result + bias).to(dtype)


def block_product(a, a_scales, weight, weight_scales, dtype):
    return (dequantised(a, a_scales, 1) @ dequantised(weight, weight_scales, 128).T).to(dtype)
