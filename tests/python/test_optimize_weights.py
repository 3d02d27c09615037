"""`optimize(model, weights=...)`, against a stock model that has the rounded weights."""

import copy
import os
import pickle
import weakref
from pathlib import Path
from unittest import mock

import pytest

import tilewise

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from decoders import EXPERTS, decoded, decoder, error, hints_given, new_cache, prompts, unpacked

from tilewise._torch.models import parts, quantizing, readying

pytestmark = pytest.mark.usefixtures("no_readying")

FORMATS = {
    "int4": {"group_size": 32},
    "int4 zeros": {"group_size": 64, "zero_points": True},
    "int4 fp8": {"group_size": 64, "activations": "fp8"},
    "int8": {"group_size": None},
    "mxfp4": {},
    "nvfp4": {},
    "fp8": {"group_size": None},
    "fp8 fp8": {"group_size": None, "activations": "fp8"},
    "fp8 blocks": {"group_size": 32, "activations": "fp8"},
}
BIASED = {"attention_bias": True, "num_hidden_layers": 1}


def quantized(family="qwen2", name="int4", device="cpu", sizes=None, **options):
    """The model, its report, and the stock model that it stands for."""
    with torch.device("cpu"):
        stock = decoder(family, torch.bfloat16, device, **EXPERTS.get(family, {}) | (sizes or {}))
    model = copy.deepcopy(stock)
    report = tilewise.optimize(model, weights=name.split()[0], **FORMATS[name] | options)
    return model, report, unpacked(model, stock)


def logits(model, step=None, cache="dynamic"):
    with torch.device("cpu"):
        ids = prompts(5, False, model.device)["input_ids"]
    return decoded(model, ids, new_cache(model, cache), step=step).float()


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_keeps_all_fusions(device, name, request):
    model, report, exact = quantized("qwen2", name, device, {"num_hidden_layers": 1})
    assert list(report.fused.values()).count("decoder layer") == 1
    assert len(report.quantized) == 7
    assert error(logits(model), logits(exact)) < (0.12 if "activations" in FORMATS[name] else 0.03)
    if device == "cpu":
        steps = [(run.n, run.epilogue) for run in request.getfixturevalue("emulated")]
        assert steps[-5:-1] == [(512, "bias"), (64, "residual"), (256, "swiglu"), (64, "residual")]


@pytest.mark.parametrize("family", ["gemma3_text", "phi3", *EXPERTS])
def test_other_families(device, family):
    model, report, exact = quantized(family, "int4", device, {"num_hidden_layers": 1})
    assert {name for name, why in report.left.items() if "unquantised" in why} == {"lm_head"}
    assert any("experts" in name for name in report.quantized) == (family in EXPERTS)
    assert error(logits(model), logits(exact)) < 0.04


@pytest.mark.parametrize("family", ["llama", "gemma3_text"])
def test_norms_cast_to_fp8_for_the_layers_that_take_it(emulated, monkeypatch, family):
    model, _, exact = quantized(family, "fp8 blocks", sizes={"num_hidden_layers": 1})
    monkeypatch.setattr(parts, "rms_norm", norm := mock.Mock(wraps=tilewise.rms_norm))
    assert error(logits(model), logits(exact)) < 0.12
    assert sum("quantize" in call.kwargs for call in norm.call_args_list) == 3 * 2


def test_each_weight_is_freed_before_the_next_is_quantised(monkeypatch):
    model, seen = decoder(dtype=torch.bfloat16), []

    def spy(weight, *arguments, **options):
        assert not any(each() for each in seen[1:])
        seen.append(weakref.ref(weight.untyped_storage()))
        return tilewise.quantize(weight, *arguments, **options)

    monkeypatch.setattr(quantizing, "quantize", spy)
    tilewise.optimize(model, weights="int4", group_size=32)
    assert len(seen) == 1 + 2 * 7
    assert all(x.untyped_storage().nbytes() == x.nbytes for x in model.buffers())


def test_the_report_says_what_was_quantised_and_why_not_the_rest():
    _, report, _ = quantized("llama", "int4", group_size=128, exclude=["*.1.mlp"])
    lines = str(report).splitlines()
    assert lines[0] == "Reached 96.2% of 160,064 weights."
    assert lines[2] == "Quantised: 3 × int4 in groups of 128."
    assert report.left["lm_head"] == "unquantised, as it is the head"
    assert report.left["model.layers.1.mlp.down_proj"] == "unquantised, as it is excluded"
    assert "k is 64" in report.left["model.layers.0.self_attn.q_proj"]


def test_layers_of_mixed_formats_run_apart(emulated):
    model, report, exact = quantized(exclude=["*.k_proj", "*.0.mlp.up_proj"])
    assert list(report.fused.values()).count("decoder layer") == 2
    assert error(logits(model), logits(exact)) < 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "int3"}, "the format is 'int3'"),
        ({"weights": "int4", "group_size": 48}, "group size is 48"),
        ({"weights": "mxfp4", "zero_points": True}, "no zero points"),
        ({"weights": "int4", "exclude": ["q_proj"]}, "no module's name matches 'q_proj'"),
        ({"group_size": 32}, "group_size is given, but weights isn't"),
        ({"weights": "int4"}, "the model is torch.float32"),
    ],
)
def test_bad_arguments_change_nothing(options, message):
    model = decoder(num_hidden_layers=1)
    with pytest.raises(tilewise.InputError, match=message):
        tilewise.optimize(model, **options)
    assert type(model.lm_head) is torch.nn.Linear


