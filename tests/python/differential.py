"""Runs cases from gemm_cases.py on one of the library's paths, and prints how each one ends.

    python tests/python/differential.py native|portable|vendor NUMBER...

Operands hold small integers, so the sums are exact in any order. NaN lies around each of them, and
a guard value around the result.
"""

import faulthandler
import os
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import torch
from emulator import ACTIVATIONS, DTYPES
from gemm_cases import GATED, case_of
from packed_weights import STRIP, PackedLayout, random_weight

from tilewise import Error, _core

COMPILE_MODES = {"native": "auto", "portable": "portable", "vendor": "vendor"}
GUARD = -7168.0
FP8_GUARD = -96.0
LONGEST_CASE_SECONDS = 45
MARGIN = 4096
SPOILT = "spoilt the context"
WORKSPACE_BYTES = 32 << 20


class Operand:
    """`values` lie as `place` says in a larger buffer, which is otherwise full of `around`."""

    def __init__(self, values, dtype, place, around):
        shape, (offset, strides) = values.shape, place
        span = sum(size * stride for size, stride in zip(shape, strides, strict=True))
        self.layout = shape, strides, MARGIN + offset
        staged = values.new_full((2 * MARGIN + offset + span,), around)
        distinct = tuple(slice(None if stride else 1) for stride in strides)
        staged.as_strided(*self.layout)[distinct] = values[distinct]
        self.exact = staged.as_strided(*self.layout).double()
        self.around = around
        # E8M0 is the exponent of a float32.
        is_e8m0 = dtype == torch.uint8
        self.buffer = (staged.view(torch.int32) >> 23 if is_e8m0 else staged).to(dtype)
        self.address = self.buffer.data_ptr() + (MARGIN + offset) * dtype.itemsize

    def stored(self):
        """What it holds now, and how many elements around it have changed."""
        whole = self.buffer.double()
        values = whole.as_strided(*self.layout).clone()
        whole.as_strided(*self.layout).fill_(self.around)
        return values, int((whole != self.around).sum())


class PackedWeight:
    """Random codes and groups' scales, and the exact (batch, n, k) that they stand for."""

    def __init__(self, case, generator):
        form, columns = case.form, case.n + -case.n % STRIP
        of_form = form.packing, form.group_size, form.zero_points, DTYPES[form.dtype]
        layout = PackedLayout(*of_form, case.batch * columns, case.k)
        self.codes, self.entries = random_weight(layout, generator)
        weights = layout.weights(self.codes, self.entries)
        self.exact = weights.view(case.batch, columns, case.k)[:, : case.n]
        self.address = self.codes.data_ptr()


