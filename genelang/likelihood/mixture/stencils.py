"""The weights with which a point is interpolated between knots.

Along each axis a point takes the `ORDER` knots around it, its *stencil*. One more knot gives the next term of Newton's
series, which estimates the error. `knots` is [axis, knot], and `counts` [axis] says how many each axis has. The nodes
are the combinations of a *class* with one knot on each axis; the first axis runs fastest, and the class slowest.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from genelang.jit.decorators import inlined, kernel, routine
from genelang.jit.intrinsics import pointer
from genelang.jit.lanes import halves_in_memory, picker, unpack

ORDER = 8  # which is the number of SIMD lanes
STENCIL = ORDER + 1
WEIGHT, ERROR_WEIGHT, KNOT = range(3)  # see `stencil_scales`

_load_halves, _store_halves = halves_in_memory(4)
_swap_ones, _swap_twos, _swap_fours = (picker(*(lane ^ gap for lane in range(8))) for gap in (1, 2, 4))


@inlined
def load(memory: Any, first: int) -> Any:
    """Eight doubles from any place."""
    return _load_halves(pointer(memory, first), pointer(memory, first + 4))


@inlined
def store(memory: Any, first: int, lanes: Any) -> None:
    _store_halves(pointer(memory, first), pointer(memory, first + 4), lanes)


@inlined
def lane_sum(lanes: Any) -> float:
    fours = lanes + _swap_fours(lanes, lanes)
    twos = fours + _swap_twos(fours, fours)
    return unpack(twos + _swap_ones(twos, twos))[0]


@kernel
def stencil_scales(knots: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[axis, interval, kind, knot of the stencil].

    The kinds are the barycentric weight without the last knot, that with it, and the index of the knot.
    """
    found = np.zeros((len(knots), knots.shape[1], 3, STENCIL))
    for axis in range(len(knots)):
        count = max(counts[axis], STENCIL)
        for interval in range(count - 1):
            first, own = min(max(interval - ORDER // 2 + 1, 0), count - ORDER), found[axis, interval]
            for k in range(ORDER):
                own[KNOT, k] = first + k
            own[KNOT, ORDER] = first - 1 if first + ORDER == count else first + ORDER
            for k in range(STENCIL):
                product = 1.0
                for other in range(STENCIL):
                    if other == ORDER:
                        own[WEIGHT, k] = 0.0 if k == ORDER else 1 / product
                    if other != k:
                        product *= knots[axis, int(own[KNOT, k])] - knots[axis, int(own[KNOT, other])]
                own[ERROR_WEIGHT, k] = 1 / product
    return found


@inlined
def interval_of(knots: Any, count: int, s: float, guess: int) -> int:
    """The one in which s lies, or else the nearest."""
    while guess > 0 and s < knots[guess]:
        guess -= 1
    while guess < count - 2 and s >= knots[guess + 1]:
        guess += 1
    return guess


@inlined
def weights_at(knots: Any, scales: Any, s: float) -> tuple[Any, float]:
    """From an interval's `scales`: the weights of its stencil, and the product of s − knot over it."""
    gaps = s - load(knots, int(scales[KNOT * STENCIL]))
    # Each lane gathers the product over all the others.
    ones = _swap_ones(gaps, gaps)
    twos = _swap_twos(gaps * ones, gaps * ones)
    half = gaps * ones * twos
    others = ones * twos * _swap_fours(half, half)
    return others * load(scales, WEIGHT * STENCIL), unpack(others * gaps)[0]


@routine
def stencil(
    knots: np.ndarray, counts: np.ndarray, scales: np.ndarray, point: np.ndarray, first_node: int,
    intervals: np.ndarray, nodes: np.ndarray, weights: np.ndarray,
) -> None:  # fmt: skip
    """Fills a point's `intervals` [axis], its `nodes`, and their `weights` [1 + axis, node].

    The first weights interpolate, and the others give each axis's error. `intervals` come in as guesses.
    """
    size, stride = 1, 1
    nodes[0] = first_node
    for plane in range(len(weights)):
        weights[plane, 0] = 1.0
    for axis in range(len(counts)):
        intervals[axis] = interval_of(pointer(knots[axis], 0), counts[axis], point[axis], intervals[axis])
        own = scales[axis, intervals[axis]]
        lanes, product = weights_at(pointer(knots[axis], 0), pointer(own, 0), point[axis])
        each = unpack(lanes)
        for k in range(ORDER, -1, -1):
            weight, error = each[k] if k < ORDER else 0.0, product * own[ERROR_WEIGHT, k]
            for i in range(size):
                nodes[k * size + i] = nodes[i] + stride * int(own[KNOT, k])
                for plane in range(len(weights)):
                    weights[plane, k * size + i] = weights[plane, i] * (error if plane == axis + 1 else weight)
        size, stride = size * STENCIL, stride * counts[axis]


@kernel
def stencils(
    knots: np.ndarray, counts: np.ndarray, scales: np.ndarray, points: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and the weights [point, node of the stencil] of these `points` [point, axis] and their `classes`."""
    size, per_class, intervals = STENCIL ** len(counts), counts.prod(), np.zeros(len(counts), np.int64)
    nodes, weights = np.zeros((len(points), size), np.int64), np.zeros((len(points), size))
    for i in range(len(points)):
        stencil(knots, counts, scales, points[i], classes[i] * per_class, intervals, nodes[i], weights[i : i + 1])
    return nodes, weights
