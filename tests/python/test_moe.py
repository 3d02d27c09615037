"""`tilewise.moe`: the reference on the CPU, and the kernels on a GPU, with guards round all."""

import pytest

import tilewise

torch = pytest.importorskip("torch")

from moe_cases import Guards, assert_near, expected, layer

on_gpu = pytest.mark.gpu
# Of what rounding activations to E4M3 does to a row.
FP8_TOLERANCE = 0.11


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=on_gpu)])
def guards(request, monkeypatch):
    torch.manual_seed(0)
    guards = Guards(request.param)
    guards.install(monkeypatch)
    if request.param == "cuda" and "falls_back" not in request.fixturenames:
        monkeypatch.setattr("tilewise._torch.mixture.launch.composed", None)
    yield guards
    assert guards.are_intact()


@pytest.fixture
def falls_back():
    """Lets a GPU's calls go without the kernels."""


def only_on_gpu(test):
    return pytest.mark.parametrize("guards", [pytest.param("cuda", marks=on_gpu)], indirect=True)(
        test
    )


def assert_right(arguments, tolerance=0.012, **options):
    result = tilewise.moe(**arguments, **options)
    assert result.dtype == arguments["x"].dtype
    assert_near(result, expected(**arguments, **options), tolerance)
    assert torch.equal(result, tilewise.moe(**arguments, **options))


def biases(guards, arguments):
    like = arguments["x"]
    return {
        f"{name}_bias": guards.holding(torch.randn(arguments[name].shape[:2]).to(like.dtype))
        for name in ("gate_up", "down")
    }


@pytest.mark.parametrize(("tokens", "top_k"), [(1, 1), (1, 8), (33, 11), (128, 8), (205, 5)])
def test_any_count_of_pairs(guards, tokens, top_k):
    assert_right(layer(guards, tokens, top_k=top_k))


@only_on_gpu
@pytest.mark.parametrize(
    ("tokens", "experts", "top_k"),
    [(1, 512, 10), (100, 512, 10), (700, 512, 10), (3, 1024, 2), (300, 1024, 4), (9001, 5, 8)],
)
def test_many_experts_or_tokens(guards, tokens, experts, top_k):
    assert_right(layer(guards, tokens, experts, top_k))


@only_on_gpu
@pytest.mark.parametrize(("hidden", "inner"), [(8, 8), (1032, 200), (2880, 712)])
def test_widths_that_fill_no_tile(guards, hidden, inner):
    assert_right(layer(guards, 37, hidden=hidden, inner=inner), 0.05 if hidden == 8 else 0.012)


@only_on_gpu
@pytest.mark.parametrize("format", [None, "mxfp4"])
def test_many_rows_are_copied_for_a_wide_first_gemm(guards, format):
    arguments = layer(guards, 2100, experts=3, hidden=160, inner=2048)
    arguments["expert_ids"][::7, 0] = -1
    for name in ("gate_up", "down") * bool(format):
        arguments[name] = tilewise.quantize(arguments[name], format)
    assert_right(arguments)


def test_no_tokens_or_no_slots(guards, falls_back):
    assert tilewise.moe(**layer(guards, 0)).shape == (0, 128)
    arguments = layer(guards, top_k=0)
    assert torch.equal(tilewise.moe(**arguments, residual=arguments["x"]), arguments["x"])


@pytest.mark.parametrize("tokens", [9, 600])
@pytest.mark.parametrize("routing", ["one expert", "two of many", "named twice"])
def test_lopsided_routing(guards, tokens, routing):
    arguments = layer(guards, tokens, experts=16)
    ids = arguments["expert_ids"]
    if routing == "named twice":
        ids[:, 1] = ids[:, 0]
    else:
        ids.copy_(15 if routing == "one expert" else 3 + 9 * (ids % 2))
    assert_right(arguments)


@pytest.mark.parametrize("tokens", [9, 600])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_ids_out_of_range_add_nothing(guards, tokens, dtype):
    arguments = layer(guards, tokens)
    limits = torch.iinfo(dtype)
    strangers = [-1, 8, 1024, limits.min, limits.max, 2**32 + 1 if dtype == torch.int64 else -8]
    ids = arguments["expert_ids"] = guards.holding(arguments["expert_ids"].to(dtype))
    ids.view(-1)[1:7] = torch.tensor(strangers)
    arguments["expert_weights"].view(-1)[1:7] = torch.nan
    assert_right(arguments)
    ids.fill_(-1)
    assert not tilewise.moe(**arguments).any()


