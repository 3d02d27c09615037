"""Helion's search under `helion_autotuner`. Helion is optional: `pip install helion==1.2.0`."""

import types

import pytest

torch = pytest.importorskip("torch")
helion = pytest.importorskip("helion", exc_type=ImportError)

import helion.language as hl
import paper_gpu

import tilewise.triton


def row_sums(x):
    sums = torch.empty([x.size(0)], dtype=torch.float32, device=x.device)
    for rows in hl.tile(x.size(0)):
        partial = hl.zeros([rows], dtype=torch.float32)
        for columns in hl.tile(x.size(1)):
            partial += x[rows, columns].sum(1)
        sums[rows] = partial
    return sums


def searched(measure):
    search = tilewise.triton.helion_autotuner(measure=measure)
    return helion.kernel(row_sums, autotuner_fn=search, autotune_precompile=None)


@pytest.mark.parametrize("measure", [0, 7])
def test_so_many_are_timed_and_the_fastest_wins(measure, monkeypatch):
    monkeypatch.setattr(helion.runtime, "get_num_sm", lambda *_, **__: 132)
    arguments = (torch.empty(4096, 4096),)
    timed = []

    def benchmark(configs):
        timed.extend(configs)
        return [types.SimpleNamespace(perf=1 + abs(timed.index(one) - 4)) for one in configs]

    with paper_gpu.active():
        bound = searched(measure).bind(arguments)
        search = bound.settings.autotuner_fn(bound, arguments)
        search.benchmark_batch = benchmark
        best = search._autotune()
    assert len(timed) == len(set(timed)) == measure
    assert best == timed[4] if measure else best.block_sizes[1] >= 128


def test_what_seems_far_slower_is_not_worth_timing(monkeypatch):
    monkeypatch.setattr(helion.runtime, "get_num_sm", lambda *_, **__: 132)
    arguments = (torch.empty(4096, 4096),)
    with paper_gpu.active():
        bound = searched(4).bind(arguments)
        search = bound.settings.autotuner_fn(bound, arguments)
        default = bound.config_spec.default_config()
        fair, serial = (
            helion.Config(**{**default, "block_sizes": sizes}) for sizes in ([4, 1024], [4096, 16])
        )
        assert search._ranked([serial, fair]) == [fair, serial]
        assert search._ranked([serial, fair], hopeful=True) == [fair]


@pytest.mark.gpu
def test_on_a_gpu_the_winner_is_right():
    x = torch.rand(4096, 4096, device="cuda")
    torch.testing.assert_close(searched(4)(x), x.sum(1))
