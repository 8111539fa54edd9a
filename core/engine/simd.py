"""A vector of 64 floats for Numba, which LLVM keeps in four AVX-512 registers.

Numba vectorizes loops by itself, but cannot keep a tile of sums in registers across one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 64
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _Vector(types.Type):
    pass


vector = _Vector("vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _address(context: Any, builder: Any, kind: Any, array: Any, *index: Any) -> Any:
    array = context.make_array(kind)(context, builder, array)
    item = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(item, _FLOATS.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + LANES]"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4, typ=_FLOATS)

    return vector(array, types.intp, types.intp), emit


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, value: Any, floor: Any) -> Any:
    """array[row, column : column + LANES] = maximum(value, floor), which keeps NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value, floor = args[3], _spread(builder, args[4])
        value = builder.select(builder.fcmp_ordered("<", value, floor), floor, value)
        builder.store(value, _address(context, builder, array, *args[:3]), align=4)

    return types.void(array, types.intp, types.intp, vector, types.float32), emit


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, value: Any) -> Any:
    """total + scale * value, for a scalar `scale`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scaled = builder.fmul(_spread(builder, args[1]), args[2], flags=["contract"])
        return builder.fadd(args[0], scaled, flags=["contract"])

    return vector(vector, types.float32, vector), emit


def _spread(builder: Any, scalar: Any) -> Any:
    lane = ir.IntType(32)
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, lane(0))
    return builder.shuffle_vector(first, first, ir.VectorType(lane, LANES)(None))
