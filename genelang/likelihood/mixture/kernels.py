"""Interpolates the probabilities of cells between nodes, and carries derivatives and errors back to the nodes.

See `stencils` for knots and nodes. A *point* is one context at one node of each noise. It pairs an *inner point*, its
place on the first axis, with an *outer point*, its class and its place on the other axes. Each of those changes only
with the noises that it reads, so they are often far fewer than their pairs. For each cell, the table is first
interpolated to a *line* along the first axis at each outer point, and then along those lines.

    table [row, node]        what is interpolated
    rows, contexts [cell]    each cell's own; a row of −1 has no reading
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from genelang.jit.decorators import inlined, kernel, routine
from genelang.jit.intrinsics import pointer
from genelang.jit.lanes import eight
from genelang.likelihood.mixture.stencils import (
    ERROR_WEIGHT,
    KNOT,
    ORDER,
    STENCIL,
    interval_of,
    lane_sum,
    load,
    stencil,
    store,
    weights_at,
)

_BINS = 256  # along the first axis, each of which knows the interval that it begins in


class Points(NamedTuple):
    """A first dimension of 1 serves all contexts. The probabilities of several points may add up to one *sum*."""

    knots: np.ndarray
    counts: np.ndarray
    scales: np.ndarray
    inner: np.ndarray  # [context, inner point]
    outer: np.ndarray  # [context, outer point, other axis]
    classes: np.ndarray  # [context, outer point]
    partners: np.ndarray  # [inner point, pair]: the outer point,
    sums: np.ndarray  # the sum that the pair adds to,
    weights: np.ndarray  # and its weight there


class Adjoints(NamedTuple):
    """What `carry_back` adds to. A *posterior* is the share of a cell's probability that comes through a point."""

    exposure: np.ndarray  # [row, node]: the log-likelihood's derivative by the table
    scores: np.ndarray  # [cell, parameter of the process]
    inner: np.ndarray  # [(posterior, derivative by the first axis's value), cell, inner point]
    outer: np.ndarray  # [(posterior, derivative by each other cell value), cell, outer point]
    errors: np.ndarray  # [axis, (their sum, the sum of their sizes), cell]: of the interpolation
    by_interval: np.ndarray  # [axis, interval]: those sizes, weighted over the cells


class _Work(NamedTuple):
    guesses: np.ndarray  # [bin]
    intervals: np.ndarray  # [inner point]
    outer_intervals: np.ndarray  # [outer point, other axis]
    nodes: np.ndarray  # [outer point, node of the stencil]: in units of lines
    weights: np.ndarray  # [outer point, 1 + other axis, node of the stencil]
    lines: np.ndarray  # [(value, derivative, adjoint), outer point, knot]
    errors: np.ndarray  # [axis]: of one outer point


@kernel
def _new_work(p: Points) -> _Work:
    knots, others, outer = p.knots[0, : max(p.counts[0], 2)], len(p.counts) - 1, p.classes.shape[1]
    guesses, guess = np.zeros(_BINS, np.int64), 0
    for k in range(_BINS):
        guess = interval_of(pointer(knots, 0), p.counts[0], knots[0] + k * (knots[-1] - knots[0]) / _BINS, guess)
        guesses[k] = guess
    size = STENCIL**others
    return _Work(
        guesses, np.zeros(p.inner.shape[1], np.int64), np.zeros((outer, others), np.int64),
        np.zeros((outer, size), np.int64), np.zeros((outer, 1 + others, size)),
        np.zeros((3, outer, max(p.counts[0], STENCIL))), np.zeros(1 + others),
    )  # fmt: skip


@routine
def _locate(p: Points, work: _Work, context: int, again: bool) -> tuple[int, int]:
    """Finds a context's inner intervals and outer stencils. Gives the range of the first axis's knots that it needs.

    If this is called `again`, stencils that serve all contexts are kept.
    """
    knots, count, places = pointer(p.knots, 0), p.counts[0], pointer(p.inner[context % len(p.inner)], 0)
    density, low, high = _BINS / (knots[max(count, 2) - 1] - knots[0]), count, 0
    guesses, intervals = pointer(work.guesses, 0), pointer(work.intervals, 0)
    for i in range(len(work.intervals)):
        guess = guesses[min(max(int((places[i] - knots[0]) * density), 0), _BINS - 1)]
        intervals[i] = interval_of(knots, count, places[i], guess)
        low, high = min(low, intervals[i]), max(high, intervals[i])
    own, per_class = context % len(p.classes), 1
    for axis in range(1, len(p.counts)):
        per_class *= p.counts[axis]
    for o in range(0 if again and len(p.classes) == 1 else len(work.nodes)):
        stencil(
            p.knots[1:], p.counts[1:], p.scales[1:], p.outer[own, o], p.classes[own, o] * per_class,
            work.outer_intervals[o], work.nodes[o], work.weights[o],
        )  # fmt: skip
    return max(int(p.scales[0, low, KNOT, 0]) - 1, 0), min(int(p.scales[0, high, KNOT, 0]) + STENCIL, count)


