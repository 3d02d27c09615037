"""Tiny models of transformers with random weights, and what to compare them by."""

import copy

import torch
import transformers

import tilewise
from tilewise._torch.models import projecting
from tilewise._torch.models.merging import merged

WINDOW = 6
_SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "initializer_range": 0.08,
    "pad_token_id": 0,
    "bos_token_id": None,
    "eos_token_id": None,
}
_MIXED = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
FAMILIES = {
    "llama": {},
    "mistral": {"sliding_window": WINDOW},
    "qwen2": {"use_sliding_window": True, **_MIXED},
    "qwen3": {"tie_word_embeddings": True},
    "gemma3_text": {"query_pre_attn_scalar": 48, **_MIXED},
}
_ROUTED = {"num_experts_per_tok": 2, "num_local_experts": 4}
EXPERTS = {
    "qwen3_moe": {"moe_intermediate_size": 64, **_ROUTED},
    "mixtral": _ROUTED,
    "gpt_oss": _ROUTED | _MIXED,
}


def decoder(family="llama", dtype=torch.float32, device="cpu", **changes):
    settings = _SIZES | FAMILIES.get(family, {}) | changes
    if settings.get("layer_types"):
        settings["layer_types"] = settings["layer_types"][: settings["num_hidden_layers"]]
    config = transformers.AutoConfig.for_model(family, **settings)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        if parameter.dim() == 1 or name.endswith("bias"):
            # Ones and zeros would hide a norm or a bias that is left out.
            parameter.data += 0.2 * torch.randn_like(parameter)
    return model.to(device, dtype).eval()


def optimized(stock):
    model = copy.deepcopy(stock)
    tilewise.optimize(model)
    return model


def is_merged(model):
    return all(
        merged([getattr(part, f"{name}_proj").weight for name in names]) is not None
        for layer in model.model.layers
        for part, names in ((layer.self_attn, "qkv"), (layer.mlp, ("gate", "up")))
    )


@torch.no_grad()
def logits_of(model, **options):
    return model(**prompts(padded=False), **options).logits


def unpacked(model, stock):
    """A copy of the stock model, with the values of the other's quantised weights."""
    exact = copy.deepcopy(stock)
    for name, module in model.named_modules():
        if isinstance(getattr(module, "weight", None), tilewise.QuantizedWeight):
            values = module.weight.dequantize().to(stock.device, stock.dtype)
            owner, _, attribute = (name if values.dim() == 3 else f"{name}.weight").rpartition(".")
            owner = exact.get_submodule(owner)
            if attribute == "gate_up_proj" and not owner.is_concatenated:
                values = torch.stack(values.chunk(2, 1), 2).flatten(1, 2)
            values = values.mT if getattr(owner, "is_transposed", False) else values
            setattr(owner, attribute, torch.nn.Parameter(values.contiguous()))
    exact.load_state_dict(dict(model.named_parameters()), strict=False)
    return exact


def prompts(tokens=4, padded=True, device="cpu"):
    generator = torch.Generator().manual_seed(1)
    ids = torch.randint(1, _SIZES["vocab_size"], (2, tokens), generator=generator)
    if padded:
        ids[0, :2] = 0
    return {"input_ids": ids.to(device), "attention_mask": (ids != 0).long().to(device)}


def generated(model, inputs, tokens=7, **options):
    """The logits of every step, and the tokens."""
    options = {"output_logits": True, "return_dict_in_generate": True, **options}
    result = model.generate(**inputs, max_new_tokens=tokens, do_sample=False, **options)
    return torch.stack(result.logits), result.sequences


@torch.no_grad()
def decoded(model, ids, cache, prompt=3, step=None):
    """The logits of given tokens, which come one at a time after the prompt."""
    step = model if step is None else step
    logits = [model(ids[:, :prompt], past_key_values=cache).logits]
    for token in ids[:, prompt:].T:
        logits.append(step(token[:, None].clone(), past_key_values=cache).logits.clone())
    return torch.cat(logits, 1)


def new_cache(model, kind, capacity=16):
    if kind == "static":
        return transformers.StaticCache(model.config, capacity)
    return transformers.DynamicCache(config=model.config)


def hints_given(monkeypatch):
    """Gives a list that gets the address and the bytes that each fused GEMM is to read ahead."""
    hints, run = [], projecting.run_linear

    def spy(*arguments):
        ahead = arguments[-1]
        hints.append(None if ahead is None else (ahead.data_ptr(), ahead.nbytes))
        return run(*arguments)

    monkeypatch.setattr(projecting, "run_linear", spy)
    return hints


def error(actual, exact):
    return float((actual.float() - exact).norm() / exact.norm())


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
