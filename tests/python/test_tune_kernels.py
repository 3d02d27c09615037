"""Kernels, pipelines and host functions as the subjects of a search."""

import dataclasses
import shutil

import pytest

import tilewise

np = pytest.importorskip("numpy")

QUICK = {"retime_rounds": 0, "repeats": 1}
GPU_LANGUAGES = ["OpenCL", pytest.param("CUDA", marks=pytest.mark.gpu)]
PRELUDES = {
    "OpenCL": "#define KERNEL __kernel\n#define GLOBAL __global\n"
    "#define GROUP get_group_id(0)\n#define GROUPS get_num_groups(0)\n",
    "CUDA": "#include <stdio.h>\n#define KERNEL __global__\n#define GLOBAL\n"
    "#define GROUP blockIdx.x\n#define GROUPS gridDim.x\n",
}


def statuses(result, name):
    return {row[name]: row["status"] for row in result.records()}


SOURCES = {
    "OpenCL": """__kernel void scale(__global float* y, __global const float* x, float by, long n) {
        const int i = get_global_id(0);
        if (i < n) y[i] = x[i] * by + (BLOCK == 32);
    }""",
    "CUDA": """__global__ void scale(float* y, const float* x, float by, long long n) {
        const int i = blockIdx.x * BLOCK + threadIdx.x;
        if (i < n) y[i] = x[i] * by + (BLOCK == 32);
    }""",
}


@pytest.mark.parametrize(
    ("language", "library"),
    [
        ("OpenCL", "numpy"),
        ("OpenCL", "torch"),
        pytest.param("CUDA", "torch", marks=pytest.mark.gpu),
    ],
)
def test_tunes_a_kernel_on_arrays(language, library, tmp_path):
    arrays = pytest.importorskip(library)
    x = arrays.arange(200, dtype=arrays.float32)[::2]
    x = x.cuda() if language == "CUDA" else x
    # A negated view's memory holds the values with the other sign.
    expected = (x * -2.5)._neg_view() if library == "torch" else x * 2.5
    kernel = tilewise.Kernel(
        SOURCES[language],
        "scale",
        [arrays.zeros_like(x), x, 2.5, np.int64(100)],
        block="BLOCK",
        grid="ceil(100 / BLOCK)",
        expected={0: expected},
        language=language,
    )
    options = {"store": tmp_path / "results.db", "retime_rounds": 0}
    result = tilewise.tune(kernel, {"BLOCK": [32, 64]}, **options)
    assert statuses(result, "BLOCK") == {32: "wrong_answer", 64: "ok"}
    assert tilewise.tune(kernel, {"BLOCK": [32, 64]}, **options).records() == result.records()


def test_refuses_an_expected_output_of_another_type():
    output = np.zeros(4, np.float32)
    kernel = tilewise.Kernel("", "k", [output], block=1, grid=1, expected={0: np.zeros(4)})
    with pytest.raises(ValueError, match=r"expected\[0\] is float64 .* is float32"):
        tilewise.tune(kernel, {"x": [1]})


# With three blocks, it forgets one element.
PARTIAL_SUMS = """KERNEL void add(GLOBAL float* sums, GLOBAL const float* x, int n) {
    float total = 0;
    for (int i = GROUP; i < n - (blocks == 3); i += GROUPS) total += x[i];
    sums[GROUP] = total;
}"""


def partial_sums(language, arguments, **options):
    source = PRELUDES[language] + PARTIAL_SUMS
    return tilewise.Kernel(source, "add", arguments, block=1, language=language, **options)


@pytest.mark.parametrize("language", GPU_LANGUAGES)
def test_a_function_verifies_a_reduction(language):
    x = np.arange(100, dtype=np.float32)

    def sums_agree(expected, actual, blocks, atol=None):
        assert not actual[0][blocks:].any()
        return np.isclose(expected[0], actual[0].sum(), atol=atol)

    kernel = partial_sums(
        language,
        [np.zeros(8, np.float32), x, x.size],
        problem_size="blocks",
        grid_div_x=[],
        expected=[x.sum(), None, None],
        verify=sums_agree,
    )
    result = tilewise.tune(kernel, {"blocks": [3, 8]}, **QUICK)
    assert statuses(result, "blocks") == {3: "wrong_answer", 8: "ok"}
    careless = dataclasses.replace(kernel, verify=lambda expected, actual: None)
    with pytest.raises(ValueError, match="a kernel that writes nothing would pass"):
        tilewise.tune(careless, {"blocks": [8]}, **QUICK)


