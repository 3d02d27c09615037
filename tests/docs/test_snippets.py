"""Runs the docs' code in other languages, or where it needs a GPU, compiles it."""

import ast
import functools
import json
import pkgutil
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest
from pages import ROOT, TILEWISE, block, blocks

# What the C and C++ snippets suppose their reader to have.
CPP_PRELUDE = """
#include <tilewise/matmul.hpp>
#include <tilewise/tune.hpp>
using cudaStream_t = struct CUstream_st*;
extern cudaStream_t stream;
extern std::int64_t m, n, k;
extern void *x, *y, *w, *d, *weight, *experts, *scratch;
extern std::size_t scratch_bytes;
extern float *x_scales, *w_scales;
extern std::int32_t* device_group_rows;
double milliseconds_with(std::int64_t, std::int64_t);
double measure(const tilewise::tuning::Configuration&);
"""
C_PRELUDE = """
#include <cublas_v2.h>
extern cudaStream_t stream;
extern int m, n, k, lda, ldb, ldc;
extern float alpha, beta;
extern void *a, *b, *c;
"""


def compile_snippets(language, prelude, options):
    source = prelude
    for number, (page, line, text) in enumerate(blocks(language)):
        include = re.compile("^#include.*$", re.MULTILINE)
        body = f'#line {line} "{page}"\n{include.sub("", text)}'
        source += "".join(found + "\n" for found in include.findall(text))
        source += body if text.startswith("extern") else f"void snippet{number}() {{\n{body}}}\n"
    command = ["c++", "-fsyntax-only", f"-I{ROOT / 'include'}", *options, "-"]
    subprocess.run(command, input=source, text=True, check=True)


def test_cpp_compiles():
    compile_snippets("cpp", CPP_PRELUDE, ["-xc++", "-std=c++20"])


def test_c_compiles():
    headers = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").parents[1] / "include"
    if not (headers / "cublas_v2.h").exists():
        pytest.skip("the C snippet needs cuBLAS's headers")
    compile_snippets("c", C_PRELUDE, ["-xc", f"-I{headers}"])


@functools.cache
def namespace_of(page):
    return {}


@pytest.mark.parametrize("snippet", blocks("python"), ids=str)
def test_python_runs(snippet, desk_for, monkeypatch):
    desk = desk_for(snippet.page)
    monkeypatch.chdir(desk.folder)
    for name, value in desk.environment.items():
        monkeypatch.setenv(name, value)
    tilewise = pytest.importorskip("tilewise")
    tree = ast.parse("\n" * (snippet.line - 1) + snippet.text, snippet.page)
    code = compile(tree, snippet.page, "exec")
    if not re.fullmatch(r"docs/(python.*|deployment)\.md", snippet.page):
        pytest.importorskip("torch")
        text = re.sub(r"(?<![\w.])deep_gemm\.", "tilewise.deep_gemm.", snippet.text)
        for name in re.findall(r"\btilewise(?:\.\w+)+", text):
            pkgutil.resolve_name(name)
        pytest.skip(f"{snippet} needs tensors on a GPU; its syntax and names are right")
    try:
        exec(code, namespace_of(snippet.page))
    except tilewise.Error as error:
        if "this needs an NVIDIA GPU" not in str(error):
            raise
        pytest.skip(f"{snippet} needs a GPU")


def test_json_parses():
    for snippet in blocks("json"):
        is_fragment = snippet.text.startswith('"')
        assert json.loads("{" + snippet.text + "}" if is_fragment else snippet.text), snippet


def test_the_example_space_has_configurations(tmp_path):
    (tmp_path / "space.json").write_text(block("docs/spaces.md", "json"))
    assert int(subprocess.check_output([TILEWISE, "tune", tmp_path / "space.json", "--count"])) > 0


@pytest.mark.parametrize("query", blocks("sql"), ids=str)
def test_sql_finds_rows(query, desk_for):
    store = sqlite3.connect(desk_for(query.page).environment["TILEWISE_STORE"])
    assert store.execute(query.text).fetchall()
