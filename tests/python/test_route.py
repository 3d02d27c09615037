"""`tilewise.route`, against a token-by-token account of its rules."""

import pytest

import tilewise

torch = pytest.importorskip("torch")

from moe_cases import Guards

DEEPSEEK = {"scoring": "sigmoid", "groups": 8, "top_groups": 4, "scale": 2.5}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def guards(request, monkeypatch):
    torch.manual_seed(0)
    guards = Guards(request.param)
    guards.install(monkeypatch)
    yield guards
    assert guards.are_intact()


def choice_for(
    logits, top_k, scoring="softmax", renormalize=True, scale=1, bias=None, groups=1, top_groups=1,
    group_leaders=2,
):  # fmt: skip
    scores = logits.double().softmax(0) if scoring == "softmax" else logits.double().sigmoid()
    keys = (scores if bias is None else scores + bias).tolist()
    size = len(keys) // groups
    members = [range(group * size, (group + 1) * size) for group in range(groups)]
    members.sort(key=lambda group: -sum(sorted(keys[i] for i in group)[-group_leaders:]))
    running = sorted(i for group in members[:top_groups] for i in group)
    ids = sorted(running, key=lambda i: -keys[i])[:top_k]
    return ids, scale * scores[ids] / (scores[ids].sum() if renormalize else 1)


@pytest.mark.parametrize(
    ("experts", "top_k", "dtype", "has_bias", "rule"),
    [
        (1, 1, torch.float32, False, {}),
        (8, 2, torch.bfloat16, False, {}),
        (60, 4, torch.float16, False, {"renormalize": False}),
        (128, 8, torch.bfloat16, False, {"scoring": "sigmoid"}),
        (160, 6, torch.float32, False, {"groups": 8, "top_groups": 3, "group_leaders": 1}),
        (256, 8, torch.float32, True, DEEPSEEK),
        (384, 8, torch.float32, True, {"scoring": "sigmoid"}),
        (15, 5, torch.float32, True, {"groups": 3, "top_groups": 1}),
        (1024, 32, torch.float32, True, DEEPSEEK | {"groups": 32}),
        (1100, 40, torch.float32, False, {}),
    ],
)
def test_it_follows_the_rule(guards, experts, top_k, dtype, has_bias, rule):
    logits = guards.holding(torch.randn(2, 9, experts + 3).to(dtype))[..., 3:]
    bias = guards.holding(0.1 * torch.randn(experts)) if has_bias else None
    ids, weights = tilewise.route(logits, top_k, bias=bias, **rule)
    assert (ids.shape, ids.dtype, weights.dtype) == ((2, 9, top_k), torch.int64, torch.float32)
    rows = (x.flatten(0, 1).cpu() for x in (logits, ids, weights))
    for row, its_ids, its_weights in zip(*rows, strict=True):
        right_ids, right = choice_for(row, top_k, bias=bias.cpu() if has_bias else None, **rule)
        assert its_ids.tolist() == right_ids
        torch.testing.assert_close(its_weights.double(), right, rtol=1e-5, atol=0)


@pytest.mark.parametrize("rule", [{}, DEEPSEEK])
def test_odd_logits_still_give_different_experts(guards, rule):
    values = torch.tensor([0, -0.0, torch.inf, -torch.inf, torch.nan, -torch.nan])
    logits = guards.holding(values[:, None].repeat(1, 64))
    logits[1, 3] = 0
    assert tilewise.route(logits, 8, **rule)[0].tolist() == [list(range(8))] * 6


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_other_types_of_weights_and_layouts(guards, dtype):
    logits, bias = guards.holding(torch.randn(32, 5)).T, guards.holding(torch.randn(32).to(dtype))
    ids, weights = tilewise.route(logits, 4, bias=bias, dtype=dtype)
    plain_ids, plain = tilewise.route(logits.contiguous(), 4, bias=bias.float())
    assert torch.equal(ids, plain_ids)
    assert torch.equal(weights, plain.to(dtype))
    assert tilewise.route(logits[:0], 4)[0].shape == (0, 4)


def test_the_weights_have_a_gradient():
    logits = torch.randn(3, 16, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda x: tilewise.route(x, 3, dtype=torch.float64, **DEEPSEEK)[1], logits
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top_k": 9}, "top_k is 9; expected 1 to 8"),
        ({"top_k": 3, "groups": 4, "top_groups": 1}, "top_k is 3; expected 1 to 2"),
        ({"top_k": 1, "groups": 3}, "8 experts don't make 3 equal groups"),
        ({"top_k": 1, "scoring": "tanh"}, "scoring is 'tanh'"),
        ({"top_k": 1, "bias": torch.zeros(7)}, r"bias has the shape \[7\]"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(tilewise.InputError, match=f"tilewise.route: {message}"):
        tilewise.route(torch.zeros(2, 8), **options)
