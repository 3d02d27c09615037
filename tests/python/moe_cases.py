"""Random expert layers, what they should give, and guards round all that they touch."""

import torch
import torch.nn.functional as F

from tilewise._torch import runtime

GUARD_BYTES = 4096
# As any floating type it is NaN, and as an integer −1.
POISON = 0xFF


class Guards:
    """Makes tensors in the middle of poisoned memory."""

    def __init__(self, device):
        self.device = device
        self.buffers = []

    def empty(self, shape, dtype):
        size = torch.Size(shape).numel() * dtype.itemsize
        buffer = torch.full([size + 2 * GUARD_BYTES], POISON, dtype=torch.uint8, device=self.device)
        self.buffers.append(buffer)
        return buffer[GUARD_BYTES:-GUARD_BYTES].view(dtype).view(shape)

    def holding(self, tensor):
        return self.empty(tensor.shape, tensor.dtype).copy_(tensor)

    def install(self, monkeypatch):
        """Results and workspaces then get guards too."""
        allocate = runtime.empty_on_current_gpu

        def guarded(*arguments):
            plain = allocate(*arguments)
            assert plain.is_contiguous()
            return self.empty(plain.shape, plain.dtype)

        monkeypatch.setattr(runtime, "empty_on_current_gpu", guarded)

    def are_intact(self):
        ends = [end for each in self.buffers for end in (each[:GUARD_BYTES], each[-GUARD_BYTES:])]
        return not ends or bool((torch.cat(ends) == POISON).all())


def layer(
    guards, tokens=9, experts=8, top_k=2, hidden=128, inner=64, dtype=torch.bfloat16, gates=2
):
    """The unnamed arguments of `moe`, by their names."""

    def normal(*shape, scale=1.0):
        return guards.holding((scale * torch.randn(shape, device=guards.device)).to(dtype))

    return {
        "x": normal(tokens, hidden),
        "gate_up": normal(experts, gates * inner, hidden, scale=hidden**-0.5),
        "down": normal(experts, hidden, inner, scale=inner**-0.5),
        "expert_ids": guards.holding(torch.randint(experts, (tokens, top_k))),
        "expert_weights": guards.holding(torch.rand(tokens, top_k)),
    }


def _activated(outputs, activation, interleaved):
    if activation == "relu":
        return outputs.clamp(min=0)
    gate, up = (outputs[..., ::2], outputs[..., 1::2]) if interleaved else outputs.chunk(2, -1)
    if activation == "clamped_swiglu":
        gate = gate.clamp(max=7)
        return gate * torch.sigmoid(1.702 * gate) * (up.clamp(-7, 7) + 1)
    return up * (F.silu(gate) if activation == "swiglu" else F.gelu(gate, approximate="tanh"))


def expected(
    x,
    gate_up,
    down,
    expert_ids,
    expert_weights,
    activation="swiglu",
    interleaved=False,
    gate_up_bias=None,
    down_bias=None,
    residual=None,
    names=None,
):
    """In float64, with every expert run on every token. `names` are the experts' ids."""

    def project(rows, weight, bias):
        weight = weight if isinstance(weight, torch.Tensor) else weight.dequantize()
        return rows @ weight.double().mT + (0 if bias is None else bias.double()[:, None])

    outputs = project(x.double().flatten(0, -2), gate_up, gate_up_bias)
    results = project(_activated(outputs, activation, interleaved), down, down_bias)
    names = torch.as_tensor(range(len(results)) if names is None else names, device=x.device)
    is_named = expert_ids.flatten(0, -2) == names[:, None, None]
    shares = expert_weights.double().flatten(0, -2).where(is_named, 0).sum(-1, keepdim=True)
    total = (shares * results).sum(0).view(x.shape)
    return total if residual is None else total + residual


def assert_near(actual, exact, tolerance=0.012):
    """Row by row, so that one wrong token shows."""
    assert actual.shape == exact.shape
    errors = (actual.double() - exact).norm(dim=-1)
    assert (errors <= tolerance * exact.norm(dim=-1)).all(), (errors / exact.norm(dim=-1)).max()
