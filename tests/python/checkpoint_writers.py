"""Quantised checkpoints from other people's code, each with the model that it stands for.

compressed-tensors writes its own formats, AutoRound packs GPTQ and AWQ, and transformers rounds to
FP8 and unpacks MXFP4. ModelOpt's formats are compressed-tensors' values under ModelOpt's names.
"""

import copy
import importlib.util
import json
import re
import sys
from functools import cache
from types import ModuleType, SimpleNamespace
from unittest import mock

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import nn


def write(folder, model, settings, quantise, only="_proj|w[123]"):
    """`quantise` gives a matrix's tensors and its exact values. Returns the model with those."""
    model.save_pretrained(folder / "exact")
    exact, tensors = load_file(folder / "exact/model.safetensors"), {}
    for key, value in exact.items():
        prefix = key.removesuffix("weight")
        if re.search(rf"({only})\.weight$", key):
            parts, exact[key] = quantise(value)
            tensors |= {prefix + name: part.contiguous() for name, part in parts.items()}
        else:
            tensors[key] = value
    save(folder / "exact", {key: x.to(model.dtype).contiguous() for key, x in exact.items()})
    model.config.save_pretrained(folder)
    save(folder, tensors, settings)
    return type(model).from_pretrained(folder / "exact")


def save(folder, tensors, settings=None):
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    if settings is not None:
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))


def edit(folder, change):
    tensors = {key: x.clone() for key, x in load_file(folder / "model.safetensors").items()}
    change(tensors)
    save(folder, tensors)


def _layer(weight):
    layer = nn.Linear(*weight.shape[::-1], bias=False, dtype=weight.dtype, device="cpu")
    layer.weight.data = weight.clone()
    return layer


def compressed_tensors(preset, **changes):
    pytest.importorskip("compressed_tensors")
    from compressed_tensors import quantization as q
    from compressed_tensors.compressors.base import compress_module, decompress_module
    from compressed_tensors.compressors.format import infer_module_format
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    scheme = q.preset_name_to_scheme(preset, ["Linear"])
    scheme.weights = arguments = q.QuantizationArgs(**scheme.weights.model_dump() | changes)
    scheme.format = infer_module_format(nn.Linear, scheme)
    config = q.QuantizationConfig(config_groups={"group_0": scheme}, format=scheme.format.value)

    def quantise(weight):
        layer, (n, k) = _layer(weight), weight.shape
        q.initialize_module_for_quantization(layer, scheme)
        rows, depth = arguments.block_structure or (1, arguments.group_size or k)
        rows = n if arguments.strategy == "tensor" else rows
        blocks, overall = weight.view(n // rows, rows, k // depth, depth), None
        if hasattr(layer, "weight_global_scale"):
            overall = layer.weight_global_scale.data = generate_gparam(weight.min(), weight.max())
        found = calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), arguments, overall)
        for parameter, value in zip(
            (layer.weight_scale, layer.weight_zero_point), found, strict=True
        ):
            parameter.data = value.view(parameter.shape).to(parameter.dtype)
        compress_module(layer)
        tensors = copy.deepcopy(layer.state_dict())
        decompress_module(layer)
        return tensors, layer.weight.data

    return config.model_dump(mode="json"), quantise


def modelopt(algorithm):
    presets = {"NVFP4": "NVFP4A16", "FP8": "FP8", "MXFP8": "MXFP8A16", "FP8_PB_WO": "FP8_BLOCK"}
    _, theirs = compressed_tensors(presets[algorithm])

    def quantise(weight):
        tensors, exact = theirs(weight)
        if algorithm == "NVFP4":
            tensors["weight"] = tensors.pop("weight_packed")
            tensors["weight_scale_2"] = 1 / tensors.pop("weight_global_scale")[0]
        elif algorithm == "FP8_PB_WO":
            tensors["weight_scale"] = tensors["weight_scale"][:, None, :, None]
        return tensors | {"input_scale": torch.tensor(0.1)}, exact

    return {"quant_method": "modelopt", "quant_algo": algorithm}, quantise


