"""Masking by bitwise AND, which is cheaper than `where` on processors without mask registers."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from unstill.kernels.lanes.processor import Ir
from unstill.kernels.lanes.values import Lowering, flags, ints


@intrinsic
def zero_unless(_typing: Any, condition: Any, value: Any) -> Lowering:
    """Equal to `where(condition, value, 0)` for a vector `value`."""

    def mask_vector(builder: Ir, mask: Ir, vector: Ir) -> Ir:
        if mask.type != ints.vector:
            return builder.select(mask, vector, ir.Constant(vector.type, None))
        return builder.bitcast(builder.and_(mask, builder.bitcast(vector, ints.vector)), vector.type)

    def generate(_context: Any, builder: Ir, _signature: Any, args: Sequence[Ir]) -> Ir:
        return value.join(builder, [mask_vector(builder, args[0], vector) for vector in value.split(builder, args[1])])

    return value(flags, value), generate
