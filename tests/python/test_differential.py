"""Each path that a GEMM can take, against exact results, on thousands of random cases."""

import math
import subprocess
import sys
from collections import Counter, defaultdict

import pytest
from gemm_cases import TRAPS, case_of

torch = pytest.importorskip("torch")

import differential
import emulator

PATHS = list(differential.COMPILE_MODES)
NOT_JUDGED = ("empty", "refused")
JUDGED_CASES = 2000
MOST_CASES = 30000
MOST_PROCESSES = 4
MOST_SHOWN = 12


def outcomes_on_gpu(path):
    """A fault spoils its process's CUDA context, so another process takes the remaining cases."""
    outcomes, judged = {}, 0
    for _ in range(MOST_PROCESSES):
        numbers, kind = map(str, range(len(outcomes), MOST_CASES)), None
        command = [sys.executable, differential.__file__, path, *numbers]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
            for line in worker.stdout:
                number, kind, details = line.rstrip("\n").split("\t")
                outcomes[int(number)] = kind, details
                judged += kind not in NOT_JUDGED
                if judged == JUDGED_CASES:
                    worker.kill()
                    return outcomes
        if kind != differential.SPOILT:
            if worker.returncode:
                outcomes[len(outcomes)] = "ended the process", f"status {worker.returncode}"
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


@pytest.mark.gpu
@pytest.mark.parametrize("path", PATHS)
def test_every_case_is_exactly_right_or_refused(path):
    if path == "native" and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("the native kernels need a Hopper GPU")
    outcomes = outcomes_on_gpu(path)
    tally = Counter(kind for kind, _ in outcomes.values())
    summary = f"{path}: {len(outcomes)} cases ran: {dict(tally)}"
    print(summary)
    if failures := account_of_failures(path, outcomes):
        pytest.fail(f"{summary}\n{failures}", pytrace=False)
    assert tally["right"] == JUDGED_CASES, summary
    right = [case_of(path, number) for number, (kind, _) in outcomes.items() if kind == "right"]
    assert {"bf16", "f16", "tf32", "e4m3"} <= {case.form.dtype for case in right}


def small_cases(path, count):
    numbered = ((number, case_of(path, number)) for number in range(count))
    return [number for number, case in numbered if max(case.m, case.n) <= 400]


@pytest.mark.parametrize("path", PATHS)
def test_the_cases_are_valid_and_agree_with_the_emulator(emulated, path):
    outcomes = {n: differential.outcome(path, n, "cpu") for n in small_cases(path, 120)}
    assert not account_of_failures(path, outcomes)
    assert Counter(kind for kind, _ in outcomes.values())["right"] > 80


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
