"""Quantised checkpoints of tiny models, from independent writers."""

import json
import shutil

import pytest

import tilewise

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import checkpoint_writers as writers
from checkpoint_writers import awq, edit, fp8, gptq, modelopt, write
from checkpoint_writers import compressed_tensors as compressed
from decoders import EXPERTS, decoded, decoder, error, new_cache, prompts, unpacked

from tilewise._torch.checkpoints.settings import chooser_for
from tilewise._torch.checkpoints.stored import Stored

pytestmark = pytest.mark.usefixtures("no_readying")

# Each writer, and what the report calls its format.
FORMATS = {
    "gptq": (gptq, "int4 in groups of 64"),
    "gptq zeros": (lambda: gptq(sym=False), "int4 in groups of 64 with zero points"),
    "gptq v2": (lambda: gptq(4, 32, False, "gptq_v2"), "int4 in groups of 32 with zero points"),
    "gptq rows": (lambda: gptq(8, -1, False), "int8 by row with zero points"),
    "awq": (awq, "int4 in groups of 64 with zero points"),
    "W4A16": (lambda: compressed("W4A16", group_size=32), "int4 in groups of 32"),
    "W4A16_ASYM": (lambda: compressed("W4A16_ASYM"), "int4 in groups of 128 with zero points"),
    "W8A16": (
        lambda: compressed("W8A16", symmetric=False),
        "int8 in groups of 128 with zero points",
    ),
    "W8A8": (lambda: compressed("W8A8"), "int8 by row"),
    "MXFP4": (lambda: compressed("MXFP4A16"), "mxfp4 in groups of 32"),
    "NVFP4": (lambda: compressed("NVFP4"), "nvfp4 in groups of 16"),
    "FP8": (lambda: compressed("FP8"), "fp8 by row for FP8 activations"),
    "FP8_DYNAMIC": (lambda: compressed("FP8_DYNAMIC"), "fp8 by row for FP8 activations"),
    "FP8_BLOCK": (lambda: compressed("FP8_BLOCK"), "fp8 in blocks of 128 for FP8 activations"),
    "MXFP8": (lambda: compressed("MXFP8"), "fp8 in groups of 32"),
    "fp8 blocks": (lambda: fp8([128, 128]), "fp8 in blocks of 128 for FP8 activations"),
    "fp8 e8m0": (lambda: fp8([32, 32], scale_fmt="ue8m0"), "fp8 in groups of 32"),
    "fp8 tensor": (lambda: fp8(None), "fp8 by row for FP8 activations"),
    "modelopt NVFP4": (lambda: modelopt("NVFP4"), "nvfp4 in groups of 16"),
    "modelopt FP8": (lambda: modelopt("FP8"), "fp8 by row for FP8 activations"),
    "modelopt MXFP8": (lambda: modelopt("MXFP8"), "fp8 in groups of 32"),
    "modelopt blocks": (lambda: modelopt("FP8_PB_WO"), "fp8 in groups of 128"),
}
SIZES = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1}


def written(folder, name, family="qwen2", **options):
    sizes = (
        EXPERTS.get(family, {}) | SIZES | {"initializer_range": 0.03, "moe_intermediate_size": 256}
    )
    with torch.device("cpu"):
        model = decoder(family, torch.bfloat16, **sizes)
        return write(folder, model, *FORMATS[name][0](), **options)


def loaded(folder, device="cpu", **options):
    with torch.device("cpu"):
        model, found = tilewise.from_pretrained(
            folder, device_map=device, output_loading_info=True, **options
        )
    assert not any(found.values())
    return model


def logits(model):
    with torch.device("cpu"):
        ids = prompts(4, False, model.device)["input_ids"]
    with torch.device(model.device):
        return decoded(model, ids, new_cache(model, "dynamic")).float().cpu()


