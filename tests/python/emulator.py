"""Does on the CPU what the C++ matmul does with addresses and strides, after its own checks.

It follows include/tilewise/operands.hpp, and sees nothing of the tensors behind the addresses.
"""

import ctypes
import math
import threading
from types import SimpleNamespace

import torch
from packed_weights import STRIP, PackedLayout, e8m0_values
from torch.nn import functional

import tilewise
from tilewise import _core
from tilewise._select import GemmOptions
from tilewise._torch import launch, runtime
from tilewise._torch.call import FP8_TYPES

DTYPES = {
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "tf32": torch.float32,
    "f32": torch.float32,
    "e8m0": torch.uint8,
}


def tanh_gelu(x):
    return functional.gelu(x, approximate="tanh")


def clamped_swiglu(gate, up):
    gate = gate.clamp(max=7)
    return gate * (1.702 * gate).sigmoid() * (up.clamp(-7, 7) + 1)


ACTIVATIONS = {
    "relu": functional.relu,
    "gelu": tanh_gelu,
    "silu": functional.silu,
    "gelu_erf": functional.gelu,
    "swiglu": lambda x: functional.silu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1],
    "geglu": lambda x: tanh_gelu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1],
    "clamped_swiglu": lambda x: clamped_swiglu(*x.chunk(2, -1)),
}


def install(monkeypatch):
    """Gives a list that gets each GEMM's arguments, with its last `read_next` and those bytes."""
    runs = []
    real = _core.Gemm
    running = threading.local()

    class Gemm:
        def __init__(self, **arguments):
            self.real = real(**arguments)
            # The selector takes operands as packed, which FP8 ones of any k need not be.
            is_fp8 = DTYPES.get(arguments.get("dtype"), arguments.get("dtype")) in FP8_TYPES
            if "m" in arguments and (not is_fp8 or arguments["k"] % 16 == 0):
                known = {"m", "n", "k", *GemmOptions.__annotations__} & set(arguments)
                tilewise.select(**{name: arguments[name] for name in known}, device="h100")
            self.call = SimpleNamespace(**{"beta": 0, "bias_batch_stride": 0, **arguments})

        def run(self, *addresses):
            runs.append(self.call)
            running.call = self.call
            try:
                self.real.run(*addresses)
            finally:
                running.call = None

        def warm_up(self, size, most, is_chained):
            self.real.warm_up(size, most, is_chained)
            runs.append(SimpleNamespace(**vars(self.call), warmed=(size, most)))

    def plan_of(job):
        """For a call that the binding has made without one."""
        names = "m n k batch a_layout b_layout epilogue scaling grouping alpha beta constant_b"
        names += " lda ldb ldc ldd a_batch_stride b_batch_stride bias_batch_stride"
        return Gemm(
            **{name: job[name] for name in names.split()},
            **launch.settings,
            dtype=DTYPES[job["dtype"]],
            out_dtype=None if job["out_dtype"] == job["dtype"] else DTYPES[job["out_dtype"]],
        )

    def run_job(addresses, **job):
        """Here each job wants a workspace."""
        at = SimpleNamespace(**addresses)
        view(at.workspace, torch.uint8, (job["workspace_bytes"],), (1,))[-1] = 0
        view(at.read_next, torch.uint8, (job["read_next_bytes"],), (1,))[-1:].clone()
        if (call := getattr(running, "call", None)) is None:
            runs.append(call := plan_of(job).call)
        call.read_next = at.read_next, job["read_next_bytes"]
        settings = {"group_alignment": 128, "compile": "auto"}
        job |= {name: getattr(call, name, usual) for name, usual in settings.items()}
        multiply(SimpleNamespace(**job), at)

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
    empty = torch._C._dynamo.guards._empty_strided_cpu
    monkeypatch.setattr(runtime, "empty_on_current_gpu", empty)
    monkeypatch.setattr(runtime, "new_workspace", lambda _, size: empty((size,), (1,), torch.uint8))
    return runs


def view(address, dtype, shape, strides):
    if 0 in shape:
        return torch.empty(shape, dtype=dtype)
    assert address != 0
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    memory = (ctypes.c_char * (span * dtype.itemsize)).from_address(address)
    return torch.frombuffer(memory, dtype=dtype).as_strided(shape, strides)


def matrices(address, dtype, shape, layout, ld, batch_stride, must_be_aligned=False):
    lines, length = shape[1:] if layout == "row" else shape[:0:-1]
    steps = (ld or length, 1) if layout == "row" else (1, ld or length)
    batch_stride = lines * (ld or length) if batch_stride is None else batch_stride
    if must_be_aligned and 0 not in shape:
        starts = (address, batch_stride * (shape[0] > 1), steps[0] * (shape[1] > 1))
        assert all(start % 16 == 0 for start in starts)
    return view(address, dtype, shape, (batch_stride, *steps))


def scale_view(address, dtype, layout, count):
    rows, columns, row_stride, column_stride, batch_stride = layout
    return view(address, dtype, (count, rows, columns), (batch_stride, row_stride, column_stride))


def scaled(call, values, address, layout, block_rows):
    """Of (matrices, m or n, k). `block_rows` is None unless the scales are of blocks."""
    if not address:
        return values
    count, extent, k = values.shape
    if block_rows is None:
        return values * scale_view(address, torch.float32, layout, count)
    _, depth, kind = call.scale_blocks
    scales = scale_view(address, DTYPES[kind], layout, count)
    scales = e8m0_values(scales) if kind == "e8m0" else scales
    scales = scales.repeat_interleave(block_rows, 1).repeat_interleave(depth, 2)
    return values * scales[:, :extent, :k]


