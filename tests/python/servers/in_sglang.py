"""SGLang as the second of two ranks, with PyTorch in place of its GPU kernels."""

import contextlib
from types import SimpleNamespace
from unittest import mock

import torch
from checkpoints import block_product, quantised, scaled_product
from sglang.kernels.ops import gemm
from sglang.kernels.ops.gemm import fp8_kernel
from sglang.srt import runtime_context as context
from sglang.srt.layers import deep_gemm_wrapper, linear
from sglang.srt.layers.quantization import fp8, fp8_utils, get_quantization_config
from sglang.srt.layers.quantization.compressed_tensors import compressed_tensors
from sglang.srt.layers.quantization.unquant import UnquantizedFusedMoEMethod
from sglang.srt.model_executor.model_runner import ModelRunner
from sglang.srt.plugins import load_plugins

from tilewise.deep_gemm import per_token_cast_to_fp8

__all__ = ["linear", "load_plugins"]

# The plug-in's hooks go round what is here when it loads.
ModelRunner.initialize = lambda runner: None


def _deep_gemm(a, a_scales, weight, weight_scales, d, *block):
    d.copy_(block_product(a, a_scales, weight, weight_scales, d.dtype))


def _by_groups(x, size, **_):
    return per_token_cast_to_fp8(x, gran_k=size)


@contextlib.contextmanager
def running(monkeypatch, dtype):
    stand_ins = {
        "_is_cuda": True,
        "fp8_scaled_mm": gemm.fp8_scaled_mm,
        "scaled_fp8_quant": quantised,
        "static_quant_fp8": quantised,
        "sglang_per_token_quant_fp8": quantised,
        "sglang_per_token_group_quant_fp8": _by_groups,
        "per_token_group_quant_fp8": _by_groups,
    }
    for name, value in stand_ins.items():
        monkeypatch.setattr(fp8_utils, name, value, raising=False)
    monkeypatch.setattr(gemm, "_FP8_SCALED_MM", scaled_product)
    monkeypatch.setattr(fp8_kernel, "deep_gemm_fp8_fp8_bf16_nt", _deep_gemm)
    monkeypatch.setattr(fp8_utils, "get_w8a8_channelwise_fp8_config", lambda **_: None)
    monkeypatch.setattr(deep_gemm_wrapper, "ENABLE_JIT_DEEPGEMM", True)
    monkeypatch.setattr(fp8, "cutlass_fp8_supported", lambda: True)
    # That answer is also a default, taken at import.
    function = fp8_utils.apply_fp8_linear.__wrapped__
    defaults = function.__defaults__
    monkeypatch.setattr(function, "__defaults__", (*defaults[:3], True, *defaults[4:]))
    config_class = compressed_tensors.CompressedTensorsConfig
    monkeypatch.setattr(config_class, "_check_scheme_supported", lambda *_, **__: True)

    group = SimpleNamespace(world_size=2, rank_in_group=1, all_reduce=lambda x: x)
    graphs = SimpleNamespace(prefill=SimpleNamespace(tc_compiler="eager"))
    with (
        context.get_context().override_server_args(tp_size=2, chunked_prefill_size=2048),
        context.get_parallel().override(tp_rank=1, tp_group=group),
        context.override_platform(is_sm90=True),
        context.get_exec().graph.override(cuda_graph_config=graphs),
    ):
        yield


def quant_config(settings):
    return get_quantization_config(settings["quant_method"]).from_config(dict(settings))


def experts():
    layer = torch.nn.Module()
    vars(layer)["quant_method"] = object.__new__(UnquantizedFusedMoEMethod)
    return layer


def start(model, monkeypatch, batch_invariant=False):
    settings = context.get_exec().deterministic
    with (
        settings.override(enable_deterministic_inference=batch_invariant),
        context.get_parallel().override(tp_rank=0),
    ):
        ModelRunner.initialize(mock.Mock(model=model))
