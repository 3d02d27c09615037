"""Seeded random GEMMs, as the C++ library is given them: a form, sizes, and where operands lie."""

import random
from dataclasses import dataclass, field, replace
from typing import NamedTuple

ELEMENT_BYTES = {"bf16": 2, "f16": 2, "e4m3": 1, "e5m2": 1, "tf32": 4, "f32": 4}
GATED = ("swiglu", "geglu", "clamped_swiglu")
# A form costs compiles, so a path with kernels of its own has few, with many sizes each.
FORM_COUNTS = {"native": 72, "portable": 72}
# Cases from this number on have the LISTED_FORMS in turn.
FIRST_LISTED = 100_000


@dataclass(frozen=True)
class Form:
    """What a kernel is compiled for."""

    dtype: str = "bf16"
    out_dtype: str = "bf16"
    a_layout: str = "row"
    b_layout: str = "col"
    bias: bool = False
    activation: str = ""
    residual: bool = False
    scaling: str = "none"
    fast_accumulation: bool = False
    grouping: str = "none"
    group_alignment: int = 128
    sms: int = 0
    # Those of "a", "b" and "d" that TMA can't address. "d" stands for C and the bias too.
    unaligned: str = ""
    # The columns and the depth that a block's scale covers, and its type.
    scale_blocks: tuple[int, int, str] = (128, 128, "f32")
    packing: str = ""
    group_size: int = 0
    zero_points: bool = False
    gathers: bool = False
    quantize: bool = False
    # A decoding step's: few rows, a constant B, and something to read next.
    chained: bool = False

    @property
    def epilogue(self):
        steps = ["bias" * self.bias, self.activation, "residual" * self.residual]
        steps += ["quantize" * self.quantize]
        return "_".join(filter(None, steps)) or "none"


class Place(NamedTuple):
    """In elements: how far from an aligned address, and the strides of a batch, row and column."""

    offset: int
    strides: tuple[int, int, int]


