"""Kernels written out as a T1 file, and the library's messages about that put in Python's terms."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tilewise._core import InputError
from tilewise._tuning import arrays, signatures
from tilewise._tuning.kernel import Extent, Kernel
from tilewise._tuning.space import SpaceSection, plain_value
from tilewise._tuning.verdicts import verdict

_EXTENSIONS = {"CUDA": "cu", "OpenCL": "cl", "C": "c", "C++": "cpp", "Fortran": "F90"}
_SHARED = ("language", "compiler", "compiler_options", "gpu", "platform")
_BLOCK_NAMES = ("block_size_x", "block_size_y", "block_size_z")
_PYTHON_TERMS = {
    r"ConfigurationSpace\.Conditions\[\d+\]": "a constraint",
    r"ConfigurationSpace\.TuningParameters\[\d+\]": "the space",
    r"KernelSpecification[.:] ?": "",
    r"Kernels\[(\d+)\]": r"kernels[\1]",
    r"LocalSize\.([XYZ])": lambda found: f"block[{'XYZ'.index(found[1])}]",
    r"GlobalSize\.([XYZ])": lambda found: f"grid[{'XYZ'.index(found[1])}]",
    r"GridDiv([XYZ])": lambda found: f"grid_div_{found[1].lower()}",
    r"\bProblemSize\b": "problem_size",
    r"\bSharedMemory\b": "shared_bytes",
    r"\bReferenceKernel\b": "reference",
    r"Arguments\[\d+\]\.Value": "an argument",
    r"and Arguments lists": "and is given",
    r', such as "FillType": "Random"': "",
}


class KernelFile:
    """Writes `path`, and the files that it names beside it."""

    def __init__(
        self,
        kernels: Sequence[Kernel],
        space: SpaceSection,
        size: Mapping[str, Any],
        folder: Path,
        *,
        names_gpu: bool,
    ) -> None:
        self.path = folder / "kernel.json"
        self._kernels = kernels
        self._space = space
        self._arguments: list[dict[str, Any]] = []
        self._labels: list[str] = []
        self._numbers_by_identity: dict[int, int] = {}
        self._sources: dict[str, str] = {}
        self._verified: set[int] = set()
        self._check_shared_settings()
        # For each kernel, its arguments' numbers among all the buffers and scalars.
        self._numbers = [self._add_arguments(kernel, self._prefix(kernel)) for kernel in kernels]
        section = self._section(size)
        if not names_gpu:
            del section["Device"]["DeviceId"]
        self.is_checked = any(each.verify for each in kernels) or bool(
            section["ReferenceArguments"] or "ReferenceKernel" in section
        )
        document = {"ConfigurationSpace": space.t1(), "KernelSpecification": section}
        self.path.write_text(json.dumps(document), encoding="utf-8")

    def in_python_terms(self, message: str) -> str:
        message = message.replace(f"{self.path}: ", "").replace(f"{self.path.parent}/", "")
        for pattern, replacement in _PYTHON_TERMS.items():
            message = re.sub(pattern, replacement, message)  # type: ignore[call-overload]
        labels = dict(enumerate(self._labels))
        return re.sub(
            r"\bargument(\d+)\b", lambda found: labels.get(int(found[1]), found[0]), message
        )

    def verify(self, configuration: dict[str, Any], folder: str) -> str | None:
        """What the kernels' own functions find wrong with the outputs that a worker has left."""
        for place, kernel in enumerate(self._kernels):
            if kernel.verify is None:
                continue
            actual = list(kernel.arguments)
            for index, number in enumerate(self._numbers[place]):
                if self._arguments[number].get("AccessType") == "ReadWrite":
                    actual[index] = arrays.loaded_like(
                        actual[index], Path(folder, f"output{number}.bin")
                    )
            offered = self._space.as_given(configuration)
            fault = verdict(kernel, actual, offered)
            if fault is not None:
                return fault
            if (
                place not in self._verified
                and verdict(kernel, list(kernel.arguments), offered) is None
            ):
                raise InputError(
                    f"verify={signatures.name_of(kernel.verify)} accepts the arguments as they "
                    "are before the launch, so a kernel that writes nothing would pass"
                )
            self._verified.add(place)
        return None

    def _prefix(self, kernel: Kernel) -> str:
        return f"kernels[{self._kernels.index(kernel)}]." if len(self._kernels) > 1 else ""

    def _check_shared_settings(self) -> None:
        first = self._kernels[0]
        for kernel in self._kernels:
            for name in _SHARED:
                if getattr(kernel, name) != getattr(first, name):
                    raise InputError(f"the kernels of a pipeline must have the same {name}")
        if _language(first) is None:
            raise InputError(
                f"language is {first.language!r}; expected one of {', '.join(_EXTENSIONS)}"
            )

    def _section(self, size: Mapping[str, Any]) -> dict[str, Any]:
        first = self._kernels[0]
        stages = [self._stage(kernel) for kernel in self._kernels]
        checks = [check for place in range(len(stages)) for check in self._checks(place)]
        constants = {
            name: plain_value(name, value)
            for each in self._kernels
            for name, value in each.constants.items()
        }
        optional = {
            "Compiler": first.compiler,
            "Constants": {**constants, **size},
            "NotMacros": [name for name in size if name not in constants],
            "ReferenceKernel": self._reference(),
        }
        self._add_symbols()
        if len(stages) > 1:
            for stage, numbers in zip(stages, self._numbers, strict=True):
                stage["Arguments"] = self._names(numbers)
        return {
            "Language": first.language,
            **(stages[0] if len(stages) == 1 else {"Kernels": stages}),
            "CompilerOptions": _with_absolute_includes(first.compiler_options),
            "Device": {"PlatformId": first.platform, "DeviceId": first.gpu},
            "Arguments": self._arguments,
            "ReferenceArguments": checks,
            **{key: value for key, value in optional.items() if value},
        }

    def _stage(self, kernel: Kernel) -> dict[str, Any]:
        if not isinstance(kernel.source, str) or re.fullmatch(r"[\w./~-]+\.\w+", kernel.source):
            raise TypeError(
                f"source is {kernel.source!r:.60}; expected the code, as from Path(...).read_text()"
            )
        if kernel.source not in self._sources:
            name = f"kernel{len(self._sources) or ''}.{_language(kernel)}"
            self._sources[kernel.source] = name
            (self.path.parent / name).write_text(kernel.source, encoding="utf-8")
        stage = {"KernelFile": self._sources[kernel.source], "KernelName": kernel.name}
        return {**stage, **self._launch(kernel)} if _language(kernel) in ("cu", "cl") else stage

    def _launch(self, kernel: Kernel) -> dict[str, Any]:
        block = kernel.block
        if block is None and not set(_BLOCK_NAMES) & set(self._space.names):
            raise TypeError(f"{kernel.name} needs block=, or a parameter called block_size_x")
        if block is None:
            block = [name if name in self._space.names else 1 for name in _BLOCK_NAMES]
        launch = {"LocalSize": _axes("block", block), "SharedMemory": str(kernel.shared_bytes)}
        divisors = {axis: getattr(kernel, f"grid_div_{axis.lower()}") for axis in "XYZ"}
        divisors = {axis: given for axis, given in divisors.items() if given is not None}
        if kernel.grid is not None and kernel.problem_size is None and not divisors:
            return {**launch, "GlobalSize": _axes("grid", kernel.grid), "GlobalSizeType": "CUDA"}
        if kernel.grid is not None or kernel.problem_size is None:
            raise TypeError(
                f"{kernel.name} needs either grid=, or problem_size= and any grid divisors"
            )
        return {
            **launch,
            "ProblemSize": list(_axes("problem_size", kernel.problem_size).values()),
            **{
                f"GridDiv{axis}": _sizes(f"grid_div_{axis.lower()}", given)
                for axis, given in divisors.items()
            },
        }

    def _names(self, numbers: Iterable[int]) -> list[str]:
        return [self._arguments[number]["Name"] for number in numbers]

    def _add_arguments(self, kernel: Kernel, prefix: str) -> list[int]:
        numbers: list[int] = []
        for place, value in enumerate(kernel.arguments):
            number = self._numbers_by_identity.get(id(value))
            # An array that one kernel takes twice is two buffers, as `[zeros, zeros]` expects.
            if number is None or number in numbers:
                number = self._add_argument(value, f"{prefix}arguments[{place}]")
            if arrays.is_array(value):
                self._numbers_by_identity.setdefault(id(value), number)
            numbers.append(number)
        return numbers

    def _add_argument(self, value: Any, label: str) -> int:
        name = f"argument{len(self._arguments)}"
        self._labels.append(label)
        self._arguments.append(
            {"Name": name, **_argument(value, label, self.path.parent / f"{name}.bin")}
        )
        return len(self._arguments) - 1

    def _add_symbols(self) -> None:
        symbols = {
            name: value for kernel in self._kernels for name, value in kernel.symbols.items()
        }
        for name, value in symbols.items():
            symbol = self._arguments[self._add_argument(value, f"symbols[{name!r}]")]
            symbol.update(Name=name, MemoryType="Symbol")

    def _mark_outputs(
        self, kernel: Kernel, numbers: list[int], places: Iterable[Any], what: str
    ) -> None:
        for place in places:
            if place not in range(len(numbers)) or not arrays.is_array(kernel.arguments[place]):
                raise InputError(
                    f"{what} has the key {place!r}, which is not an array argument's index"
                )
            self._arguments[numbers[place]]["AccessType"] = "ReadWrite"

    def _checks(self, place: int) -> list[dict[str, Any]]:
        kernel, numbers = self._kernels[place], self._numbers[place]
        if kernel.verify is not None:
            self._mark_outputs(kernel, numbers, _outputs_of(kernel), "outputs")
            return []
        expected = _expected_by_place(kernel)
        self._mark_outputs(kernel, numbers, expected, "expected")
        checks = []
        for index, wanted in expected.items():
            _require_alike(
                wanted, kernel.arguments[index], f"{self._prefix(kernel)}expected[{index}]"
            )
            file = self.path.parent / f"expected{numbers[index]}.bin"
            checks.append(
                {
                    "TargetName": f"argument{numbers[index]}",
                    **arrays.saved(wanted, file),
                    **_tolerances(kernel),
                }
            )
        return checks

    def _reference(self) -> dict[str, Any]:
        owners = [kernel for kernel in self._kernels if kernel.reference is not None]
        if not owners:
            return {}
        kernel, reference = owners[0], owners[0].reference
        if len(owners) > 1 or any(each.verify for each in self._kernels):
            raise InputError("there can be one reference=, and no verify= beside it")
        numbers = self._numbers[self._kernels.index(kernel)]
        outputs = _outputs_of(kernel)
        section: dict[str, Any]
        if isinstance(reference, Mapping):
            section = {
                "Configuration": {
                    name: plain_value(name, value) for name, value in reference.items()
                }
            }
        elif isinstance(reference, Kernel):
            # Its arguments must be the tuned kernels' own, so that it can be left off their lists.
            section = {
                **self._stage(reference),
                "Arguments": self._names(self._numbers_of(reference)),
            }
            outputs = [
                place for place in outputs if f"argument{numbers[place]}" in section["Arguments"]
            ]
        else:
            raise TypeError(f"reference is {reference!r:.60}; expected a Kernel or a configuration")
        self._mark_outputs(kernel, numbers, outputs, "outputs")
        return {**section, **_tolerances(kernel)}

    def _numbers_of(self, reference: Kernel) -> list[int]:
        tuned = [
            (value, number)
            for kernel, numbers in zip(self._kernels, self._numbers, strict=True)
            for value, number in zip(kernel.arguments, numbers, strict=True)
        ]
        found: list[int] = []
        for place, wanted in enumerate(reference.arguments):
            same = [
                number
                for value, number in tuned
                if (value is wanted and number not in found) or _are_equal_scalars(value, wanted)
            ]
            if not same:
                raise InputError(
                    f"reference.arguments[{place}] is none of the tuned kernel's arguments"
                )
            found.append(same[0])
        return found


