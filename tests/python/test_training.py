"""Swapped layers in eager and compiled training, which take the shortest way to a kernel."""

import copy
import random

import pytest

import tilewise

torch = pytest.importorskip("torch")

from tensors import assert_close, randn, random_view, small_model
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from tilewise._torch import launch


def swapped_twin(stock):
    model = copy.deepcopy(stock)
    tilewise.swap_linear(model)
    return model


def test_gradients_of_any_views_are_those_of_torch(device):
    for seed in range(300 if device == "cpu" else 30):
        rng = random.Random(seed)
        *rows, n, k = (rng.choice([1, 2, 8, 19, 40]) for _ in range(rng.randint(2, 5)))
        shapes = [(*rows, k), (n, k), (n,)][: rng.randint(2, 3)]
        ours = [random_view(rng, shape).requires_grad_(rng.random() < 0.7) for shape in shapes]
        rng.choice(ours).requires_grad_()
        exact = [x.detach().double().requires_grad_(x.requires_grad) for x in ours]
        results = tilewise.linear(*ours), functional.linear(*exact)
        assert_close(*results)
        grad = random_view(rng, results[0].shape)
        torch.autograd.backward(results, (grad, grad.double()))
        for x, reference in zip(ours, exact, strict=True):
            if x.requires_grad:
                assert_close(x.grad, reference.grad)


@pytest.mark.parametrize("is_traced", [False, True])
def test_second_derivatives_pass_through_copies_and_casts(device, is_traced):
    stock = small_model(torch.float32)
    ours = torch.compile(swapped_twin(stock), backend="eager", disable=not is_traced)
    x = randn(3, 4, 32, dtype=torch.float32, requires_grad=True)
    found = []
    for model in (ours, stock):
        with torch.autocast(device, torch.bfloat16):
            loss = model(x.transpose(0, 1)).float().square().sum()
        leaves = x, *model.parameters()
        first = torch.autograd.grad(loss, leaves, create_graph=True)
        found.append(torch.autograd.grad(sum(each.square().sum() for each in first), leaves))
    for ours, theirs in zip(*found, strict=True):
        assert_close(ours, theirs, torch.float32, 0.05)


def test_a_layer_is_one_node_whose_gradients_are_not_rounded(device):
    layer = swapped_twin(torch.nn.Linear(32, 24))
    x = randn(3, 40, 32).float().requires_grad_()
    with torch.autocast(device, torch.bfloat16):
        result = layer(x)
    assert [node.variable for node, _ in result.grad_fn.next_functions] == [x, *layer.parameters()]
    grad = randn(3, 40, 24)
    result.backward(grad)
    rows = grad.double().flatten(0, 1)
    exact = grad.double() @ layer.weight.bfloat16().double(), rows.T @ x.double().flatten(0, 1)
    for leaf, expected in zip((x, *layer.parameters()), (*exact, rows.sum(0)), strict=True):
        assert_close(leaf.grad, expected, torch.float32, 1e-5)


def test_a_compiled_layer_s_weight_gradient_is_not_rounded_either(device):
    layer = swapped_twin(torch.nn.Linear(32, 24))
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend=backend)
    for rows in (40, 7):
        x, grad = randn(3, rows, 32).float().requires_grad_(), randn(3, rows, 24)
        with torch.autocast(device, torch.bfloat16):
            results = compiled(x), layer(x)
        assert_close(*results)
        found = [torch.autograd.grad(y, (x, *layer.parameters()), grad) for y in results]
        for ours, eager, tolerance in zip(*found, (0.01, 1e-5, 0.01), strict=True):
            assert_close(ours, eager, torch.float32, tolerance)


@pytest.mark.parametrize("after_forward_mode", [False, True])
def test_a_usual_step_needs_no_plan(device, monkeypatch, after_forward_mode):
    monkeypatch.setattr("tilewise._torch.derivatives.uses_forward_mode", after_forward_mode)
    monkeypatch.setattr(launch, "_plans", {})
    model, x = swapped_twin(small_model()), randn(2, 5, 32, requires_grad=True)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    compiled(x).norm().backward()
    for run in (model, compiled, lambda x: tilewise.matmul(x, x.mT)):
        launch._plans.clear()
        with torch.device(device), torch.device(device):
            run(x).norm().backward()
        assert not launch._plans


def test_a_bias_s_gradient_is_a_gemm_with_ones(emulated):
    weight, bias = randn(24, 8), randn(24, requires_grad=True)
    for rows in (4, 7, 8, 5):
        grad = randn(rows, 24)
        result = tilewise.linear(randn(rows, 8), weight, bias)
        assert_close(torch.autograd.grad(result, bias, grad)[0], grad.double().sum(0))
        assert (emulated[-1].m, emulated[-1].n, emulated[-1].k) == (1, 24, rows)


