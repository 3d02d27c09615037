"""The expert layer from other operators. It rounds where the kernels do, and has gradients.

With 16-bit tensors on a GPU it multiplies by `grouped_matmul`, and doesn't wait. Otherwise it loops
over the experts.
"""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tilewise._torch.activations import ACTIVATIONS
from tilewise._torch.functions import grouped_matmul
from tilewise._torch.fused import KERNEL_TYPES, widened
from tilewise._torch.mixture.call import Call, check, scale_depth
from tilewise._torch.quantized import activations


def compute(call: Call) -> Tensor:
    check(call)
    with torch.autocast(call.x.device.type, enabled=False):
        total = _weighted_sum(call).view(call.x.shape)
        total = total if call.residual is None else total + call.residual
        return total.to(call.x.dtype).contiguous()


def _weighted_sum(call: Call) -> Tensor:
    experts, hidden, _ = call.down.shape
    top_k = call.expert_ids.shape[-1]
    tokens = call.x.shape[:-1].numel()
    x = call.x.reshape(tokens, hidden)
    groups = _Groups(_local_ids(call, experts).flatten(), experts)

    rows = _as_read_by(call.gate_up, x)[groups.order // max(top_k, 1)]
    outputs = groups.project(rows, call.gate_up, call.gate_up_bias)
    inner = activate(outputs, call.settings.activation, call.settings.interleaved).to(x.dtype)
    results = groups.project(_as_read_by(call.down, inner), call.down, call.down_bias)
    weights = groups.real(call.expert_weights.reshape(-1, 1)[groups.order])
    terms = (widened(results.to(x.dtype)) * weights)[groups.order.argsort()]
    return terms.view(tokens, top_k, hidden).sum(1)


def _local_ids(call: Call, experts: int) -> Tensor:
    """`experts` for those that aren't here."""
    ids = call.expert_ids.long() - call.settings.first_expert
    if call.expert_map is not None:
        known = ids.clamp(0, call.expert_map.shape[0] - 1)
        ids = call.expert_map[known].long().where(known == ids, -1)
    return ids.where((ids >= 0) & (ids < experts), experts)


class _Groups:
    """The pairs, sorted by expert. Those whose expert isn't here come last."""

    def __init__(self, ids: Tensor, experts: int) -> None:
        ids, self.order = ids.sort(stable=True)
        self._is_real = (ids < experts)[:, None]
        self._experts = ids.clamp(max=experts - 1)
        each = torch.arange(experts, device=ids.device)
        self._ends = torch.searchsorted(ids, each, right=True, out_int32=True)

    def real(self, rows: Tensor) -> Tensor:
        return rows.where(self._is_real, 0)

    def project(self, rows: Tensor, weight: Any, bias: Tensor | None) -> Tensor:
        """In float32 or wider."""
        matrices = weight if isinstance(weight, Tensor) else weight.dequantize()
        if rows.is_cuda and matrices.dtype in KERNEL_TYPES:
            rows = self.real(rows).to(matrices.dtype)
            products = widened(grouped_matmul(rows, matrices.mT, offsets=self._ends))
        else:
            products = self._multiply_each(widened(rows), matrices)
        return self.real(products if bias is None else products + widened(bias)[self._experts])

    def _multiply_each(self, rows: Tensor, matrices: Tensor) -> Tensor:
        *parts, skipped = rows.tensor_split(self._ends.tolist())
        pairs = list(zip(parts, matrices.unbind(), strict=True))
        # One stays even if it has no rows, so that the weights get a gradient.
        used = [pair for pair in pairs if len(pair[0]) > 0] or pairs[:1]
        products = [F.linear(part, widened(matrix)) for part, matrix in used]
        return torch.cat([*products, rows.new_zeros(len(skipped), matrices.shape[1])])


def activate(outputs: Tensor, activation: str, interleaved: bool) -> Tensor:
    if interleaved:
        outputs = torch.cat([outputs[..., 0::2], outputs[..., 1::2]], -1)
    return ACTIVATIONS[activation](outputs)


def _as_read_by(weight: Any, rows: Tensor) -> Tensor:
    """Rounded to E4M3 if the weight takes that. The gradient passes straight through."""
    if isinstance(weight, Tensor) or weight.activations is None:
        return rows
    codes, scales = activations.reference(rows, activations.Cast("block", scale_depth(weight)))
    return codes.float() * activations.spread(scales, rows.shape[1]) + (rows - rows.detach())
