"""Which reader a checkpoint's `quantization_config` calls for. Its tensors say which layers."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from tilewise._core import InputError
from tilewise._torch.checkpoints import readers
from tilewise._torch.checkpoints.stored import Reader

# Of what `save_pretrained` writes, which is the modules' own state dicts.
OWN_METHOD = "tilewise"

Settings = dict[str, Any]
# Takes a layer's name in the checkpoint.
Chooser = Callable[[str], Reader]


def _refuse(what: str, remedy: str) -> NoReturn:
    raise InputError(f"Tilewise doesn't take {what}; {remedy}")


def _bits(bits: Any, what: str, known: tuple[int, ...] = (4, 8)) -> int:
    if bits not in known:
        _refuse(f"{bits}-bit {what}", f"expected {' or '.join(map(str, known))} bits")
    return int(bits)


def _gptq_reader(settings: Settings) -> Reader:
    group_size = max(settings.get("group_size", 128), 0)
    if settings.get("desc_act") and group_size and not settings.get("static_groups"):
        _refuse("activation-order GPTQ (desc_act is true)", "use a checkpoint made without it")
    layout = str(settings.get("checkpoint_format") or settings.get("format") or "gptq").lower()
    if layout not in ("gptq", "gptq_v2"):
        _refuse(f"GPTQ in the layout {layout!r}", "expected 'gptq' or 'gptq_v2'")
    return partial(
        readers.gptq,
        bits=_bits(settings.get("bits"), "GPTQ"),
        group_size=group_size,
        is_symmetric=settings.get("sym", True),
        is_v1=layout == "gptq",
    )


def _gptq(settings: Settings) -> Chooser:
    """GPTQModel's `dynamic` changes the settings of the layers that match a pattern."""
    usual = _gptq_reader(settings)
    special = {
        pattern.removeprefix("+:"): _gptq_reader(settings | changes)
        for pattern, changes in (settings.get("dynamic") or {}).items()
        if not pattern.startswith("-:")
    }
    return lambda name: next((x for key, x in special.items() if re.match(key, name)), usual)


def _awq(settings: Settings) -> Chooser:
    layout = str(settings.get("version") or settings.get("format") or "gemm").lower()
    if layout != "gemm":
        _refuse(f"AWQ in the layout {layout!r}", "expected 'gemm'")
    _bits(settings.get("bits", settings.get("w_bit")), "AWQ", (4,))
    group_size = max(settings.get("group_size") or settings.get("q_group_size") or 128, 0)
    return lambda _: partial(readers.awq, group_size=group_size)


def _compressed_reader(group: Settings, layout: str | None) -> Reader:
    weights, inputs = group["weights"], group.get("input_activations") or {}
    layout, strategy = group.get("format") or layout, weights.get("strategy")
    bits, is_symmetric = weights.get("num_bits"), weights.get("symmetric", True)
    group_size = max(weights.get("group_size") or 0, 0)
    if weights.get("actorder") in ("group", "dynamic", True):
        _refuse("activation-order groups (actorder is 'group')", "use a checkpoint made without it")
    if layout in ("mxfp4-pack-quantized", "nvfp4-pack-quantized"):
        return readers.mxfp4 if layout.startswith("mx") else readers.nvfp4

    is_plain = layout in ("float-quantized", "int-quantized", "naive-quantized", "mxfp8-quantized")
    if weights.get("type") == "float" and bits == 8 and is_plain:
        block = weights.get("block_structure") or (int(strategy != "tensor"), group_size)
        has_fp8_inputs = (inputs.get("type"), inputs.get("num_bits")) == ("float", 8)
        return partial(readers.fp8, block=tuple(block), has_fp8_inputs=has_fp8_inputs)
    if weights.get("type") == "int" and strategy in ("group", "channel"):
        if layout == "pack-quantized":
            bits = _bits(bits, "compressed-tensors weights")
            return partial(
                readers.packed_integers, bits=bits, group_size=group_size, is_symmetric=is_symmetric
            )
        if is_plain and is_symmetric and bits == 8:
            return partial(readers.signed_bytes, group_size=group_size)
    _refuse(
        f"compressed-tensors' {layout!r} with {bits}-bit {weights.get('type')} weights "
        f"by {strategy}",
        "expected INT4 or INT8 by group or channel, MXFP4, NVFP4 or FP8",
    )


