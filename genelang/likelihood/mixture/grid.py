"""The nodes at which a network is solved for some cell values, and the points that are interpolated between them.

See `stencils` and `kernels` for the terms. Cell values are arrays [context, node of the first noise, node of the
second, …], with a dimension of 1 where nothing changes.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
from scipy import sparse

from genelang.data.cells import distinct
from genelang.likelihood.mixture.interpolation import Axis
from genelang.likelihood.mixture.kernels import Points
from genelang.likelihood.mixture.stencils import STENCIL, stencil_scales, stencils


class Grid:
    """`nodes` is [node, cell value]. `shape` is that of all points, as of a cell value that reads everything.

    `inner_shape` and `outer_shape` are those of the inner and the outer points. `outer_columns` are the cell values
    that make the latter. With no axis, there is one inner point on one knot.
    """

    def __init__(self, values: list[np.ndarray], axes: list[Axis], noises: int) -> None:
        self.axes, exact = axes, [j for j in range(len(values)) if all(j != axis.column for axis in axes)]
        self.outer_columns, single = exact + [axis.column for axis in axes[1:]], (1,) * (1 + noises)
        self.inner_shape = values[axes[0].column].shape if axes else single
        self.outer_shape = np.broadcast_shapes(single, *(values[j].shape for j in self.outer_columns))
        self.shape = np.broadcast_shapes(self.inner_shape, self.outer_shape)
        columns = np.broadcast_arrays(np.zeros(single), *(values[j] for j in exact))
        first, classes = distinct([column.ravel() for column in columns[1:]], columns[0].size)
        self._classes = classes.reshape(columns[0].shape)
        self.counts = np.array([len(axis.knots) for axis in axes], np.int64)
        nodes = np.empty((len(first), *self.counts[::-1], len(values)))
        for j, column in zip(exact, columns[1:], strict=True):
            nodes[..., j] = column.ravel()[first].reshape(-1, *[1] * len(axes))
        self._knots = np.tile(np.arange(self.counts.max(initial=STENCIL), dtype=float), (max(len(axes), 1), 1))
        for k, axis in enumerate(axes):
            nodes[..., axis.column] = axis.knots.reshape(-1, *[1] * k)
            self._knots[k, : len(axis.knots)] = axis.scaled(axis.knots)
        self.nodes = nodes.reshape(math.prod(nodes.shape[:-1]), len(values))
        self._places = [axis.scaled(values[axis.column]) for axis in axes]

    def points(self, summed: Mapping[int, np.ndarray]) -> tuple[Points, tuple[int, ...]]:
        """With the points summed over these noises, under these weights [node]. Also gives the shape of the sums."""
        shape, contexts = self.shape[1:], self.outer_shape[0]
        of_sums = tuple(1 if k in summed else size for k, size in enumerate(shape))
        along = [own.reshape(-1, *[1] * (len(shape) - 1 - k)) for k, own in summed.items()]
        inner, partners, sums = (_indices(own, shape) for own in (self.inner_shape[1:], self.outer_shape[1:], of_sums))
        order = np.argsort(inner, kind="stable").reshape(inner.max() + 1, -1)
        weights = reduce(np.multiply, along, np.ones(shape)).ravel()
        outer = np.empty((*self.outer_shape, len(self._knots) - 1))
        for k, places in enumerate(self._places[1:]):
            outer[..., k] = places
        classes = np.broadcast_to(self._classes, self.outer_shape).reshape(contexts, -1).copy()
        counts = self.counts if self.axes else np.ones(1, np.int64)
        first = np.require(self._places[0], requirements=["C", "W"]) if self.axes else np.zeros(1)
        return Points(
            self._knots, counts, stencil_scales(self._knots, counts), first.reshape(len(first), -1),
            outer.reshape(*classes.shape, outer.shape[-1]), classes, partners[order], sums[order], weights[order],
        ), of_sums  # fmt: skip

    def stencils(self, places: Sequence[np.ndarray]) -> sparse.csr_matrix:
        """[point, node], for points that are given by their contexts and by their nodes of each noise."""

        def at(array: np.ndarray) -> np.ndarray:
            return array[tuple(own % size for own, size in zip(places, array.shape, strict=True))]

        count, knots = len(places[0]), self._knots[: len(self.axes)]
        points = np.reshape([at(own) for own in self._places], (len(self.axes), count)).T.copy()
        nodes, weights = stencils(knots, self.counts, stencil_scales(knots, self.counts), points, at(self._classes))
        firsts = np.arange(count + 1) * nodes.shape[1]
        return sparse.csr_matrix((weights.ravel(), nodes.ravel(), firsts), (count, len(self.nodes)))


def _indices(own: tuple[int, ...], shape: tuple[int, ...]) -> np.ndarray:
    """For each entry of a shape, its index in an array of a shape that is broadcast to that."""
    return np.broadcast_to(np.arange(math.prod(own)).reshape(own), shape).ravel()


def summed_to(array: np.ndarray, shape: tuple[int, ...], smaller: tuple[int, ...]) -> np.ndarray:
    """From [cell, point] for the points of one shape, to the sums for those of one that is broadcast to it."""
    if shape == smaller:
        return array
    kept = [k + 1 for k, size in enumerate(smaller) if size > 1]
    return np.einsum(array.reshape(-1, *shape), range(len(shape) + 1), [0, *kept]).reshape(len(array), -1)
