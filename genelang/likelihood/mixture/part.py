"""One independent part of a network, for the cells of one condition: their probabilities at any cell values.

Without a continuous noise, each cell has one point, and its log-probability is interpolated, which is smooth however
narrow its distribution. With one, a cell has points at which it is nearly impossible, and whose logarithms could be had
only at great cost. Then the probability itself is interpolated.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from genelang.backends.base import Accuracy, RowTerm
from genelang.backends.choice import choose
from genelang.backends.job import breadth_of
from genelang.data.cells import Cells, distinct
from genelang.data.parameter_space import ParameterSpace
from genelang.ir.cell_values import with_cell_values
from genelang.ir.network import Network
from genelang.likelihood.fallback import FallbackTerm
from genelang.likelihood.mixture import interpolation
from genelang.likelihood.mixture.grid import Grid, summed_to
from genelang.likelihood.mixture.interpolation import Axis, Shares
from genelang.likelihood.mixture.kernels import Adjoints, carry_back, interpolate
from genelang.likelihood.mixture.nodes import Nodes, NodesPlan
from genelang.likelihood.mixture.stencils import STENCIL
from genelang.likelihood.mixture.switches import read_by_switches
from genelang.model.checked import CheckedModel
from genelang.model.copies import with_copies
from genelang.model.expression import Name, names
from genelang.model.parts import Level

LEAST_WEIGHT = 0.01  # by which the error of a cell counts, so that one with no weight still gets a probability
_FIRST_KNOTS = {True: STENCIL + 1, False: 2 * STENCIL + 1}  # for logarithms, and for probabilities
# A cell whose interpolated probability errs by ε at single points may have a peak that falls between two knots, which
# changes its integral by about this power of ε.
_MISSED_PEAK = 4
_MARGIN, _MARGIN_AT_KINKS = 2.0, 16.0  # on the next term of an interpolation, as an estimate of its error
_IRRELEVANT = math.log(1e-16)  # a probability this far below that of any of a row's cells is no use in a stencil


class PartPlan(NamedTuple):
    shares: Shares | None  # None if every point is to be a node
    nodes: NodesPlan | None

    def finer(self) -> PartPlan:
        """With half as many knots again, most of them in new places."""
        if not self.shares:
            return self
        places = [(np.linspace(0, 1, 3 * len(own) // 2), np.linspace(0, 1, len(own)), own) for own in self.shares]
        return self._replace(shares=tuple(np.interp(*own) for own in places))


class Part:
    """`cells` are those of the condition, whose `levels` they share. Equal readings at one time are one row.

    `values` are the cell values, followed by the names that copies read. `row` [cell] is −1 for a cell with no
    reading of this part. Under a `given`, the rows are followed by as many again, for being recorded at all.
    """

    def __init__(
        self, network: Network, space: ParameterSpace, cells: Cells, levels: Mapping[str, Level],
        varying: frozenset[str],
    ) -> None:  # fmt: skip
        model = self._model = network.model
        self._levels, self._varying = model.values(levels), varying
        self._by_row = frozenset(cells.covariates.keys() - varying - levels.keys())
        self.kind = with_cell_values(with_copies(model, self._levels), varying, self._by_row)
        copies = names(*(model.expand(gene.copies_from) for gene in model.genes if gene.copies_from))
        self._copies_read = sorted(copies & {noise.name for noise in model.static_noises})
        self.values = [*self.kind.values.values(), *map(Name, self._copies_read)]
        self.reads = names(*self.values)
        self.noises = sum(noise.name in self.reads and not noise.discrete for noise in model.static_noises)
        self.conditional = any(part.given for part in model.observations)
        self.cells, self.row = self._rows(cells)
        inner, count = self.kind.network.model, len(self.kind.values)
        self._space = space.extended(inner.parameters[len(inner.parameters) - count :])
        # The entry in the vector of each other parameter of the network, or −1.
        self.positions = self._space.positions(inner, levels)[: len(inner.parameters) - count]
        self._term = cache(self._new_term)
        self._term(with_copies(model, self._levels))  # so that a model that no method can take is refused at once

    def _rows(self, cells: Cells) -> tuple[Cells, np.ndarray]:
        """A table with one line for each row, and each cell's row."""
        model, network = self._model, self.kind.network
        observed = {part.name: cells.observed[part.name] for part in model.observations if part.name in cells.observed}
        read = np.flatnonzero(~np.isnan(list(observed.values())).all(axis=0))
        covariates = {name: column for name, column in cells.covariates.items() if name not in self._varying}
        own = replace(cells, observed=observed, covariates=covariates).select(read)
        timing = [] if own.time is None or network.time_invariant else [own.time]
        columns = [*timing, *(own.covariates[name] for name in sorted(self._by_row)), *own.observed.values()]
        (first, inverse), row = distinct(columns, len(own)), np.full(len(cells), -1)
        row[read] = inverse
        return replace(own.select(first), weight=np.bincount(inverse, own.weight).clip(LEAST_WEIGHT)), row

    def _new_term(self, model: CheckedModel) -> RowTerm:
        network = with_cell_values(model, self._varying, self._by_row).network
        if len(backends := choose(network, self.cells, breadth=breadth_of(model))) > 1:
            return FallbackTerm(backends, network, self._space, self.cells, 1.0)
        return cast(RowTerm, backends[0].term(network, self._space, self.cells))

    def at(self, x: np.ndarray, node: list[float]) -> tuple[RowTerm, np.ndarray]:
        """The term for the cells that have these cell values, and its vector."""
        count = len(self.kind.values)
        values = (
            self._levels | dict(zip(self._copies_read, node[count:], strict=True)) if node[count:] else self._levels
        )
        return self._term(with_copies(self._model, values)), np.concatenate([x, node[:count]])


