"""SymPy expressions to readable Numba source, behind one signature: f(t, x, p, out).

It takes the time, and pointers to the variables, to the slots (see `ir.lowering`) and to room for its results.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import sympy
from sympy.printing.pycode import PythonCodePrinter

_HEADER = """import math

from numba import types

from genelang.jit.functions import chain, power, scale

vector = types.CPointer(types.float64)
SIGNATURES = dict.fromkeys({names}, types.void(types.float64{vectors}))
"""
# How to write each function of `algebra`, by the name of its class.
_TEMPLATES = {
    "Select": "({1} if {0} else {2})",
    "Less": "({0} < {1})",
    "Kink": "({0} < {1})",
    "Scale": "scale({0})",
    "AtMost": "({0} <= {1})",
    "Unless": "(not {0})",
    "Floor": "(({0}) // 1.0)",
    "Chain": "chain({0}, {1})",
    "Power": "power({0}, {1}, {2})",
}
_JOINED = {"Both": " and ", "Either": " or "}
_TIGHTEST = 100  # a precedence above that of every operator, so that any compound base of a power gets brackets


class _Printer(PythonCodePrinter):
    """Writes Python in which every number is a float. SymPy calls the method `_print_X` for a node of class X."""

    def _print_Function(self, expr: Any) -> str:
        name, operands = type(expr).__name__, [self._print(operand) for operand in expr.args]
        if name in _JOINED:
            return "(" + _JOINED[name].join(f"({operand} != 0)" for operand in operands) + ")"
        return _TEMPLATES[name].format(*operands)

    _print_Flat = _print_Select = _print_Chain = _print_Power = _print_Function

    def _print_Integer(self, expr: Any) -> str:
        return repr(float(expr))

    _print_Float = _print_Rational = _print_Half = _print_Zero = _print_Integer

    def _print_Pow(self, expr: Any, rational: bool = False) -> str:
        base = self.parenthesize(expr.base, _TIGHTEST, strict=False)
        if not expr.exp.is_Integer:
            return f"math.pow({base}, {self._print(expr.exp)})"
        raised = base if abs(expr.exp) == 1 else f"{base}**{abs(int(expr.exp))}"
        return raised if expr.exp > 0 else f"(1.0/{raised})"

    def _print_ComplexInfinity(self, expr: Any) -> str:
        return "math.nan"

    _print_NaN = _print_ComplexInfinity


def expression_source(functions: Mapping[str, Sequence[sympy.Expr]]) -> str:
    """The source of a module with one function for each name, which writes its expressions to out[0], out[1], …

    Parts that occur more than once are computed once, as v0, v1, …
    """
    return assignment_source(
        {name: {f"out[{i}]": expr for i, expr in enumerate(exprs)} for name, exprs in functions.items()}, ["out"]
    )


def assignment_source(functions: Mapping[str, Mapping[str, sympy.Expr]], results: Sequence[str]) -> str:
    """The same for functions that take these pointers for `results`, and write each expression to a place in one."""
    printer, pointers = _Printer(), ["x", "p", *results]
    parts = [_HEADER.format(names=list(functions), vectors=", vector" * len(pointers))]
    for name, exprs in functions.items():
        shared, outputs = sympy.cse(list(map(sympy.S, exprs.values())), sympy.numbered_symbols("v"), order="none")
        lines = [f"{place} = {printer.doprint(value)}" for place, value in [*shared, *zip(exprs, outputs, strict=True)]]
        parts.append("\n    ".join([f"def {name}(t, {', '.join(pointers)}):", *(lines or ["pass"])]) + "\n")
    return "\n\n".join(parts)
