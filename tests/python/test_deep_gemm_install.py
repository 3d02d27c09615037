import importlib
import importlib.util
import sys

import pytest

torch = pytest.importorskip("torch")

from tensors import assert_close, randn

import tilewise.deep_gemm as ours
from tilewise._torch import runtime
from tilewise.deep_gemm import _install

# It has the shape of DeepGEMM's package, and notes what it is asked.
REAL = """
calls = []
alignment = 128

def _noted(name):
    return lambda *arguments, **keywords: calls.append(name)

for _name in ("bf16_gemm_nt", "fp8_fp4_gemm_nt", "m_grouped_bf16_gemm_nt_contiguous", "set_pdl",
              "k_grouped_bf16_gemm_tn_contiguous", "fp8_mqa_logits", "set_num_sms"):
    globals()[_name] = _noted(_name)

def get_mk_alignment_for_contiguous_layout():
    return alignment
"""


@pytest.fixture
def install(emulated, tmp_path, monkeypatch):
    """Gives `deep_gemm` as it is after `install()`, with these packages' sources on the path."""

    def forget():
        for name in [name for name in sys.modules if name.split(".")[0] in ("deep_gemm", "vllm")]:
            del sys.modules[name]
        _install._is_hopper.cache_clear()

    def install(packages):
        for name, source in (
            {"deep_gemm": "import deep_gemm.absent", "vllm": ""} | packages
        ).items():
            folder = tmp_path.joinpath(*name.split("."))
            folder.mkdir(parents=True)
            (folder / "__init__.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        ours.install()
        ours.install()
        return importlib.import_module("deep_gemm")

    monkeypatch.setattr(_install, "_refused_settings", set())
    forget()
    yield install
    forget()
    ours.set_num_sms(0)
    ours.set_mk_alignment_for_contiguous_layout(128)


def test_stands_alone_where_deep_gemm_does_not_load(install, caplog):
    deep_gemm = install({"deep_gemm": "raise AssertionError('no nvcc')"})
    assert deep_gemm is ours and importlib.util.find_spec("deep_gemm")
    assert importlib.import_module("deep_gemm.utils.layout") is ours.utils.layout
    assert not hasattr(deep_gemm, "fp8_mqa_logits")
    assert [record.message.count("no nvcc") for record in caplog.records] == [1]


@pytest.mark.parametrize("package", ["deep_gemm", "vllm.third_party.deep_gemm"])
def test_leaves_to_deep_gemm_only_what_is_not_covered(install, emulated, package):
    deep_gemm = install({package: REAL})
    a, d = randn(8, 128), randn(8, 8)
    deep_gemm.set_num_sms(100)
    deep_gemm.bf16_gemm_nt(a, a, d)
    assert_close(d, a.double() @ a.double().T)
    assert [run.sms for run in emulated] == [100]

    scaled = deep_gemm.per_token_cast_to_fp8(a)
    deep_gemm.fp8_gemm_nt(scaled, scaled, d, recipe=(1, 1, 64))
    deep_gemm.bf16_gemm_nt(a, a, d, of_a_later_version=True)
    deep_gemm.k_grouped_bf16_gemm_tn_contiguous(a, a, d)
    deep_gemm.fp8_mqa_logits()
    assert len(emulated) == 1
    assert deep_gemm.calls == [
        "set_num_sms",
        "fp8_fp4_gemm_nt",
        "bf16_gemm_nt",
        "k_grouped_bf16_gemm_tn_contiguous",
        "fp8_mqa_logits",
    ]


def test_deep_gemm_runs_while_a_setting_that_we_refuse_holds(install, emulated):
    deep_gemm = install({"deep_gemm": REAL})
    for enabled in (False, True):
        deep_gemm.set_pdl(enabled)
        deep_gemm.bf16_gemm_nt(randn(8, 16), randn(8, 16), randn(8, 8))
    assert deep_gemm.calls == ["set_pdl", "bf16_gemm_nt", "set_pdl"] and len(emulated) == 1


def test_deep_gemm_keeps_other_gpus(install, emulated, monkeypatch):
    monkeypatch.setattr(runtime, "is_hopper", lambda gpu: False)
    deep_gemm = install({"deep_gemm": REAL})
    deep_gemm.bf16_gemm_nt(a=randn(8, 16), b=randn(8, 16), d=randn(8, 8))
    assert deep_gemm.calls == ["bf16_gemm_nt"] and not emulated


def test_follows_an_alignment_that_was_set_behind_its_back(install):
    deep_gemm = install({"deep_gemm": REAL})
    deep_gemm.alignment = 64
    a, b, d = randn(128, 16), randn(2, 8, 16), randn(128, 8)
    groups = torch.arange(128, dtype=torch.int32) // 64
    deep_gemm.m_grouped_bf16_gemm_nt_contiguous(a, b, d, groups)
    assert_close(d, (a.double() @ b.double().mT)[groups, torch.arange(128)])
    assert not deep_gemm.calls
