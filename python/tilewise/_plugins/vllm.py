"""The plug-in for vLLM. Its layers still load, shard and quantise; only their GEMMs change."""

import functools
import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from vllm import envs
from vllm.config import set_current_vllm_config
from vllm.v1.worker.worker_base import WorkerBase

from tilewise import _core
from tilewise._plugins import gemms, repacking
from tilewise._plugins.gemms import Multiply
from tilewise._plugins.repacking import EXPERTS, Repack, Routed
from tilewise._plugins.servers import DEEP_GEMM_SWITCH, SWITCH, VLLM, is_on
from tilewise._plugins.takeover import UNSEEN_EXPERTS, Left, Offer, take_over, uncovered


@functools.cache
def attach() -> None:
    """Follows each worker's `load_model`, which comes before any compile or capture."""
    construct = WorkerBase.__init__

    @functools.wraps(construct)
    def construct_with_plugin(worker: Any, *arguments: Any, **keywords: Any) -> None:
        construct(worker, *arguments, **keywords)
        worker.load_model = partial(_load_model, worker, worker.load_model)

    WorkerBase.__init__ = construct_with_plugin
    # vLLM copies the variables that it knows to its workers on other nodes.
    for variable in (SWITCH, DEEP_GEMM_SWITCH):
        envs.environment_variables[variable] = partial(is_on, variable)


def _load_model(worker: Any, load_model: Any, *arguments: Any, **keywords: Any) -> None:
    with VLLM.surviving_faults():
        watch_new_layers()
    load_model(*arguments, **keywords)
    with VLLM.surviving_faults(), set_current_vllm_config(worker.vllm_config):
        models = [x for x in (worker.get_model(), worker.get_draft_model()) if x is not None]
        max_tokens = worker.scheduler_config.max_num_batched_tokens
        summary = take_over(models, _consider, max_tokens, envs.VLLM_BATCH_INVARIANT)
        # vLLM's variables are part of the key of its compiled graphs, which now hold our operators.
        envs.environment_variables[SWITCH] = lambda: f"{_core.version} {summary}"
        summary.log(VLLM, is_first_rank=worker.rank == 0)


@functools.cache
def watch_new_layers() -> None:
    from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
    from vllm.model_executor.layers.linear import LinearBase

    for kind, consider in ((LinearBase, repacking.packed_linear), (RoutedExperts, _experts)):
        kind.__init__ = _watching(kind.__init__, partial(_unless_offloaded, consider))


def _watching(construct: Any, consider: repacking.Consider) -> Any:
    @functools.wraps(construct)
    def construct_and_watch(layer: nn.Module, *arguments: Any, **keywords: Any) -> None:
        construct(layer, *arguments, **keywords)
        repacking.watch(layer, consider)

    return construct_and_watch


def _unless_offloaded(consider: repacking.Consider, layer: nn.Module) -> Repack | Left | None:
    from vllm.model_executor.offloader.base import NoopOffloader, get_offloader

    return repacking.unless_offloaded(consider(layer), type(get_offloader()) is not NoopOffloader)


def _experts(layer: Any) -> Repack | Left:
    config = layer.moe_config
    parallel = config.moe_parallel_config
    for is_so, why in (
        (parallel.use_all2all_kernels or parallel.dp_size > 1, "ranks exchange their tokens"),
        (parallel.enable_eplb or config.is_lora_enabled, "load balancing or LoRA is on"),
        (layer.quant_method.is_monolithic, "the server's kernel routes for itself"),
        (layer.apply_router_weight_on_input, "the router's weights apply to their inputs"),
        (layer.swiglu_limit is not None, "their gate is clamped"),
    ):
        if is_so:
            return Left(EXPERTS, why)

    def call(routed: Routed) -> Tensor:
        return layer.quant_method.apply(layer, routed.x, routed.weights, routed.ids, None, None)

    gate, choices = layer.activation.value, layer.global_num_experts
    return repacking.experts(layer, gate, choices, _apply_experts, call, layer._expert_map)


def _apply_experts(
    layer: Any, x: Tensor, topk_weights: Tensor, topk_ids: Tensor, *_: Any, **shared_experts: Any
) -> Tensor:
    """The runner applies shared experts, unless ranks exchange tokens."""
    routed = Routed(x, topk_ids, topk_weights)
    return repacking.run_experts(layer, routed, layer.activation.value, layer._expert_map)


