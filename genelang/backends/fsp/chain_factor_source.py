"""Writes the factorisation of a *chain*, a lattice on which transitions go only to the next or the last point.

`kernels.system` defines the terms, and the functions that are written. The matrix is block-tridiagonal, and is
eliminated as `block_source` describes. That is a recurrence, which waits on the processor's latency. So it runs from
both ends at once (a twisted factorisation): pass i takes point i of the lower *half* and point 2h − i of the upper one,
until they meet at h. Where the points are even in number, the upper half begins with the outside. A transition goes
*inward*, towards h, or *outward*.

A SIMD vector has four lanes for each half. While factoring they are the four steps, and in a substitution they are a
*quad* of gene states. `factors` holds the inverses as [step, pass, diagonal, quad, half, 4].
"""

from __future__ import annotations

from collections import defaultdict
from itertools import product

from genelang.backends.fsp.block_source import Pattern, function_source, invert, sum_source

HALVES = ("lower", "upper")
INWARD = {"lower": 1, "upper": -1}  # the direction of such a move
POINTS = "lower, upper = i, 2 * h - i"


def quads(pattern: Pattern) -> int:
    """How many quads hold the gene states."""
    return -(-pattern.block // 4)


def on_diagonal(pattern: Pattern, diagonal: int, row: int) -> int:
    """The column in which a row of a block meets one of its *diagonals*. Each column is met once.

    To multiply by a diagonal, a quad is shuffled. For the first that takes no time, and for the second little.
    """
    first = diagonal - diagonal % 4
    width = min(4, pattern.block - first)
    if row >= pattern.block:
        return first + (row ^ diagonal) % 4
    return first + ((row % 4 + diagonal) if width == 3 else (row ^ diagonal)) % width


def weights_at(pattern: Pattern, table: str, ahead: int = 0) -> list[str]:
    """Lines that point to the weights of each half's point, or of the one that is so much further inward."""
    points = [f"({half} + {ahead * INWARD[half]})" if ahead else half for half in HALVES]
    return [f"w_{half} = pointer({table}, {pattern.columns} * {at})" for half, at in zip(HALVES, points, strict=True)]


def factor_source(pattern: Pattern) -> tuple[str, set[tuple[int, int]]]:
    """The source of `factor`, and the entries of a block's inverse that are not zero.

    From state a of the last pass, l{a} is the chance of being lost, and g{b}{a} that of coming back inward in state b.
    """
    m, states, body = pattern.block, range(pattern.block), [POINTS, *weights_at(pattern, "s.weights")]

    def rates(name: str, sense: int) -> dict[tuple[int, int], str]:
        """Adds lines for the rates that go inward (1), outward (−1) or neither, and names them by (to, from)."""
        terms: dict[tuple[int, int], tuple[list[str], ...]] = defaultdict(lambda: ([], []))
        for side, half in enumerate(HALVES):
            weight = f"gather(w_{half}, {{}}, s.weight_stride)" if pattern.timed else f"w_{half}[{{}}]"
            for e, a, b, _ in pattern.entries_going(sense * INWARD[half]):
                terms[b, a][side].append(pattern.rate(e, weight, "rates[{}]"))
        for (b, a), sides in terms.items():
            body.append(f"{name}{b}{a} = join({', '.join(sum_source(side) or 'none' for side in sides)})")
        return {(b, a): f"{name}{b}{a}" for b, a in terms}

    inward, level, outward = rates("i", 1), rates("r", 0), rates("o", -1)
    returns, lands = sorted({b for b, _ in inward}), sorted({b for b, _ in outward})

    # What becomes of the transitions outward: they are lost at the rate e{a}, or change the gene state.
    back = {f"e{a}": [f"{outward[c, a]} * l{c}" for c in lands if (c, a) in outward] for a in states}
    for b, a in product(returns, states):
        back[f"n{b}{a}"] = [f"{outward[c, a]} * g{b}{c}" for c in lands if (c, a) in outward and a != b]
    back = {name: terms for name, terms in back.items() if terms}
    body += [f"{name} = {sum_source(terms)}" for name, terms in back.items()]
    # Both halves lie outward of the middle point.
    middle = [f"{name} = {name} + swap({name}, {name})" for name in back] + [
        f"{name} = zero" for name in inward.values()
    ]
    body += ["if i == h:", *("    " + line for line in middle or ["pass"])]

    # loss{a} is the rate at which state a is lost for good, and x{a} adds that of going inward.
    matrix = {}
    for a in states:
        sink = f"join(four(s.sink[{m} * lower + {a}]), four(s.sink[{m} * upper + {a}]))"
        body.append(f"loss{a} = {' + '.join(['sigma', sink, *[f'e{a}'] * (f'e{a}' in back)])}")
        body.append(f"x{a} = {' + '.join([*(inward[b, a] for b in states if (b, a) in inward), f'loss{a}'])}")
        for b in states:
            if terms := [name for name in (f"r{b}{a}", f"n{b}{a}") if name in (*level.values(), *back)]:
                matrix[b, a] = f"m{b}{a}"
                body.append(f"m{b}{a} = {' + '.join(terms)}")
    invert(m, matrix, body)
    for a in lands:
        body.append(f"l{a} = {sum_source(f'loss{c} * m{c}{a}' for c in states if (c, a) in matrix)}")
        for b in returns:
            terms = [f"{inward[b, c]} * m{c}{a}" for c in states if (b, c) in inward and (c, a) in matrix]
            body.append(f"g{b}{a} = {sum_source(terms) or 'zero'}")
    size = m * quads(pattern)
    for place, (d, q) in enumerate(product(states, range(quads(pattern)))):
        column = ", ".join(matrix.get((b, on_diagonal(pattern, d, b)), "zero") for b in range(4 * q, 4 * q + 4))
        body.append(f"transpose(out, {size} * i + {place}, {size} * (h + 1), {column})")

    before = ["h, rates, out, none, zero = s.points // 2, fours(s.rates), eights(s.factors), four(0.0), eight(0.0)"]
    before += ["sigma = join(fours(s.sigma)[0], fours(s.sigma)[0])"]
    before += [f"l{a} = eight(1.0)" for a in lands] + [f"g{b}{a} = zero" for a in lands for b in returns]
    # The outside gets an inverse of zero, so that no substitution puts anything there.
    outside = [f"for k in range({size}):", f"    fours(out)[2 * ({size} * (h + 1) * lane + k) + 1] = none"]
    loops = ("for i in range(h + 1):", body), ("for lane in range(0 if s.points % 2 else 4):", outside)
    return function_source("factor(s)", before, *loops), set(matrix)
