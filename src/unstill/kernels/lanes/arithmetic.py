"""Operators and functions on vectors. Each intrinsic's first argument is Numba's; kernels do not pass it."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

from unstill.kernels.arrays import WIDTH
from unstill.kernels.lanes.processor import (
    Ir,
    booleans_to_flags,
    call_llvm,
    emit_any,
    emit_select,
    flags_to_booleans,
    shuffle,
)
from unstill.kernels.lanes.values import (
    Lowering,
    VectorType,
    broadcast,
    colours,
    flags,
    floats,
    get_common_type,
    ints,
    lower_elementwise,
)

_B = ir.IRBuilder


def _register_operator(symbols: Sequence[Any], lower: Callable[..., Lowering | None], arity: int = 2) -> None:
    """Define operators on vectors. Unlike `overload`, this compiles no function for each use."""

    class Typing(AbstractTemplate):
        def generic(self, value_types: Sequence[Any], _keywords: Any) -> Any:
            usable = all(
                isinstance(value_type, VectorType | types.Number | types.Boolean) for value_type in value_types
            )
            lowering = (
                usable and any(isinstance(value_type, VectorType) for value_type in value_types) and lower(*value_types)
            )
            return lowering[0] if lowering else None

    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        lowering = lower(*signature.args)
        assert lowering
        return lowering[1](context, builder, signature, args)

    mixed = [pair for scalar in (types.Number, types.Boolean) for pair in ((VectorType, scalar), (scalar, VectorType))]
    for symbol in symbols:
        infer_global(symbol)(Typing)
        for operands in [(VectorType,) * arity, *(mixed if arity == 2 else [])]:
            lower_builtin(symbol, *operands)(generate)


def _lower_numeric(on_floats: Callable[..., Ir], on_ints: Callable[..., Ir] | None = None) -> Callable[..., Lowering]:
    def lower(*value_types: Any) -> Lowering:
        operand = get_common_type(*value_types, ints if on_ints else floats)
        return lower_elementwise(on_ints if on_ints and operand == ints else on_floats, value_types, operand)

    return lower


def _lower_bitwise(emit: Callable[..., Ir]) -> Callable[..., Lowering | None]:
    return lambda *value_types: (
        lower_elementwise(emit, value_types, get_common_type(*value_types))
        if get_common_type(*value_types) in (flags, ints)
        else None
    )


def _emit_comparison(builder: Ir, sign: str, a: Ir, b: Ir) -> Ir:
    if a.type == ints.vector:
        return builder.icmp_signed(sign, a, b)
    return (builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered)(sign, a, b)


def _lower_comparison(sign: str) -> Callable[..., Lowering | None]:
    def lower(*value_types: Any) -> Lowering | None:
        operand = get_common_type(*value_types, ints)
        if operand == colours:
            return None
        return lower_elementwise(
            lambda builder, a, b: booleans_to_flags(builder, _emit_comparison(builder, sign, a, b)),
            value_types,
            operand,
            flags,
        )

    return lower


def _lower_extremum(sign: str) -> Callable[..., Lowering]:
    def emit(builder: Ir, a: Ir, b: Ir) -> Ir:
        return builder.select(_emit_comparison(builder, sign, a, b), a, b)

    return _lower_numeric(emit, emit)


def _bind_intrinsic(name: str, element: str = "f32", *extra: Ir) -> Callable[..., Ir]:
    return lambda builder, *args: call_llvm(builder, f"{name}.v{WIDTH}{element}", args[0].type, *args, *extra)


_register_operator([operator.add, operator.iadd], _lower_numeric(_B.fadd, _B.add))
_register_operator([operator.sub, operator.isub], _lower_numeric(_B.fsub, _B.sub))
_register_operator([operator.mul, operator.imul], _lower_numeric(_B.fmul, _B.mul))
_register_operator([operator.truediv, operator.itruediv], _lower_numeric(_B.fdiv))
_register_operator([operator.neg], _lower_numeric(_B.fneg, _B.neg), arity=1)
_register_operator(
    [abs], _lower_numeric(_bind_intrinsic("fabs"), _bind_intrinsic("abs", "i32", ir.IntType(1)(0))), arity=1
)
_register_operator([operator.and_, operator.iand], _lower_bitwise(_B.and_))
_register_operator([operator.or_, operator.ior], _lower_bitwise(_B.or_))
_register_operator([operator.xor, operator.ixor], _lower_bitwise(_B.xor))
_register_operator([operator.lshift], _lower_bitwise(_B.shl))
_register_operator([operator.rshift], _lower_bitwise(_B.ashr))
_register_operator([operator.invert], _lower_bitwise(_B.not_), arity=1)
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _register_operator([getattr(operator, _name)], _lower_comparison(_sign))


@intrinsic
def splat(_typing: Any, value: Any) -> Lowering:
    """Broadcast a number to floats, or a boolean to flags."""
    return lower_elementwise(lambda _, vector: vector, [value], flags if isinstance(value, types.Boolean) else floats)


@intrinsic
def iota(_typing: Any) -> Lowering:
    """Return the lane indices, 0 to 15, as ints."""
    return ints(), lambda *_: ir.Constant(ints.vector, list(range(WIDTH)))


@intrinsic
def where(_typing: Any, condition: Any, a: Any, b: Any) -> Lowering:
    """`a` in the lanes where the flag is set, `b` elsewhere. Two scalars give floats."""
    has_vector = isinstance(a, VectorType) or isinstance(b, VectorType)
    result = get_common_type(a, b) if has_vector else floats

    def generate(context: Any, builder: Ir, _signature: Any, args: Sequence[Ir]) -> Ir:
        choices = (broadcast(context, builder, args[1], a, result), broadcast(context, builder, args[2], b, result))
        return result.join(builder, [emit_select(builder, args[0], *pair) for pair in zip(*choices, strict=True)])

    return result(flags, a, b), generate


@intrinsic
def minimum(_typing: Any, a: Any, b: Any) -> Lowering:
    """The smaller of the two; `b` where either is NaN."""
    return _lower_extremum("<")(a, b)


@intrinsic
def maximum(_typing: Any, a: Any, b: Any) -> Lowering:
    """The larger of the two; `b` where either is NaN."""
    return _lower_extremum(">")(a, b)


@intrinsic
def fma(_typing: Any, a: Any, b: Any, c: Any) -> Lowering:
    """`a * b + c`, in one rounding where the processor can: results may differ between machines."""
    return _lower_numeric(_bind_intrinsic("fmuladd"))(a, b, c)


@intrinsic
def sqrt(_typing: Any, value: Any) -> Lowering:
    return _lower_numeric(_bind_intrinsic("sqrt"))(value)


@intrinsic
def floor(_typing: Any, value: Any) -> Lowering:
    return _lower_numeric(_bind_intrinsic("floor"))(value)


@intrinsic
def rint(_typing: Any, value: Any) -> Lowering:
    """Round half to even."""
    return _lower_numeric(_bind_intrinsic("rint"))(value)


@intrinsic
def as_ints(_typing: Any, value: Any) -> Lowering:
    """Floats truncated toward zero (they must fit), flags as 0 and 1, or an integer in every lane."""
    if get_common_type(value) == floats:
        return lower_elementwise(lambda builder, vector: builder.fptosi(vector, ints.vector), [value], floats, ints)
    return lower_elementwise(lambda _, vector: vector, [value], ints)


@intrinsic
def as_floats(_typing: Any, value: Any) -> Lowering:
    return lower_elementwise(lambda _, vector: vector, [value], floats)


@intrinsic
def from_float_bits(_typing: Any, value: Any) -> Lowering:
    return lower_elementwise(lambda builder, vector: builder.bitcast(vector, floats.vector), [value], ints, floats)


@intrinsic
def bit_count(_typing: Any, value: Any) -> Lowering:
    return lower_elementwise(_bind_intrinsic("ctpop", "i32"), [value], ints)


def _lower_reduction(result: Any, operand: VectorType, emit: Callable[[Ir, Ir], Ir]) -> Lowering:
    return result(operand), lambda _context, builder, _signature, args: emit(builder, args[0])


@intrinsic
def any_of(_typing: Any, condition: Any) -> Lowering:
    return _lower_reduction(types.boolean, flags, emit_any)


@intrinsic
def all_of(_typing: Any, condition: Any) -> Lowering:
    return _lower_reduction(
        types.boolean, flags, lambda builder, value: builder.not_(emit_any(builder, builder.not_(value)))
    )


@intrinsic
def to_bitmask(_typing: Any, condition: Any) -> Lowering:
    """Pack the flags into an integer, lane 0 in the lowest bit."""

    def emit(builder: Ir, value: Ir) -> Ir:
        return builder.zext(builder.bitcast(flags_to_booleans(builder, value), ir.IntType(WIDTH)), ir.IntType(64))

    return _lower_reduction(types.int64, flags, emit)


@intrinsic
def reduce_sum(_typing: Any, value: Any) -> Lowering:
    """The sum over the lanes of floats, in an order that is the same on every processor."""

    def emit(builder: Ir, vector: Ir) -> Ir:
        while (half := vector.type.count // 2) > 0:
            vector = builder.fadd(
                *(shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half))
            )
        return builder.extract_element(vector, ints.vector.element(0))

    return _lower_reduction(types.float32, floats, emit)


@intrinsic
def interleave(_typing: Any, a: Any, b: Any) -> Lowering:
    """The 32 floats a0, b0, a1, b1, ... as two vectors."""
    order = [lane + offset for lane in range(WIDTH) for offset in (0, WIDTH)]

    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        halves = [shuffle(builder, args[0], args[1], order[start : start + WIDTH]) for start in (0, WIDTH)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(floats, 2)(floats, floats), generate


def _fold_channels(value: Any, emit: Callable[[Ir, Ir, Ir], Ir]) -> Lowering:
    def fold(builder: Ir, pixel: Ir) -> Ir:
        result, *rest = value.split(builder, pixel)
        for channel in rest:
            result = emit(builder, result, channel)
        return result

    return _lower_reduction(floats, value, fold)


@intrinsic
def channel_sum(_typing: Any, value: Any) -> Lowering:
    """`(first + second) + third` of colours; floats unchanged."""
    return _fold_channels(value, _B.fadd)


@intrinsic
def channel_max(_typing: Any, value: Any) -> Lowering:
    return _fold_channels(value, lambda builder, a, b: builder.select(_emit_comparison(builder, ">", a, b), a, b))


@intrinsic
def channel_count(_typing: Any, value: Any) -> Lowering:
    """1 or 3. It is a constant, so a branch on it costs nothing."""
    return types.intp(value), lambda context, *_: context.get_constant(types.intp, value.channels)


@intrinsic
def unpack_channels(_typing: Any, value: Any) -> Lowering:
    """Split colours into three floats. Grey floats are returned three times."""

    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        return context.make_tuple(builder, signature.return_type, broadcast(context, builder, args[0], value, colours))

    return types.UniTuple(floats, 3)(value), generate


@intrinsic
def pack_channels(_typing: Any, first: Any, second: Any, third: Any) -> Lowering:
    """Combine three floats or scalars into colours."""

    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        pairs = zip(args, signature.args, strict=True)
        return colours.join(builder, [broadcast(context, builder, *pair, floats)[0] for pair in pairs])

    return colours(first, second, third), generate