def _language(kernel: Kernel) -> str | None:
    """Its sources' extension."""
    return {name.lower(): each for name, each in _EXTENSIONS.items()}.get(kernel.language.lower())


def _are_equal_scalars(one: Any, other: Any) -> bool:
    return type(one) is type(other) and not arrays.is_array(one) and bool(one == other)


def _sizes(name: str, extent: Extent) -> list[str]:
    sizes = extent if isinstance(extent, tuple | list) else [extent]
    if any(map(callable, sizes)):
        raise TypeError(f"{name} is a function; write it as an expression, such as 'block * tile'")
    return [str(size) for size in sizes]


def _axes(name: str, extent: Extent) -> dict[str, str]:
    sizes = _sizes(name, extent)
    if not 1 <= len(sizes) <= 3:
        raise InputError(f"{name} is {extent!r}; expected one to three sizes")
    return dict(zip("XYZ", sizes, strict=False))


def _with_absolute_includes(options: Sequence[str]) -> list[str]:
    words = options.split() if isinstance(options, str) else list(options)
    for place, word in enumerate(words):
        if word.startswith("-I") and word != "-I":
            words[place] = f"-I{Path(word[2:]).absolute()}"
        elif place > 0 and words[place - 1] == "-I":
            words[place] = str(Path(word).absolute())
    return words