@inlined
def _add_scaled(out: Any, factor: float, values: Any, low: int, high: int) -> None:
    whole = high - (high - low) % 8
    for k in range(low, whole, 8):
        store(out, k, load(out, k) + factor * load(values, k))
    for k in range(whole, high):
        out[k] += factor * values[k]


@inlined
def _dot(one: Any, other: Any, low: int, high: int) -> float:
    whole, lanes, total = high - (high - low) % 8, eight(0.0), 0.0
    for k in range(low, whole, 8):
        lanes += load(one, k) * load(other, k)
    for k in range(whole, high):
        total += one[k] * other[k]
    return total + lane_sum(lanes)


@routine
def _set_lines(work: _Work, plane: int, values: Any, count: int, low: int, high: int) -> None:
    """From the `values` of one row, each of whose lines has `count` knots."""
    size, width = work.nodes.shape[1], work.lines.shape[2]
    for o in range(len(work.nodes)):
        line, nodes = pointer(work.lines, (plane * len(work.nodes) + o) * width), pointer(work.nodes, o * size)
        weights = pointer(work.weights, o * work.weights.shape[1] * size)
        for k in range(low, high):
            line[k] = weights[0] * values[nodes[0] * count + k]
        for n in range(1, size):
            if weights[n]:
                _add_scaled(line, weights[n], pointer(values, nodes[n] * count), low, high)


@routine
def _along_lines(p: Points, work: _Work, context: int, totals: Any) -> None:
    """Adds each pair's terms to `totals` [sum, lane]."""
    knots, places, pairs = pointer(p.knots, 0), pointer(p.inner[context % len(p.inner)], 0), p.partners.shape[1]
    partners, sums, weights = pointer(p.partners, 0), pointer(p.sums, 0), pointer(p.weights, 0)
    for i in range(len(work.intervals)):
        scales = pointer(p.scales, work.intervals[i] * 3 * STENCIL)
        own, lines = weights_at(knots, scales, places[i])[0], pointer(work.lines, int(scales[KNOT * STENCIL]))
        for q in range(i * pairs, (i + 1) * pairs):
            terms = weights[q] * own * load(lines, partners[q] * work.lines.shape[2])
            store(totals, 8 * sums[q], load(totals, 8 * sums[q]) + terms)


@routine
def _interpolate(
    p: Points, work: _Work, table: np.ndarray, rows: np.ndarray, contexts: np.ndarray, totals: Any, found: np.ndarray
) -> None:
    again = False
    for cell in range(len(rows)):
        if rows[cell] >= 0:
            low, high = _locate(p, work, contexts[cell], again)
            _set_lines(work, 0, pointer(table[rows[cell]], 0), p.counts[0], low, high)
            _along_lines(p, work, contexts[cell], totals)
            for k in range(found.shape[1]):
                found[cell, k] = lane_sum(load(totals, 8 * k))
                store(totals, 8 * k, eight(0.0))
            again = True


@kernel
def interpolate(p: Points, table: np.ndarray, rows: np.ndarray, contexts: np.ndarray, found: np.ndarray) -> None:
    """Fills `found` [cell, sum]."""
    totals = np.zeros(8 * found.shape[1])
    _interpolate(p, _new_work(p), table, rows, contexts, pointer(totals, 0), found)


@inlined
def _add_error(out: Adjoints, axis: int, interval: int, cell: int, weight: float, error: float) -> None:
    out.errors[axis, 0, cell] += error
    out.errors[axis, 1, cell] += abs(error)
    out.by_interval[axis, interval] += abs(weight * error)


