"""LANES float32s as one value of compiled code, which stays in the processor's vector registers.

Numba vectorises a loop, but not a sum that must stay in registers from one turn of a loop to the next.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from greywatch.jit import Array

type Lanes = Any

LANES = 16  # a power of two, or LLVM spills it; four sums are then enough to keep AVX2 busy

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of a row in a C-ordered float32 array of [row, lane]."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    at = builder.mul(arguments[1], arguments[1].type(LANES))
    if config.BOUNDSCHECK:
        cgutils.do_boundscheck(context, builder, at, array.nitems)
    return builder.bitcast(builder.gep(array.data, [at]), _VECTOR.as_pointer())


def _load(_context: Any, rows: Any, _row_number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row(context, builder, signature, arguments), align=4)

    return _LANES(rows, types.int64), generate


def _store(_context: Any, rows: Any, _row_number: Any, _lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _row(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return types.void(rows, types.int64, _LANES), generate


def _spread(_context: Any, _number: Any) -> Any:
    """A number in every lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))

    return _LANES(types.float32), generate


def _multiply_add(_context: Any, _left: Any, _right: Any, _sum: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(function, arguments)

    return _LANES(_LANES, _LANES, _LANES), generate


def _greater(_context: Any, _left: Any, _right: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _LANES(_LANES, _LANES), generate


load: Callable[[Array, int], Lanes] = intrinsic(_load)
store: Callable[[Array, int, Lanes], None] = intrinsic(_store)
spread: Callable[[float], Lanes] = intrinsic(_spread)
multiply_add: Callable[[Lanes, Lanes, Lanes], Lanes] = intrinsic(_multiply_add)
greater: Callable[[Lanes, Lanes], Lanes] = intrinsic(_greater)