@pytest.mark.gpu
def test_a_graph_captures_a_backward_pass():
    model, stream = swapped_twin(small_model().cuda()), torch.cuda.Stream()
    x, leaves = randn(77, 32).cuda(), list(model.parameters())
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        # The first capture finds no ones for the bias's gradient, and the second does.
        for _ in range(2):
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
                captured = torch.autograd.grad(model(x).square().sum(), leaves)
            x.normal_()
            graph.replay()
            expected = torch.autograd.grad(model(x).square().sum(), leaves)
            for pair in zip(captured, expected, strict=True):
                assert_close(*pair)


def test_inductor_is_given_matrices_and_may_lay_them_out(emulated):
    """Otherwise it would write out an operand once for each GEMM, or in a layout that we copy."""
    graphs = []
    model = torch.compile(swapped_twin(small_model()), backend=lambda g, _: graphs.append(g) or g)
    assert model(randn(5, 2, 32).transpose(0, 1)).shape == (2, 5, 16)
    calls = [node for node in graphs[0].graph.nodes if node.target is torch.ops.tilewise.linear]
    assert [node.args[0].meta["example_value"].shape for node in calls] == [(10, 32), (10, 64)]
    for operator in (torch.ops.tilewise.linear, torch.ops.tilewise.matmul):
        assert torch.Tag.flexible_layout in operator.default.tags


def test_each_sample_s_gradient_is_that_of_torch(emulated):
    x, weight = randn(3, 2, 5, 16), randn(8, 16)
    found = [
        torch.vmap(torch.func.grad(lambda w, x, f=linear: f(x, w).square().sum()), (None, 1))(
            weight, x
        )
        for linear in (tilewise.linear, functional.linear)
    ]
    assert_close(*found, tolerance=0.03)


def test_a_frozen_layer_keeps_only_its_weight(emulated):
    x, weight = randn(4, 16, requires_grad=True), randn(16, 16)
    result = tilewise.linear(x, weight)
    kept = result.grad_fn.saved_tensors
    assert kept[0] is None
    assert kept[1] is weight


def test_a_changed_operand_is_noticed(emulated):
    x, weight = randn(4, 16), randn(8, 16, requires_grad=True)
    result = tilewise.linear(x, weight)
    x.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_a_result_may_be_changed_in_place(device):
    x, weight = randn(4, 16), randn(8, 16, requires_grad=True)
    found = [
        torch.autograd.grad(linear(x, weight).relu_().sum(), weight)[0]
        for linear in (tilewise.linear, functional.linear)
    ]
    assert_close(*found)


def test_a_checkpoint_does_not_repeat_its_last_layer(emulated):
    stock, x = small_model(), randn(4, 32)
    model = swapped_twin(stock)
    for each in (stock, model):
        checkpoint(each, x, use_reentrant=False).sum().backward()
    assert [run.b_layout for run in emulated].count("col") == 3
    assert_close(model[0].weight.grad, stock[0].weight.grad, tolerance=0.03)


def test_a_checkpoint_may_be_repeated_without_the_mode_that_saw_it(emulated):
    stock, x = small_model(), randn(4, 32)
    model = swapped_twin(stock)
    for each in (stock, model):
        with FlopCounterMode(display=False):
            result = checkpoint(each, x, use_reentrant=False)
        result.sum().backward()
    assert_close(model[0].weight.grad, stock[0].weight.grad, tolerance=0.03)


@pytest.mark.gpu
def test_a_weight_is_cast_once_in_each_autocast_region():
    layer = swapped_twin(torch.nn.Linear(32, 24, bias=False).cuda())
    x = randn(8, 32).cuda().requires_grad_()
    for _ in range(2):
        layer.weight.data.normal_()
        with torch.autocast("cuda", torch.bfloat16):
            results = layer(x), layer(x)
            theirs = x @ layer.weight.T, functional.linear(x, layer.weight)
        casts = [result.grad_fn.saved_tensors[1] for result in results]
        casts.append(theirs[1].grad_fn._saved_mat2)
        assert len({cast.data_ptr() for cast in casts}) == 1
        assert_close(results[1], theirs[0])


def test_warm_up_covers_the_float32_gradients_of_autocast(emulated):
    model = swapped_twin(small_model(torch.float32))
    with torch.autocast("cpu", torch.bfloat16):
        tilewise.warm_up(model, 8)
        warmed = emulated[:]
        result = model(randn(8, 32, dtype=torch.float32, requires_grad=True))
    result.sum().backward()
    forms = [
        {(run.a_layout, run.b_layout, run.epilogue, run.out_dtype) for run in runs}
        for runs in (emulated[len(warmed) :], warmed)
    ]
    assert ("col", "row", "none", torch.float32) in forms[0]
    assert forms[0] <= forms[1]