def needs_aligned_rows(call):
    """Only the slower family takes block scales with unaligned rows."""
    return call.scaling == "block" and call.compile != "portable"


def values_of_a(call, at, count):
    """(count, m, k) in float64, times its scales."""
    shape = (count, call.a_row_count if at.a_rows else call.m, call.k)
    placing = call.a_layout, call.lda, call.a_batch_stride, needs_aligned_rows(call)
    a = matrices(at.a, DTYPES[call.dtype], shape, *placing).double()
    a = scaled(call, a, at.a_scales, call.a_scales, 1 if call.scaling == "block" else None)
    if not at.a_rows:
        return a
    rows, last = view(at.a_rows, torch.int32, (call.m,), (1,)), call.a_row_count - 1
    return a[:, rows.where(rows >= 0, last).clamp(max=last)]


def values_of_b(call, at, count):
    """(count, n, k), likewise."""
    dtype, n, k = DTYPES[call.dtype], call.n, call.k
    if call.packing == "none":
        layout = "row" if call.b_layout == "col" else "col"
        placing = layout, call.ldb, call.b_batch_stride, needs_aligned_rows(call)
        b = matrices(at.b, dtype, (count, n, k), *placing).double()
        block_rows = call.scale_blocks[0] if call.scaling == "block" else None
        return scaled(call, b, at.b_scales, call.b_scales, block_rows)
    columns = n + -n % STRIP
    packed = PackedLayout(
        call.packing, call.group_size, call.zero_points, dtype, count * columns, k
    )
    codes = view(at.b, torch.uint8, (packed.code_bytes,), (1,))
    entries = view(at.b_group_scales, torch.uint8, (packed.scale_bytes,), (1,))
    b = packed.weights(codes, entries).view(count, columns, k)[:, :n]
    return scaled(call, b, at.b_scales, call.b_scales, None)


def group_of_each(call, at, extent):
    """Of each row, or each k; -1 where there is none."""
    if call.grouping == "contiguous":
        groups = view(at.group_rows, torch.int32, (extent,), (1,))
        groups = groups.where((groups >= 0) & (groups < call.batch), -1)
        blocks = groups.view(-1, call.group_alignment)
        assert ((blocks == blocks.amax(1, keepdim=True)) | (blocks == -1)).all()
        return groups
    ends = view(at.group_rows, torch.int32, (call.batch,), (1,))
    assert (ends.diff() >= 0).all()
    groups = (torch.arange(extent)[:, None] >= ends).sum(1)
    return groups.where(groups < call.batch, -1)


def sums_of(call, at, groups):
    """Before the activation."""
    count = call.batch if groups is None else 1
    a = values_of_a(call, at, count)
    b = values_of_b(call, at, 1 if call.grouping == "along_k" else call.batch).mT
    bias = torch.zeros(call.batch, 1, 1)
    if at.bias:
        steps = (call.bias_batch_stride, 0, 1)
        bias = view(at.bias, DTYPES[call.out_dtype], (call.batch, 1, call.n), steps)
    if groups is None:
        return call.alpha * (a @ b) + bias
    if call.grouping == "along_k":
        runs = (groups == group for group in range(call.batch))
        return call.alpha * torch.stack([a[0][:, run] @ b[0, run] for run in runs]) + bias
    sums = a.new_zeros(1, call.m, call.n)
    for group in set(groups.tolist()) - {-1}:
        sums[0, groups == group] = call.alpha * (a[0, groups == group] @ b[group]) + bias[group]
    return sums


def quantized(values):
    """E4M3 codes as floats, and a scale for each 1 x 128, after kernels/gemm/fp8_cast.cuh."""
    n = values.shape[-1]
    blocks = functional.pad(values.float(), (0, -n % 128)).unflatten(-1, (-1, 128))
    scales = blocks.nan_to_num(0, math.inf).abs().amax(-1).clamp(min=1e-4) * (1 / 448)
    return (blocks * scales.reciprocal()[..., None]).clamp(-448, 448).flatten(-2)[..., :n], scales


def multiply(call, at):
    out_dtype, groups = DTYPES[call.out_dtype], None
    if call.grouping not in ("none", "masked"):
        groups = group_of_each(call, at, call.k if call.grouping == "along_k" else call.m)
    result = sums_of(call, at, groups)
    if call.activation != "none":
        result = ACTIVATIONS[call.activation](result)
    if call.beta:
        added = matrices(at.c, out_dtype, result.shape, "row", call.ldc, call.c_batch_stride)
        result += call.beta * added.double()
    if call.grouping == "contiguous":
        result = result.where(groups[:, None] >= 0, 0)
    elif call.grouping == "masked":
        counts = view(at.group_rows, torch.int32, (call.batch, 1, 1), (1, 1, 1))
        result = result.where(torch.arange(call.m)[:, None] < counts, torch.nan)

    rows = int((groups >= 0).sum()) if call.grouping == "unpadded" else call.m
    if at.d_scales:
        result, scales = quantized(result.to(out_dtype))
        scale_view(at.d_scales, torch.float32, call.d_scales, len(result))[:, :rows] = scales[
            :, :rows
        ]
        out_dtype = torch.float8_e4m3fn
    d = matrices(at.d, out_dtype, result.shape, "row", call.ldd, call.d_batch_stride)
    d[:, :rows].copy_(result[:, :rows])
