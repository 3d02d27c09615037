import pytest

torch = pytest.importorskip("torch")

from checkpoints import FORMATS, load
from tensors import assert_close, randn

N, K = 768, 512
OURS = {None: "BF16", "tensor": "FP8", "channel": "FP8", "block": "block FP8"}


def loaded_layer(server, format, kind="ColumnParallelLinear", **options):
    """The second rank's shard, with the whole layer's exact weight and bias."""
    settings = FORMATS[format][0]
    config = settings and server.quant_config(settings)
    layer = getattr(server.linear, kind)(K, N, quant_config=config, prefix="proj", **options)
    return layer, *load(layer, format, N, K)


def launches(runs):
    return [run for run in runs if not hasattr(run, "warmed")]


@pytest.mark.parametrize("format", FORMATS)
def test_takes_sharded_layers(server, format, emulated, monkeypatch, caplog):
    column, weight, bias = loaded_layer(server, format)
    row, row_weight, _ = loaded_layer(server, format, "RowParallelLinear")
    inputs = [randn(1, K), randn(37, K), randn(2, 5, K)]

    def outputs():
        return [(column(x)[0], row(x[..., K // 2 :].contiguous())[0]) for x in inputs]

    theirs = outputs()
    assert not emulated
    server.start(torch.nn.ModuleList([column, row, server.experts()]), monkeypatch)
    assert caplog.messages[-1].splitlines()[1:] == [
        f"  takes {OURS[FORMATS[format][1]]} linear layers (2)",
        "  leaves layers of experts (1): they were loaded in a way that the plug-in can't reach",
    ]
    warmed = {
        (run.n, run.k, run.scaling, run.epilogue) for run in emulated if hasattr(run, "warmed")
    }

    emulated.clear()
    ours = outputs()
    assert len(emulated) == 2 * len(inputs)
    assert {(run.n, run.k, run.scaling, run.epilogue) for run in emulated} <= warmed
    for x, our, their in zip(inputs, ours, theirs, strict=True):
        assert_close(our[0], their[0])
        assert_close(our[1], their[1])
        x = x.double()
        assert_close(our[0], (x @ weight.T + bias)[..., N // 2 :], tolerance=0.06)
        assert_close(our[1], x[..., K // 2 :] @ row_weight[:, K // 2 :].T, tolerance=0.06)


@pytest.mark.parametrize("dtype", [torch.float16])
@pytest.mark.parametrize("format", ["16-bit", "compressed channels"])
def test_takes_float16_models(server, format, emulated, monkeypatch):
    layer, weight, bias = loaded_layer(server, format)
    server.start(layer, monkeypatch)
    emulated.clear()
    x = randn(9, K, dtype=torch.float16)
    assert_close(layer(x)[0], (x.double() @ weight.T + bias)[:, N // 2 :], torch.float16, 0.06)
    assert len(emulated) == 1


@pytest.mark.parametrize("format", ["16-bit", "fp8", "compressed static", "fp8 blocks"])
def test_compiles_once_for_all_token_counts(server, format, emulated, monkeypatch):
    layer, _, _ = loaded_layer(server, format)
    server.start(layer, monkeypatch)
    graphs = []

    def noted(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch._dynamo.reset()
    compiled = torch.compile(layer, backend=noted, fullgraph=True)
    for tokens in (7, 200):
        x = randn(tokens, K)
        torch._dynamo.mark_dynamic(x, 0)
        emulated.clear()
        result = compiled(x)[0]
        assert len(emulated) == 1
        assert torch.equal(result, layer(x)[0])
    assert len(graphs) == 1


@pytest.mark.parametrize("format", ["16-bit", "fp8 blocks"])
def test_follows_batch_invariant_mode(server, format, emulated, monkeypatch):
    layer, _, _ = loaded_layer(server, format)
    server.start(layer, monkeypatch, batch_invariant=True)
    layer(randn(4, K))
    assert launches(emulated)[-1].m == 4 and all(run.batch_invariant for run in emulated)


@pytest.mark.parametrize("format", ["16-bit", "fp8", "fp8 blocks"])
def test_leaves_a_kind_whose_result_differs(server, format, emulated, monkeypatch, caplog):
    import emulator

    layer, _, _ = loaded_layer(server, format)
    before = layer(x := randn(4, K))[0]
    right = emulator.multiply
    monkeypatch.setattr(
        emulator, "multiply", lambda call, *rest: (setattr(call, "alpha", 1.1), right(call, *rest))
    )
    server.start(layer, monkeypatch)
    assert caplog.records[-1].levelname == "WARNING"
    assert "takes no layers" in caplog.text and "% off the server's" in caplog.text
    emulated.clear()
    assert torch.equal(layer(x)[0], before) and not emulated


def test_leaves_other_formats(server, emulated, monkeypatch, caplog):
    layer, _, _ = loaded_layer(server, "16-bit", params_dtype=torch.float32)
    server.start(layer, monkeypatch)
    assert "leaves linear layers of UnquantizedLinearMethod (1)" in caplog.text and not emulated
