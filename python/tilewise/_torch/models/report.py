"""What `optimize` reached, and why it left the rest."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Report:
    """Weights are counted by the element, and tied ones once.

    Attributes:
        weights: How many the model has.
        reached: How many of those are in a swapped linear layer or a fused module.
        fused: The kind of each fused module, by its name.
        left: Why a module wasn't fused, quantised or reached, by its name.
        notes: What holds the whole model back.
        quantized: The format of each quantised weight, by its module's name.
    """

    weights: int
    reached: int
    fused: dict[str, str]
    left: dict[str, str]
    notes: tuple[str, ...]
    quantized: dict[str, str] = field(default_factory=dict)

    @property
    def share(self) -> float:
        return self.reached / self.weights if self.weights else 0.0

    def __str__(self) -> str:
        lines = [f"Reached {self.share:.1%} of {self.weights:,} weights."]
        for title, kinds in (("Fused", self.fused), ("Quantised", self.quantized)):
            if counts := [f"{n} × {kind}" for kind, n in Counter(kinds.values()).items()]:
                lines.append(f"{title}: {', '.join(counts)}.")
        alike = defaultdict(list)
        for name, reason in self.left.items():
            alike[re.sub(r"\b\d+\b", "*", name), reason].append(name or "the model")
        for (pattern, reason), names in alike.items():
            which = names[0] if len(names) == 1 else f"{len(names)} × {pattern}"
            lines.append(f"Left {which}: {reason}.")
        return "\n".join([*lines, *self.notes])
