"""One layer's tensors in a checkpoint, and the plain codes that they stand for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from tilewise._core import InputError
from tilewise._torch.quantized.weight import QuantizedWeight

# transformers loads the bias. The rest are for static quantising of activations or of the cache.
_NOT_OF_THE_WEIGHT = frozenset(
    (
        *("bias", "input_scale", "input_global_scale", "input_zero_point", "activation_scale"),
        *("output_scale", "output_zero_point", "k_scale", "v_scale"),
    )
)


class Plain(NamedTuple):
    """The arguments of `QuantizedWeight.from_codes`."""

    format: Any
    codes: Tensor
    scales: Tensor | None
    zeros: Tensor | None = None
    column_scales: Tensor | None = None
    activations: Literal["fp8"] | None = None

    def packed(self, dtype: torch.dtype) -> QuantizedWeight:
        return QuantizedWeight.from_codes(*self[:5], dtype=dtype, activations=self.activations)

    def changed(self, change: Callable[[Tensor], Tensor]) -> Plain:
        return Plain(*[change(x) if isinstance(x, Tensor) else x for x in self])


class Stored:
    """Gives each tensor once it has the type and shape that a weight of `shape` needs."""

    def __init__(
        self,
        prefix: str,
        names: Iterable[str],
        fetch: Callable[[str], Tensor],
        shape: Sequence[int],
    ) -> None:
        self.prefix, self.names, self.shape = prefix, frozenset(names), tuple(shape)
        self._fetch, self._unread = fetch, set(self.names)

    def first_of(self, *names: str) -> str:
        return next((name for name in names if name in self.names), names[0])

    def take(self, name: str, types: Sequence[torch.dtype], *shapes: Sequence[int]) -> Tensor:
        """It comes back in the first of those shapes."""
        tensor = self.peek(name)
        self._unread.discard(name)
        if tensor.dtype not in types:
            expected = " or ".join(map(str, types))
            raise InputError(f"{self.prefix}{name} is {tensor.dtype}; expected {expected}")
        if tensor.shape not in map(tuple, shapes):
            raise InputError(
                f"{self.prefix}{name} has the shape {list(tensor.shape)}; expected "
                f"{list(shapes[0])}, for a weight of {list(self.shape)}"
            )
        return tensor.reshape(shapes[0])

    def peek(self, name: str) -> Tensor:
        if name not in self.names:
            raise InputError(f"the checkpoint has no {self.prefix}{name}")
        return self._fetch(self.prefix + name)

    def skip(self, name: str) -> None:
        self._unread.discard(name)

    def read(self, reader: Reader) -> Plain:
        """A tensor that the format has no place for would change the weight in an unknown way."""
        codes = reader(self)
        if unread := sorted(self._unread - _NOT_OF_THE_WEIGHT):
            raise InputError(f"{self.prefix}{unread[0]} is no part of a format that Tilewise reads")
        return codes


Reader = Callable[[Stored], Plain]
