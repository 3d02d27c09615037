import json
import os
import signal
import subprocess
import sys

import pytest

import tilewise


def command(*arguments):
    line = [sys.executable, "-m", "tilewise", *arguments]
    return subprocess.run(line, capture_output=True, text=True, check=False)


def test_picks_what_the_command_picks():
    pick = tilewise.select(48, 4096, 14336, device="h200", dtype="f16", epilogue="bias_gelu")
    options = ["--device", "h200", "--dtype", "f16", "--epilogue", "bias_gelu", "--format", "json"]
    (row,) = json.loads(command("select", "48x4096x14336", *options).stdout)
    record = json.loads(json.dumps(pick.to_dict()))
    assert record.pop("predicted_us") == pytest.approx(row["predicted_us"], abs=0.01)
    assert record.pop("tuned") is False
    assert record == {name: row[name] for name in record}


def test_the_command_keeps_its_exit_status():
    assert command("--version").stdout.split() == ["tilewise", tilewise.__version__]
    assert command("select", "1x2").returncode == 2


def test_ranks_within_constraints():
    picks = tilewise.rank(300, 1000, 512, 5, device="h100", block_multiple_n=128)
    assert len(picks) == 5
    assert picks[0] == tilewise.select(300, 1000, 512, device="h100", block_multiple_n=128)
    assert [pick.predicted_us for pick in picks] == sorted(pick.predicted_us for pick in picks)
    assert all((pick.tile_m if pick.swap_ab else pick.tile_n) % 128 == 0 for pick in picks)


def test_a_limit_of_all_the_sms_is_no_limit():
    for sizes in ((1, 4096, 4096), (48, 4096, 14336), (300, 1000, 512), (4096, 4096, 4096)):
        limited = tilewise.rank(*sizes, device="h100", sms=132)
        assert limited == tilewise.rank(*sizes, device="h100")


def test_explains_its_pick():
    pick = tilewise.select(4096, 4096, 4096, device="h100")
    text = tilewise.explain(4096, 4096, 4096, device="h100")
    assert f"{pick.tile_m}x{pick.tile_n}x{pick.tile_k}" in text


@pytest.mark.parametrize(
    ("sizes", "options", "error", "message"),
    [
        ((-1, 8, 8), {}, ValueError, "m is -1"),
        ((8, 8, 2**70), {}, TypeError, "k is 1180591620717411303424"),
        ((8.5, 8, 8), {}, TypeError, "m is 8.5"),
        ((None, 8, 8), {}, TypeError, "three integers"),
        ((8, 8, 8), {"dtype": "int8"}, tilewise.InputError, "expected one of bf16"),
        ((8, 8, 8), {"dtyp": "f16"}, TypeError, "did you mean 'dtype'"),
        ((8, 8, 8), {"device": "h1000"}, tilewise.Error, "h1000"),
    ],
)
def test_refuses_bad_arguments(sizes, options, error, message):
    with pytest.raises(error, match=message):
        tilewise.select(*sizes, **{"device": "h100", **options})


def test_precompile_needs_all_sizes():
    with pytest.raises(tilewise.InputError, match="lacks one of m, n and k"):
        tilewise.precompile([{"n": 8, "k": 8}], device="h100")


def test_ctrl_c_ends_precompile_which_leaves_python_running(tmp_path):
    program = (
        "import pathlib, signal, sys, threading, time, tilewise\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def watch():\n"
        "    while not any(pathlib.Path(sys.argv[1]).glob('gemm/*/*')): time.sleep(0.02)\n"
        "    print('compiled', flush=True)\n"
        "threading.Thread(target=watch, daemon=True).start()\n"
        "tilewise.precompile([dict(m=8 * i, n=4096, k=4096, dtype=t, epilogue=e)\n"
        "    for i in range(1, 99) for t in ('bf16', 'f16') for e in ('none', 'bias', 'relu')],\n"
        "    device='h100')\n"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, tmp_path],
        env={**os.environ, "TILEWISE_CACHE_DIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        started = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read()
    if "NVRTC" in errors:
        pytest.skip("there is no NVRTC")
    assert started == "compiled\n"
    assert errors.endswith("KeyboardInterrupt\n")
    assert len(list(tmp_path.glob("gemm/*/*"))) <= 3 * os.cpu_count()


def test_a_result_in_fp8_has_a_kit_although_its_columns_must_be_whole_blocks():
    options = {"dtype": "e4m3", "scaling": "block", "epilogue": "swiglu_quantize", "device": "h100"}
    assert "swiglu_quantize" in tilewise.explain(24, 768, 256, **options)


def test_packed_weights_are_predicted_to_be_read_sooner():
    kinds = [{"b_dtype": "int4", "group_size": 64, "zero_points": True}, {"b_dtype": "int8"}, {}]
    times = [tilewise.select(1, 28672, 4096, device="h100", **kind).predicted_us for kind in kinds]
    assert times == sorted(set(times))
    with pytest.raises(tilewise.InputError, match="B isn't packed"):
        tilewise.select(1, 4096, 4096, device="h100", group_size=64)
