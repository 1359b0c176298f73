"""Dual numbers in eight SIMD lanes, as a Numba type: each lane has a value, and perhaps some derivatives.

Arithmetic carries the derivatives along by the chain rule. So a routine that is written once, for a pointer to such
numbers, gives values when it is handed `values(memory)`, and exact derivatives too when it is handed `duals(memory)`.
Floats and plain lanes mix in as constants. Memory must be aligned: see `lanes.aligned`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

from genelang.jit.lanes import EIGHT, Lanes, larger, viewer

LANES = 8
_VECTOR, _INTEGERS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(64), LANES)
_CONSTANTS = (types.float64, EIGHT)
_LEAST_EXPONENT = -300.0  # at which `exp` levels off, so that products of its results stay clear of denormal numbers
_EXP_TERMS = 13  # of the series of exp on ±log(2) / 2, whose error is then below 2e-16

Parts = list[Any]  # the LLVM vectors of a value and of its derivatives, where None stands for zero


class DualLanes(types.Type):
    """The Numba type of eight numbers with `order` derivatives each."""

    def __init__(self, order: int) -> None:
        self.order = order
        super().__init__(f"DualLanes{order}")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other in _CONSTANTS else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if other in _CONSTANTS else None


@register_model(DualLanes)
class _Model(models.PrimitiveModel):
    """Tells Numba to hold the type as LLVM vectors, the value first."""

    def __init__(self, manager: Any, kind: DualLanes) -> None:
        super().__init__(manager, kind, ir.ArrayType(_VECTOR, 1 + kind.order))


def _filled(number: float) -> Any:
    return ir.Constant(_VECTOR, [number] * LANES)


def _parts(builder: Any, operand: Any, order: int) -> Parts:
    """An operand's value and derivatives."""
    if isinstance(operand.type, ir.ArrayType):
        return [builder.extract_value(operand, i) for i in range(1 + order)]
    if operand.type != _VECTOR:
        first = builder.insert_element(ir.Constant(_VECTOR, None), operand, ir.IntType(32)(0))
        operand = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))
    return [operand, *[None] * order]


def _joined(builder: Any, parts: Parts) -> Any:
    """The dual number with these parts."""
    number = ir.Constant(ir.ArrayType(_VECTOR, len(parts)), None)
    for i, part in enumerate(parts):
        number = number if part is None else builder.insert_value(number, part, i)
    return number


def _llvm(builder: Any, name: str, *vectors: Any) -> Any:
    """Emits a call of one of LLVM's functions of vectors."""
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64"), vectors)


