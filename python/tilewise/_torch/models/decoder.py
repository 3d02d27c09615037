"""The rewrites of transformers' attention with rotary embedding, and of its decoder layers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling

from tilewise._torch.attention import decode_attention
from tilewise._torch.models.caches import open_slot
from tilewise._torch.models.checking import TrialCache
from tilewise._torch.models.experts import is_experts
from tilewise._torch.models.folding import FoldedNorm
from tilewise._torch.models.parts import GatedMlp, Norm, normalise
from tilewise._torch.models.projecting import Gemm, cast_for, has_kernels, inputs_of, project
from tilewise._torch.models.rewriting import Call, Rewrite, children, parts_of, rewrite_of
from tilewise._torch.modules import Linear

# The first three are used, and the rest are known to make no difference.
_ARGUMENTS = frozenset(
    (
        "position_embeddings",
        "attention_mask",
        "past_key_values",
        "position_ids",
        "use_cache",
        "output_attentions",
        "output_hidden_states",
        "output_router_logits",
        "num_items_in_batch",
    )
)
# Of a decoder layer: the linear layer and the norm that are likely to run next after it.
FOLLOWING = "_tilewise_following"
_NORMED = "_tilewise_normed"
_HEAD_SIZES = (64, 128, 256)
_HEAD_NORMS = ("q_norm", "k_norm")
_NORMS = ("input_layernorm", "post_attention_layernorm")
_SANDWICH_NORMS = ("pre_feedforward_layernorm", "post_feedforward_layernorm")


@dataclass(frozen=True, kw_only=True)
class Attention(Rewrite):
    title = "rotary attention"

    has_norms: bool

    @classmethod
    def proposals(cls, module: nn.Module) -> Iterator[Rewrite]:
        for readers in (("q_proj", "k_proj", "v_proj"), ("qkv_proj",)):
            if {*readers, "o_proj"} <= module._modules.keys():
                has_norms = set(_HEAD_NORMS) <= module._modules.keys()
                expected: dict[str, type] = dict.fromkeys((*readers, "o_proj"), Linear)
                parts = parts_of(module, expected | dict.fromkeys(_HEAD_NORMS * has_norms, Norm))
                yield cls(parts=parts, readers=readers, writer="o_proj", has_norms=has_norms)

    def obstacle(self, module: nn.Module, dtype: torch.dtype) -> str | None:
        # Only for this one does the mask say all: the others get windows and caps by other ways.
        implementation = getattr(getattr(module, "config", None), "_attn_implementation", None)
        if implementation != "sdpa":
            return f"its attention implementation is {implementation!r}, not 'sdpa'"
        return Rewrite.obstacle(self, module, dtype)

    def trials(self, module: nn.Module, width: int) -> Iterator[Call]:
        size = module.head_dim
        rows = sum(layer.weight.shape[0] for layer in children(module, self.readers))
        kv_heads = (rows - module.o_proj.weight.shape[1]) // (2 * size)
        for scale, tokens, past in ((1, 3, None), (3, 1, 4), (1e-3, 2, 3)):
            angles = 3 * torch.randn(2, tokens, size // 2).repeat(1, 1, 2)
            options = {
                "position_embeddings": (angles.cos(), angles.sin()),
                "attention_mask": None,
                "past_key_values": None,
                "position_ids": torch.randint(1 << 20, (2, tokens)),
                "use_cache": tokens == 1,
            }
            if past is not None:
                options["attention_mask"] = (
                    torch.arange(past + tokens).expand(2, 1, tokens, -1) != 1
                )
                options["past_key_values"] = TrialCache(torch.randn(2, 2, kv_heads, past, size))
            yield (scale * torch.randn(2, tokens, width),), options

    def accepts(self, module: nn.Module, x: Tensor, options: dict[str, Any]) -> bool:
        for name, value in options.items():
            if name not in _ARGUMENTS and value is not None:
                return False
        rotation = options.get("position_embeddings")
        if not isinstance(rotation, tuple) or len(rotation) != 2 or x.dim() != 3:
            return False
        cos = rotation[0]
        return bool(
            cos.shape[1:] == (x.shape[1], module.head_dim)
            and cos.dtype == x.dtype
            and not cos.requires_grad
            # A cache may hold what needs a gradient, as in prefix tuning.
            and not (torch.is_grad_enabled() and _holds_gradients(options.get("past_key_values")))
        )

    def run(self, module: nn.Module, x: Tensor, options: dict[str, Any]) -> tuple[Tensor, None]:
        return self.compute(module, x, options), None

    def gemms(self, module: nn.Module, has_residual: bool = False) -> Iterator[Gemm]:
        yield Gemm(children(module, self.readers))
        yield Gemm([module.o_proj], None, has_residual)

    def compute(
        self,
        module: nn.Module,
        x: Tensor,
        options: dict[str, Any],
        residual: Tensor | None = None,
        is_constant: bool = False,
        then: nn.Module | None = None,
        before: FoldedNorm | None = None,
        after: FoldedNorm | None = None,
    ) -> Tensor:
        out, size = module._modules["o_proj"], module.head_dim
        qkv = project(x, children(module, self.readers), None, None, is_constant, out, before)
        batch, tokens, features = qkv.shape
        heads = inputs_of(out) // size
        kv_heads = (features // size - heads) // 2
        qkv = qkv.view(batch, tokens, features // size, size)
        q, k, v = qkv.split_with_sizes((heads, kv_heads, kv_heads), 2)
        mixed = self._mix(module, q, k, v, options)
        return project(mixed.flatten(2), [out], None, residual, is_constant, then, after)

    def _mix(
        self, module: nn.Module, q: Tensor, k: Tensor, v: Tensor, options: dict[str, Any]
    ) -> Tensor:
        """All are [batch, tokens, heads, head size]."""
        cos, sin = options["position_embeddings"]
        mask, cache = options.get("attention_mask"), options.get("past_key_values")
        norms = children(module, _HEAD_NORMS) if self.has_norms else []
        # The kernel is causal, which a mask for several tokens need not be.
        decodes = cache is not None and q.shape[1] == 1 and _is_plain(mask) and _suits(q)
        seen = mask.select(1, 0) if decodes and mask is not None else None

        fused_norms = _norm_arguments(norms) if decodes else None
        slot = None if fused_norms is None else open_slot(cache, module.layer_idx, k)
        if slot is not None and fused_norms is not None:
            mixed = decode_attention(
                q, *slot, k=k, v=v, mask=seen, scale=module.scaling, cos=cos, sin=sin, **fused_norms
            )
            slot.close(cache)
            return mixed

        if norms:
            # A compiler fuses a norm's own code with the rotation.
            pairs = zip(norms, (q, k), strict=True)
            q, k = [norm(x) if is_compiling() else normalise(norm, x) for norm, x in pairs]
        q, k, v = _rotated(q, cos, sin), _rotated(k, cos, sin).transpose(1, 2), v.transpose(1, 2)
        if cache is not None:
            k, v = cache.update(k, v, module.layer_idx)
        if decodes:
            k, v = k.transpose(1, 2), v.transpose(1, 2)
            return decode_attention(q, k, v, mask=seen, scale=module.scaling)
        from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

        attend = ALL_ATTENTION_FUNCTIONS["sdpa"]
        return attend(module, q.transpose(1, 2), k, v, mask, dropout=0.0, scaling=module.scaling)[0]


def _holds_gradients(cache: Any) -> bool:
    layers = getattr(cache, "layers", ())
    held = [getattr(layer, name, None) for layer in layers for name in ("keys", "values")]
    return any(isinstance(x, Tensor) and x.requires_grad for x in held)


def _is_plain(mask: Any) -> bool:
    """Whether it only hides keys, and the same ones from every head."""
    return mask is None or (
        mask.dtype == torch.bool and mask.dim() == 4 and mask.shape[1] == 1 and mask.shape[3] > 1
    )


def _suits(q: Tensor) -> bool:
    """On a GPU where we have no kernel, PyTorch's is faster than our reference."""
    return bool(q.is_cpu or (q.shape[3] in _HEAD_SIZES and has_kernels(q)))


