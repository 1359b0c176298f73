"""A direct linear solver for the steady state of several species: multifrontal elimination.

`system` defines its terms and functions, and `dissection` the fronts. A front's matrix holds the rates from each of its
states to the others. Its pivots come first, padded to whole *panels* of eight, then its border, and then a column for
the rate of loss. With P a panel, R all that follows it, and T the times spent in P before leaving it, elimination is

    F[R, R] += F[R, P] U,   where U = T F[P, R].

Every pivot is a sum of rates, so nothing is subtracted. `factors` holds T and F[R, P] of each panel in turn, and after
all those each U, so that either sweep of a substitution reads one stream. Only lane 0 is solved for, and always for
eight right-hand sides: reading the factors takes longer than using them.
"""

from typing import Any

from genelang.backends.fsp.kernels.system import FACTOR, LANES, SOLVE, SOLVE_GROUP
from genelang.backends.fsp.kernels.vectors import clear, total
from genelang.jit.decorators import inlined, routine
from genelang.jit.intrinsics import pointer
from genelang.jit.lanes import eight, eights, halves_in_memory, ones

# The columns of `fronts`: where its points begin in `members`, how many there are, where its matrix lies in `scratch`
# and its first T and U in `factors`, in vectors, and its two children, or −1.
FIRST, PIVOTS, BORDER, MATRIX_AT, TIMES_AT, CHANCES_AT, CHILDREN = range(7)
FRONT_ENTRIES = CHILDREN + 2
_load, _store = halves_in_memory(4)


@inlined
def _shape(s: Any, front: Any) -> tuple[int, int, int]:
    """A front's panels, its rows, and the vectors in a row."""
    panels = (front[PIVOTS] * s.block + 7) // 8
    rows = 8 * panels + front[BORDER] * s.block
    return panels, rows, rows // 8 + 1


@inlined
def _row_of(s: Any, front: Any, member: int) -> int:
    """The row of the first state of a front's member."""
    return member * s.block if member < front[PIVOTS] else 8 * _shape(s, front)[0] + (member - front[PIVOTS]) * s.block


@inlined
def _panel_factors(s: Any, front: Any, p: int) -> tuple[Any, Any]:
    """The T and the U of a front's panel. After each panel, eight rows and one vector fewer are left."""
    (_, rows, vectors), factors = _shape(s, front), eights(s.factors)
    times = pointer(factors, front[TIMES_AT] + p * rows - 4 * p * (p - 1))
    return times, pointer(factors, front[CHANCES_AT] + 8 * p * vectors - 4 * p * (p + 1))


@inlined
def _add_product(out: Any, a: Any, rows: Any, stride: int, count: int) -> None:
    """out[v] += Σ a[j] rows[j · stride + v], over eight rows and `count` columns. `a` or `rows` holds vectors."""
    a0, a1, a2, a3, a4, a5, a6, a7 = a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]
    for v in range(count):
        u = pointer(rows, v)
        first = out[v] + a0 * u[0] + a1 * u[stride] + a2 * u[2 * stride] + a3 * u[3 * stride]
        out[v] = first + (a4 * u[4 * stride] + a5 * u[5 * stride] + a6 * u[6 * stride] + a7 * u[7 * stride])


@inlined
def _add_run(out: Any, added: Any, count: int) -> None:
    """out += added, over `count` doubles that need not be aligned."""
    done = 0
    while done + 8 <= count:
        _store(pointer(out, done), pointer(out, done + 4), _load_eight(out, done) + _load_eight(added, done))
        done += 8
    for i in range(done, count):
        out[i] += added[i]


@inlined
def _load_eight(memory: Any, first: int) -> Any:
    return _load(pointer(memory, first), pointer(memory, first + 4))


