"""transformers' mixtures of experts on `tilewise.moe`, as tiny models with random weights."""

import copy
import pickle
from unittest import mock

import pytest

import tilewise

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

from decoders import decoder

from tilewise._torch.models import experts
from tilewise._torch.models.rewriting import rewrite_of

FAMILIES = {
    "mixtral": {"num_local_experts": 4},
    "qwen3_moe": {"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 32},
    "deepseek_v3": {
        "n_routed_experts": 16,
        "num_experts_per_tok": 3,
        "n_group": 4,
        "topk_group": 2,
        "moe_intermediate_size": 32,
        "first_k_dense_replace": 0,
        "num_key_value_heads": 4,
        "q_lora_rank": 16,
        "kv_lora_rank": 16,
    },
    "gpt_oss": {"num_local_experts": 8},
}
on_each_device = pytest.mark.parametrize(
    "place", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)
for_each_family = pytest.mark.parametrize("family", FAMILIES)


def mixture(family, dtype=torch.float32, place="cpu"):
    model = decoder(family, num_hidden_layers=1, experts_implementation="eager", **FAMILIES[family])
    for name, tensor in model.state_dict().items():
        if name.endswith(("_bias", "gate.weight")):
            tensor.normal_(std=0.2)
    return model.to(place, dtype)


def block_of(model):
    return model.model.layers[0].mlp


def output_of(block, x):
    result = block(x)
    return result[0] if isinstance(result, tuple) else result


def distance(actual, exact):
    return float((actual.float() - exact.float()).norm() / exact.float().norm())


@for_each_family
@torch.no_grad()
def test_the_experts_and_routers_are_fused_and_give_the_same(family):
    stock = mixture(family)
    model = copy.deepcopy(stock)
    reasons = experts.optimize_experts(model)
    assert list(reasons.values()) == [None, None]
    assert experts.is_fused(block_of(model).experts)
    assert model.config._experts_implementation == "eager"
    ids = torch.randint(96, (2, 7))
    with mock.patch.object(experts, "moe", wraps=experts.moe) as spy:
        assert distance(model(ids).logits, stock(ids).logits) < 1e-5
    spy.assert_called_once()
    assert all(map(torch.equal, model.state_dict().values(), stock.state_dict().values()))
    assert torch.equal(
        pickle.loads(pickle.dumps(block_of(model))).experts.down_proj,
        block_of(stock).experts.down_proj,
    )


@for_each_family
@on_each_device
@torch.no_grad()
def test_16_bit_blocks_keep_their_types_and_compile_whole(family, place):
    stock = block_of(mixture(family, torch.bfloat16, place))
    block = copy.deepcopy(stock)
    experts.optimize_experts(block)
    x = torch.randn(2, 9, 64, device=place).bfloat16()
    router, stock_router = (getattr(each, "gate", None) or each.router for each in (block, stock))
    assert [y.dtype for y in router(x[0])] == [y.dtype for y in stock_router(x[0])]
    # Logits of 16 bits can tie, so the stock experts get our routing.
    _, weights, ids = router(x[0])
    assert distance(block.experts(x[0], ids, weights), stock.experts(x[0], ids, weights)) < 0.02
    torch.compiler.reset()
    compiled = torch.compile(block, backend="aot_eager", fullgraph=True)
    assert torch.equal(output_of(compiled, x), output_of(block, x))


@pytest.mark.parametrize("family", ["qwen3_moe", "gpt_oss"])
def test_training_has_the_same_gradients(family):
    stock = block_of(mixture(family)).train()
    block = copy.deepcopy(stock)
    experts.optimize_experts(block)
    x = torch.randn(2, 9, 64)
    for each in (stock, block):
        output_of(each, x).square().sum().backward()
    for ours, theirs in zip(block.parameters(), stock.parameters(), strict=True):
        assert distance(ours.grad, theirs.grad) < 1e-4


@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
@on_each_device
@torch.no_grad()
def test_quantised_experts(family, place):
    stock = block_of(mixture(family, torch.bfloat16, place)).experts
    module = copy.deepcopy(stock)
    experts.fuse_experts(module)
    weights = [tilewise.quantize(x, "int8", 32) for _, x in experts.dense_weights(module)]
    experts.set_expert_weights(module, *weights)
    assert not any(x.dim() == 3 for x in module.parameters())
    x = torch.randn(9, 64, device=place).bfloat16()
    call = x, *tilewise.route(x[:, :4], 2, dtype=x.dtype)
    for _ in range(2):
        assert distance(module(*call), stock(*call)) < 0.03
        for each in (module, stock) if module.has_bias else ():
            each.gate_up_proj_bias[:, ::2] += 1


@torch.no_grad()
def test_it_can_be_chosen_by_name_and_notices_a_changed_module():
    stock = mixture("gpt_oss")
    model = copy.deepcopy(stock)
    model.set_experts_implementation(tilewise.register_experts())
    x = 10 * torch.randn(1, 9, 64)
    assert distance(output_of(block_of(model), x), output_of(block_of(stock), x)) < 1e-5
    assert experts.is_fused(block_of(model).experts)
    block_of(model).experts.limit = block_of(stock).experts.limit = 3.0
    with pytest.warns(UserWarning, match="can't run this GptOssExperts"):
        assert distance(output_of(block_of(model), x), output_of(block_of(stock), x)) < 1e-5


def test_look_alikes_are_left():
    block = block_of(mixture("qwen3_moe"))
    kind, router_kind = type(block.experts), type(block.gate)

    class Clamped(kind):
        def forward(self, x, *routing):
            if self.config._experts_implementation == "eager":
                x = x.clamp(max=50)
            return super().forward(x, *routing)

    class OnItsOwn(kind):
        forward = kind.forward.__wrapped__

    class Sharpened(router_kind):
        def forward(self, x):
            logits, weights, ids = super().forward(x)
            return logits, weights**1.01, ids

    def reason_after(name, change):
        changed = copy.deepcopy(block)
        module = getattr(changed, name)
        setattr(module, *change)
        reason = experts.optimize_experts(changed)[name]
        assert not experts.is_fused(module) and rewrite_of(module) is None
        return reason

    assert "something other" in reason_after("experts", ("act_fn", torch.nn.GELU()))
    assert "something other" in reason_after("experts", ("__class__", Clamped))
    assert "ignores" in reason_after("experts", ("__class__", OnItsOwn))
    assert "its gain" in reason_after("experts", ("gain", torch.nn.Parameter(torch.ones(1))))
    assert "rule" in reason_after("gate", ("__class__", Sharpened))


@torch.no_grad()
def test_a_router_whose_settings_change_runs_its_own_code():
    block = block_of(mixture("qwen3_moe"))
    experts.optimize_experts(block)
    block.gate.top_k = 5
    assert block.gate(torch.randn(4, 64))[2].shape == (4, 5)
