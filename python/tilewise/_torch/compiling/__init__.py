"""The backend of `torch.compile`. Its other modules import Inductor, so they load at first use.

masks        attention's masks that make no difference
nodes        what the passes ask of a graph's nodes, and do to them
activations  which activation a stretch of a graph computes
gating       one GEMM for a gate and an up projection that are separate
fusing       replaces the GEMMs of a graph, each with what follows it
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any


def compile_graph(
    graph: Any,
    inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    """Inductor with our GEMMs: `torch.compile(model, backend="tilewise")`.

    It takes Inductor's modes and options. If the package isn't installed, and so its name isn't
    registered, give this function as the backend.
    """
    from torch import _inductor
    from torch._inductor import config

    from tilewise._torch.compiling.fusing import FuseGemms
    from tilewise._torch.compiling.masks import drop_plain_masks
    from tilewise._torch.models.merging import merged_shapes

    # Inductor decides on padding by timing cuBLAS.
    settings = {"shape_padding": False, **(_inductor.list_mode_options(mode) if mode else {})}
    settings |= {name.replace("-", "_"): value for name, value in (options or {}).items()}
    hook = "post_grad_custom_pre_pass"
    settings[hook] = FuseGemms(settings.get(hook, getattr(config, hook)), merged_shapes(inputs))
    drop_plain_masks(graph)
    return _inductor.compile(graph, inputs, settings)


def _reset() -> None:
    if trees := sys.modules.get("torch._inductor.cudagraph_trees"):
        trees.reset_cudagraph_trees()


# `torch.compiler.reset` calls it.
compile_graph.reset = _reset  # type: ignore[attr-defined]
