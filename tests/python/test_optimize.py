"""`optimize` on tiny models of transformers. FP32 checks the rewriting, and BF16 the kernels."""

import copy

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
    is_merged,
    logits_of,
    new_cache,
    optimized,
    prompts,
)

from tilewise._torch.models import caches, parts, projecting
from tilewise._torch.models import decoder as rewrites

pytestmark = pytest.mark.usefixtures("no_readying")

CACHES = ("dynamic", "static")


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


@pytest.mark.parametrize(
    ("tokens", "options", "has_mask"),
    [
        (WINDOW - 1, {}, False),
        (WINDOW + 1, {}, True),
        (4, {"attention_mask": prompts()["attention_mask"]}, True),
        (4, {"position_ids": torch.tensor([[0, 1, 0, 1]]), "use_cache": False}, True),
    ],
    ids=["lone", "past the window", "padded", "packed"],
)
@torch.no_grad()
def test_a_compiled_prompt_has_a_mask_only_if_it_needs_one(tokens, options, has_mask):
    stock, ids, graphs = decoder("mistral", num_hidden_layers=1), prompts(tokens)["input_ids"], []
    torch.compiler.reset()
    step = torch.compile(optimized(stock), backend=lambda g, _: graphs.append(g) or g)
    assert_same(step(ids, **options).logits, stock(ids, **options).logits)
    [graph] = graphs
    assert ("attn_mask = None" not in graph.code) == has_mask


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