class Trial:
    """A case's operands in memory."""

    def __init__(self, case, seed, device):
        self.case, self.device = case, device
        self.group_rows = random_group_rows(case, random.Random(seed), device)
        generator = torch.Generator(device).manual_seed(seed)

        def between(low, high, shape):
            return torch.randint(low, high + 1, shape, generator=generator, device=device)

        self.operands = {}
        for name, (dtype, shape) in case.operands().items():
            values = between(*{"a": (-2, 2), "b": (-2, 2)}.get(name, (-9, 9)), shape).float()
            if name == "d_scales" or (name == "d" and not case.c_is_d):
                values.fill_(torch.nan)
            elif name.endswith("scales"):
                values = 2 ** (values % 3 - 1) if dtype == "e8m0" else values % 4 / 2 + 0.5
            elif name in ("a", "b"):
                values = self.without_unused(name, values)
            guard = FP8_GUARD if dtype == "e4m3" else GUARD
            around = guard if name.startswith("d") else torch.nan
            self.operands[name] = Operand(values, DTYPES[dtype], case.place(name), around)
        self.packed = PackedWeight(case, generator) if case.form.packing else None
        self.a_rows = between(-1, case.a_row_count, (case.m,)).int() if case.form.gathers else None
        self.workspace = torch.empty(
            WORKSPACE_BYTES * (seed % 4 > 0), dtype=torch.uint8, device=device
        )

    def is_plain(self):
        return self.case.form.grouping == "none" and self.case.form.activation not in GATED

    def without_unused(self, name, values):
        """With NaN wherever no group reaches."""
        case, form = self.case, self.case.form
        if form.grouping == "along_k":
            return values.where(self.groups_of(case.k) < case.batch, torch.nan)
        has_own_rows = name == "a" and not form.gathers and case.place("a").strides[0]
        return values.where(self.real_rows(), torch.nan) if has_own_rows else values

    def groups_of(self, extent):
        """By the groups' ends. Past the last, it is their count."""
        return (torch.arange(extent, device=self.device)[:, None] >= self.group_rows).sum(1)

    def real_rows(self):
        case, grouping = self.case, self.case.form.grouping
        rows = torch.arange(case.m, device=self.device)[None, :, None]
        if grouping == "contiguous":
            return self.group_rows[None, :, None] >= 0
        if grouping == "masked":
            return rows < self.group_rows[:, None, None]
        return rows < (self.group_rows[-1] if grouping == "unpadded" else case.m)

    def arguments(self):
        case, form = self.case, self.case.form
        ours_alone = "form places c_is_d bias activation residual unaligned scale_blocks packing"
        arguments = {
            name: value
            for name, value in (vars(form) | vars(case)).items()
            if name not in (*ours_alone.split(), "quantize", "chained")
        }
        for name, operand in self.operands.items():
            shape, (batch, row, column), _ = operand.layout
            if name.endswith("scales"):
                arguments[name] = (*shape[1:], row, column, batch)
                continue
            for role in "cd" if name == "d" and case.c_is_d else [name]:
                arguments[f"{role}_batch_stride"] = batch
                if role != "bias":
                    arguments[f"ld{role}"] = column if case.is_turned(name) else row
        if form.scaling == "block":
            arguments["scaling"] = "block_{}x{}_{}".format(*form.scale_blocks)
        return arguments | {
            "dtype": "tf32" if form.dtype == "tf32" else DTYPES[form.dtype],
            "b_dtype": form.packing or None,
            "out_dtype": DTYPES[form.out_dtype],
            "epilogue": form.epilogue,
            "constant_b": form.chained,
            "workspace_bytes": len(self.workspace),
        }

    def run(self, compile_mode):
        at = {name: operand.address for name, operand in self.operands.items()}
        if self.case.c_is_d:
            at["c"] = at["d"]
        tensors = {"group_rows": self.group_rows, "workspace": self.workspace, "rows": self.a_rows}
        if self.packed:
            tensors |= {"b": self.packed.codes, "entries": self.packed.entries}
        at |= {name: tensor.data_ptr() for name, tensor in tensors.items() if tensor is not None}
        names = "d a b bias c a_scales b_scales group_rows workspace entries rows d_scales"
        # Any memory will do as what is read next, and every other case has none.
        ahead = self.operands["a"].buffer[self.case.n % 7 :]
        is_chained = self.case.form.chained
        hint = (ahead.data_ptr(), ahead.nbytes) if self.case.m % 2 or is_chained else (0, 0)
        if is_chained and ahead.is_cuda:
            torch.cuda.synchronize()  # B is promised to be written already.
        gemm = _core.Gemm(**self.arguments(), compile=compile_mode)
        gemm.run(0, *(at.get(name, 0) for name in names.split()), *hint)

    def scaled(self, name, block_rows):
        """A or B in float64, times its scales."""
        form = self.case.form
        values = (self.operands.get(name) or self.packed).exact
        if (scales := self.operands.get(f"{name}_scales")) is None:
            return values
        if form.scaling != "block" or (name == "b" and form.packing):
            return values * scales.exact
        each = scales.exact.repeat_interleave(block_rows, 1)[:, : values.shape[1]]
        return values * each.repeat_interleave(form.scale_blocks[1], 2)[..., : self.case.k]

    def sums(self):
        """In float64, with the bias."""
        case, form = self.case, self.case.form
        a, b = self.scaled("a", 1), self.scaled("b", form.scale_blocks[0])
        if form.gathers:  # An index out of range takes the last row.
            a = a[:, self.a_rows.where(self.a_rows < case.a_row_count, -1)]
        if form.grouping == "along_k":
            groups = self.groups_of(case.k)
            runs = [groups == group for group in range(case.batch)]
            products = torch.cat([a[..., run] @ b[..., run].mT for run in runs])
        else:
            products = a @ b.mT
        sums = case.alpha * products + (self.operands["bias"].exact if form.bias else 0)
        if form.grouping not in ("contiguous", "unpadded"):
            return sums
        is_contiguous = form.grouping == "contiguous"
        groups = self.group_rows.long() if is_contiguous else self.groups_of(case.m) % case.batch
        return sums[groups, torch.arange(case.m, device=self.device)][None]

    def scaled_c(self):
        return self.case.beta * self.operands["d" if self.case.c_is_d else "c"].exact

    def expected(self):
        """In float64, and how far from it an activation's approximations may take each value."""
        form, sums = self.case.form, self.sums()
        result = ACTIVATIONS[form.activation](sums) if form.activation else sums
        slack = None
        if form.activation in ("gelu", "silu", "gelu_erf"):
            slack = sums.abs() / 1024
        elif form.activation in GATED:
            gate, up = sums.tensor_split(2, -1)
            if form.activation == "clamped_swiglu":
                gate, up = gate.clamp(max=7), up.clamp(-7, 7) + 1
            slack = (gate * up).abs() / 1024
        if form.residual:
            result = result + self.scaled_c()
        return result, slack

    def verdict_on_fp8(self, codes, scales):
        """A block's largest code must be E4M3's, and each the nearest to its value."""
        exact, slack = self.expected()
        slack = slack + torch.finfo(DTYPES[self.case.form.out_dtype]).eps * exact.abs()
        each = scales.repeat_interleave(128, 2)[..., : exact.shape[2]]
        right = (codes * each - exact).abs() <= slack + (exact.abs() + slack) / 16 + each / 1024
        largest = torch.stack([block.abs().amax(2) for block in codes.split(128, 2)], 2)
        is_filled = (largest == 448) | (scales < 1.01e-4 / 448)
        if not (right | ~self.real_rows()).all():
            return "wrong codes", f"{int((~right & self.real_rows()).sum())} of {right.numel()}"
        return ("right", "") if (is_filled | ~self.real_rows()).all() else ("wrong scales", "")

    def rounds_early(self, dtype):
        """Where a sum is inexact in `dtype` before the bias or C is added, and by how much at most.

        cuBLASLt may round there too. Wherever all the sums are exact, so must its result be.
        """
        form = self.case.form
        bias = self.operands["bias"].exact if form.bias else 0
        c = self.scaled_c() if form.residual else 0
        product = self.sums() - bias
        steps = torch.stack([product, product + bias, product + c])
        is_inexact = (steps.to(dtype).double() != steps).any(0) & (form.bias or form.residual)
        return is_inexact, torch.finfo(dtype).eps * steps.abs().amax(0)

    def verdict(self, may_round_early):
        """What kind of end it is, and the details."""
        form, dtype = self.case.form, self.operands["d"].buffer.dtype
        results = []
        for operand in (each for name, each in self.operands.items() if name.startswith("d")):
            values, overwritten = operand.stored()
            if form.grouping == "unpadded":
                is_kept = values.isclose(operand.exact, 0, 0, equal_nan=True) | self.real_rows()
                overwritten += int((~is_kept).sum())
            if overwritten:
                return "wrote outside the result", f"{overwritten} elements"
            results.append(values)
        actual = results[0]
        if actual.numel() == 0:
            return "empty", ""
        if form.quantize:
            return self.verdict_on_fp8(*results)

        exact, slack = self.expected()
        error, last_place = (actual - exact).abs(), torch.finfo(dtype).eps * exact.abs()
        right = actual == exact.to(dtype).double()
        if slack is not None:
            right |= error <= slack + last_place
        if may_round_early:
            is_inexact, step = self.rounds_early(dtype)
            right |= is_inexact & (error <= step + last_place + (0 if slack is None else slack))
        right |= ~self.real_rows()
        is_padded = form.grouping == "contiguous"
        if right.all() and is_padded and actual.where(~self.real_rows(), 0).count_nonzero():
            return "padding rows are not zero", ""
        if right.all():
            return "right", ""
        first = tuple((~right).nonzero()[0].tolist())
        kind = "NaN" if actual[~right].isnan().any() else "wrong"
        if (error <= 2 * last_place)[~right].all():
            kind = "wrongly rounded"
        return kind, (
            f"{int((~right).sum())} of {right.numel()}, "
            f"first at {first}: {actual[first]:g} for {exact[first]:g}"
        )


