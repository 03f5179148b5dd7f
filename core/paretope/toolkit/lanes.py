"""Eight float64 values as one numba value.

With K near 6, loops over archetypes are too short for the compiler to vectorise. Kernels
therefore hold one archetype a lane. LLVM maps the lanes to whatever the processor has, and the
order of every sum stays as written.

Example:
    >>> import numba
    >>> numba.njit(lambda matrix: total(load(matrix, 0, 0) * 2.0))(padded(np.ones((1, 3))))
    6.0
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from paretope._types import Array

__all__ = ["WIDTH", "below", "load", "padded", "repeat", "store", "total", "where"]

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_FLAGS = ir.VectorType(ir.IntType(1), WIDTH)
_BITS = ir.IntType(WIDTH)


def padded(matrix: Array) -> Array:
    """Return a *lane matrix*: a float64 copy of `matrix`, padded with zeros to whole lanes."""
    out = np.zeros((len(matrix), -(-matrix.shape[1] // WIDTH) * WIDTH))
    out[:, : matrix.shape[1]] = matrix
    return out


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _as_lanes(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _address(context: Any, builder: Any, kind: Any, arguments: Any) -> Any:
    array = context.make_array(kind)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, kind, array, arguments[1:3])
    return builder.bitcast(first, _VECTOR.as_pointer())


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return `matrix[row, column : column + WIDTH]` of a C-ordered float64 matrix."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, matrix, arguments), align=8, typ=_VECTOR)

    return _LANES(matrix, types.intp, types.intp), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Set `matrix[row, column : column + WIDTH]` to the lanes of `value`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, matrix, arguments), align=8)

    return types.void(matrix, types.intp, types.intp, _LANES), emit


@intrinsic
def repeat(_: Any, value: Any) -> Any:
    """Return `value` in every lane."""
    return _LANES(types.float64), lambda _, builder, __, args: _as_lanes(builder, args[0])


@intrinsic
def below(_: Any, left: Any, right: Any) -> Any:
    """Return an integer whose bit i says whether `left < right` in lane i."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        flags = builder.fcmp_ordered("<", *(_as_lanes(builder, value) for value in arguments))
        return builder.zext(builder.bitcast(flags, _BITS), ir.IntType(64))

    return types.int64(left, right), emit


@intrinsic
def where(_: Any, bits: Any, chosen: Any, otherwise: Any) -> Any:
    """Return `chosen` in the lanes that are set in `bits`, and `otherwise` in the rest."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        flags = builder.bitcast(builder.trunc(arguments[0], _BITS), _FLAGS)
        return builder.select(flags, *(_as_lanes(builder, value) for value in arguments[1:]))

    return _LANES(types.int64, chosen, otherwise), emit


@intrinsic
def total(_: Any, value: Any) -> Any:
    """Return the sum of the lanes of `value`."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        terms = [builder.extract_element(arguments[0], ir.IntType(32)(i)) for i in range(WIDTH)]
        while half := len(terms) // 2:
            terms = [builder.fadd(terms[i], terms[i + half]) for i in range(half)]
        return terms[0]

    return types.float64(_LANES), emit


def _define_operator(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    operands = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]

    @type_callable(operation)
    def _(_: Any) -> Any:
        return lambda left, right: _LANES if (left, right) in operands else None

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        left, right = (_as_lanes(builder, value) for value in arguments)
        return getattr(builder, instruction)(left, right, flags=["contract"])

    for pair in operands:
        lower_builtin(operation, *pair)(emit)


for _operation, _instruction in [
    (operator.add, "fadd"),
    (operator.iadd, "fadd"),
    (operator.sub, "fsub"),
    (operator.isub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
]:
    _define_operator(_operation, _instruction)
