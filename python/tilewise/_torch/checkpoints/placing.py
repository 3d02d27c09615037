"""Which of a model's weights each quantised layer of a checkpoint belongs to."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from safetensors import safe_open
from torch import Tensor, nn
from transformers import core_model_loading as loading
from transformers.conversion_mapping import get_model_conversion_mapping

from tilewise._core import InputError
from tilewise._torch.models.experts import is_experts
from tilewise._torch.models.quantizing import is_router

_EXPERT_WEIGHTS = ("gate_up_proj", "up_proj", "down_proj")
# A layer is quantised if it has a tensor of one of these names, or a weight of one of those types.
_TELLING_NAMES = ("qweight", "weight_packed", "weight_scale", "weight_scale_inv", "codes")
_NARROW_TYPES = re.compile(r"F8_\w+|F4|[UI]8")
_STACKED = re.compile(r"(.*\.(?:gate_up|down)_proj_)(blocks|scales)")


class Files:
    """A checkpoint's tensors, each read only when it is fetched."""

    def __init__(self, paths: Sequence[str]) -> None:
        if not paths or not all(str(path).endswith(".safetensors") for path in paths):
            raise InputError("Tilewise reads quantised checkpoints only from safetensors files")
        self._paths, self.types, self.shapes = {}, {}, {}
        for path in paths:
            with safe_open(path, "pt") as file:
                for key in file.keys():  # noqa: SIM118 (It can't be iterated.)
                    header, self._paths[key] = file.get_slice(key), path
                    self.types[key], self.shapes[key] = header.get_dtype(), header.get_shape()
        # Parsing a header takes milliseconds, and a layer's tensors are mostly in one file.
        self._latest: tuple[str | None, Any] = None, None

    def fetch(self, key: str) -> Tensor:
        if self._latest[0] != (path := self._paths[key]):
            self._latest = path, safe_open(path, "pt")
        return self._latest[1].get_tensor(key)

    def byte_count(self, key: str) -> int:
        bits = re.search(r"\d+", self.types[key])
        return math.prod(self.shapes[key]) * int(bits[0] if bits else 8) // 8

    def quantized_layers(self) -> dict[str, list[str]]:
        """What each one's keys start with, and how they end."""
        layers, prefixes = defaultdict(list), set()
        for key, dtype in self.types.items():
            stacked = _STACKED.fullmatch(key)
            prefix, name = stacked.groups() if stacked else re.split(r"(?=[^.]*$)", key, maxsplit=1)
            layers[prefix].append(name)
            is_narrow = _NARROW_TYPES.fullmatch(dtype) and len(self.shapes[key]) > 1
            if stacked or is_narrow or name in _TELLING_NAMES:
                prefixes.add(prefix)
        return {prefix: names for prefix, names in layers.items() if prefix in prefixes}


@dataclass
class Place:
    """A matrix of the model, or all its experts' matrices."""

    module: nn.Module
    attribute: str
    # As ([experts,] outputs, inputs).
    shape: tuple[int, ...]
    # The prefix of each part by its expert and its order in that, or of the whole by None.
    prefixes: dict[tuple[int, int] | None, str] = field(default_factory=dict)
    parts: int = 1
    # An embedding or a router is unpacked instead.
    is_packed: bool = True


def find_places(model: Any, prefixes: Sequence[str], is_renamed: bool) -> dict[str, Place]:
    """By the weight's name. Layers that the model lacks are left for transformers to report.

    Args:
        is_renamed: Whether the prefixes are the model's own names already.
    """
    transforms = [] if is_renamed else get_model_conversion_mapping(model)
    renamings = [x for x in transforms if isinstance(x, loading.WeightRenaming)]
    converters = [x for x in transforms if isinstance(x, loading.WeightConverter)]
    weights = dict(model.named_parameters(remove_duplicate=False))
    modules = dict(model.named_modules(remove_duplicate=False))
    places: dict[str, Place] = {}
    for prefix in prefixes:
        is_whole = prefix[-1] == "_" or prefix[:-1] in weights
        key = prefix[:-1] if is_whole else prefix + "weight"
        name, pattern = loading.rename_source_key(
            key, renamings, [] if is_whole else converters, model.base_model_prefix, weights
        )
        if name not in weights and key in weights:
            name, pattern = key, None
        if name not in weights:
            _require_unused(prefix, name, modules)
            continue
        if name not in places:
            places[name] = _new_place(prefix, name, modules)
        if pattern is None:
            places[name].prefixes[None] = prefix
        else:
            converter = next(x for x in converters if pattern in x.source_patterns)
            _add_part(places[name], prefix, converter, pattern)
    for name, place in places.items():
        _require_all_parts(name, place)
        if len(place.shape) == 3 and sum(x.module is place.module for x in places.values()) != 2:
            raise InputError(f"only {name} is quantised; expected all of the experts' weights")
    return places


def _new_place(prefix: str, name: str, modules: dict[str, nn.Module]) -> Place:
    path, _, attribute = name.rpartition(".")
    module = modules[path]
    shape = tuple(getattr(module, attribute).shape)
    if attribute in _EXPERT_WEIGHTS and is_experts(module):
        experts, *sizes = shape
        return Place(module, attribute, (experts, *sizes[:: -1 if module.is_transposed else 1]))
    if len(shape) == 2 and (isinstance(module, nn.Embedding) or is_router(path, modules)):
        return Place(module, attribute, shape, is_packed=False)
    if type(module) is not nn.Linear:
        raise InputError(
            f"{prefix[:-1]} is a quantised {type(module).__name__}, which Tilewise can't run"
        )
    return Place(module, attribute, shape)


def _add_part(place: Place, prefix: str, converter: Any, pattern: str) -> None:
    steps = [(type(step).__name__, getattr(step, "dim", None)) for step in converter.operations]
    stacking = [("MergeModulelist", 0), ("Concatenate", 1)][: len(converter.source_patterns)]
    expert = re.search(r"\.(\d+)\.\w+\.$", prefix)
    if steps != stacking or expert is None or len(place.shape) != 3:
        raise InputError(
            f"transformers rearranges {prefix}weight as it loads ({steps[0][0]}), which Tilewise "
            "can't do to a quantised weight"
        )
    place.parts = len(converter.source_patterns)
    place.prefixes[int(expert[1]), converter.source_patterns.index(pattern)] = prefix


def _require_all_parts(name: str, place: Place) -> None:
    expected = {(expert, i) for expert in range(place.shape[0]) for i in range(place.parts)}
    if place.prefixes.keys() not in ({None}, expected):
        raise InputError(
            f"the checkpoint has {len(place.prefixes)} quantised matrices for {name}; expected "
            f"{place.parts} for each of its {place.shape[0]} experts"
        )


def _require_unused(prefix: str, name: str, modules: dict[str, nn.Module]) -> None:
    """Or weights in a layout that we don't know would stay random, or be read without scales."""
    while name not in modules:
        name = name.rpartition(".")[0]
    if any(x.dim() > 1 for x in modules[name].parameters(recurse=False)):
        raise InputError(
            f"{prefix[:-1]} is quantised in a layout that Tilewise doesn't read into a "
            f"{type(modules[name]).__name__}"
        )
