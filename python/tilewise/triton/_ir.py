"""Runs Triton's front end on a kernel, and hands its IR to the library. It needs no GPU."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
import triton
from triton._C.libtriton import ir, passes
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.compiler.errors import CompilationError
from triton.runtime.jit import JITFunction, create_function_from_signature

from tilewise import _core

# Those whose private interfaces and IR are as this file and src/ops/triton_ir expect.
_OLDEST, _NEWEST = (3, 6), (3, 9)

# A larger tensor isn't copied from the GPU to learn how long a loop is.
_MOST_STEERING_ELEMENTS = 1 << 16


class UnreadableError(_core.Error):
    """The kernel can't be ranked from its code."""


class RefusedError(_core.Error):
    """Triton's front end doesn't take one configuration."""


def _innermost_message(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return getattr(error, "error_message", None) or repr(error)


def _version() -> tuple[int, ...]:
    return tuple(int(part) for part in triton.__version__.split(".")[:2])


def check_version() -> None:
    if not _OLDEST <= _version() <= _NEWEST:
        known = " to ".join("{}.{}".format(*each) for each in (_OLDEST, _NEWEST))
        raise UnreadableError(
            f"Tilewise reads the IR of Triton {known}, but this is {triton.__version__}"
        )


class FrontEnd:
    """Of one kernel and kind of GPU. It lowers each specialisation once."""

    def __init__(self, function: JITFunction, compute_capability: int) -> None:
        self._function = function
        self._target = GPUTarget("cuda", compute_capability, 32)
        self._backend = make_backend(self._target)
        self.bind = create_function_from_signature(
            function.signature, function.params, self._backend
        )
        self._codes: dict[tuple[Any, ...], _core.TritonCode] = {}
        self._refusals: dict[tuple[Any, ...], str] = {}

    @classmethod
    def of(cls, function: Any, compute_capability: int) -> "FrontEnd":
        check_version()
        if not isinstance(function, JITFunction) or function.is_gluon():
            raise UnreadableError(f"its type is {type(function).__name__}, and not JITFunction")
        # A kernel's hash is that of its source, so it can't be the key of a weak dictionary.
        known: dict[int, FrontEnd] = vars(function).setdefault("_tilewise_front_ends", {})
        if compute_capability not in known:
            known[compute_capability] = cls(function, compute_capability)
        return known[compute_capability]

    def code(self, arguments: Mapping[str, Any], specialization: Sequence[Any]) -> _core.TritonCode:
        """Takes what `bind` gives."""
        key = tuple(specialization)
        if key not in self._codes and key not in self._refusals:
            try:
                self._codes[key] = _walk(self._lower(arguments, specialization))
            except CompilationError as error:
                self._refusals[key] = _innermost_message(error)
        if key not in self._codes:
            raise RefusedError(self._refusals[key])
        return self._codes[key]

    def signature(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        kinds = (kind for kind, _ in self.bind(*args, **kwargs)[1])
        return dict(zip(self._function.arg_names, kinds, strict=True))

    def _lower(self, arguments: Mapping[str, Any], specialization: Sequence[Any]) -> Any:
        backend = self._backend
        # The checks for overflow take much of the front end's time, and are compiled away.
        options, signature, constants, attributes = self._function._pack_args(
            backend, {"sanitize_overflow": False}, arguments, specialization, {}
        )
        context = ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        hooks = backend.get_codegen_implementation(options), backend.get_module_map()
        source = ASTSource(self._function, signature, constants, attributes)
        module = _lower_quickly(source, context, options, *hooks)
        if module is None:
            module = source.make_ir(self._target, options, *hooks, context)
        backend.make_ttir(module, {}, options, self._target.arch)
        manager = ir.pass_manager(context)
        passes.common.add_licm(manager)
        manager.run(module, "hoist")
        return module


def _lower_quickly(source: ASTSource, *setting: Any) -> Any:
    """None if Triton's own front end must have its say, as it must about any error."""
    if _version() == (3, 6):
        from tilewise.triton._quick_lowering import lower

        with contextlib.suppress(Exception):
            return lower(source.fn, source, *setting)
    return None


def _walk(module: Any) -> _core.TritonCode:
    operations: list[Any] = []
    blocks: dict[int, Any] = {}

    def typed(value: Any) -> tuple[int, str]:
        return value.id(), str(value.get_type())

    def visit(operation: Any) -> None:
        block = operation.get_block()
        if block is None:
            return
        if (place := block.id()) not in blocks:
            arguments = [typed(block.get_argument(i)) for i in range(block.get_num_arguments())]
            blocks[place] = (place, block.get_parent().id(), arguments)
        operands = [operation.get_operand(i).id() for i in range(operation.get_num_operands())]
        results = [typed(operation.get_result(i)) for i in range(operation.get_num_results())]
        regions = [operation.get_region(i).id() for i in range(operation.get_num_regions())]
        operations.append((operation.get_name(), place, operands, results, regions))

    module.walk(visit)
    try:
        return _core.TritonCode(operations, list(blocks.values()), module.str_nodebug())
    except _core.InputError as error:
        raise UnreadableError(str(error)) from None


def parameters(values: Any, types: Any) -> Iterator[Any]:
    """The arguments as the IR has them: without constants, and with tuples spread out."""
    for value, kind in zip(values, types, strict=True):
        if isinstance(kind, tuple):
            yield from parameters(value, kind)
        elif kind.startswith("tensordesc"):
            yield from (value.base, *value.shape, *value.strides)
        elif kind != "constexpr":
            yield value


def number_of(parameter: Any) -> float:
    """A scalar's value, or a tensor's bytes."""
    if isinstance(parameter, int | float):
        return parameter
    # A tensor that Triton reinterprets wraps a real one, and that of a warm-up has no size.
    tensor = getattr(parameter, "base", parameter)
    if isinstance(tensor, torch.Tensor):
        return int(tensor.numel() * tensor.element_size())
    return math.inf if hasattr(tensor, "data_ptr") else float(parameter)


def contents_of(tensor: Any) -> torch.Tensor | None:
    """A small tensor's integers, on the host. The copy waits for the GPU."""
    if (
        type(tensor) not in (torch.Tensor, torch.nn.Parameter)
        or tensor.is_meta
        or not tensor.is_contiguous()
        or not 0 < tensor.numel() <= _MOST_STEERING_ELEMENTS
        or (tensor.is_cuda and torch.cuda.is_current_stream_capturing())
    ):
        return None
    return tensor.detach().cpu().to(torch.int64).flatten()
