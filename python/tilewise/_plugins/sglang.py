"""The plug-in for SGLang. Its layers still load, shard and quantise; only their GEMMs change.

Its FP8 GEMMs are functions that all layers share, so the hooks look for a mark on the weight.
"""

import functools
from functools import partial
from typing import Any
from unittest import mock

import torch
from sglang.srt.plugins.hook_registry import HookRegistry, HookType
from torch import Tensor, nn

from tilewise._plugins import gemms, repacking
from tilewise._plugins.gemms import Multiply
from tilewise._plugins.repacking import EXPERTS, Repack, Routed
from tilewise._plugins.servers import SGLANG
from tilewise._plugins.takeover import UNSEEN_EXPERTS, Left, Offer, take_over, uncovered

_MARK = "tilewise_multiply"


@functools.cache
def attach() -> None:
    """Follows each runner's `initialize`, which comes before any compile or capture."""
    runner = "sglang.srt.model_executor.model_runner.ModelRunner"
    HookRegistry.register(f"{runner}.initialize", _after_initialize, HookType.AFTER)
    for kind, consider in {
        "linear.LinearBase": repacking.packed_linear,
        "moe.fused_moe_triton.layer.FusedMoE": _experts,
    }.items():
        watch = partial(_watch, consider)
        HookRegistry.register(f"sglang.srt.layers.{kind}.__init__", watch, HookType.AFTER)
    for target, hook in {
        "srt.layers.quantization.fp8_utils.apply_fp8_linear": _around_fp8_linear,
        "kernels.ops.gemm.fp8_scaled_mm": partial(_if_marked, _rows),
        "kernels.ops.gemm.fp8_kernel.triton_scaled_mm": partial(_if_marked, _rows),
        "kernels.ops.gemm.fp8_kernel.w8a8_block_fp8_matmul_deepgemm": partial(_if_marked, _blocks),
        "kernels.ops.gemm.fp8_kernel.w8a8_block_fp8_matmul_triton": partial(_if_marked, _blocks),
    }.items():
        HookRegistry.register(f"sglang.{target}", hook, HookType.AROUND)


@SGLANG.surviving_faults()
def _after_initialize(result: None, runner: Any) -> None:
    from sglang.srt import runtime_context as context
    from sglang.srt.layers.deep_gemm_wrapper import compile_utils

    max_tokens = context.max_prefill_buffer_tokens() or context.get_schedule().max_prefill_tokens
    is_deterministic = context.get_exec().deterministic.enable_deterministic_inference
    # Or the check would have DeepGEMM compile for every token count, for layers that it then loses.
    with mock.patch.object(compile_utils, "_DO_COMPILE_ALL", False):
        summary = take_over([runner.model], _consider, max_tokens, is_deterministic)
    summary.log(SGLANG, is_first_rank=context.get_parallel().tp_rank == 0)


def _watch(
    consider: repacking.Consider, result: None, layer: nn.Module, *_: Any, **__: Any
) -> None:
    repacking.watch(layer, partial(_unless_offloaded, consider))


def _unless_offloaded(consider: repacking.Consider, layer: nn.Module) -> Repack | Left | None:
    from sglang.srt.runtime_context import get_exec

    offload = get_exec().offload
    is_offloading = offload.cpu_offload_gb > 0 or offload.offload_group_size > 0
    return repacking.unless_offloaded(consider(layer), is_offloading)


def _experts(layer: Any) -> Repack | Left:
    from sglang.srt import runtime_context as context
    from sglang.srt.layers.moe import get_moe_a2a_backend
    from sglang.srt.layers.moe.token_dispatcher import StandardDispatchOutput
    from sglang.srt.layers.moe.topk import StandardTopKOutput

    config, backend, settings = (
        layer.moe_runner_config,
        layer.runner_backend,
        context.get_exec().moe,
    )
    has_lora = context.get_lora().enable_lora or context.get_lora().lora_paths
    for is_so, why in (
        (not get_moe_a2a_backend().is_none(), "ranks exchange their tokens"),
        (settings.enable_eplb or has_lora, "load balancing or LoRA is on"),
        (settings.enable_paged_experts, "they are paged"),
        (not backend or not (backend.is_triton() or backend.is_marlin()), f"they run on {backend}"),
        (config.apply_router_weight_on_input, "the router's weights apply to their inputs"),
        (config.no_combine or config.no_combine_rows, "the model sums their results itself"),
        (config.swiglu_limit or config.gemm1_clamp_limit, "their gate is clamped"),
    ):
        if is_so:
            return Left(EXPERTS, why)

    def call(routed: Routed) -> Tensor:
        """The dispatcher would give the ids of other ranks' experts as −1."""
        logits = routed.weights.new_zeros(len(routed.x), layer.num_experts)
        choice = StandardTopKOutput(routed.weights, routed.ids, logits)
        dispatched = StandardDispatchOutput(routed.x, None, choice)
        return layer.quant_method.apply(layer, dispatched).hidden_states

    return repacking.experts(
        layer, config.activation, layer.num_local_experts, _apply_experts, call
    )


