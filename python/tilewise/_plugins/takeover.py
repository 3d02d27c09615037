"""Gives a loaded model's layers to Tilewise, once each kind has matched the server's kernel."""

import contextlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tilewise import _core
from tilewise._plugins.gemms import Gemm, Multiply
from tilewise._plugins.servers import Server
from tilewise._torch import configure, runtime

# Servers have other kernels for few tokens than for many.
PROBE_TOKENS = (3, 160)
# As a share of a row's largest value. Rounding to BF16 twice can take two fifths of it.
_TOLERANCE = 0.02
# Of a layer that was taken or left as it was loaded.
VERDICT = "tilewise_verdict"


class Offer(NamedTuple):
    """How a layer can be made to run one of our GEMMs. Its weights stay as the server left them."""

    format: str
    gemm: Gemm
    in_features: int
    input_dtype: torch.dtype
    # What to set on this object, given the function to multiply with.
    owner: object
    attributes: Callable[[Multiply], dict[str, Any]]
    # Whatever else decides how the server runs the layer.
    variant: Hashable = None


class Left(NamedTuple):
    """Layers that stay the server's."""

    what: str
    reason: str
    is_fault: bool = False


class Taken(NamedTuple):
    """A layer that was taken as it was loaded."""

    what: str
    kind: Hashable
    # Takes the most tokens.
    warm_up: Callable[[int], None]


UNSEEN_EXPERTS = Left("layers of experts", "they were loaded in a way that the plug-in can't reach")


def uncovered(method: object) -> Left:
    return Left(f"linear layers of {type(method).__name__}", "Tilewise has no kernel for them")


class Summary(NamedTuple):
    taken: Counter[str]
    left: Counter[Left]

    def __str__(self) -> str:
        lines = [f"takes {what} ({n})" for what, n in self.taken.items()]
        lines = lines or ["takes no layers"]
        lines += [f"leaves {left.what} ({n}): {left.reason}" for left, n in self.left.items()]
        return "\n  ".join(lines)

    def log(self, server: Server, is_first_rank: bool) -> None:
        """The other ranks have the same layers, so they speak only of a fault."""
        heading = f"Tilewise {_core.version} in {server.title} {server.version()}"
        if any(left.is_fault for left in self.left):
            server.log.warning("%s\n  %s", heading, self)
        elif is_first_rank:
            server.log.info("%s\n  %s", heading, self)


def take_over(
    models: Iterable[nn.Module],
    consider: Callable[[nn.Module], Offer | Left | None],
    max_tokens: int,
    batch_invariant: bool,
) -> Summary:
    """`consider` gives None for a module with no GEMM. The others' is `quant_method.apply`."""
    if batch_invariant:
        configure(batch_invariant=True)
    summary = Summary(Counter(), Counter())
    verdicts: dict[Hashable, Left | None] = {}
    offers = []
    for layer in nn.ModuleList(models).modules():
        offer = vars(layer).get(VERDICT) or consider(layer)
        if isinstance(offer, Left):
            summary.left[offer] += 1
        elif isinstance(offer, Taken):
            summary.taken[offer.what] += 1
            if offer.kind not in verdicts:
                offer.warm_up(max_tokens)
                verdicts[offer.kind] = None
        elif offer is not None:
            kind = _kind(layer, offer)
            if kind not in verdicts:
                verdicts[kind] = _objection(layer, offer, max_tokens)
            offers.append((offer, verdicts[kind]))

    # Layers may share an owner, so none changes until all are checked, and they go together.
    objections = {id(offer.owner): left for offer, left in offers if left}
    for offer, _ in offers:
        if left := objections.get(id(offer.owner)):
            summary.left[left] += 1
        else:
            vars(offer.owner).update(offer.attributes(offer.gemm.multiply))
            summary.taken[f"{offer.format} linear layers"] += 1
    return summary


def _kind(layer: nn.Module, offer: Offer) -> Hashable:
    tensors = [
        (name, x.shape, x.stride(), x.dtype, x.device) for name, x in layer.named_parameters()
    ]
    return type(layer.quant_method), type(offer.owner), offer.variant, offer.input_dtype, *tensors


def objection_to_device(what: str, weight: Tensor) -> Left | None:
    if weight.device.type != runtime.DEVICE_TYPE:
        return Left(what, "their weights aren't on the GPU")
    if not runtime.is_hopper(weight.get_device()):
        return Left(what, "Tilewise's kernels are for Hopper GPUs")
    return None


def _objection(layer: nn.Module, offer: Offer, max_tokens: int) -> Left | None:
    what, weight = f"{offer.format} linear layers", layer.weight
    if left := objection_to_device(what, weight):
        return left
    bias = getattr(layer, "bias", None)
    try:
        # A layer may leave its bias to another rank, or to its caller.
        for each_bias in [None] if bias is None else [None, bias]:
            for tokens in PROBE_TOKENS:
                x = probe(tokens, offer.in_features, offer.input_dtype).to(weight.device)
                calls = _compare(layer, offer, x, each_bias)
                if not calls:
                    return Left(what, "the server runs them in a way that the plug-in can't reach")
            offer.gemm.warm_up(*calls[0], max_tokens)
    except Exception as error:  # Whatever it is, the other kinds may still be taken.
        shape = "x".join(map(str, weight.shape))
        return Left(f"{what} of {shape}", f"{type(error).__name__}: {error}", is_fault=True)
    return None


def probe(tokens: int, k: int, dtype: torch.dtype) -> Tensor:
    """Values that FP8 holds exactly, so that it doesn't matter how a kernel quantises them.

    The largest in each row and each 128 of it is FP8's largest, times some power of two.
    """
    seeded = torch.Generator().manual_seed(0)  # The global one belongs to the server.

    def drawn(values: list[float], columns: int) -> Tensor:
        picks = torch.randint(len(values), (tokens, columns), generator=seeded, device="cpu")
        return torch.tensor(values, device="cpu")[picks]

    of_blocks = drawn([1, 1 / 2, 1 / 4], -(-k // 128)).repeat_interleave(128, 1)[:, :k]
    x = drawn([448, 208, 80, -448, -208, -80], k) * of_blocks * drawn([2**-9, 2**-10], 1)
    return x.to(dtype)


@torch.no_grad()
def _compare(layer: nn.Module, offer: Offer, x: Tensor, bias: Tensor | None) -> list[Any]:
    """Raises if the layer's result changes. Returns the arguments of our GEMM's calls."""
    calls = []

    def noted(*arguments: Any) -> Tensor:
        calls.append(arguments)
        return offer.gemm.multiply(*arguments)

    theirs = layer.quant_method.apply(layer, x, bias)
    with patched(offer.owner, offer.attributes(noted)):
        ours = layer.quant_method.apply(layer, x, bias)
    require_agreement(ours, theirs)
    return calls


def require_agreement(ours: Tensor, theirs: Tensor, tolerance: float = _TOLERANCE) -> None:
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        raise _core.Error("the result has another shape or type than the server's")
    largest = theirs.abs().amax(-1).float()
    error = (ours - theirs).abs().amax(-1).float()
    if (off := ~(error <= tolerance * largest)).any():
        raise _core.Error(f"the result is {(error / largest)[off].max():.1%} off the server's")


@contextlib.contextmanager
def patched(owner: object, attributes: dict[str, Any]) -> Iterator[None]:
    own = vars(owner)
    before = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del own[name]
        own.update(before)
