"""SIMD on 16 pixels: LLVM vectors as Numba values, with Python's operators.

LLVM lowers the vectors to the processor's instruction set (SSE, AVX2, AVX-512, NEON). A value is one of

- *floats*: sixteen float32,
- *colours*: three such vectors, one for each channel. Arithmetic acts on each, and floats broadcast over them,
  so one kernel serves grey (floats) and colour,
- *ints*: sixteen int32,
- *flags*: sixteen booleans, from comparisons. They combine with ``&``, ``|``, ``^`` and ``~``.

Scalars broadcast, as float32 or int32. Arithmetic is exact IEEE: only `fma` is fused, and nothing is reordered.
"""

from unstill.kernels.lanes.arithmetic import (
    all_of,
    any_of,
    as_floats,
    as_ints,
    bit_count,
    channel_count,
    channel_max,
    channel_sum,
    floor,
    fma,
    interleave,
    iota,
    maximum,
    minimum,
    pack_channels,
    reduce_sum,
    rint,
    splat,
    sqrt,
    to_bitmask,
    unpack_channels,
    where,
)
from unstill.kernels.lanes.functions import clamp, exp
from unstill.kernels.lanes.memory import (
    gather,
    load,
    load_ints,
    load_like,
    load_pairs,
    load_pixels,
    prefetch,
    store,
    store_pixels,
)
from unstill.kernels.lanes.processor import FLAG_DTYPE, HAS_AVX512
from unstill.kernels.lanes.values import Lanes

__all__ = [
    "FLAG_DTYPE",
    "HAS_AVX512",
    "Lanes",
    "all_of",
    "any_of",
    "as_floats",
    "as_ints",
    "bit_count",
    "channel_count",
    "channel_max",
    "channel_sum",
    "clamp",
    "exp",
    "floor",
    "fma",
    "gather",
    "interleave",
    "iota",
    "load",
    "load_ints",
    "load_like",
    "load_pairs",
    "load_pixels",
    "maximum",
    "minimum",
    "pack_channels",
    "prefetch",
    "reduce_sum",
    "rint",
    "splat",
    "sqrt",
    "store",
    "store_pixels",
    "to_bitmask",
    "unpack_channels",
    "where",
]  # fmt: skip
