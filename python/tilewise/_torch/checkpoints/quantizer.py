"""Tilewise's part in `from_pretrained` and `save_pretrained`, under a method name of its own.

transformers builds the model, spreads it over devices and loads all that isn't quantised. Meanwhile
each quantised weight is stood in for by as many empty bytes. Then they are read one at a time.
"""

from __future__ import annotations

import functools
import re
from typing import Any

import torch
from torch import Tensor, nn
from transformers.quantizers import HfQuantizer, auto
from transformers.utils.quantization_config import QuantizationConfigMixin

from tilewise._core import InputError
from tilewise._torch.checkpoints.placing import Files, Place, find_places
from tilewise._torch.checkpoints.settings import OWN_METHOD, Settings, chooser_for
from tilewise._torch.checkpoints.stored import Plain, Stored
from tilewise._torch.models.checking import MismatchError
from tilewise._torch.models.experts import set_expert_weights
from tilewise._torch.models.holding import HeldWeight, hold_in_linear
from tilewise._torch.modules import SIXTEEN_BIT_TYPES
from tilewise._torch.quantized.weight import QuantizedWeight

_RESERVED = "tilewise_reserved_"


class Config(QuantizationConfigMixin):
    """`source` is another producer's settings, or None if the checkpoint is our own."""

    def __init__(self, source: Settings | None = None, **_: Any) -> None:
        self.quant_method, self.source = OWN_METHOD, source


