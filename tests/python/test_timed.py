"""Timing functions that launch GPU work."""

import time

import pytest

import tilewise

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu

CYCLES = 400_000


def spin(turns=1):
    torch.cuda._sleep(CYCLES * turns)


def test_the_time_is_the_gpus_and_not_the_hosts():
    def dawdle():
        time.sleep(0.002)
        spin()

    once = tilewise.time_gpu(spin)
    assert tilewise.time_gpu(lambda: spin(3)) == pytest.approx(3 * once, rel=0.2)
    assert tilewise.time_gpu(dawdle) == pytest.approx(once, rel=0.2)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert tilewise.time_gpu(spin, cache="cold", repeats=3) == pytest.approx(once, rel=0.2)


def test_work_that_would_be_missed_is_refused():
    side = torch.cuda.Stream()

    def elsewhere():
        with torch.cuda.stream(side):
            spin()

    with pytest.raises(ValueError, match="another stream"):
        tilewise.time_gpu(elsewhere)
    assert tilewise.time_gpu(elsewhere, stream=side) > 0.1
    with pytest.raises(ValueError, match="launches nothing"):
        tilewise.time_gpu(lambda: None)
    with pytest.warns(RuntimeWarning, match="waits for the GPU"):
        assert tilewise.time_gpu(lambda: (spin(), torch.cuda.synchronize())) > 0.1


def test_a_search_times_and_checks_a_function():
    x = torch.randn(1000, device="cuda")
    out = torch.empty_like(x)

    def double(turns):
        if turns == 4:
            raise MemoryError
        spin(abs(turns))
        # The last one leaves the first's answer in the buffer.
        return out if turns < 0 else torch.mul(x, 2 + (turns == 1), out=out)

    space = {"turns": [2, 3, 1, 4, -1, "last"]}
    subject = tilewise.Timed(lambda turns: double(-1 if turns == "last" else turns), expected=2 * x)
    result = tilewise.tune(subject, space, strategy="exhaustive")
    assert [each.status for each in result.evaluations] == [
        *("ok", "ok", "wrong_answer", "runtime_error", "wrong_answer", "wrong_answer")
    ]
    assert result.best.configuration == {"turns": 2}


def test_an_allocators_memory_hides_no_wrong_answer():
    x = torch.randn(1000, device="cuda")

    def double(works):
        spin()
        return 2 * x if works == "yes" else torch.empty_like(x)

    subject = tilewise.Timed(double, expected=2 * x)
    result = tilewise.tune(subject, {"works": ["yes", "no"]}, strategy="exhaustive")
    assert [each.status for each in result.evaluations] == ["ok", "wrong_answer"]


def test_a_table_of_a_timed_function_goes_stale(tmp_path):
    slowdown = 1

    def for_size(n):
        return tilewise.Timed(lambda extra: spin(n * slowdown + extra))

    path, space = tmp_path / "spin.json", {"extra": [0, 2]}
    tilewise.tune_sizes(for_size, space, sizes={"n": [1, 4]}, table=path)
    table = tilewise.Table(path)
    assert (table.device, table.lookup(n=3)) == (torch.cuda.get_device_name(), {"extra": 0})
    assert not any(each.is_stale for each in tilewise.check_table(path, for_size, space))
    slowdown = 2
    assert all(each.is_stale for each in tilewise.check_table(path, for_size, space))
