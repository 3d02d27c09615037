"""`generate` replays an optimised model's step. Without a GPU, a stand-in plays the graph."""

import copy
import gc
import pickle
import types
import weakref

import pytest

import tilewise

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from decoders import EXPERTS, FAMILIES, WINDOW, decoder, generated, new_cache, optimized, prompts

from tilewise._torch.models import caches, capturing, generating

pytestmark = pytest.mark.usefixtures("no_readying")


@pytest.fixture
def seen(device, monkeypatch):
    """Counts the captures, and the steps that are left to transformers' compiled call."""
    counts = types.SimpleNamespace(captures=0, compiled=0)
    capture = capturing.capture if device == "cuda" else pretend_to_capture

    def counting(*arguments):
        counts.captures += 1
        return capture(*arguments)

    def step_of(model, config):
        def step(**inputs):
            counts.compiled += 1
            return model(**inputs)

        return step

    monkeypatch.setattr(capturing, "capture", counting)
    monkeypatch.setattr(transformers.PreTrainedModel, "get_compiled_call", step_of)
    monkeypatch.setattr(
        transformers.GenerationMixin,
        "_valid_auto_compile_criteria",
        lambda model, _, config: not config.disable_compile,
    )
    return counts


def pretend_to_capture(function, inputs, peer):
    """As a graph does, it keeps the counts that the host had, and changes none."""
    cache = function.args[0]["past_key_values"]
    windows = caches._static_windows(cache)
    counts = [layer.cumulative_length_int for layer in windows]

    def replay(inputs):
        with caches.restoring_counts(cache):
            for layer, count in zip(windows, counts, strict=True):
                layer.cumulative_length_int = count
            return function(inputs)

    return types.SimpleNamespace(replay=replay)


def model_on(device, family="llama", **changes):
    with torch.device("cpu"):
        return optimized(decoder(family, torch.bfloat16, device, **changes))


def generates_as_uncompiled(model, cache=None, tokens=4, **options):
    with torch.device("cpu"):
        inputs = prompts(WINDOW - 3, device=model.device)
    cache, results = cache or new_cache(model, "static"), []
    for is_off in (False, True):
        if cache.is_initialized:
            cache.reset()
        extra = {"past_key_values": cache, "disable_compile": is_off}
        results.append(generated(model, inputs, tokens, **extra, **options))
    return all(map(torch.equal, *results))


@pytest.mark.parametrize("family", [*FAMILIES, "qwen3_moe"])
def test_replays_give_the_same_bits_past_the_window(device, seen, family):
    model = model_on(device, family, **EXPERTS.get(family, {}))
    assert generates_as_uncompiled(model, tokens=8)
    has_window = "sliding_window" in FAMILIES.get(family, {})
    assert (seen.captures, seen.compiled) == (1 + has_window, 0)


def test_a_graph_serves_until_the_model_or_the_cache_changes(device, seen):
    model = model_on(device, num_hidden_layers=1)
    layer, cache = model.model.layers[0], new_cache(model, "static")
    down = layer.mlp.down_proj
    for change, captures in (
        (lambda: None, 1),
        (lambda: down.weight.data.neg_(), 1),
        (lambda: setattr(down, "weight", torch.nn.Parameter(2 * down.weight)), 2),
        (lambda: setattr(layer.self_attn, "scaling", 1.0), 3),
        (lambda: setattr(cache.layers[0], "keys", cache.layers[0].keys.clone()), 4),
    ):
        change()
        assert generates_as_uncompiled(model, cache)
        assert (seen.captures, seen.compiled) == (captures, 0)


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_a_token_s_mask_is_that_of_transformers(device, family, monkeypatch):
    model, own = model_on(device, family), transformers.masking_utils.create_masks_for_generate
    cache, padding = new_cache(model, "static"), torch.randint(3, (2, 6))
    for index in range(2):
        cache.update(*torch.zeros(2, 2, 1, 4, 2), index)
    given = {"config": model.config, "attention_mask": padding, "past_key_values": cache}
    for tokens in (2, 1):
        given["inputs_embeds"] = torch.empty(2, tokens, 0)
        expected = own(**given)
        if tokens == 1:
            monkeypatch.delattr(transformers.masking_utils, "create_masks_for_generate")
        torch.testing.assert_close(model.create_masks_for_generate(**given), expected)


def subclass(model):
    own = type(model.model)
    members = {"forward": lambda self, **inputs: own.forward(self, **inputs)}
    model.model.__class__ = type(own.__name__, (own,), members)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.lm_head.register_forward_hook(lambda *_: None) and None,
        lambda model: setattr(model, "forward", model.forward),
        lambda model: model.set_attn_implementation("eager"),
        lambda model: model.train() and None,
        subclass,
        lambda model: {"output_hidden_states": True},
        lambda model: {"compile_config": transformers.CompileConfig()},
    ],
    ids=["hook", "forward", "eager", "training", "subclass", "states", "config"],
)
def test_all_else_is_compiled_as_before(device, seen, change):
    model = model_on(device, num_hidden_layers=1)
    assert generates_as_uncompiled(model, **change(model) or {})
    assert (seen.captures, seen.compiled) == (0, 3)


def test_a_step_that_can_t_be_captured_is_compiled(device, seen, monkeypatch):
    def fail(self, kwargs, inputs):
        kwargs["past_key_values"].layers[0].cumulative_length_int += 1
        raise torch.OutOfMemoryError("no room")

    monkeypatch.setattr(generating._Steps, "_logits", fail)
    monkeypatch.setattr(capturing.Graphs, "replay", lambda *_: None)
    with pytest.warns(UserWarning, match="can't be captured .no room"):
        assert generates_as_uncompiled(model_on(device, "mistral", num_hidden_layers=1), tokens=6)
    assert seen.compiled == 4


@pytest.mark.gpu
@pytest.mark.parametrize("rounding", [{}, {"weights": "int4", "group_size": 64}], ids=str)
def test_samples_with_new_caches_in_any_mode(rounding):
    model, inputs = decoder("qwen3", torch.bfloat16, "cuda"), prompts(device="cuda")
    tilewise.optimize(model, **rounding)
    options = {"cache_implementation": "static", "do_sample": True, "max_new_tokens": 8}
    for mode in (torch.inference_mode, torch.no_grad) * 3:
        results = []
        for is_off in (False, True):
            torch.manual_seed(0)
            with mode():
                results.append(model.generate(**inputs, **options, disable_compile=is_off))
        assert torch.equal(*results)
    assert model.get_compiled_call._graphs._graphs
    assert not hasattr(model, "_compiled_call")


def test_a_copy_replays_its_own_steps_and_no_cycle_keeps_a_model():
    model = optimized(decoder(num_hidden_layers=1))
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin.get_compiled_call._model() is twin
    gc.collect()
    gone = weakref.ref(model)
    del model
    assert gone() is None
