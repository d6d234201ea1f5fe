"""Processor-specific code generation: the representation of flags.

AVX2 has no mask registers. By default LLVM packs flags into bytes, unpacks them at each use, and turns a select before
a store into a masked store, which is very slow on AMD processors. So with AVX2 a flag is 32 equal bits.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, config

from unstill.kernels.arrays import WIDTH

Ir = Any
I32 = ir.IntType(32)

_FEATURES = (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
HAS_AVX512 = "+avx512f" in _FEATURES
_WIDE_FLAGS = "+avx2" in _FEATURES and not HAS_AVX512

FLAG = I32 if _WIDE_FLAGS else ir.IntType(1)
FLAG_DTYPE = np.uint32 if _WIDE_FLAGS else np.bool_
"""The dtype of scratch arrays whose flags load and store without conversion."""

_FLAGS, _REGISTER = ir.VectorType(FLAG, WIDTH), ir.VectorType(ir.FloatType(), WIDTH // 2)


def shuffle(builder: Ir, first: Ir, second: Ir, positions: Iterable[int]) -> Ir:
    order = list(positions)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(order)), order))


def call_llvm(builder: Ir, name: str, result: Ir, *args: Ir) -> Ir:
    """Call an LLVM intrinsic."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), args)


def _split_halves(builder: Ir, vector: Ir) -> list[Ir]:
    return [shuffle(builder, vector, vector, range(start, start + WIDTH // 2)) for start in (0, WIDTH // 2)]


def _map_registers(builder: Ir, emit: Callable[..., Ir], *vectors: Ir) -> Ir:
    registers = ([builder.bitcast(half, _REGISTER) for half in _split_halves(builder, vector)] for vector in vectors)
    low, high = map(emit, *registers, strict=False)
    return builder.bitcast(shuffle(builder, low, high, range(WIDTH)), vectors[0].type)


def booleans_to_flags(builder: Ir, booleans: Ir) -> Ir:
    """Convert the result of an LLVM comparison to flags."""
    if not _WIDE_FLAGS:
        return booleans

    def emit_barrier(half: Ir) -> Ir:  # empty inline assembly, which stops LLVM from narrowing the flags
        return builder.asm(ir.FunctionType(_REGISTER, [_REGISTER]), "", "=x,0", [half], side_effect=False)

    return _map_registers(builder, emit_barrier, builder.sext(booleans, _FLAGS))


def flags_to_booleans(builder: Ir, flags: Ir) -> Ir:
    return builder.icmp_signed("<", flags, ir.Constant(flags.type, None)) if _WIDE_FLAGS else flags


def emit_any(builder: Ir, flags: Ir) -> Ir:
    booleans = flags_to_booleans(builder, builder.or_(*_split_halves(builder, flags)) if _WIDE_FLAGS else flags)
    bits = ir.IntType(booleans.type.count)
    return builder.icmp_unsigned("!=", builder.bitcast(booleans, bits), bits(0))


def emit_select(builder: Ir, flags: Ir, if_set: Ir, otherwise: Ir) -> Ir:
    if not _WIDE_FLAGS:
        return builder.select(flags, if_set, otherwise)
    blend = functools.partial(call_llvm, builder, "x86.avx.blendv.ps.256", _REGISTER)
    return _map_registers(builder, blend, otherwise, if_set, flags)