@routine
def _back_to_lines(p: Points, work: _Work, context: int, adjoint: Any, cell: int, weight: float, out: Adjoints) -> None:
    """From a cell's `adjoint` [sum]: that of its lines, and all that belongs to its inner points."""
    knots, places, pairs = pointer(p.knots, 0), pointer(p.inner[context % len(p.inner)], 0), p.partners.shape[1]
    partners, sums, weights = pointer(p.partners, 0), pointer(p.sums, 0), pointer(p.weights, 0)
    plane, posteriors, slopes = work.lines[0].size, pointer(out.inner[0, cell], 0), pointer(out.inner[-1, cell], 0)
    for i in range(len(work.intervals)):
        scales = pointer(p.scales, work.intervals[i] * 3 * STENCIL)
        own, product = weights_at(knots, scales, places[i])
        lines = pointer(work.lines, int(scales[KNOT * STENCIL]))
        further = pointer(work.lines, int(scales[KNOT * STENCIL + ORDER]))
        values, derivatives, last = eight(0.0), eight(0.0), 0.0
        for q in range(i * pairs, (i + 1) * pairs):
            share, at = weights[q] * adjoint[sums[q]], partners[q] * work.lines.shape[2]
            values += share * load(lines, at)
            derivatives += share * load(lines, plane + at)
            last += share * further[at]
            store(lines, 2 * plane + at, load(lines, 2 * plane + at) + share * own)
        slopes[i] = lane_sum(own * derivatives)
        posteriors[i] = lane_sum(own * values)
        error = lane_sum(load(scales, ERROR_WEIGHT * STENCIL) * values) + scales[ERROR_WEIGHT * STENCIL + ORDER] * last
        _add_error(out, 0, work.intervals[i], cell, weight, product * error)


@routine
def _back_to_nodes(
    work: _Work, count: int, low: int, high: int, values: Any, derivatives: np.ndarray, columns: np.ndarray, cell: int,
    weight: float, total: Any, out: Adjoints,
) -> None:  # fmt: skip
    """From the adjoint of a cell's lines, which is cleared: its `total` [node], and all that its outer points get."""
    for o in range(len(work.nodes)):
        line, weights = pointer(work.lines[2, o], 0), work.weights[o]
        for n in range(weights.shape[1]):
            first = work.nodes[o, n] * count
            value = _dot(line, pointer(values, first), low, high)
            out.outer[0, cell, o] += weights[0, n] * value
            for j in range(len(columns) if weights[0, n] else 0):
                slope = _dot(line, pointer(derivatives, columns[j] * derivatives.shape[1] + first), low, high)
                out.outer[1 + j, cell, o] += weights[0, n] * slope
            _add_scaled(pointer(total, first), weights[0, n], line, low, high)
            for axis in range(1, len(weights)):
                work.errors[axis] += weights[axis, n] * value
        for axis in range(1, len(weights)):
            _add_error(out, axis, work.outer_intervals[o, axis - 1], cell, weight, work.errors[axis])
            work.errors[axis] = 0.0
        for k in range(low, high):
            line[k] = 0.0


@routine
def _carry_back(
    p: Points, work: _Work, table: np.ndarray, derivatives: np.ndarray, inner_column: int, columns: np.ndarray,
    rows: np.ndarray, contexts: np.ndarray, weights: np.ndarray, adjoint: np.ndarray, total: Any, out: Adjoints,
) -> None:  # fmt: skip
    again, count = False, p.counts[0]
    for cell in range(len(rows)):
        if rows[cell] < 0:
            continue
        low, high = _locate(p, work, contexts[cell], again)
        values, own, again = pointer(table[rows[cell]], 0), derivatives[rows[cell]], True
        _set_lines(work, 0, values, count, low, high)
        if inner_column >= 0:
            _set_lines(work, 1, pointer(own[inner_column], 0), count, low, high)
        _back_to_lines(p, work, contexts[cell], pointer(adjoint[cell], 0), cell, weights[cell], out)
        _back_to_nodes(work, count, low, high, values, own, columns, cell, weights[cell], total, out)
        first, last, nodes = table.shape[1], 0, pointer(work.nodes, 0)
        for n in range(work.nodes.size):
            first, last = min(first, nodes[n] * count + low), max(last, nodes[n] * count + high)
        _add_scaled(pointer(out.exposure[rows[cell]], 0), weights[cell], total, first, last)
        for j in range(out.scores.shape[1]):
            out.scores[cell, j] = _dot(total, pointer(own[j], 0), first, last)
        for node in range(first, last):
            total[node] = 0.0


@kernel
def carry_back(
    p: Points, table: np.ndarray, derivatives: np.ndarray, inner_column: int, columns: np.ndarray, rows: np.ndarray,
    contexts: np.ndarray, weights: np.ndarray, adjoint: np.ndarray, out: Adjoints,
) -> None:  # fmt: skip
    """From `adjoint` [cell, sum], the derivative of each cell's log-probability by its sums, and the cells' `weights`.

    `derivatives` [row, column, node] are those of the table, first by the parameters of the process. That by the
    first axis's value is in `inner_column`, unless this is −1, and those by the other cell values are in `columns`.
    """
    total = np.zeros(table.shape[1])
    _carry_back(
        p, _new_work(p), table, derivatives, inner_column, columns, rows, contexts, weights, adjoint, pointer(total, 0),
        out,
    )  # fmt: skip
