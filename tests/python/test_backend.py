"""The backend of torch.compile. Without a GPU, its pass runs on graphs as Inductor lowers them."""

import math

import pytest

import tilewise

torch = pytest.importorskip("torch")

from tensors import assert_close, randn
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor.decomposition import select_decomp_table
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

from tilewise._torch.compiling.fusing import FuseGemms
from tilewise._torch.compiling.masks import drop_plain_masks
from tilewise._torch.models.merging import merge, merged_shapes


def fused(graph, inputs=()):
    FuseGemms(None, merged_shapes(inputs))(graph.graph)
    graph.graph.lint()
    graph.recompile()
    return graph


def spelt_gelu(x):
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def gated(y, activation=functional.silu, order=1):
    gate, up = y.chunk(2, -1)[::order]
    return activation(gate) * up


def apart(x, weights, biases=(None, None), activation=functional.silu):
    gate, up = (functional.linear(x, *each) for each in zip(weights, biases, strict=True))
    return up * activation(gate)


def used_twice(y):
    return y.relu() + y.sum(-1, keepdim=True)


# Of x (2, 3, 16), the weight (32, 16), its bias and a residual.
CASES = {
    "plain": (lambda x, w, b, r: x @ w.T, ["none"]),
    "bias": (lambda x, w, b, r: functional.linear(x, w, b), ["bias"]),
    "added bias": (lambda x, w, b, r: (x @ w.T + b).relu(), ["bias_relu"]),
    "silu": (lambda x, w, b, r: r + functional.silu(x @ w.T), ["silu_residual"]),
    "gelu": (lambda x, w, b, r: functional.gelu(x @ w.T, approximate="tanh"), ["gelu"]),
    "spelt gelu": (lambda x, w, b, r: spelt_gelu(functional.linear(x, w, b)), ["bias_gelu"]),
    "swiglu": (lambda x, w, b, r: gated(functional.linear(x, w, b)), ["bias_swiglu"]),
    "dropout": (
        lambda x, w, b, r: functional.dropout(functional.linear(x, w, b), 0.5, False) + r,
        ["bias_residual"],
    ),
    "sum of two": (lambda x, w, b, r: x @ w.T + (2 * x) @ w.T, ["none", "residual"]),
    "addmm": (lambda x, w, b, r: torch.addmm(r[0], x[0], w.T.contiguous()), ["residual"]),
    "batch": (lambda x, w, b, r: (x.mT @ r).relu(), ["none"]),
    "up first": (lambda x, w, b, r: gated(x @ w.T, order=-1), ["none"]),
    "geglu": (lambda x, w, b, r: gated(x @ w.T, spelt_gelu), ["geglu"]),
    "exact gelu": (
        lambda x, w, b, r: functional.gelu(functional.linear(x, w, b)),
        ["bias_gelu_erf"],
    ),
    "exact geglu": (lambda x, w, b, r: gated(x @ w.T, functional.gelu), ["none"]),
    "halves": (lambda x, w, b, r: apart(x, w.chunk(2)), ["swiglu"]),
    "biased halves": (
        lambda x, w, b, r: apart(x, w.chunk(2), b.chunk(2), spelt_gelu),
        ["bias_geglu"],
    ),
    "swapped halves": (lambda x, w, b, r: apart(x, w.chunk(2)[::-1]), ["none", "silu"]),
    "one bias": (lambda x, w, b, r: apart(x, w.chunk(2), (b[:16], None)), ["none", "bias_silu"]),
    "two inputs": (
        lambda x, w, b, r: functional.silu(x @ w[:16].T) * (2 * x @ w[16:].T),
        ["silu", "none"],
    ),
    "gate across k": (lambda x, w, b, r: gated(x @ w.T.contiguous()), ["none"]),
    "quick gelu": (lambda x, w, b, r: (y := x @ w.T) * torch.sigmoid(1.702 * y), ["none"]),
    "used twice": (lambda x, w, b, r: used_twice(x @ w.T), ["none"]),
    "returned too": (lambda x, w, b, r: torch.stack([y := x @ w.T, y + r]), ["none"]),
    "doubled": (lambda x, w, b, r: (y := x @ w.T) + y, ["none"]),
    "scaled sum": (lambda x, w, b, r: torch.add(r, x @ w.T, alpha=2), ["none"]),
    "wider sum": (lambda x, w, b, r: x @ w.T + r.float(), ["none"]),
    "broadcast sum": (lambda x, w, b, r: x @ w.T + r[:, :1], ["none"]),
    "late bias": (lambda x, w, b, r: (x @ w.T).relu() + b, ["relu"]),
    "late activation": (lambda x, w, b, r: (x @ w.T + r).relu(), ["residual"]),
    "scaled addmm": (lambda x, w, b, r: torch.addmm(b, x[0], w.T, beta=2), []),
    "float32": (lambda x, w, b, r: x.float() @ w.T.float(), []),
}


