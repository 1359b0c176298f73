"""Writes the steps of the integrator on a chain, as `kernels.system` describes them, for the chain's own pattern.

`chain_factor_source` defines the terms. A substitution sweeps inward and then outward, and like the factorisation it
waits on the processor's latency. The rest of a step's work is done within those sweeps, where it costs little more.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from itertools import product

from genelang.backends.fsp.block_source import Pattern, function_source, preamble, sum_source
from genelang.backends.fsp.chain_factor_source import (
    HALVES,
    INWARD,
    POINTS,
    factor_source,
    on_diagonal,
    quads,
    weights_at,
)
from genelang.backends.fsp.kernels.vectors import TERMS

_HEADER = """from genelang.backends.fsp.kernels.system import DISTANCE, FACTOR, FLOOR, STEP, STEP_GROUP
from genelang.backends.fsp.kernels.vectors import over_tolerance, past
from genelang.jit.intrinsics import pointer
from genelang.jit.lanes import eight, eights, four, fours, gather, halves_in_memory, join, larger, pack, picker
from genelang.jit.lanes import transpose, unpack

swap = picker(4, 5, 6, 7, 0, 1, 2, 3)
"""
_AGES = range(TERMS)
KEPT = 5  # vectors of `scratch`, for each pass and quad


def _past(length: str) -> list[str]:
    """Lines that point to the past vectors of a ring, and load their weights in the right-hand side as b0, b1, …"""
    return [f"past{j}, b{j} = past(ring, {length}, head, {j}, count), s.coefficients[{TERMS + j}]" for j in _AGES]


def _step(pattern: Pattern) -> str:
    """The source of `step`, with the shuffles that it needs. It solves for y and for its global error z side by side.

    For each pass and quad, `kept` has y and z after the inward sweep, the predictor, and the defects over σ of the even
    and the odd steps.
    """
    m, count = pattern.block, quads(pattern)
    each = range(count)
    helpers = {f"load{q}, store{q}": f"halves_in_memory({min(4, m - 4 * q)})" for q in each}
    before = [*preamble(pattern), *_past("s.size"), *(f"a{j} = s.coefficients[{j}]" for j in _AGES)]
    before += [f"h, defect, floor, zero = n // 2, s.coefficients[{2 * TERMS}], s.control[FLOOR], eight(0.0)"]
    before += ["sigma, last, new = s.sigma[lane], 3 + head % 2, 4 - head % 2"]
    before += [f"inverses = pointer(eights(s.factors), {m * count} * lane * (h + 1))"]

    def picked(vector: str, origins: list[int]) -> str:
        """The source of a vector that has these four gene states of `vector`, in each half."""
        places = [8 * (a // 4) + 4 * side + a % 4 for side in (0, 1) for a in origins]
        if places == list(range(first := 8 * (origins[0] // 4), first + 8)):
            return f"{vector}{first // 8}"
        helpers[name := "pick" + "".join(map(str, origins))] = f"picker({', '.join(map(str, places))})"
        return f"{name}({vector}0, {vector}{count - 1})"

    def flows(sense: int, q: int) -> list[str]:
        """Lines that set flow_y and flow_z, into a quad. They have a term for each distance between gene states."""
        groups: dict[int, dict[str, list[list[str]]]] = defaultdict(lambda: defaultdict(lambda: [[] for _ in range(8)]))
        for side, half in enumerate(HALVES):
            for e, a, b, _ in pattern.entries_going(sense * INWARD[half]):
                if b // 4 == q:
                    groups[a - b][f"w_{half}[{pattern.entries[e][3]}]"][4 * side + b % 4].append(f"c{e}")
        lines, terms = [], defaultdict[str, list[str]](list)
        for index, (distance, by_weight) in enumerate(groups.items()):
            rates = []
            for weight, lanes in by_weight.items():
                rates.append(f"k{len(before)} * {weight}")
                before.append(f"k{len(before)} = pack({', '.join(sum_source(lane) or '0.0' for lane in lanes)})")
            lines.append(f"rate{index} = {sum_source(rates)}")
            origins = [min(max(b + distance, 0), 4 * count - 1) for b in range(4 * q, 4 * q + 4)]
            for name in "yz":
                terms[name].append(f"rate{index} * {picked(name, origins)}")
        return lines + [f"flow_{name} = {' + '.join(terms[name]) or 'zero'}" for name in "yz"]

    def product_with_inverse(onto_kept: bool) -> list[str]:
        """Lines that set y and z to the inverse times v_y and v_z, and add what was kept if that is asked for."""
        lines = [f"inverse = pointer(inverses, {m * count} * i)"]
        for (k, name), q in product(enumerate("yz"), each):
            shuffled = [picked(f"v_{name}", [on_diagonal(pattern, d, 4 * q + b) for b in range(4)]) for d in range(m)]
            terms = [f"inverse[{d * count + q}] * {vector}" for d, vector in enumerate(shuffled)]
            # Two sums run side by side, and each begins with the term that is ready first.
            sums = [f"kept[{KEPT * q + k}]" * onto_kept, ""]
            for d, term in enumerate(terms):
                sums[d % 2] = f"{term} + ({sums[d % 2]})" if sums[d % 2] else term
            lines.append(f"{name}{q} = {' + '.join(f'({part})' for part in sums if part)}")
        return lines

    def at(vector: str, name: str) -> str:
        """The source of two pointers to the present quad of y or z in a vector, one for each half."""
        return ", ".join(f"pointer({vector}, {name}_{half})" for half in HALVES)

    def places(q: int) -> list[str]:
        """Lines that find a quad of y and z.

        Move 0 leads to the point itself. Reading it keeps the compiler from stepping a pointer along each past vector,
        for which there are too few registers.
        """
        return [f"y_{half} = {m} * s.target[{half}] + {4 * q}; z_{half} = y_{half} + apart" for half in HALVES]

    begin = [POINTS, f"kept = pointer(eights(s.scratch), {KEPT * count} * i)"]
    inward, outward = list(begin), [*begin, "if i < h:"]
    for q in each:
        inward += [*places(q), *(f"p{j} = load{q}({at(f'past{j}', 'y')})" for j in _AGES), *flows(1, q)]
        inward += [f"kept[{KEPT * q + 2}] = {' + '.join(f'a{j} * p{j}' for j in _AGES)}"]
        inward += [f"v_y{q} = {' + '.join(f'b{j} * p{j}' for j in _AGES)} + flow_y"]
        inward += [f"e{j} = load{q}({at(f'past{j}', 'z')})" for j in _AGES]
        inward += [f"v_z{q} = sigma * kept[{KEPT * q} + last] + {' + '.join(f'b{j} * e{j}' for j in _AGES)} + flow_z"]
        # Both halves lead to the middle point.
        inward += ["if i == h:", *(f"    v_{name}{q} = v_{name}{q} + swap(flow_{name}, flow_{name})" for name in "yz")]
    inward += product_with_inverse(False) + [f"kept[{KEPT * q}], kept[{KEPT * q + 1}] = y{q}, z{q}" for q in each]
    inward += weights_at(pattern, "weights")
    substitution = weights_at(pattern, "weights", 1)
    for q in each:
        substitution += [*flows(-1, q), f"v_y{q}, v_z{q} = flow_y, flow_z"]
    outward += ["    " + line for line in substitution + product_with_inverse(True)]
    for q in each:
        outward += [*places(q), f"gap = y{q} - kept[{KEPT * q + 2}]", "summed = summed + abs(gap)"]
        outward += [f"worst = larger(abs(gap) / (abs(y{q}) + floor), worst)"]
        outward += [f"kept[{KEPT * q} + new] = own = defect * gap"]
        outward += [
            f"store{q}({at('x', 'z')}, z{q} + (own - kept[{KEPT * q} + last]))",
            f"store{q}({at('x', 'y')}, y{q})",
        ]
    before += [f"y{q} = z{q} = summed = worst = zero" for q in each] + ["w_lower = w_upper = weights"]
    source = function_source(
        "step(s, lane, ring, head, count, x, apart)",
        before,
        (f"for i in range({count} * (h + 1) * (count == 1)):", [f"eights(s.scratch)[{KEPT} * i + last] = zero"]),
        ("for i in range(h + 1):", inward),
        ("for i in range(h, -1, -1):", outward),
        ["s.control[DISTANCE] = over_tolerance(s, summed, worst)"],
    )
    return "".join(f"{name} = {value}\n" for name, value in helpers.items()) + "\n\n" + source


def _forcing(pattern: Pattern) -> tuple[list[str], list[list[str]]]:
    """The source of (dA/dθ) y at the point `at`, by the rates' derivatives: its lines, and each gene state's terms.

    The processor's multipliers set the pace here. So a flow serves both of its ends, and a quad is weighted at once.
    """
    m, lines, terms = pattern.block, list[str](), [list[str]() for _ in range(pattern.block)]

    def weighted(point: str, column: int, q: int) -> str:
        """The source of a quad of y at a point, times a column of its weights."""
        quad = f"pointer(y, {m} * {point} + {4 * q})"
        return f"load{q}({quad}, {quad}) * weights[{pattern.columns} * {point} + {column}]"

    for e, (a, b, move, column) in enumerate(pattern.entries):
        lines += [f"from{move} = s.source[{move} * (n + 1) + at]"] * bool(move)
        leaving, arriving = (weighted(point, column, a // 4) for point in ("at", f"from{move}"))
        if a == b:
            lines.append(f"net{column}_{a // 4} = unpack({arriving} - {leaving})")
            terms[a].append(f"+ d{e} * net{column}_{a // 4}[{a % 4}]")
            continue
        lines.append(f"f{e} = d{e} * " + (f"unpack({leaving})[{a % 4}]" if column else f"y[{m} * at + {a}]"))
        terms[a].append(f"- f{e}")
        terms[b].append(f"+ d{e} * unpack({arriving})[{a % 4}]" if move else f"+ f{e}")
    return list(dict.fromkeys(lines)), terms


def _step_group(pattern: Pattern, nonzero: set[tuple[int, int]]) -> str:
    """The source of `step_group`. Its lanes are taken by the parameters, so the halves take turns.

    It has so much to compute at a point that it does not wait for the last one, but on the way outward.
    """
    m, states, count = pattern.block, range(pattern.block), quads(pattern)

    before = [*preamble(pattern), "h = n // 2", *_past("8 * s.size * s.groups")]
    before += [f"d{e} = partials[{e}]" for e in range(len(pattern.entries))]

    def flows(half: str, sense: int, last: str) -> tuple[list[str], list[list[str]]]:
        """The flow from the half's last point, whose values have the name `last`: its lines, and each state's terms."""
        lines, terms, entries = [], [list[str]() for _ in states], pattern.entries_going(sense * INWARD[half])
        for column in sorted({pattern.entries[e][3] for e, *_ in entries}):
            alike = [entry for entry in entries if pattern.entries[entry[0]][3] == column]
            for batch in (alike[first : first + 8] for first in range(0, len(alike), 8)):
                name, rates = f"k{len(before)}", [f"c{e}" for e, *_ in batch] + ["0.0"] * (8 - len(batch))
                before.append(f"{name} = pack({', '.join(rates)})")
                lines.append(f"rates_{name} = unpack({name} * w_{half}[{column}])")
                for place, (_, a, b, _) in enumerate(batch):
                    terms[b].append(f"rates_{name}[{place}] * {last}{a}")
        return lines, terms

    def product_with_inverse(result: str, point: str, side: str, inflowing: list[bool], onto: bool) -> list[str]:
        """Lines that set a point of x to the inverse times v, or add that `onto` it."""
        lines = [f"inverse = pointer(s.factors, {8 * m * count} * (lane * (h + 1) + i) + 4 * {side})"]
        for b in states:
            places = {on_diagonal(pattern, d, b): 8 * (d * count + b // 4) + b % 4 for d in states}
            places = {a: place for a, place in places.items() if (b, a) in nonzero and inflowing[a]}
            terms = [f"x[{m} * {point} + {b}]"] * onto + [f"inverse[{place}] * v{a}" for a, place in places.items()]
            lines.append(f"{result}{b} = {' + '.join(terms)}")
        return lines + [f"x[{m} * {point} + {b}] = {result}{b}" for b in states]

    # Inward, the upper half comes first, and then the lower one up to the middle point, which both lead to.
    sources, forcing = _forcing(pattern)
    inward = ["side = int(turn < h)", "i, at = (turn, 2 * h - turn) if side else (turn - h, turn - h)", *sources]
    for a in states:
        right_side = [f"extra[stride * at + {a}]", *(f"b{j} * eights(past{j})[{m} * at + {a}]" for j in _AGES)]
        inward.append(f"v{a} = {' + '.join(right_side)} {' '.join(forcing[a])}")
    for half, condition in (("upper", "side or at == h"), ("lower", "not side")):
        point = f"(at - {INWARD[half]})"
        arrivals, inflows = flows(half, 1, "last")
        arrivals += [f"v{a} = {' + '.join([f'v{a}', *inflows[a]])}" for a in states]
        lines = [f"w_{half} = pointer(weights, {pattern.columns} * {point})"]
        lines += [f"last{a} = x[{m} * {point} + {a}]" for a in states]
        inward += [f"if i and ({condition}):", *("    " + line for line in lines + arrivals)]
    inward += product_with_inverse("last", "at", "side", [True] * m, False)
    outward = [POINTS, *weights_at(pattern, "weights", 1)]
    for side, half in enumerate(HALVES):
        lines, inflows = flows(half, -1, half)
        outward += lines + [f"v{a} = {' + '.join(inflow)}" for a, inflow in enumerate(inflows) if inflow]
        outward += product_with_inverse(half, half, str(side), list(map(bool, inflows)), True)
    return function_source(
        "step_group(s, lane, ring, head, count, x, y, partials, extra, stride)",
        before,
        ("for turn in range(2 * h + 1):", inward),
        [f"lower{a} = upper{a} = x[{m} * h + {a}]" for a in states],
        ("for i in range(h - 1, -1, -1):", outward),
    )


@cache
def chain_source(pattern: Pattern) -> str:
    """The source of a module with the factorisation of a chain, and its steps."""
    factor, nonzero = factor_source(pattern)
    footer = 'SIGNATURES = {"factor": FACTOR, "step": STEP, "step_group": STEP_GROUP}\n'
    return "\n\n".join([_HEADER, factor, _step(pattern), _step_group(pattern, nonzero), footer])
