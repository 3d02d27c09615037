"""Lets a program end while its daemon threads are in our calls.

Python ends such a thread when it next wants the GIL, and if that is inside one of PyTorch's
operators, even a view, the process aborts. Our calls use some, so we stop those threads first.
"""

import atexit
import sys
import threading
import time
from types import FrameType

from tilewise import _core

_PATIENCE_SECONDS = 3
_PACKAGES = ("tilewise._torch.", "tilewise.deep_gemm.")


def _is_in_a_call(frame: FrameType | None) -> bool:
    while frame and not str(frame.f_globals.get("__name__")).startswith(_PACKAGES):
        frame = frame.f_back
    return frame is not None


def _stop_other_callers() -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        safe = {threading.get_ident(), *_core.stop_other_threads()}
        frames = sys._current_frames()
        if not any(_is_in_a_call(frames[thread]) for thread in frames.keys() - safe):
            return
        time.sleep(0.001)


class _AfterExitHandlers:
    """Any handler may still wait for a daemon thread. `atexit` drops them once all have run."""

    is_exiting = False

    def __call__(self) -> None:
        self.is_exiting = not threading.main_thread().is_alive()

    def __del__(self) -> None:
        if self.is_exiting:
            _stop_other_callers()


def guard_exit() -> None:
    atexit.register(_AfterExitHandlers())
