"""Vectors to and from arrays.

An `index` counts elements from the array's first one, whatever its shape; nothing checks bounds. Where a function
takes a `count`, only that many lanes touch memory if it is under 16, and the other lanes load as zero.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from unstill.kernels.arrays import WIDTH
from unstill.kernels.lanes.processor import I32, Ir, booleans_to_flags, call_llvm, flags_to_booleans, shuffle
from unstill.kernels.lanes.values import Lowering, VectorType, colours, flags, floats, ints


class _ArrayAccess:
    """Generates loads and stores at an array index. The array and the index are the first two arguments."""

    def __init__(self, context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> None:
        self.builder, self.dtype = builder, signature.args[0].dtype
        self.element = context.get_data_type(self.dtype)
        self.data = context.make_array(signature.args[0])(context, builder, args[0]).data
        self.index = args[1]
        self._size = context.get_abi_sizeof(self.element)

    def _get_pointer(self, vector: Ir, group: int, offset: int) -> Ir:
        index = self.builder.add(self.builder.mul(self.index, self.index.type(group)), self.index.type(offset))
        return self.builder.bitcast(self.builder.gep(self.data, [index]), vector.as_pointer())

    def _branch_on_count(
        self, count: Ir, emit_full: Callable[[], Ir], emit_partial: Callable[[Ir], Ir], group: int
    ) -> list[Ir]:
        builder, results = self.builder, []
        with builder.if_else(builder.icmp_signed(">=", count, count.type(WIDTH)), likely=True) as (
            full_branch,
            partial_branch,
        ):
            with full_branch:
                results.append((emit_full(), builder.block))
            with partial_branch:
                lanes = builder.select(builder.icmp_signed(">", count, count.type(0)), count, count.type(0))
                results.append((emit_partial(builder.mul(lanes, count.type(group * self._size))), builder.block))
        return results

    def read(self, count: Ir | None = None, group: int = 1, offset: int = 0, length: int | None = None) -> Ir:
        """Load `group` raw elements for each lane."""
        builder, vector = self.builder, ir.VectorType(self.element, length or group * WIDTH)
        pointer = self._get_pointer(vector, group, offset)
        if count is None:
            return builder.load(pointer, align=self._size)

        def emit_partial(size: Ir) -> Ir:
            buffer = cgutils.alloca_once(builder, vector)
            builder.store(ir.Constant(vector, None), buffer)
            cgutils.raw_memcpy(builder, buffer, pointer, size, 1)
            return builder.load(buffer)

        results = self._branch_on_count(count, lambda: builder.load(pointer, align=self._size), emit_partial, group)
        merged = builder.phi(vector)
        for value, block in results:
            merged.add_incoming(value, block)
        return merged

    def write(self, vectors: Sequence[Ir], count: Ir | None = None, offset: int = 0) -> None:
        """Store raw vectors consecutively. Each lane covers `len(vectors)` elements."""
        builder, value_type, group = self.builder, vectors[0].type, len(vectors)
        pointer = self._get_pointer(value_type, group, offset)

        def emit_stores(target: Ir) -> None:
            for number, vector in enumerate(vectors):
                builder.store(vector, builder.gep(target, [I32(number)]), align=self._size)

        def emit_partial(size: Ir) -> None:
            emit_stores(buffer := cgutils.alloca_once(builder, value_type, size=group))
            cgutils.raw_memcpy(builder, pointer, buffer, size, 1)

        if count is None:
            emit_stores(pointer)
        else:
            self._branch_on_count(count, lambda: emit_stores(pointer), emit_partial, group)

    def decode(self, raw: Ir, result: VectorType) -> Ir:
        """Convert 16 raw elements to a vector of type `result`."""
        builder = self.builder
        if result == flags:
            if raw.type == flags.vector:
                return raw
            return booleans_to_flags(builder, builder.icmp_unsigned("!=", raw, ir.Constant(raw.type, None)))
        if isinstance(self.dtype, types.Float):
            return raw if self.dtype == types.float32 else builder.fptrunc(raw, floats.vector)
        if raw.type != ints.vector:
            raw = (builder.sext if getattr(self.dtype, "signed", False) else builder.zext)(raw, ints.vector)
        return raw if result == ints else builder.sitofp(raw, floats.vector)

    def encode(self, vector: Ir, value_type: VectorType) -> Ir:
        """Convert a vector to 16 raw elements."""
        builder, target = self.builder, ir.VectorType(self.element, WIDTH)
        if value_type == flags:
            if self.dtype == types.uint32:
                return vector
            vector = builder.zext(flags_to_booleans(builder, vector), ints.vector)
        if isinstance(self.dtype, types.Float):
            return vector if vector.type == floats.vector else builder.sitofp(vector, target)
        if vector.type == floats.vector:
            vector = builder.fptosi(vector, ints.vector)
        return vector if vector.type == target else builder.trunc(vector, target)


def _get_count_type(count: Any) -> Any:
    """An omitted count keeps its type, which means a full vector."""
    if isinstance(count, types.Integer):
        return types.intp
    return count if isinstance(count, types.Type) else types.Omitted(None)


def _get_count(signature: Any, args: Sequence[Ir]) -> Ir | None:
    return args[-1] if signature.args[-1] == types.intp else None


def _get_pixel_type(frames: Any) -> VectorType:
    return colours if frames.ndim == 4 else floats


def _lower_load(array: Any, count: Any, result: VectorType) -> Lowering:
    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        access = _ArrayAccess(context, builder, signature, args)
        return access.decode(access.read(_get_count(signature, args)), result)

    return result(array, types.intp, _get_count_type(count)), generate


@intrinsic
def load(_typing: Any, array: Any, index: Any, count: Any = None) -> Lowering:
    """Sixteen elements as floats; from an array of booleans or of `FLAG_DTYPE`, as flags."""
    return _lower_load(array, count, flags if array.dtype in (types.boolean, types.uint32) else floats)


@intrinsic
def load_ints(_typing: Any, array: Any, index: Any, count: Any = None) -> Lowering:
    """Sixteen integers of at most 32 bits."""
    return _lower_load(array, count, ints)


@intrinsic
def load_like(_typing: Any, array: Any, index: Any, prototype: Any) -> Lowering:
    """Load a value of the type of `prototype`: for colours, three consecutive vectors."""

    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        access = _ArrayAccess(context, builder, signature, args)
        raw = [access.read(offset=channel * WIDTH) for channel in range(prototype.channels)]
        return prototype.join(builder, [access.decode(vector, prototype) for vector in raw])

    return prototype(array, types.intp, prototype), generate


@intrinsic
def load_pairs(_typing: Any, array: Any, index: Any) -> Lowering:
    """Thirty-two elements as two floats: those at even indices, and those at odd indices."""

    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        access = _ArrayAccess(context, builder, signature, args)
        raw = access.read(length=2 * WIDTH)
        pair = [access.decode(shuffle(builder, raw, raw, range(start, 2 * WIDTH, 2)), floats) for start in range(2)]
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(floats, 2)(array, types.intp), generate


@intrinsic
def load_pixels(_typing: Any, frames: Any, pixel: Any, count: Any = None) -> Lowering:
    """Sixteen pixels of contiguous frames: floats from (N, H, W), colours from (N, H, W, 3). `pixel` counts pixels."""
    result = _get_pixel_type(frames)
    group = result.channels

    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        access = _ArrayAccess(context, builder, signature, args)
        raw = access.read(_get_count(signature, args), group)
        planes = [shuffle(builder, raw, raw, range(channel, group * WIDTH, group)) for channel in range(group)]
        return result.join(builder, [access.decode(plane, floats) for plane in planes])

    return result(frames, types.intp, _get_count_type(count)), generate


@intrinsic
def store(_typing: Any, array: Any, index: Any, value: Any, count: Any = None) -> Lowering:
    """Write a vector, or colours as three in a row. Floats are truncated for an integer array, and must fit it."""

    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        access = _ArrayAccess(context, builder, signature, args)
        for channel, vector in enumerate(value.split(builder, args[2])):
            access.write([access.encode(vector, value)], _get_count(signature, args), offset=channel * WIDTH)
        return context.get_dummy_value()

    return types.none(array, types.intp, value, _get_count_type(count)), generate


def _interleave_channels(builder: Ir, first: Ir, second: Ir, third: Ir) -> list[Ir]:
    """Return three vectors: without AVX-512, LLVM would build a single 48-byte vector byte by byte."""
    pieces = []
    for start in range(0, 3 * WIDTH, WIDTH):
        sources = [divmod(start + lane, 3) for lane in range(WIDTH)]
        two = shuffle(builder, first, second, (pixel + WIDTH * (channel == 1) for pixel, channel in sources))
        order = (WIDTH + pixel if channel == 2 else lane for lane, (pixel, channel) in enumerate(sources))
        pieces.append(shuffle(builder, two, third, order))
    return pieces


@intrinsic
def store_pixels(_typing: Any, frames: Any, pixel: Any, value: Any, count: Any = None) -> Lowering:
    """The reverse of `load_pixels`: colours are written interleaved, whatever the array's shape."""

    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        access = _ArrayAccess(context, builder, signature, args)
        raw = [access.encode(vector, value) for vector in value.split(builder, args[2])]
        access.write(_interleave_channels(builder, *raw) if value.channels == 3 else raw, _get_count(signature, args))
        return context.get_dummy_value()

    return types.none(frames, types.intp, value, _get_count_type(count)), generate


@intrinsic
def gather(_typing: Any, array: Any, indices: Any) -> Lowering:
    """The elements at sixteen indices, as floats. Far slower than `load`."""

    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        access = _ArrayAccess(context, builder, signature, args)
        raw = ir.Constant(ir.VectorType(access.element, WIDTH), None)
        for lane in map(I32, range(WIDTH)):
            element = builder.load(builder.gep(access.data, [builder.extract_element(args[1], lane)]))
            raw = builder.insert_element(raw, element, lane)
        return access.decode(raw, floats)

    return floats(array, ints), generate


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Lowering:
    """Prefetch an element's cache line. An index out of bounds is harmless."""

    def generate(context: Any, builder: Ir, signature: Any, args: Sequence[Ir]) -> Ir:
        access = _ArrayAccess(context, builder, signature, args)
        address = builder.bitcast(builder.gep(access.data, [access.index]), cgutils.voidptr_t)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))
        return context.get_dummy_value()

    return types.none(array, types.intp), generate
