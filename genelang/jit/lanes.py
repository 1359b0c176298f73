"""Doubles side by side in SIMD lanes, as a Numba type with + − * / and abs. A plain float is broadcast.

Numba vectorises loops that run along memory, but not a recurrence over several problems at once. LLVM splits
these vectors to fit the processor. Memory that is read as lanes must be aligned to their size: see `aligned`.
"""

from __future__ import annotations

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from genelang.jit.intrinsics import data_of

_INDEX = ir.IntType(32)


class Lanes(types.Type):
    """The Numba type of a SIMD vector of `count` doubles."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes{count}")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    """Tells Numba to hold the type as an LLVM vector."""

    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.count))


FOUR, EIGHT = Lanes(4), Lanes(8)


def _address(memory: np.ndarray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory.data))  # three times as quick as memory.ctypes.data


def aligned(*shape: int) -> np.ndarray:
    """An array of zeros that starts on a 64-byte boundary, so that it can be read eight doubles at a time."""
    memory = np.zeros(math.prod(shape) + 8)
    first = -_address(memory) % 64 // 8
    return memory[first : first + len(memory) - 8].reshape(shape)


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    """Emits a vector of the lanes `picks`, which are numbered through `first` and then through `second`."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(picks)), picks))


def _broadcast(builder: Any, value: Any, count: int) -> Any:
    """Emits a vector with a scalar in every lane. A vector is returned as it is."""
    if isinstance(value.type, ir.VectorType):
        return value
    one = builder.insert_element(ir.Constant(ir.VectorType(value.type, count), None), value, _INDEX(0))
    return _shuffle(builder, one, one, [0] * count)


