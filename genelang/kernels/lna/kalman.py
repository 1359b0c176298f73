"""The Kalman filter with its derivatives, for the deviations of cells from the macroscopic path.

Cells on one *grid* were read at the same times in the same channels, so they share the covariance recursion and
run side by side in SIMD lanes. The channels of one frame are taken one after another, so nothing is inverted.
"""

import math

import numpy as np

from genelang.kernels.compact import routine
from genelang.kernels.jit import kernel, pointer
from genelang.kernels.lanes import eight, eights, unpack
from genelang.kernels.lna.blocks import Memory, System, add_outer, combine, copy, product, sandwich
from genelang.kernels.lna.layout import (
    CHANNEL,
    DRAW,
    LANES,
    LEG,
    OFFSET,
    POINT,
    SCORE,
    SITE,
    VECTORS,
    open_system,
)


@routine
def _weigh_reading(s: System, covariance: Memory, view: Memory, view_plane: int, u: Memory, variance: Memory) -> None:
    """u = H P, and the innovation's variance S = H P Hᵀ + R. A view is H, then the mean h, then R."""
    product(s, u, u, 0, view, view_plane, 0, 1, covariance, s.size, 1, s.width, s.planes)
    for q in range(s.planes):
        total = view[q * view_plane + s.n + 1]
        for j in range(s.n):
            total += u[q * s.size + j] * view[j] + (u[j] * view[q * view_plane + j] if q else 0.0)
        variance[q] = total


@routine
def _condition(s: System, covariance: Memory, u: Memory, variance: Memory, gain: Memory) -> None:
    """gain = −u / S, and P −= uᵀu / S."""
    inverse = 1 / variance[0]
    combine(gain, s.zeros, -inverse, u, s.width)
    for q in range(1, s.planes):
        moved = pointer(gain, q * s.size)
        combine(moved, pointer(u, q * s.size), variance[q], gain, s.width)
        combine(moved, s.zeros, -inverse, moved, s.width)
    add_outer(s, covariance, gain, u, s.size, s.width)


@routine
def _add_score(
    s: System, excess: Memory, plane: int, weight: Memory, vectors: int, variance: Memory, sums: Memory
) -> float:
    """The readings' log-density. Adds lanes of the gradient to sums[q, 0], and of the information to sums[q, r].

    The information is Σ dv dvᵀ / S + dS dSᵀ / 2S², whose expectation is Fisher's.
    """
    v, w, totals, inverse = eights(excess), eights(weight), eights(sums), 1 / variance[0]
    cells, squares, apart = eight(0.0), eight(0.0), plane // LANES
    for c in range(vectors):
        cells += w[c]
        squares += w[c] * v[c] * v[c]
    for q in range(1, s.planes):
        growth = variance[q] * inverse
        for r in range(q + 1):
            total = eight(0.0)
            for c in range(vectors):
                total += w[c] * v[q * apart + c] * v[r * apart + c]
            if r:
                totals[q * s.planes + r] += inverse * (total + 0.5 * growth * variance[r] * cells)
            else:
                totals[q * s.planes] += 0.5 * growth * (inverse * squares - cells) - inverse * total
    return -0.5 * sum(unpack(math.log(2 * math.pi * variance[0]) * cells + inverse * squares))


@routine
def _spread(s: System, view: Memory, point: Memory) -> float:
    total = 0.0
    for j in range(s.n):
        total += view[j] * view[j] * abs(point[(1 + s.n + j) * s.width + j])
    return total