@pytest.mark.parametrize(
    "change",
    [
        copy.deepcopy,
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: model.half(),
        lambda model: model.float().bfloat16(),
    ],
    ids=["deepcopy", "pickle", "half", "float and back"],
)
def test_copied_and_converted_models_stay_merged(emulated, change):
    model, _, exact = quantized(name="nvfp4", sizes={"num_hidden_layers": 1})
    assert error(logits(change(model)), logits(exact)) < 0.03
    assert len(emulated) == 3 * 5


@pytest.mark.parametrize("assign", [False, True])
def test_a_state_dict_loads_into_a_model_that_is_quantised_alike(emulated, assign):
    model, _, exact = quantized()
    other = decoder("qwen2", torch.bfloat16, initializer_range=0.01)
    tilewise.optimize(other, weights="int4", group_size=32)
    other.load_state_dict(copy.deepcopy(model.state_dict()), assign=assign)
    assert error(logits(other), logits(exact)) < 0.03
    with pytest.raises(tilewise.InputError, match=r"q_proj\.codes aren't those of 256 × 64, mxfp4"):
        quantized(name="mxfp4")[0].load_state_dict(model.state_dict(), assign=assign)


@pytest.mark.parametrize(
    ("family", "name"), [("qwen3", "int4 zeros"), ("qwen2", "fp8 blocks"), ("gpt_oss", "mxfp4")]
)
def test_saves_and_loads(device, tmp_path, family, name):
    model, _, _ = quantized(family, name, device, {"num_hidden_layers": 1}, quantize_head=True)
    model.save_pretrained(tmp_path, max_shard_size="40KB")
    with torch.device("cpu"):
        loaded, found = tilewise.from_pretrained(
            tmp_path, device_map=device, output_loading_info=True
        )
    assert not any(found.values())
    assert "lm_head" in tilewise.optimize(loaded).quantized
    for key, tensor in model.state_dict().items():
        assert torch.equal(loaded.state_dict()[key].view(torch.uint8), tensor.view(torch.uint8))
    loaded.model.rotary_emb = model.model.rotary_emb  # `to` has rounded this one's frequencies.
    assert torch.equal(logits(loaded), logits(model))


def test_compiles_without_a_break(emulated, monkeypatch):
    model, graphs, hints = (
        quantized("qwen3", "int4 fp8", sizes=BIASED)[0],
        [],
        hints_given(monkeypatch),
    )
    step = torch.compile(model, fullgraph=True, backend=lambda g, _: graphs.append(g) or g)
    expected = logits(model, cache="static")
    assert error(logits(model, step, "static"), expected) < 0.01
    assert hints[:12] == hints[12:] and all(hints[4:12])
    [graph] = graphs
    # Or a CUDA graph would copy them for each replay.
    inputs = [x.meta for x in graph.graph.find_nodes(op="placeholder")]
    packed = [x for x in inputs if getattr(x["example_value"], "dtype", None) == torch.uint8]
    assert packed and all(x["tensor_dict"].get("_dynamo_static_input_type") for x in packed)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["int4", "fp8 fp8"])
def test_generates_in_a_cuda_graph(name):
    torch.compiler.reset()
    model = quantized("qwen3", name, "cuda", BIASED)[0]
    skips = torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    step = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    assert error(logits(model, step, "static"), logits(model)) < 0.03
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == skips


@pytest.mark.gpu
def test_no_gemm_is_compiled_once_it_is_readied():
    model = quantized("llama", "mxfp4", "cuda", {"num_hidden_layers": 1})[0]
    readying.ready_kernels(model)
    cache = Path(os.environ["TILEWISE_CACHE_DIR"])
    with torch.no_grad():
        model(**prompts(1, False, "cuda"), use_cache=False)  # The norm may not be built in.
        compiled = set(cache.rglob("nvrtc-*"))
        for tokens in (4, 30, 700):
            model(**prompts(tokens, False, "cuda"), use_cache=False)
    assert set(cache.rglob("nvrtc-*")) == compiled


def test_gradients_reach_what_is_not_quantised(emulated):
    model, _, exact = quantized(sizes={"num_hidden_layers": 1})
    for each in (model, exact):
        each(**prompts(), labels=prompts()["input_ids"]).loss.backward()
    ours, theirs = (each.model.embed_tokens.weight.grad for each in (model, exact))
    assert error(ours, theirs.float()) < 0.05


@pytest.mark.parametrize("family", ["qwen2", "gemma3_text"])
def test_readies_every_form_that_a_call_needs(emulated, monkeypatch, family):
    model, forms = quantized(family, exclude=["*.0.mlp"])[0], set()
    monkeypatch.setattr(readying, "_ready", lambda form, _: forms.add(form))
    readying.ready_kernels(model)
    logits(model)
    ran = {run.epilogue for run in emulated}
    names = [["bias"] * x.has_bias + [x.activation] + ["residual"] * x.has_residual for x in forms]
    assert ran == {"_".join(filter(None, x)) or "none" for x in names}
    # A layer's four GEMMs, the first MLP's two, and the head.
    assert len(forms) == 7
