"""One rank's part in the test of FSDP and tensor parallelism: DEVICE STORE_FILE RANK RANKS."""

import copy
import os
import sys
from datetime import timedelta

import emulator
import pytest
import torch
from tensors import assert_close, randn
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.utils.flop_counter import FlopCounterMode

import tilewise


def shard_whole(model, mesh):
    fully_shard(model, mesh=mesh)


def shard_each_layer(model, mesh):
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)


def split_features(model, mesh):
    parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})


def split_unevenly_and_scatter(model, mesh):
    styles = {
        "0": ColwiseParallel(output_layouts=Shard(1), use_local_output=False),
        "2": ColwiseParallel(input_layouts=Shard(1), output_layouts=Replicate()),
    }
    parallelize_module(model, mesh, styles)


def check(parallelise, swaps_first, mesh, runs):
    torch.manual_seed(0)
    stock = nn.Sequential(nn.Linear(32, 48), nn.GELU(), nn.Linear(48, 23))
    stock.to(mesh.device_type, torch.bfloat16)
    model = copy.deepcopy(stock)
    if swaps_first:
        tilewise.swap_linear(model)
    parallelise(model, mesh)
    if not swaps_first:
        assert tilewise.swap_linear(model) == 2

    x = randn(2, 6, 32).to(mesh.device_type).requires_grad_()
    expected = stock(x)
    expected.square().sum().backward()
    expected_grad, x.grad = x.grad, None
    runs.clear()
    tilewise.warm_up(model, 12)
    warmed = {(run.n, run.k, run.epilogue) for run in runs}
    with FlopCounterMode(display=False) as counter:
        result = model(x)
    assert {(run.n, run.k, run.epilogue) for run in runs} == warmed
    assert set(counter.get_flop_counts()["Global"]) == {torch.ops.tilewise.linear}
    assert_close(result, expected, tolerance=0.03)
    result.square().sum().backward()
    assert_close(x.grad, expected_grad, tolerance=0.03)
    for ours, theirs in zip(model.parameters(), stock.parameters(), strict=True):
        assert_close(ours.grad.full_tensor(), theirs.grad, tolerance=0.03)
    return model, x, expected


def main(device, store, rank, ranks):
    # The ranks talk within this machine alone.
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    runs = emulator.install(pytest.MonkeyPatch()) if device == "cpu" else []
    if device == "cuda":
        torch.cuda.set_device(int(rank))
    distributed.init_process_group(
        "gloo" if device == "cpu" else "nccl",
        init_method=f"file://{store}",
        rank=int(rank),
        world_size=int(ranks),
        timeout=timedelta(minutes=3),
    )
    mesh = init_device_mesh(device, (int(ranks),))
    for parallelise in (shard_whole, shard_each_layer, split_unevenly_and_scatter, split_features):
        for swaps_first in (False, True):
            model, x, expected = check(parallelise, swaps_first, mesh, runs)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_close(compiled(x), expected, tolerance=0.03)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
