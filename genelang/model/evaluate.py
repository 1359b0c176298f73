"""The value of an expression, for numbers or NumPy arrays."""

from __future__ import annotations

import operator
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from genelang.model.expression import (
    COMPARISONS,
    ONE,
    TIME,
    Apply,
    Expr,
    Name,
    Number,
    Signal,
    Text,
    Time,
    apply,
    difference,
    product,
    reads_time,
)
from genelang.model.overflow import ORDINARY, may_overflow, without_overflow

# Times that differ by less than this share are one time: 20 / 60 h is 20 min, also when saved with 14 digits.
SAME_TIME = 1e-13


def _variadic(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """A function of any number of operands, from one of two."""
    return lambda *operands: reduce(function, operands)


def time_just_before(time: Expr) -> Expr:
    """A time just before `time`, but far enough back that rounding cannot put it after a switch there."""
    return difference(time, product(Number(10 * SAME_TIME), apply("max", ONE, apply("abs", time))))


@lru_cache(maxsize=256)
def just_before(t: float) -> float:
    """`time_just_before` for a number."""
    return float(evaluate(time_just_before(TIME), {}, t))


def snap(time: float, instants: Sequence[float]) -> float:
    """The first of the sorted `instants` that `time` equals but for rounding, or else `time` itself."""
    rounding = SAME_TIME * abs(time)
    index = bisect_left(instants, time - rounding)
    return float(instants[index]) if index < len(instants) and instants[index] <= time + rounding else time


def _with_time_rounded(op: str, left: Any, right: Any) -> Any:
    """A comparison or a `mod` that reads the time, where a difference by rounding alone counts as none."""
    if op == "mod":
        turns = np.divide(left, right)
        return left - right * np.floor(turns + SAME_TIME * np.abs(turns))
    equal = np.isclose(left, right, rtol=SAME_TIME, atol=0)
    return OPERATIONS[op](np.where(equal, right, left), right)[()]


def tidy(values: np.ndarray) -> np.ndarray:
    """The values rounded to 14 digits, which drops what arithmetic disturbs: 1.1 h is then the same as 66 min."""
    levels, codes = np.unique(values, return_inverse=True)
    return np.array([float(f"{level:.14g}") for level in levels.tolist()])[codes].reshape(np.shape(values)) + 0.0


# The NumPy function for each operator of `Apply`.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": _variadic(np.add),
    "*": _variadic(np.multiply),
    "and": _variadic(np.logical_and),
    "or": _variadic(np.logical_or),
    "min": _variadic(np.minimum),
    "max": _variadic(np.maximum),
    "/": np.divide,
    "^": np.float_power,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "mod": np.mod,
    "neg": np.negative,
    "not": np.logical_not,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "if": lambda condition, then, otherwise: np.asarray(np.where(condition, then, otherwise))[()],
    "hill": lambda x, half, n: 1 / (1 + np.float_power(np.divide(half, x), n)),
    # The next six occur only in what `overflow.without_overflow` writes.
    "scale": lambda x: np.where(np.isfinite(x) & (np.abs(x) > ORDINARY), x, 0.0)[()],
    "larger": np.fmax,
    "at_most": operator.le,
    "quotient": np.divide,
    "raised": np.float_power,
    "logarithm": np.log,
    # These two occur only in expressions of columns.
    "missing": lambda x: np.not_equal(x, x),
    "round": lambda x, step: tidy(np.round(np.divide(x, step)) * step),
}


def evaluate(expr: Expr, scope: Mapping[str, Any], t: Any = np.nan) -> Any:
    """The value of an expression at the time `t`. `scope` gives each name its value, and each input a function.

    Values and times may be arrays, which broadcast. An undefined result is NaN or infinite, with no warning; one in a
    branch that is not taken does no harm.
    """
    done: dict[Expr, Any] = {}  # the operations visited, since an expression may share its subtrees

    def visit(node: Expr) -> Any:
        match node:
            case Number(value) | Text(value):
                return value
            case Name(name):
                return scope[name]
            case Time():
                return t
            case Signal(name, time):
                return scope[name](visit(time))
            case Apply(op, operands):
                if node in done:
                    return done[node]
                if may_overflow(node):
                    done[node] = visit(without_overflow(node))
                elif op in (*COMPARISONS, "mod") and reads_time(node):
                    done[node] = _with_time_rounded(op, *map(visit, operands))
                else:
                    done[node] = OPERATIONS[op](*map(visit, operands))
                return done[node]

    with np.errstate(all="ignore"):
        found = visit(expr)
    done.clear()  # `visit` refers to itself, so its arrays would otherwise wait for the garbage collector
    return found
