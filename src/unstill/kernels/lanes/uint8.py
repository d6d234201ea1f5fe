"""Vectors of 16 unsigned bytes, which fit in one SSE register. A pixel value is a tuple with one for each channel."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from unstill.kernels.arrays import WIDTH
from unstill.kernels.lanes.memory import _ArrayAccess
from unstill.kernels.lanes.processor import I32, Ir, booleans_to_flags, call_llvm, shuffle
from unstill.kernels.lanes.values import Lowering, flags

_BYTES, _WORDS = (ir.VectorType(ir.IntType(bits), WIDTH) for bits in (8, 16))


class _ByteVectorType(types.Type):
    pass


_uint8s = _ByteVectorType("uint8s")
register_model(_ByteVectorType)(lambda manager, value_type: models.PrimitiveModel(manager, value_type, _BYTES))


def _lower(signature: Any, emit: Callable[..., Ir]) -> Lowering:
    return signature, lambda _context, builder, _signature, args: emit(builder, *args)


def _emit_splat(builder: Ir, value: Ir, vector_type: Ir) -> Ir:
    first = builder.insert_element(ir.Constant(vector_type, None), builder.trunc(value, vector_type.element), I32(0))
    return shuffle(builder, first, first, [0] * WIDTH)


def _emit_saturating(operation: str, builder: Ir, a: Ir, b: Ir) -> Ir:
    return call_llvm(builder, f"u{operation}.sat.v{WIDTH}{a.type.element}", a.type, a, b)


@intrinsic
def zeros(_typing: Any) -> Lowering:
    return _lower(_uint8s(), lambda _: ir.Constant(_BYTES, None))


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Lowering:
    return _uint8s(array, types.intp), lambda *arguments: _ArrayAccess(*arguments).read()


@intrinsic
def load_pixels(_typing: Any, frames: Any, pixel: Any, count: Any) -> Lowering:
    """As `lanes.load_pixels`, from uint8 frames."""
    channel_count = 3 if frames.ndim == 4 else 1

    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        raw, length = (
            _ArrayAccess(context, builder, signature, args).read(args[2], channel_count),
            channel_count * WIDTH,
        )
        planes = [shuffle(builder, raw, raw, range(channel, length, channel_count)) for channel in range(channel_count)]
        return context.make_tuple(builder, signature.return_type, planes)

    return types.UniTuple(_uint8s, channel_count)(frames, types.intp, types.intp), generate


@intrinsic
def is_within_distance(_typing: Any, array: Any, index: Any, pixels: Any, limit: Any) -> Lowering:
    """Return 1 where the squared distance from the planes at `index` to `pixels` is below `limit` (< 2 ** 16)."""

    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        access, squares = _ArrayAccess(context, builder, signature, args), []
        for channel in range(len(pixels)):
            a, b = access.read(offset=channel * WIDTH), builder.extract_value(args[2], channel)
            difference = builder.or_(_emit_saturating("sub", builder, a, b), _emit_saturating("sub", builder, b, a))
            squares.append(builder.mul(wide := builder.zext(difference, _WORDS), wide))
        distance = functools.reduce(functools.partial(_emit_saturating, "add", builder), squares)
        return builder.zext(builder.icmp_unsigned("<", distance, _emit_splat(builder, args[3], _WORDS)), _BYTES)

    return _uint8s(array, types.intp, pixels, types.intp), generate


@intrinsic
def add_saturating(_typing: Any, a: Any, b: Any) -> Lowering:
    return _lower(_uint8s(_uint8s, _uint8s), functools.partial(_emit_saturating, "add"))


@intrinsic
def subtract_saturating(_typing: Any, a: Any, b: Any) -> Lowering:
    return _lower(_uint8s(_uint8s, _uint8s), functools.partial(_emit_saturating, "sub"))


@intrinsic
def minimum(_typing: Any, a: Any, b: Any) -> Lowering:
    return _lower(
        _uint8s(_uint8s, _uint8s), lambda builder, *args: call_llvm(builder, f"umin.v{WIDTH}i8", _BYTES, *args)
    )


@intrinsic
def bitwise_or(_typing: Any, a: Any, b: Any) -> Lowering:
    return _lower(_uint8s(_uint8s, _uint8s), ir.IRBuilder.or_)


@intrinsic
def bitwise_and(_typing: Any, a: Any, b: Any) -> Lowering:
    return _lower(_uint8s(_uint8s, _uint8s), ir.IRBuilder.and_)


def _emit_at_least(builder: Ir, value: Ir, bound: Ir) -> Ir:
    return builder.icmp_unsigned(">=", value, _emit_splat(builder, bound, _BYTES))


@intrinsic
def is_at_least(_typing: Any, value: Any, bound: Any) -> Lowering:
    """Return `value >= bound` as flags, for an integer `bound` from 0 to 255."""
    return _lower(
        flags(_uint8s, types.intp), lambda builder, *args: booleans_to_flags(builder, _emit_at_least(builder, *args))
    )


@intrinsic
def get_at_least_bits(_typing: Any, value: Any, bound: Any) -> Lowering:
    """As `to_bitmask(is_at_least(value, bound))`, without widening the flags."""

    def emit(builder: Ir, *args: Ir) -> Ir:
        return builder.zext(builder.bitcast(_emit_at_least(builder, *args), ir.IntType(WIDTH)), ir.IntType(64))

    return _lower(types.int64(_uint8s, types.intp), emit)
