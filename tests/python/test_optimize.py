"""`optimize` on tiny models of transformers. FP32 checks the rewriting, and BF16 the kernels."""

import copy
import pickle

import pytest

import tilewise

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from decoders import (
    EXPERTS,
    FAMILIES,
    WINDOW,
    assert_same,
    decoded,
    decoder,
    error,
    generated,
    hints_given,
    new_cache,
    optimized,
    prompts,
)
from torch import nn

from tilewise._torch.models import caches, parts, projecting
from tilewise._torch.models import decoder as rewrites
from tilewise._torch.models.merging import merged

pytestmark = pytest.mark.usefixtures("no_readying")

CACHES = ("dynamic", "static")


@pytest.fixture
def fused_writes(monkeypatch):
    """For each call of `decode_attention`, whether it wrote the cache too."""
    calls = []

    def spy(*args, **kwargs):
        calls.append("k" in kwargs)
        return tilewise.decode_attention(*args, **kwargs)

    monkeypatch.setattr(rewrites, "decode_attention", spy)
    return calls


def is_merged(model):
    return all(
        merged([getattr(part, f"{name}_proj").weight for name in names]) is not None
        for layer in model.model.layers
        for part, names in ((layer.self_attn, "qkv"), (layer.mlp, ("gate", "up")))
    )


@torch.no_grad()
def logits_of(model, **options):
    return model(**prompts(padded=False), **options).logits


@pytest.mark.parametrize("family", FAMILIES)
def test_generates_the_same_with_either_cache_past_the_window(family, fused_writes):
    stock = decoder(family)
    model = copy.deepcopy(stock)
    report = tilewise.optimize(model)
    assert list(report.fused.values()).count("decoder layer") == 2
    assert set(report.left) <= {"model.embed_tokens"}
    for cache, inputs in (
        ("dynamic", prompts()),
        ("static", prompts()),
        ("dynamic", prompts(WINDOW + 2, padded=False)),
        ("static", prompts(WINDOW + 2, padded=False)),
    ):
        fused_writes.clear()
        results = [generated(x, inputs, 5, cache_implementation=cache) for x in (model, stock)]
        assert_same(*results)
        assert fused_writes == [True] * 2 * 4


@pytest.mark.parametrize(
    "options",
    [
        {"num_beams": 3},
        {"num_beams": 2, "cache_implementation": "static"},
        {"use_cache": False},
        {"prompt_lookup_num_tokens": 2},
    ],
    ids=str,
)
def test_other_ways_to_generate(options):
    stock, inputs = decoder("qwen2"), prompts()
    if "prompt_lookup_num_tokens" in options:
        inputs = {"input_ids": torch.tensor([[5, 6, 7, 5, 6]])}
    assert_same(*[generated(x, inputs, 5, **options) for x in (optimized(stock), stock)])


@pytest.mark.parametrize("family", ["qwen3_moe", "mixtral"])
def test_a_layer_is_fused_around_its_experts(family):
    stock = decoder(family, **EXPERTS[family])
    model = copy.deepcopy(stock)
    assert list(tilewise.optimize(model).fused.values()).count("decoder layer") == 2
    assert_same(
        *[generated(x, prompts(), 3, cache_implementation="static") for x in (model, stock)]
    )


def test_a_mask_that_is_not_causal_or_not_boolean_is_obeyed():
    stock, ids = decoder(), prompts(5, padded=False)["input_ids"]
    results = []
    for model in (optimized(stock), stock):
        cache, everything = new_cache(model, "dynamic"), torch.ones(2, 1, 4, 4, dtype=torch.bool)
        soft = -torch.arange(5.0).expand(2, 1, 1, 5)
        with torch.no_grad():
            first = model(ids[:, :4], attention_mask=everything, past_key_values=cache).logits
            second = model(ids[:, 4:], attention_mask=soft, past_key_values=cache).logits
        results.append((first, second))
    assert_same(*results)


def test_a_growing_cache_is_seldom_copied_and_its_copies_stay_apart(monkeypatch):
    monkeypatch.setattr(caches, "_HEADROOM", 2)
    stock, ids = decoder("qwen2"), prompts(14, padded=False)["input_ids"]
    model = optimized(stock)
    assert_same(*[decoded(x, ids, new_cache(x, "dynamic")) for x in (model, stock)])

    cache = new_cache(model, "dynamic")
    decoded(model, ids[:, :4], cache)
    fork, address = copy.copy(cache), cache.layers[1].keys.data_ptr()
    fork.layers = [copy.copy(layer) for layer in cache.layers]
    with torch.no_grad():
        model(ids[:, 4:5], past_key_values=cache)
        keys = cache.layers[1].keys
        before = keys.clone()
        assert keys.data_ptr() == address
        model(ids[:, 5:6], past_key_values=fork)
        cache.crop(-1)
        model(ids[:, 6:7], past_key_values=cache)
    assert torch.equal(keys, before)