def _norm_arguments(norms: list[Any]) -> dict[str, Any] | None:
    """None if the two differ in more than their weights."""
    if not norms:
        return {}
    (eps, offset), of_k = [norm._tilewise.settings(norm) for norm in norms]
    q_norm, k_norm = [norm._parameters["weight"] for norm in norms]
    arguments = {"q_norm": q_norm, "k_norm": k_norm, "eps": eps, "weight_offset": offset}
    return arguments if (eps, offset) == of_k else None


def _rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return torch.addcmul(x * cos.unsqueeze(2), torch.cat([-high, low], -1), sin.unsqueeze(2))


@dataclass(frozen=True, kw_only=True)
class DecoderLayer(Rewrite):
    title = "decoder layer"

    # Whether the results of attention and of the MLP are normalised too, as Gemma's are.
    is_sandwich: bool
    constant_weights: bool = False

    @classmethod
    def proposals(cls, module: nn.Module) -> Iterator[Rewrite]:
        if {"self_attn", "mlp", *_NORMS} <= module._modules.keys():
            is_sandwich = set(_SANDWICH_NORMS) <= module._modules.keys()
            norms: dict[str, type] = dict.fromkeys(_NORMS + _SANDWICH_NORMS * is_sandwich, Norm)
            called = ("mlp",) * any(map(is_experts, module._modules["mlp"].children()))
            kinds = {"self_attn": Attention, **norms} | ({} if called else {"mlp": GatedMlp})
            yield cls(parts=parts_of(module, kinds), is_sandwich=is_sandwich, called=called)

    def trials(self, module: nn.Module, width: int) -> Iterator[Call]:
        attention = module.self_attn
        for (x,), options in attention._tilewise.trials(attention, width):
            yield (x,), options
        yield (1e6 * x,), options | {"attention_mask": None, "past_key_values": None}

    def accepts(self, module: nn.Module, x: Tensor, options: dict[str, Any]) -> bool:
        attention = module._modules["self_attn"]
        return bool(attention._tilewise.accepts(attention, x, options))

    def gemms(self, module: nn.Module, has_residual: bool = False) -> Iterator[Gemm]:
        for part in children(module, [x for x in ("self_attn", "mlp") if x not in self.called]):
            for gemm in part._tilewise.gemms(part, not self.is_sandwich):
                yield gemm._replace(is_chained=True)

    def _folds_norms(self) -> bool:
        """Whether each has a GEMM on either side."""
        return not (self.is_sandwich or self.called)

    def run(self, module: nn.Module, x: Tensor, options: dict[str, Any]) -> Tensor:
        attention, mlp, first, second = children(module, ("self_attn", "mlp", *_NORMS))
        # A hook may have written the weights just now.
        is_unhooked = not module._forward_pre_hooks and "forward" not in module.__dict__
        is_constant = self.constant_weights and is_unhooked
        following, next_norm = module.__dict__.get(FOLLOWING, (None, None))
        gate_up = [] if self.called else children(mlp, mlp._tilewise.readers)
        gate, for_mlp = (gate_up[0], cast_for(gate_up)) if gate_up else (None, {})

        cast = cast_for(children(attention, attention._tilewise.readers))
        begun = _begun(first, x) if is_unhooked and not cast else None
        before = begun if type(begun) is FoldedNorm else None
        normed = x if before else normalise(first, x, **cast) if begun is None else begun
        folds = self._folds_norms() and not (is_compiling() or for_mlp) and FoldedNorm.suits(x)
        between = _folded(second) if folds else None
        residual = None if self.is_sandwich else x
        mixed = attention._tilewise.compute(
            attention, normed, options, residual, is_constant, gate, before, between
        )
        if self.is_sandwich:
            third, fourth = children(module, _SANDWICH_NORMS)
            normed, x = normalise(third, normalise(second, mixed), x, **for_mlp)
        else:
            normed, x = mixed if folds else normalise(second, mixed, **for_mlp), mixed

        if self.called:
            expanded = mlp(normed)
        elif self.is_sandwich:
            expanded = mlp._tilewise.compute(mlp, normed, None, is_constant, following)
        else:
            after = _folded(next_norm) if folds and _may_begin(next_norm, x) else None
            total = mlp._tilewise.compute(mlp, normed, x, is_constant, following, between, after)
            return total if after is None else _with_begun(total, next_norm, after)
        expanded = normalise(fourth, expanded) if self.is_sandwich else expanded
        if not _may_begin(next_norm, x) or (expanded.shape, expanded.dtype) != (x.shape, x.dtype):
            return x + expanded
        normed, total = normalise(next_norm, expanded, x)
        return _with_begun(total, next_norm, normed)


def _folded(norm: Any) -> FoldedNorm:
    return FoldedNorm(norm._parameters["weight"], *norm._tilewise.settings(norm))


def _may_begin(norm: Any, x: Tensor) -> bool:
    """Whether a layer may do some or all of the next one's norm, and pass that on with its result.

    Only a tensor's version shows that nobody has changed it on the way.
    """
    return not (
        is_compiling()
        or torch.is_inference_mode_enabled()
        or type(rewrite := rewrite_of(norm) if norm else None) is not Norm
        or rewrite.obstacle(norm, x.dtype)
        or norm._parameters["weight"].device != x.device
        or torch.is_grad_enabled()
    )


def _with_begun(total: Tensor, norm: nn.Module, begun: Tensor | FoldedNorm) -> Tensor:
    setattr(total, _NORMED, (norm, total._version, begun))
    return total


def _begun(norm: nn.Module, x: Tensor) -> Any:
    by, version, begun = (None,) * 3 if is_compiling() else vars(x).pop(_NORMED, (None,) * 3)
    return begun if by is norm and version == x._version else None
