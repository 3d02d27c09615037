"""Does on the CPU what the C++ matmul does with addresses and strides, and refuses what it refuses.

It follows include/tilewise/operands.hpp, and sees nothing of the tensors behind the addresses.
"""

import ctypes
from types import SimpleNamespace

import torch
from torch.nn import functional

import tilewise
from tilewise import _core
from tilewise._select import GemmOptions
from tilewise._torch import launch, runtime
from tilewise._torch.call import FP8_TYPES

TYPES = {"bf16": torch.bfloat16, "f16": torch.float16}
ACTIVATIONS = {
    "relu": functional.relu,
    "gelu": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
    "swiglu": lambda x: functional.silu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1],
}


def install(monkeypatch):
    runs = []
    real = _core.Gemm

    class Gemm:
        def __init__(self, **arguments):
            real(**arguments)
            # The selector takes operands as packed, which FP8 ones of any k need not be.
            if "m" in arguments and (
                arguments["dtype"] not in FP8_TYPES or arguments["k"] % 16 == 0
            ):
                known = {"m", "n", "k", *GemmOptions.__annotations__} & set(arguments)
                tilewise.select(**{name: arguments[name] for name in known}, device="h100")
            self.call = SimpleNamespace(**{"beta": 0, "bias_batch_stride": 0, **arguments})

        def run(self, stream, *addresses):
            runs.append(self.call)
            multiply(self.call, *addresses)

        def warm_up(self, size, most):
            runs.append(SimpleNamespace(**vars(self.call), warmed=(size, most)))

    def run_job(d, a, b, bias, c, workspace, *, dtype, out_dtype, workspace_bytes, **arguments):
        """A call that the binding has made without a plan. Here each one wants a workspace."""
        view(workspace, torch.uint8, (workspace_bytes,), (1,))[-1] = 0
        types = {"dtype": TYPES[dtype], "out_dtype": None if out_dtype == dtype else torch.float32}
        gemm = Gemm(**arguments, **types, **launch.settings, scaling="none", grouping="none")
        gemm.run(0, d, a, b, bias, c, 0, 0, 0, 0)

    monkeypatch.setattr(_core, "Gemm", Gemm)
    monkeypatch.setattr(_core.Hooks(), "emulates", True)
    monkeypatch.setattr(runtime, "emulator", run_job, raising=False)
    monkeypatch.setattr(launch, "_plans", {})
    monkeypatch.setattr(runtime, "DEVICE_TYPE", "cpu")
    monkeypatch.setattr(runtime, "current_gpu", lambda: -1)
    monkeypatch.setattr(runtime, "current_stream", lambda gpu: 0)
    monkeypatch.setattr(runtime, "is_hopper", lambda gpu: True)
    monkeypatch.setattr(runtime, "is_capturing", lambda: False)
    monkeypatch.setattr(runtime, "has_cuda", lambda: True)
    monkeypatch.setattr(runtime, "empty_on_current_gpu", torch._C._dynamo.guards._empty_strided_cpu)
    return runs


def view(address, dtype, shape, strides):
    if 0 in shape:
        return torch.empty(shape, dtype=dtype)
    assert address != 0
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    memory = (ctypes.c_char * (span * dtype.itemsize)).from_address(address)
    return torch.frombuffer(memory, dtype=dtype).as_strided(shape, strides)


def matrices(address, dtype, shape, layout, ld, batch_stride, must_be_aligned=False):
    length = shape[2] if layout == "row" else shape[1]
    assert ld == 0 or ld >= length
    steps = (ld or length, 1) if layout == "row" else (1, ld or length)
    assert dtype.itemsize == 2 or layout == "row"
    if must_be_aligned and 0 not in shape:
        starts = (address, batch_stride * (shape[0] > 1), steps[0] * (shape[1] > 1))
        assert all(start % 16 == 0 for start in starts)
    return view(address, dtype, shape, (batch_stride, *steps))


def scale_per_element(call, address, layout, count, extent, block_rows):
    rows, columns, row_stride, column_stride, batch_stride = layout
    shapes = {
        "tensor": (1, 1),
        "row": (extent, 1),
        "block": (-(-extent // block_rows), -(-call.k // 128)),
    }
    assert (rows, columns) == shapes[call.scaling]
    strides = (batch_stride, row_stride, column_stride)
    scales = view(address, torch.float32, (count, rows, columns), strides).double()
    if call.scaling == "block":
        scales = scales.repeat_interleave(block_rows, 1).repeat_interleave(128, 2)
        return scales[:, :extent, : call.k]
    return scales


def multiply(call, d, a, b, bias, c, a_scales, b_scales, group_rows, workspace):
    m, n, k, batch = call.m, call.n, call.k, call.batch
    steps = call.epilogue.split("_")
    assert ("bias" in steps) == bool(bias)
    assert ("residual" in steps) == bool(call.beta)
    assert (call.grouping != "none") == bool(group_rows)
    dtype = torch.float32 if call.dtype == "tf32" else call.dtype
    out_dtype = call.out_dtype or (torch.bfloat16 if dtype.itemsize == 1 else dtype)
    count = 1 if call.grouping == "contiguous" else batch

    if 0 in (m, n, batch):
        return
    # Only the slower family takes block scales with unaligned rows.
    by_blocks = call.scaling == "block" and getattr(call, "compile", None) != "portable"
    left = matrices(
        a, dtype, (count, m, k), call.a_layout, call.lda, call.a_batch_stride, by_blocks
    )
    turned = "row" if call.b_layout == "col" else "col"
    right = matrices(b, dtype, (batch, n, k), turned, call.ldb, call.b_batch_stride, by_blocks)
    left, right = left.double(), right.double().mT
    if call.scaling != "none":
        left = left * scale_per_element(call, a_scales, call.a_scales, count, m, 1)
        right = right * scale_per_element(call, b_scales, call.b_scales, batch, n, 128).mT
    result = call.alpha * (left @ right)
    if bias:
        result += view(bias, out_dtype, (batch, 1, n), (call.bias_batch_stride, 0, 1))
    if call.grouping == "contiguous":
        groups = view(group_rows, torch.int32, (m,), (1,))
        blocks = groups.view(-1, call.group_alignment)
        assert ((blocks == blocks.amax(1, keepdim=True)) | (blocks == -1)).all()
        result = result[groups, torch.arange(m)][None]
    elif call.grouping == "masked":
        counts = view(group_rows, torch.int32, (batch, 1, 1), (1, 1, 1))
        result = result.where(torch.arange(m)[:, None] < counts, torch.nan)

    for name in set(steps) & set(ACTIVATIONS):
        result = ACTIVATIONS[name](result)
    if call.beta:
        added = matrices(c, out_dtype, result.shape, "row", call.ldc, call.c_batch_stride)
        result += call.beta * added
    if call.grouping == "contiguous":
        result = result.where(groups[:, None] >= 0, 0)
    assert count == 1 or call.d_batch_stride >= result.shape[2]
    matrices(d, out_dtype, result.shape, "row", call.ldd, call.d_batch_stride).copy_(result)