def test_a_cache_whose_insides_differ_updates_itself(monkeypatch, fused_writes):
    update = transformers.DynamicLayer.update

    def halving(self, keys, values, *args, **kwargs):
        return update(self, keys / 2, values, *args, **kwargs)

    monkeypatch.setattr(transformers.DynamicLayer, "update", halving)
    stock = decoder("qwen3")
    model = copy.deepcopy(stock)
    assert "caches write unfused: DynamicLayer." in str(tilewise.optimize(model))
    fused_writes.clear()
    assert_same(*[generated(x, prompts(), 3) for x in (model, stock)])
    assert fused_writes == [False] * 2 * 2


def test_a_decode_step_has_four_gemms_a_layer(emulated):
    model = optimized(decoder("qwen2", torch.bfloat16))
    decoded(model, prompts()["input_ids"], new_cache(model, "static"))
    of_layer = [(512, "bias"), (64, "residual"), (256, "swiglu"), (64, "residual")]
    assert [(run.n, run.epilogue) for run in emulated[9:]] == [*of_layer * 2, (96, "none")]
    assert [run.constant_b for run in emulated[9:]] == [True] * 8 + [False]

    emulated.clear()
    tilewise.optimize(model, constant_weights=False)
    logits_of(model)
    assert [run.constant_b for run in emulated] == [False] * 9


def test_gemma_s_gate_is_fused_too(emulated):
    logits_of(optimized(decoder("gemma3_text", torch.bfloat16, num_hidden_layers=1)))
    assert [run.epilogue for run in emulated] == ["none", "none", "geglu", "none", "none"]


def test_the_next_norm_adds_gemma_s_last_residual_unless_the_sum_changes(monkeypatch):
    stock, sums = decoder("gemma3_text"), []
    model = optimized(stock)

    def spy(*args, residual, **kwargs):
        sums.append(residual is not None)
        return tilewise.rms_norm(*args, residual=residual, **kwargs)

    monkeypatch.setattr(parts, "rms_norm", spy)
    logits_of(model)
    assert (sum(sums), len(sums)) == (3, 2 * 6 + 1)
    for each in (model, stock):
        each.model.layers[0].register_forward_hook(lambda module, x, y: y.add_(1))
    assert_same(logits_of(model), logits_of(stock))


def test_only_a_decoding_step_s_gemms_read_ahead(emulated, monkeypatch):
    monkeypatch.setattr(projecting, "READ_AHEAD_BYTES", 40_960)
    model, hints = copy.deepcopy(optimized(decoder(dtype=torch.bfloat16))), hints_given(monkeypatch)
    decoded(model, prompts()["input_ids"], new_cache(model, "static"))
    starts = [
        (part.weight.data_ptr(), size)
        for attention, mlp in ((layer.self_attn, layer.mlp) for layer in model.model.layers)
        for part, size in (
            (attention.q_proj, 40_960),
            (attention.o_proj, 32_768),
            (mlp.gate_proj, 32_768),
            (mlp.down_proj, 16_384),
        )
    ]
    head = model.lm_head.weight.data_ptr(), 12_288
    assert hints == [None] * 8 + [*starts[1:], head]
    assert emulated[-2].read_next == head


def test_a_static_cache_counts_its_token_after_the_last_layer(monkeypatch):
    model, counts = optimized(decoder()), []
    cache, attend = new_cache(model, "static"), rewrites.decode_attention

    def spy(*args, **kwargs):
        counts.append([int(layer.cumulative_length) for layer in cache.layers])
        return attend(*args, **kwargs)

    monkeypatch.setattr(rewrites, "decode_attention", spy)
    decoded(model, prompts(5)["input_ids"], cache)
    assert counts == [[3, 3], [3, 3], [4, 4], [4, 4]]
    assert [int(layer.cumulative_length) for layer in cache.layers] == [5, 5]


def shifted(own, self, **options):
    """Its positions start from 2 unless they are given."""
    if options.get("position_ids") is None:
        count = next(x for x in map(options.get, ("input_ids", "inputs_embeds")) if x is not None)
        past = options["past_key_values"].get_seq_length()
        options["position_ids"] = 2 + past + torch.arange(count.shape[1])[None]
    return own(self, **options)


@pytest.mark.parametrize("family", ["llama", "qwen3", "mistral", "shifted"])
def test_a_lone_token_s_position_and_mask_are_supplied_where_they_are_plain(family):
    stock, given = decoder(family.replace("shifted", "llama")), []
    if family == "shifted":
        own = type(stock.model)
        members = {"forward": lambda self, **options: shifted(own.forward, self, **options)}
        stock.model.__class__ = type(own.__name__, (own,), members)
    model, ids = optimized(stock), prompts(WINDOW + 2, padded=False)["input_ids"]
    model.model.register_forward_pre_hook(lambda _, __, x: given.append(x), with_kwargs=True)
    assert_same(*[decoded(x, ids, new_cache(x, "static")) for x in (model, stock)])
    assert (given[-1]["attention_mask"] is not None) == (family in ("llama", "qwen3"))


