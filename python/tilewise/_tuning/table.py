"""Looks up tuned configurations by size."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any

from tilewise import _core


class Table(_core.Table):
    """A dispatch table from `tilewise tune --table` or `tune_sizes`, as JSON or a C++ header.

    `lookup(N=700)` gives a configuration as a dict, and raises InputError, saying why, for a size
    that the table can't answer for. `get` gives None instead.

    Attributes:
        device: The name of the device whose entries are used; by default, this machine's.
        sizes: The names that it is looked up by.
        configurations: All that it can give, such as to compile ahead.
        entries: The sizes that were tuned, each with its configuration.
    """

    device: str
    sizes: list[str]
    configurations: list[dict[str, Any]]
    entries: list[tuple[dict[str, Any], dict[str, Any]]]

    def __init__(
        self, path: str | os.PathLike[str], *, device: str | None = None, extrapolate: bool = False
    ) -> None:
        """With `extrapolate`, no size is too far from those that were tuned."""
        super().__init__(os.fspath(path), device, bool(extrapolate))
        self.device, self.sizes, self.configurations, self.entries = self._content()
        self._reopen = functools.partial(
            type(self), Path(path).absolute(), device=self.device, extrapolate=extrapolate
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, such as one in a spawned process, reads the file again."""
        return self._reopen, ()

    def __repr__(self) -> str:
        return f"Table({len(self.entries)} entries by {self.sizes} on {self.device!r})"
