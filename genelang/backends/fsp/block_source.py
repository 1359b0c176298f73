"""Writes unrolled linear algebra for the master equation of a small gene, for its own pattern of transitions.

`kernels.system` defines the terms, and the functions that are written. The points of the lattice are eliminated in
order. A transition to an earlier point is followed until it is lost or comes back up, and counted as a change of gene
state at the point itself. What is stored for each point is the inverse of its block of gene states.

Where transitions go only to the next or the previous point, that is exact, and `chain_source` writes it. On other
lattices it is a modified incomplete factorisation, which conserves probability and preconditions `kernels.krylov`.

Every pivot is a sum of rates, so no step subtracts and stiffness costs no accuracy. Four matrices are factored at once
in SIMD lanes, and products with a zero of the pattern are left out. Models of one pattern share this code.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import product

LARGEST_BLOCK = 6  # gene states; the code grows with their cube, and with it the time to compile

_HEADER = """from genelang.backends.fsp.kernels.system import FACTOR, SOLVE, SOLVE_GROUP
from genelang.jit.intrinsics import pointer
from genelang.jit.lanes import four, fours, gather, transpose
"""


@dataclass(frozen=True)
class Pattern:
    """The structure of a generator, without its size or its rates."""

    block: int  # gene states
    entries: tuple[tuple[int, int, int, int], ...]  # the gene state before and after, the move and the column
    columns: int  # of weights; the first is 1
    directions: tuple[int, ...]  # by move: 1 to a later point, −1 to an earlier one, 0 to the same
    chain: bool
    timed: bool  # whether the weights differ between the lanes

    @property
    def inverse_size(self) -> int:
        """The doubles that the inverse of one block takes, padded to a multiple of four."""
        return -(-(self.block**2) // 4) * 4

    def entries_going(self, direction: int) -> list[tuple[int, int, int, int]]:
        """The entries of one direction, as (entry, gene state before, gene state after, move)."""
        return [(e, a, b, move) for e, (a, b, move, _) in enumerate(self.entries) if self.directions[move] == direction]

    def rate(self, e: int, weight: str, coefficient: str = "c{}") -> str:
        """The source of entry e's rate. The templates `weight` and `coefficient` take its column and e."""
        column = self.entries[e][3]
        return f"({coefficient.format(e)} * {weight.format(column)})" if column else coefficient.format(e)


def sum_source(terms: Iterable[str]) -> str:
    """The source of a sum, bracketed in pairs, which shortens the chain of dependent additions."""
    parts = list(terms)
    if len(parts) <= 3:
        return " + ".join(parts)
    return f"({sum_source(parts[: len(parts) // 2])}) + ({sum_source(parts[len(parts) // 2 :])})"


def function_source(signature: str, *parts: list[str] | tuple[str, list[str]]) -> str:
    """The source of a function. Each part is a list of lines, or a loop's header with the lines of its body."""
    lines = []
    for part in parts:
        lines += [part[0], *("    " + line for line in part[1])] if isinstance(part, tuple) else part
    return "\n    ".join([f"def {signature}:", *lines]) + "\n"


def invert(m: int, matrix: dict[tuple[int, int], str], lines: list[str]) -> None:
    """Appends to `lines` the code that inverts an m × m block in place, by Gauss–Jordan elimination.

    matrix[b, a] names the variable with the rate from a to b, and is absent for a zero. x0, x1, … hold the rates of
    leaving the block. Afterwards `matrix` names the entries of the inverse.
    """

    def update(row: int, column: int, value: str) -> None:
        """Assigns to an entry, which is then no longer zero."""
        matrix[row, column] = f"m{row}{column}"
        lines.append(f"m{row}{column} = {value}")

    def leaving(a: int, after: int) -> str:
        """The source of the rate from a to the outside and to the states after this one."""
        return sum_source([f"x{a}", *(matrix[b, a] for b in range(after + 1, m) if (b, a) in matrix)])

    pivot = leaving(0, 0)
    for k in range(m):
        column = [b for b in range(m) if b != k and (b, k) in matrix]
        row = [a for a in range(m) if a != k and (k, a) in matrix]
        update(k, k, f"1.0 / ({pivot})")
        # The sums for the next pivot are made during that division, so that one product is all that waits for it.
        if k + 1 in row:
            lines.append(f"direct, onward = {leaving(k + 1, k + 1)}, {leaving(k, k + 1)}")
        pivot = f"direct + onward * m{k}{k + 1}" if k + 1 in row else leaving(k + 1, k + 1)
        for a in row:
            update(k, a, f"{matrix[k, a]} * m{k}{k}")
            if a > k:
                lines.append(f"x{a} = x{a} + x{k} * m{k}{a}")
        for b, a in product(column, row):
            if a != b or a < k:
                update(b, a, " + ".join([*filter(None, [matrix.get((b, a))]), f"{matrix[b, k]} * m{k}{a}"]))
        for b in column:
            update(b, k, f"{matrix[b, k]} * m{k}{k}")


