"""Dot products of 8-bit integers, four products a lane, with the same result on every processor.

Without VNNI a lane accumulates two 16-bit sums: one of bytes 0 and 1, and one of bytes 2 and 3. The caller keeps the
inputs at most 127, and calls `widen_sums` before either sum can overflow.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from unstill.kernels.arrays import WIDTH
from unstill.kernels.lanes.processor import _FEATURES, I32, Ir, call_llvm, shuffle
from unstill.kernels.lanes.values import Lowering, broadcast, ints

_VNNI_LANES = 16 if "+avx512vnni" in _FEATURES else 8 if "+avxvnni" in _FEATURES else 0
_HAS_VNNI, _HAS_AVX2 = WIDTH > 1 and _VNNI_LANES > 0, WIDTH > 1 and "+avx2" in _FEATURES
_AVX2_LANES = 8
_I8, _I16 = ir.IntType(8), ir.IntType(16)


def _reinterpret(builder: Ir, vector: Ir, element: Ir) -> Ir:
    bit_count = vector.type.count * vector.type.element.width
    return builder.bitcast(vector, ir.VectorType(element, bit_count // element.width))


def _map_registers(builder: Ir, lane_count: int, emit: Any, *vectors: Ir) -> Ir:
    """Apply `emit` to each register of `lane_count` lanes, and concatenate the results."""
    results = [
        _reinterpret(builder, emit(*(shuffle(builder, v, v, range(at, at + lane_count)) for v in vectors)), I32)
        for at in range(0, WIDTH, lane_count)
    ]
    return shuffle(builder, results[0], results[-1], range(WIDTH))


def _emit_vnni(builder: Ir, sums: Ir, inputs: Ir, weights: Ir) -> Ir:
    # Assembly, because the signature of LLVM's intrinsic differs between its versions.
    prefix, constraints = ("", "=v,0,v,v") if _VNNI_LANES == WIDTH else ("{vex} ", "=x,0,x,x")
    signature = ir.FunctionType(sums.type, [sums.type] * 3)
    return builder.asm(signature, f"{prefix}vpdpbusd $3, $2, $0", constraints, [sums, inputs, weights], False)


def _emit_avx2(builder: Ir, sums: Ir, inputs: Ir, weights: Ir) -> Ir:
    sums, operands = _reinterpret(builder, sums, _I16), (_reinterpret(builder, v, _I8) for v in (inputs, weights))
    return builder.add(sums, call_llvm(builder, "x86.avx2.pmadd.ub.sw", sums.type, *operands))


def _split_signed(builder: Ir, vector: Ir) -> tuple[Ir, Ir]:
    """Return the sign-extended low and high halves of each element."""
    shift = ir.Constant(vector.type, [vector.type.element.width // 2] * vector.type.count)
    return builder.ashr(builder.shl(vector, shift), shift), builder.ashr(vector, shift)


def _emit_portable(builder: Ir, *vectors: Ir) -> Ir:
    sums, inputs, weights = (_reinterpret(builder, vector, _I16) for vector in vectors)
    for factors in zip(_split_signed(builder, inputs), _split_signed(builder, weights), strict=True):
        sums = builder.add(sums, builder.mul(*factors))
    return sums


@intrinsic
def accumulate_dot(_typing: Any, sums: Any, inputs: Any, offset: Any, weights: Any) -> Lowering:
    """Add the dot product of the four bytes at `inputs[offset]` and each lane's four signed bytes to `sums`."""
    lane_count, emit = (
        (_VNNI_LANES, _emit_vnni) if _HAS_VNNI else (_AVX2_LANES, _emit_avx2) if _HAS_AVX2 else (WIDTH, _emit_portable)
    )

    def generate(context: Any, builder: Ir, _signature: Any, args: Sequence[Ir]) -> Ir:
        address = builder.gep(context.make_array(inputs)(context, builder, args[1]).data, [args[2]])
        word = builder.load(builder.bitcast(address, I32.as_pointer()), align=4)
        (words,) = broadcast(context, builder, word, types.int32, ints)
        return _map_registers(builder, lane_count, lambda *parts: emit(builder, *parts), args[0], words, args[3])

    return ints(ints, inputs, types.intp, ints), generate


@intrinsic
def widen_sums(_typing: Any, sums: Any) -> Lowering:
    """Convert the result of `accumulate_dot` to one 32-bit integer a lane."""

    def generate(_context: Any, builder: Ir, _signature: Any, args: Sequence[Ir]) -> Ir:
        return args[0] if _HAS_VNNI else builder.add(*_split_signed(builder, args[0]))

    return ints(ints), generate
