"""Starting values for a gene: the estimates of fitted genes whose counts look like its own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from genelang.data.matrix import Counts

LANDMARKS = 96


def features(counts: Counts) -> np.ndarray:
    """[gene, feature]: for each observation the logs of three ratios of factorial moments. NaN for a gene never seen.

    With E[n], E[n(n−1)] / E[n] and E[n(n−1)(n−2)] / E[n(n−1)] alike, two histograms are alike in size and shape.
    """
    columns, seen = [], np.zeros(len(counts), bool)
    for layer in counts.layers.values():
        sums = np.zeros((len(counts), 4))
        for gene in range(len(counts)):
            stored = layer.data[layer.indptr[gene] : layer.indptr[gene + 1]].astype(float)
            n = stored[stored == stored]
            pairs = n * (n - 1)
            sums[gene] = layer.shape[1] - len(stored) + len(n), n.sum(), pairs.sum(), pairs @ (n - 2)
        seen |= sums[:, 1] > 0
        mean = (sums[:, 1] + 0.1) / (sums[:, 0] + 0.1)
        columns += [np.log(mean), *np.log1p(sums[:, 2:] / np.maximum(sums[:, 1:3], 1)).T]
    return np.where(seen[:, None], np.column_stack(columns), np.nan)


def spread_out(described: np.ndarray) -> list[int]:
    """Genes that cover the features evenly: each next one is the farthest from those already chosen."""
    usable = np.flatnonzero(~np.isnan(described[:, 0]))
    points = described[usable]
    chosen: list[int] = []
    distance = np.full(len(points), np.inf)
    while len(chosen) < LANDMARKS and distance.any():
        chosen.append(int(distance.argmax()))
        distance = np.minimum(distance, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
    return sorted(usable[chosen].tolist())


@dataclass(frozen=True, eq=False)
class Landmarks:
    features: np.ndarray  # [landmark, feature]
    x: np.ndarray  # [landmark, parameter]

    def nearest(self, described: np.ndarray, count: int) -> np.ndarray:
        return self.x[np.argsort(((self.features - described) ** 2).sum(axis=1), kind="stable")[:count]]