class PartSolver:
    """One evaluation of a part, for cells that have these `rows`, `contexts` and `weights`.

    `probabilities`, `carry_back` and `judge` are called in turn, until the last is content.
    """

    def __init__(
        self, part: Part, x: np.ndarray, rows: np.ndarray, contexts: np.ndarray, weights: np.ndarray, derivatives: bool,
        accuracy: Accuracy, allowance: float, plan: PartPlan | None,
    ) -> None:  # fmt: skip
        self.part, self._rows, self._contexts, self._weights = part, rows, contexts, weights
        self._derivatives, self._allowance, self.plan = derivatives, allowance, plan or PartPlan((), None)
        row_weights = np.tile(part.cells.weight, 1 + part.conditional)
        self._nodes = Nodes(
            lambda node: part.at(x, node), row_weights, derivatives, accuracy, allowance, self.plan.nodes
        )
        self._axes: list[Axis] = []
        self._direct = self.plan.shares is None

    def probabilities(
        self,
        values: list[np.ndarray],
        noises: int,
        summable: Mapping[int, np.ndarray],
        require_room: Callable[[int], None],
    ) -> tuple[np.ndarray, np.ndarray]:
        """At these cell values: the probabilities [cell, node of the first noise, …], over exp of a log scale [cell].

        `summable` has the weights of the noises that may be summed over at once. `summed` then has those that were.
        `require_room` is told how many points each cell is about to take.
        """
        self._values, self._axes = values, self._axes_for(values)
        self._logarithmic = not (self._axes and self.part.noises)
        self.summed = {} if self._logarithmic else summable
        outer = [own.shape[1:] for j, own in enumerate(values) if not self._axes or j != self._axes[0].column]
        whole = np.broadcast_shapes((1,) * noises, *(own.shape[1:] for own in values))
        require_room(math.prod(np.broadcast_shapes(*outer)))
        require_room(math.prod(size for k, size in enumerate(whole) if k not in self.summed))
        self.grid = Grid(values, self._axes, noises)
        self._points, shape = self.grid.points(self.summed)
        logs, self._scores = self._nodes.at(self.grid.nodes)
        scale = logs.max(axis=1)
        self._table = logs if self._logarithmic else np.exp(logs - scale[:, None])
        found = np.zeros((len(self._rows), math.prod(shape)))
        interpolate(self._points, self._table, self._rows, self._contexts, found)
        if self._logarithmic:
            self._log_scale = found.max(axis=1)
            self._found = np.exp(found - self._log_scale[:, None])
        else:
            self._found, self._log_scale = found, np.where(self._rows < 0, 0.0, scale[self._rows])
            self._found[self._rows < 0] = 1.0
        return self._found.reshape(-1, *shape), self._log_scale

    def _axes_for(self, values: list[np.ndarray]) -> list[Axis]:
        part, before = self.part, {axis.column: axis for axis in self._axes}
        columns = interpolation.columns_to_interpolate(values[: len(part.kind.values)])
        if self._direct or not columns:
            return []
        if before.keys() == {*columns}:
            return [interpolation.extended(axis, values[axis.column]) for axis in self._axes]
        shares = self.plan.shares or ()
        if len(shares) != len(columns):
            shares = (np.linspace(0, 1, _FIRST_KNOTS[not part.noises]),) * len(columns)
        return [interpolation.first_axis(j, values[j], own) for j, own in zip(columns, shares, strict=True)]

    def carry_back(self, adjoint: np.ndarray) -> None:
        """From `adjoint` [cell, point], the derivative of each cell's log-probability by its probabilities.

        If derivatives are wanted, `scores` [cell, parameter] are then those of that log-probability, and `slopes` has
        those [cell, point] by each cell value.
        """
        grid, cells, derivatives = self.grid, len(self._rows), self._scores
        if self._logarithmic:
            adjoint = adjoint * self._found
        else:
            derivatives = derivatives * self._table[:, None]
        count = len(self.part.kind.values) * self._derivatives
        shared, outer = derivatives.shape[1] - count, [j for j in grid.outer_columns if j < count]
        inner = self._axes[0].column if self._axes and count else None
        axes, knots = self._points.knots.shape
        self._back = back = Adjoints(
            np.zeros(self._table.shape), np.zeros((cells, shared)),
            np.zeros((1 + (inner is not None), cells, math.prod(grid.inner_shape[1:]))),
            np.zeros((1 + len(outer), cells, math.prod(grid.outer_shape[1:]))),
            np.zeros((axes, 2, cells)), np.zeros((axes, knots)),
        )  # fmt: skip
        carry_back(
            self._points, self._table, derivatives, -1 if inner is None else shared + inner,
            shared + np.array(outer, np.int64), self._rows, self._contexts, self._weights, adjoint, back,
        )  # fmt: skip
        self.scores, self.slopes = back.scores, {} if inner is None else {inner: back.inner[1]}
        for j, own in zip(outer, back.outer[1:], strict=True):
            self.slopes[j] = summed_to(own, grid.outer_shape[1:], self._values[j].shape[1:])

    def posterior(self, noise: int) -> np.ndarray:
        """[cell, node] of a noise that was `summed`."""
        grid, weights = self.grid, self.summed[noise]
        shares, shape = self._back.inner[0], grid.inner_shape[1:]
        if shape[noise] == 1:
            shares, shape = self._back.outer[0], grid.outer_shape[1:]
        found = summed_to(shares, shape, tuple(size if k == noise else 1 for k, size in enumerate(shape)))
        return np.where(self._rows[:, None] < 0, weights / weights.sum(), found)

    def judge(self, refine: bool) -> tuple[float, bool]:
        """The error in the log-likelihood, and whether the probabilities must be asked for again."""
        exposure, lowest = np.abs(self._back.exposure), None
        if not self._logarithmic:
            exposure *= self._table
        elif self._axes:
            lowest = np.zeros(len(exposure))
            np.minimum.at(lowest, self._rows[self._rows >= 0], self._log_scale[self._rows >= 0] + _IRRELEVANT)
        error, again, nodes = self._nodes.judge(exposure, lowest)
        shares = []
        for k, axis in enumerate(self._axes):
            own, errors = self._error(k)
            error, due = error + own, self._allowance / len(self._axes)
            wanted = errors >= (min(errors.max(), errors.sum() * due / own / len(errors)) if own > due else np.inf)
            # A node at which some of its cells are nearly impossible must leave their stencils.
            limited = np.moveaxis(self._nodes.limited.reshape(-1, *self.grid.counts[::-1]), -1 - k, 0)
            wanted |= np.convolve(limited.reshape(len(limited), -1).any(axis=1), np.ones(STENCIL), "same")[1:] > 0
            if wanted.any() and refine:
                self._axes[k] = interpolation.bisected(axis, self._values[axis.column], wanted)
                again = True
            shares.append(interpolation.thinned(axis, errors * own / max(errors.sum(), 1e-300), due))
        # Where the knots have come to outnumber the points, each point may as well be a node.
        if self._axes and math.prod(len(axis.knots) for axis in self._axes) > math.prod(self.grid.shape):
            self._direct = self._direct or (again and not self.part.noises)
        self.plan = PartPlan(None if self._direct else tuple(shares), nodes)
        return error, again

    def _error(self, axis: int) -> tuple[float, np.ndarray]:
        """That of the interpolation along an axis, and a measure of it for each interval."""
        (signed, unsigned), sizes = self._back.errors[axis], np.abs(self._weights)
        total = abs(self._weights @ signed) + math.sqrt(sizes**2 @ signed**2)
        total += sizes @ np.minimum(unsigned, 1.0) ** _MISSED_PEAK
        if list(self.part.kind.values)[self._axes[axis].column] in read_by_switches(self.part.kind.network):
            # At a kink the sign of the next term says nothing, so errors are not trusted to cancel.
            total = _MARGIN_AT_KINKS / _MARGIN * sizes @ unsigned
        return _MARGIN * total, self._back.by_interval[axis, : self.grid.counts[axis] - 1]