def operands(rows=3):
    return randn(2, rows, 16), randn(32, 16) / 4, randn(32), randn(2, rows, 32)


@pytest.mark.parametrize("name", CASES)
def test_fuses_what_the_kernel_can_do_and_no_more(emulated, name):
    (function, epilogues), inputs = CASES[name], operands()
    graph = fused(make_fx(function, select_decomp_table(), tracing_mode="fake")(*inputs))
    expected = function(*inputs)
    assert_close(graph(*inputs), expected, expected.dtype, tolerance=0.02)
    assert [run.epilogue for run in emulated] == epilogues


def test_separate_weights_make_one_gemm_for_as_long_as_they_are_merged(emulated):
    x, whole, _, _ = operands()
    weights = [nn.Parameter(half.clone(), requires_grad=False) for half in whole.chunk(2)]

    def graph():
        traced = make_fx(function, select_decomp_table(), tracing_mode="fake")
        return fused(traced(x, *weights), [x, *weights])

    def function(x, gate, up):
        return apart(x, (gate, up))

    separate = graph()
    merge(weights)
    joined = graph()
    for run, given in ((separate, weights), (joined, weights), (joined, weights[::-1])):
        assert_close(run(x, *given), function(x, *given), tolerance=0.02)
    assert [run.epilogue for run in emulated] == ["none", "silu", "swiglu", "none", "none"]


def without_plain_masks(function, *inputs, **options):
    """Its result, and for each attention whether that is "causal", "masked" or "plain"."""
    kinds = []

    def backend(module, _):
        drop_plain_masks(module)
        attend = functional.scaled_dot_product_attention
        for node in module.graph.find_nodes(op="call_function", target=attend):
            is_masked = len(node.args) > 3 or node.kwargs["attn_mask"] is not None
            is_causal = node.kwargs.get("is_causal")
            kinds.append("masked" if is_masked else "causal" if is_causal else "plain")
        return module

    torch.compiler.reset()
    return torch.compile(function, backend=backend, fullgraph=True, **options)(*inputs), kinds


def ones():
    return torch.ones(4, 4, dtype=torch.bool)


def written(write):
    mask = ones()
    write(mask)
    return mask


@torch.library.custom_op("tilewise_tests::hide", mutates_args=["mask"])
def hide(mask: torch.Tensor) -> None:
    mask[:, 0] = False


