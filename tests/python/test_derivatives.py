"""Derivatives of the PyTorch functions, in each of the ways that PyTorch takes them."""

import pytest

import tilewise

torch = pytest.importorskip("torch")

from emulator import ACTIVATIONS
from tensors import E4M3, assert_close, randn, scales, small_model
from torch import func
from torch.autograd import forward_ad

GROUP_ROWS = [0] * 5 + [-1, 0, -1] + [2] * 8


def grouped(multiply):
    return lambda a, b: multiply(a, b, torch.tensor(GROUP_ROWS, dtype=torch.int32))


ENDS = [3, 3, 8]


def by_offsets(a, b, **options):
    return tilewise.grouped_matmul(a, b, offsets=torch.tensor(ENDS, dtype=torch.int32), **options)


def runs():
    return [slice(*pair) for pair in zip([0, *ENDS], ENDS, strict=False)]


def unpadded(a, b):
    return torch.cat([a[run] @ b[group] for group, run in enumerate(runs())])


def linear_with(activation):
    def exact(x, weight, bias, residual):
        return ACTIVATIONS.get(activation, lambda y: y)(x @ weight.T + bias) + residual

    def ours(x, weight, bias, residual):
        return tilewise.linear(x, weight, bias, activation=activation, residual=residual)

    return ours, exact, [(2, 3, 8), (16, 8), (16,), (3, 8 if activation == "swiglu" else 16)]


# Our function, PyTorch's, and the shapes of their arguments.
FUNCTIONS = {
    "matmul": (tilewise.matmul, torch.matmul, [(2, 1, 3, 8), (2, 8, 4)]),
    "vector": (tilewise.matmul, torch.matmul, [(2, 3, 8), (8,)]),
    "linear": linear_with(None),
    "swiglu": linear_with("swiglu"),
    "operator": (
        lambda x, weight: torch.ops.tilewise.linear(x, weight, None, None, "silu", True),
        lambda x, weight: ACTIVATIONS["silu"](x @ weight.T),
        [(3, 8), (4, 8)],
    ),
    "grouped": (
        grouped(lambda a, b, rows: tilewise.grouped_matmul(a, b, rows, alignment=8)),
        grouped(lambda a, b, rows: (a[:, None] @ b[rows.long()])[:, 0] * (rows >= 0)[:, None]),
        [(16, 8), (3, 8, 4)],
    ),
    "unpadded": (by_offsets, unpadded, [(8, 6), (3, 6, 4)]),
    "unpadded geglu": (
        lambda a, b: by_offsets(a, b, activation="geglu"),
        lambda a, b: ACTIVATIONS["geglu"](unpadded(a, b)),
        [(8, 6), (3, 6, 16)],
    ),
    "along k": (
        by_offsets,
        lambda a, b: torch.stack([a[:, run] @ b[run] for run in runs()]),
        [(6, 8), (8, 4)],
    ),
    "reading next": (
        lambda x, weight: tilewise.linear(x, weight, read_next=weight),
        lambda x, weight: x @ weight.T,
        [(3, 8), (4, 8)],
    ),
}


def along(function, place, arguments):
    return lambda x: function(*arguments[:place], x, *arguments[place + 1 :])


def by_dual_tensors(function, arguments, tangents):
    with forward_ad.dual_level():
        result = function(*map(forward_ad.make_dual, arguments, tangents))
        return [forward_ad.unpack_dual(result).tangent]


def by_jvp_of_each(function, arguments, tangents):
    return [
        func.jvp(along(function, place, arguments), (x,), (tangents[place],))[1]
        for place, x in enumerate(arguments)
    ]


def by_jvp_of_jvp(function, arguments, tangents):
    return [func.jvp(lambda *xs: func.jvp(function, xs, tangents)[1], arguments, tangents)[1]]


def by_vjp(function, arguments, tangents):
    result, pull_back = func.vjp(function, *arguments)
    return pull_back(result)


def by_jvp_of_grad(function, arguments, tangents):
    gradient = func.grad(lambda *xs: function(*xs).square().sum(), argnums=(0, 1))
    return func.jvp(gradient, arguments, tangents)[1]


def by_backward_of_dual_tensors(function, arguments, tangents):
    with forward_ad.dual_level():
        leaves = [x.detach().requires_grad_() for x in arguments]
        result = function(*map(forward_ad.make_dual, leaves, tangents))
        found = torch.autograd.grad(result.square().sum(), leaves[:2], create_graph=True)
        return [forward_ad.unpack_dual(x).tangent for x in found]


def by_backward_twice(function, arguments, tangents):
    leaves = [x.detach().requires_grad_() for x in arguments]
    found = torch.autograd.grad(function(*leaves).square().sum(), leaves, create_graph=True)
    return torch.autograd.grad(found, leaves[:2], tangents)


WAYS = [by_dual_tensors, by_jvp_of_each, by_jvp_of_jvp, by_vjp, by_jvp_of_grad]
WAYS += [by_backward_of_dual_tensors, by_backward_twice]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives_are_those_of_torch(emulated, name, way):
    ours, exact, shapes = FUNCTIONS[name]
    given = [tuple(randn(*shape, dtype=torch.half) / 2 for shape in shapes) for _ in range(2)]
    expected = way(exact, *(tuple(x.double() for x in each) for each in given))
    for actual, reference in zip(way(ours, *given), expected, strict=True):
        assert reference.any()
        assert_close(actual, reference, torch.half)
    assert emulated


def test_jacobians_of_a_swapped_model(device):
    model, x = small_model(), randn(32)
    expected = func.jacrev(model)(x)
    tilewise.swap_linear(model)
    for jacobian in (func.jacfwd, func.jacrev):
        assert_close(jacobian(model)(x), expected, tolerance=0.03)
    with torch.no_grad():
        assert_close(func.jvp(model, (x,), (x,))[1], expected.double() @ x.double(), tolerance=0.03)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("way", [by_dual_tensors, by_jvp_of_each])
def test_tangents_in_a_compiled_function(emulated, monkeypatch, way, backend):
    monkeypatch.setattr("tilewise._torch.derivatives.uses_forward_mode", False)
    given = [(randn(3, 8), randn(8, 4)) for _ in range(2)]
    compiled = torch.compile(lambda: way(tilewise.matmul, *given), backend=backend)
    assert_close(compiled()[0], way(torch.matmul, *given)[0], tolerance=0.03)


def test_inference_tensors_have_no_tangents(emulated, monkeypatch):
    monkeypatch.setattr("tilewise._torch.derivatives.uses_forward_mode", True)
    with torch.inference_mode():
        a = randn(4, 4)
        expected = torch.ops.tilewise.matmul.default(a, a)
    for b in (a, a.clone()):
        assert torch.equal(torch.ops.tilewise.matmul.default(a, b), expected)


def test_a_sparse_operand_is_refused_in_forward_mode_too(emulated):
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="expected a dense tensor"):
        tilewise.matmul(randn(4, 4).to_sparse(), randn(4, 4))


def test_a_tangent_is_never_a_constant_weight(emulated):
    x, weight = randn(4, 16), randn(8, 16)
    func.jvp(lambda w: tilewise.linear(x, w, constant_weight=True), (weight,), (weight,))
    assert [run.constant_b for run in emulated] == [True, False]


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
    with pytest.raises(RuntimeError, match="has no gradient"):
        func.jvp(lambda x: tilewise.scaled_matmul(a, a.T, x, x), (scales(),), (scales(),))