@dataclass(frozen=True)
class Case:
    form: Form
    m: int
    n: int
    k: int
    batch: int = 1
    alpha: float = 1.0
    beta: float = 0.0
    c_is_d: bool = False
    a_row_count: int = 0
    # An operand that isn't here is packed.
    places: dict[str, Place] = field(default_factory=dict)

    def operands(self):
        """The type and shape of each one. B has a row for each column of the product."""
        form, m, n, k = self.form, self.m, self.n, self.k
        count = 1 if form.grouping in ("contiguous", "unpadded") else self.batch
        a_count, b_count = (1, 1) if form.grouping == "along_k" else (count, self.batch)
        a_rows, width = self.a_row_count or m, n // 2 if form.activation in GATED else n
        used = {
            "a": (form.dtype, (a_count, a_rows, k)),
            "b": (form.dtype, (b_count, n, k)),
            "d": ("e4m3" if form.quantize else form.out_dtype, (count, m, width)),
        }
        if form.residual and not self.c_is_d:
            used["c"] = used["d"]
        if form.bias:
            used["bias"] = form.out_dtype, (self.batch, 1, n)
        if form.scaling != "none":
            columns, depth, dtype = form.scale_blocks
            of_a, of_b = {
                "tensor": ((1, 1), (1, 1)),
                "row": ((a_rows, 1), (n, 1)),
                "block": ((a_rows, -(-k // depth)), (-(-n // columns), -(-k // depth))),
            }[form.scaling]
            used |= {"a_scales": (dtype, (count, *of_a)), "b_scales": (dtype, (self.batch, *of_b))}
        if form.packing:  # It has no strides, and scales only for each column or not at all.
            used = {name: each for name, each in used.items() if name not in ("b", "b_scales")}
        if form.packing in ("nvfp4", "fp8"):
            used["b_scales"] = "f32", (self.batch, n, 1)
        if form.quantize:
            used["d_scales"] = "f32", (count, m, -(-width // 128))
        return used

    def place(self, name):
        _, (_, rows, columns) = self.operands()[name]
        return self.places.get(name, Place(0, (rows * columns, columns, 1)))

    def is_turned(self, name):
        """Whether the operand's columns are contiguous, and not its rows."""
        return (name, "col") == ("a", self.form.a_layout) or (name, "row") == (
            "b",
            self.form.b_layout,
        )

    def __str__(self):
        form = self.form
        unusual = {
            name: value for name, value in vars(form).items() if value != getattr(Form, name)
        }
        words = [f"{self.m}x{self.n}x{self.k}", f"batch={self.batch}", f"alpha={self.alpha:g}"]
        words += [f"beta={self.beta:g}", *["c=d"] * self.c_is_d]
        words += [f"{name}={value}" for name, value in unusual.items()]
        words += [f"{name}@{at}:{','.join(map(str, by))}" for name, (at, by) in self.places.items()]
        return " ".join(words)


_FP8 = Form("e4m3", scaling="tensor")
_FP8_ROWS = replace(_FP8, scaling="row")
_SCALES_AT_OFFSETS = {"a_scales": Place(1, (0, 1, 1)), "b_scales": Place(3, (0, 1, 1))}

# cuBLASLt takes each of these, and then gives a wrong result, faults or fails.
TRAPS = [
    Case(replace(_FP8, out_dtype="f32", bias=True), 128, 200, 176),
    Case(_FP8_ROWS, 128, 1, 2688),
    Case(Form(residual=True), 1, 200, 176, alpha=0, beta=1),
    Case(Form(residual=True), 128, 1, 176, alpha=0, beta=1),
    Case(Form(out_dtype="f32"), 128, 16, 176, places={"d": Place(0, (0, 17, 1))}),
    Case(Form("tf32", "f32"), 128, 16, 176, places={"d": Place(0, (0, 17, 1))}),
    Case(replace(_FP8, out_dtype="f32"), 128, 16, 176, places={"d": Place(0, (0, 17, 1))}),
    Case(Form("tf32", "f16"), 12, 8, 16),
    Case(
        Form(),
        858,
        256,
        272,
        batch=3,
        places={"b": Place(15, (277, 831, 1)), "d": Place(16, (264, 792, 1))},
    ),
    Case(_FP8, 128, 208, 176, places=_SCALES_AT_OFFSETS),
    Case(_FP8_ROWS, 128, 208, 176, places=_SCALES_AT_OFFSETS),
]


_F16 = Form("f16", "f16")
_FP8_BLOCKS = replace(_FP8, scaling="block")
_EXPERTS = {"grouping": "unpadded", "gathers": True}
_ALONG_K = {"grouping": "along_k", "a_layout": "col", "b_layout": "row"}

# Kinds that have too many combinations to draw from. Each form here does for several of them.
LISTED_FORMS = [
    Form(packing="int4", group_size=128, bias=True),
    Form("f16", packing="int4", group_size=32, zero_points=True, activation="swiglu"),
    Form(out_dtype="f32", packing="int8", group_size=64, zero_points=True, residual=True),
    Form("f16", "f32", packing="int8", unaligned="d"),
    Form(packing="mxfp4", group_size=32, bias=True, activation="clamped_swiglu", **_EXPERTS),
    replace(_F16, packing="nvfp4", group_size=16, activation="gelu_erf"),
    Form(packing="fp8", group_size=128),
    replace(_FP8_BLOCKS, packing="int4", group_size=128, zero_points=True),
    replace(_FP8_ROWS, packing="mxfp4", group_size=32, grouping="contiguous"),
    replace(_FP8_BLOCKS, scale_blocks=(32, 32, "bf16"), activation="geglu"),
    replace(_FP8_BLOCKS, scale_blocks=(1, 32, "e8m0"), grouping="masked"),
    replace(_FP8_BLOCKS, scale_blocks=(1, 128, "f32"), out_dtype="f32", residual=True),
    replace(_FP8_BLOCKS, activation="swiglu", quantize=True, **_EXPERTS),
    replace(_FP8_ROWS, bias=True, activation="geglu", quantize=True),
    Form(b_layout="row", grouping="unpadded", residual=True),
    Form(out_dtype="f32", residual=True, **_ALONG_K),
    replace(_F16, unaligned="abd", **_ALONG_K),
    Form(chained=True, bias=True),
    replace(_F16, chained=True, residual=True),
    Form(chained=True, activation="swiglu"),
    Form(chained=True, packing="int4", group_size=128, residual=True),
]


def case_of(path, number):
    """The first few are the traps."""
    if number < len(TRAPS):
        return TRAPS[number]
    if number >= FIRST_LISTED:
        form = LISTED_FORMS[number % len(LISTED_FORMS)]
        form = _without_what_needs_hopper(form) if path == "portable" else form
        return _random_case(random.Random(f"{path} case {number}"), form)
    form_seed = number % FORM_COUNTS[path] if path in FORM_COUNTS else number
    form = _random_form(random.Random(f"{path} form {form_seed}"), path)
    return _random_case(random.Random(f"{path} case {number}"), form)


def _without_what_needs_hopper(form):
    if form.packing and form.dtype == "e4m3":
        return replace(form, dtype="bf16", scaling="none")
    return replace(form, quantize=False)


def _random_form(rng, path):
    # What cuBLASLt has no call for is rare on its path.
    rare = 0.04 if path == "vendor" else 0.25
    dtype = rng.choice(["bf16", "f16", "tf32", "e4m3", "e4m3", "e5m2"])
    size = ELEMENT_BYTES[dtype]
    usual_output = {"f16": "f16", "tf32": "f32"}.get(dtype, "bf16")
    activation = rng.choice(
        ["silu", "swiglu"] if rng.random() < rare else ["", "", "", "relu", "gelu"]
    )
    scaling = rng.choice(["none", *["tensor", "row", "block"] * 2]) if size == 1 else "none"
    a_layout, b_layout = rng.choices(["row", "col"], k=2) if size == 2 else ("row", "col")
    may_be_unaligned = "d" if scaling == "block" and path != "portable" else "abd"
    if activation == "swiglu" and path != "portable":
        b_layout, may_be_unaligned = "col", may_be_unaligned.replace("b", "")
    return Form(
        dtype,
        rng.choice([usual_output] * 3 + ["bf16", "f16", "f32"]),
        a_layout,
        b_layout,
        bias=rng.random() < 0.4,
        activation=activation,
        residual=rng.random() < 0.35,
        scaling=scaling,
        fast_accumulation=size == 1 and scaling != "block" and rng.random() < 0.3,
        grouping=rng.choice(["contiguous", "masked"]) if rng.random() < rare else "none",
        group_alignment=rng.choice([128, 128, 64]),
        sms=rng.choice([3, 16]) if rng.random() < rare / 2 else 0,
        unaligned="".join(name for name in may_be_unaligned if rng.random() < max(rare, 0.15)),
    )


def _random_size(rng, most):
    kind = rng.choices(["none", "one", "few", "any", "round", "edge"], [1, 4, 4, 10, 16, 5])[0]
    return {
        "none": 0,
        "one": 1,
        "few": rng.randint(2, 17),
        "any": rng.randint(2, most),
        "round": 16 * rng.randint(1, most // 16),
        "edge": 64 * rng.randint(1, most // 64) + rng.choice([-1, 0, 0, 1]),
    }[kind]


def _round_up(size, step):
    return size + -size % step


def _random_case(rng, form):
    # Some have several tiles for each SM, and some are deep enough to split.
    limits = rng.choices([(320, 320, 448), (3072, 3072, 320), (128, 512, 4096)], [16, 1, 3])[0]
    m, n, k = (_random_size(rng, most) for most in limits)
    if form.chained:
        m, n, k = (
            rng.choice([1, rng.randint(1, 32)]),
            _random_size(rng, 3072),
            _random_size(rng, 4096),
        )
    if form.grouping == "contiguous":
        m = _round_up(m * rng.choice([1, 3]), form.group_alignment)
    k = max(k, form.quantize)  # Only the first family gives FP8, and it needs something to sum.
    k = _round_up(k, form.group_size or (16 if form.gathers else 1))
    halves = 2 if form.activation in GATED else 1
    if halves == 2 or "d" not in form.unaligned:
        n = _round_up(n, 8 * halves)
    if form.quantize and form.scaling == "block":
        n = _round_up(n, halves * form.scale_blocks[0])
    batches = [1, 2, 5] if form.grouping != "none" else [1] * 30 + [2, 3, 5] * 3 + [0]
    if form.grouping in ("unpadded", "along_k") and max(m, k) * n <= 1 << 18:
        batches += [40]  # More than a warp has lanes.
    case = Case(
        form,
        m,
        n,
        k,
        batch=1 if form.chained else rng.choice(batches),
        alpha=rng.choice([1, 1, 1, 1, 0, -1, 2, 0.5]),
        beta=rng.choice([1, 1, -1, 2, 0.5]) if form.residual else 0,
        c_is_d=form.residual and rng.random() < 0.3,
        a_row_count=rng.randint(1, 2 * m + 1) if form.gathers else 0,
    )
    operands = case.operands()
    outputs = [name for name in ("d", "c", "bias") if name in operands]
    unaligned = {rng.choice(outputs) if name == "d" else name for name in form.unaligned}
    for name, (dtype, shape) in operands.items():
        if name == "d_scales":
            offset, steps = rng.randrange(4), rng.choice([(shape[2], 1), (1, m)])
            case.places[name] = Place(offset, (m * shape[2], *steps))
        elif name.endswith("scales"):
            case.places[name] = _scales_place(rng, shape)
        else:
            step = 16 // ELEMENT_BYTES[dtype]
            case.places[name] = _matrix_place(
                rng, shape, step, case.is_turned(name), name not in unaligned, name != "d"
            )
    return case


def _matrix_place(rng, shape, step, is_turned, is_aligned, may_be_shared):
    """`step` elements make 16 bytes."""
    count, lines, length = (shape[0], shape[2], shape[1]) if is_turned else shape

    def padded(size):
        if is_aligned or rng.random() < 0.4:
            return _round_up(max(size, 1), step) + step * rng.choice([0, 0, 1, 3])
        return max(size, 1) + rng.choice([0, 0, 1, 2, 5])

    line = padded(length)
    batch = padded(line * lines)
    if may_be_shared and rng.random() < 0.25:
        batch = 0
    elif rng.random() < 0.2 and count > 1:  # As the heads of attention lie.
        batch, line = line, line * count
    offset = step * rng.choice([0, 0, 1, 2, 7])
    strides_are_aligned = (line * (lines > 1)) % step == (batch * (count > 1)) % step == 0
    if not is_aligned and (strides_are_aligned or rng.random() < 0.3):
        offset += rng.randrange(1, step)
    return Place(offset, (batch, 1, line) if is_turned else (batch, line, 1))


def _scales_place(rng, shape):
    _, rows, columns = shape
    row, column = rng.choice(
        [(columns, 1), (1, rows), (1, rows), (_round_up(columns, 4), 1), (1, _round_up(rows, 4))]
        + [(2 * columns + 1, 2), (0, 1)] * (rng.random() < 0.5)
    )
    batch = rng.choice([0, *[max(rows * row, columns * column) + rng.randrange(3)] * 3])
    return Place(rng.choice([0, 0, 0, 0, 1, 3, 4]), (batch, row, column))
