"""Which of DeepGEMM's arguments are covered. Each refusal comes before anything is launched."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from tilewise._core import InputError
from tilewise._torch.call import SCALE_BLOCKS
from tilewise._torch.observers import require_tensors

Scaled = tuple[Tensor, Tensor]
Recipe = Sequence[int] | None

USUAL_BLOCK = SCALE_BLOCKS[0]

# Arguments of Blackwell's kernels and of SGLang's fork, with the values that ask for nothing.
_UNCOVERED_OPTIONS = {"epilogue": None, "enable_overlap": False, "max_block_n": 256, "signal": None}


def not_covered(name: str, what: str) -> NoReturn:
    raise NotImplementedError(
        f"deep_gemm.{name}: Tilewise has no kernel for {what}. After "
        "tilewise.deep_gemm.install(), `import deep_gemm` sends such calls to DeepGEMM itself."
    )


def check_options(name: str, options: dict[str, Any]) -> None:
    for option, value in options.items():
        if option not in _UNCOVERED_OPTIONS:
            raise TypeError(f"deep_gemm.{name}() got an unexpected keyword argument {option!r}")
        if isinstance(value, Tensor) or value != _UNCOVERED_OPTIONS[option]:
            not_covered(name, f"the argument {option}")


def operands_of(name: str, a: Any, b: Any, d: Any) -> tuple[Any, ...]:
    """The values of a and b, and then their scales or None."""
    if "fp8" not in name:
        require_tensors(a, b, d)
        if a.dtype != torch.bfloat16:
            raise InputError(f"deep_gemm.{name}: a is {a.dtype}; expected torch.bfloat16")
        return a, b, None, None
    if not all(isinstance(x, (tuple, list)) and len(x) == 2 for x in (a, b)):
        raise TypeError(f"deep_gemm.{name}: expected a and b as pairs of (values, scales)")
    (a, a_scales), (b, b_scales) = a, b
    if isinstance(d, (tuple, list)):
        not_covered(name, "a result in FP8")
    require_tensors(a, b, a_scales, b_scales, d)
    if not (a.dtype.is_floating_point and b.dtype.is_floating_point):
        not_covered(name, "FP4")
    if a_scales.dtype == torch.int32 or b_scales.dtype == torch.int32:
        not_covered(name, "packed UE8M0 scales")
    return a, b, a_scales, b_scales


def scale_block(
    name: str, recipe: Recipe, recipe_a: Recipe = None, recipe_b: Recipe = None
) -> tuple[int, int]:
    """The rows of b, and the depth, that one of its scales covers."""
    if recipe is None and recipe_a is None and recipe_b is None:
        return USUAL_BLOCK
    given = [each for each in (recipe, recipe_a, recipe_b) if each is not None]
    # An earlier version has `compiled_dims` where a recipe is now.
    if not any(isinstance(each, str) for each in given):
        of_a, of_b = ((1, 128), USUAL_BLOCK) if recipe is None else (recipe[::2], recipe[1:])
        blocks = tuple(recipe_a or of_a), tuple(recipe_b or of_b)
        for block in SCALE_BLOCKS:
            if blocks == ((1, block[1]), block) and (
                recipe is None or tuple(recipe) == (1, *block)
            ):
                return block
    not_covered(
        name,
        f"the recipe {' and '.join(map(repr, given))}, only for (1, rows, depth) with 128, 32 or 1 "
        "rows of b, and a depth of 128 or 32 for both operands",
    )
