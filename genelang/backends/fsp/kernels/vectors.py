"""Sums and norms over the integrator's vectors, eight numbers at a time. Lengths are multiples of eight."""

import math
from typing import Any

from genelang.backends.fsp.kernels.system import BULK, FLOOR, HISTORY, TAIL
from genelang.jit.decorators import inlined, routine
from genelang.jit.intrinsics import address_of, pointer
from genelang.jit.lanes import eight, eights, larger, unpack

TERMS = 6  # the most past values that a formula reads


@inlined
def total(lanes: Any) -> float:
    """The sum of a SIMD vector's eight lanes."""
    a, b, c, d, e, f, g, h = unpack(lanes)
    return ((a + b) + (c + d)) + ((e + f) + (g + h))


@inlined
def largest(lanes: Any) -> float:
    """The maximum of a SIMD vector's eight lanes."""
    a, b, c, d, e, f, g, h = unpack(lanes)
    return max(max(max(a, b), max(c, d)), max(max(e, f), max(g, h)))


@routine
def clear(vector: Any, length: int) -> None:
    """Sets a vector to zero."""
    for i in range(length):
        vector[i] = 0.0


@inlined
def past(ring: Any, length: int, head: int, age: int, count: int) -> Any:
    """The vector of a ring that is `age` steps older than step `head`."""
    # A term beyond `count` has a zero coefficient, and reads a vector that is in the cache anyway.
    return pointer(ring, length * ((head - min(age, count - 1)) % HISTORY))


@inlined
def _weighted(a: Any, y: Any, i: int) -> Any:
    """Σ a[j] y[j][i], over tuples of `TERMS` weights and vectors."""
    return a[0] * y[0][i] + a[1] * y[1][i] + a[2] * y[2][i] + a[3] * y[3][i] + a[4] * y[4][i] + a[5] * y[5][i]


@routine
def combine(
    ring: Any, stride: int, length: int, head: int, count: int, a: Any, b: Any, first: Any, second: Any
) -> None:
    """first = Σ a[j] y[head − j] and second = Σ b[j] y[head − j], over the latest `count` vectors of a ring.

    Those lie `stride` apart. If the two results are to be in one place, only the second is computed.
    """
    y = (
        eights(past(ring, stride, head, 0, count)), eights(past(ring, stride, head, 1, count)),
        eights(past(ring, stride, head, 2, count)), eights(past(ring, stride, head, 3, count)),
        eights(past(ring, stride, head, 4, count)), eights(past(ring, stride, head, 5, count)),
    )  # fmt: skip
    of_first, of_second = (a[0], a[1], a[2], a[3], a[4], a[5]), (b[0], b[1], b[2], b[3], b[4], b[5])
    one, two = eights(first), eights(second)
    if address_of(first) == address_of(second):
        for i in range(length // 8):
            two[i] = _weighted(of_second, y, i)
    else:
        for i in range(length // 8):
            one[i], two[i] = _weighted(of_first, y, i), _weighted(of_second, y, i)


@routine
def add_difference(out: Any, scale: float, plus: Any, minus: Any, length: int) -> None:
    """out += scale · (plus − minus)."""
    result, a, b = eights(out), eights(plus), eights(minus)
    for i in range(length // 8):
        result[i] += scale * (a[i] - b[i])


@inlined
def over_tolerance(s: Any, summed: Any, worst: Any) -> float:
    """The `distance`, from the lanes' sums of the gaps and their largest relative gaps."""
    norm = total(summed) / s.control[BULK]
    return max(norm, largest(worst) / s.control[TAIL]) if norm == norm else math.inf


@routine
def distance(s: Any, vector: Any, guess: Any) -> float:
    """How far a vector is from a guess, where 1 is the most that the tolerances allow. It is infinite for a NaN.

    That is the larger of the L1 distance over BULK, and of the largest relative one over TAIL. FLOOR is added to each
    probability in the latter, so that those below it need not be resolved.
    """
    y, z = eights(vector), eights(guess)
    summed, worst, floor = eight(0.0), eight(0.0), s.control[FLOOR]
    for i in range(s.size // 8):
        gap = abs(y[i] - z[i])
        summed += gap
        worst = larger(gap / (abs(y[i]) + floor), worst)
    return over_tolerance(s, summed, worst)


@routine
def group_distance(vector: Any, guess: Any, states: int) -> float:
    """The largest, over eight columns [state, 8], of the L1 distance relative to 1 + the column's norm."""
    y, z = eights(vector), eights(guess)
    gap, norm = eight(0.0), eight(1.0)
    for i in range(0, states, 2):
        gap += abs(y[i] - z[i]) + abs(y[i + 1] - z[i + 1])
        norm += abs(y[i]) + abs(y[i + 1])
    return largest(larger(gap / norm, 0.0))