@pytest.mark.parametrize("tokens", [9, 600])
def test_experts_on_other_gpus(guards, tokens):
    arguments = layer(guards, tokens, experts=4, top_k=4)
    arguments["expert_ids"].random_(-1, 13)
    result = tilewise.moe(**arguments, first_expert=4, global_experts=12)
    assert_near(result, expected(**arguments, names=[4, 5, 6, 7]))
    # The 9 is out of range too.
    places = guards.holding(torch.tensor([-1, 2, -1, 9, 0, -1, -1, 3, -1, -1, -1, 1]).int())
    assert_near(
        tilewise.moe(**arguments, expert_map=places), expected(**arguments, names=[4, 11, 1, 7])
    )


def test_float16_with_biases_a_residual_and_more_axes(guards):
    arguments = layer(guards, 12, dtype=torch.float16)
    arguments["expert_weights"] = guards.holding(arguments["expert_weights"].half())
    for name in ("x", "expert_ids", "expert_weights"):
        arguments[name] = arguments[name].unflatten(0, (3, 4))
    residual = guards.holding(torch.randn(3, 4, 128).half())
    assert_right(
        arguments, 0.002, activation="geglu", residual=residual, **biases(guards, arguments)
    )


@pytest.mark.parametrize("activation", ["swiglu", "geglu", "clamped_swiglu"])
@pytest.mark.parametrize("interleaved", [False, True])
def test_transposed_weights_as_gpt_oss_has_them(guards, activation, interleaved):
    arguments = layer(guards, 40, inner=72)
    arguments["x"] *= 4  # To reach the clamps.
    for name in ("gate_up", "down"):
        arguments[name] = guards.holding(arguments[name].mT).mT
    options = {"activation": activation, "interleaved": interleaved, **biases(guards, arguments)}
    assert_right(arguments, 0.016, **options)


def test_experts_without_a_gate(guards):
    assert_right(layer(guards, gates=1), activation="relu")


@pytest.mark.parametrize(
    ("options", "tokens"),
    [
        ({"format": "fp8", "activations": "fp8"}, 5),
        ({"format": "fp8", "activations": "fp8"}, 600),
        ({"format": "fp8", "activations": "fp8", "group_size": 0}, 5),
        ({"format": "int4", "zero_points": True}, 5),
        ({"format": "int4", "activations": "fp8"}, 5),
        ({"format": "mxfp4"}, 5),
        ({"format": "nvfp4"}, 5),
    ],
    ids=str,
)
def test_quantised_weights(guards, options, tokens):
    arguments = layer(guards, tokens, experts=4, hidden=256, inner=128)
    arguments["expert_ids"][0, 0] = -1
    for name in ("gate_up", "down"):
        arguments[name] = tilewise.quantize(arguments[name], **options)
    assert_right(arguments, FP8_TOLERANCE if "activations" in options else 0.012)


@only_on_gpu
@pytest.mark.parametrize(
    ("tokens", "hidden", "inner", "interleaved"),
    [(3, 256, 384, False), (3, 272, 144, True), (4096, 512, 1024, False), (2051, 272, 2048, False)],
)
def test_fp8_activations_are_rounded_as_the_reference_does(
    guards, tokens, hidden, inner, interleaved
):
    from tilewise._torch.mixture import composed
    from tilewise._torch.mixture import layer as functions

    arguments = layer(guards, tokens, experts=4, hidden=hidden, inner=inner)
    # Blocks of very different sizes show a scale that is in the wrong place.
    arguments["x"][:, :128] *= 8
    arguments["x"][::2] /= 16
    for name in ("gate_up", "down"):
        arguments[name] = tilewise.quantize(arguments[name], "fp8", activations="fp8")
    call = functions.call_of(**arguments, interleaved=interleaved)
    result = tilewise.moe(**arguments, interleaved=interleaved)
    assert_near(result, composed.compute(call).double(), 0.045)


def test_any_strides_and_addresses(guards):
    arguments = layer(guards)
    wanted = expected(**arguments, residual=arguments["x"])

    def within(tensor, before, after):
        whole = guards.holding(torch.nn.functional.pad(tensor, (before, after)))
        return whole[..., before : whole.shape[-1] - after]

    for before, after in [(8, 0), (1, 7), (0, 3)]:
        views = {name: within(tensor, before, after) for name, tensor in arguments.items()}
        views |= {name: within(arguments[name], 8, 8) for name in ("gate_up", "down")}
        assert_near(tilewise.moe(**views, residual=views["x"]), wanted)
    spread = arguments | {
        name: arguments[name].repeat_interleave(2, -1)[..., ::2] for name in ("x", "down")
    }
    assert_near(tilewise.moe(**spread, residual=spread["x"]), wanted)


