"""Each path that a GEMM can take, against exact results, on thousands of random cases."""

import math
import subprocess
import sys
from collections import Counter, defaultdict

import pytest
from gemm_cases import FIRST_LISTED, LISTED_FORMS, TRAPS, case_of

torch = pytest.importorskip("torch")

import differential
import emulator
from packed_weights import PackedLayout, random_weight

PATHS = list(differential.COMPILE_MODES)
NOT_JUDGED = ("empty", "refused")
JUDGED_CASES = 2000
JUDGED_OF_EACH_LISTED_FORM = 30
MOST_CASES = 30000
MOST_PROCESSES = 4
MOST_SHOWN = 12


def outcomes_on_gpu(path, first, wanted):
    """A fault spoils its process's CUDA context, so another process takes the remaining cases."""
    outcomes, judged = {}, 0
    for _ in range(MOST_PROCESSES):
        numbers, kind = map(str, range(first + len(outcomes), first + MOST_CASES)), None
        command = [sys.executable, differential.__file__, path, *numbers]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
            for line in worker.stdout:
                number, kind, details = line.rstrip("\n").split("\t")
                outcomes[int(number)] = kind, details
                judged += kind not in NOT_JUDGED
                if judged == wanted:
                    worker.kill()
                    return outcomes
        if kind != differential.SPOILT:
            if worker.returncode:
                outcomes[first + len(outcomes)] = "ended the process", f"status {worker.returncode}"
            break
    return outcomes


def account_of_failures(path, outcomes):
    """By kind: what the cases have in common, and the smallest of them."""
    by_kind = defaultdict(dict)
    for number, (kind, _) in outcomes.items():
        if kind not in ("right", *NOT_JUDGED):
            by_kind[kind][number] = case_of(path, number)
    lines = []
    for kind, cases in by_kind.items():
        words = Counter(word for case in cases.values() for word in str(case).split())
        common = ", ".join(f"{word} ({count})" for word, count in words.most_common(12))
        lines.append(f"{kind}: {len(cases)} cases; most have {common}")
        by_size = sorted(cases, key=lambda n: math.prod((cases[n].m, cases[n].n, cases[n].k)))
        for number in by_size[:MOST_SHOWN]:
            lines.append(
                f"  python tests/python/differential.py {path} {number}"
                f"  # {cases[number]}: {outcomes[number][1]}"
            )
        if by_size[MOST_SHOWN:]:
            lines.append(f"  and {' '.join(map(str, sorted(by_size[MOST_SHOWN:])))}")
    return "\n".join(lines)


def right_cases(path, first, wanted):
    """So many, unless any case fails."""
    if path == "native" and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("the native kernels need a Hopper GPU")
    outcomes = outcomes_on_gpu(path, first, wanted)
    tally = Counter(kind for kind, _ in outcomes.values())
    summary = f"{path}: {len(outcomes)} cases ran: {dict(tally)}"
    print(summary)
    if failures := account_of_failures(path, outcomes):
        pytest.fail(f"{summary}\n{failures}", pytrace=False)
    assert tally["right"] == wanted, summary
    return [case_of(path, number) for number, (kind, _) in outcomes.items() if kind == "right"]


@pytest.mark.gpu
@pytest.mark.parametrize("path", PATHS)
def test_every_case_is_exactly_right_or_refused(path):
    right = right_cases(path, 0, JUDGED_CASES)
    assert {"bf16", "f16", "tf32", "e4m3"} <= {case.form.dtype for case in right}


@pytest.mark.gpu
@pytest.mark.parametrize("path", ["native", "portable"])
def test_packed_weights_other_scales_and_open_groups_are_exactly_right(path):
    right = right_cases(path, FIRST_LISTED, JUDGED_OF_EACH_LISTED_FORM * len(LISTED_FORMS))
    assert len({case.form for case in right}) == len(LISTED_FORMS)


def small_cases(path, count, first=0):
    numbered = ((number, case_of(path, number)) for number in range(first, first + count))
    return [number for number, case in numbered if max(case.m, case.n) <= 400]


@pytest.mark.parametrize("path", PATHS)
def test_the_cases_are_valid_and_agree_with_the_emulator(emulated, path):
    outcomes = {n: differential.outcome(path, n, "cpu") for n in small_cases(path, 120)}
    assert not account_of_failures(path, outcomes)
    assert Counter(kind for kind, _ in outcomes.values())["right"] > 80


@pytest.mark.parametrize("path", ["native", "portable"])
def test_the_listed_forms_are_valid_and_agree_with_the_emulator(emulated, path):
    by_form = defaultdict(list)
    for number in small_cases(path, 30 * len(LISTED_FORMS), FIRST_LISTED):
        by_form[number % len(LISTED_FORMS)].append(number)
    numbers = [number for each in by_form.values() for number in each[:3]]
    outcomes = {n: differential.outcome(path, n, "cpu") for n in numbers}
    assert not account_of_failures(path, outcomes)
    right = {case_of(path, n).form for n, (kind, _) in outcomes.items() if kind == "right"}
    assert len(right) == len(LISTED_FORMS)


@pytest.mark.parametrize("packing", ["int4", "int8", "mxfp4", "nvfp4", "fp8"])
def test_random_weights_have_every_code(packing):
    layout = PackedLayout(packing, 32, False, torch.bfloat16, 256, 160)
    codes = layout.codes(random_weight(layout, torch.Generator().manual_seed(0))[0])
    nans = {127, 255} if packing == "fp8" else set()
    assert set(codes.unique().tolist()) == set(range(1 << layout.bits)) - nans


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ({"alpha": 2.0}, "wrong"),
        ({"lda": 177}, "NaN"),
        ({"n": 17}, "wrote outside the result"),
    ],
)
def test_a_faulty_kernel_is_noticed(emulated, monkeypatch, fault, kind):
    def multiply(call, *addresses):
        vars(call).update(fault)
        sound(call, *addresses)

    sound = emulator.multiply
    monkeypatch.setattr(emulator, "multiply", multiply)
    number = next(n for n, trap in enumerate(TRAPS) if trap.form.dtype == "tf32")
    assert differential.outcome("native", number, "cpu")[0] == kind
