"""How each producer lays out a weight of n outputs and k inputs. A group of 0 is a whole row."""

from __future__ import annotations

import torch
from torch import Tensor

from tilewise._core import InputError
from tilewise._torch.checkpoints.stored import Plain, Stored

_WORDS = (torch.int32,)
_BYTES = (torch.uint8, torch.int8)
_FLOATS = (torch.float32, torch.bfloat16, torch.float16)
_E4M3 = (torch.float8_e4m3fn,)
_E8M0 = (torch.uint8, torch.float8_e8m0fnu)
_ONE_VALUE = ((1,), (), (1, 1))
# Which nibble of a word holds each of eight columns.
_AWQ_ORDER = [0, 4, 1, 5, 2, 6, 3, 7]


def unpacked(packed: Tensor, bits: int, count: int) -> Tensor:
    """The first `count` codes of each row, whose words or bytes fill from their low end."""
    codes = packed.contiguous().view(torch.uint8)
    if bits == 4:
        codes = torch.stack([codes & 15, codes >> 4], -1).flatten(-2)
    return codes[..., :count]


def _words(count: int, bits: int) -> int:
    return -(-count * bits // 32)


def _groups(stored: Stored, group_size: int) -> int:
    k = stored.shape[-1]
    if group_size and k % group_size:
        raise InputError(
            f"{stored.prefix[:-1]} has {k} inputs; expected a multiple of the group size, "
            f"{group_size}"
        )
    return k // group_size if group_size else 1


def _require_groups_in_order(stored: Stored, name: str, groups: int) -> None:
    if name in stored.names:
        k = stored.shape[-1]
        owners = stored.take(name, (torch.int32, torch.int64), (k,))
        if not (owners == torch.arange(k, device=owners.device) // (k // groups)).all():
            raise InputError(
                f"{stored.prefix}{name} reorders the groups, and Tilewise doesn't take "
                "activation-order weights"
            )


def _integers(bits: int, codes: Tensor, scales: Tensor, zeros: Tensor | None) -> Plain:
    return Plain(f"int{bits}", codes, scales, zeros)


def gptq(stored: Stored, *, bits: int, group_size: int, is_symmetric: bool, is_v1: bool) -> Plain:
    (n, k), groups = stored.shape, _groups(stored, group_size)
    _require_groups_in_order(stored, "g_idx", groups)
    codes = unpacked(stored.take("qweight", _WORDS, (_words(k, bits), n)).T, bits, k)
    scales = stored.take("scales", _FLOATS, (groups, n)).T
    if is_symmetric:
        stored.skip("qzeros")
        return _integers(bits, codes, scales, None)
    zeros = unpacked(stored.take("qzeros", _WORDS, (groups, _words(n, bits))), bits, n).T
    return _integers(bits, codes, scales, (zeros + int(is_v1)) & (2**bits - 1))


def awq(stored: Stored, *, group_size: int) -> Plain:
    (n, k), groups = stored.shape, _groups(stored, group_size)

    def along_n(name: str, rows: int) -> Tensor:
        words = stored.take(name, _WORDS, (rows, _words(n, 4)))
        nibbles = unpacked(words, 4, 8 * words.shape[1]).view(rows, -1, 8)
        return nibbles[..., _AWQ_ORDER].flatten(1)[:, :n].T

    scales = stored.take("scales", _FLOATS, (groups, n)).T
    return _integers(4, along_n("qweight", k), scales, along_n("qzeros", groups))


def packed_integers(stored: Stored, *, bits: int, group_size: int, is_symmetric: bool) -> Plain:
    """compressed-tensors' "pack-quantized"."""
    (n, k), groups = stored.shape, _groups(stored, group_size)
    _require_groups_in_order(stored, "weight_g_idx", groups)
    stored.skip("weight_shape")
    codes = unpacked(stored.take("weight_packed", _WORDS, (n, _words(k, bits))), bits, k)
    scales = stored.take("weight_scale", _FLOATS, (n, groups))
    if is_symmetric:
        stored.skip("weight_zero_point")
        return _integers(bits, codes, scales, None)
    zeros = stored.take("weight_zero_point", _WORDS, (_words(n, bits), groups))
    return _integers(bits, codes, scales, unpacked(zeros.T, bits, n).T)


def signed_bytes(stored: Stored, *, group_size: int) -> Plain:
    """compressed-tensors' "int-quantized", if it is symmetric."""
    (n, k), groups = stored.shape, _groups(stored, group_size)
    stored.skip("weight_zero_point")
    codes = stored.take("weight", (torch.int8,), (n, k)).view(torch.uint8) ^ 128
    return _integers(8, codes, stored.take("weight_scale", _FLOATS, (n, groups)), None)


def _scale_name(stored: Stored) -> str:
    return stored.first_of("weight_scale", "weight_scale_inv", "scale")


def _fp4_codes(stored: Stored) -> Tensor:
    n, k = stored.shape
    return unpacked(
        stored.take(stored.first_of("weight_packed", "weight"), _BYTES, (n, k // 2)), 4, k
    )


def mxfp4(stored: Stored) -> Plain:
    scales = stored.take(_scale_name(stored), _E8M0, (stored.shape[0], _groups(stored, 32)))
    return Plain("mxfp4", _fp4_codes(stored), scales.view(torch.uint8))


def mxfp4_blocks(stored: Stored) -> Plain:
    """gpt-oss's, of all its experts."""
    rows, groups = stored.shape[:-1], _groups(stored, 32)
    blocks = stored.take("blocks", _BYTES, (*rows, groups, 16))
    scales = stored.take("scales", _E8M0, (*rows, groups)).view(torch.uint8)
    return Plain("mxfp4", unpacked(blocks.flatten(-2), 4, stored.shape[-1]), scales)


def nvfp4(stored: Stored) -> Plain:
    n = stored.shape[0]
    scales = stored.take("weight_scale", _E4M3, (n, _groups(stored, 16))).view(torch.uint8)
    # The first is ModelOpt's, and the second, its reciprocal, compressed-tensors'.
    name = stored.first_of("weight_scale_2", "weight_global_scale")
    overall = stored.take(name, _FLOATS, *_ONE_VALUE).float()
    overall = overall if name == "weight_scale_2" else 1 / overall
    return Plain("nvfp4", _fp4_codes(stored), scales, None, overall.expand(n))


def fp8(stored: Stored, *, block: tuple[int, ...], has_fp8_inputs: bool) -> Plain:
    """A scale covers `block`, of outputs and inputs. In that, 0 means all of them."""
    n, k = stored.shape
    rows, depth = block[0] or n, block[1] or k
    shape = -(-n // rows), -(-k // depth)
    # ModelOpt keeps an axis for each side of a block.
    others = [(shape[0], 1, shape[1], 1), *[shape[:1]] * (shape[1] == 1), *[()] * (shape == (1, 1))]
    codes = stored.take("weight", _E4M3, (n, k)).view(torch.uint8)
    scales = stored.take(_scale_name(stored), _FLOATS + _E8M0, shape, *others)
    stored.skip("weight_zero_point")
    scales = scales.view(torch.float8_e8m0fnu) if scales.dtype in _E8M0 else scales
    # With shallower blocks the FP8 GEMM is slow, and 16-bit inputs are the more accurate.
    is_all_fp8 = has_fp8_inputs and k % 16 == 0 and block[1] in (0, 128)
    return Plain("fp8", codes, scales, activations="fp8" if is_all_fp8 else None)


def fp8_or_mxfp4(stored: Stored, *, block: tuple[int, ...]) -> Plain:
    """DeepSeek-V4 has FP4 experts in an FP8 checkpoint."""
    if stored.peek("weight").dtype in _BYTES:
        return mxfp4(stored)
    return fp8(stored, block=block, has_fp8_inputs=True)