def _consider(layer: nn.Module) -> Offer | Left | None:
    # Only workers need these, and they are slow to import.
    from vllm.model_executor.layers.fused_moe import FusedMoEMethodBase
    from vllm.model_executor.layers.linear import LinearBase
    from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead

    method = getattr(layer, "quant_method", None)
    if isinstance(method, FusedMoEMethodBase):
        return UNSEEN_EXPERTS
    if not isinstance(layer, (LinearBase, ParallelLMHead)):
        return None
    if any(getattr(x, "_vllm_is_uva_offloaded", False) for x in layer.parameters()):
        return Left("offloaded linear layers", "their weights aren't on the GPU")
    scheme = getattr(layer, "scheme", None) or method
    if getattr(layer, "weight", None) is None or layer.weight.dim() != 2:
        return uncovered(scheme)
    offers = (format(layer, scheme) for format in (_sixteen_bit, _fp8_by_rows, _fp8_by_blocks))
    return next(filter(None, offers), uncovered(scheme))


def _sixteen_bit(layer: nn.Module, method: Any) -> Offer | None:
    from vllm.model_executor.layers.linear import UnquantizedLinearMethod
    from vllm.model_executor.layers.vocab_parallel_embedding import UnquantizedEmbeddingMethod

    if type(method) not in (UnquantizedLinearMethod, UnquantizedEmbeddingMethod):
        return None
    weight, theirs = layer.weight, method.apply
    if weight.dtype not in gemms.SIXTEEN_BIT_FORMATS:
        return None
    return Offer(
        gemms.SIXTEEN_BIT_FORMATS[weight.dtype],
        gemms.DENSE,
        weight.shape[1],
        weight.dtype,
        method,
        lambda multiply: {"apply": partial(gemms.apply_dense, multiply, theirs)},
    )


def _fp8_kernel(scheme: Any, base: type[Any]) -> Any:
    """One that replaces `apply_weights` has repacked the weights, or doesn't quantise its input."""
    kernels = (x for x in vars(scheme).values() if isinstance(x, base))
    return next((x for x in kernels if type(x).apply_weights is base.apply_weights), None)


def _fp8_offer(format: str, kernel: Any, attributes: Any) -> Offer:
    config = kernel.config
    variant = config.weight_quant_key, config.activation_quant_key, config.out_dtype
    k = config.weight_shape[1]
    return Offer(format, gemms.SCALED, k, config.input_dtype, kernel, attributes, variant)


def _fp8_by_rows(layer: nn.Module, scheme: Any) -> Offer | None:
    from vllm.model_executor.kernels.linear.fp8.base import Fp8LinearKernel

    kernel = _fp8_kernel(scheme, Fp8LinearKernel)
    # vLLM pads sizes that aren't multiples of 16.
    if kernel is None or any(size % 16 for size in kernel.config.weight_shape):
        return None
    return _fp8_offer("FP8", kernel, lambda multiply: {"apply_scaled_mm": partial(_rows, multiply)})


def _rows(multiply: Multiply, *, output_shape: list[int], **operands: Any) -> Tensor:
    names = ("A", "B", "As", "Bs", "out_dtype", "bias")
    result = gemms.by_rows(multiply, *[operands[name] for name in names])
    # Some kernels have their input padded with more tokens.
    return result[: math.prod(output_shape[:-1])].view(output_shape)


def _fp8_by_blocks(layer: nn.Module, scheme: Any) -> Offer | None:
    from vllm.model_executor.kernels.linear.fp8.block_base import Fp8BlockLinearKernel

    kernel = _fp8_kernel(scheme, Fp8BlockLinearKernel)
    if kernel is None or kernel.weight_group_shape != gemms.SCALE_BLOCK:
        return None

    def attributes(multiply: Multiply) -> dict[str, Any]:
        return {
            "apply_block_scaled_mm": partial(_blocks, multiply, kernel.config.out_dtype),
            # FlashInfer quantises inside its GEMM. We take what the kernel behind it would.
            "apply_input_quant": True,
            "quant_fp8": getattr(kernel, "fallback", kernel).quant_fp8,
        }

    return _fp8_offer("block FP8", kernel, attributes)


def _blocks(multiply: Multiply, dtype: torch.dtype, **operands: Tensor) -> Tensor:
    a, weight, a_scales, weight_scales = (operands[name] for name in ("A", "B", "As", "Bs"))
    return gemms.by_blocks(multiply, a, weight, a_scales, weight_scales, dtype)
