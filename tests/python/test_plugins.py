"""What the plug-ins share, in a server of our own. tests/python/servers has the real ones."""

import logging
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from tensors import E4M3, assert_close, dequantised, randn
from torch import nn

import tilewise
from tilewise import _plugins
from tilewise._plugins import gemms, repacking
from tilewise._plugins.__main__ import findings
from tilewise._plugins.servers import VLLM
from tilewise._plugins.takeover import UNSEEN_EXPERTS, Offer, take_over
from tilewise._torch import runtime
from tilewise.deep_gemm import per_block_cast_to_fp8, per_token_cast_to_fp8

N, K = 400, 384


class Dense:
    def __init__(self, layer, weight):
        layer.weight = nn.Parameter(weight, requires_grad=False)

    def apply(self, layer, x, bias=None):
        return nn.functional.linear(x, layer.weight, bias)

    def offer(self, layer):
        theirs = self.apply

        def attributes(multiply):
            return {"apply": partial(gemms.apply_dense, multiply, theirs)}

        return Offer("16-bit", gemms.DENSE, K, layer.dtype, self, attributes)


class Rows:
    def __init__(self, layer, weight):
        values, layer.scales = per_token_cast_to_fp8(weight, gran_k=K)
        layer.weight = nn.Parameter(values.T, requires_grad=False)

    def apply(self, layer, x, bias=None):
        a, scales = per_token_cast_to_fp8(x, gran_k=K)
        return self.gemm(a, layer.weight, scales, layer.scales, x.dtype, bias)

    def gemm(self, a, b, a_scales, b_scales, dtype, bias):
        result = (a.float() * a_scales) @ (b.float() * b_scales.T)
        return (result if bias is None else result + bias).to(dtype)

    def offer(self, layer):
        return Offer("FP8", gemms.SCALED, K, layer.dtype, self, self.attributes)

    def attributes(self, multiply):
        return {"gemm": partial(gemms.by_rows, multiply)}


class Tensors(Rows):
    def __init__(self, layer, weight):
        layer.scales = torch.full((1, 1), 0.01)
        layer.weight = nn.Parameter((weight * 100).clamp(-448, 448).to(E4M3).T, requires_grad=False)

    def apply(self, layer, x, bias=None):
        return self.gemm(
            (x / 0.01).clamp(-448, 448).to(E4M3), layer.weight, *[layer.scales] * 2, x.dtype, bias
        )


class Blocks(Rows):
    def __init__(self, layer, weight):
        values, layer.scales = per_block_cast_to_fp8(weight)
        layer.weight = nn.Parameter(values, requires_grad=False)

    def apply(self, layer, x, bias=None):
        a, scales = per_token_cast_to_fp8(x)
        result = self.gemm(a, layer.weight, scales.T.contiguous().T, layer.scales, x.dtype)
        return result if bias is None else result + bias

    def gemm(self, a, weight, a_scales, weight_scales, dtype):
        return (dequantised(a, a_scales, 1) @ dequantised(weight, weight_scales, 128).T).to(dtype)

    def attributes(self, multiply):
        return {"gemm": partial(gemms.by_blocks, multiply)}


class Layer(nn.Module):
    def __init__(self, method, dtype=torch.bfloat16, n=N):
        super().__init__()
        self.dtype = dtype
        self.bias = nn.Parameter(randn(n, dtype=dtype), requires_grad=False)
        self.quant_method = method(self, randn(n, K, dtype=dtype))

    def forward(self, x):
        return self.quant_method.apply(self, x, self.bias)


def start(*layers, batch_invariant=False):
    def consider(layer):
        if isinstance(layer, Layer):
            return layer.quant_method.offer(layer)
        return UNSEEN_EXPERTS if isinstance(layer, nn.Identity) else None

    return take_over(layers, consider, 512, batch_invariant)


@pytest.fixture(autouse=True)
def settings():
    before = tilewise.configure()
    yield
    tilewise.configure(**before)


@pytest.mark.parametrize("method", [Dense, Rows, Tensors, Blocks])
def test_a_taken_layer_gives_the_same_results(device, method):
    layer, inputs = Layer(method), [randn(tokens, K) for tokens in (0, 1, 33, 500)]
    before = [layer(x) for x in inputs]
    summary = start(layer)
    assert sum(summary.taken.values()) == 1, str(summary)
    for x, theirs in zip(inputs, before, strict=True):
        assert_close(layer(x), theirs)


