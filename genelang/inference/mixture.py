"""A mixture of Student distributions that is fitted to draws, and serves as a proposal."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from genelang.inference.mixture_kernels import FREEDOM, add_moments, log_densities, table_of
from genelang.jit.lanes import aligned
from genelang.parallel import cores

_PARTS = 4  # into which the points are split for threads. It is fixed, so that the sums do not depend on the cores.


class Mixture:
    """Weights [component], centres [component, coordinate] and scale matrices. `roots` are their Cholesky factors."""

    def __init__(self, weights: np.ndarray, centres: np.ndarray, scales: np.ndarray) -> None:
        self.weights, self.centres, self.scales = weights / weights.sum(), np.ascontiguousarray(centres), scales
        self.roots = np.linalg.cholesky(scales)
        self._table = table_of(self.weights, self.centres, self.roots)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickles the mixture, with its table aligned again."""
        self.__dict__ = state | {"_table": aligned(*state["_table"].shape)}
        self._table[:] = state["_table"]

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At each point: the log-density up to a constant, and each component's share and squared distance.

        The last two are [point, component]. The distance is Mahalanobis's, by the component's scale matrix.
        """
        shape = (len(points), len(self.weights))
        found = np.empty(len(points)), np.empty(shape), np.empty(shape)
        log_densities(points, self._table, *found)
        return found

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent random points [point, coordinate]."""
        component = rng.choice(len(self.weights), count, p=self.weights)
        points = rng.standard_normal((count, self.centres.shape[1]))
        points /= np.sqrt(rng.chisquare(FREEDOM, (count, 1)) / FREEDOM)
        for k, (centre, root) in enumerate(zip(self.centres, self.roots, strict=True)):
            points[component == k] = centre + points[component == k] @ root.T
        return points

    def joined(self, other: Mixture, share: float) -> Mixture:
        """The components of both mixtures, with this share of the weight on those of the other."""
        return Mixture(
            np.concatenate([(1 - share) * self.weights, share * other.weights]),
            np.concatenate([self.centres, other.centres]),
            np.concatenate([self.scales, other.scales]),
        )

    def fitted(self, points: np.ndarray, weights: np.ndarray, rounds: int) -> Mixture:
        """The mixture after some rounds of expectation–maximisation on weighted points.

        Each component's present shape serves as a prior, which counts as one point for each coordinate.
        """
        mixture, size = self, points.shape[1]
        parts = np.array_split(points, _PARTS), np.array_split(weights, _PARTS)
        with ThreadPoolExecutor(cores()) as pool:
            for _ in range(rounds):
                moments = np.sum(list(pool.map(mixture._moments, *parts)), axis=0)
                moments += np.tril(moments, -1).transpose(0, 2, 1)
                mass, first, second = moments[:, size, size] + 1, moments[:, size, :size], moments[:, :size, :size]
                shift = first / mass[:, None]
                scatter = second - first[:, :, None] * shift[:, None, :]
                scales = (scatter + size * self.scales) / (mass + size)[:, None, None]
                mixture = Mixture(mass, mixture.centres + shift, scales)
        return mixture

    def _moments(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted moments of the points about each centre: see `add_moments`."""
        moments = np.zeros((len(self.weights), points.shape[1] + 1, points.shape[1] + 1))
        add_moments(points, weights, self.centres, *self.evaluate(points)[1:], moments)
        return moments
