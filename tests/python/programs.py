"""What test_runtime.py needs a fresh process for. `programs.py NAME` prints a function's result."""

import hashlib
import itertools
import json
import os
import random
import signal
import sys
import threading
from functools import partial
from pathlib import Path

import torch

import tilewise

# Clock cycles that a kernel spins for: about a second.
LONG = 2_000_000_000


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda").to(dtype)


def compiled_count():
    return len(list(Path(os.environ["TILEWISE_CACHE_DIR"]).glob("kernels-*/*/nvrtc-*")))


def calls_that_wait(calls):
    """The first of these named calls, if any, that returns only after a long kernel has ended."""
    torch.cuda.synchronize()
    ended = torch.cuda.Event()
    torch.cuda._sleep(LONG)
    ended.record()
    for name, call in calls.items():
        call()
        if ended.query():
            return [name]
    return []


def serve():
    torch.manual_seed(0)
    x, weight, bias = randn(4096, 4096), randn(2048, 4096), randn(2048)
    halves = x.half(), weight.half(), bias.half()
    one, eighths = torch.ones((), device="cuda"), [t.to(torch.float8_e4m3fn) for t in (x, weight)]
    packed = tilewise.quantize(weight.cpu(), "int4").to("cuda")
    experts, ends = weight.view(4, 512, 4096).mT, torch.arange(1, 5, device="cuda").int() * 1024
    forms = {
        "forward": lambda m: tilewise.linear(x[:m], weight),
        "with a bias": lambda m: tilewise.linear(x[:m], weight, bias),
        "float16": lambda m: tilewise.linear(halves[0][:m], *halves[1:]),
        "input's gradient": lambda m: tilewise.matmul(x[:m, :2048], weight),
        "weight's gradient": lambda m: tilewise.matmul(x[:m, :1024].T, x[:m]),
        "FP8": lambda m: tilewise.scaled_matmul(eighths[0][:m], eighths[1].T, one, one),
        "GELU": lambda m: tilewise.linear(x[:m], weight, bias, activation="gelu"),
        "SwiGLU": lambda m: tilewise.linear(halves[0][:m], halves[1], activation="swiglu"),
        "INT4": lambda m: tilewise.linear(x[:m], packed),
        "groups": lambda _: tilewise.grouped_matmul(x, experts, offsets=ends),
        "norm": lambda m: tilewise.rms_norm(x[:m], x[0]),
        "cast to FP8": lambda m: tilewise.quantize_fp8(x[:m])[0],
    }
    sizes = [1, 2, 16, 4096, *random.Random(0).sample(range(3, 700), 12), 1500, 3000]

    # Start-up. The allocator keeps this memory, so that it need not ask the driver for any.
    torch.empty(1 << 28, device="cuda")
    tilewise.matmul(x[:8, :64], weight[:8, :64].T)
    calls = {f"{name}, m = {m}": partial(form, m) for name, form in forms.items() for m in sizes}
    report = {"waited": calls_that_wait(calls), "compiled for common forms": compiled_count()}

    with_relu = partial(tilewise.linear, weight=weight, bias=bias, activation="relu")
    others = {f"ReLU, m = {m}": partial(with_relu, x[:m]) for m in sizes}
    report["waited for another form"] = calls_that_wait(others)
    report["digests"] = {
        name: hashlib.sha1(call().view(torch.uint8).cpu().numpy()).hexdigest()
        for name, call in (calls | others).items()
    }
    report["compiled for another form"] = compiled_count()
    # The next process finds the selector's free picks in the cache.
    problems = [{"m": m, "epilogue": steps} for m in sizes for steps in ("none", "bias_relu")]
    tilewise.precompile([{"n": 2048, "k": 4096, **problem} for problem in problems])
    return report


def train_after_warm_up():
    """For each compile mode, how many kernels are compiled after it, and which calls wait."""
    layers = [torch.nn.Linear(*sizes) for sizes in ((256, 520), (520, 131))]
    model = torch.nn.Sequential(*layers).to("cuda", torch.bfloat16)
    x, grad, report = randn(40, 256), randn(40, 131), {}

    def step(rows):
        model(x[:rows].requires_grad_()).backward(grad[:rows])

    calls = {f"{rows} rows": partial(step, rows) for rows in (1, 2, 7, 8, 9, 16, 17, 25, 33, 40)}
    for call in [*calls.values()] * 2:  # PyTorch loads its own kernels, and keeps the memory.
        call()
    for mode in ("auto", "wait"):
        tilewise.configure(compile=mode)
        tilewise.warm_up(model, 40)
        tilewise.swap_linear(model)
        before = compiled_count()
        report[mode] = {"waited": calls_that_wait(calls), "compiled": compiled_count() - before}
    return report


def multiply_in_a_green_context():
    a, b = randn(2048, 256), torch.ones(256, 2048, dtype=torch.bfloat16, device="cuda")
    out = tilewise.matmul(a, b)
    tilewise.matmul(a, b, out=out)
    torch.cuda.synchronize()
    try:
        green = torch.cuda.GreenContext.create(16, 0)
    except (AttributeError, RuntimeError) as error:
        return {"unsupported": f"PyTorch makes no green context here: {error}"}

    def keeps_order(value):
        # Loading a kernel waits for the GPU, which would hide a launch that is out of order.
        for cycles, filler in ((1, 0), (LONG // 8, value)):
            torch.cuda._sleep(cycles)
            result = tilewise.matmul(a.fill_(filler), b, out=out).cpu()
        return bool((result == 256 * value).all())

    green.set_context()
    report = {"as the current context": keeps_order(1)}
    green.pop_context()
    with torch.cuda.stream(green.Stream()):
        return report | {"on its stream": keeps_order(2)}


def status_of_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(40)
        work()
        sys.exit()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def fork():
    tilewise.select(32, 4096, 4096)
    report = {"after select": status_of_child(lambda: tilewise.matmul(*[randn(64, 64)] * 2).cpu())}
    tilewise.configure(compile="background")
    tilewise.linear(randn(33, 520), randn(264, 520), activation="relu").cpu()
    return report | {"after a background compile": status_of_child(lambda: None)}


def exit_with_daemons():
    """One thread is always launching, and the other always compiling."""
    a, out, launches = randn(4096, 4096), randn(4096, 4096), threading.Semaphore(0)
    # PyTorch aborts if a daemon thread is in one of its own calls, so the views are made here.
    varied = [(a[:m, :k], a[:k, :n], out[:m, :n]) for m, n, k in random_sizes(300)]
    tilewise.configure(compile="wait")

    def work(operands):
        for left, right, result in operands:
            tilewise.matmul(left, right, out=result)
            launches.release()

    for operands in (itertools.repeat((a, a, out)), varied):
        threading.Thread(target=work, args=(operands,), daemon=True).start()
    return {"launches": sum(launches.acquire(timeout=30) for _ in range(3000))}


def random_sizes(count):
    rng = random.Random(0)
    return [[8 * rng.randint(1, 2 ** rng.randint(1, 9)) for _ in range(3)] for _ in range(count)]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
