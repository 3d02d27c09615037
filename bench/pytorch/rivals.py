"""Holding a result and its speed against another library's."""

import statistics
from collections.abc import Sequence

import torch
from torch import Tensor

# A 16-bit result that is summed in another order may differ in its last place.
TOLERANCE = 0.01


def checked_difference(ours: Tensor, theirs: Tensor) -> float:
    """The greatest, as a share of the largest value."""
    with torch.no_grad():
        difference = float((ours - theirs).abs().max() / theirs.abs().max())
    if not difference < TOLERANCE:
        raise SystemExit(f"the results differ by {difference:.3g} of the largest")
    return difference


def summary_of(name: str, speedups: Sequence[float]) -> str:
    mean, span = statistics.geometric_mean(speedups), f"{min(speedups):.3f} to {max(speedups):.3f}"
    return f"{torch.cuda.get_device_name()}, {name}: geometric mean {mean:.3f}, from {span}"
