import random

import pytest

import tilewise

torch = pytest.importorskip("torch")

import attention_cases


def assert_right(call, lengths, tolerance):
    wanted = attention_cases.expected(call, lengths)
    got = tilewise.decode_attention(**call), call["k_cache"], call["v_cache"]
    assert got[0].is_contiguous() and got[0].dtype == call["q"].dtype
    for ours, theirs in zip(got, wanted, strict=True):
        torch.testing.assert_close(
            ours.double(),
            theirs.double(),
            rtol=tolerance,
            atol=tolerance,
            equal_nan=True,
            msg=lambda text: (
                f"{text}\n{ {name: getattr(x, 'shape', x) for name, x in call.items()} } {lengths}"
            ),
        )


def test_the_reference_is_right_with_any_options():
    rng = random.Random(0)
    torch.manual_seed(0)
    for _ in range(150):
        assert_right(*attention_cases.draw(rng, torch.float64, 8, 70), 1e-10)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("size", [64, 128, 256])
def test_the_kernels_are_right_with_any_options(dtype, size, monkeypatch):
    monkeypatch.setattr("tilewise._torch.attention.reference", None)
    rng = random.Random(size)
    torch.manual_seed(0)
    with torch.device("cuda"):
        for _ in range(60):
            assert_right(
                *attention_cases.draw(rng, dtype, size, 20_000), 4 * torch.finfo(dtype).eps
            )


@pytest.mark.gpu
def test_a_graph_follows_the_lengths_that_the_kernel_before_writes():
    with torch.device("cuda"):
        q, k, v = torch.randn(3, 2, 1, 4, 64, dtype=torch.bfloat16)
        caches = torch.randn(2, 2, 900, 4, 64, dtype=torch.bfloat16)
        lengths = torch.tensor([0, 500])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = tilewise.decode_attention(q, *caches, lengths.add_(100), k=k, v=v)
    for _ in range(3):
        graph.replay()
        assert torch.equal(result, tilewise.decode_attention(q, *caches, lengths, k=k, v=v))


@pytest.mark.gpu
def test_batch_invariance_covers_attention_and_norms():
    with torch.device("cuda"):
        q = torch.randn(70, 1, 8, 128, dtype=torch.bfloat16)
        k, v = torch.randn(2, 70, 700, 2, 128, dtype=torch.bfloat16)
        x = torch.randn(3000, 4096, dtype=torch.bfloat16)
    previous = tilewise.configure(batch_invariant=True)
    try:
        alone = tilewise.decode_attention(q[:1], k[:1, :333], v[:1, :333])
        assert torch.equal(alone, tilewise.decode_attention(q, k, v, 333)[:1])
        assert torch.equal(tilewise.layer_norm(x[:3]), tilewise.layer_norm(x)[:3])
    finally:
        tilewise.configure(**previous)


def small_call(size=8, dtype=torch.float32):
    torch.manual_seed(0)
    shapes = {
        "q": (2, 2, 4),
        "k": (2, 2, 2),
        "v": (2, 2, 2),
        "k_cache": (2, 6, 2),
        "v_cache": (2, 6, 2),
    }
    return {name: torch.randn(*shape, size, dtype=dtype) for name, shape in shapes.items()}


def test_tokens_that_have_no_place_are_not_written(device):
    call = small_call(64, torch.bfloat16)
    before = call["v_cache"].clone()
    assert tilewise.decode_attention(**call, lengths=torch.tensor([5, 99])).isfinite().all()
    before[0, 5] = call["v"][0, 0]
    assert torch.equal(call["v_cache"], before)

    pages = torch.tensor([[-1], [1]], dtype=torch.int32)
    assert tilewise.decode_attention(**call, lengths=0, pages=pages).isfinite().all()
    before[1, :2] = call["v"][1]
    assert torch.equal(call["v_cache"], before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lengths": 5}, "lengths is 5, but the cache has room for 0 to 4"),
        ({"lengths": None}, "lengths is 6, but the cache has room for 0 to 4"),
        ({"lengths": (3,)}, r"lengths has the shape \[3\]; expected \[2 or 1\]"),
        ({"lengths": (2,)}, "lengths is torch.bfloat16; expected torch.int32 or torch.int64"),
        ({"v": None}, "k and v go together"),
        ({"q": (2, 9, 4, 64)}, "q has 9 tokens; expected 1 to 8"),
        ({"q": (2, 2, 3, 64)}, "q has 3 heads; expected a multiple of the cache's 2"),
        ({"v_cache": (2, 5, 2, 64)}, r"v_cache has the shape \[2, 5, 2, 64\]; expected \[2, 6,"),
        ({"mask": (2, 2, 6)}, "mask is torch.bfloat16; expected torch.bool"),
        ({"sinks": (2,)}, r"sinks has the shape \[2\]; expected \[4\]"),
        ({"window": 0}, "window is 0"),
    ],
)
def test_a_bad_call_says_what_is_wrong(device, change, message):
    made = {
        name: torch.zeros(x, dtype=torch.bfloat16) if isinstance(x, tuple) else x
        for name, x in change.items()
    }
    with pytest.raises(tilewise.InputError, match=message):
        tilewise.decode_attention(**small_call(64, torch.bfloat16) | {"lengths": 1} | made)


def test_it_has_gradients():
    call = small_call(2, torch.float64)
    del call["k"], call["v"]
    inputs = [x.requires_grad_() for x in call.values()]
    assert torch.autograd.gradcheck(
        tilewise.decode_attention, [*inputs, torch.tensor([2, 5])], fast_mode=True
    )


def test_compiled_code_writes_the_cache(device):
    def step(q, k, v, k_cache, v_cache, lengths):
        caches = k_cache.transpose(1, 2), v_cache.transpose(1, 2)
        return tilewise.decode_attention(q, *caches, lengths, k=k, v=v)

    backend = "inductor" if device == "cuda" else "aot_eager"
    results = []
    for function in step, torch.compile(step, fullgraph=True, backend=backend):
        call = small_call(64, torch.bfloat16)
        call |= {name: call[name].transpose(1, 2).contiguous() for name in ("k_cache", "v_cache")}
        results += [(function(**call, lengths=torch.tensor([1, 4])), call)]
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_the_operator_keeps_to_its_schema(device):
    q, k, v, k_cache, v_cache = small_call(64, torch.bfloat16).values()
    arguments = q, k_cache, v_cache, None, k, v, *[None] * 7, 3, None, None, 1e-6, 0.0
    tilewise.decode_attention(q, k_cache, v_cache)
    torch.library.opcheck(
        torch.ops.tilewise.decode_attention,
        arguments,
        test_utils=("test_schema", "test_faketensor"),
    )
