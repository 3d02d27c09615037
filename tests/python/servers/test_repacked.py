"""Layers that are taken as they load. The servers' kernels' stand-ins know the exact weights."""

from unittest import mock

import pytest

torch = pytest.importorskip("torch")

from checkpoints import EXACT, EXPERT_FORMATS, PACKED_FORMATS, expert_sum, matrix
from tensors import assert_close, randn
from test_layers import K, N

import tilewise
from tilewise._plugins import repacking

EXPERTS, TOP_K, WIDE, NARROW = 4, 2, 256, 256


@pytest.fixture(autouse=True)
def no_verdicts(monkeypatch):
    monkeypatch.setattr(repacking, "_verdicts", {})


def packed_layer(server, format, kind="ColumnParallelLinear", off=1):
    """The second rank's shard, with its exact weight and bias."""
    config = server.quant_config(PACKED_FORMATS[format])
    layer = getattr(server.linear, kind)(K, N, quant_config=config, prefix="proj")
    tensors, exact = matrix(PACKED_FORMATS[format], N, K)
    tensors["bias"] = bias = randn(N)
    for name, parameter in layer.named_parameters():
        parameter.weight_loader(parameter, tensors[name])
    is_row = kind.startswith("Row")
    exact, bias = (exact[:, K // 2 :], 0) if is_row else (exact[N // 2 :], bias[N // 2 :])
    EXACT[layer] = off * exact
    layer.quant_method.process_weights_after_loading(layer)
    return layer, exact, bias


@pytest.mark.parametrize("format", PACKED_FORMATS)
def test_takes_sharded_packed_layers(server, format, emulated, monkeypatch, caplog):
    kinds = ["ColumnParallelLinear", "RowParallelLinear", "ColumnParallelLinear"]
    loaded = [packed_layer(server, format, kind) for kind in kinds]
    assert len(emulated) == 2 * 2
    server.start(torch.nn.ModuleList([layer for layer, _, _ in loaded]), monkeypatch)
    assert caplog.messages[-1].splitlines()[1:] == [
        f"  takes {format.split()[0]} linear layers (3)"
    ]
    for layer, weight, bias in loaded:
        assert sum(x.numel() for x in layer.parameters() if x.dim() > 1) == 0
        emulated.clear()
        x = randn(2, 5, weight.shape[1])
        assert_close(layer(x)[0], x.double() @ weight.T + bias)
        assert len(emulated) == 1


def test_a_packed_layer_compiles_once_for_all_token_counts(server, emulated):
    (layer, _, _), graphs = packed_layer(server, "INT4 awq"), []
    torch._dynamo.reset()
    compiled = torch.compile(layer, backend=lambda g, _: graphs.append(g) or g, fullgraph=True)
    for tokens in (7, 200):
        torch._dynamo.mark_dynamic(x := randn(tokens, K), 0)
        assert torch.equal(compiled(x)[0], layer(x)[0])
    assert len(graphs) == 1


def test_leaves_a_packed_kind_whose_result_differs(server, emulated, monkeypatch, caplog):
    loaded = [packed_layer(server, "INT4 gptq", off=1.2) for _ in range(2)]
    server.start(torch.nn.ModuleList([layer for layer, _, _ in loaded]), monkeypatch)
    assert caplog.records[-1].levelname == "WARNING"
    assert "leaves linear layers (2): Error: the result is" in caplog.text
    emulated.clear()
    for layer, weight, bias in loaded:
        assert layer.qweight.numel() == weight.numel() // 8
        assert_close(layer(x := randn(3, K))[0], 1.2 * x.double() @ weight.T + bias)
    assert not emulated


def load_experts(server, block, format, is_parallel):
    """Returns this rank's exact weights, in which other ranks' experts are zeros."""
    layer, exact = server.experts_of(block), {}
    for part, shape in (("w1", (NARROW, WIDE)), ("w3", (NARROW, WIDE)), ("w2", (WIDE, NARROW))):
        exact[part] = torch.zeros(EXPERTS, *shape, dtype=torch.float64)
        for expert in range(EXPERTS):
            tensors, exact[part][expert] = matrix(EXPERT_FORMATS[format], *shape)
            for name, tensor in tensors.items():
                name = f"{'w2' if part == 'w2' else 'w13'}_{name}"
                parameter = getattr(layer, name)
                parameter.weight_loader(parameter, tensor, name, part, expert)
    gate, up, down = exact.values()
    half = slice(NARROW // 2, None)
    local = slice(EXPERTS // 2, None)
    EXACT[layer] = (
        [x[local] for x in exact.values()]
        if is_parallel
        else (gate[:, half], up[:, half], down[..., half])
    )
    layer.quant_method.process_weights_after_loading(layer)
    return EXACT[layer]


def routed(tokens):
    logits = torch.randn(tokens, EXPERTS, dtype=torch.float32)
    weights, ids = logits.softmax(1).topk(TOP_K)
    return randn(tokens, WIDE), logits, ids.int(), weights


@pytest.mark.parametrize("is_parallel", [False, True], ids=["tensor", "expert"])
@pytest.mark.parametrize("format", EXPERT_FORMATS)
def test_takes_experts(server, format, is_parallel, monkeypatch, caplog):
    sizes = EXPERTS, TOP_K, WIDE, NARROW
    with server.routed_experts(*sizes, EXPERT_FORMATS[format], is_parallel) as block:
        exact = load_experts(server, block, format, is_parallel)
        server.start(block, monkeypatch)
        assert caplog.messages[-1].splitlines()[1:] == [f"  takes {format} layers of experts (1)"]
        for attempt in range(1 if format == "INT4" else 2):
            if attempt:  # Weights that need no packing can be updated in place.
                exact = load_experts(server, block, format, is_parallel)
            calls = mock.Mock(wraps=tilewise.moe)
            monkeypatch.setattr(repacking, "moe", calls)
            x, logits, ids, weights = routed(9)
            result = server.run_experts(block, x.clone(), logits, ids, weights)
            expected = expert_sum(x, exact, ids - is_parallel * EXPERTS // 2, weights)
            assert_close(result, expected, tolerance=0.08 if format == "FP8" else 0.015)
            assert calls.call_count == 1


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"activation": "gelu"}, "their activation is gelu"), ({"swiglu_limit": 7.0}, "is clamped")],
)
def test_leaves_experts_that_compute_something_else(server, options, reason, monkeypatch, caplog):
    with server.routed_experts(EXPERTS, TOP_K, WIDE, NARROW, None, False, **options) as block:
        load_experts(server, block, "BF16", False)
        server.start(block, monkeypatch)
    assert "leaves layers of experts (1)" in caplog.text and reason in caplog.text
