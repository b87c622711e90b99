"""The few machine operations that Numba has no words for. Only compiled code can call them,
but for `aligned_zeros`.

Every number comes back as a signed 64-bit integer, since Numba makes floats of mixed signed and unsigned.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from greywatch.jit import Array, Row

_WORD = ir.IntType(64)
_CACHE_LINE = 64


def aligned_zeros(count: int, dtype: np.dtype) -> Array:
    """They start on a cache line. NumPy's start 16 bytes into one, so that a row of 64 bytes takes two."""
    room = np.zeros(count * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.frombuffer(room.data, dtype, count, -room.ctypes.data % _CACHE_LINE)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, size: int) -> Any:
    """Of `size` bytes at a position in an array of bytes. With bounds checks on, a negative one fails too."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    at = arguments[1]
    if config.BOUNDSCHECK:
        for position in (at, builder.add(at, _WORD(size - 1))):
            cgutils.do_boundscheck(context, builder, position, array.nitems)
    return builder.bitcast(builder.gep(array.data, [at]), ir.IntType(8 * size).as_pointer())


def _reader(size: int, swap: bool) -> Callable[[Array, int], int]:
    """A load of `size` bytes at any alignment."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_address(context, builder, signature, arguments, size), align=1)
        return builder.zext(builder.bswap(value) if swap else value, _WORD)

    def read(_context: Any, data: Any, _at: Any) -> Any:
        return (types.int64(data, types.int64), generate) if data.layout == "C" else None

    return cast(Callable[[Array, int], int], intrinsic(read))


# Numba runs on little-endian machines only.
u8 = _reader(1, swap=False)
le32, le64 = (_reader(size, swap=False) for size in (4, 8))
be16, be32, be64 = (_reader(size, swap=True) for size in (2, 4, 8))


def _put64(_context: Any, data: Any, _at: Any, _word: Any) -> Any:
    """Store 8 bytes, little-endian, at any alignment."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments, 8), align=1)
        return context.get_dummy_value()

    return types.void(data, types.int64, types.int64), generate


def _fold(_context: Any, _left: Any, _right: Any) -> Any:
    """The two halves of a 128-bit product, combined by exclusive or."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), _WORD)

    return types.int64(types.int64, types.int64), generate


def _clear(_context: Any, row: Any) -> Any:
    """Set every field of a row to zero."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        cgutils.memset(builder, arguments[0], _WORD(row.size), 0)
        return context.get_dummy_value()

    return types.void(row), generate


def _copy(_context: Any, target: Any, source: Any) -> Any:
    """Give a row another's fields. Numba's own assignment moves them a byte at a time."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        cgutils.raw_memcpy(builder, arguments[0], arguments[1], _WORD(target.size), 1)
        return _context.get_dummy_value()

    return (types.void(target, source), generate) if target == source else None


def _prefetch(_context: Any, array: Any, _index: Any) -> Any:
    """Start bringing `array[index]` into the processor's cache. Harmless for any index."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        size = context.get_abi_sizeof(context.get_data_type(array.dtype))
        number = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in (0, *range(size - 1, 7, -_CACHE_LINE)):
            line = builder.gep(address, [_WORD(offset)])
            builder.call(function, [line, number(0), number(3), number(1)])  # read, keep, data
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


def _fma(_context: Any, _left: Any, _right: Any, _addend: Any) -> Any:
    """A product plus a number, rounded once."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


fma: Callable[[float, float, float], float] = intrinsic(_fma)
put64: Callable[[Array, int, int], None] = intrinsic(_put64)
fold: Callable[[int, int], int] = intrinsic(_fold)
clear: Callable[[Row], None] = intrinsic(_clear)
copy: Callable[[Row, Row], None] = intrinsic(_copy)
prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)
