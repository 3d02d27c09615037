"""The PyTorch functions inside models, compilers, graphs and streams."""

import copy
import pickle
import subprocess
import sys
import threading

import pytest

import tilewise

torch = pytest.importorskip("torch")

from tensors import E4M3, assert_close, randn, scales
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode


def small_model(dtype=torch.bfloat16):
    return nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 16, bias=False)).to(dtype)


@pytest.mark.parametrize("name", ["matmul", "linear", "scaled_matmul", "grouped_matmul"])
def test_is_registered_correctly(emulated, name):
    a, b = randn(2, 8, 32, requires_grad=True), randn(16, 32, requires_grad=True)
    arguments = {
        "matmul": (a, b.detach().T.requires_grad_()),
        "linear": (a, b, randn(16, requires_grad=True), randn(8, 16), None, False),
        "scaled_matmul": (
            *(a.detach().to(E4M3), b.detach().to(E4M3).T, scales(2, 8, 1), scales(1, 16)),
            *(None, torch.float16, True),
        ),
        "grouped_matmul": (
            *(randn(16, 32, requires_grad=True), randn(2, 32, 16, requires_grad=True)),
            *(tilewise.pad_groups([8, 8], 8)[1], None, None, 8, 0),
        ),
    }[name]
    # PyTorch's check of the schema can't compare FP8 tensors.
    checks = ["test_schema"] * (name != "scaled_matmul")
    checks += ["test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic"]
    torch.library.opcheck(getattr(torch.ops.tilewise, name), arguments, test_utils=checks)


def test_compiles_whole_with_dynamic_sizes_and_gradients(device):
    model, weight = small_model(), randn(32, 16)
    tilewise.swap_linear(model)

    def function(x):
        hidden = tilewise.linear(model(x), weight, activation="swiglu")
        return tilewise.matmul(hidden, weight.T)

    # Inductor's code for a CPU takes a C++ compiler many seconds.
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=backend)
    for rows in (8, 24):
        x = randn(rows, 32, requires_grad=True)
        results = [run(x) for run in (compiled, function)]
        assert_close(*results, tolerance=0.03)
        grads = [torch.autograd.grad(y.sum(), (x, model[0].bias)) for y in results]
        for actual, expected in zip(*grads, strict=True):
            assert_close(actual, expected, tolerance=0.03)