def _argument(value: Any, label: str, file: Path) -> dict[str, Any]:
    if hasattr(value, "dtype"):
        return {
            **arrays.element_type(value),
            "MemoryType": "Vector" if arrays.is_array(value) else "Scalar",
            "AccessType": "ReadOnly",
            **arrays.saved(value, file),
        }
    if isinstance(value, str):
        return {"Type": "int32", "MemoryType": "Scalar", "Value": value}
    if not isinstance(value, int | float):
        raise TypeError(f"{label} is {value!r:.60}; expected an array, a tensor or a number")
    if isinstance(value, int) and not -(2**31) <= value < 2**31:
        raise InputError(f"{label} is {value}, which is no int32; pass numpy.int64({value})")
    kind = "bool" if isinstance(value, bool) else "int32" if isinstance(value, int) else "float"
    return {"Type": kind, "MemoryType": "Scalar", "FillValue": value}


def _outputs_of(kernel: Kernel) -> Sequence[int]:
    if kernel.outputs is not None:
        return kernel.outputs
    return [place for place, value in enumerate(kernel.arguments) if arrays.is_array(value)]


def _expected_by_place(kernel: Kernel) -> Mapping[int, Any]:
    expected = {} if kernel.expected is None else kernel.expected
    if isinstance(expected, Mapping):
        return expected
    if not isinstance(expected, list | tuple):
        raise TypeError(
            f"expected is a {type(expected).__name__}; give a dict such as {{0: array}}, or a list "
            "with None for each input"
        )
    if len(expected) > len(kernel.arguments):
        raise InputError(
            f"expected has {len(expected)} items, and there are {len(kernel.arguments)} arguments"
        )
    return {place: value for place, value in enumerate(expected) if value is not None}


def _require_alike(wanted: Any, given: Any, label: str) -> None:
    found = arrays.description(wanted) if arrays.is_array(wanted) else type(wanted).__name__
    if found == arrays.description(given):
        return
    is_flattened = (
        arrays.is_array(wanted)
        and 1 in (wanted.ndim, given.ndim)
        and math.prod(wanted.shape) == math.prod(given.shape)
        and arrays.element_type(wanted) == arrays.element_type(given)
    )
    if not is_flattened:
        raise InputError(
            f"{label} is {found}, but the argument is {arrays.description(given)}; convert it, or "
            "compare them with verify="
        )


def _tolerances(kernel: Kernel) -> dict[str, float]:
    tolerances = {"AbsoluteTolerance": kernel.atol, "RelativeTolerance": kernel.rtol}
    return {key: value for key, value in tolerances.items() if value is not None}
