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
from emulator import ACTIVATIONS
from gemm_cases import SCALE_BLOCK, case_of

from tilewise import Error, _core

COMPILE_MODES = {"native": "auto", "portable": "portable", "vendor": "vendor"}
DTYPES = {
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "tf32": torch.float32,
    "f32": torch.float32,
}
GUARD = -7168.0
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
        self.buffer = staged.to(dtype)
        self.address = self.buffer.data_ptr() + (MARGIN + offset) * dtype.itemsize


class Trial:
    """A case's operands in memory."""

    def __init__(self, case, seed, device):
        self.case, self.device = case, device
        self.group_rows = random_group_rows(case, random.Random(seed), device)
        generator = torch.Generator(device).manual_seed(seed)
        self.operands = {}
        for name, (dtype, shape) in case.operands().items():
            low, high = {"a": (-2, 2), "b": (-2, 2)}.get(name, (-9, 9))
            values = torch.randint(low, high + 1, shape, generator=generator, device=device).float()
            if name.endswith("scales"):
                values = values % 4 / 2 + 0.5
            elif name == "d" and not case.c_is_d:
                values.fill_(torch.nan)
            elif name == "a" and case.form.grouping != "none" and case.place("a").strides[0]:
                values = values.where(self.real_rows(), torch.nan)
            around = GUARD if name == "d" else torch.nan
            self.operands[name] = Operand(values, DTYPES[dtype], case.place(name), around)
        self.workspace = torch.empty(
            WORKSPACE_BYTES * (seed % 4 > 0), dtype=torch.uint8, device=device
        )

    def is_plain(self):
        return self.case.form.grouping == "none" and self.case.form.activation != "swiglu"

    def real_rows(self):
        if self.case.form.grouping == "contiguous":
            return self.group_rows[None, :, None] >= 0
        rows = torch.arange(self.case.m, device=self.device)
        return rows[:, None] < self.group_rows[:, None, None]

    def arguments(self):
        case, form = self.case, self.case.form
        arguments = {
            name: value
            for name, value in (vars(form) | vars(case)).items()
            if name
            not in ("form", "places", "c_is_d", "bias", "activation", "residual", "unaligned")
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
        return arguments | {
            "dtype": "tf32" if form.dtype == "tf32" else DTYPES[form.dtype],
            "out_dtype": DTYPES[form.out_dtype],
            "epilogue": form.epilogue,
            "workspace_bytes": len(self.workspace),
        }

    def run(self, compile_mode):
        at = {name: operand.address for name, operand in self.operands.items()}
        if self.case.c_is_d:
            at["c"] = at["d"]
        _core.Gemm(**self.arguments(), compile=compile_mode).run(
            0,
            *(at.get(name, 0) for name in ("d", "a", "b", "bias", "c", "a_scales", "b_scales")),
            0 if self.group_rows is None else self.group_rows.data_ptr(),
            self.workspace.data_ptr(),
        )

    def sums(self):
        """In float64, with the bias."""
        case, form = self.case, self.case.form
        exact = {name: operand.exact for name, operand in self.operands.items()}
        a, b = exact["a"], exact["b"]
        if form.scaling == "block":
            a = a * exact["a_scales"].repeat_interleave(SCALE_BLOCK, 2)[..., : case.k]
            of_b = exact["b_scales"].repeat_interleave(SCALE_BLOCK, 1)[:, : case.n]
            b = b * of_b.repeat_interleave(SCALE_BLOCK, 2)[..., : case.k]
        elif form.scaling != "none":
            a, b = a * exact["a_scales"], b * exact["b_scales"]
        sums = case.alpha * (a @ b.mT) + exact.get("bias", 0)
        if form.grouping == "contiguous":
            sums = sums[self.group_rows.long(), torch.arange(case.m, device=self.device)][None]
        return sums

    def scaled_c(self):
        return self.case.beta * self.operands["d" if self.case.c_is_d else "c"].exact

    def expected(self):
        """In float64, and how far from it an activation's approximations may take each value."""
        form, sums = self.case.form, self.sums()
        result = ACTIVATIONS[form.activation](sums) if form.activation else sums
        slack = None
        if form.activation in ("gelu", "silu"):
            slack = sums.abs() / 1024
        elif form.activation == "swiglu":
            gate, up = sums.tensor_split(2, -1)
            slack = (gate * up).abs() / 1024
        if form.residual:
            result = result + self.scaled_c()
        return result, slack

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
        d = self.operands["d"]
        dtype, stored = d.buffer.dtype, d.buffer.double()
        actual = stored.as_strided(*d.layout).clone()
        stored.as_strided(*d.layout).fill_(GUARD)
        if overwritten := int((stored != GUARD).sum()):
            return "wrote outside the result", f"{overwritten} elements"
        if actual.numel() == 0:
            return "empty", ""

        exact, slack = self.expected()
        error, last_place = (actual - exact).abs(), torch.finfo(dtype).eps * exact.abs()
        right = actual == exact.to(dtype).double()
        if slack is not None:
            right |= error <= slack + last_place
        if may_round_early:
            is_inexact, step = self.rounds_early(dtype)
            right |= is_inexact & (error <= step + last_place + (0 if slack is None else slack))
        if self.case.form.grouping == "masked":
            right |= ~self.real_rows()
        elif self.case.form.grouping == "contiguous":
            right |= ~self.real_rows()
            if right.all() and actual.where(~self.real_rows(), 0).count_nonzero():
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
