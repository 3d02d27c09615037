import contextlib
import os
import shutil
import tempfile

import pytest

# Tests keep out of the user's cache, unless one is named.
_own_cache = None
if "TILEWISE_CACHE_DIR" not in os.environ:
    _own_cache = os.environ["TILEWISE_CACHE_DIR"] = tempfile.mkdtemp(prefix="tilewise-tests-")


def pytest_unconfigure():
    if _own_cache:
        shutil.rmtree(_own_cache, ignore_errors=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not os.environ.get("TILEWISE_REQUIRE_GPU"):
        torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("there is no GPU")


@pytest.fixture
def emulated(monkeypatch):
    """Makes the PyTorch functions take CPU tensors. Gives the list of the GEMMs that have run."""
    torch = pytest.importorskip("torch")
    import emulator

    torch.manual_seed(0)
    return emulator.install(monkeypatch)


@pytest.fixture
def no_readying(monkeypatch):
    """`optimize` then leaves a test to compile only the few kernels that it runs."""
    monkeypatch.setattr("tilewise._torch.models.optimizing.ready_kernels", lambda model: None)


@pytest.fixture
def fused_writes(monkeypatch):
    """For each call of `decode_attention` in a model, whether it wrote the cache too."""
    from tilewise import decode_attention

    calls = []

    def spy(*args, **kwargs):
        calls.append("k" in kwargs)
        return decode_attention(*args, **kwargs)

    monkeypatch.setattr("tilewise._torch.models.decoder.decode_attention", spy)
    return calls


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Runs a test on the emulator, and again on a GPU, as PyTorch's default device."""
    torch = pytest.importorskip("torch")
    if request.param == "cpu":
        request.getfixturevalue("emulated")
    torch.manual_seed(0)
    with torch.device("cuda") if request.param == "cuda" else contextlib.nullcontext():
        yield request.param