def _fused(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """total + a · b, of vectors or None."""
    if a is None or b is None:
        return total
    return builder.fmul(a, b) if total is None else _llvm(builder, "fmuladd", a, b, total)


def _negative(builder: Any, a: Parts) -> Parts:
    return [None if part is None else builder.fneg(part) for part in a]


def _sum(builder: Any, a: Parts, b: Parts) -> Parts:
    return [x if y is None else y if x is None else builder.fadd(x, y) for x, y in zip(a, b, strict=True)]


def _plus_product(builder: Any, total: Parts, a: Parts, b: Parts) -> Parts:
    slopes = zip(total[1:], a[1:], b[1:], strict=True)
    value = _fused(builder, total[0], a[0], b[0])
    return [value, *(_fused(builder, _fused(builder, t, a[0], y), x, b[0]) for t, x, y in slopes)]


def _quotient(builder: Any, a: Parts, b: Parts) -> Parts:
    inverse = builder.fdiv(_filled(1.0), b[0])
    value = builder.fmul(a[0], inverse)
    slopes = [_fused(builder, x, builder.fneg(value), y) for x, y in zip(a[1:], b[1:], strict=True)]
    return [value, *(_fused(builder, None, slope, inverse) for slope in slopes)]


def _selection(comparison: str) -> Callable[..., Parts]:
    """The emitter of "a where it compares so with b, and else b"."""

    def emit(builder: Any, a: Parts, b: Parts) -> Parts:
        wins, zero = builder.fcmp_ordered(comparison, a[0], b[0]), _filled(0.0)
        return [builder.select(wins, x or zero, y or zero) for x, y in zip(a, b, strict=True)]

    return emit


def _root(builder: Any, a: Parts) -> Parts:
    value = _llvm(builder, "sqrt", a[0])
    return [value, *(builder.fdiv(slope, builder.fadd(value, value)) for slope in a[1:])]


def _exponential(builder: Any, a: Parts) -> Parts:
    """2^k · exp(x − k log 2), for the nearest whole k. The power is written into the bits of a double."""
    x, *slopes = _selection(">")(builder, [_filled(_LEAST_EXPONENT), *[None] * len(a[1:])], a)
    k = _llvm(builder, "rint", builder.fmul(x, _filled(1 / math.log(2))))
    rest, series = _fused(builder, x, k, _filled(-math.log(2))), None
    for term in reversed(range(_EXP_TERMS)):
        series = _fused(builder, _filled(1 / math.factorial(term)), series, rest)
    biased = builder.bitcast(builder.fadd(k, _filled(2.0**52 + 1023)), _INTEGERS)
    value = builder.fmul(series, builder.bitcast(builder.shl(biased, ir.Constant(_INTEGERS, [52] * LANES)), _VECTOR))
    return [value, *(builder.fmul(value, slope) for slope in slopes)]


def _result(*kinds: Any) -> DualLanes | None:
    """The type of an operation on dual numbers of one order and on constants."""
    found = set(kinds) - set(_CONSTANTS)
    return found.pop() if len(found) == 1 and isinstance(next(iter(found)), DualLanes) else None


def _generator(emit: Callable[..., Parts]) -> Any:
    """Numba's code generator for an operation whose instructions `emit` writes from the parts of the operands."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        order = signature.return_type.order
        return _joined(builder, emit(builder, *(_parts(builder, operand, order) for operand in operands)))

    return generate


def _define(function: Callable[..., Any], emit: Callable[..., Parts]) -> None:
    """Gives a function of two numbers its meaning for dual ones."""
    type_callable(function)(lambda _: lambda a, b: _result(a, b))
    for other in (Lanes, types.Float):
        lower_builtin(function, DualLanes, other)(lower_builtin(function, other, DualLanes)(_generator(emit)))
    lower_builtin(function, DualLanes, DualLanes)(_generator(emit))


_OPERATORS: dict[str, Callable[..., Parts]] = {
    "add": _sum,
    "sub": lambda builder, a, b: _sum(builder, a, _negative(builder, b)),
    "mul": lambda builder, a, b: _plus_product(builder, [None] * len(a), a, b),
    "truediv": _quotient,
}
for _name, _emit in _OPERATORS.items():
    _define(getattr(operator, _name), _emit)
    _define(getattr(operator, f"i{_name}"), _emit)
_define(larger, _selection(">"))


@lower_cast(types.Float, DualLanes)
@lower_cast(Lanes, DualLanes)
def _constant(context: Any, builder: Any, source: Any, target: DualLanes, operand: Any) -> Any:
    return _joined(builder, _parts(builder, operand, target.order))


@intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    """The minimum, lane by lane; `b` where either is NaN."""
    return _result(a, b)(a, b), _generator(_selection("<"))  # type: ignore[misc]


@intrinsic
def plus_product(_: Any, total: Any, a: Any, b: Any) -> Any:
    """total + a · b in fused operations."""
    return _result(total, a, b)(total, a, b), _generator(_plus_product)  # type: ignore[misc]


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return x(x), _generator(_root)


@intrinsic
def exp(_: Any, x: Any) -> Any:
    """For x up to 709. Below −300 it is exp(−300)."""
    return x(x), _generator(_exponential)


@intrinsic
def value_of(_: Any, x: Any) -> Any:
    """The values as plain lanes."""
    return EIGHT(x), lambda context, builder, signature, operands: builder.extract_value(operands[0], 0)


@intrinsic
def highest(_: Any, lanes: Any) -> Any:
    """The largest of eight plain lanes, leaving out NaN."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        kind, name = ir.FunctionType(ir.DoubleType(), [_VECTOR]), f"llvm.vector.reduce.fmax.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

    return types.float64(EIGHT), generate


@intrinsic
def order_of(_: Any, memory: Any) -> Any:
    """How many derivatives the numbers at a pointer have."""
    return types.intp(memory), lambda context, *_: context.get_constant(types.intp, memory.dtype.order)


# Pointers to numbers with no, one, two and four derivatives.
values, duals, two_duals, four_duals = (viewer(DualLanes(order)) for order in (0, 1, 2, 4))