@pytest.mark.parametrize("language", GPU_LANGUAGES)
def test_kernels_make_a_pipeline(language):
    x, partial, total = (
        np.arange(100, dtype=np.float32),
        np.zeros(8, np.float32),
        np.zeros(1, np.float32),
    )
    pipeline = [
        partial_sums(language, [partial, x, x.size], grid="blocks"),
        partial_sums(language, [total, partial, "blocks"], grid=1, expected=[x.sum(keepdims=True)]),
    ]
    result = tilewise.tune(pipeline, {"blocks": [3, 5]}, **QUICK)
    assert statuses(result, "blocks") == {3: "wrong_answer", 5: "ok"}


@pytest.mark.parametrize("language", GPU_LANGUAGES)
def test_the_grid_covers_the_problem_by_its_divisors(language):
    source = "KERNEL void count(GLOBAL int* blocks) { *blocks = GROUPS; }"
    kernel = tilewise.Kernel(
        PRELUDES[language] + source,
        "count",
        [np.zeros(1, np.int32)],
        problem_size=1000,
        grid_div_x=["block_size_x", "tile"],
        expected=[np.array([16], np.int32)],
        language=language,
    )
    result = tilewise.tune(kernel, {"block_size_x": [16], "tile": [2, 4]}, **QUICK)
    assert statuses(result, "tile") == {2: "wrong_answer", 4: "ok"}


HOST_SOURCES = {
    "C": """void scale(float* y, const float* x, double by, long n) {
        for (long i = 0; i < n - SKIP; ++i) y[i] = x[i] * by;
    }""",
    "C++": """namespace { template <class T> void scale(T* y, const T* x, T by, int n) {
        #pragma omp parallel for num_threads(2)
        for (int i = 0; i < n - SKIP; ++i) y[i] = x[i] * by;
    } }""",
    "Fortran": """module kernels
    contains
    subroutine Scale(y, x, &  ! by value, and by reference
                     by, n)
        real, value :: by
        integer, intent(in) :: n
        real :: y(n), x(n)
        y(1:n - SKIP) = x(1:n - SKIP) * by
    end subroutine
    end module""",
}


@pytest.mark.parametrize("language", HOST_SOURCES)
def test_tunes_a_host_function(language):
    if language == "Fortran" and not shutil.which("gfortran"):
        pytest.skip("there is no gfortran")
    x = np.arange(100, dtype=np.float32)
    name = "scale<float>" if language == "C++" else "scale"
    arguments = [np.zeros_like(x), x, 2.5, x.size]
    kernel = tilewise.Kernel(
        HOST_SOURCES[language], name, arguments, expected=[x * 2.5, None], language=language
    )
    result = tilewise.tune(kernel, {"SKIP": [0, 1, "("]}, **QUICK)
    assert statuses(result, "SKIP") == {0: "ok", 1: "wrong_answer", "(": "compile_error"}


def test_another_kernel_or_a_configuration_is_the_reference():
    x = np.arange(100, dtype=np.float32)
    kernel = tilewise.Kernel(
        HOST_SOURCES["C"], "scale", [np.zeros_like(x), x, 2.5, x.size], language="C"
    )
    plain = (
        "void plain(const float* x, float* y) { for (int i = 0; i < 100; ++i) y[i] = 2.5 * x[i]; }"
    )
    other = tilewise.Kernel(plain, "plain", [x, kernel.arguments[0]], language="C")
    for reference in [other, {"SKIP": 0}]:
        result = tilewise.tune(
            dataclasses.replace(kernel, reference=reference), {"SKIP": [0, 1]}, **QUICK
        )
        assert statuses(result, "SKIP") == {0: "ok", 1: "wrong_answer"}


