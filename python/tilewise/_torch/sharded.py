"""A linear layer under tensor parallelism, as a GEMM of each rank's own shards."""

from typing import Any

from torch import Tensor, nn
from torch.distributed.tensor import DTensor, Partial, Shard

from tilewise._torch.functions import linear


def _placements(of_x: Any, of_weight: Any, features: int) -> tuple[Any, ...]:
    """Along one dimension of the mesh: those of the result, and of the two gradients."""
    if of_x.is_replicate() and of_weight.is_replicate():
        return of_x, of_x, of_weight
    if of_x.is_replicate() and of_weight.is_shard(0):
        return Shard(features), Partial(), of_weight
    if of_x.is_shard(features) and of_weight.is_shard(1):
        return Partial(), of_x, of_weight
    if of_x.is_shard() and not of_x.is_shard(features) and of_weight.is_replicate():
        return of_x, of_x, Partial()
    return ()


def sharded_linear(x: Any, weight: Any, bias: Any) -> Tensor:
    """Leaves to PyTorch the placements that need communication first."""
    if not isinstance(x, DTensor) or x.device_mesh != weight.device_mesh:
        return nn.functional.linear(x, weight, bias)
    pairs = zip(x.placements, weight.placements, strict=True)
    found = [_placements(of_x, of_weight, x.dim() - 1) for of_x, of_weight in pairs]
    if not all(found):
        return nn.functional.linear(x, weight, bias)

    of_result, of_x, of_weight = zip(*found, strict=True)
    fuses_bias = isinstance(bias, DTensor) and bias.placements == weight.placements
    local = linear(
        x.to_local(grad_placements=of_x),
        weight.to_local(grad_placements=of_weight),
        bias.to_local(grad_placements=of_weight) if fuses_bias else None,
    )
    whole_result = local.new_empty((*x.shape[:-1], weight.shape[0]), device="meta")
    result = DTensor.from_local(
        local, x.device_mesh, of_result, shape=whole_result.shape, stride=whole_result.stride()
    )
    return result if bias is None or fuses_bias else result + bias.to(local.dtype)