class _Loading:
    def __init__(self, model: Any, source: Settings | None, paths: list[str]) -> None:
        self.files, self.choose = Files(paths), source and chooser_for(source)
        self.layers = self.files.quantized_layers()
        self.places = find_places(model, list(self.layers), is_renamed=source is None)

    def reserve(self, model: Any) -> None:
        for place in self.places.values():
            keys = [x + name for x in place.prefixes.values() for name in self.layers[x]]
            size = sum(map(self.files.byte_count, keys))
            # A model's own code that initialises it still finds it, but the loader doesn't.
            blank = place.module._parameters.pop(place.attribute)
            vars(place.module)[place.attribute] = blank
            room = torch.empty(
                size if place.is_packed else blank.nbytes, dtype=torch.uint8, device="meta"
            )
            place.module.register_buffer(_RESERVED + place.attribute, room, persistent=False)
        # transformers meets our keys once it has renamed them, which may keep an expert's number.
        base = f"{model.base_model_prefix}."
        ends = {name.removesuffix("weight"): "(?!_?bias$)" for name in self.places}
        ends |= {x.rpartition(".")[0]: r"\.\d" for x, y in self.places.items() if len(y.shape) == 3}
        ours = [f"^({base})?{re.escape(x.removeprefix(base))}{end}" for x, end in ends.items()]
        ignored = model._keys_to_ignore_on_load_unexpected or ()
        model._keys_to_ignore_on_load_unexpected = {*ignored, *ours}

    def fill(self, model: Any, dtype: torch.dtype) -> None:
        experts: dict[nn.Module, dict[str, HeldWeight]] = {}
        for name, place in self.places.items():
            device = place.module._buffers.pop(_RESERVED + place.attribute).device
            vars(place.module).pop(place.attribute, None)
            try:
                weight = self._weight(place, device, dtype)
            except InputError as error:
                raise InputError(f"can't load {name}: {error}") from None
            if len(place.shape) == 3:
                setattr(place.module, place.attribute, held := HeldWeight(weight))
                experts.setdefault(place.module, {})[place.attribute] = held
            elif place.is_packed:
                hold_in_linear(place.module, weight)
            else:
                place.module.weight = nn.Parameter(weight.dequantize())
                for tied in self._tied_to(model, name):
                    model.get_submodule(tied.rpartition(".")[0]).weight = place.module.weight
        for module, weights in experts.items():
            down, first = weights.pop("down_proj"), *weights.values()
            try:
                set_expert_weights(module, first.weight, down.weight)
            except MismatchError as error:
                raise InputError(
                    f"can't run a quantised {type(module).__name__}: {error}"
                ) from None

    def _tied_to(self, model: Any, name: str) -> list[str]:
        ties = model.all_tied_weights_keys.items()
        return [tied for tied, source in ties if source == name and tied not in self.places]

    def _weight(self, place: Place, device: torch.device, dtype: torch.dtype) -> QuantizedWeight:
        def fetch(key: str) -> Tensor:
            return self.files.fetch(key).to(device, copy=True)

        if not (choose := self.choose):
            prefix = place.prefixes[None]
            state = {name: fetch(prefix + name) for name in self.layers[prefix]}
            weight = QuantizedWeight.from_state_dict(state)
            if weight.shape != place.shape:
                raise InputError(f"it is saved as {list(weight.shape)}, not {list(place.shape)}")
            return weight.to(dtype)

        def read(prefix: str, shape: tuple[int, ...]) -> Plain:
            return Stored(prefix, self.layers[prefix], fetch, shape).read(choose(prefix[:-1]))

        if None in place.prefixes:
            codes = read(place.prefixes[None], place.shape)
            if place.prefixes[None].endswith("gate_up_proj_"):  # gpt-oss's rows alternate.
                codes = codes.changed(lambda x: torch.cat([x[:, ::2], x[:, 1::2]], 1))
            return codes.packed(dtype)
        count, n, k = place.shape
        shape, order = (n // place.parts, k), range(place.parts)
        return QuantizedWeight.stack(
            QuantizedWeight.cat([read(place.prefixes[e, i], shape).packed(dtype) for i in order])
            for e in range(count)
        )


def _settle_unquantized(model: Any, blanks: dict[str, Tensor], dtype: torch.dtype) -> None:
    """Beside a quantiser, transformers takes any shape, and doesn't cast what it has renamed."""
    exceptions = model._get_dtype_plan(dtype)
    for name, tensor in model.named_parameters():
        blank = blanks.get(name, tensor)
        if tensor.shape != blank.shape:
            shapes = f"{list(tensor.shape)}; expected {list(blank.shape)}"
            raise InputError(f"{name} has the shape {shapes}")
        types = (x for key, x in exceptions.items() if re.search(key.replace("*", ".*"), name))
        tensor.data = tensor.data.to(next(types, blank.dtype))


class Quantizer(HfQuantizer):
    requires_calibration = True
    is_compileable = True
    is_trainable = False

    def is_serializable(self) -> bool:
        return True

    def update_dtype(self, dtype: torch.dtype) -> torch.dtype:
        return dtype if dtype in SIXTEEN_BIT_TYPES else torch.bfloat16

    def validate_environment(self, device_map: Any = None, **_: Any) -> None:
        places = set(map(str, device_map.values())) if isinstance(device_map, dict) else set()
        if "disk" in places or ("cpu" in places and len(places) > 1):
            raise InputError(
                "the device_map offloads weights to the CPU or the disk, which Tilewise can't do "
                "with quantised ones; use more GPUs, or raise max_memory"
            )

    def _process_model_before_weight_loading(
        self, model: Any, checkpoint_files: list[str], **_: Any
    ) -> None:
        if getattr(model.config, "distributed_config", None) is not None:
            raise InputError("Tilewise can't shard quantised weights; use device_map instead")
        self._loading = _Loading(model, self.quantization_config.source, checkpoint_files)
        self._dtype = model.dtype
        self._loading.reserve(model)
        self._blanks = dict(model.named_parameters())

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> None:
        _settle_unquantized(model, self._blanks, self._dtype)
        self._loading.fill(model, self._dtype)
        del self._blanks, self._loading  # The model keeps its quantiser.

    def get_state_dict_and_metadata(self, model: Any) -> tuple[None, dict[str, str]]:
        model.config.quantization_config = Config()
        # Or transformers would try to give the tensors the first checkpoint's names and shapes.
        model._weight_conversions = []
        return None, {}


@functools.cache
def register() -> None:
    auto.register_quantization_config(OWN_METHOD)(Config)
    auto.register_quantizer(OWN_METHOD)(Quantizer)


def take_over_saving(model: Any) -> None:
    """For a model that `optimize` has quantised."""
    model.hf_quantizer = Quantizer(Config())