def assert_same_weights(model, exact):
    """Either side may round a weight to 16 bits twice."""
    ours = unpacked(model, exact).state_dict()
    torch.testing.assert_close(ours, exact.state_dict(), rtol=2**-6, atol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", FORMATS)
def test_reads_the_writer_s_values(name, dtype):
    torch.manual_seed(0)
    settings, quantise = FORMATS[name][0]()
    ranges = 2.0 ** torch.randint(-3, 1, (3, 2)).repeat_interleave(128, 0).repeat_interleave(128, 1)
    tensors, exact = quantise((torch.randn(384, 256) * ranges).bfloat16())
    stored = Stored("", tensors, tensors.get, (384, 256))
    weight = stored.read(chooser_for(settings)("proj")).packed(dtype)
    torch.testing.assert_close(
        weight.dequantize(torch.float32), exact.float(), rtol=2**-6, atol=1e-6
    )


@pytest.mark.parametrize(
    ("family", "name"),
    [
        *[("qwen2", x) for x in ("gptq zeros", "awq", "MXFP4", "FP8", "fp8 blocks", "MXFP8")],
        ("qwen3", "modelopt NVFP4"),
        *[("qwen3_moe", x) for x in ("gptq", "NVFP4", "fp8 blocks")],
        ("mixtral", "W4A16_ASYM"),
    ],
)
def test_a_checkpoint_loads_and_runs_fused(device, tmp_path, family, name, request):
    exact = written(tmp_path, name, family)
    model = loaded(tmp_path, device)
    assert_same_weights(model, exact)
    bound = 0.1 if "activations" in FORMATS[name][1] else 0.03
    assert error(logits(model), logits(exact)) < bound
    report = tilewise.optimize(model)
    assert set(report.quantized.values()) == {FORMATS[name][1]}
    assert set(report.left) <= {"model.embed_tokens"}
    assert error(logits(model), logits(exact)) < bound
    if device == "cpu" and family.startswith("qwen") and "moe" not in family:
        assert [run.n for run in request.getfixturevalue("emulated")[-5:]] == [512, 256] * 2 + [96]


def test_gpt_oss(device, tmp_path):
    with torch.device("cpu"):
        stock = decoder("gpt_oss", torch.bfloat16, num_hidden_layers=1, **EXPERTS["gpt_oss"])
        exact = writers.write_gpt_oss(tmp_path, stock)
    model = loaded(tmp_path, device)
    assert_same_weights(model, exact)
    assert error(logits(model), logits(exact)) < 0.03


def test_an_embedding_and_a_router_are_unpacked_and_a_head_is_not(tmp_path):
    exact = written(tmp_path, "W4A16", "qwen3_moe", only="embed_tokens|gate|lm_head")
    model = loaded(tmp_path)
    assert_same_weights(model, exact)
    assert set(tilewise.optimize(model).quantized) == {"lm_head"}


def test_a_head_is_tied_to_an_unpacked_embedding(tmp_path):
    exact = written(tmp_path, "W4A16", "qwen3", only="embed_tokens")
    model = loaded(tmp_path)
    assert model.lm_head.weight is model.model.embed_tokens.weight
    assert_same_weights(model, exact)


def test_another_class_whose_modules_initialise_their_children(tmp_path):
    config = transformers.T5Config(d_model=64, d_ff=64, num_layers=1, num_heads=1, vocab_size=96)
    kind = transformers.AutoModelForSeq2SeqLM
    stock = kind.from_config(config, dtype=torch.bfloat16)
    exact = write(tmp_path, stock, *awq(), only=r"\.[qkvo]|w[io]")
    assert_same_weights(loaded(tmp_path, model_class=kind), exact)


def test_a_loaded_model_is_saved_again_with_its_experts(emulated, tmp_path):
    written(tmp_path, "awq", "mixtral")
    model = loaded(tmp_path, dtype=torch.float16)
    model.save_pretrained(tmp_path / "again")
    assert torch.equal(logits(loaded(tmp_path / "again")), logits(model))


def test_no_weight_is_ever_held_unquantised(tmp_path):
    written(tmp_path, "gptq", "qwen3_moe")
    sizes = []

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor) and result.dtype == torch.bfloat16:
                sizes.append(0 if result.is_meta else result.numel())
            return result

    with Watch():
        model = loaded(tmp_path)
    assert max(sizes) <= model.lm_head.weight.numel() < 128 * 256


def test_modelopt_s_older_settings_and_plain_checkpoints(tmp_path):
    exact = written(tmp_path, "modelopt NVFP4")
    exact.config.save_pretrained(tmp_path)
    (tmp_path / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "NVFP4"}}')
    assert_same_weights(loaded(tmp_path), exact)
    torch.testing.assert_close(loaded(tmp_path / "exact").state_dict(), exact.state_dict())


def test_layers_may_have_settings_of_their_own():
    special = {"dynamic": {r"+:.*\.up$": {"bits": 8}, "-:head": {}}}
    choose = chooser_for({"quant_method": "gptq", "bits": 4} | special)
    assert [choose(name).keywords["bits"] for name in ("a.up", "a.down")] == [8, 4]
    groups = {
        str(bits): {
            "targets": [x],
            "weights": {"type": "int", "num_bits": bits, "strategy": "channel"},
        }
        for x, bits in (("Linear", 4), ("re:.*up", 8))
    }
    settings = {"quant_method": "compressed-tensors", "format": "pack-quantized"}
    choose = chooser_for(settings | {"config_groups": groups})
    assert [choose(name).keywords["bits"] for name in ("a.up", "a.down")] == [8, 4]


