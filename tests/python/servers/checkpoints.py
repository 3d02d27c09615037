"""Quantisation settings as checkpoints state them, and weights to match."""

import weakref

import checkpoint_writers as writers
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


def _packed(format, **weights):
    group = {"targets": ["Linear"], "weights": {"symmetric": True, "strategy": "group"} | weights}
    return _compressed({}, {}) | {"format": format, "config_groups": {"group_0": group}}


_INT4 = {"type": "int", "num_bits": 4, "group_size": 128}
_FP4 = {"type": "float", "num_bits": 4}
# Each name starts with what a summary calls it.
PACKED_FORMATS = {
    "INT4 gptq": {
        "quant_method": "gptq",
        "bits": 4,
        "group_size": 128,
        "sym": True,
        "desc_act": False,
    },
    "INT4 awq": {"quant_method": "awq", "bits": 4, "group_size": 128, "zero_point": True},
    "INT4": _packed("pack-quantized", **_INT4),
    "INT4 zeros": _packed("pack-quantized", **_INT4, symmetric=False),
    "INT8": _packed("pack-quantized", type="int", num_bits=8, strategy="channel"),
    "MXFP4": _packed("mxfp4-pack-quantized", **_FP4, group_size=32),
    "NVFP4": _packed("nvfp4-pack-quantized", **_FP4, group_size=16, strategy="tensor_group"),
}
EXPERT_FORMATS = {"BF16": None, "FP8": FORMATS["fp8 blocks"][0], "INT4": PACKED_FORMATS["INT4"]}
# The exact weights of a rank's layers, by which the stand-ins multiply.
EXACT = weakref.WeakKeyDictionary()


def matrix(settings, n, k):
    """A random weight's tensors, and its exact values."""
    weight, method = randn(n, k) / 16, settings and settings["quant_method"]
    if method is None:
        return {"weight": weight}, weight.double()
    if method == "compressed-tensors":
        arguments = settings["config_groups"]["group_0"]["weights"]
        preset = {"mxfp4": "MXFP4A16", "nvfp4": "NVFP4A16"}.get(settings["format"][:5], "W4A16")
        _, quantise = writers.compressed_tensors(preset, **{"group_size": None} | arguments)
    elif method == "fp8":
        _, quantise = writers.fp8(settings["weight_block_size"])
    else:
        _, quantise = getattr(writers, method)(group_size=settings["group_size"])
    tensors, exact = quantise(weight)
    return tensors, exact.double()


def rearrange(layer):
    """As a kernel's own layout would, in place."""
    for parameter in layer.parameters():
        values = parameter.data.view(torch.uint8) if parameter.dtype == E4M3 else parameter.data
        values.copy_(values.flip(0))


def packed_product(layer, x, bias=None):
    result = x.double() @ EXACT[layer].T
    return (result if bias is None else result + bias.flip(0)).to(x.dtype)


def expert_sum(x, exact, ids, weights):
    """A negative id is another rank's."""
    gate, up, down = (each[ids.clamp(min=0).long()] for each in exact)
    x = x.double()[:, None, :, None]
    results = down @ (torch.nn.functional.silu(gate @ x) * (up @ x))
    return (results[..., 0] * (weights * (ids >= 0))[..., None]).sum(1)
