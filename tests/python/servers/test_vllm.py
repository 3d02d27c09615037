import sys

import pytest

torch = pytest.importorskip("torch")

from checkpoints import block_product
from tensors import assert_close, randn
from test_layers import K, N, loaded_layer

import tilewise.deep_gemm


@pytest.fixture
def server_name():
    return "vllm"


@pytest.fixture
def with_deep_gemm(server, monkeypatch):
    """vLLM finds `deep_gemm`, which is ours alone."""
    from vllm.model_executor.kernels.linear.fp8 import deep_gemm as kernel
    from vllm.utils import deep_gemm as wrapper

    monkeypatch.setitem(sys.modules, "deep_gemm", tilewise.deep_gemm)
    for module in (kernel, wrapper):
        monkeypatch.setattr(module, "is_deep_gemm_supported", lambda: True)
        monkeypatch.setattr(module, "is_deep_gemm_e8m0_used", lambda: True)
    monkeypatch.setattr(wrapper, "has_deep_gemm", lambda: True)


def test_loads_and_runs_with_our_deep_gemm(server, with_deep_gemm, emulated):
    server.KERNELS["blocks"] = server.kernels.DeepGemmFp8BlockLinearKernel
    layer, weight, bias = loaded_layer(server, "fp8 blocks")
    x = randn(37, K)
    assert_close(layer(x)[0], (x.double() @ weight.T + bias)[:, N // 2 :], tolerance=0.08)
    assert len(emulated) == 1


def test_takes_the_kernel_that_quantises_for_itself(server, with_deep_gemm, emulated, monkeypatch):
    """It is the default on Hopper. Its scales for few tokens aren't powers of two."""
    from vllm.model_executor.kernels.linear.fp8 import flashinfer

    def theirs(x, weight, scales, *_):
        cast = tilewise.deep_gemm.per_token_cast_to_fp8(x, use_ue8m0=len(x) >= 32)
        return block_product(*cast, weight, scales, x.dtype)

    monkeypatch.setattr(flashinfer, "_dynamic_flashinfer_deepgemm_blockscale_gemm_op", theirs)
    server.KERNELS["blocks"] = flashinfer.FlashInferFp8DeepGemmDynamicBlockLinearKernel
    layer, _, _ = loaded_layer(server, "fp8 blocks")
    before = layer(x := randn(40, K))[0]
    server.start(layer, monkeypatch)
    emulated.clear()
    assert_close(layer(x)[0], before)
    assert len(emulated) == 1


def test_takes_the_output_head(server, emulated, monkeypatch):
    from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead

    head = ParallelLMHead(1000, K)
    head.weight_loader(head.weight, weight := randn(1000, K))
    server.start(head, monkeypatch)
    emulated.clear()
    logits = head.quant_method.apply(head, x := randn(3, K), bias=None)
    assert_close(logits[:, :488], x.double() @ weight[512:].double().T)
    assert len(emulated) == 1


def test_graphs_compiled_with_other_layers_are_not_reused(server, monkeypatch):
    keys = [str(server.envs.compile_factors())]
    for dtype in (torch.bfloat16, torch.float32):
        server.start(loaded_layer(server, "16-bit", params_dtype=dtype)[0], monkeypatch)
        keys.append(str(server.envs.compile_factors()))
    assert len(set(keys)) == 3
