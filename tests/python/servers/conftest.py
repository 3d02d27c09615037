"""The plug-ins inside the real servers, on the emulator. scripts/test-servers installs each."""

import importlib
import importlib.util
import logging
import os

import pytest

import tilewise


@pytest.fixture(params=["vllm", "sglang"])
def server_name(request):
    return request.param


@pytest.fixture
def dtype():
    return pytest.importorskip("torch").bfloat16


@pytest.fixture
def server(server_name, dtype, emulated, monkeypatch, caplog):
    """The module that drives this server, once it has loaded the plug-in by its entry point."""
    if not importlib.util.find_spec(server_name):
        pytest.skip(f"{server_name} isn't installed; scripts/test-servers runs these")
    import torch

    module = importlib.import_module(f"in_{server_name}")
    monkeypatch.setitem(os.environ, "TILEWISE_PLUGIN", "1")
    module.load_plugins()
    monkeypatch.setattr(logging.getLogger(server_name), "propagate", True)
    caplog.set_level(logging.INFO, f"{server_name}.tilewise")
    settings = tilewise.configure()
    # As the servers do while they load a model.
    torch.set_default_dtype(dtype)
    with module.running(monkeypatch, dtype), torch.no_grad():
        yield module
    torch.set_default_dtype(torch.float32)
    tilewise.configure(**settings)
