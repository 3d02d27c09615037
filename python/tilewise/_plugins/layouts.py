"""Reads a server's tensors before it rearranges them. Until then they lie as on disk."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from tilewise._torch.checkpoints import readers
from tilewise._torch.checkpoints.stored import Plain, Stored
from tilewise._torch.quantized.forms import Form
from tilewise._torch.quantized.weight import QuantizedWeight, with_tensors

Tensors = dict[str, Tensor]
# Activation order is told from the settings, as a shard's indices don't start from 0.
_UNUSED = ("g_idx", "g_idx_sort_indices", "weight_shape", "bias")


def is_packed(layer: nn.Module) -> bool:
    return any(name.endswith(("qweight", "weight_packed")) for name in layer._parameters)


def _codes(tensors: Tensors, n: int, k: int, settings: Any) -> Plain:
    """The sizes of a code and a group are told from the shapes. The check will show a mistake."""
    tensors = {name: x for name, x in tensors.items() if not name.endswith(_UNUSED)}
    stored = Stored("", tensors, tensors.__getitem__, (n, k))
    form: dict[str, Any]
    if "qweight" in tensors:
        rows, group_size = len(tensors["qweight"]), k // len(tensors["scales"])
        if rows == k:
            return stored.read(partial(readers.awq, group_size=group_size))
        form = {"is_symmetric": getattr(settings, "is_sym", False), "is_v1": True}
        return stored.read(
            partial(readers.gptq, bits=32 * rows // k, group_size=group_size, **form)
        )
    codes, scales = tensors["weight_packed"], tensors["weight_scale"]
    if codes.dtype == torch.int32:
        form = {"bits": 32 * codes.shape[1] // k, "group_size": k // scales.shape[1]}
        form["is_symmetric"] = "weight_zero_point" not in tensors
        return stored.read(partial(readers.packed_integers, **form))
    if "weight_global_scale" not in tensors:
        return stored.read(readers.mxfp4)
    # As the servers' own kernels do, for the parts of a merged layer.
    tensors["weight_global_scale"] = tensors["weight_global_scale"].max()
    return stored.read(readers.nvfp4)


def linear_weights(layer: Any, tensors: Tensors) -> tuple[QuantizedWeight]:
    n = getattr(layer, "output_size_per_partition", layer.output_size)
    k = getattr(layer, "input_size_per_partition", layer.input_size)
    settings = getattr(layer.quant_method, "quant_config", None)
    return (_codes(tensors, n, k, settings).packed(layer.params_dtype),)


def expert_weights(layer: Any, tensors: Tensors) -> tuple[Any, Any]:
    """Those that need no packing share the tensors' memory."""
    wide, narrow = layer.hidden_size, layer.intermediate_size_per_partition
    return (
        _experts(layer, tensors, "w13_", 2 * narrow, wide),
        _experts(layer, tensors, "w2_", wide, narrow),
    )


def _experts(layer: Any, tensors: Tensors, prefix: str, n: int, k: int) -> Any:
    own = {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}
    if own.keys() == {"weight"}:
        return own["weight"]
    if "weight" in own:
        form = Form("fp8", 128, False, "fp8", own["weight"].shape, layer.params_dtype, 128)
        return with_tensors(form, own["weight"], own["weight_scale_inv"], None)
    if "weight_packed" in own and own["weight_packed"].shape[1] != n:  # As SGLang has them.
        own = {name: x.mT if x.dim() == 3 else x for name, x in own.items()}
    settings = getattr(layer.quant_method, "quant_config", None)
    return QuantizedWeight.stack(
        _codes(dict(zip(own, each, strict=True)), n, k, settings).packed(layer.params_dtype)
        for each in zip(*own.values(), strict=True)
    )


def objection_to_experts(layer: nn.Module) -> str | None:
    names = {name.partition("_")[2] for name, x in layer._parameters.items() if x is not None}
    if any(name.endswith("bias") and name != "score_correction_bias" for name in names):
        return "they have biases"
    weight = layer._parameters.get("w13_weight")
    is_16_bit = weight is not None and weight.dtype == layer.params_dtype
    block = getattr(getattr(layer.quant_method, "quant_config", None), "weight_block_size", None)
    is_fp8 = "weight_scale_inv" in names and list(block or ()) == [128, 128]
    is_integer = getattr(layer._parameters.get("w13_weight_packed"), "dtype", None) == torch.int32
    return None if is_16_bit or is_fp8 or is_integer else "the plug-in doesn't read their format"
