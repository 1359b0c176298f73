"""Chooses the cell values at which a network is solved, so that they serve all points. See `stencils` and `grid`.

A cell value that has few distinct values, and the copies of a gene, make classes. Each other cell value is an axis.
Its knots begin evenly spaced, on a log scale if it is never negative, and an interval that errs is cut in two. An
interval with few points is cut at one of them, so that at a kink or a step the knots end up on the points themselves.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from genelang.data.varying import FEW
from genelang.likelihood.mixture.stencils import STENCIL

_NODES_PER_AXIS = 14  # about what one noise or one axis takes
_MOST_AXES = 3
_SAMPLE = 256  # points that are looked at first, to see whether a cell value has many values
_SAME = 1e-9  # the share of its size within which a cell value is taken to be constant
_SPARE = 1e-4  # of its share of the allowance, below which a pair of intervals is joined; that gains it about 2⁸
_NARROW = 64  # times narrower than all of its axis, from which an interval is cut at a point

Shares = tuple[np.ndarray, ...]  # for each axis, its knots as shares of the way from its least point to its greatest


class Axis(NamedTuple):
    """`knots` are cell values. The interpolation runs in log(value + offset), or with no offset in the value."""

    column: int  # among the cell values
    offset: float | None
    knots: np.ndarray

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return values if self.offset is None else np.log(values + self.offset)

    def unscaled(self, scaled: np.ndarray) -> np.ndarray:
        return scaled if self.offset is None else np.exp(scaled) - self.offset

    def shares(self) -> np.ndarray:
        scaled = self.scaled(self.knots)
        return (scaled - scaled[0]) / (scaled[-1] - scaled[0])


def columns_to_interpolate(values: list[np.ndarray]) -> list[int]:
    """Those of the cell values that become axes, with one that has the most points first.

    One that reads a single noise and no covariate has about as many values as it would have knots.
    """
    columns = [
        j
        for j, own in enumerate(values)
        if len(own) > 1 or sum(size > 1 for size in own.shape) > 1
        if len(np.unique(own.flat[:: 1 + own.size // _SAMPLE])) > FEW or len(np.unique(own)) > FEW
    ]
    columns = [j for j in columns if np.ptp(values[j]) > _SAME * np.abs(values[j].flat[0])]
    if not 0 < len(columns) <= _MOST_AXES:
        return []
    contexts, *nodes = np.broadcast_shapes(*(values[j].shape for j in columns))
    in_classes = {k for j, own in enumerate(values) if j not in columns for k, n in enumerate(own.shape[1:]) if n > 1}
    points = contexts * _NODES_PER_AXIS ** sum(size > 1 and k not in in_classes for k, size in enumerate(nodes))
    if points <= FEW * _NODES_PER_AXIS ** (len(columns) - 1):
        return []
    return sorted(columns, key=lambda j: (len(values[j]) == 1, -sum(size > 1 for size in values[j].shape[1:])))


def first_axis(column: int, values: np.ndarray, shares: np.ndarray) -> Axis:
    """With knots at these shares of the way through the values."""
    low, high = float(values.min()), float(values.max())
    axis = Axis(column, None if low < 0 else 0.0 if low > 0 else float(values[values > 0].min()), np.array([low, high]))
    start, end = axis.scaled(axis.knots)
    return axis._replace(knots=np.concatenate([[low], axis.unscaled(start + shares[1:-1] * (end - start)), [high]]))


def extended(axis: Axis, values: np.ndarray) -> Axis:
    """With the further knots that these values need, as far apart as those at that end."""
    low, high = float(values.min()), float(values.max())
    if axis.offset is not None and low + axis.offset <= 0:
        return first_axis(axis.column, values, axis.shares())
    scaled, added = axis.scaled(axis.knots), [axis.knots]
    for value, last, step in ((low, scaled[0], scaled[0] - scaled[1]), (high, scaled[-1], scaled[-1] - scaled[-2])):
        goal = float(axis.scaled(np.array(value)))
        # A value that is only just beyond the last knot is served well enough, and a knot there would lie too close.
        if (goal - last) / step > 0.1:
            count = min(math.ceil((goal - last) / step), len(scaled))
            added += [axis.unscaled(np.linspace(last, goal, count + 1)[1:-1]), np.array([value])]
    return axis._replace(knots=np.unique(np.concatenate(added)))


def bisected(axis: Axis, values: np.ndarray, wanted: np.ndarray) -> Axis:
    """With a new knot in each interval that is `wanted`, and in those that would be far wider than a neighbour."""
    scaled = axis.scaled(axis.knots)
    widths = np.diff(scaled)
    while True:
        after = np.pad(np.where(wanted, widths / 2, widths), 1, constant_values=np.inf)
        if not (more := ~wanted & (widths > 3 * np.minimum(after[:-2], after[2:]))).any():
            break
        wanted = wanted | more
    middles = axis.unscaled(scaled[:-1] + widths / 2)
    if (narrow := np.flatnonzero(wanted & (widths * _NARROW < np.ptp(scaled)))).size:
        points = np.unique(values)
        firsts = points.searchsorted(axis.knots[narrow], "right")
        counts = points.searchsorted(axis.knots[narrow + 1]) - firsts
        middles[narrow[counts == 1]] = points[firsts[counts == 1]]
    return axis._replace(knots=np.unique(np.concatenate([axis.knots, middles[wanted]])))


def thinned(axis: Axis, errors: np.ndarray, allowance: float) -> np.ndarray:
    """The shares of its knots for nearby points: without those around which the `errors` [interval] are negligible."""
    shares = axis.shares()
    widths, idle = np.diff(shares), np.convolve(errors, np.ones(STENCIL), "same") < _SPARE * allowance
    kept = np.ones(len(shares), bool)
    for k in range(1, len(shares) - 1):
        beside = min(widths[max(k - 2, 0)], widths[min(k + 1, len(widths) - 1)])
        kept[k] = not (kept[k - 1] and idle[k - 1] and idle[k] and widths[k - 1] + widths[k] < 2.5 * beside)
    return shares[kept] if kept.sum() > STENCIL else shares
