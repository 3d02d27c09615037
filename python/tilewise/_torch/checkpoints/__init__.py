"""Quantised checkpoints in transformers. Each module uses only those above it.

stored     one layer's tensors, checked as they are taken
readers    each producer's layout of a weight
settings   which reader a `quantization_config` calls for
placing    which of the model's weights each layer belongs to
quantizer  our part in `from_pretrained` and `save_pretrained`

The last two import transformers, so they load at first use.
"""

from __future__ import annotations

import copy
import json
import os
from pathlib import Path
from typing import Any

import torch

from tilewise._core import InputError
from tilewise._torch.checkpoints.settings import OWN_METHOD, chooser_for

_HUB_OPTIONS = (
    *("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder"),
    "token",
)
_TYPES = (None, "auto", "bfloat16", "float16", torch.bfloat16, torch.float16)


def from_pretrained(name: str | os.PathLike[str], model_class: Any = None, **options: Any) -> Any:
    """transformers' `from_pretrained`, with a quantised checkpoint's layers on Tilewise's kernels.

    A checkpoint that isn't quantised loads as usual.

    Args:
        model_class: By default `transformers.AutoModelForCausalLM`.
        options: For its `from_pretrained`, such as `device_map` and `dtype`.
    """
    import transformers

    from tilewise._torch.checkpoints.quantizer import register

    hub = {key: options[key] for key in _HUB_OPTIONS if key in options}
    config = copy.deepcopy(options.pop("config", None)) or transformers.AutoConfig.from_pretrained(
        name, trust_remote_code=options.get("trust_remote_code"), **hub
    )
    if settings := _pop_settings(config) or _modelopt_settings(name, hub):
        source = None if settings.get("quant_method") == OWN_METHOD else settings
        if source is not None:
            chooser_for(source)  # It refuses a format before any weight is fetched.
        if (dtype := options.get("dtype", options.get("torch_dtype"))) not in _TYPES:
            raise InputError(f"dtype is {dtype}; quantised weights need bfloat16 or float16")
        if options.get("quantization_config") is not None:
            raise InputError("the checkpoint is quantised already, so give no quantization_config")
        register()
        config.quantization_config = {"quant_method": OWN_METHOD, "source": source}
    model_class = model_class or transformers.AutoModelForCausalLM
    return model_class.from_pretrained(name, config=config, **options)


def _pop_settings(config: Any) -> dict[str, Any] | None:
    found = [vars(x).pop("quantization_config", None) for x in (config, config.get_text_config())]
    settings = found[0] or found[1]
    return None if settings is None else dict(settings)


def _modelopt_settings(name: Any, hub: dict[str, Any]) -> dict[str, Any] | None:
    """Its older exports have them only in a file of their own."""
    from transformers.utils import cached_file

    path = cached_file(
        name,
        "hf_quant_config.json",
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
        **hub,
    )
    return {**json.loads(Path(path).read_text()), "quant_method": "modelopt"} if path else None
