"""What a model can still do after `optimize`: be saved, copied, trained, hooked and wrapped."""

import copy
import pickle

import pytest

import tilewise

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from decoders import (
    assert_same,
    decoder,
    error,
    generated,
    is_merged,
    logits_of,
    optimized,
    prompts,
)
from torch import nn

pytestmark = pytest.mark.usefixtures("no_readying")


def test_weights_are_merged_without_a_second_copy_and_saved_by_their_names(tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    stock = decoder("qwen2")
    model = copy.deepcopy(stock)
    parameters = list(model.parameters())
    tilewise.optimize(model)
    assert is_merged(model)
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    assert all(x.untyped_storage().nbytes() == x.nbytes for x in parameters)
    torch.testing.assert_close(model.state_dict(), stock.state_dict(), rtol=0, atol=0)

    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    torch.testing.assert_close(loaded.state_dict(), stock.state_dict(), rtol=0, atol=0)
    safetensors.save_model(model, tmp_path / "plain")
    assert safetensors.load_file(tmp_path / "plain").keys() == stock.state_dict().keys()


@pytest.mark.parametrize("assign", [False, True])
def test_loaded_weights_are_used(emulated, assign):
    stock = decoder("qwen2", torch.bfloat16)
    model = optimized(stock)
    for parameter in stock.parameters():
        parameter.data = parameter.data.flip(0)
    model.load_state_dict(copy.deepcopy(stock.state_dict()), assign=assign)
    assert is_merged(model) != assign
    assert error(logits_of(model), logits_of(stock).float()) < 0.03


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.double().float(),
        copy.deepcopy,
        lambda model: pickle.loads(pickle.dumps(model)),
    ],
    ids=["to", "deepcopy", "pickle"],
)
def test_moved_and_copied_models_stay_merged(change, fused_writes):
    stock = decoder()
    model = change(optimized(stock))
    assert is_merged(model)
    fused_writes.clear()
    assert_same(*[generated(x, prompts(), 2) for x in (model, stock)])
    assert fused_writes == [True] * 2


def test_a_model_in_shared_memory_stays_there():
    model = optimized(decoder()).share_memory()
    assert all(parameter.is_shared() for parameter in model.parameters())


@pytest.mark.parametrize("checkpoints", [False, True])
def test_trains_as_the_stock_model(checkpoints):
    stock, inputs = decoder("qwen3", attention_dropout=0.5).train(), prompts(padded=False)
    model = copy.deepcopy(stock)
    assert "until you call eval()" in str(tilewise.optimize(model))
    for each in (model, stock):
        if checkpoints:
            each.gradient_checkpointing_enable()
        torch.manual_seed(2)
        each(**inputs, labels=inputs["input_ids"], use_cache=False).loss.backward()
        torch.optim.SGD(each.parameters(), lr=0.1).step()
    assert_same(model.state_dict(), stock.state_dict())
    assert_same(*[(torch.manual_seed(3), logits_of(x))[1] for x in (model, stock)])
    assert_same(logits_of(model.eval()), logits_of(stock.eval()))


def test_a_frozen_model_passes_gradients_to_its_inputs_and_cache():
    stock, gradients = decoder().requires_grad_(False), []
    for model in (optimized(stock), stock):
        torch.manual_seed(0)
        x, prefix = torch.randn(1, 2, 64, requires_grad=True), torch.randn(1, 2, 3, 64)
        cache = transformers.DynamicCache([(prefix.requires_grad_(), prefix)] * 2)
        model(inputs_embeds=x).logits.sum().backward()
        model(torch.tensor([[1]]), past_key_values=cache).logits.sum().backward()
        gradients.append((x.grad, prefix.grad))
    assert_same(*gradients)


def test_tangents_and_autocast_go_through_a_module_s_own_code(emulated):
    stock, x = decoder(dtype=torch.bfloat16).model.layers[0].mlp, torch.randn(3, 64)
    mlp = optimized(stock)
    with torch.no_grad():
        tangents = [torch.func.jvp(f, (x.bfloat16(),), (x.bfloat16(),))[1] for f in (mlp, stock)]
        with torch.autocast("cpu", torch.float16):
            cast = [f(x.bfloat16()) for f in (mlp, stock)]
    assert error(tangents[0], tangents[1].float()) < 0.02
    assert cast[0].dtype == torch.float16
    assert error(cast[0], cast[1].float()) < 0.02


def test_hidden_states_and_attention_weights_are_still_given():
    stock = decoder()
    results = []
    for model in (optimized(stock), stock):
        with torch.no_grad():
            states = model(**prompts(), output_hidden_states=True).hidden_states
            model.set_attn_implementation("eager")
            results.append((states, model(**prompts(), output_attentions=True).attentions))
    assert_same(*results)
    assert len(results[0][1]) == 2


class Adapted(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base = base
        self.adapter = nn.Parameter(torch.full_like(base.weight, 0.01))

    def forward(self, x):
        return self.base(x) + x @ self.adapter.T


def adapt(layer):
    layer.self_attn.v_proj = Adapted(layer.self_attn.v_proj)


def hook(layer):
    layer.mlp.up_proj.register_forward_hook(lambda module, x, y: 2 * y)


def replace_forward(layer):
    layer.input_layernorm.forward = lambda x: x


def unregister(layer):
    weight = layer.mlp.down_proj._parameters.pop("weight")
    layer.mlp.down_proj.weight = 2 * weight.detach()


def parametrize(layer):
    nn.utils.parametrize.register_parametrization(layer.input_layernorm, "weight", nn.Tanh())


@pytest.mark.parametrize(
    ("change", "part", "reason"),
    [
        (adapt, ".self_attn", "v_proj isn't a plain linear layer"),
        (hook, ".mlp", "up_proj has a hook"),
        (replace_forward, ".input_layernorm", "its forward is replaced"),
        (unregister, ".mlp", "down_proj: its weights aren't parameters"),
        (parametrize, "", "input_layernorm isn't a plain RMSNorm"),
    ],
)
def test_wrapped_and_hooked_layers_are_left_whenever_that_happens(change, part, reason):
    stock = decoder()
    earlier, later = copy.deepcopy(stock), optimized(stock)
    for model in (stock, earlier, later):
        change(model.model.layers[0])
    report = tilewise.optimize(earlier)
    assert reason in report.left[f"model.layers.0{part}"]
    assert "model.layers.0" not in report.fused
    assert "model.layers.1" in report.fused
    for model in (earlier, later):
        assert_same(logits_of(model), logits_of(stock))
