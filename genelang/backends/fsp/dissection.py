"""An order in which to eliminate a lattice of several species with little fill: nested dissection (George 1973).

A *separator* is a slab of points that no move crosses. It cuts a set of points in two, each part is cut in turn, and
the separator is eliminated after both. The *front* of a separator, or of a part too small to cut, is a dense matrix
over its own points, the *pivots*, and the later points that they then lead to or come from, its *border*.

A separator lies across an axis. Where each move changes one count by one, it may also lie across a diagonal, where it
has fewer points for its length.
"""

from __future__ import annotations

from itertools import product

import numpy as np

from genelang.backends.fsp.kernels.frontal import (
    BORDER,
    CHANCES_AT,
    CHILDREN,
    FIRST,
    FRONT_ENTRIES,
    MATRIX_AT,
    PIVOTS,
    TIMES_AT,
)
from genelang.backends.fsp.projection import Projection

_MOST_DIAGONAL = 4  # axes, up to which diagonal separators are tried; there are 2ⁿ⁻¹ diagonals
_LEAF_STATES = 32  # up to which a part is not cut: smaller fronts cost more to set up than they save


class Dissection:
    """The `fronts` and `members` of `kernels.frontal`, and the vectors of eight doubles that its arrays need."""

    def __init__(self, projection: Projection) -> None:
        axes, single = len(projection.bounds), np.abs(projection.changes).sum(axis=1).max() <= 1
        slanted = single and axes <= _MOST_DIAGONAL
        diagonals = [(1, *signs) for signs in product((1, -1), repeat=axes - 1)] if slanted else []
        directions = np.array([*diagonals, *np.eye(axes, dtype=np.int64)]).T
        self._projection, self._coordinates = projection, projection.counts @ directions
        self._widths = np.abs(projection.changes @ directions).max(axis=0)
        self._neighbours = np.concatenate([projection.target[1:], projection.source[1:]]).T.copy()
        self._done = np.arange(projection.points + 1) == projection.points  # the outside is in no front
        self._fronts: list[tuple[np.ndarray, np.ndarray, list[int], int]] = []
        self._dissect(np.arange(projection.points), 0)
        pivots, borders, children, slots = zip(*self._fronts, strict=True)
        # In the order of elimination, the border of a front lies within its parent's in a few unbroken runs.
        rank = np.argsort(np.concatenate(pivots))
        borders = tuple(border[np.argsort(rank[border])] for border in borders)
        self.members = np.concatenate(
            [part for pair in zip(pivots, borders, strict=True) for part in pair], dtype=np.int32
        )
        table = self.fronts = np.zeros((len(pivots), FRONT_ENTRIES), np.int32)
        table[:, PIVOTS], table[:, BORDER], table[:, CHILDREN:] = (
            list(map(len, pivots)),
            list(map(len, borders)),
            children,
        )
        table[1:, FIRST] = np.cumsum(table[:-1, PIVOTS] + table[:-1, BORDER])
        panels = -(-table[:, PIVOTS].astype(np.int64) * projection.block // 8)
        rows = 8 * panels + table[:, BORDER] * projection.block
        vectors = rows // 8 + 1
        factors = np.concatenate([panels * (rows - 4 * (panels - 1)), panels * (8 * vectors - 4 * (panels + 1))])
        table[:, [TIMES_AT, CHANCES_AT]] = (np.cumsum(factors) - factors).reshape(2, -1).T
        # Fronts share their memory if they have the same depth and side. The first slot is for a solve's columns.
        room = np.zeros(max(slots) + 2, np.int64)
        room[0] = rows.max()
        np.maximum.at(room, np.array(slots) + 1, rows * vectors)
        table[:, MATRIX_AT] = np.cumsum(room)[list(slots)]
        self.factor_vectors, self.scratch_vectors, self.most_rows = int(factors.sum()), int(room.sum()), int(rows.max())

    def _dissect(self, points: np.ndarray, slot: int) -> int:
        """Appends the fronts of these points, and gives the index of the last. `slot` is 2 · depth + side."""
        children = [-1, -1]
        if len(points) * self._projection.block > _LEAF_STATES:
            counts = self._coordinates[points]
            low, high = counts.min(axis=0), counts.max(axis=0)
            axis = ((high - low) / np.maximum(self._widths, 1)).argmax()
            along, width = counts[:, axis], max(self._widths[axis], 1)
            if high[axis] - low[axis] > width:
                first = (low[axis] + high[axis] + 1 - width) // 2
                before, after, deeper = along < first, along >= first + width, slot // 2 * 2 + 2
                children = [self._dissect(points[part], deeper + side) for side, part in enumerate((before, after))]
                points = points[~(before | after)]
        self._done[points] = True
        borders = [self._fronts[child][1] for child in children if child >= 0]
        near = np.concatenate([self._neighbours[points].ravel(), *borders])
        self._fronts.append((points, np.unique(near[~self._done[near]]), children, slot))
        return len(self._fronts) - 1
