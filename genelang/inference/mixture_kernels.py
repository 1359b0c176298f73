"""Mixtures of multivariate Student distributions: their density, and a step towards fitting one.

Component k has the centre centres[k] and the scale matrix (WᵀW)⁻¹, with W lower triangular. In n dimensions, at the
squared distance d = |W (z − centre)|², its weighted density is v^((ν + n) / 2), with v = height / (ν + d). That leaves
out the constant that all components share.

A *table* [group, row, lane] holds the components in groups of eight SIMD lanes. Its rows are the centre, the lower
triangle of W by rows, and the height, which is zero in a lane that is left over.
"""

import math

import numpy as np

from genelang.jit.decorators import kernel, routine
from genelang.jit.intrinsics import address_of, pointer
from genelang.jit.lanes import aligned, eight, eights, larger, ones, unpack

FREEDOM = 7  # ν, the degrees of freedom: tails heavy enough that importance weights stay bounded
_LANES = 8
_LEAST_SHARE = 1e-3  # of a point, below which a component leaves it out of its moments


def table_of(weights: np.ndarray, centres: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """The table of the components whose scale matrices have the Cholesky factors `roots`."""
    (count, size), log_determinants = centres.shape, np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    heights = np.exp((np.log(weights) - log_determinants) * 2 / (FREEDOM + size))
    rows = np.column_stack([centres, np.linalg.inv(roots)[:, *np.tril_indices(size)], FREEDOM * heights])
    table = aligned(-(-count // _LANES), rows.shape[1], _LANES)
    table.transpose(0, 2, 1).flat[: rows.size] = rows.ravel()
    return table


@routine
def _log_density(
    z: np.ndarray, table: np.ndarray, work: np.ndarray, shares: np.ndarray, distances: np.ndarray
) -> float:
    """The log-density at z. Fills in each component's share of it, and its squared distance."""
    size, groups, highest = len(z), len(table), eight(0.0)
    offsets = eights(work)
    squares, values = pointer(offsets, size), pointer(offsets, size + groups)
    for group in range(groups):
        rows = pointer(eights(table), group * table.shape[1])
        for j in range(size):
            offsets[j] = z[j] - rows[j]
        row, square = size, eight(0.0)
        for i in range(size):
            white = eight(0.0)
            for j in range(i + 1):
                white += rows[row + j] * offsets[j]
            row, square = row + i + 1, square + white * white
        squares[group], values[group] = square, rows[row] / (float(FREEDOM) + square)
        highest = larger(values[group], highest)
    largest, total = max(unpack(highest)), 0.0
    for group in range(groups):
        base, power, exponent = values[group] / largest, eight(1.0), FREEDOM + size
        while exponent:  # by repeated squaring
            if exponent % 2:
                power *= base
            base, exponent = base * base, exponent // 2
        values[group] = power
    for k in range(len(shares)):
        shares[k], distances[k] = math.sqrt(ones(values)[k]), ones(squares)[k]
        total += shares[k]
    inverse = 1 / total
    for k in range(len(shares)):
        shares[k] *= inverse
    return (FREEDOM + size) / 2 * math.log(largest) + math.log(total)


@kernel
def log_densities(
    points: np.ndarray, table: np.ndarray, densities: np.ndarray, shares: np.ndarray, distances: np.ndarray
) -> None:
    """Fills the log-densities `densities` [point], and shares and distances [point, component]."""
    memory = np.empty((points.shape[1] + 2 * len(table) + 1) * _LANES)
    work = memory[-address_of(pointer(memory, 0)) % (8 * _LANES) // 8 :]  # aligned
    for n in range(len(points)):
        densities[n] = _log_density(points[n], table, work, shares[n], distances[n])


@kernel
def add_moments(
    points: np.ndarray, weights: np.ndarray, centres: np.ndarray, shares: np.ndarray, distances: np.ndarray,
    moments: np.ndarray,
) -> None:  # fmt: skip
    """Adds to moments[k] the lower triangle of Σ v (d, 1)(d, 1)ᵀ, with d = point − centre and EM's weight v."""
    size = points.shape[1]
    for n in range(len(points)):
        for k in range(len(centres)):
            if shares[n, k] > _LEAST_SHARE:
                v = weights[n] * shares[n, k] * (FREEDOM + size) / (FREEDOM + distances[n, k])
                moments[k, size, size] += v
                for i in range(size):
                    d = v * (points[n, i] - centres[k, i])
                    moments[k, size, i] += d
                    for j in range(i + 1):
                        moments[k, i, j] += d * (points[n, j] - centres[k, j])
