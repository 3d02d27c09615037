"""vLLM as the second of two ranks, with PyTorch in place of its GPU kernels."""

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
from vllm import _custom_ops, envs
from vllm.config import DeviceConfig, VllmConfig, get_current_vllm_config, set_current_vllm_config
from vllm.distributed import parallel_state
from vllm.forward_context import set_forward_context
from vllm.model_executor.kernels import linear as kernels
from vllm.model_executor.layers import fused_moe, linear
from vllm.model_executor.layers.fused_moe import unquantized_fused_moe_method
from vllm.model_executor.layers.fused_moe.experts.triton_moe import (
    TritonExperts,
    TritonWNA16Experts,
)
from vllm.model_executor.layers.fused_moe.prepare_finalize import no_dp_ep
from vllm.model_executor.layers.quantization import (
    auto_awq,
    auto_gptq,
    fp8,
    get_quantization_config,
)
from vllm.model_executor.layers.quantization.compressed_tensors import compressed_tensors, schemes
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe import (
    compressed_tensors_moe_wna16 as wna16,
)
from vllm.plugins import load_general_plugins
from vllm.v1.worker import workspace
from vllm.v1.worker.gpu_worker import Worker

__all__ = ["linear"]

load_plugins = load_general_plugins
KERNELS = {}


def _cutlass_scaled_mm(a, b, scale_a, scale_b, out_dtype, bias=None):
    if scale_a.dim() == 2 and scale_a.shape[1] > 1:
        return block_product(a, scale_a, b.T, scale_b.T, out_dtype)
    return scaled_product(a, b, scale_a, scale_b, out_dtype, bias)


def _choose_kernel(config, **_):
    kernel = KERNELS["blocks" if config.activation_quant_key.scale.group_shape.col > 1 else "rows"]
    kernel.is_supported = classmethod(lambda *_: (True, None))
    return kernel


class PackedKernel:
    w_zp_name = None

    def __init__(self, config=None, *_, **__):
        self.config = config

    process_weights_after_loading = staticmethod(rearrange)
    apply_weights = staticmethod(packed_product)

    def input_quant_key(self):
        return None


def _stand_in_for_packed_kernels(monkeypatch):
    for module in (auto_gptq, auto_awq, schemes.compressed_tensors_wNa16):
        monkeypatch.setattr(module, "choose_mp_linear_kernel", lambda config: PackedKernel)
        monkeypatch.setattr(module, "verify_marlin_supported", lambda **_: None, raising=False)
    monkeypatch.setattr(auto_awq, "AutoAWQLinearMethod", auto_awq.AutoAWQMarlinLinearMethod)
    for name in ("mxfp4", "nvfp4"):
        module = getattr(schemes, f"compressed_tensors_w4a4_{name}")
        monkeypatch.setattr(module, f"init_{name}_linear_kernel", PackedKernel)


@contextlib.contextmanager
def running(monkeypatch, dtype):
    group = SimpleNamespace(world_size=2, rank_in_group=1, all_reduce=lambda x: x)
    monkeypatch.setattr(parallel_state, "_TP", group)
    monkeypatch.setattr(_custom_ops, "cutlass_scaled_mm", _cutlass_scaled_mm)
    monkeypatch.setattr(_custom_ops, "scaled_fp8_quant", quantised)
    monkeypatch.setattr(kernels, "choose_scaled_mm_linear_kernel", _choose_kernel)
    monkeypatch.setitem(KERNELS, "rows", kernels.CutlassFp8LinearKernel)
    monkeypatch.setitem(KERNELS, "blocks", kernels.CutlassFp8BlockLinearKernel)
    config_class = compressed_tensors.CompressedTensorsConfig
    monkeypatch.setattr(config_class, "_check_scheme_supported", lambda *_, **__: True)
    monkeypatch.setattr(envs, "environment_variables", dict(envs.environment_variables))

    config = VllmConfig(device_config=DeviceConfig("cpu"))
    config.model_config = SimpleNamespace(dtype=dtype, quantization_config=None, runner_type=None)
    config.compilation_config.backend = "eager"
    _stand_in_for_packed_kernels(monkeypatch)
    with set_current_vllm_config(config):
        _worker(monkeypatch, torch.nn.Module()).load_model()  # From then on, layers are watched.
        yield


def quant_config(settings):
    return get_quantization_config(settings["quant_method"]).from_config(dict(settings))


def experts():
    from vllm.model_executor.layers.fused_moe import UnquantizedFusedMoEMethod

    layer = torch.nn.Module()
    vars(layer)["quant_method"] = object.__new__(UnquantizedFusedMoEMethod)
    return layer


@contextlib.contextmanager
def routed_experts(count, top_k, wide, narrow, settings, is_parallel, **options):
    """With its Triton backend, whose kernels alone are stood in for."""

    def kernel(self, output, hidden_states, topk_weights, topk_ids, expert_map, **_):
        ids = topk_ids if expert_map is None else expert_map[topk_ids]
        output.copy_(expert_sum(hidden_states, EXACT[experts_of(block)], ids, topk_weights))

    config, alone = get_current_vllm_config(), SimpleNamespace(world_size=1, rank_in_group=0)
    config.parallel_config.enable_expert_parallel = is_parallel
    with contextlib.ExitStack() as stack:
        for module, name, backends in (
            (
                unquantized_fused_moe_method,
                "unquantized",
                unquantized_fused_moe_method.UnquantizedMoeBackend,
            ),
            (fp8, "fp8", fused_moe.oracle.fp8.Fp8MoeBackend),
            (wna16, "wna16", wna16.WNA16MoEBackend),
        ):
            kind = TritonWNA16Experts if name == "wna16" else TritonExperts
            choice = backends.TRITON, kind
            stack.enter_context(mock.patch.object(kind, "apply", kernel))
            stack.enter_context(
                mock.patch.object(module, f"select_{name}_moe_backend", return_value=choice)
            )
        stack.enter_context(mock.patch.multiple(parallel_state, _DP=alone, _PCP=alone))
        stack.enter_context(
            mock.patch.object(no_dp_ep, "moe_kernel_quantize_input", lambda x, *_, **__: (x, None))
        )
        workspace.init_workspace_manager(torch.device("cpu"))
        stack.callback(workspace.reset_workspace_manager)
        options |= {"quant_config": settings and quant_config(settings), "renormalize": False}
        block = fused_moe.layer.FusedMoEFactory(
            count, top_k, wide, narrow, prefix="experts", **options
        )
        yield block


def experts_of(block):
    return block.routed_experts


def run_experts(block, x, logits, ids, weights):
    with (
        mock.patch.object(block.router, "select_experts", return_value=(weights, ids)),
        set_forward_context(None, get_current_vllm_config()),
    ):
        return block._forward_impl(x, logits, None)


def start(model, monkeypatch, batch_invariant=False):
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", str(int(batch_invariant)))
    _worker(monkeypatch, model).load_model()


def _worker(monkeypatch, model):
    monkeypatch.setattr(Worker, "_validate_triton", lambda worker: None)
    monkeypatch.setattr(Worker, "load_model", lambda worker: None)
    worker = Worker(get_current_vllm_config(), 0, 0, "")
    worker.model_runner = SimpleNamespace(get_model=lambda: model, get_draft_model=lambda: None)
    return worker
