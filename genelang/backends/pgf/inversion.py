"""Probabilities from the values of a generating function on a contour.

The probability of a point is a weighted sum over the nodes, which is taken axis by axis. The error of an axis is read
off the coefficients at the end of its expansion, and off the last nodes that a window keeps.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from cachetools import LRUCache, cached
from scipy import fft

from genelang.backends.pgf.contour import OFF_GRID, PROBES, Contour, Rule, grid_nodes
from genelang.backends.pgf.function import GeneratingFunction
from genelang.backends.pgf.kernels.inversion import (
    coefficient_size,
    contract_axis,
    contract_last,
    laguerre_sums,
    laguerre_weights,
    line_sums,
)
from genelang.backends.pgf.kernels.layout import PROBE_VECTORS
from genelang.data.cells import distinct
from genelang.jit.lanes import aligned

_ROUNDING = 1e-16
_FOLDED = 1e4  # times the error of one coefficient, which all of those beyond the last do not add up to
_FAR_BEYOND = 4.0  # times its reach, from which a rule gives a count no weight
_LEAST_NORM = 0.03  # which stands for the terms beyond the last coefficient
_KEPT_BYTES = 32e6  # in each cache of weights
_MOST_END_COEFFICIENTS = 48  # from which the error of an axis is read


@cached(LRUCache(_KEPT_BYTES, lambda weights: weights.nbytes), lock=threading.Lock())
def _weights(rule: Rule, counts: bytes) -> np.ndarray:
    """[count, entry] for these sorted counts; see `kernels.inversion`."""
    n, vectors = np.frombuffer(counts, np.int64), -(-rule.kept // 8)
    if not rule.warp:
        inside = (rule.first <= n) & (n < rule.first + rule.size)
        return _lanes(2 * inside[:, None] * _phase(rule, -n[:, None] * (2 * rule.places(True) + 1))).reshape(len(n), -1)
    weights = aligned(len(n), 16 * vectors)
    if len(within := n[n < _FAR_BEYOND * rule.reach]):
        laguerre_weights(rule.warp, rule.size, within, aligned(3, vectors, 2, 8), weights)
    return weights


def _lanes(values: np.ndarray) -> np.ndarray:
    """From complex numbers [line, node] to [line, vector, 2, 8], filled up with zeros."""
    values = np.pad(values, ((0, 0), (0, -values.shape[1] % 8))).reshape(len(values), -1, 8)
    lanes = aligned(*values.shape[:2], 2, 8)
    lanes[:, :, 0], lanes[:, :, 1] = values.real, values.imag
    return lanes


def _phase(rule: Rule, powers: np.ndarray) -> np.ndarray:
    """exp(−iπ power / N) / N."""
    return np.exp(-1j * math.pi / rule.size * (powers % (2 * rule.size))) / rule.size


@lru_cache(maxsize=4096)
def _norms(rule: Rule, counts: bytes) -> np.ndarray:
    """By how much each count's probability moves at most, if the coefficients move by a vector of length 1."""
    weights = _weights(rule, counts)
    squares = np.einsum("ce,ce->c", weights, weights) * rule.size / 2
    return np.sqrt(squares).clip(_LEAST_NORM) if rule.warp else np.ones(len(weights))