def _compressed(format="pack-quantized", **changes):
    weights = {"type": "int", "num_bits": 4, "strategy": "group", "group_size": 128} | changes
    groups = {"0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "format": format, "config_groups": groups}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quant_method": "gptq", "bits": 4, "desc_act": True}, "activation-order GPTQ"),
        ({"quant_method": "gptq", "bits": 3}, "3-bit GPTQ"),
        ({"quant_method": "gptq", "bits": 4, "checkpoint_format": "marlin"}, "layout 'marlin'"),
        ({"quant_method": "awq", "bits": 4, "version": "GEMV"}, "AWQ in the layout 'gemv'"),
        ({"quant_method": "bitsandbytes"}, "the method 'bitsandbytes'"),
        ({"quant_method": "modelopt", "quant_algo": "INT4_AWQ"}, "ModelOpt's INT4_AWQ"),
        (_compressed(actorder="group"), "activation-order groups"),
        (_compressed(num_bits=2), "2-bit compressed-tensors"),
        (_compressed("marlin-24"), "'marlin-24' with 4-bit int weights"),
        (_compressed() | {"transform_config": {"config_groups": {"u": {}}}}, "rotated weights"),
        ({"quant_method": "compressed-tensors"}, "malformed: KeyError.'config_groups'"),
    ],
)
def test_names_a_format_that_it_does_not_take(tmp_path, settings, message):
    config = {"model_type": "llama", "quantization_config": settings}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(tilewise.InputError, match=message):
        tilewise.from_pretrained(tmp_path)


Q = "model.layers.0.self_attn.q_proj."
UP = "model.layers.0.mlp.experts.1.up_proj."


def _changed(key, change):
    return lambda tensors: tensors.update({key: change(tensors.get(key)).contiguous()})


def _without(prefix):
    return lambda tensors: [tensors.pop(key) for key in list(tensors) if key.startswith(prefix)]


def _renamed(tensors):
    tensors["model.layers.0.mlp.experts.fused.qweight"] = tensors[Q + "qweight"].clone()


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gptq")
    written(folder, "gptq zeros", "qwen3_moe")
    return folder


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (_changed(Q + "scales", lambda x: x[:2]), r"q_proj.scales has the shape \[2, 256\]; exp"),
        (_changed(UP + "qweight", lambda x: x.T), r"1.up_proj.qweight has the shape \[256, 32\]"),
        (_changed(Q + "qzeros", lambda x: x.long()), "q_proj.qzeros is torch.int64"),
        (_changed(Q + "g_idx", lambda x: x.flip(0)), "g_idx reorders the groups"),
        (_changed(Q + "pre_quant_scale", lambda _: torch.ones(256)), "pre_quant_scale is no part"),
        (_changed("model.norm.weight", lambda x: x[:9]), r"model.norm.weight has the shape \[9\]"),
        (_without(Q + "scales"), "has no model.layers.0.self_attn.q_proj.scales"),
        (_without(UP), "7 quantised matrices for model.layers.0.mlp.experts.gate_up_proj"),
        (_renamed, "experts.fused is quantised in a layout that Tilewise doesn't read"),
    ],
)
def test_names_a_tensor_that_is_wrong(good, tmp_path, damage, message):
    shutil.copytree(good, tmp_path, dirs_exist_ok=True)
    edit(tmp_path, damage)
    with pytest.raises(tilewise.InputError, match=message):
        tilewise.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": torch.float32}, "need bfloat16 or float16"),
        ({"device_map": {"model": "cpu", "lm_head": "disk"}}, "offloads weights"),
    ],
)
def test_refuses_options_that_it_can_t_follow(good, options, message):
    with pytest.raises(tilewise.InputError, match=message):
        tilewise.from_pretrained(good, **options)


def test_leaves_transformers_own_methods_alone(good):
    from transformers.quantizers import auto

    loaded(good)
    for table in (auto.AUTO_QUANTIZER_MAPPING, auto.AUTO_QUANTIZATION_CONFIG_MAPPING):
        assert [x for x, kind in table.items() if "tilewise" in kind.__module__] == ["tilewise"]
