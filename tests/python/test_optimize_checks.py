"""Which modules `optimize` takes, and what it reports of the rest."""

import copy

import pytest

import tilewise

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from decoders import (
    assert_same,
    decoder,
    error,
    generated,
    logits_of,
    prompts,
)

pytestmark = pytest.mark.usefixtures("no_readying")


def counting(own, self, x):
    self.calls = getattr(self, "calls", 0) + 1
    return own(self, x)


def last_4096(own, self, hidden_states, **options):
    return own(self, hidden_states[:, -4096:], **options)


def unrotated(own, self, hidden_states, position_embeddings, **options):
    cos, sin = position_embeddings
    return own(self, hidden_states, (cos, -sin), **options)


OTHER = "computes something other"


@pytest.mark.parametrize(
    ("name", "forward", "reason"),
    [
        ("input_layernorm", lambda own, self, x: own(self, x - x.mean(-1, True)), OTHER),
        ("input_layernorm", lambda own, self, x: own(self, 0.99 * x), OTHER),
        ("mlp", lambda own, self, x: own(self, x).clamp(-1e30, 1e30), "calls clamp"),
        ("mlp", lambda own, self, x: 1e4 * torch.tanh(own(self, x) / 1e4), OTHER),
        ("mlp", lambda own, self, x: own(self, x.bfloat16().float()), OTHER),
        ("mlp", counting, "changes its attributes"),
        ("self_attn", unrotated, OTHER),
        ("self_attn", last_4096, "cuts long inputs short"),
        ("", lambda own, self, x, **options: 1.001 * own(self, x, **options), OTHER),
        ("", lambda own, self, x, **options: (own(self, x, **options),), OTHER),
    ],
)
def test_look_alikes_are_refused(name, forward, reason):
    layer = decoder(num_hidden_layers=1).model.layers[0]
    module = layer.get_submodule(name)
    own = type(module)
    members = {"forward": lambda *args, **kwargs: forward(own.forward, *args, **kwargs)}
    module.__class__ = type(own.__name__, (own,), members)
    report = tilewise.optimize(layer)
    assert reason in report.left[name]
    assert not {name, ""} & report.fused.keys()


@pytest.mark.parametrize(
    ("family", "changes", "kinds"),
    [
        ("phi3", {}, {"decoder layer", "rotary attention", "gated MLP", "RMSNorm"}),
        ("granite", {"residual_multiplier": 0.5}, {"rotary attention", "gated MLP", "RMSNorm"}),
        ("olmo", {"clip_qkv": 100.0}, {"gated MLP"}),
        ("olmo2", {}, {"gated MLP", "RMSNorm"}),
        ("llama", {"hidden_act": "relu2"}, {"rotary attention", "RMSNorm"}),
        ("gpt2", {}, {"linear layer"}),
    ],
)
def test_other_models_get_what_is_safe(emulated, family, changes, kinds):
    stock = decoder(family, num_hidden_layers=1, **changes)
    model = copy.deepcopy(stock)
    assert set(tilewise.optimize(model).fused.values()) - {"rotary embedding"} == kinds
    assert_same(*[generated(x, prompts(), 2) for x in (model, stock)])
    assert error(logits_of(model.bfloat16()), logits_of(stock)) < 0.03
    assert len(emulated) >= 5


def test_the_report_gives_the_share_and_the_reasons():
    model = decoder()
    model.set_attn_implementation("eager")
    state = torch.get_rng_state()
    report = tilewise.optimize(model)
    assert torch.equal(torch.get_rng_state(), state)
    assert report.weights - report.reached == 96 * 64
    assert str(report).splitlines() == [
        "Reached 96.2% of 160,064 weights.",
        "Fused: 2 × gated MLP, 5 × RMSNorm, 1 × rotary embedding.",
        "Left model.embed_tokens: an embedding is only looked up.",
        "Left 2 × model.layers.*: self_attn isn't a plain rotary attention.",
        "Left 2 × model.layers.*.self_attn: its attention implementation is 'eager', not 'sdpa'.",
        "The kernels need bfloat16 or float16 on a Hopper GPU. Elsewhere PyTorch's run.",
    ]
    with pytest.raises(TypeError, match=r"expected a torch\.nn\.Module, not str"):
        tilewise.optimize("llama")
