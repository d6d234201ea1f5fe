"""Flush-to-zero mode for kernels.

State that decays toward zero turns subnormal after thousands of frames, and many x86 processors then take a hundred
times longer for each operation. Between the two calls, subnormal results are zero. Other targets ignore the calls.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from unstill.kernels.lanes.processor import I32, Ir, call_llvm
from unstill.kernels.lanes.values import Lowering

_FLUSH_TO_ZERO = 0x8000


def _access_mxcsr(builder: Ir, instruction: str, value: Ir) -> Ir:
    if not builder.module.triple.startswith("x86_64"):
        return value
    slot = cgutils.alloca_once_value(builder, value)
    call_llvm(builder, f"x86.sse.{instruction}", ir.VoidType(), builder.bitcast(slot, cgutils.voidptr_t))
    return builder.load(slot)


@intrinsic
def flush_subnormals(_typing: Any) -> Lowering:
    """Enable flush-to-zero on this thread. Pass the result to `restore_subnormals` before the kernel returns."""

    def generate(_context: Any, builder: Ir, _signature: Any, _args: Sequence[Ir]) -> Ir:
        previous = _access_mxcsr(builder, "stmxcsr", I32(0))
        _access_mxcsr(builder, "ldmxcsr", builder.or_(previous, I32(_FLUSH_TO_ZERO)))
        return previous

    return types.int32(), generate


@intrinsic
def restore_subnormals(_typing: Any, previous: Any) -> Lowering:
    def generate(context: Any, builder: Ir, _signature: Any, args: Sequence[Ir]) -> Ir:
        _access_mxcsr(builder, "ldmxcsr", args[0])
        return context.get_dummy_value()

    return types.none(types.int32), generate
