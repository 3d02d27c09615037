"""Thins out the Triton templates that Inductor would time, flex attention's among them."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
from torch._inductor import select_algorithm
from torch._inductor.codecache import PyCodeCache

from tilewise.triton._building import build_leaders
from tilewise.triton._choosing import Policy
from tilewise.triton._ranking import Launch, Ranking, judge_for


def hook(policy: Policy) -> Callable[[], None]:
    """Has Inductor's choices thinned from now on. Returns what undoes that."""
    warned: set[str] = set()

    def thin(choices: list[Any]) -> list[Any]:
        try:
            return leaders_among(choices, policy)
        # These interfaces are private, and a compile has to go on if they have moved.
        except Exception as error:
            if (reason := repr(error)) not in warned:
                warned.add(reason)
                warnings.warn(f"tilewise: Inductor times its own templates: {reason}", stacklevel=2)
            return choices

    filters = select_algorithm.get_algorithm_selector_cache().preprocessing_fns
    filters.append(thin)
    return lambda: filters.remove(thin) if thin in filters else None


def leaders_among(choices: Sequence[Any], policy: Policy) -> list[Any]:
    """The best templates, and every choice that is no template, such as cuBLAS."""
    # With several hints at a dynamic size, Inductor wants a winner for each.
    rivals = defaultdict(list)
    for choice in choices:
        if type(choice) is select_algorithm.TritonTemplateCaller:
            rivals[choice.hint_override].append(choice)
    losers: set[int] = set()
    for templates in rivals.values():
        if len(templates) > max(policy.measure, 1):
            losers |= set(map(id, templates)) - set(map(id, _leaders(templates, policy)))
    return [choice for choice in choices if id(choice) not in losers]


def _leaders(templates: Sequence[Any], policy: Policy) -> list[Any]:
    ranking = Ranking(judge_for(policy.device, policy.selector))
    for template, settings in zip(templates, _settings(templates), strict=True):
        ranking.add(_launch(template.bmreq, settings))

    def compile_at(place: int) -> Any:
        templates[place].precompile()
        return _tuner(templates[place].bmreq).launchers[0]

    places, failures = build_leaders(ranking, compile_at, max(policy.measure, 1))
    if not places:
        raise next(iter(failures.values()))
    if triton.knobs.autotuning.print:
        print(f"{templates[places[0]].bmreq.kernel_name}\n{ranking.explain(places[0])}")
    return [templates[place] for place in places]


def _settings(templates: Sequence[Any]) -> list[dict[str, int]]:
    """Of each template's whole numbers, those that the others don't all share."""
    found = [set(re.findall(r"\b(?!num_)(\w+)=(\d+)(?:,|$)", one.description)) for one in templates]
    common = set.intersection(*found)
    return [{name: int(value) for name, value in sorted(pairs - common)} for pairs in found]


def _tuner(request: Any) -> Any:
    module = PyCodeCache.load_by_key_path(request.module_cache_key, request.module_path)
    return getattr(module, request.kernel_name)


def _launch(request: Any, settings: dict[str, int]) -> Launch:
    """As Inductor would time it, but on tensors that have no memory."""
    tensors = [
        torch.empty_strided(meta.sizes, meta.strides, dtype=meta.dtype, device="meta")
        for meta in (*request.input_tensor_meta, request.output_tensor_meta)
    ]
    workspace = torch.empty(request.workspace_size or 0, dtype=torch.uint8, device="meta")
    *rest, x, y, z = (workspace if isinstance(one, str) else one for one in request.extra_args)
    options = {"num_warps": request.num_warps, "num_stages": request.num_stages}
    return Launch(_tuner(request).fn, (x, y, z), [*tensors, *rest], options, settings)