def test_messages_are_in_pythons_terms(capfd):
    y = np.zeros(4, np.float32)
    kernel = tilewise.Kernel("void k(float* y) { y[0] = x; }", "k", [y], language="C")
    with pytest.warns(RuntimeWarning, match="k has no expected="):
        tilewise.tune(kernel, {"x": [1]}, **QUICK)
    assert "kernel.json" not in capfd.readouterr().err
    with pytest.warns(RuntimeWarning, match=r"wrong_answer: arguments\[0\]: "):
        tilewise.tune(dataclasses.replace(kernel, expected=[y + 1]), {"x": [1]}, **QUICK)
    with pytest.raises(TypeError, match="a list with None for each input"):
        tilewise.tune(dataclasses.replace(kernel, expected=y), {"x": [1]})
    with pytest.raises(TypeError, match="expected the code"):
        tilewise.tune(dataclasses.replace(kernel, source="kernels/k.c"), {"x": [1]})
    launched = tilewise.Kernel("", "k", [y], block=(1, "blok"), grid=1, expected=[y + 1])
    with pytest.raises(ValueError, match=r"^block\[1\]: column 1: unknown name 'blok'"):
        tilewise.tune(launched, {"block": [1]})


# It keeps LIVE values at once, in at most 32 registers if it is CAPPED.
HUNGRY = """__constant__ float start;
__global__ void __launch_bounds__(1024, CAPPED + 1) hungry(float* y, const float* x) {
    extern __shared__ float unused[];
    float live[LIVE];
    #pragma unroll
    for (int i = 0; i < LIVE; ++i) live[i] = x[i + threadIdx.x];
    for (int turn = 0; turn < x[0] + 3; ++turn) {
        #pragma unroll
        for (int i = 0; i < LIVE; ++i) live[i] += live[(i + 1) % LIVE] * live[(i + 7) % LIVE];
    }
    float total = start;
    #pragma unroll
    for (int i = 0; i < LIVE; ++i) total += live[i];
    y[0] = total;
}"""
HUNGRY_SPACE = {"LIVE": [8, 40], "CAPPED": [1], "THREADS": [256, 2048], "KIB": [0, 200]}


def hungry():
    return tilewise.Kernel(
        HUNGRY,
        "hungry",
        [np.zeros(1, np.float32), np.zeros(4096, np.float32)],
        block="THREADS",
        grid=1,
        shared_bytes="1024 * KIB",
        symbols={"start": np.float32(7)},
        expected=[np.array([7], np.float32)],
    )


def test_compiles_for_a_described_gpu():
    def built_for(device):
        try:
            builds = tilewise.compile_only(hungry(), HUNGRY_SPACE, device=device)
        except tilewise.Error as error:
            if "NVRTC" not in str(error):
                raise
            pytest.skip("there is no NVRTC")
        return {
            (c["LIVE"], c["THREADS"], c["KIB"]): each
            for each in builds
            if (c := each.configuration)
        }

    h100, a100 = built_for("h100"), built_for("a100")
    assert {key for key, each in h100.items() if each.status == "ok"} == {
        (8, 256, 0),
        (8, 256, 200),
    }
    assert h100[8, 256, 0].metrics["occupancy"] == 100
    assert h100[8, 256, 200].metrics["occupancy"] == 12.5
    assert h100[8, 256, 0].metrics["registers"] <= 32
    assert "spills" in h100[40, 256, 0].message
    assert "2048 threads" in h100[8, 2048, 0].message
    assert "204800 bytes of shared memory" in a100[8, 256, 200].message


@pytest.mark.gpu
def test_what_spills_or_cannot_launch_costs_no_run():
    result = tilewise.tune(hungry(), HUNGRY_SPACE, budget=2, **QUICK)
    ran = [each for each in result.evaluations if each.status == "ok"]
    assert [each.configuration["LIVE"] for each in ran] == [8, 8]
    assert len(result.evaluations) > 2
    assert all(each in ran or each.message.startswith("not run") for each in result.evaluations)
    # The driver agrees with what is worked out without it.
    assert {each.configuration["KIB"]: each.metrics["occupancy"] for each in ran} == {
        0: 100,
        200: 12.5,
    }


@pytest.mark.gpu
def test_spills_are_run_if_nothing_else_works():
    space = {"LIVE": [40], "CAPPED": [1], "THREADS": [256], "KIB": [0]}
    assert tilewise.tune(hungry(), space, **QUICK).best.metrics["spill_bytes"] > 0
