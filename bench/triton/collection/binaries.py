"""A launch's compiled kernel, found as Triton would find it, but with no need of a GPU."""

from typing import Any, NamedTuple

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel, make_backend

from tilewise.triton._ir import FrontEnd
from tilewise.triton._ranking import Launch


class Binary(NamedTuple):
    source: ASTSource
    target: GPUTarget
    options: Any

    @classmethod
    def of(cls, launch: Launch, target: GPUTarget) -> "Binary":
        kernel, _, args, kwargs, _ = launch.past_heuristics()
        kwargs = {"debug": kernel.debug or triton.knobs.runtime.debug, **kwargs}
        bound = FrontEnd.of(kernel, target.arch).bind(*args, **kwargs)
        options, *source = kernel._pack_args(make_backend(target), kwargs, *bound)
        return cls(ASTSource(kernel, *source), target, options)

    def key(self) -> str:
        return f"{self.source.hash()[:16]}{self.options.hash()[:16]}"

    def compile(self) -> CompiledKernel:
        """Through Triton's cache."""
        return triton.compile(self.source, self.target, vars(self.options))
