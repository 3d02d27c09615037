"""What a collection keeps between its steps, and between runs."""

import json
from pathlib import Path
from typing import NamedTuple

from corpus import Case, Sizes


class Measured(NamedTuple):
    microseconds: float
    # What the compiler gave it, to check the estimates by.
    registers: int
    spilled_registers: int
    shared_bytes: int


# For each call of an autotuner in turn, the configurations that ran, by their names.
Calls = list[dict[str, Measured]]


class Folder:
    def __init__(self, path: Path, gpu_lock: Path | None = None) -> None:
        self.path = path
        # Whoever holds this keeps the timing waiting.
        self.gpu_lock = gpu_lock or path / "gpu.lock"
        # Like Triton's cache, to which it refers, this is of no use on another machine.
        self._compiled = path / "compiled"
        self._compiled.mkdir(parents=True, exist_ok=True)

    def mark(self, case: Case, failed_binaries: dict[str, str]) -> None:
        """With each one's kind of error."""
        _write(self._compiled / case.name, failed_binaries)

    def is_compiled(self, case: Case) -> bool:
        return (self._compiled / case.name).exists()

    def failed_binaries(self, case: Case) -> set[str]:
        return set(json.loads((self._compiled / case.name).read_text()))

    def sizes_left(self, case: Case) -> list[Sizes]:
        return [sizes for sizes in case.sizes if not self._file(case, sizes).exists()]

    def keep(self, case: Case, sizes: Sizes, calls: Calls) -> None:
        _write(self._file(case, sizes), calls)

    def calls(self, case: Case, sizes: Sizes) -> Calls:
        if not (path := self._file(case, sizes)).exists():
            return []
        calls = json.loads(path.read_text())
        return [{config: Measured(*cells) for config, cells in call.items()} for call in calls]

    def _file(self, case: Case, sizes: Sizes) -> Path:
        return self.path / f"{case.problem(sizes)}.json"


def _write(path: Path, value: object) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(value))
    partial.replace(path)
