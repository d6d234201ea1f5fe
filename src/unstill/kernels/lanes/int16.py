"""Vectors of 16 16-bit integers, which fit in one AVX2 register. Each function states how it reads their sign."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from unstill.kernels.arrays import WIDTH
from unstill.kernels.lanes.memory import _ArrayAccess
from unstill.kernels.lanes.processor import _FEATURES, Ir, call_llvm
from unstill.kernels.lanes.values import Lowering, floats, ints

_WORDS = ir.VectorType(ir.IntType(16), WIDTH)


class _WordVectorType(types.Type):
    pass


_int16s = _WordVectorType("int16s")
register_model(_WordVectorType)(lambda manager, value_type: models.PrimitiveModel(manager, value_type, _WORDS))


def _lower(signature: Any, emit: Callable[..., Ir]) -> Lowering:
    return signature, lambda _context, builder, _signature, args: emit(builder, *args)


def _lower_binary(emit: Callable[[Ir, Ir, Ir], Ir]) -> Lowering:
    return _lower(_int16s(_int16s, _int16s), emit)


def _bind_intrinsic(name: str) -> Callable[..., Ir]:
    return lambda builder, *args: call_llvm(builder, f"{name}.v{WIDTH}i16", _WORDS, *args)


def _emit_multiply_high(builder: Ir, a: Ir, b: Ir) -> Ir:
    if "+avx2" in _FEATURES:  # LLVM misses the pattern below when it hoists an operand's extension out of a loop
        return call_llvm(builder, "x86.avx2.pmulhu.w", _WORDS, a, b)
    product = builder.mul(builder.zext(a, ints.vector), builder.zext(b, ints.vector))
    return builder.trunc(builder.lshr(product, ir.Constant(ints.vector, [16] * WIDTH)), _WORDS)


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Lowering:
    return _int16s(array, types.intp), lambda *arguments: _ArrayAccess(*arguments).read()


@intrinsic
def store(_typing: Any, array: Any, index: Any, value: Any) -> Lowering:
    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        _ArrayAccess(context, builder, signature, args).write([args[2]])
        return context.get_dummy_value()

    return types.none(array, types.intp, _int16s), generate


@intrinsic
def from_ints(_typing: Any, value: Any) -> Lowering:
    """Keep the low 16 bits."""
    return _lower(_int16s(ints), lambda builder, vector: builder.trunc(vector, _WORDS))


@intrinsic
def unsigned_to_floats(_typing: Any, value: Any) -> Lowering:
    return _lower(floats(_int16s), lambda builder, vector: builder.uitofp(vector, floats.vector))


@intrinsic
def add(_typing: Any, a: Any, b: Any) -> Lowering:
    return _lower_binary(ir.IRBuilder.add)


@intrinsic
def subtract(_typing: Any, a: Any, b: Any) -> Lowering:
    return _lower_binary(ir.IRBuilder.sub)


@intrinsic
def multiply_high(_typing: Any, a: Any, b: Any) -> Lowering:
    """Return the high half of the unsigned product: `a` scaled by `b / 65536`."""
    return _lower_binary(_emit_multiply_high)


@intrinsic
def unsigned_minimum(_typing: Any, a: Any, b: Any) -> Lowering:
    return _lower_binary(_bind_intrinsic("umin"))


@intrinsic
def unsigned_maximum(_typing: Any, a: Any, b: Any) -> Lowering:
    return _lower_binary(_bind_intrinsic("umax"))


@intrinsic
def absolute_difference(_typing: Any, a: Any, b: Any) -> Lowering:
    """Return the unsigned distance between signed values."""
    emit_max, emit_min = _bind_intrinsic("smax"), _bind_intrinsic("smin")
    return _lower_binary(lambda builder, *args: builder.sub(emit_max(builder, *args), emit_min(builder, *args)))


@intrinsic
def compare_greater(_typing: Any, a: Any, b: Any) -> Lowering:
    """Return 32767 where signed `a` exceeds signed `b`, and 0 elsewhere."""
    results = [ir.Constant(_WORDS, [value] * WIDTH) for value in (32767, 0)]
    return _lower_binary(lambda builder, *args: builder.select(builder.icmp_signed(">", *args), *results))
