"""The PyTorch functions under compilers, tracers and modes."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import tilewise

torch = pytest.importorskip("torch")

from tensors import E4M3, assert_close, randn, scales, small_model
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

import tilewise.deep_gemm as deep_gemm


@pytest.mark.parametrize(
    "name",
    [
        *("matmul", "linear", "scaled_matmul", "scaled_matmul_to_fp8"),
        *("grouped_matmul", "grouped_matmul along k"),
    ],
)
def test_is_registered_correctly(emulated, name):
    a, b = randn(2, 8, 32, requires_grad=True), randn(16, 32, requires_grad=True)
    arguments = {
        "matmul": (a, b.detach().T.requires_grad_()),
        "linear": (a, b, randn(16, requires_grad=True), randn(8, 16), None, False),
        "scaled_matmul": (
            *(a.detach().to(E4M3), b.detach().to(E4M3).T, scales(2, 8, 1), scales(1, 16)),
            *(None, torch.float16, True),
        ),
        "scaled_matmul_to_fp8": (
            *(a.detach().to(E4M3), b.detach().to(E4M3).T, scales(2, 8, 1), scales(1, 16)),
            *(None, None, False, None, "swiglu", False, b.detach()),
        ),
        "grouped_matmul along k": (
            *(randn(8, 32, requires_grad=True), randn(32, 16, requires_grad=True)),
            *(torch.tensor([5, 32], dtype=torch.int32), None, None, 0, 0, True, torch.float32),
        ),
        "grouped_matmul": (
            *(randn(16, 32, requires_grad=True), randn(2, 32, 16, requires_grad=True)),
            *(tilewise.pad_groups([8, 8], 8)[1], None, None, 8, 0),
        ),
    }[name]
    # PyTorch's check of the schema can't compare FP8 tensors.
    checks = ["test_schema"] * ("scaled" not in name)
    checks += ["test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic"]
    torch.library.opcheck(
        getattr(torch.ops.tilewise, name.split()[0]), arguments, test_utils=checks
    )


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


def test_a_first_call_imports_none_of_pytorch_s_compilers():
    """Each takes tenths of a second, which a first request would wait for."""
    program = (
        "import sys; sys.path.append(sys.argv[1])\n"
        "import emulator, pytest, tensors, tilewise\n"
        "emulator.install(pytest.MonkeyPatch())\n"
        "model = tensors.small_model()\n"
        "tilewise.warm_up(model, 4)\n"
        "tilewise.swap_linear(model)\n"
        "model(tensors.randn(4, 32)).sum().backward()\n"
        "print({'sympy', 'torch._dynamo', 'triton'} & set(sys.modules))\n"
    )
    command = [sys.executable, "-c", program, Path(__file__).parent]
    assert subprocess.check_output(command, text=True) == "set()\n"


def test_traced_code_has_no_union_in_isinstance():
    """PyTorch 2.6 can't compile one."""
    package = Path(tilewise.__file__).parent
    sources = [*package.glob("_torch/*.py"), *package.glob("deep_gemm/*.py")]
    assert sources
    for source in sources:
        for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance":
                assert not isinstance(node.args[1], ast.BinOp), f"{source}:{node.lineno}"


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


def into_new(gemm, a, b):
    d = a.new_empty(a.shape[0], b.shape[0])
    gemm(a, b, d)
    return d


def scaled(a, b):
    return tilewise.scaled_matmul(a.to(E4M3), b.to(E4M3).T, torch.ones(()), torch.ones(()))


# Each is a @ b.T.
PRODUCTS = {
    "matmul": lambda a, b: tilewise.matmul(a, b.T),
    "matmul out": lambda a, b: into_new(lambda a, b, d: tilewise.matmul(a, b.T, out=d), a, b),
    "linear": tilewise.linear,
    "scaled_matmul": scaled,
    "grouped_matmul": lambda a, b: tilewise.grouped_matmul(
        a, b.T[None], torch.zeros(8, dtype=torch.int32), alignment=8
    ),
    "grouped_matmul along k": lambda a, b: tilewise.grouped_matmul(
        a, b.T, offsets=torch.full((2,), 32, dtype=torch.int32)
    ),
    "deep_gemm": lambda a, b: into_new(deep_gemm.bf16_gemm_nt, a, b),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_every_function_is_seen_traced_and_counted(emulated, name):
    seen = []

    class Recorder(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(str(function))
            return function(*args, **(kwargs or {}))

    product, a, b = PRODUCTS[name], randn(8, 32), randn(16, 32)
    expected = product(a, b)
    with Recorder():
        assert torch.equal(product(a, b), expected)
    assert [each for each in seen if "tilewise" in each] == [f"tilewise.{name.split()[0]}"]
    for pre_dispatch in (False, True):
        traced = make_fx(lambda a, b: product(a, b), pre_dispatch=pre_dispatch)(a * 2, b * 0)
        assert torch.equal(traced(a, b), expected)
    for is_inference in (False, True):
        with torch.inference_mode(is_inference), FlopCounterMode(display=False) as counter:
            product(a, b)
        assert counter.get_total_flops() == 2 * 8 * 16 * 32


def test_a_swapped_model_counts_as_many_flops_as_before(emulated):
    def flops():
        with FlopCounterMode(display=False) as counter:
            model(randn(3, 5, 32)).sum().backward()
        return counter.get_total_flops()

    model = small_model()
    stock = flops()
    tilewise.swap_linear(model)
    assert flops() == stock > 0


def test_vmap_maps_any_argument(emulated):
    x, weight, bias = randn(4, 3, 16), randn(3, 8, 16), randn(3, 8)
    for axes in ((1, None, None), (None, 0, None), (None, None, 0), (1, 0, 0)):
        given = [t[:, 0] if t is x else t[0] for t in (x, weight, bias)]
        given = [
            one if axis is None else t
            for one, t, axis in zip(given, (x, weight, bias), axes, strict=True)
        ]
        exact = torch.vmap(torch.nn.functional.linear, axes)(*(t.double() for t in given))
        assert_close(torch.vmap(tilewise.linear, axes)(*given), exact)
    assert [run.m for run in emulated[:2]] == [12, 4]