def _factor(pattern: Pattern) -> tuple[str, set[tuple[int, int]]]:
    """The source of `factor`, and the entries of a block's inverse that are not zero.

    From state a of an earlier point, l{a} is the chance of being lost, and g{b}{a} that of coming back up in state b.
    These are kept in a ring whose last place is the outside.
    """
    m, states = pattern.block, range(pattern.block)
    up, level, down = (pattern.entries_going(direction) for direction in (1, 0, -1))
    returns, lands = sorted({b for _, _, b, _ in up}), sorted({b for _, _, b, _ in down})
    chances = [name for a in lands for name in (f"l{a}", *(f"g{b}{a}" for b in returns))]

    def kept(name: str, place: str) -> str:
        """The source that stands for a chance, at this place of the ring."""
        return f"ring[{len(chances)} * {place} + {chances.index(name)}]"

    before = ["n, rates, sigma, zero = s.points, fours(s.rates), fours(s.sigma)[0], four(0.0)"]
    before += ["ring, out = fours(s.scratch), fours(s.factors)"]
    before += [f"{kept(name, 's.ring_size')} = {'four(1.0)' if name[0] == 'l' else 'zero'}" for name in chances]

    # r{e} is the rate of entry e at point i, and from{move} the place of the point that a move down leads to.
    body = [f"w = pointer(s.weights, {pattern.columns} * i)"]
    weight = "gather(w, {}, s.weight_stride)" if pattern.timed else "w[{}]"
    body += [f"r{e} = {pattern.rate(e, weight, 'rates[{}]')}" for e in range(len(pattern.entries))]
    for move in sorted({move for *_, move in down}):
        body += [f"j = s.target[{move} * (n + 1) + i]"]
        body += [f"from{move} = pointer(ring, {len(chances)} * (s.ring_size if j == n else j & (s.ring_size - 1)))"]

    def earlier(name: str, move: int) -> str:
        """The source that reads a chance, at the earlier point that a move leads to."""
        return f"from{move}[{chances.index(name)}]"

    # loss{a} is the rate at which state a is lost for good, and x{a} adds that of going on to a later point.
    matrix = {}
    for a in states:
        downward = [(e, c, move) for e, origin, c, move in down if origin == a]
        lost = [f"r{e} * {earlier(f'l{c}', move)}" for e, c, move in downward]
        body.append(f"loss{a} = {' + '.join(['sigma', f's.sink[{m} * i + {a}]', *lost])}")
        body.append(f"x{a} = {' + '.join([*(f'r{e}' for e, origin, _, _ in up if origin == a), f'loss{a}'])}")
        for b in states:
            terms = [f"r{e}" for e, *ends, _ in level if ends == [a, b]]
            terms += [f"r{e} * {earlier(f'g{b}{c}', move)}" for e, c, move in downward if b in returns]
            if a != b and terms:
                matrix[b, a] = f"m{b}{a}"
                body.append(f"m{b}{a} = {' + '.join(terms)}")
    invert(m, matrix, body)

    # This point's own chances, for the points after it.
    here = "(i & (s.ring_size - 1))"
    for a in lands:
        body.append(f"{kept(f'l{a}', here)} = {sum_source(f'loss{c} * m{c}{a}' for c in states if (c, a) in matrix)}")
        for b in returns:
            terms = [f"r{e} * m{c}{a}" for e, c, destination, _ in up if destination == b and (c, a) in matrix]
            body.append(f"{kept(f'g{b}{a}', here)} = {sum_source(terms) or 'zero'}")

    # The inverse has the four steps in its lanes, and is stored apart for each step.
    flat = [matrix.get((b, a), "zero") for b in states for a in states] + ["zero"] * 3
    quads = pattern.inverse_size // 4
    body += [
        f"transpose(out, {quads} * i + {q}, {quads} * n, {', '.join(flat[4 * q : 4 * q + 4])})" for q in range(quads)
    ]
    return function_source("factor(s)", before, ("for i in range(n):", body)), set(matrix)


