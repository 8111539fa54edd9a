"""Vectors of floats for Numba, which LLVM keeps in registers.

Numba vectorizes loops by itself, but cannot keep a tile of sums in registers across one. A kernel
takes a matrix's columns in strips, and a vector is one row's part of a strip. Nothing here checks
bounds, and a matrix's columns must be next to each other in memory.
"""

from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from core.engine.kernels import LINE_FLOATS

# Six wide vectors, and one more, fit the registers. A narrow one is a single register.
WIDE, NARROW = (64, 16) if torch.backends.cpu.get_cpu_capability() == "AVX512" else (16, 8)
_INT = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(f"vector{lanes}")
        self.lanes, self.floats = lanes, ir.VectorType(ir.FloatType(), lanes)


class _Strip(types.Type):
    """Its value is its first column, and how many of its lanes lie inside the matrix."""

    def __init__(self, lanes: int) -> None:
        super().__init__(f"strip{lanes}")
        self.vector = _Vector(lanes)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.floats)


@register_model(_Strip)
class _StripModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.ArrayType(cgutils.intp_t, 2))


def _strip_of(lanes: int) -> Any:
    @intrinsic
    def strip(_: Any, column: Any, width: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return cgutils.pack_array(builder, [args[0], builder.sub(args[1], args[0])])

        return _Strip(lanes)(types.intp, types.intp), emit

    return strip


#: wide(column, width) must end inside the matrix. The others stop at its edge.
wide, double, narrow = _strip_of(WIDE), _strip_of(2 * NARROW), _strip_of(NARROW)


def _spread(builder: Any, scalar: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, lanes)(None))


def _call(builder: Any, name: str, result: Any, *args: Any, flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, args, fastmath=flags)


def _place(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    """The address of array[row] in a strip, and the mask of the lanes that may be touched."""
    (kind, _, strip), (array, row, columns) = signature.args[:3], args[:3]
    lanes, array = strip.vector.lanes, context.make_array(kind)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, kind, array, [row, row.type(0)])
    address = builder.gep(first, [builder.extract_value(columns, 0)])
    count = _INT(lanes) if lanes == WIDE else builder.trunc(builder.extract_value(columns, 1), _INT)
    every = ir.VectorType(_INT, lanes)(list(map(_INT, range(lanes))))
    mask = builder.icmp_signed("<", every, _spread(builder, count, lanes))
    return builder.bitcast(address, strip.vector.floats.as_pointer()), mask


@intrinsic
def zeros(_: Any, strip: Any) -> Any:
    return strip.vector(strip), lambda *_: strip.vector.floats(None)


@intrinsic
def load(_: Any, array: Any, row: Any, strip: Any) -> Any:
    """array[row] in the strip. Lanes past the edge are zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (address, mask), floats = _place(context, builder, signature, args), strip.vector.floats
        name = f"llvm.masked.load.v{floats.count}f32.p0"
        return _call(builder, name, floats, address, _INT(4), mask, floats(None))

    return strip.vector(array, types.intp, strip), emit


@intrinsic
def store(_: Any, array: Any, row: Any, strip: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, mask = _place(context, builder, signature, args)
        name = f"llvm.masked.store.v{value.lanes}f32.p0"
        _call(builder, name, ir.VoidType(), args[3], address, _INT(4), mask)

    return types.void(array, types.intp, strip, strip.vector), emit


@intrinsic
def prefetch(_: Any, array: Any, row: Any, strip: Any) -> Any:
    """Starts to bring what `load` would read into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = builder.bitcast(_place(context, builder, signature, args)[0], cgutils.voidptr_t)
        for offset in range(0, strip.vector.lanes, LINE_FLOATS):
            line, for_reading = builder.gep(first, [_INT(4 * offset)]), map(_INT, (0, 3, 1))
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, *for_reading)

    return types.void(array, types.intp, strip), emit


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, value: Any) -> Any:
    """total + scale * value, for a scalar `scale`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scaled = builder.fmul(_spread(builder, args[1], value.lanes), args[2], flags=["contract"])
        return builder.fadd(args[0], scaled, flags=["contract"])

    return value(value, types.float32, value), emit


@intrinsic
def at_least(_: Any, value: Any, floor: Any) -> Any:
    """maximum(value, floor), for a scalar `floor`. NaN stays NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floors = _spread(builder, args[1], value.lanes)
        return builder.select(builder.fcmp_ordered("<", args[0], floors), floors, args[0])

    return value(value, types.float32), emit


@intrinsic
def where_above(_: Any, test: Any, bar: Any, above: Any, otherwise: Any) -> Any:
    """where(test > bar, above, otherwise), for a scalar `bar`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_above = builder.fcmp_ordered(">", args[0], _spread(builder, args[1], test.lanes))
        return builder.select(is_above, *args[2:])

    return test(test, types.float32, test, test), emit


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.v{left.lanes}f32", ir.FloatType()(-0.0)
        return _call(builder, name, zero.type, zero, builder.fmul(*args), flags=("reassoc",))

    return types.float32(left, left), emit