def test_an_interrupted_step_is_not_counted_later():
    model, ids = optimized(decoder()), prompts(5)["input_ids"]
    expected = decoded(model, ids, cache := new_cache(model, "static"))

    def interrupt(*_):
        raise KeyboardInterrupt

    with model.model.norm.register_forward_hook(interrupt), pytest.raises(KeyboardInterrupt):
        torch.no_grad()(model)(ids[:, :1], past_key_values=cache)
    cache.reset()
    assert_same(decoded(model, ids, cache), expected)


def test_a_layer_that_runs_twice_counts_both_tokens():
    stock, results = decoder(), []
    stock.model.layers[1].self_attn.layer_idx = 0
    for model in (optimized(stock), stock):
        cache = new_cache(model, "static")
        results.append((decoded(model, prompts(5)["input_ids"], cache), cache.layers[0].keys))
    assert_same(*results)


YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}


@pytest.mark.parametrize(
    ("rope", "is_fused"),
    [({}, True), (YARN, True), ({"rope_type": "dynamic", "factor": 2.0}, False)],
)
def test_the_rotary_embedding_gives_the_same_bits(device, rope, is_fused):
    with torch.device("cpu"):
        settings = {"rope_type": "default", "rope_theta": 1e4} | rope
        stock = decoder(
            dtype=torch.bfloat16, device=device, rope_parameters=settings
        ).model.rotary_emb
    rotary = copy.deepcopy(stock)
    assert bool(tilewise.optimize(rotary).fused) == is_fused
    x, positions = torch.ones(64, 1, 8, dtype=torch.bfloat16), torch.randint(1 << 17, (64, 1))
    torch.testing.assert_close(rotary(x, positions), stock(x, positions), rtol=0, atol=0)


def test_other_gpus_get_pytorch_s_gemms_in_fused_layers(emulated, monkeypatch):
    monkeypatch.setattr(projecting, "_hoppers", {None: False})
    stock = decoder(dtype=torch.bfloat16)
    assert error(logits_of(optimized(stock)), logits_of(stock).float()) < 0.03
    assert [run.n for run in emulated] == [96]


@pytest.mark.parametrize("family", FAMILIES)
def test_is_as_close_to_fp32_as_the_stock_model(device, family):
    with torch.device("cpu"):
        stock, ids = decoder(family, torch.bfloat16, device), prompts(9, False, device)["input_ids"]
    exact = decoded(copy.deepcopy(stock).float(), ids, new_cache(stock, "dynamic"))
    bound = 1.25 * error(decoded(stock, ids, new_cache(stock, "dynamic")), exact)
    model = optimized(stock)
    for kind in CACHES if device == "cuda" else CACHES[:1]:
        assert error(decoded(model, ids, new_cache(model, kind)), exact) < bound


def test_compiles_without_a_break(emulated):
    model = optimized(decoder("qwen3", torch.bfloat16, num_hidden_layers=1))
    ids, graphs = prompts(6, padded=False)["input_ids"], []
    step = torch.compile(model, fullgraph=True, backend=lambda g, _: graphs.append(g) or g)
    results = [decoded(model, ids, new_cache(model, "static"), step=x) for x in (step, model)]
    assert error(results[0], results[1].float()) < 0.01  # The last norm is left to the compiler.
    [graph] = graphs
    assert graph.code.count("tilewise.joined_linear(") == 4
    assert sum(run.epilogue == "swiglu" for run in emulated) == 8


@pytest.mark.gpu
@pytest.mark.parametrize("how", ["reduce-overhead", "captured"])
def test_runs_in_a_cuda_graph(how):
    model = optimized(decoder("qwen3", torch.bfloat16, "cuda"))
    ids, cache = prompts(9, False, "cuda")["input_ids"], new_cache(model, "static")
    expected = decoded(model, ids, cache).float()
    if how == "captured":
        token, graph = ids[:, :1].clone(), torch.cuda.CUDAGraph()
        with torch.no_grad(), torch.cuda.graph(graph):
            output = model(token, past_key_values=cache)

        def step(new, past_key_values):
            token.copy_(new)
            graph.replay()
            return output
    else:
        step = torch.compile(model, fullgraph=True, mode=how)
    cache.reset()
    skips = torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    assert error(decoded(model, ids, cache, step=step), expected) < 0.02
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == skips


@pytest.mark.gpu
@pytest.mark.parametrize("cache", CACHES)
def test_generates_from_a_padded_batch_on_a_gpu(cache):
    stock, inputs = decoder("qwen2", torch.float16, "cuda"), prompts(device="cuda")
    model = optimized(stock)
    assert is_merged(model)
    logits, ids = generated(model, inputs, cache_implementation=cache, disable_compile=True)
    mask = torch.ones_like(ids)
    mask[:, :4] = inputs["attention_mask"]
    with torch.no_grad():
        exact = stock.float()(ids, mask, (mask.cumsum(1) - 1).clamp(min=0)).logits
    assert error(logits.transpose(0, 1), exact[:, 3:-1]) < 0.01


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