def _binary(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Teaches Numba a function of two vectors, or of a vector and a float. `emit(builder, a, b)` emits its code."""

    @type_callable(function)
    def infer(_: Any) -> Any:
        def result(a: Any, b: Any) -> Any:
            kinds = {a, b} - {types.float64}
            return kinds.pop() if kinds in ({FOUR}, {EIGHT}) else None

        return result

    @lower_builtin(function, Lanes, Lanes)
    @lower_builtin(function, Lanes, types.Float)
    @lower_builtin(function, types.Float, Lanes)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_broadcast(builder, value, signature.return_type.count) for value in values))


def _arithmetic(name: str) -> Callable[[Any, Any, Any], Any]:
    """The emitter of an LLVM instruction such as `fadd`, which may be fused with a multiplication."""
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _binary(getattr(operator, _name), _arithmetic(_instruction))
    _binary(getattr(operator, f"i{_name}"), _arithmetic(_instruction))


def larger(a: Any, b: Any) -> Any:
    """The maximum, lane by lane; `b` where either is NaN."""
    return np.where(a > b, a, b)


_binary(larger, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@type_callable(abs)
def _infer_abs(_: Any) -> Any:
    """Tells Numba that `abs` of a vector is a vector."""
    return lambda value: value if isinstance(value, Lanes) else None


@lower_builtin(abs, Lanes)
def _abs(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emits `abs` of a vector."""
    kind = values[0].type
    name = f"llvm.fabs.v{kind.count}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name), values)


def viewer(element: Any) -> Any:
    """Makes the intrinsic that casts an array or a pointer to a pointer to `element`."""

    def view(_: Any, memory: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            target = context.get_value_type(signature.return_type)
            return builder.bitcast(data_of(context, builder, memory, values[0]), target)

        return types.CPointer(element)(memory), generate

    view.__name__ = view.__qualname__ = f"view_{element}"
    return intrinsic(view)


# A contiguous array or a pointer, as a pointer to single doubles or to lanes.
ones, fours, eights = viewer(types.float64), viewer(FOUR), viewer(EIGHT)


def _broadcaster(kind: Lanes) -> Any:
    """Makes the intrinsic that turns a float into a vector of this kind."""

    def fill(_: Any, value: Any) -> Any:
        return kind(types.float64), lambda context, builder, signature, values: _broadcast(
            builder, values[0], kind.count
        )

    fill.__name__ = fill.__qualname__ = f"fill_{kind}"
    return intrinsic(fill)


# A vector with the same float in every lane.
four, eight = _broadcaster(FOUR), _broadcaster(EIGHT)


@intrinsic
def unpack(_: Any, lanes: Any) -> Any:
    """The lanes as a tuple."""
    kind = types.UniTuple(types.float64, lanes.count)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [builder.extract_element(values[0], _INDEX(i)) for i in range(lanes.count)]
        return context.make_tuple(builder, kind, parts)

    return kind(lanes), generate


@intrinsic
def gather(_: Any, memory: Any, first: Any, stride: Any) -> Any:
    """Four lanes from memory[first], memory[first + stride], …"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, (base, index, step) = ir.Constant(context.get_value_type(FOUR), None), values
        for i in range(4):
            lanes = builder.insert_element(lanes, builder.load(builder.gep(base, [index])), _INDEX(i))
            index = builder.add(index, step)
        return lanes

    return FOUR(memory, types.intp, types.intp), generate


@intrinsic
def transpose(_: Any, memory: Any, first: Any, stride: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Stores lane i of a, b, c and d together at memory[first + i · stride]. Of eight lanes, it does each half."""
    n = a.count

    def in_halves(picks: list[int]) -> list[int]:
        """The same shuffle of two fours, within each half."""
        return [half + pick % 4 + n * (pick // 4) for half in range(0, n, 4) for pick in picks]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        base, index, step, *rows = values
        mixes = [in_halves([i, i + 4, i + 2, i + 6]) for i in (0, 1)]
        pairs = [[_shuffle(builder, rows[j], rows[j + 1], mix) for j in (0, 2)] for mix in mixes]
        for lane in range(4):
            picks = in_halves([0, 1, 4, 5] if lane < 2 else [2, 3, 6, 7])
            builder.store(_shuffle(builder, pairs[lane % 2][0], pairs[lane % 2][1], picks), builder.gep(base, [index]))
            index = builder.add(index, step)

    return types.void(memory, types.intp, types.intp, a, a, a, a), generate


@intrinsic
def join(_: Any, low: Any, high: Any) -> Any:
    """Two fours as the halves of an eight."""
    return EIGHT(FOUR, FOUR), lambda context, builder, signature, values: _shuffle(
        builder, values[0], values[1], list(range(8))
    )


@intrinsic
def pack(_: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any) -> Any:
    """Eight floats as lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = ir.Constant(context.get_value_type(EIGHT), None)
        for i, value in enumerate(values):
            lanes = builder.insert_element(lanes, value, _INDEX(i))
        return lanes

    return EIGHT(*[types.float64] * 8), generate


def picker(*picks: int) -> Any:
    """Makes the intrinsic that picks these lanes, which are numbered through two eights."""

    def pick(_: Any, first: Any, second: Any) -> Any:
        return EIGHT(EIGHT, EIGHT), lambda context, builder, signature, values: _shuffle(
            builder, values[0], values[1], list(picks)
        )

    pick.__name__ = pick.__qualname__ = "pick_" + "_".join(map(str, picks))
    return intrinsic(pick)


def halves_in_memory(count: int) -> tuple[Any, Any]:
    """Makes the intrinsics that load and store the first `count` lanes of each half, at two pointers to doubles.

    The memory need not be aligned, and the other lanes are loaded as zeros.
    """
    part = ir.VectorType(ir.DoubleType(), count)

    def load(_: Any, low: Any, high: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            parts = [builder.load(builder.bitcast(place, part.as_pointer()), align=8) for place in values]
            halves = [_shuffle(builder, own, part(None), [min(i, count) for i in range(4)]) for own in parts]
            return _shuffle(builder, halves[0], halves[1], list(range(8)))

        return EIGHT(low, high), generate

    def store(_: Any, low: Any, high: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            for first, place in zip((0, 4), values, strict=False):
                own = _shuffle(builder, values[2], values[2], list(range(first, first + count)))
                builder.store(own, builder.bitcast(place, part.as_pointer()), align=8)

        return types.void(low, high, EIGHT), generate

    for function in (load, store):
        function.__name__ = function.__qualname__ = f"{function.__name__}_{count}"
    return intrinsic(load), intrinsic(store)
