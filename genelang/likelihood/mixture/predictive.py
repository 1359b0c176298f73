"""The fitted distributions of cells that differ, to set beside their histograms.

Each is a mixture of the distributions at the nodes. A *sample* is the cells of a group that were read at one time. Its
*cloud* is a set of weighted points that stands for all their covariates and noises, and a point passes its weight on to
the nodes of its stencil.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import combinations, product
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from genelang.likelihood.mixture import interpolation
from genelang.likelihood.mixture.grid import Grid
from genelang.likelihood.mixture.integral import Integral
from genelang.observation.fitted import Joint, Marginal, binned, is_counts, joint_bins

_MOST_POINTS = 40_000  # in a cloud; more are thinned by systematic sampling
_SETTLED = 2e-3  # the change in L1 of every distribution below which the knots are close enough
_MOST_HALVINGS, _MOST_NODES = 7, 2000
_NEGLIGIBLE, _NEGLIGIBLE_IN_JOINT = 1e-10, 3e-5  # weights of a node that is not solved
_GRID = 3000  # points of the common grid on which densities are mixed

K = TypeVar("K")
V = TypeVar("V")
Key = tuple[str, float | None]  # an observation and a time


class _Cloud(NamedTuple):
    rows: np.ndarray  # of the sample, among the group's cells
    places: tuple[np.ndarray, ...]  # [point]: its context, and its node of each noise
    weights: np.ndarray  # [point]


class Population:
    """The cells of a group at the vector of its integral."""

    def __init__(self, integral: Integral) -> None:
        self._group, self._x, self._integral = (group := integral.group), integral.x, integral
        times = group.cells.time
        self._times: list[float | None] = [None] if times is None else np.unique(times).tolist()
        self._mixed = [self._part_marginals(j) for j in range(len(group.parts))]

    def marginals(self) -> list[Marginal]:
        return [marginal for _, _, mixed in self._mixed for marginal in mixed.values()]

    def _cloud(self, observations: tuple[str, ...], time: float | None) -> _Cloud | None:
        """That of the cells that have these observations at this time, if there are any."""
        group, integral, cells = self._group, self._integral, self._group.cells
        read = np.all([~np.isnan(cells.observed[name]) for name in observations], axis=0) & (cells.weight > 0)
        if not len(rows := np.flatnonzero(read if time is None else read & (cells.time == time))):
            return None
        # One cell stands for each context. Among recorded cells, a point also counts by its chance of being recorded.
        contexts, first, inverse = np.unique(group.context[rows], return_index=True, return_inverse=True)
        factors = [
            group.spread(rule.weights[contexts if len(rule.weights) > 1 else [0]], k)
            for k, rule in enumerate(integral.rules)
        ]
        factors += [
            own[len(group.weights) + group.index[rows[first]]]
            for own in integral.probabilities
            if len(own) > len(group.weights)
        ]
        shape = (len(contexts), *(rule.values.shape[1] for rule in integral.rules))
        weights = np.broadcast_to(reduce(np.multiply, factors, np.ones(())), shape).reshape(len(contexts), -1).clip(0)
        weights = (weights * (np.bincount(inverse, cells.weight[rows]) / weights.sum(axis=1))[:, None]).ravel()
        weights, points = weights / weights.sum(), np.arange(len(weights))
        if len(points) > _MOST_POINTS:
            # The square root keeps the tails, in which the check for outliers reads.
            chance = np.minimum(np.sqrt(weights) * _MOST_POINTS / np.sqrt(weights).sum(), 1.0)
            order = np.arange(len(weights)).reshape(len(contexts), -1).T.ravel()
            points = order[np.diff(np.floor(chance[order].cumsum() + 0.5), prepend=0) > 0]
            weights = weights[points] / chance[points]
        context, *nodes = np.unravel_index(points, shape)
        return _Cloud(rows, (contexts[context], *nodes), weights / weights.sum())

    def _part_marginals(self, j: int) -> tuple[Grid, dict[int, dict[Key, Marginal]], dict[Key, Marginal]]:
        """The grid of part j, the distributions at its nodes, and their mixtures."""
        part, grid, values = self._group.parts[j], self._integral.solvers[j].grid, self._integral.values[j]
        keys = product(part.cells.observed, self._times)
        clouds = {(name, time): cloud for name, time in keys if (cloud := self._cloud((name,), time))}
        known: dict[tuple[float, ...], dict[Key, Marginal]] = {}

        def at(node: list[float]) -> dict[Key, Marginal]:
            if tuple(node) not in known:
                term, x = part.at(self._x, node)
                known[tuple(node)] = {(own.observation, own.time): own for own in term.marginals(x)}
            return known[tuple(node)]

        before: dict[Key, Marginal] = {}
        for left in range(_MOST_HALVINGS, 0, -1):
            solved, mixed = dict[int, dict[Key, Marginal]](), {}
            for key, cloud in clouds.items():
                weights = cloud.weights @ grid.stencils(cloud.places)
                nodes = np.flatnonzero(np.abs(weights) > _NEGLIGIBLE).tolist()
                solved |= {node: at(grid.nodes[node].tolist()) for node in nodes}
                mixture = _mixture([_at_time(solved[node], key) for node in nodes], weights[nodes])
                mixed[key] = replace(
                    mixture, condition=self._group.levels, time=key[1], rows=self._group.members[cloud.rows]
                )
            # Knots that serve logarithms may be too far apart for probabilities.
            settled = before and all(_distance(before[key], own) < _SETTLED for key, own in mixed.items())
            if (
                settled
                or left == 1
                or not grid.axes
                or part.noises
                or len(grid.nodes) * 2 ** len(grid.axes) > _MOST_NODES
            ):
                break
            axes = [
                interpolation.bisected(own, values[own.column], np.ones(len(own.knots) - 1, bool)) for own in grid.axes
            ]
            direct = math.prod(len(own.knots) for own in axes) >= math.prod(grid.shape)
            before, grid = mixed, Grid(values, [] if direct else axes, len(self._group.axes))
        return grid, solved, mixed

    def joints(self) -> Iterator[Joint]:
        owner = {name: j for j, part in enumerate(self._group.parts) for name in part.cells.observed}
        known: dict[tuple[int, int], dict[tuple[tuple[str, str], float | None], Joint]] = {}
        for (first, second), time in product(combinations(owner, 2), self._times):
            j, k, cloud = owner[first], owner[second], self._cloud((first, second), time)
            if cloud is None or not all(_is_count(self._mixed[owner[name]][2][name, time]) for name in (first, second)):
                continue
            shares = [self._mixed[own][0].stencils(cloud.places) for own in (j, k)]
            if j == k:
                weights, images = cloud.weights @ shares[0], []
                for node in (nodes := np.flatnonzero(np.abs(weights) > _NEGLIGIBLE_IN_JOINT)).tolist():
                    if (j, node) not in known:
                        term, x = self._group.parts[j].at(self._x, self._mixed[j][0].nodes[node].tolist())
                        known[j, node] = {(own.observations, own.time): own for own in term.joints(x)}
                    images.append(_at_time(known[j, node], ((first, second), time)))
                image, widths = np.tensordot(weights[nodes], [own.probability for own in images], 1), images[0].widths
            else:
                bins = [joint_bins(self._group.cells.observed[name][cloud.rows]) for name in (first, second)]
                one, other = (
                    self._binned(own, (name, time), *each)
                    for own, name, each in zip((j, k), (first, second), bins, strict=True)
                )
                image = one.T @ (shares[0].T @ sparse.diags(cloud.weights) @ shares[1] @ other)
                widths = (bins[0][0], bins[1][0])
            rows = self._group.members[cloud.rows]
            yield Joint((first, second), self._group.levels, time, rows, image.clip(0) / image.clip(0).sum(), widths)

    def _binned(self, j: int, key: Key, width: int, count: int) -> np.ndarray:
        """[node, bin] of one count of part j."""
        grid, solved, _ = self._mixed[j]
        found = np.zeros((len(grid.nodes), count))
        for node, marginals in solved.items():
            found[node] = binned(_at_time(marginals, key).probability, 0, width, count)
        return found


def _at_time(found: dict[tuple[K, float | None], V], key: tuple[K, float | None]) -> V:
    """A part that is the same at all times has been solved at only some of them."""
    return found[key] if key in found else next(own for (name, _), own in found.items() if name == key[0])


def _is_count(marginal: Marginal) -> bool:
    return not marginal.continuous and is_counts(marginal.support)


def _mixture(parts: list[Marginal], weights: np.ndarray) -> Marginal:
    weights, points = weights / weights.sum(), np.concatenate([part.support for part in parts])
    if parts[0].continuous:
        # The common grid is dense where those of the parts that have weight are.
        shares = np.concatenate(
            [
                np.full(len(own.support), math.sqrt(abs(w)) / len(own.support))
                for own, w in zip(parts, weights, strict=True)
            ]
        )
        order = np.argsort(points)
        support = np.unique(np.interp(np.linspace(0, shares.sum(), _GRID), shares[order].cumsum(), points[order]))
        probability = weights @ [np.interp(support, own.support, own.probability, 0, 0) for own in parts]
    else:
        support, place = np.unique(points, return_inverse=True)
        probability = np.bincount(
            place, np.concatenate([w * own.probability for own, w in zip(parts, weights, strict=True)])
        )
    at_zero = float(weights @ [part.at_zero for part in parts])
    return replace(parts[0], support=support, probability=probability.clip(0), at_zero=max(at_zero, 0.0))


def _distance(one: Marginal, other: Marginal) -> float:
    """In L1."""
    gaps = np.abs(np.interp(other.support, one.support, one.probability, 0, 0) - other.probability)
    return float(gaps @ np.gradient(other.support) if other.continuous else gaps.sum())