@kernel
def kalman(
    system: int, mode: int, points: np.ndarray, legs: np.ndarray, views: np.ndarray, grids: np.ndarray,
    readings: np.ndarray, entries: np.ndarray, measured: np.ndarray, weights: np.ndarray, scratch: np.ndarray,
    gradient: np.ndarray, information: np.ndarray, innovations: np.ndarray, history: np.ndarray,
) -> tuple[float, int]:  # fmt: skip
    """The log-likelihood, and the place in `measured` of a value that is impossible, or −1.

    Grid g has readings[grids[g]:grids[g + 1]], and its plane q belongs to entries[g, q] of the gradient. Unless the
    mode is SCORE, `innovations` [plane, place] is filled, and `history` [reading] gets the gain, the covariance
    after it and S by plane. With DRAW, `measured` holds standardised innovations, and gets the values they make.
    """
    s = open_system(system)
    n, planes, count, q_rows = s.n, s.planes, s.planes * s.size, (1 + s.n) * s.width
    covariance, u, gain, variance = s.trial, s.stages, pointer(s.stages, count), pointer(s.stages, 2 * count)
    sums, view_plane, total = pointer(scratch, 0), views.shape[2], 0.0
    for g in range(len(grids) - 1):
        width = LANES * readings[grids[g], VECTORS]
        plane, state = (n + 1) * width, pointer(sums, LANES * planes * planes)  # n rows, and one for the innovation
        spare = pointer(state, planes * plane)
        for i in range(planes * (planes + plane // LANES)):
            eights(sums)[i] = eight(0.0)
        for at in range(0, count, s.size):
            copy(pointer(covariance, at), pointer(points, readings[grids[g], POINT] * count + at + q_rows), n * s.width)
        for k in range(grids[g], grids[g + 1]):
            vectors, first = readings[k, VECTORS], LANES * readings[k, OFFSET]
            if LANES * vectors < width:  # some traces have ended
                for i in range(planes * (n + 1)):
                    copy(pointer(state, i * LANES * vectors), pointer(state, i * width), LANES * vectors)
                width, plane = LANES * vectors, (n + 1) * LANES * vectors
            if readings[k, LEG] >= 0:
                leg = pointer(legs, readings[k, LEG] * count)
                transition = pointer(leg, s.width)
                sandwich(s, covariance, pointer(leg, q_rows), covariance, transition, planes)
                product(s, spare, spare, 0, transition, s.size, 1, s.width, state, plane, n, width, planes)
                state, spare = spare, state
            view = pointer(views, readings[k, SITE] * planes * view_plane + readings[k, CHANNEL] * (n + 2))
            _weigh_reading(s, covariance, view, view_plane, u, variance)
            excess, y, w = pointer(state, n * width), pointer(measured, first), pointer(weights, first)
            product(s, excess, excess, 0, view, view_plane, 0, 1, state, plane, 1, width, planes)
            for q in range(planes):
                lanes = eights(pointer(excess, q * plane))
                for c in range(vectors):
                    lanes[c] += view[q * view_plane + n]
            # With no measurement noise, the start or earlier readings may leave no doubt about this one.
            scale = 0.0 if view[n + 1] > 0 else _spread(s, view, pointer(points, readings[k, POINT] * count))
            certain = view[n + 1] <= 0 and variance[0] <= 1e-12 * scale
            variance[0] = 0.0 if certain else max(variance[0], view[n + 1])
            if mode == DRAW:
                combine(y, excess, math.sqrt(variance[0]), y, width)
            combine(excess, excess, -1.0, y, width)  # minus the innovation
            if certain:
                for c in range(width):
                    if w[c] > 0 and not abs(excess[c]) <= 1e-5 * (abs(y[c]) + math.sqrt(scale)) + 1e-9:
                        return -np.inf, first + c
                copy(gain, s.zeros, s.width)
            else:
                total += _add_score(s, excess, plane, w, vectors, variance, sums)
                _condition(s, covariance, u, variance, gain)
                add_outer(s, state, gain, excess, plane, width)
            if mode != SCORE:
                for q in range(planes):
                    history[k, q_rows + q] = variance[q]
                    for c in range(width):
                        innovations[q, first + c] = -excess[q * plane + c]
                for i in range(q_rows):
                    history[k, i] = -gain[i] if i < s.width else covariance[i - s.width]
        totals = eights(sums)
        for q in range(1, planes):
            for r in range(q + 1):
                i, j, value = entries[g, q], entries[g, r], sum(unpack(totals[q * planes + r]))
                if i >= 0 and r == 0:
                    gradient[i] += value
                elif i >= 0 and j >= 0:
                    information[i, j] += value
                    information[j, i] = information[i, j]
    return total, -1
