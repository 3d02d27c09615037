"""A search for Helion's kernels, which times only the configurations that rank best."""

import contextlib
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import Any

import torch
from helion.autotuner.base_search import BaseSearch, normalize_autotune_seed_configs
from helion.exc import InvalidConfig, NoConfigFound
from torch.utils._pytree import tree_map_only

from tilewise.triton._choosing import Policy
from tilewise.triton._ir import check_version
from tilewise.triton._ranking import Launch, Ranking, judge_for

_STARTING_POINTS = 12
_CLIMBING_STEPS = 12
# What the ranking tells apart best. It is blind to such as eviction policies.
_RANKED_KEYS = ("block_sizes", "num_warps", "num_stages", "reduction_loops")
# One that is predicted to take so many times as long as its best rival isn't worth timing.
_HOPELESS = 1.5


class RankedSearch(BaseSearch):
    """Climbs by the ranking alone, and times the leaders. Then it times the winner's neighbours.

    Helion compiles, checks and times them as it does in its own searches.
    """

    def __init__(self, kernel: Any, args: Sequence[Any], policy: Policy) -> None:
        check_version()
        super().__init__(kernel, args)
        self._policy = policy
        self.config_gen = self.config_spec.create_config_generation(
            overrides=self.settings.autotune_config_overrides or None
        )
        places = self.config_gen._key_to_flat_indices
        self._ranked_places = [at for key in _RANKED_KEYS if key in places for at in places[key][0]]
        # A kernel's host code may write to its arguments.
        self._copies = tree_map_only(torch.Tensor, _copy_of, tuple(self.args))
        self._launches: dict[Any, Launch | None] = {}

    def _autotune(self) -> Any:
        leaders = self._climb()
        budget = self._policy.measure
        if budget < 2:
            return leaders[0]
        times: dict[Any, float] = {}
        batch = (self._ranked(leaders, hopeful=True) or leaders)[: max(2, budget // 3)]
        while batch:
            results = self.benchmark_batch(batch)
            times |= {config: result.perf for config, result in zip(batch, results, strict=True)}
            best = min(times, key=times.__getitem__)
            count = min(max(1, budget // 6), budget - len(times))
            batch = self._next_batch(best, leaders, times)[:count]
        if not math.isfinite(times[best]):
            raise NoConfigFound
        return best

    def _next_batch(self, best: Any, leaders: list[Any], timed: Container[Any]) -> list[Any]:
        """In turn, a step that the ranking can judge, and one that it mostly can't."""
        count = len(self.config_gen.flat_spec)
        others = [at for at in random.sample(range(count), count) if at not in self._ranked_places]
        steps = [
            self._ranked([best, *[one for one in near if one not in timed][:12]], hopeful=True)
            for near in (self._neighbours(best, at) for at in (self._ranked_places, others))
        ]
        steps = [[one for one in step if one not in timed] for step in steps]
        mixed = itertools.chain(*itertools.zip_longest(*steps), leaders)
        return [one for one in dict.fromkeys(mixed) if one is not None and one not in timed]

    def _climb(self) -> list[Any]:
        """Best first. If none can be ranked, a random population in its order."""
        ranked, expanded = self._ranked(self._starting_points(), varied=True), set()
        for _ in range(_CLIMBING_STEPS):
            best = next((config for config in ranked if config not in expanded), None)
            if best is None:
                break
            expanded.add(best)
            ranked = self._ranked(ranked + self._neighbours(best, self._ranked_places), varied=True)
        if ranked:
            return ranked
        self.log.warning("tilewise can't rank this kernel, so it starts from random configurations")
        return list(self.config_gen.random_population(max(1, self._policy.measure)))

    def _starting_points(self) -> list[Any]:
        """The seeds, and the default with random values for `_RANKED_KEYS` alone."""
        generation, spec = self.config_gen, self.config_spec
        seeds = [*normalize_autotune_seed_configs(self.settings), *spec.compiler_seed_configs]
        default = generation.flatten(spec.default_config())
        flats = [*map(generation.flatten, seeds), default]
        for _ in range(_STARTING_POINTS):
            drawn = generation.random_flat()
            flats.append(
                [(drawn if at in self._ranked_places else default)[at] for at in range(len(drawn))]
            )
        return self._valid(flats)

    def _valid(self, flats: Iterable[list[Any]]) -> list[Any]:
        configs = []
        for flat in flats:
            with contextlib.suppress(InvalidConfig):
                configs.append(self.config_gen.unflatten(flat))
        return configs

    def _neighbours(self, config: Any, places: Iterable[int]) -> list[Any]:
        generation = self.config_gen
        flat = generation.flatten(config)
        return self._valid(
            [*flat[:at], value, *flat[at + 1 :]]
            for at in places
            if at not in generation.overridden_flat_indices
            for value in generation.flat_spec[at].pattern_neighbors(flat[at])
        )

    def _ranked(
        self, configs: Iterable[Any], varied: bool = False, hopeful: bool = False
    ) -> list[Any]:
        """Without those that Helion or Triton refuses, or that launch several kernels.

        If `varied`, at most two for any block sizes, and those with different predicted times. If
        `hopeful`, only those that seem to fit, and not to be far slower than the first.
        """
        ranking = Ranking(judge_for(self._policy.device, self._policy.selector))
        added = []
        for config in dict.fromkeys(configs):
            # A random configuration can fail in any of the two compilers' passes.
            try:
                if config not in self._launches:
                    self._launches[config] = None
                    self._launches[config] = self._launch_of(config)
                if (launch := self._launches[config]) is not None:
                    ranking.add(launch)
                    added.append(config)
            except Exception as error:
                self._launches[config] = None
                self.log.debug(f"tilewise can't rank {config}: {error!r}")
        kept = []
        times: dict[tuple[int, ...], set[float]] = defaultdict(set)
        order = ranking.order() if ranking else []
        for place in order:
            seen = times[(*added[place].block_sizes, *added[place].reduction_loops)]
            time = ranking.microseconds(place)
            is_hopeless = time > _HOPELESS * ranking.microseconds(order[0])
            if hopeful and (is_hopeless or not ranking.seems_to_fit(place)):
                continue
            if not varied or (len(seen) < 2 and time not in seen):
                kept.append(added[place])
                seen.add(time)
        return kept

    def _launch_of(self, config: Any) -> Launch:
        launches = []
        sizes = {f"block_{place}": size for place, size in enumerate(config.block_sizes)}

        def note(kernel: Any, grid: Any, *args: Any, **kwargs: Any) -> None:
            # Results and scratch space would otherwise be kept for every configuration.
            light = tree_map_only(torch.Tensor, self._without_memory, args)
            launches.append(Launch(kernel, grid, light, kwargs, sizes))

        self.kernel.compile_config(config, allow_print=False)(*self._copies, _launcher=note)
        [launch] = launches
        return launch

    def _without_memory(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if any(tensor is given for given in self._copies) else tensor.to("meta")


def _copy_of(tensor: torch.Tensor) -> torch.Tensor:
    """With the same strides, which `clone` keeps only for a dense tensor."""
    storage = tensor.untyped_storage().clone()
    return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
