"""A driver for Triton that compiles for Hopper, and only notes what it is asked to launch."""

import contextlib
import types

import triton
from triton.backends.compiler import GPUTarget


class PaperGpu:
    def __init__(self):
        self.utils = self
        # For each kernel that was launched, its constants by name.
        self.launches = []
        self.loaded = []
        self.spills = lambda settings: 0
        self.milliseconds = lambda settings: 1.0
        self._latest = None

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_device_properties(self, device):
        return {"max_shared_mem": 232448, "multiprocessor_count": 132}

    def launcher_cls(self, source, metadata):
        constants = {source.fn.arg_names[at[0]]: value for at, value in source.constants.items()}
        settings = self._latest = types.SimpleNamespace(**constants, source=source)
        return lambda *_: self.launches.append(settings)

    def load_binary(self, name, binary, shared, device):
        # With no module, Triton loads the kernel at each launch, but never tries to unload it.
        if self._latest not in self.loaded:
            self.loaded.append(self._latest)
        return None, object(), 255, self.spills(self._latest), 1024

    def get_benchmarker(self):
        def time(launch, quantiles):
            launch()
            return [self.milliseconds(self.launches[-1])] * 3

        return time


@contextlib.contextmanager
def active():
    drivers = triton.runtime.driver
    before = drivers._active
    drivers.set_active(gpu := PaperGpu())
    try:
        yield gpu
    finally:
        drivers._active = before