def test_may_be_first_used_inside_a_compiled_function():
    program = (
        "import torch, tilewise\n"
        "x = torch.empty(3, 3, device='meta', dtype=torch.half)\n"
        "show = lambda graph, inputs: print(graph.code) or graph\n"
        "torch.compile(lambda: tilewise.matmul(x, x), fullgraph=True, backend=show)()\n"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "torch.ops.tilewise.matmul" in output


def test_modes_transforms_and_tracers_see_the_operator(emulated):
    seen = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(str(function))
            return function(*args, **(kwargs or {}))

    a, b = randn(3, 4, 16), randn(16, 8)
    expected = tilewise.matmul(a, b)
    with Recorder():
        tilewise.matmul(a, b)
    assert seen == ["tilewise.matmul.default"]
    assert torch.equal(torch.vmap(lambda x: tilewise.matmul(x, b))(a), expected)

    model, x = small_model(), randn(4, 32)
    tilewise.swap_linear(model)
    program = torch.export.export(model, (x,))
    assert str(program.graph).count("tilewise.linear") == 2
    assert torch.equal(program.module()(x), model(x))


def test_has_second_derivatives(emulated):
    def penalty(multiply, a, b):
        (grad,) = torch.autograd.grad(multiply(a, b).square().sum(), a, create_graph=True)
        return torch.autograd.grad(grad.square().sum(), b)[0]

    a, b = randn(4, 16, requires_grad=True), randn(16, 8, requires_grad=True)
    assert_close(penalty(tilewise.matmul, a, b), penalty(torch.matmul, a, b), tolerance=0.03)


def test_a_frozen_layer_keeps_no_activations(emulated):
    x, weight = randn(4, 16, requires_grad=True), randn(16, 16)
    hidden = x * 1
    result = tilewise.linear(hidden, weight, residual=hidden)
    hidden.zero_()  # Autograd would object if it had kept this.
    result.sum().backward()
    assert_close(x.grad, weight.double().sum(0).expand(4, 16) + 1)


def test_fp8_has_no_gradient(emulated):
    a = randn(16, 16, dtype=E4M3)
    result = tilewise.scaled_matmul(a, a.T, scales().requires_grad_(), scales())
    with pytest.raises(RuntimeError, match="has no gradient"):
        result.sum().backward()


def test_swapped_layers_keep_their_parameters_and_hooks(device):
    stock, x = small_model(), randn(2, 5, 32)
    model = copy.deepcopy(stock)
    weight, hooked = model[0].weight, []
    model[0].register_forward_hook(lambda *_: hooked.append(True))
    assert tilewise.swap_linear(model, constant_weights=True) == 2
    with torch.inference_mode():
        for _ in range(2):
            assert_close(model(x), stock(x), tolerance=0.02)
    assert model[0].weight is weight
    assert hooked == [True, True]
    assert model.state_dict().keys() == stock.state_dict().keys()
    assert pickle.loads(pickle.dumps(model[2])).constant_weight


def test_swapped_layers_follow_autocast_and_leave_float32_to_torch(device):
    stock, x = small_model(torch.float32), randn(5, 32, dtype=torch.float32)
    model = copy.deepcopy(stock)
    tilewise.swap_linear(model)
    assert torch.equal(model(x), stock(x))
    with torch.autocast(device, torch.bfloat16):
        results = [model(x), stock(x)]
    assert "tilewise" in results[0].grad_fn.name()
    assert_close(*results, tolerance=0.02)
    sum(results).sum().backward()
    assert_close(model[0].weight.grad, stock[0].weight.grad, torch.float32, 0.03)


def test_subclasses_are_not_swapped():
    assert tilewise.swap_linear(nn.TransformerEncoderLayer(16, 2)) == 2


@pytest.mark.gpu
def test_a_graph_captures_even_a_first_call():
    x, weight = randn(7, 136).cuda(), randn(72, 136).cuda()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        first = tilewise.linear(x, weight, activation="relu", constant_weight=True)
        second = tilewise.matmul(first, weight)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_close(first, (x.double() @ weight.double().T).relu())
        assert_close(second, first.double() @ weight.double())


@pytest.mark.gpu
def test_runs_on_the_current_stream_of_any_thread_and_gpu():
    gpu = torch.cuda.device_count() - 1
    a, b = torch.zeros(64, 64, dtype=torch.bfloat16, device=gpu), randn(64, 64).to(gpu)
    results = [tilewise.matmul(a, b)]
    torch.cuda.synchronize(gpu)

    def work():
        results.append(tilewise.matmul(b, b))
        with torch.cuda.stream(torch.cuda.Stream(gpu)):
            torch.cuda._sleep(50_000_000)
            results.append(tilewise.matmul(a.fill_(1), b))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    torch.cuda.synchronize(gpu)
    assert_close(results[1], b.double() @ b.double())
    assert_close(results[2], a.double() @ b.double())


@pytest.mark.gpu
def test_batch_invariant_rows_do_not_depend_on_their_company():
    x, weight = randn(300, 2048).cuda(), randn(512, 2048).cuda()
    previous = tilewise.configure(batch_invariant=True)
    try:
        assert torch.equal(tilewise.linear(x[:1], weight), tilewise.linear(x, weight)[:1])
    finally:
        tilewise.configure(**previous)


@pytest.mark.gpu
def test_runs_while_its_kernel_compiles_in_the_background():
    x, weight = randn(33, 520).cuda().half(), randn(264, 520).cuda().half()
    previous = tilewise.configure(compile="background")
    try:
        for _ in range(2):
            result = tilewise.linear(x, weight, activation="relu")
            assert_close(result, (x.double() @ weight.double().T).relu(), torch.float16)
    finally:
        tilewise.configure(**previous)
