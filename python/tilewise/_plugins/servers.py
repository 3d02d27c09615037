"""The servers that there are plug-ins for."""

import contextlib
import importlib
import importlib.metadata
import logging
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

SWITCH = "TILEWISE_PLUGIN"
DEEP_GEMM_SWITCH = "TILEWISE_DEEP_GEMM"


def is_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on")


class Server(NamedTuple):
    title: str
    package: str
    # A plug-in reaches into private classes, which change from one series of releases to the next.
    tested_series: tuple[str, ...]
    entry_point_group: str
    # If this variable is set, the server loads only the plug-ins that it lists.
    allow_list: str

    @property
    def log(self) -> logging.Logger:
        """Below the server's own logger, so that it has the server's format and level."""
        return logging.getLogger(f"{self.package}.tilewise")

    def version(self) -> str:
        return importlib.metadata.version(self.package)

    def objection_to_version(self) -> str | None:
        release = re.fullmatch(r"(\d+\.\d+)(\.\d+)*(\.post\d+)?(\+.*)?", self.version())
        if release and release[1] in self.tested_series:
            return None
        known = " and ".join(f"{series}.x" for series in self.tested_series)
        return f"the plug-in knows {self.title} {known}, but this is {self.version()}"

    def load_plugin(self) -> None:
        if is_on(DEEP_GEMM_SWITCH):
            importlib.import_module("tilewise.deep_gemm").install()
        if not is_on(SWITCH):
            return
        if objection := self.objection_to_version():
            self.log.warning("Tilewise takes no layers: %s", objection)
            return
        with self.surviving_faults():
            importlib.import_module(f"tilewise._plugins.{self.package}").attach()

    @contextlib.contextmanager
    def surviving_faults(self) -> Iterator[None]:
        """No fault of ours may stop a server that would run without us."""
        try:
            yield
        except Exception:
            self.log.exception("Tilewise takes no layers, because of this error")


VLLM = Server("vLLM", "vllm", ("0.36",), "vllm.general_plugins", "VLLM_PLUGINS")
SGLANG = Server("SGLang", "sglang", ("1.0",), "sglang.srt.plugins", "SGLANG_PLUGINS")
