"""Swapped linear layers, alone and under the wrappers that spread a model over devices."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import tilewise

torch = pytest.importorskip("torch")

from tensors import assert_close, randn, small_model
from torch import nn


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


def test_a_layer_whose_forward_is_replaced_is_not_counted():
    model = small_model()
    model[0].forward = lambda x: x
    assert tilewise.swap_linear(model) == 1


def test_special_tensors_are_left_to_torch(emulated):
    class OnlyKnowsTorch(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            assert "tilewise" not in str(function)
            return super().__torch_function__(function, types, args, kwargs)

    model, x = small_model(), randn(4, 32)
    expected = model(x)
    tilewise.swap_linear(model)
    assert torch.equal(model(x.as_subclass(OnlyKnowsTorch)), expected)
    model[0].weight = nn.Parameter(model[0].weight.detach().as_subclass(OnlyKnowsTorch))
    assert torch.equal(model(x), expected)
    assert not emulated


def ran_ours(result):
    return "tilewise" in result.grad_fn.name()


@pytest.mark.parametrize("swaps_first", [False, True])
def test_swapped_layers_run_under_accelerate(device, swaps_first, tmp_path):
    accelerate = pytest.importorskip("accelerate")
    model, x = small_model(), randn(4, 32)
    expected, gpu = model(x), 0 if device == "cuda" else "cpu"
    if swaps_first:
        tilewise.swap_linear(model)
    with torch.device("cpu"):
        places = {"0": "disk", "1": gpu, "2": gpu}
        accelerate.dispatch_model(model, places, main_device=gpu, offload_dir=tmp_path)
    if not swaps_first:
        assert tilewise.swap_linear(model) == 2
    assert model[0].weight.is_meta
    assert ran_ours(model[0](x))
    assert ran_ours(model(x))
    assert_close(model(x), expected, tolerance=0.02)


def test_a_layer_that_once_had_a_hook_runs_ours(emulated):
    hooks = pytest.importorskip("accelerate.hooks")
    model, x = small_model(), randn(4, 32)
    for layer in (model[0], model[2]):
        hooks.add_hook_to_module(layer, hooks.ModelHook())
    hooks.remove_hook_from_module(model[2])
    assert tilewise.swap_linear(model, constant_weights=True) == 2
    model(x)
    copy.deepcopy(model)(x)
    assert [run.constant_b for run in emulated] == [False, True] * 2


def test_swapped_layers_run_under_fsdp_and_tensor_parallelism(device, tmp_path):
    if device == "cpu" and torch.__version__ < "2.7":
        pytest.skip("this PyTorch's FSDP needs a GPU")
    # Ranks can't share a GPU.
    count = 2 if device == "cpu" else min(torch.cuda.device_count(), 2)
    command = [sys.executable, Path(__file__).with_name("ranks.py"), device, tmp_path / "store"]
    ranks = [subprocess.Popen([*command, str(rank), str(count)]) for rank in range(count)]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0] * count
    finally:
        for rank in ranks:
            rank.kill()


def kernel_needs(call, size):
    """All that the choice of a kernel depends on, but for this size."""
    names = {"m", "n", "k", "batch", "dtype", "out_dtype", "a_layout", "b_layout", "epilogue"}
    lengths = {
        "lda": call.k if call.a_layout == "row" else call.m,
        "ldb": call.n if call.b_layout == "row" else call.k,
    }
    aligned = [(getattr(call, ld) or length) % 8 == 0 for ld, length in lengths.items()]
    return [getattr(call, name) for name in sorted(names - {size})], aligned


@pytest.mark.parametrize("width", [64, 61])
def test_warm_up_covers_every_call_of_the_layers(emulated, width):
    model = nn.Sequential(nn.Linear(32, width), nn.Linear(width, 24), nn.Linear(24, 16, bias=False))
    model.bfloat16()[1].requires_grad_(False)
    tilewise.warm_up(model, 40)
    warmed = emulated[:]
    assert {call.warmed for call in warmed} == {("m", 1), ("m", 40), ("k", 1), ("k", 40)}
    tilewise.swap_linear(model)
    for rows in ((), (2,), (7,), (3, 8), (40,)):
        for loss in (torch.sum, torch.norm):
            loss(model(randn(*rows, 32, requires_grad=True))).backward()
    for call in emulated[len(warmed) :]:
        assert any(
            kernel_needs(call, size) == kernel_needs(ready, size) and getattr(call, size) <= most
            for ready in warmed
            for size, most in [ready.warmed]
        ), call


def test_warm_up_readies_only_what_can_run(emulated):
    model = small_model(torch.float32).requires_grad_(False)
    tilewise.warm_up(model, 1)
    assert not emulated
    with torch.autocast("cpu", torch.half):
        tilewise.warm_up(model, 1)
    assert sorted((call.n, call.dtype) for call in emulated) == [(16, torch.half), (64, torch.half)]
    with pytest.raises(ValueError, match="max_tokens is 0"):
        tilewise.warm_up(model, 0)
