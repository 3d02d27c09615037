"""A linear layer under tensor parallelism, as a GEMM of each rank's own shards."""

from typing import Any

from torch import Tensor, nn
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

from tilewise._torch.functions import linear


def sharded_linear(x: Any, weight: Any, bias: Any) -> Tensor:
    """Leaves to PyTorch the placements that need communication first."""
    if not isinstance(x, DTensor) or x.device_mesh != weight.device_mesh:
        return nn.functional.linear(x, weight, bias)
    whole, summed, features = Replicate(), Partial(), Shard(x.dim() - 1)
    # From the placements of x and the weight, those of the result and of their gradients.
    rules = {
        (whole, whole): (whole, whole, whole),
        (whole, Shard(0)): (features, summed, Shard(0)),
        (features, Shard(1)): (summed, features, Shard(1)),
        **{(Shard(i), whole): (Shard(i), Shard(i), summed) for i in range(x.dim() - 1)},
    }
    pairs = list(zip(x.placements, weight.placements, strict=True))
    if any(pair not in rules for pair in pairs):
        return nn.functional.linear(x, weight, bias)

    of_result, of_x, of_weight = zip(*[rules[pair] for pair in pairs], strict=True)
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
