"""SGLang as the second of two ranks, with PyTorch in place of its GPU kernels."""

import contextlib
from types import SimpleNamespace
from unittest import mock

import torch
from checkpoints import (
    EXACT,
    block_product,
    expert_sum,
    packed_product,
    quantised,
    rearrange,
    scaled_product,
)
from sglang.kernels.ops import gemm
from sglang.kernels.ops.gemm import fp8_kernel
from sglang.srt import runtime_context as context
from sglang.srt.hardware_backend.gpu.quantization import awq_kernels, gptq_kernels
from sglang.srt.layers import deep_gemm_wrapper, linear
from sglang.srt.layers.moe import topk
from sglang.srt.layers.moe.fused_moe_triton import fused_marlin_moe
from sglang.srt.layers.moe.fused_moe_triton import layer as fused_moe
from sglang.srt.layers.moe.moe_runner.triton_utils import fused_moe as triton_moe
from sglang.srt.layers.moe.token_dispatcher import standard
from sglang.srt.layers.quantization import fp8, fp8_utils, get_quantization_config
from sglang.srt.layers.quantization.compressed_tensors import compressed_tensors, schemes
from sglang.srt.layers.quantization.gptq.schemes import gptq_marlin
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

    monkeypatch.setattr(gptq_marlin, "verify_marlin_supported", lambda **_: None)
    for kind, name in (
        (gptq_kernels.GPTQMarlinLinearKernel, "apply"),
        (awq_kernels.AWQLinearKernel, "apply"),
        (schemes.CompressedTensorsWNA16, "apply_weights"),
        (schemes.CompressedTensorsW4A16Mxfp4, "apply_weights"),
        (schemes.CompressedTensorsW4A16Fp4, "apply_weights"),
    ):
        monkeypatch.setattr(kind, "process_weights_after_loading", staticmethod(rearrange))
        monkeypatch.setattr(kind, name, staticmethod(packed_product))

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
    method = settings["quant_method"].replace("gptq", "gptq_marlin")  # As it chooses on a GPU.
    return get_quantization_config(method).from_config(dict(settings))


def experts():
    layer = torch.nn.Module()
    vars(layer)["quant_method"] = object.__new__(UnquantizedFusedMoEMethod)
    return layer


@contextlib.contextmanager
def routed_experts(count, top_k, wide, narrow, settings, is_parallel, **options):
    """With its Triton or Marlin backend, whose kernels alone are stood in for."""

    def triton(hidden_states, topk_output, moe_runner_config, **_):
        weights = topk_output.topk_weights * moe_runner_config.routed_scaling_factor
        return hidden_states.copy_(
            expert_sum(hidden_states, EXACT[block], topk_output.topk_ids, weights)
        )

    def marlin(x, *tensors, routed_scaling_factor, **_):
        weights, ids = tensors[-2:]
        return expert_sum(x, EXACT[block], ids, weights * routed_scaling_factor).to(x.dtype)

    split, whole = ("ep", "tp") if is_parallel else ("tp", "ep")
    ranks = {
        f"moe_{split}_size": 2,
        f"moe_{split}_rank": 1,
        f"moe_{whole}_size": 1,
        f"moe_{whole}_rank": 0,
    }
    with (
        context.get_parallel().override(**ranks),
        mock.patch.object(triton_moe, "fused_experts", triton),
        mock.patch.object(fused_marlin_moe, "fused_marlin_moe", marlin),
        mock.patch.object(
            schemes.CompressedTensorsWNA16MoE,
            "process_weights_after_loading",
            staticmethod(rearrange),
        ),
        mock.patch.object(
            UnquantizedFusedMoEMethod, "forward", UnquantizedFusedMoEMethod.forward_cuda
        ),
        mock.patch.object(standard, "get_device", lambda: "cpu"),
    ):
        options |= {"quant_config": settings and quant_config(settings), "routed_scaling_factor": 2}
        block = fused_moe.FusedMoE(count, wide, narrow, 0, top_k, prefix="experts", **options)
        block.workspace = None
        yield block


def experts_of(block):
    return block


def run_experts(block, x, logits, ids, weights):
    return block(x, topk.StandardTopKOutput(weights / 2, ids, logits))


def start(model, monkeypatch, batch_invariant=False):
    settings = context.get_exec().deterministic
    with (
        settings.override(enable_deterministic_inference=batch_invariant),
        context.get_parallel().override(tp_rank=0),
    ):
        ModelRunner.initialize(mock.Mock(model=model))
