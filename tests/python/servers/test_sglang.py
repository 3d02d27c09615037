import subprocess
import sys

import pytest

torch = pytest.importorskip("torch")

from tensors import randn
from test_layers import K, N, loaded_layer

from tilewise.deep_gemm import per_token_cast_to_fp8


@pytest.fixture
def server_name():
    return "sglang"


@pytest.mark.parametrize("format", ["16-bit", "compressed blocks"])
def test_writes_into_the_caller_s_storage(server, format, emulated, monkeypatch):
    layer, _, _ = loaded_layer(server, format, "RowParallelLinear")
    server.start(layer, monkeypatch)
    emulated.clear()
    x, output = randn(9, K // 2), randn(9, N)
    layer(x, output_tensor=output)
    assert torch.equal(output, layer(x)[0]) and len(emulated) == 2


def test_takes_input_that_is_quantised_already(server, emulated, monkeypatch):
    layer, _, _ = loaded_layer(server, "fp8 blocks")
    server.start(layer, monkeypatch)
    emulated.clear()
    x = randn(9, K)
    assert torch.equal(layer(per_token_cast_to_fp8(x))[0], layer(x)[0]) and len(emulated) == 2


def test_imports_and_runs_with_our_deep_gemm(server):
    program = """
import emulator, pytest, torch, tilewise.deep_gemm as ours
runs = emulator.install(pytest.MonkeyPatch())
ours.install()
import sglang.srt.utils
with pytest.MonkeyPatch.context() as patch:
    patch.setattr(sglang.srt.utils, "is_cuda", lambda: True)
    patch.setattr(sglang.srt.utils, "get_device_sm", lambda: 90)
    from sglang.srt.layers import deep_gemm_wrapper as wrapper
wrapper.compile_utils._DO_COMPILE_ALL = False
ones = torch.ones(8, 256)
(a, scales), b = ours.per_token_cast_to_fp8(ones), ours.per_block_cast_to_fp8(ones)
d = torch.empty(8, 8, dtype=torch.bfloat16)
with wrapper.configure_deep_gemm_num_sms(None):
    wrapper.gemm_nt_f8f8bf16((a, wrapper.get_mn_major_tma_aligned_tensor(scales)), b, d)
assert (d == 256).all() and len(runs) == 1
"""
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path = {sys.path}{program}"], check=True
    )
