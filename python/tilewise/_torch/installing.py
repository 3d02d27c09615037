"""Puts our kernels behind PyTorch's own matrix products, for the whole process."""

from __future__ import annotations

import threading

import torch

from tilewise import _core
from tilewise._torch import runtime

# Those whose C++ types are as python/binding/libtorch.hpp has them.
_OLDEST, _NEWEST = (2, 7), (2, 16)

_lock = threading.Lock()
_installations: set[Installation] = set()


class Installation:
    """What `install` returns. As a context manager, it removes itself at the end."""

    def __init__(self) -> None:
        self._first = _core.installed_calls()
        self._last: tuple[int, int] | None = None

    @property
    def served(self) -> int:
        """How many products on a GPU have run our kernels while this was installed."""
        return (self._last or _core.installed_calls())[0] - self._first[0]

    @property
    def left(self) -> int:
        """How many have been left to PyTorch's."""
        return (self._last or _core.installed_calls())[1] - self._first[1]

    def remove(self) -> None:
        """Gives PyTorch its own kernels back, once every other installation is removed too."""
        with _lock:
            self._last = self._last or _core.installed_calls()
            _installations.discard(self)
            if not _installations:
                _core.uninstall()

    def __enter__(self) -> Installation:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def install() -> Installation:
    """Makes PyTorch's 16-bit `mm`, `addmm`, `bmm` and `baddbmm` run our kernels, on every thread.

    That covers `@`, `F.linear`, `einsum`, their gradients, and compiled code. Whatever we don't
    take goes to PyTorch's own kernel.
    """
    version = tuple(int(part) for part in torch.__version__.split(".")[:2])
    if not _OLDEST <= version <= _NEWEST:
        known = " to ".join("{}.{}".format(*each) for each in (_OLDEST, _NEWEST))
        raise _core.Error(
            f"tilewise.install works with PyTorch {known}, but this is {torch.__version__}; "
            "use tilewise.swap_linear, which works with any from 2.6 on"
        )
    with _lock:
        if runtime.has_cuda():
            _core.install()
        installation = Installation()
        _installations.add(installation)
    return installation
