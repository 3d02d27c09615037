"""Lowers `mm` or `flex` for an H100 that isn't there, under `install`.

Prints lines of JSON: the choices that Inductor would have timed, and whether our hook was removed.
"""

import contextlib
import json
import sys
import types

import paper_gpu
import torch
from torch._dynamo.device_interface import CudaInterface
from torch._higher_order_ops.flex_attention import flex_attention
from torch._inductor import config, select_algorithm
from torch._inductor.debug import DebugContext
from torch._inductor.graph import GraphLowering
from torch._inductor.runtime import triton_helpers
from torch._inductor.virtualized import V
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import tilewise.triton


class Chosen(BaseException):
    pass


def pretend():
    properties = types.SimpleNamespace(
        name="NVIDIA H100",
        gcnArchName="",
        major=9,
        minor=0,
        multi_processor_count=132,
        regs_per_multiprocessor=65536,
        max_threads_per_multi_processor=2048,
        shared_memory_per_block_optin=232448,
        warp_size=32,
    )
    answers = {"get_device_properties": properties, "current_device": 0, "device_count": 1}
    answers |= {"exchange_device": 0, "maybe_exchange_device": 0, "synchronize": None}
    for owner in (torch.cuda, CudaInterface, CudaInterface.Worker):
        for name, answer in answers.items():
            setattr(owner, name, staticmethod(lambda *_, answer=answer, **__: answer))
    triton_helpers.set_driver_to_gpu = lambda: None


def lower(function, *shapes):
    with FakeTensorMode() as mode:
        inputs = [torch.empty(shape, dtype=dtype, device="cuda:0") for *shape, dtype in shapes]
        graph = GraphLowering(make_fx(function)(*inputs), inputs)
    with (
        V.set_fake_mode(mode),
        V.set_graph_handler(graph),
        V.set_debug_handler(DebugContext()),
        contextlib.suppress(Chosen),
    ):
        graph.run(*inputs)


def attend(x, counts, indices):
    mask = (512, 512, *(counts, indices) * 4, 128, 128, lambda b, h, m, n: m >= n)
    flags = "OUTPUT_LOGSUMEXP OUTPUT_MAX PRESCALE_QK ROWS_GUARANTEED_SAFE BLOCKS_ARE_CONTIGUOUS"
    options = dict.fromkeys(flags.split(), False) | {"BACKEND": "AUTO"}
    return flex_attention(x, x + 1, x + 2, lambda score, b, h, m, n: score, mask, 0.1, options)


PROGRAMS = {
    "mm": (torch.mm, (16, 64, torch.bfloat16), (64, 64, torch.bfloat16)),
    "flex": (attend, (1, 4, 512, 64, torch.half), (1, 1, 4, torch.int), (1, 1, 4, 4, torch.int)),
}


def main(name):
    offered = []

    def before(choices):
        offered[:] = choices
        return choices

    def after(choices):
        left = [one.name.rstrip("_0123456789") for one in choices]
        print(json.dumps({"offered": len(offered), "left": left}))
        raise Chosen

    pretend()
    select_algorithm.add_preprocessing_fn(before)
    settings = {"max_autotune": True, "compile_threads": 1, "use_static_cuda_launcher": False}
    with paper_gpu.active(), config.patch(settings), tilewise.triton.install(inductor=True):
        select_algorithm.add_preprocessing_fn(after)
        lower(*PROGRAMS[name])
    print(
        json.dumps(select_algorithm.get_algorithm_selector_cache().preprocessing_fns[-2] is before)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