@cached(LRUCache(_KEPT_BYTES, lambda weights: weights.nbytes), lock=threading.Lock())
def _end_weights(rule: Rule) -> np.ndarray:
    """[kind, coefficient, node], for those at the end of the expansion, and at its beginning if a window cuts there.

    The first kind is their smooth part, which a longer reach would lessen, and the second the part that alternates.
    """
    width = min(max(3, rule.size // 24), _MOST_END_COEFFICIENTS)
    ends = np.r_[rule.size - 1 - width : rule.size - 1, 1 : 1 + width * bool(rule.first)]
    before, here, after = (
        _phase(rule, (rule.first + ends + k)[:, None] * (2 * rule.places(False) + 1)) for k in (-1, 0, 1)
    )
    return np.array([2 * here + (before + after), 2 * here - (before + after)]) / 4


@lru_cache(maxsize=1024)
def _off_grid_weights(rule: Rule, half: bool) -> np.ndarray:
    """[2, node]: those that interpolate at the last probe, and the conjugates of those of the nodes' mirror images.

    Those of the last axis, which has `half` its nodes, are lanes.
    """
    places = 2 * rule.places(half) + 1
    angles = math.pi / rule.size * np.array([OFF_GRID - places, -OFF_GRID - places])
    # The mean of exp(i m angle) over the powers m of the rule.
    turns = (
        math.pi / rule.size * (rule.first * np.array([[OFF_GRID], [-OFF_GRID]]) - rule.first * places % (2 * rule.size))
    )
    whole = -np.exp(1j * math.pi * np.array([[OFF_GRID], [-OFF_GRID]])) - 1
    weights = np.exp(1j * turns) * whole / np.expm1(1j * angles) / rule.size
    return _lanes(weights) if half else weights


class Points:
    """Points [point, axis] of the lattice, as a tree: points that agree on the first axes share those sums.

    For each axis, `levels` has the parent of each branch and the index of its count among `counts`.
    """

    def __init__(self, points: np.ndarray) -> None:
        self.counts, self.levels, self.indices = list[bytes](), list[tuple[np.ndarray, np.ndarray]](), []
        branch = np.zeros(len(points), np.intp)
        for j, column in enumerate(points.T.astype(np.int64)):
            values, column = np.unique(column, return_inverse=True)
            self.counts.append(values.tobytes())
            first, following = (
                distinct([branch, column], len(points)) if j + 1 < points.shape[1] else (slice(None), branch)
            )
            self.levels.append((branch[first], np.ascontiguousarray(column[first])))
            self.indices.append(column)
            branch = following

    def levels_of(self, chosen: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Those of a tree with some of the points. If they are few, each has its own branch."""
        if len(chosen) >= len(self.levels[0][0]):
            return [*self.levels[:-1], (self.levels[-1][0][chosen], self.levels[-1][1][chosen])]
        return [(np.arange(len(chosen)) * bool(j), own[chosen]) for j, own in enumerate(self.indices)]


class Inversion:
    """A generating function on a contour. Its planes are q, the derivatives of p on that scale, and q's error.

    `aliasing` has each axis's two errors from its last coefficients, and `cut_off` that from the nodes left out.
    `error` is the sum of all, which is about that of a q(n) at low counts. None of them holds if it is `folded`.
    """

    def __init__(
        self,
        function: GeneratingFunction,
        time: int,
        contour: Contour,
        tolerance: float,
        derivatives: bool,
        checked: bool,
    ) -> None:
        nodes = grid_nodes(function, contour)
        self._values, self._checked = function.at(time, nodes, tolerance, derivatives, checked), checked
        self.contour, self.log_total, shape = contour, self._values.log_first, contour.shape
        self.aliasing = [
            coefficient_size(
                self._values.lanes, PROBE_VECTORS, math.prod(shape), math.prod(shape[j + 1 :]), _end_weights(rule)
            )
            for j, rule in enumerate(contour.rules)
        ]
        self.cut_off = [self._cut_off(j) for j in range(len(shape))]
        self.error = sum(map(sum, self.aliasing)) + sum(self.cut_off) + _ROUNDING
        self.folded = self._off_grid_error() > _FOLDED * (self.error + 100 * _ROUNDING)

    def _off_grid_error(self) -> float:
        """By how much the expansion misses G at the last probe, which lies between the nodes.

        A narrow mode beyond the last coefficient is folded back among the others, and may leave the ends empty.
        """
        (*rules, last), lanes = self.contour.rules, self._values.lanes
        sums = line_sums(lanes, PROBE_VECTORS, _off_grid_weights(last, True))  # from the kept nodes, and their images
        for rule in reversed(rules):
            sums = sums.reshape(2, -1, 2 * rule.kept) @ _off_grid_weights(rule, False)[:, :, None]
        return abs(sums.item(0) + sums.item(1).conjugate() - complex(*lanes[0, PROBE_VECTORS - 1, :, -1]))

    def _cut_off(self, axis: int) -> float:
        """What the nodes that a window leaves out might add."""
        rule, shape = self.contour.rules[axis], self.contour.shape
        if 2 * rule.kept == rule.size:
            return 0.0
        grid = self._values.lanes[0, PROBE_VECTORS:].reshape(*shape[:-1], -1, 2, 8)
        outermost = (
            grid[..., -1, :, -2:] if axis == len(shape) - 1 else grid.take(range(rule.kept - 2, rule.kept + 2), axis)
        )
        return float(np.abs(outermost).max()) * 4 / rule.size

    def errors(self, points: Points, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Of q at the points. High counts, which are spread over many coefficients, have less than `error`."""
        rules, found = self.contour.rules, np.array([self.error])
        for rule, counts, indices in zip(rules, points.counts, points.indices, strict=True):
            found = found * _norms(rule, counts)[indices[chosen]]
        return found

    def log_scale(self, counts: np.ndarray) -> np.ndarray:
        """log p(n) − log q(n), for counts [point, axis]."""
        return self.log_total - counts @ np.array(self.contour.tilt)

    def at(self, points: Points, chosen: np.ndarray | None = None) -> np.ndarray:
        """[point, plane], for all the points or for these of them."""
        rules, shape = self.contour.rules, self.contour.shape
        levels, values, skipped = (
            points.levels if chosen is None else points.levels_of(chosen),
            self._values.lanes,
            PROBE_VECTORS,
        )
        for j, (parents, counts) in enumerate(levels[:-1]):
            sums = aligned(len(values), len(parents), math.prod(shape[j + 1 :]) // 8, 2, 8)
            weights = _weights(rules[j], points.counts[j])
            contract_axis(
                values, skipped, rules[j].kept, parents, weights, counts, aligned(weights.shape[1], 2, 8), sums
            )
            values, skipped = sums.reshape(len(sums), -1, 2, 8), 0
        parents, counts = levels[-1]
        found = np.zeros((len(parents), len(values) + (not self._checked)))
        contract_last(values, skipped, parents, _weights(rules[-1], points.counts[-1]), counts, found)
        return found

    def on_box(self, lengths: Sequence[int]) -> np.ndarray:
        """[plane, *lengths], for all counts below these."""
        values, rules = self._values.as_complex()[:, PROBES:].reshape(-1, *self.contour.shape), self.contour.rules
        for j, rule in enumerate(rules):
            values = _coefficients(np.moveaxis(values, 1, -1), rule, j == len(rules) - 1)
        values = 2 * values.real
        for rule, length in zip(rules, lengths, strict=True):
            coefficients = np.ascontiguousarray(np.moveaxis(values, 1, -1))
            values = np.zeros((*coefficients.shape[:-1], length))
            if rule.warp:
                laguerre_sums(rule.warp, coefficients.reshape(-1, rule.size), values.reshape(-1, length))
            else:
                values[..., rule.first : rule.first + rule.size] = coefficients[..., : max(0, length - rule.first)]
        return values if self._checked else np.concatenate([values, np.zeros_like(values[:1])])


def _coefficients(values: np.ndarray, rule: Rule, half: bool) -> np.ndarray:
    """Of the powers of v from `rule.first` on, from the values at the kept nodes along the last dimension."""
    full = np.zeros((*values.shape[:-1], rule.size), complex)
    full[..., rule.places(half)] = values
    return np.roll(fft.fft(full, overwrite_x=True), -rule.first, axis=-1) * _phase(
        rule, rule.first + np.arange(rule.size)
    )