def _apply_experts(layer: Any, dispatch_output: Any) -> Any:
    from sglang.srt.layers.moe.token_dispatcher import StandardCombineInput

    config, choice = layer.moe_runner_config, dispatch_output.topk_output
    weights, factor = choice.topk_weights, config.routed_scaling_factor
    weights = weights if factor in (None, 1) else weights * factor
    routed = Routed(dispatch_output.hidden_states, choice.topk_ids, weights)
    return StandardCombineInput(repacking.run_experts(layer, routed, config.activation))


def _consider(layer: nn.Module) -> Offer | Left | None:
    from sglang.srt.layers.linear import LinearBase
    from sglang.srt.layers.quantization.base_config import FusedMoEMethodBase
    from sglang.srt.layers.vocab_parallel_embedding import ParallelLMHead

    method = getattr(layer, "quant_method", None)
    if isinstance(method, FusedMoEMethodBase):
        return UNSEEN_EXPERTS
    if isinstance(layer, ParallelLMHead):
        return Left("output heads", "SGLang multiplies by their weights itself")
    if not isinstance(layer, LinearBase):
        return None
    scheme = getattr(layer, "scheme", None) or method
    if getattr(layer, "weight", None) is None or layer.weight.dim() != 2:
        return uncovered(scheme)
    offers = (format(layer, scheme) for format in (_sixteen_bit, _fp8))
    return next(filter(None, offers), uncovered(scheme))


def _sixteen_bit(layer: nn.Module, method: Any) -> Offer | None:
    from sglang.srt.layers.quantization.unquant import UnquantizedLinearMethod

    weight = layer.weight
    if type(method) is not UnquantizedLinearMethod or weight.dtype not in gemms.SIXTEEN_BIT_FORMATS:
        return None
    apply, apply_into = method.apply, method.apply_into

    def attributes(multiply: Multiply) -> dict[str, Any]:
        return {
            "apply": partial(gemms.apply_dense, multiply, apply),
            "apply_into": partial(gemms.apply_dense_into, apply_into),
        }

    format = gemms.SIXTEEN_BIT_FORMATS[weight.dtype]
    return Offer(format, gemms.DENSE, weight.shape[1], weight.dtype, method, attributes)


def _fp8(layer: nn.Module, scheme: Any) -> Offer | None:
    weight, block = layer.weight, getattr(scheme, "weight_block_size", None)
    if weight.dtype != torch.float8_e4m3fn or (block and tuple(block) != gemms.SCALE_BLOCK):
        return None
    return Offer(
        "block FP8" if block else "FP8",
        gemms.SCALED,
        weight.shape[1 if block else 0],
        layer.params_dtype,
        weight,
        lambda multiply: {_MARK: multiply},
        type(scheme).__name__,
    )


def _around_fp8_linear(
    theirs: Any, input: Tensor, weight: Tensor, weight_scale: Tensor, *rest: Any, **keywords: Any
) -> Any:
    """A lone scale would send the GEMM to PyTorch, where no hook reaches."""
    if hasattr(weight, _MARK) and weight_scale.numel() == 1:
        weight_scale = weight_scale.reshape(1, 1).expand(weight.shape[1], 1)
    return theirs(input, weight, weight_scale, *rest, **keywords)


def _if_marked(ours: Any, theirs: Any, *arguments: Any, **keywords: Any) -> Any:
    """Each of the hooked GEMMs takes its weight second."""
    multiply = getattr(arguments[1], _MARK, None) if len(arguments) >= 4 else None
    if multiply is None:
        return theirs(*arguments, **keywords)
    return ours(multiply, *arguments, **keywords)


def _rows(
    multiply: Multiply,
    a: Tensor,
    b: Tensor,
    a_scales: Tensor,
    b_scales: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
    **triton_tiles: Any,
) -> Tensor:
    return gemms.by_rows(multiply, a, b, a_scales, b_scales, out_dtype, bias)


def _blocks(
    multiply: Multiply,
    a: Tensor,
    weight: Tensor,
    a_scales: Tensor,
    weight_scales: Tensor,
    block_size: list[int],
    output_dtype: torch.dtype = torch.float16,
    output: Tensor | None = None,
) -> Tensor:
    result = gemms.by_blocks(multiply, a, weight, a_scales, weight_scales, output_dtype)
    return result if output is None else output.copy_(result)