@routine
def _find_runs(s: Any, child: Any, loss: int, starts: Any, index: Any) -> int:
    """Sets the `index` in the front of each column that a child has left, and gives the number of their *runs*.

    Those are columns that stay side by side, from one of the `starts` to the next.
    """
    left, runs, border = child[BORDER] * s.block, 0, pointer(s.members, child[FIRST] + child[PIVOTS])
    for member in range(child[BORDER]):
        for gene in range(s.block):
            index[member * s.block + gene] = s.place[border[member]] + gene
    index[left] = loss
    for i in range(left + 1):
        starts[runs] = i
        runs += i == 0 or index[i] != index[i - 1] + 1
    starts[runs] = left + 1
    return runs


@routine
def _assemble(s: Any, front: Any, matrix: Any) -> None:
    """Fills a front's matrix with the transitions of its pivots, and with what its children have left."""
    (panels, rows, vectors), members, place = _shape(s, front), pointer(s.members, front[FIRST]), s.place
    width, count, index = 8 * vectors, front[PIVOTS] + front[BORDER], pointer(s.place, s.points + 1)
    starts = pointer(index, rows + 1)
    clear(matrix, rows * width)
    for member in range(count):
        place[members[member]] = _row_of(s, front, member)
    for row in range(front[PIVOTS] * s.block, 8 * panels):
        matrix[row * width + rows] = 1.0
    for member in range(front[PIVOTS]):
        point, own = members[member], member * s.block
        for gene in range(s.block):
            matrix[(own + gene) * width + rows] = s.sigma[0] + s.sink[point * s.block + gene]
        for e in range(s.entries):
            at, a, b, rate = s.move[e] * (s.points + 1) + point, s.gene_from[e], s.gene_to[e], s.rates[e * LANES]
            target, source = s.target[at], s.source[at]
            if target == s.points or place[target] >= 0:
                column = rows if target == s.points else place[target] + b
                matrix[(own + a) * width + column] += rate * s.weights[point * s.columns + s.column[e]]
            if place[source] >= 8 * panels:
                matrix[(place[source] + a) * width + own + b] += rate * s.weights[source * s.columns + s.column[e]]
    for side in range(2 if front[CHILDREN] >= 0 else 0):
        child = pointer(s.fronts, FRONT_ENTRIES * front[CHILDREN + side])
        skipped, child_width, left = 8 * _shape(s, child)[0], 8 * _shape(s, child)[2], child[BORDER] * s.block
        runs = _find_runs(s, child, rows, starts, index)
        for i in range(left):
            out = pointer(matrix, index[i] * width)
            added = pointer(s.scratch, 8 * child[MATRIX_AT] + (skipped + i) * child_width + skipped)
            for run in range(runs):
                _add_run(pointer(out, index[starts[run]]), pointer(added, starts[run]), starts[run + 1] - starts[run])
    for member in range(count):
        place[members[member]] = -1


@routine
def _invert_panel(panel: Any, vectors: int, count: int, exits: Any, times: Any) -> None:
    """Sets T by Gauss–Jordan elimination. Row a of the panel is panel[a · vectors], with `count` vectors after it."""
    for a in range(8):
        summed, times[a] = eight(0.0), eight(0.0)
        for v in range(1, count + 1):
            summed += panel[a * vectors + v]
        exits[a], ones(times)[9 * a] = total(summed), 1.0
    for j in range(8):
        own, pivot = ones(pointer(panel, j * vectors)), exits[j]
        for b in range(j + 1, 8):
            pivot += own[b]
        for b in range(j + 1):
            own[b] = 0.0
        inverse = 1 / pivot
        onward, time, leaving = panel[j * vectors] * inverse, times[j] * inverse, exits[j] * inverse
        for a in range(8):
            rate = ones(pointer(panel, a * vectors))[j]
            panel[a * vectors] += rate * onward
            times[a] += rate * time
            exits[a] += rate * leaving
        panel[j * vectors], times[j], exits[j] = onward, time, leaving


