"""The loops of the inversion from a generating function's values to probabilities.

Values on a grid are complex lanes, with the nodes of the last axis along the vectors. A count's *weights* are stored
for the upper half of an axis's nodes, doubled and conjugated, as complex lanes that are read as real *entries*.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from genelang.jit.complex_lanes import complexes, compose, imaginary, plus_product, real
from genelang.jit.decorators import inlined, kernel, routine, vectorised
from genelang.jit.intrinsics import pointer
from genelang.jit.lanes import eight, unpack

_LINES = 12  # of the grid along an axis, on which its last coefficients are looked at
_GOLDEN = (math.sqrt(5) - 1) / 2  # whose multiples spread those lines evenly, whatever the shape of the grid


@routine
def _advance(a: float, row: np.ndarray, n: int) -> None:
    """Sets row[k] to the coefficient of zⁿ in vᵏ, where v = (z − a) / (1 − a z), from that of z^(n − 1).

    Multiplying by v is an all-pass filter, so the recursion neither gains nor loses accuracy.
    """
    before, now = row[0], 1.0 * (n == 0)  # the two coefficients in the last power
    row[0] = now
    for k in range(1, len(row)):
        before, now = row[k], a * row[k] + before - a * now
        row[k] = now if abs(now) > 1e-200 else 0.0


@kernel
def laguerre_weights(a: float, size: int, counts: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    """out[i] are the weights of the upper half of a warped rule's nodes for counts[i]. `counts` are sorted.

    The weight of a node is Σ row[k] xᵏ / size, with the row of `_advance` and x the conjugate of its v. So from one
    count to the next it is multiplied by (a + x) / (1 + a x), and gains a multiple of 1 / (1 + a x) for the ends of the
    row. That multiple follows from the sum of all weights, which is row[0]. `work` is [3, vector, 2, 8], and zero.
    """
    total, vectors, found = 0.0, work.shape[1], 0
    for node in range(size // 2):
        # x + 1 without cancellation, since 1 + a x is small where x is near −1.
        angle = math.pi * (size - 2 * node - 1) / size
        beyond = complex(2 * math.sin(angle / 2) ** 2, -math.sin(angle))
        end = 1 / (1 - a + a * beyond)
        total += end.real
        for k, value in enumerate((end, (a - 1 + beyond) * end)):
            work[k, node // 8, 0, node % 8], work[k, node // 8, 1, node % 8] = value.real, value.imag
    ends, kept = complexes(work), complexes(out)
    factors, weights = pointer(ends, vectors), pointer(ends, 2 * vectors)
    multiple = 0.0
    for n in range(counts[-1] + 1):
        sums = eight(0.0)
        for v in range(vectors):
            weights[v] = (weights[v] + multiple * ends[v]) * factors[v]
            sums += real(weights[v])
        s = unpack(sums)
        multiple = ((n == 0) - (((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7])))) * (1 / total)
        if counts[found] == n:
            for v in range(vectors):
                own = weights[v] + multiple * ends[v]
                kept[found * vectors + v] = compose(real(own), 0.0 - imaginary(own))
            found += 1


@kernel
def laguerre_sums(a: float, coefficients: np.ndarray, out: np.ndarray) -> None:
    """out[i, n] is the coefficient of zⁿ in Σ coefficients[i, k] vᵏ."""
    row = np.zeros(coefficients.shape[1])
    for n in range(out.shape[1]):
        _advance(a, row, n)
        for i in range(len(out)):
            out[i, n] = dot(pointer(coefficients, i * len(row)), pointer(row, 0), len(row))


@vectorised
def dot(a: Any, b: Any, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@routine
def _fold(values: Any, kept: int, stride: int, out: Any) -> None:
    """Pairs each node with its mirror image, whose weight is the conjugate, so that the sum takes real weights."""
    for node in range(kept):
        one, other = values[node * stride], values[(2 * kept - 1 - node) * stride]
        at, gap = 2 * node - node % 8, 0.5 * (one - other)
        out[at], out[at + 8] = 0.5 * (one + other), compose(imaginary(gap), 0.0 - real(gap))


@routine
def _six_sums(
    folded: Any, length: int, weights: Any, counts: Any, first: int, last: int, stride: int, out: Any
) -> None:
    """Those from `first` on, but not beyond `last`. So many at once keep the arithmetic units busy."""
    i, j, k = first, min(first + 1, last), min(first + 2, last)
    m, n, o = min(first + 3, last), min(first + 4, last), min(first + 5, last)
    wa, wb = pointer(weights, counts[i] * length), pointer(weights, counts[j] * length)
    wc, wd = pointer(weights, counts[k] * length), pointer(weights, counts[m] * length)
    we, wf = pointer(weights, counts[n] * length), pointer(weights, counts[o] * length)
    a = b = c = d = e = f = compose(0.0, 0.0)
    for at in range(length):
        x = folded[at]
        a, b, c = a + wa[at] * x, b + wb[at] * x, c + wc[at] * x
        d, e, f = d + wd[at] * x, e + we[at] * x, f + wf[at] * x
    out[i * stride], out[j * stride], out[k * stride] = a, b, c
    out[m * stride], out[n * stride], out[o * stride] = d, e, f


@kernel
def contract_axis(
    values: np.ndarray, skipped: int, kept: int, parents: np.ndarray, weights: np.ndarray, counts: np.ndarray,
    work: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """out[plane, i] is the sum of values[plane, parents[i], node] under the weights of counts[i].

    `values` is [plane, vector, 2, 8], whose vectors after the `skipped` are [parent, node, rest], with twice `kept`
    nodes. `weights` is [count, entry], `work` is [entry, 2, 8] and zero, and `out` is [plane, i, rest, 2, 8].
    """
    vectors, table, folded, first = out.shape[2], pointer(weights, 0), complexes(work), 0
    for last in range(len(parents)):
        if last + 1 < len(parents) and parents[last + 1] == parents[first]:
            continue
        for plane in range(len(out)):
            own = pointer(complexes(values), plane * values.shape[1] + skipped + parents[first] * 2 * kept * vectors)
            for v in range(vectors):
                _fold(pointer(own, v), kept, vectors, folded)
                sums = pointer(complexes(out), plane * len(parents) * vectors + v)
                for i in range(first, last + 1, 6):
                    _six_sums(folded, weights.shape[1], table, counts, i, last, vectors, sums)
        first = last + 1


@kernel
def contract_last(
    values: np.ndarray, skipped: int, parents: np.ndarray, weights: np.ndarray, counts: np.ndarray, out: np.ndarray
) -> None:
    """The same for the last axis, into out[i, plane]. With only half of the nodes, each sum is a real dot product."""
    length = weights.shape[1]
    for plane in range(len(values)):
        for i in range(len(parents)):
            own = pointer(values, 16 * (plane * values.shape[1] + skipped) + parents[i] * length)
            out[i, plane] = dot(own, pointer(weights, counts[i] * length), length)


@kernel
def line_sums(values: np.ndarray, skipped: int, weights: np.ndarray) -> np.ndarray:
    """[set, line]: the first plane's sums along the last axis, under each set of weights [set, vector, 2, 8]."""
    vectors, grid = weights.shape[1], pointer(complexes(values), skipped)
    found = np.zeros((len(weights), (values.shape[1] - skipped) // vectors), np.complex128)
    for kind in range(len(weights)):
        own = pointer(complexes(weights), kind * vectors)
        for line in range(found.shape[1]):
            total = compose(0.0, 0.0)
            for v in range(vectors):
                total = plus_product(total, own[v], grid[line * vectors + v])
            x, y = unpack(real(total)), unpack(imaginary(total))
            for lane in range(8):
                found[kind, line] += complex(x[lane], y[lane])
    return found


@inlined
def _entry(values: Any, node: int) -> complex:
    at = 2 * node - node % 8
    return complex(values[at], values[at + 8])


@kernel
def coefficient_size(
    values: np.ndarray, skipped: int, count: int, stride: int, weights: np.ndarray
) -> tuple[float, float]:
    """The norms of two sets of coefficients along one axis, as the root mean square over a sample of the grid's lines.

    The grid has `count` nodes, and those of a line lie `stride` apart. `weights` [set, coefficient, node] are for the
    whole circle. The last axis, whose stride is 1, has only the upper half, and G(z̄) = Ḡ(z) gives the other.
    """
    grid, nodes = pointer(values, 16 * skipped), weights.shape[2]
    stored = nodes // 2 if stride == 1 else nodes
    lines, total, line = count // stored, np.zeros(2), np.empty(nodes, np.complex128)
    for sample in range(min(lines, _LINES)):
        index = sample if lines <= _LINES else int(sample * _GOLDEN % 1 * lines)
        for node in range(stored):
            line[node] = _entry(grid, (index // stride * stored + node) * stride + index % stride)
        for node in range(nodes - stored):
            line[nodes - 1 - node] = _entry(grid, (lines - 1 - index) * stored + node).conjugate()
        for kind in range(2):
            for k in range(weights.shape[1]):
                coefficient = 0j
                for node in range(nodes):
                    coefficient += weights[kind, k, node] * line[node]
                total[kind] += (coefficient.real**2 + coefficient.imag**2) / min(lines, _LINES)
    return math.sqrt(total[0]), math.sqrt(total[1])