@pytest.mark.parametrize(("dtype", "hidden"), [(torch.float32, 128), (torch.bfloat16, 100)])
def test_what_no_kernel_takes(guards, falls_back, dtype, hidden):
    assert_right(
        layer(guards, dtype=dtype, hidden=hidden), 1e-5 if dtype == torch.float32 else 0.016
    )


@only_on_gpu
@pytest.mark.parametrize("tokens", [4, 700])
def test_a_graph_of_several_layers_is_replayed_with_new_routing(guards, monkeypatch, tokens):
    arguments = layer(guards, tokens, experts=16)
    x, gate_up, down, *_ = arguments.values()
    logits = guards.holding(torch.randn(3, tokens, 16))
    monkeypatch.undo()  # So that each layer takes over the memory of the one before.

    def run(after_each=lambda: None):
        y = x
        for each in logits:
            routing = tilewise.route(each, 2)
            y = tilewise.moe(y, gate_up, down, *routing, residual=y)
            after_each()
        return y

    run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = run()
    for favourite in range(8):
        logits.normal_()[..., favourite] += favourite
        graph.replay()
        assert torch.equal(result, run(torch.cuda.synchronize))


@only_on_gpu
def test_after_a_warm_up_nothing_is_compiled_and_nothing_waits(guards):
    arguments = layer(guards, 40)
    tilewise.warm_up_moe(arguments["gate_up"], arguments["down"], 2, 40)
    before = tilewise.configure(compile="never")
    torch.cuda.set_sync_debug_mode("error")
    try:
        result = tilewise.moe(**arguments)
    finally:
        torch.cuda.set_sync_debug_mode("default")
        tilewise.configure(**before)
    assert_near(result, expected(**arguments))


def test_gradients(guards, monkeypatch):
    monkeypatch.undo()
    dtype = torch.bfloat16 if guards.device == "cuda" else torch.float64
    arguments = layer(guards, 20, dtype=dtype)
    arguments["expert_ids"].random_(-1, 7)
    arguments |= biases(guards, arguments) | {"residual": torch.randn_like(arguments["x"])}
    leaves = [x.requires_grad_() for x in arguments.values() if x.is_floating_point()]
    direction = torch.randn_like(arguments["x"])
    actual = torch.autograd.grad(tilewise.moe(**arguments), leaves, direction)
    exact = torch.autograd.grad(expected(**arguments), leaves, direction.double())
    for ours, right in zip(actual, exact, strict=True):
        assert_near(ours.flatten(), right.double().flatten(), 0.02 if ours.is_cuda else 1e-6)


@pytest.mark.parametrize("format", [None, "mxfp4"])
def test_it_compiles_to_one_operator_for_any_tokens(guards, monkeypatch, format):
    from torch._dynamo.testing import AotEagerAndRecordGraphs

    monkeypatch.undo()
    _, gate_up, down, *_ = layer(guards).values()
    if format:
        gate_up, down = tilewise.quantize(gate_up, format), tilewise.quantize(down, format)

    def block(x):
        return tilewise.moe(x, gate_up, down, *tilewise.route(x[:, :8], 2), residual=x)

    torch.compiler.reset()
    backend = AotEagerAndRecordGraphs()
    compiled = torch.compile(block, backend=backend, fullgraph=True, dynamic=True)
    for tokens in (5, 11):
        x = torch.randn(tokens, 128, device=guards.device).bfloat16()
        assert torch.equal(compiled(x), block(x))
    (graph,) = backend.fw_graphs
    assert graph.code.count("tilewise.moe") == graph.code.count("tilewise.route") == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gate_up": torch.zeros(8, 64, 128)}, r"gate_up has the shape .*expected \[8, 128, 128\]"),
        ({"down": torch.zeros(128, 64)}, "expected a matrix an expert"),
        ({"down": torch.zeros(8, 128, 64)}, "down is torch.float32; expected torch.bfloat16"),
        ({"expert_ids": torch.zeros(9, 2)}, "expected torch.int32 or torch.int64"),
        ({"expert_weights": torch.zeros(9, 3)}, r"expert_weights has .*expected \[9, 2\]"),
        ({"residual": torch.zeros(9, 128, device="meta").bfloat16()}, "residual is on meta"),
        ({"activation": "tanh"}, "activation is 'tanh'"),
        ({"activation": "relu", "interleaved": True}, "relu has no gate"),
        ({"expert_map": torch.zeros(8).int(), "first_expert": 1}, "not both"),
        ({"first_expert": 8, "global_experts": 12}, "expected at least 16"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(tilewise.InputError, match=f"tilewise.moe: .*{message}"):
        tilewise.moe(**layer(Guards("cpu")) | change)