def factor(s: Any) -> None:
    """Eliminates all fronts."""
    for f in range(s.front_count):
        front = pointer(s.fronts, FRONT_ENTRIES * f)
        (panels, rows, vectors), matrix = _shape(s, front), pointer(eights(s.scratch), front[MATRIX_AT])
        _assemble(s, front, ones(matrix))
        for p in range(panels):
            panel, count, below = pointer(matrix, 8 * p * vectors + p), vectors - p - 1, rows - 8 * p - 8
            times, chances = _panel_factors(s, front, p)
            _invert_panel(panel, vectors, count, s.scratch, times)
            clear(ones(chances), 64 * count)
            for a in range(8):
                _add_product(pointer(chances, a * count), ones(pointer(times, a)), pointer(panel, 1), vectors, count)
            for i in range(below):
                row = pointer(panel, (8 + i) * vectors)
                times[8 + i] = row[0]
                _add_product(pointer(row, 1), ones(row), chances, count, count)


@inlined
def _exchange(s: Any, members: Any, count: int, w: Any, x: Any, store: bool) -> None:
    """Copies the entries of x for so many members to w, or stores them back."""
    for gene in range(s.block):
        for member in range(count):
            if store:
                x[s.block * members[member] + gene] = w[s.block * member + gene]
            else:
                w[s.block * member + gene] = x[s.block * members[member] + gene]


@routine
def _collect(w: Any, matrix: Any, count: int, out: Any, onto: float) -> None:
    """out[a] = onto · out[a] + Σ w[i] matrix[8 i + a], over `count` rows and eight columns."""
    a, b, c, d = out[0] * onto, out[1] * onto, out[2] * onto, out[3] * onto
    e, f, g, h = out[4] * onto, out[5] * onto, out[6] * onto, out[7] * onto
    for i in range(count - 1, -1, -1):
        own, u = w[i], pointer(matrix, 8 * i)
        a, b, c, d = a + own * u[0], b + own * u[1], c + own * u[2], d + own * u[3]
        e, f, g, h = e + own * u[4], f + own * u[5], g + own * u[6], h + own * u[7]
    out[0], out[1], out[2], out[3], out[4], out[5], out[6], out[7] = a, b, c, d, e, f, g, h


@routine
def _substitute(s: Any, x: Any) -> None:
    """Solves for the eight columns of x in place: forwards through the fronts, and then backwards."""
    w = eights(s.scratch)
    for turn in range(2 * s.front_count):
        forwards = turn < s.front_count
        front = pointer(s.fronts, FRONT_ENTRIES * (turn if forwards else 2 * s.front_count - 1 - turn))
        (panels, rows, vectors), pivots, size = _shape(s, front), pointer(s.members, front[FIRST]), eight(0.0)
        border, of_border = pointer(pivots, front[PIVOTS]), pointer(w, 8 * panels)
        _exchange(s, pivots, front[PIVOTS], w, x, False)
        for row in range(8 * panels):
            w[row] = w[row] if row < front[PIVOTS] * s.block else eight(0.0)
            size += abs(w[row])
        if forwards and total(size) == 0:
            continue
        _exchange(s, border, front[BORDER], of_border, x, False)
        for step in range(panels):
            p = step if forwards else panels - 1 - step
            (times, chances), count, below = _panel_factors(s, front, p), vectors - p - 1, rows - 8 * p - 8
            own, rest = pointer(w, 8 * p), pointer(w, 8 * p + 8)
            if forwards:
                _add_product(rest, own, ones(chances), 8 * count, below)
            else:
                _collect(rest, ones(pointer(times, 8)), below, own, 1.0)
                _collect(own, ones(times), 8, own, 0.0)
        _exchange(s, pivots, front[PIVOTS], w, x, True)
        _exchange(s, border, front[BORDER] * forwards, of_border, x, True)


def solve(s: Any, lane: int, b: Any, x: Any) -> None:
    """`krylov` has room for the eight columns."""
    for state in range(s.points * s.block):
        eights(s.krylov)[state] = eight(b[state])
    _substitute(s, eights(s.krylov))
    for state in range(s.points * s.block):
        x[state] = s.krylov[8 * state]


def solve_group(s: Any, lane: int, b: Any, x: Any) -> None:
    for state in range(s.points * s.block):
        x[state] = b[state]
    _substitute(s, x)


SIGNATURES = {"factor": FACTOR, "solve": SOLVE, "solve_group": SOLVE_GROUP}
