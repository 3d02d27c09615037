"""On a GPU: the first call of fla-core's gated delta rule with cold caches, and then its speed.

    first_call.py [TUNER...]

A tuner is `triton`, or the number of configurations that `tilewise.triton.install` times.
"""

import os
import time

from fresh_process import compare_tuners


def measure(tuner: str) -> None:
    import torch
    import triton
    from fla.ops import chunk_gated_delta_rule
    from torch.nn.functional import logsigmoid, normalize

    import tilewise.triton

    def random(*widths: int) -> torch.Tensor:
        return torch.randn(2, 4096, 16, *widths, device="cuda", dtype=torch.bfloat16)

    q, k = normalize(random(128), dim=-1), normalize(random(128), dim=-1)
    inputs = q, k, random(128), logsigmoid(random()), random().sigmoid()
    torch.cuda.synchronize()
    start, cpu_start = time.perf_counter(), sum(os.times()[:4])
    if tuner != "triton":
        tilewise.triton.install(measure=int(tuner))
    chunk_gated_delta_rule(*inputs)
    torch.cuda.synchronize()
    first, cpu = time.perf_counter() - start, sum(os.times()[:4]) - cpu_start
    later = triton.testing.do_bench_cudagraph(lambda: chunk_gated_delta_rule(*inputs))
    print(f"{tuner},{first:.2f},{cpu:.2f},{1e3 * later:.1f}")


if __name__ == "__main__":
    compare_tuners(measure, "tuner,first_call_s,its_cpu_s,later_calls_us", ["triton", "0", "3"])