def _compressed_tensors(settings: Settings) -> Chooser:
    if (settings.get("transform_config") or {}).get("config_groups"):
        _refuse("rotated weights (transform_config)", "use a checkpoint made without transforms")
    if (sparse := (settings.get("sparsity_config") or {}).get("format", "dense")) != "dense":
        _refuse(f"compressed-tensors' {sparse!r}", "expected dense weights")
    by_target = {
        target: _compressed_reader(group, settings.get("format"))
        for group in settings["config_groups"].values()
        if group.get("weights")
        for target in group["targets"]
    }

    def choose(name: str) -> Reader:
        """A name comes before a pattern, and that before a class."""
        patterns = [x for x in by_target if x.startswith("re:") and re.match(x[3:], name)]
        classes = ["Embedding"] * ("embed" in name) + ["Linear"]
        for target in (name, *patterns, *classes):
            if target in by_target:
                return by_target[target]
        raise InputError(f"{name} is quantised, but is the target of none of the config_groups")

    return choose


def _fp8(settings: Settings) -> Chooser:
    usual = (1, 32) if settings["quant_method"] == "mxfp8" else (0, 0)
    block = tuple(settings.get("weight_block_size") or usual)
    return lambda _: partial(readers.fp8_or_mxfp4, block=block)


_MODELOPT: dict[str, Reader] = {
    "NVFP4": readers.nvfp4,
    "W4A16_NVFP4": readers.nvfp4,
    "FP8": partial(readers.fp8, block=(0, 0), has_fp8_inputs=True),
    "FP8_PER_CHANNEL_PER_TOKEN": partial(readers.fp8, block=(1, 0), has_fp8_inputs=True),
    "FP8_PB_WO": partial(readers.fp8, block=(128, 128), has_fp8_inputs=False),
    "MXFP8": partial(readers.fp8, block=(1, 32), has_fp8_inputs=True),
}


def _modelopt_reader(settings: Settings) -> Reader:
    algorithm = str(settings.get("quant_algo")).upper()
    if algorithm not in _MODELOPT:
        _refuse(f"ModelOpt's {algorithm}", f"expected one of {', '.join(_MODELOPT)}")
    return _MODELOPT[algorithm]


def _modelopt(settings: Settings) -> Chooser:
    settings = settings.get("quantization", settings)
    if settings.get("quant_algo") != "MIXED_PRECISION":
        reader = _modelopt_reader(settings)
        return lambda _: reader
    layers = {name: _modelopt_reader(x) for name, x in settings["quantized_layers"].items()}

    def choose(name: str) -> Reader:
        """Experts may be listed as one."""
        for listed in (name, re.sub(r"\.\d+\.\w+$", "", name)):
            if listed in layers:
                return layers[listed]
        raise InputError(f"{name} is quantised, but isn't among the quantized_layers")

    return choose


_METHODS: dict[str, Callable[[Settings], Chooser]] = {
    "gptq": _gptq,
    "awq": _awq,
    "compressed-tensors": _compressed_tensors,
    "mxfp4": lambda _: lambda _: readers.mxfp4_blocks,
    "fp8": _fp8,
    "mxfp8": _fp8,
    "modelopt": _modelopt,
}


def chooser_for(settings: Settings) -> Chooser:
    """Raises InputError for what Tilewise doesn't take, before any weight is fetched."""
    method = settings.get("quant_method")
    if method not in _METHODS:
        _refuse(f"checkpoints of the method {method!r}", f"expected one of {', '.join(_METHODS)}")
    try:
        return _METHODS[method](settings)
    except (KeyError, TypeError, AttributeError, re.error) as error:
        raise InputError(f"the quantization_config of {method} is malformed: {error!r}") from None
