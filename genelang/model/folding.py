"""What choices and constants settle: conditions, the branch taken, and rates that are zero."""

from __future__ import annotations

from genelang.model.expression import COMPARISONS, ONE, ZERO, Apply, Expr, Name, Number, Signal, Text, apply
from genelang.model.scope import Scope

TRUE = apply("==", ONE, ONE)
FALSE = apply("==", ONE, ZERO)


def fold(scope: Scope, op: str, operands: tuple[Expr, ...]) -> Expr:
    """`Apply(op, operands)`, without the parts that cannot matter. A parameter that only they read drops out."""
    first = operands[0]
    if op in COMPARISONS and (truth := scope.settled(Apply(op, operands))) is not None:
        return TRUE if truth else FALSE
    if op == "if" and first in (TRUE, FALSE):
        return operands[1 if first == TRUE else 2]
    if op == "not" and first in (TRUE, FALSE):
        return FALSE if first == TRUE else TRUE
    if op in ("and", "or"):
        neutral, decisive = (TRUE, FALSE) if op == "and" else (FALSE, TRUE)
        kept = tuple(operand for operand in operands if operand != neutral)
        return decisive if decisive in kept else Apply(op, kept) if len(kept) > 1 else kept[0] if kept else neutral
    if op == "neg" and isinstance(first, Number):
        return Number(0.0 - first.value)
    if op == "*" and ZERO in operands:
        return ZERO
    if op == "^" and operands[1] == ZERO:
        return ONE
    if op in COMPARISONS and isinstance(first, Text):
        return Apply(op, operands[::-1])
    return Apply(op, operands)


def is_zero(scope: Scope, expr: Expr) -> bool:
    """Whether an expression is zero at all times, in every state and for all values of the parameters."""
    match expr:
        case Number(value):
            return value == 0
        case Name(name) | Signal(name, _) if name in scope.bodies:
            if name not in scope.zero:
                scope.zero[name] = is_zero(scope, scope.bodies[name])
            return scope.zero[name]
        case Apply("*", factors):
            return any(is_zero(scope, factor) for factor in factors)
        case Apply("/", (numerator, denominator)):
            return is_zero(scope, numerator) and not is_zero(scope, denominator)
        case Apply("if", (_, *terms)) | Apply("+", terms) if all(is_zero(scope, term) for term in terms):
            return True
    return scope.settled(expr) == 0
