"""vLLM as the second of two ranks, with PyTorch in place of its GPU kernels."""

import contextlib
from types import SimpleNamespace

import torch
from checkpoints import block_product, quantised, scaled_product
from vllm import _custom_ops, envs
from vllm.config import DeviceConfig, VllmConfig, get_current_vllm_config, set_current_vllm_config
from vllm.distributed import parallel_state
from vllm.model_executor.kernels import linear as kernels
from vllm.model_executor.layers import linear
from vllm.model_executor.layers.quantization import get_quantization_config
from vllm.model_executor.layers.quantization.compressed_tensors import compressed_tensors
from vllm.plugins import load_general_plugins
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
    with set_current_vllm_config(config):
        yield


def quant_config(settings):
    return get_quantization_config(settings["quant_method"]).from_config(dict(settings))


def experts():
    from vllm.model_executor.layers.fused_moe import UnquantizedFusedMoEMethod

    layer = torch.nn.Module()
    vars(layer)["quant_method"] = object.__new__(UnquantizedFusedMoEMethod)
    return layer


def start(model, monkeypatch, batch_invariant=False):
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", str(int(batch_invariant)))
    monkeypatch.setattr(Worker, "_validate_triton", lambda worker: None)
    monkeypatch.setattr(Worker, "load_model", lambda worker: None)
    worker = Worker(get_current_vllm_config(), 0, 0, "")
    worker.model_runner = SimpleNamespace(get_model=lambda: model, get_draft_model=lambda: None)
    worker.load_model()