class Packed:
    """compressed-tensors' INT4, whose words it reverses for its own kernel."""

    def process_weights_after_loading(self, layer):
        for parameter in layer.parameters():
            parameter.data.copy_(parameter.flip(0))

    def weight(self, layer, prefix=""):
        words, scales = (getattr(layer, f"{prefix}weight_{x}").flip(0) for x in ("packed", "scale"))
        codes = (words[..., None] >> torch.arange(0, 32, 4) & 15).flatten(-2)
        return (codes - 8) * scales.float().repeat_interleave(128, -1)

    def apply(self, layer, x, bias=None):
        return (x.float() @ self.weight(layer).T).to(x.dtype)


class PackedExperts(Packed):
    def apply(self, layer, x, ids, weights):
        gate, up = (self.weight(layer, "w13_") @ x.float().T).chunk(2, 1)
        results = (self.weight(layer, "w2_") @ (nn.functional.silu(gate) * up)).permute(2, 0, 1)
        return (results[torch.arange(len(x))[:, None], ids] * weights[..., None]).sum(1).to(x.dtype)


def packed_layer(method, shapes, **attributes):
    layer = nn.Module()
    vars(layer).update(quant_method=method, params_dtype=torch.bfloat16, **attributes)
    for prefix, (*rows, k) in shapes.items():
        words = torch.randint(-(2**31), 2**31, (*rows, k // 8)).int()
        for name, x in (("packed", words), ("scale", randn(*rows, k // 128) / 64)):
            layer.register_parameter(f"{prefix}weight_{name}", nn.Parameter(x, requires_grad=False))
    return layer


def test_a_packed_layer_is_taken_as_it_loads_and_can_be_loaded_again(device, monkeypatch):
    monkeypatch.setattr(repacking, "_verdicts", {})
    layer, x = packed_layer(Packed(), {"": (N, K)}, input_size=K, output_size=N), randn(9, K)
    repacking.watch(layer, repacking.packed_linear)
    for _ in range(2):
        twin = packed_layer(Packed(), {"": (N, K)})
        for ours, theirs in zip(layer.parameters(), twin.parameters(), strict=True):
            ours.data = theirs.clone()
        for each in (layer, twin):
            each.quant_method.process_weights_after_loading(each)
        assert_close(layer.quant_method.apply(layer, x), twin.quant_method.apply(twin, x))
        assert layer.weight_packed.numel() == 0
    assert str(start(layer)) == "takes INT4 linear layers (1)"


def test_experts_are_taken_as_they_load(device, monkeypatch):
    monkeypatch.setattr(repacking, "_verdicts", {})
    sizes = {"hidden_size": K, "intermediate_size_per_partition": 128, "top_k": 2}
    layer = packed_layer(PackedExperts(), {"w13_": (4, 256, K), "w2_": (4, K, 128)}, **sizes)

    def apply(layer, *routed):
        return repacking.run_experts(layer, routed, "silu")

    def call(routed):
        return layer.quant_method.apply(layer, *routed)

    repacking.watch(layer, lambda layer: repacking.experts(layer, "silu", 4, apply, call))
    layer.quant_method.process_weights_after_loading(layer)
    assert str(start(layer)) == "takes INT4 layers of experts (1)"


def test_writes_the_same_bits_into_a_caller_s_storage(device):
    layer, x = Layer(Dense), randn(20, K)
    for bias, output in ((None, randn(20, N)), (None, randn(N, 20).T), (layer.bias, randn(20, N))):
        assert gemms.apply_dense_into(None, layer, x, output, bias) is output
        assert torch.equal(output, tilewise.linear(x, layer.weight, bias))


@pytest.mark.gpu
@pytest.mark.parametrize("method", [Dense, Rows, Blocks])
def test_serving_compiles_nothing_and_is_batch_invariant(method):
    """FP8 with an FP16 result is not built in. No other process may share the cache."""
    with torch.device("cuda"):
        layer, x = Layer(method, torch.float16), randn(512, K, dtype=torch.float16)
    assert start(layer, batch_invariant=True).taken
    cache = Path(os.environ["TILEWISE_CACHE_DIR"])
    compiled = set(cache.rglob("nvrtc-*"))
    whole = layer(x)
    for tokens in range(1, 512, 3):
        assert torch.equal(layer(x[:tokens]), whole[:tokens])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = layer(x[:8])
    graph.replay()
    assert torch.equal(replayed, whole[:8])
    assert set(cache.rglob("nvrtc-*")) == compiled


def test_checks_each_kind_once_and_sums_up(emulated):
    layers = [Layer(Dense), Layer(Rows)]
    start(*layers)
    runs_for_two_kinds = len(emulated)
    emulated.clear()
    layers = [Layer(Dense), Layer(Dense), Layer(Rows), nn.Identity()]
    state = torch.get_rng_state()
    assert str(start(*layers, layers[0])).split("\n  ") == [
        "takes 16-bit linear layers (2)",
        "takes FP8 linear layers (1)",
        "leaves layers of experts (1): they were loaded in a way that the plug-in can't reach",
    ]
    assert len(emulated) == runs_for_two_kinds
    assert torch.equal(torch.get_rng_state(), state)


class OneFeatureOff(Dense):
    def apply(self, layer, x, bias=None):
        return super().apply(layer, x, bias).index_fill(1, torch.tensor([7]), 0)


class NotANumber(Dense):
    def apply(self, layer, x, bias=None):
        return super().apply(layer, x, bias) * torch.nan


class Failing(Rows):
    def attributes(self, multiply):
        return {"gemm": None}


class Bypassing(Rows):
    def attributes(self, multiply):
        return {"unused": multiply}


@pytest.mark.parametrize(
    ("method", "reason"),
    [
        (OneFeatureOff, "% off the server's"),
        (NotANumber, "nan% off the server's"),
        (Failing, "TypeError"),
        (Bypassing, "can't reach"),
    ],
)
def test_leaves_only_the_kind_that_fails_its_check(emulated, method, reason):
    layer = Layer(method)
    summary = start(layer, Layer(Dense))
    assert summary.taken == {"16-bit linear layers": 1} and reason in str(summary)
    assert not vars(layer.quant_method)


def test_layers_that_share_a_method_are_left_together(emulated):
    good, bad = Layer(Dense), Layer(Dense, n=8)
    bad.weight.fill_(torch.inf)
    bad.quant_method = good.quant_method
    assert not start(good, bad).taken and not vars(good.quant_method)


def test_leaves_other_gpus(emulated, monkeypatch):
    monkeypatch.setattr(runtime, "is_hopper", lambda gpu: False)
    assert "for Hopper" in str(start(Layer(Dense))) and not emulated


@pytest.fixture
def install_vllm(tmp_path, monkeypatch):
    """Of this version, as far as its metadata goes. Its package fails to import."""

    def install(version):
        for name, text in {
            "vllm/__init__.py": "raise ImportError('it has changed')",
            "vllm-0.dist-info/METADATA": f"Name: vllm\nVersion: {version}\n",
            "vllm-0.dist-info/entry_points.txt": "[vllm.general_plugins]\ntilewise = x\n",
        }.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.syspath_prepend(tmp_path)

    monkeypatch.setenv("TILEWISE_PLUGIN", "1")
    return install


@pytest.mark.parametrize("version", ["0.35.0", "0.360.0", "0.36.1.dev4+gabc", "0.36.0rc1"])
def test_leaves_a_version_that_it_does_not_know(install_vllm, caplog, version):
    install_vllm(version)
    _plugins.load_vllm()
    assert caplog.messages == [
        f"Tilewise takes no layers: the plug-in knows vLLM 0.36.x, but this is {version}"
    ]


def test_a_fault_does_not_stop_the_server(install_vllm, caplog):
    install_vllm("0.36.2+cu129")
    _plugins.load_vllm()
    assert "it has changed" in caplog.text


def test_only_the_first_rank_logs_unless_a_check_fails(install_vllm, emulated, caplog):
    install_vllm("0.36.0")
    caplog.set_level(logging.INFO, "vllm.tilewise")
    for method, is_first_rank in ((Dense, True), (Dense, False), (Failing, False)):
        start(Layer(method)).log(VLLM, is_first_rank)
    assert [record.levelname for record in caplog.records] == ["INFO", "WARNING"]


def test_does_nothing_without_its_variable():
    program = (
        "import sys, tilewise._plugins as plugins\n"
        "plugins.load_vllm(), plugins.load_sglang()\n"
        "assert not {'torch', 'vllm', 'sglang', 'deep_gemm'} & set(sys.modules)"
    )
    environment = os.environ | {"TILEWISE_PLUGIN": "0"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment) == b""


@pytest.mark.parametrize(
    ("version", "variables", "state", "advice"),
    [
        ("0.36.0", {}, "ok", "on, in vLLM 0.36.0"),
        ("0.36.0", {"TILEWISE_PLUGIN": ""}, "note", "set TILEWISE_PLUGIN=1"),
        ("0.36.0", {"VLLM_PLUGINS": "other"}, "warning", "add tilewise to that list"),
        ("0.26.0", {}, "warning", "knows vLLM 0.36.x"),
    ],
)
def test_tells_the_doctor(install_vllm, monkeypatch, version, variables, state, advice):
    install_vllm(version)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    found = {check: rest for check, *rest in findings()}["vLLM plug-in"]
    assert found[0] == state and advice in found[1]
