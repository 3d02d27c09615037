import importlib.util
import os
import shutil
import tempfile

import pytest

# Tests keep out of the user's cache, unless one is named.
_own_cache = None
if "TILEWISE_CACHE_DIR" not in os.environ:
    _own_cache = os.environ["TILEWISE_CACHE_DIR"] = tempfile.mkdtemp(prefix="tilewise-tests-")

if importlib.util.find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded",
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


def pytest_unconfigure():
    if _own_cache:
        shutil.rmtree(_own_cache, ignore_errors=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not os.environ.get("TILEWISE_REQUIRE_GPU"):
        torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("there is no GPU")
