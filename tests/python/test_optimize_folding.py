"""A decoding step's norms, folded into the GEMMs on either side."""

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

from decoders import decoded, decoder, error, new_cache, optimized, unpacked

import tilewise
from tilewise._torch.models import folding

SIZES = {"hidden_size": 2048, "intermediate_size": 4096, "initializer_range": 0.02}


@pytest.fixture
def halves(monkeypatch):
    """Whether each half of a norm that was tried has run."""
    ran, launch = [], folding._launch

    def spy(*arguments):
        result = launch(*arguments)
        ran.append(result is not None)
        return result

    monkeypatch.setattr(folding, "_launch", spy)
    return ran


def logits(model, batch, device="cuda"):
    ids = torch.randint(96, (batch, 5), generator=torch.Generator().manual_seed(1))
    return decoded(model, ids.to(device), new_cache(model, "dynamic"), prompt=1).float()


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("family", "weights", "batch"), [("llama", None, 1), ("qwen2", None, 7), ("qwen3", "int4", 3)]
)
def test_is_as_accurate_as_the_stock_model(no_readying, halves, family, weights, batch):
    model, stock = (decoder(family, torch.bfloat16, "cuda", **SIZES) for _ in range(2))
    tilewise.optimize(model, weights=weights)
    stock = unpacked(model, stock)
    ours, theirs = logits(model, batch), logits(stock, batch)
    exact = logits(stock.float(), batch)
    assert halves == [True] * 6 * 5
    assert error(ours, exact) < 1.1 * error(theirs, exact)


@pytest.mark.gpu
def test_sees_what_a_hook_changes_between_layers(no_readying):
    stock = decoder("llama", torch.bfloat16, "cuda", **SIZES)
    model = optimized(stock)
    for each in (stock, model):
        each.model.layers[0].register_forward_hook(lambda _, __, result: result.add_(1))
    assert error(logits(model, 2), logits(stock.float(), 2)) < 0.02


def test_the_norm_runs_by_itself_where_no_gemm_takes_it(emulated, halves, monkeypatch):
    model = optimized(decoder("llama", torch.bfloat16))
    expected = logits(model, 2, "cpu")
    monkeypatch.setattr(folding.FoldedNorm, "suits", lambda x: True)
    assert torch.equal(logits(model, 2, "cpu"), expected)
    assert halves == [False] * 3 * 5
