"""Expressions that are evaluated many times over, at different times and counts, with nothing compiled."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from genelang.model.evaluate import OPERATIONS, evaluate
from genelang.model.expression import TIME, Apply, Expr, Name, Signal, children, names, reads_time
from genelang.model.overflow import may_overflow, without_overflow

Step = tuple[int, Callable[..., Any], list[int]]  # the register of a result, its operation, and those of its operands


class Prepared:
    """Expressions of the time and some `variables`, as a list of NumPy operations on registers.

    What reads neither is computed once, and what reads no variable once for each time in a row. Unlike `evaluate`, it
    compares times exactly, and leaves NumPy's warnings to its caller.
    """

    def __init__(self, exprs: Sequence[Expr], scope: Mapping[str, Any], variables: Sequence[str]) -> None:
        self._scope, self._variables = scope, set(variables)
        leaves: list[Expr] = [TIME, *map(Name, variables)]
        self._register = {leaf: at for at, leaf in enumerate(leaves)}
        self._values: list[Any] = [None] * len(self._register)
        self._of_time: list[Step] = []
        self._of_variables: list[Step] = []
        self._results = [self._add(expr) for expr in exprs]

    def __call__(self, t: float, x: np.ndarray) -> np.ndarray:
        """The values [expression, ...] where the variables are x [variable, ...]."""
        values = self._values
        steps = self._of_variables if t == values[0] else self._of_time + self._of_variables
        values[: 1 + len(x)] = t, *x
        for result, operation, operands in steps:
            values[result] = operation(*[values[at] for at in operands])
        found = np.empty((len(self._results), *x.shape[1:]))
        for row, at in enumerate(self._results):
            found[row] = values[at]
        return found

    def _add(self, expr: Expr) -> int:
        """The register of an expression, after adding the steps that fill it."""
        if expr in self._register:
            return self._register[expr]
        varies = bool(names(expr) & self._variables)
        if not (varies or reads_time(expr)):
            self._values.append(evaluate(expr, self._scope))
        elif isinstance(expr, Apply) and may_overflow(expr):
            return self._register.setdefault(expr, self._add(without_overflow(expr)))
        else:
            assert isinstance(expr, Apply | Signal)
            operation = OPERATIONS[expr.op] if isinstance(expr, Apply) else self._scope[expr.name]
            operands = [self._add(operand) for operand in children(expr)]
            (self._of_variables if varies else self._of_time).append((len(self._values), operation, operands))
            self._values.append(None)
        return self._register.setdefault(expr, len(self._values) - 1)