MASKS = {
    "none hidden": (lambda x: (torch.arange(4) >= 0).expand(4, 4), "plain"),
    "causal": (lambda x: torch.arange(4) <= torch.arange(4)[:, None], "causal"),
    "window": (lambda x: ones().tril().triu(-1), "masked"),
    "one row": (lambda x: ones().tril()[:1], "masked"),
    "of an input": (lambda x: x[0, 0, :, :4] > -100, "masked"),
    "random": (lambda x: torch.randint(1 << 30, (4, 4)) > 0, "masked"),
    "additive": (lambda x: torch.arange(1.0, 5).expand(4, 4), "masked"),
    "written": (lambda x: written(lambda mask: mask.tril_(1)), "masked"),
    "by a view": (lambda x: written(lambda mask: mask[:, 0].zero_()), "masked"),
    "by an operator": (lambda x: written(hide), "masked"),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", MASKS)
def test_drops_only_the_masks_that_are_fixed_and_plain(name, mode):
    (mask_for, kind), x = MASKS[name], torch.randn(1, 2, 4, 8)

    def attend(x):
        return functional.scaled_dot_product_attention(x, x, x, mask_for(x))

    with mode():
        result, kinds = without_plain_masks(attend, x)
        torch.testing.assert_close(result, attend(x))
    assert kinds == [kind]


@pytest.mark.parametrize(
    ("family", "dynamic", "kind"),
    [("bert", False, "plain"), ("gpt2", False, "causal"), ("bert", True, "masked")],
)
@torch.no_grad()
def test_drops_the_masks_that_transformers_builds_for_a_compiler(family, dynamic, kind):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 9}
    config = transformers.AutoConfig.for_model(family, use_cache=False, **sizes)
    model, ids = transformers.AutoModel.from_config(config).eval(), torch.randint(9, (2, 5))
    result, kinds = without_plain_masks(model, ids, dynamic=dynamic)
    torch.testing.assert_close(result[0], model(ids)[0])
    assert kinds == [kind]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(32, 128), nn.Linear(64, 32)

    def forward(self, x):
        return x + self.down(gated(self.up(x)))


def test_trains_and_infers_with_dynamic_sizes(device, request):
    model, backend = Block().bfloat16(), tilewise.compile_graph
    if device == "cpu":  # Inductor's code for a CPU takes a C++ compiler many seconds.
        backend = aot_autograd(
            fw_compiler=lambda graph, _: make_boxed_func(fused(graph)),
            decompositions=select_decomp_table(),
        )
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    for rows in (5, 9):
        x = randn(2, rows, 32, requires_grad=True)
        results = [run(x) for run in (compiled, model)]
        assert_close(*results, tolerance=0.02)
        grads = [torch.autograd.grad(y.sum(), (x, *model.parameters())) for y in results]
        for actual, expected in zip(*grads, strict=True):
            assert_close(actual, expected, tolerance=0.03)
    with torch.no_grad():
        assert_close(compiled(x), results[1], tolerance=0.02)
    if device == "cpu":
        epilogues = [run.epilogue for run in request.getfixturevalue("emulated")]
        assert epilogues[:2] == ["bias", "bias_residual"]
        assert epilogues[-2:] == ["bias_swiglu", "bias_residual"]


def test_passes_on_modes_and_options_and_keeps_the_user_s_pass(monkeypatch):
    monkeypatch.setattr(torch._inductor, "compile", lambda graph, inputs, settings: settings)
    seen, graph = [], torch.fx.Graph()
    options = {"post_grad_custom_pre_pass": seen.append, "shape-padding": True}
    settings = tilewise.compile_graph(
        torch.fx.GraphModule({}, graph), [], mode="reduce-overhead", options=options
    )
    assert settings["triton.cudagraphs"]
    assert settings["shape_padding"]
    settings["post_grad_custom_pre_pass"](graph)
    assert seen == [graph]
    assert settings["post_grad_custom_pre_pass"].uuid() is None
    assert FuseGemms().uuid() == FuseGemms().uuid() is not None


@pytest.mark.gpu
def test_leaves_no_gemm_to_cublas_in_a_cuda_graph():
    from torch._inductor.utils import run_and_get_code

    model = nn.Sequential(Block(), nn.LayerNorm(32), Block()).to("cuda", torch.bfloat16)
    compiled = torch.compile(model, backend=tilewise.compile_graph, mode="reduce-overhead")
    with torch.no_grad():
        _, [code] = run_and_get_code(compiled, randn(2, 7, 32).cuda())
        for _ in range(3):
            x = randn(2, 7, 32).cuda()
            assert_close(compiled(x), model(x), tolerance=0.03)
    assert code.count("= torch.ops.tilewise.linear.default(") == 4
    assert "extern_kernels." not in code
