"""A kinetic law as the rates of one or two reactions, in mass-action form where it has one."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping

from genelang.model.expression import ONE, Apply, Expr, Name, Number, apply, difference, product


def factors(expr: Expr) -> tuple[list[Expr], list[Expr]]:
    """Those above the line and those below, with what cancels left out."""
    above: list[Expr] = []
    below: list[Expr] = []

    def collect(node: Expr, into: list[Expr], other: list[Expr]) -> None:
        if isinstance(node, Apply) and node.op in ("*", "/"):
            for index, operand in enumerate(node.operands):
                collect(operand, *((other, into) if node.op == "/" and index else (into, other)))
        elif node in other:
            other.remove(node)
        elif node != ONE:
            into.append(node)

    collect(expr, above, below)
    return above, below


def ratio(above: list[Expr], below: list[Expr]) -> Expr:
    return apply("/", product(*above), product(*below)) if below else product(*above)


def _is_negated(term: Expr) -> bool:
    return isinstance(term, Apply) and term.op == "neg"


def _sum(terms: list[Expr]) -> Expr:
    return Apply("+", tuple(terms)) if len(terms) > 1 else terms[0]


def _falling(reactants: Mapping[str, int]) -> list[Expr]:
    """P (P − 1) ... for each reactant."""
    return [difference(Name(name), Number(i)) for name, n in reactants.items() for i in range(min(n, 101))]


def directions(law: Expr, reactants: Mapping[str, int]) -> list[Expr] | None:
    """The net rate of a reversible reaction as [forward, backward], or [forward] if nothing is subtracted.

    None if it is not plain which is which.
    """
    above, below = factors(law)
    signed = [
        factor
        for factor in above
        if isinstance(factor, Apply) and factor.op == "+" and any(map(_is_negated, factor.operands))
        if factor not in _falling(reactants)
    ]
    if len(signed) != 1:
        return None if signed or any(map(_is_negated, above)) else [law]
    above.remove(signed[0])
    forward = [term for term in signed[0].operands if not _is_negated(term)]
    backward = [term.operands[0] for term in signed[0].operands if isinstance(term, Apply) and _is_negated(term)]
    return [ratio([*above, _sum(terms)], below) for terms in (forward, backward)] if forward else None


def rate_of(law: Expr, reactants: Mapping[str, int], reads: Callable[[Expr], set[str]]) -> tuple[Expr, bool]:
    """A rate, and whether it is a mass-action coefficient."""
    above, below = factors(law)
    picks = _falling(reactants)
    if Counter(picks) - Counter(above):
        return ratio(above, below), False
    rest = list(above)
    for pick in picks:
        rest.remove(pick)
    orders = Number(float(math.prod(math.factorial(min(n, 100)) for n in reactants.values())))
    coefficient = ratio(*factors(product(orders, ratio(rest, below))))
    return (ratio(above, below), False) if reads(coefficient) & reactants.keys() else (coefficient, True)