def _inflow(pattern: Pattern, directions: tuple[int, ...]) -> tuple[list[str], list[list[str]]]:
    """The flow into point i by the entries of these directions.

    It gives the lines that find the points that lead there, and for each gene state the terms of its sum.
    """
    m, count = pattern.block, pattern.columns
    lines: list[str] = []
    terms: list[list[str]] = [[] for _ in range(m)]
    for e, a, b, move in (entry for direction in directions for entry in pattern.entries_going(direction)):
        point = f"j{move}" if move else "i"
        if move and (line := f"j{move} = s.source[{move} * (n + 1) + i]") not in lines:
            lines.append(line)
        rate = pattern.rate(e, f"weights[{count} * {point} + {{}}]")
        terms[b].append(f"{rate} * x[{m} * {point} + {a}]")
    return lines, terms


def preamble(pattern: Pattern) -> list[str]:
    """The first lines of a function of one lane, which load its rates as c0, c1, …"""
    lines = ["n, weights = s.points, pointer(s.weights, lane * s.weight_stride)"]
    return lines + [f"c{e} = s.rates[{4 * e} + lane]" for e in range(len(pattern.entries))]


def _precondition(pattern: Pattern, nonzero: set[tuple[int, int]]) -> str:
    """The source of `precondition`, which applies the factors: one sweep up the points, and one down."""
    m, states = pattern.block, range(pattern.block)
    parts: list[list[str] | tuple[str, list[str]]] = [preamble(pattern)]
    for direction, loop in ((1, "range(n)"), (-1, "range(n - 1, -1, -1)")):
        body, terms = _inflow(pattern, (direction,))
        body.append(f"inverse = pointer(s.factors, {pattern.inverse_size} * (lane * n + i))")
        inflows = {a: [f"b[{m} * i + {a}]"] * (direction > 0) + terms[a] for a in states}
        body += [f"v{a} = {' + '.join(inflow)}" for a, inflow in inflows.items() if inflow]
        for b in states:
            products = [f"inverse[{m * b + a}] * v{a}" for a in states if (b, a) in nonzero and inflows[a]]
            body.append(f"y{b} = {sum_source([f'x[{m} * i + {b}]'] * (direction < 0) + products)}")
        body += [f"x[{m} * i + {b}] = y{b}" for b in states]
        parts.append((f"for i in {loop}:", body))
    return function_source("precondition(s, lane, b, x)", *parts)


def _multiply(pattern: Pattern) -> str:
    """The source of `multiply`, the product with σ − A."""
    m, count = pattern.block, pattern.columns
    body, terms = _inflow(pattern, (0, 1, -1))
    for a in range(m):
        rates = [
            pattern.rate(e, f"weights[{count} * i + {{}}]") for e, entry in enumerate(pattern.entries) if entry[0] == a
        ]
        outflow = f"({sum_source([*rates, 'sigma'])}) * x[{m} * i + {a}]"
        body.append(f"y{a} = {' - '.join([outflow, *terms[a]])}")
    body += [f"out[{m} * i + {a}] = y{a}" for a in range(m)]
    return function_source(
        "multiply(s, lane, x, out)", preamble(pattern), ["sigma = s.sigma[lane]"], ("for i in range(n):", body)
    )


@cache
def block_source(pattern: Pattern) -> str:
    """The source of a module with a preconditioner."""
    factor, nonzero = _factor(pattern)
    names, functions = ["precondition", "multiply"], [factor, _precondition(pattern, nonzero), _multiply(pattern)]
    signatures = ", ".join(['"factor": FACTOR', *(f'"{name}": SOLVE, "{name}_group": SOLVE_GROUP' for name in names)])
    footer = "".join(f"{name}_group = {name}\n" for name in names) + f"SIGNATURES = {{{signatures}}}\n"
    return "\n\n".join([_HEADER, *functions, footer])
