"""Scratch space for kernels, which cannot allocate."""

from collections.abc import Sequence
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from unstill.kernels.lanes.processor import Ir
from unstill.kernels.lanes.values import Lowering


@intrinsic(prefer_literal=True)
def allocate_stack_array(_typing: Any, size: Any, dtype: Any) -> Lowering | None:
    """Allocate an uninitialised 1-D array, valid until the calling function returns. `size` is a small constant."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Ir, _signature: Any, _args: Sequence[Ir]) -> Ir:
        element = context.get_data_type(array_type.dtype)
        with builder.goto_entry_block():
            data = builder.alloca(element, size.literal_value)
            data.align = 64
        length, stride = map(cgutils.intp_t, (size.literal_value, context.get_abi_sizeof(element)))
        array = context.make_array(array_type)(context, builder)
        context.populate_array(array, data=data, shape=[length], strides=[stride], itemsize=stride, meminfo=None)
        return array._getvalue()

    return array_type(size, dtype), generate
