"""Random calls of decode_attention, and what each should give, one query at a time."""

import math

import torch


def _spaced(rng, *shape, dtype):
    """A view in a larger tensor of NaNs, with its middle axes in either order."""
    swapped = len(shape) == 4 and rng.random() < 0.5
    order = [0, 2, 1, 3] if swapped else list(range(len(shape)))
    whole = [shape[axis] + rng.choice([0, 1]) for axis in order[:-1]]
    whole = torch.full((*whole, shape[-1] + rng.choice([0, 8])), math.nan, dtype=dtype)
    view = whole.permute(order)[tuple(slice(size) for size in shape)]
    return view.copy_(torch.randn(shape))


def draw(rng, dtype, size, longest):
    def maybe(share=0.4):
        return rng.random() < share

    batch, kv_heads = rng.choice([1, 1, 2, 5]), rng.choice([1, 2, 3])
    heads, tokens = kv_heads * rng.choice([1, 2, 4, 7, 16]), rng.choice([1, 1, 1, 2, 3, 8])
    capacity = tokens + round(longest ** rng.random())
    call = {"q": _spaced(rng, batch, tokens, heads, size, dtype=dtype)}
    slots = (batch, capacity)
    if maybe():
        page = rng.choice([1, 5, 16, 64])
        count = -(-capacity // page)
        capacity, slots = count * page, (batch * count + 2, page)
        call["pages"] = torch.randperm(slots[0])[2:].int().view(batch, count)
    call["k_cache"] = _spaced(rng, *slots, kv_heads, size, dtype=dtype)
    call["v_cache"] = torch.empty_strided(
        call["k_cache"].shape, call["k_cache"].stride(), dtype=dtype
    ).normal_()
    if maybe(0.7):
        call |= {name: _spaced(rng, batch, tokens, kv_heads, size, dtype=dtype) for name in "kv"}
    room = capacity - tokens * ("k" in call)
    lengths = [
        rng.choice([room, rng.randint(0, room), rng.randint(0, min(room, 3))]) for _ in range(batch)
    ]
    if maybe(0.3):
        lengths = lengths[:1] * batch
        call["lengths"] = rng.choice([lengths[0], torch.tensor(lengths[0])])
    else:
        call["lengths"] = torch.tensor(lengths, dtype=rng.choice([torch.int32, torch.int64]))
    for sequence, length in enumerate(lengths):
        for name in "k_cache", "v_cache":
            call[name][place(call, sequence, torch.arange(length, capacity))] = math.nan

    if maybe():
        angles = torch.rand(rng.choice([1, batch]), tokens, size // 2).repeat(1, 1, 2) * 7
        call |= {"cos": angles.cos().to(dtype), "sin": angles.sin().to(dtype)}
    if maybe():
        call |= {name: torch.rand(size).to(dtype) for name in ("q_norm", "k_norm")}
        call |= {"eps": 0.1, "weight_offset": rng.choice([0.0, 1.0])}
    if maybe(0.3):
        call["mask"] = torch.rand(rng.choice([1, batch]), rng.choice([1, tokens]), capacity) < 0.7
    if maybe(0.3):
        call["window"] = round(capacity ** rng.random())
    if maybe(0.3):
        call["sinks"] = (3 * torch.randn(heads)).to(rng.choice([dtype, torch.float32]))
    if maybe(0.3):
        call["scale"] = rng.choice([1, 2, 4]) / size**0.5
    return call, lengths


def place(call, sequence, positions):
    if "pages" not in call:
        return sequence, positions
    page = call["k_cache"].shape[1]
    return call["pages"][sequence, positions // page].long(), positions % page


def _prepared(call, name, sequence):
    x = call[name][sequence].double()
    if f"{name}_norm" in call:
        weight = call[f"{name}_norm"].double() + call["weight_offset"]
        x = torch.nn.functional.rms_norm(x, weight.shape, weight, call["eps"])
    if "cos" in call:
        cos, sin = (call[x][sequence % len(call[x]), :, None].double() for x in ("cos", "sin"))
        half = x.shape[-1] // 2
        x = torch.complex(x[..., :half], x[..., half:]) * torch.complex(cos, sin)[..., :half]
        x = torch.cat((x.real, x.imag), -1)
    return x.to(call[name].dtype)


def expected(call, lengths):
    """The result, and the two caches afterwards."""
    _, tokens, heads, size = call["q"].shape
    k_cache, v_cache = call["k_cache"].clone(), call["v_cache"].clone()
    result = torch.zeros(call["q"].shape, dtype=torch.float64)
    sinks = call.get("sinks", torch.full((heads,), -math.inf)).double()
    for sequence, end in enumerate(lengths):
        if "k" in call:
            new = place(call, sequence, torch.arange(end, end := end + tokens))
            k_cache[new], v_cache[new] = _prepared(call, "k", sequence), call["v"][sequence]
        for token, q in enumerate(_prepared(call, "q", sequence).double()):
            seen = torch.arange(max(end - tokens + token + 1, 0))[-call.get("window", end) :]
            if "mask" in call:
                seen = seen[call["mask"].expand(len(lengths), tokens, -1)[sequence, token, seen]]
            if len(seen) == 0:
                continue
            k, v = (cache[place(call, sequence, seen)].double() for cache in (k_cache, v_cache))
            scores = (
                q.view(k.shape[1], -1, size) @ k.permute(1, 2, 0) * call.get("scale", size**-0.5)
            )
            weights = torch.cat((scores, sinks.view(len(scores), -1, 1)), -1).softmax(-1)[..., :-1]
            result[sequence, token] = (weights @ v.transpose(0, 1)).flatten(0, 1)
    return result, k_cache, v_cache