def random_group_rows(case, rng, device):
    if case.form.grouping == "none":
        return None
    if case.form.grouping == "masked":
        rows = [rng.choice([0, case.m, rng.randint(0, case.m)]) for _ in range(case.batch)]
    elif case.form.grouping in ("unpadded", "along_k"):
        total = case.m if case.form.grouping == "unpadded" else case.k
        ends = [rng.randint(0, total) for _ in range(case.batch)] + [total] * rng.randrange(3)
        ends = [end - end % rng.choice([1, 1, 64]) * (end < total) for end in ends]
        rows = sorted(rng.choices(ends, k=case.batch))
    else:
        size, rows = case.form.group_alignment, []
        for group in sorted(rng.choices(range(case.batch), k=case.m // size)):
            real = rng.choice([0, size, size, rng.randint(1, size)])
            dropped = rng.choice([0, 0, 0.1, 0.7])
            rows += [group if row < real and rng.random() >= dropped else -1 for row in range(size)]
    return torch.tensor(rows, dtype=torch.int32, device=device)


# Threads are for compiling. Their PyTorch calls would only fight over the GIL.
_one_at_a_time = threading.Lock()


def outcome(path, number, device):
    with _one_at_a_time:
        trial = Trial(case_of(path, number), number, device)
    try:
        trial.run(COMPILE_MODES[path])
    except Error as error:
        is_refusal = path == "vendor" and "cuBLASLt can't" in str(error)
        return "refused" if is_refusal else "raised an error", str(error)
    with _one_at_a_time:
        return trial.verdict(may_round_early=path == "vendor" and trial.is_plain())


def main(path, *numbers):
    def end_of(number):
        try:
            return number, *outcome(path, int(number), "cuda")
        except torch.AcceleratorError as error:
            return number, SPOILT, str(error)

    torch.zeros(1, device="cuda")
    threads = 1 if path == "vendor" else min(len(os.sched_getaffinity(0)), 16)
    faulthandler.dump_traceback_later(LONGEST_CASE_SECONDS, exit=True)
    for number, kind, details in ThreadPoolExecutor(threads).map(end_of, numbers):
        print(number, kind, details.partition("\n")[0], sep="\t", flush=True)
        if kind == SPOILT:
            os._exit(1)
        faulthandler.dump_traceback_later(LONGEST_CASE_SECONDS, exit=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
