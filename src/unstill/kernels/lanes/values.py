"""The vector types, and how operands broadcast to them."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from unstill.kernels.arrays import WIDTH
from unstill.kernels.lanes.processor import FLAG, I32, Ir, flags_to_booleans, shuffle

Lanes = Any
"""Annotates a vector value inside a kernel."""

Lowering = tuple[Any, Callable[..., Ir]]


class VectorType(types.Type):
    def __init__(self, name: str, element: Ir, scalar: Any, channels: int = 1) -> None:
        super().__init__(name)
        self.vector, self.scalar, self.channels = ir.VectorType(element, WIDTH), scalar, channels

    def split(self, builder: Ir, value: Ir) -> list[Ir]:
        """Return one LLVM vector for each channel."""
        return [value] if self.channels == 1 else cgutils.unpack_tuple(builder, value, self.channels)

    def join(self, builder: Ir, vectors: Sequence[Ir]) -> Ir:
        return vectors[0] if self.channels == 1 else cgutils.pack_array(builder, vectors)


flags = VectorType("flags", FLAG, types.boolean)
ints = VectorType("ints", I32, types.int32)
floats = VectorType("floats", ir.FloatType(), types.float32)
colours = VectorType("colours", ir.FloatType(), types.float32, channels=3)
_NARROW_TO_WIDE = [flags, ints, floats, colours]


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, value_type: VectorType) -> None:
        super().__init__(
            manager,
            value_type,
            value_type.vector if value_type.channels == 1 else ir.ArrayType(value_type.vector, value_type.channels),
        )


def get_common_type(*value_types: Any) -> VectorType:
    """Return the narrowest vector type that holds all the operands."""

    def to_vector_type(value_type: Any) -> VectorType:
        if isinstance(value_type, VectorType):
            return value_type
        return (
            flags
            if isinstance(value_type, types.Boolean)
            else ints
            if isinstance(value_type, types.Integer)
            else floats
        )

    return max(map(to_vector_type, value_types), key=_NARROW_TO_WIDE.index)


def broadcast(context: Any, builder: Ir, value: Ir, value_type: Any, target: VectorType) -> list[Ir]:
    """Convert a scalar or vector to the channels of `target`."""
    if value_type == target:
        return target.split(builder, value)
    if not isinstance(value_type, VectorType):
        scalar = context.cast(builder, value, value_type, target.scalar)
        if target == flags:
            scalar = builder.sext(scalar, FLAG)
        first = builder.insert_element(ir.Constant(target.vector, None), scalar, I32(0))
        value = shuffle(builder, first, first, [0] * WIDTH)
    elif value_type == flags:
        value = (builder.zext if target == ints else builder.uitofp)(flags_to_booleans(builder, value), target.vector)
    elif value_type == ints:
        value = builder.sitofp(value, target.vector)
    return [value] * target.channels


def lower_elementwise(
    emit: Callable[..., Ir], value_types: Sequence[Any], operand: VectorType, result: VectorType | None = None
) -> Lowering:
    """Return the signature and code generator that apply `emit(builder, *vectors)` to each channel of `operand`."""
    returned = result or operand

    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        operands = [broadcast(context, builder, *pair, operand) for pair in zip(args, signature.args, strict=True)]
        return returned.join(builder, [emit(builder, *vectors) for vectors in zip(*operands, strict=True)])

    return returned(*value_types), generate