def fp8(block, **settings):
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

    config = {"quant_method": "fp8", "weight_block_size": block, "scale_fmt": "float"} | settings
    quantizer = SimpleNamespace(quantization_config=SimpleNamespace(**config))
    quantizer.quantization_config.get = config.get

    def quantise(weight):
        tensors = Fp8Quantize(quantizer).convert({"x.weight": weight})
        exact = Fp8Dequantize(quantizer)._dequantize_one(*tensors.values())
        return {name[2:]: tensor for name, tensor in tensors.items()}, exact

    return config, quantise


@cache
def _auto_round(name):
    """Its packers, without the rest, which takes seconds to import and patches transformers."""
    if not (spec := importlib.util.find_spec("auto_round")):
        pytest.skip("auto-round isn't installed")
    bare = {}
    for package in ("", ".utils", ".export", ".export.export_to_awq"):
        module = bare[f"auto_round{package}"] = ModuleType(f"auto_round{package}")
        module.__path__ = [spec.submodule_search_locations[0] + package.replace(".", "/")]
    bare["auto_round.utils"].get_packing_device = lambda device: "cpu"
    with mock.patch.dict(sys.modules, bare):
        return importlib.import_module(name)


def _grid(weight, bits, group_size, is_symmetric):
    """Scales that both 16-bit types hold, and zero points that GPTQ's first format does."""
    groups = weight.float().unflatten(1, (-1, group_size if group_size > 0 else weight.shape[1]))
    scales = (groups.abs().amax(2) / 2 ** (bits - 1)).bfloat16().float()
    spread = torch.zeros_like(scales) if is_symmetric else torch.randint_like(scales, -3, 4)
    return scales, 2 ** (bits - 1) + spread


def gptq(bits=4, group_size=64, sym=True, checkpoint_format="gptq"):
    packer = "qlinear_torch_zp" if checkpoint_format == "gptq" else "qlinear_torch"
    kind = _auto_round(f"auto_round_extension.torch.{packer}").QuantLinear

    def quantise(weight):
        n, k = weight.shape
        layer = kind(bits, group_size, k, n, False)
        layer.device = "cpu"
        layer.pack(_layer(weight.float()), *_grid(weight, bits, group_size, sym))
        tensors = copy.deepcopy(layer.state_dict())
        tensors["g_idx"] = torch.arange(k, dtype=torch.int32) // layer.group_size
        return tensors, layer.float()(torch.eye(k)).T

    settings = {"bits": bits, "group_size": group_size, "sym": sym, "desc_act": False}
    return {"quant_method": "gptq", "checkpoint_format": checkpoint_format, **settings}, quantise


def awq(group_size=64):
    theirs = _auto_round("auto_round.export.export_to_awq.utils")

    def quantise(weight):
        scales, zeros = (x.T for x in _grid(weight, 4, group_size, False))
        layer = theirs.WQLinear_GEMM.from_linear(
            _layer(weight.float()), 4, group_size, scales=scales, zeros=zeros
        )
        exact = theirs.dequantize_gemm(layer.qweight, layer.qzeros, scales, 4, group_size)
        return layer.state_dict(), exact.T

    settings = {"bits": 4, "group_size": group_size, "zero_point": True, "version": "gemm"}
    return {"quant_method": "awq", **settings}, quantise


def write_gpt_oss(folder, model):
    """Random codes. Returns what transformers makes of them."""
    tensors = {}
    for key, value in model.state_dict().items():
        if key.endswith(("gate_up_proj", "down_proj")):
            experts, k, n = value.shape
            shape = experts, n, k // 32
            tensors[f"{key}_blocks"] = torch.randint(256, (*shape, 16), dtype=torch.uint8)
            tensors[f"{key}_scales"] = torch.randint(120, 123, shape, dtype=torch.uint8)
        else:
            tensors[key] = value
    model.config.save_pretrained(folder)
    save(folder, tensors, {"quant_method": "mxfp4", "modules_to_not_convert": ["lm_head"]})
    unpacking = transformers.Mxfp4Config(dequantize=True)
    return type(model).from_pretrained(folder, quantization_config=unpacking, dtype=model.dtype)
