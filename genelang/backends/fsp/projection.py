"""A finite set of states, the points of a box that can be reached, with the transitions between them.

`kernels.system` defines the terms, and reads most of a projection's arrays under the same names.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from genelang.backends.fsp.block_source import Pattern
from genelang.backends.fsp.equation import MasterEquation
from genelang.backends.fsp.kernels.lattice import explore

# Each of these takes about 2 GB.
MOST_STATES = 2_000_000
MOST_TRANSITIONS = 60_000_000
_MOST_KEYS = 2**62  # points in a box, reachable or not, so that sums of keys fit an integer

# From the counts of states [state, variable] and the bounds, to all the counts [row, axis] that those states may get.
Image = Callable[[np.ndarray, np.ndarray], np.ndarray]


class TooLarge(Exception):
    """The projection would not fit in memory."""


class Projection:
    """The states within `bounds` that the start, the reactions and the interventions can lead to.

    `starts` gives the counts that each axis may start at, and `images` are the interventions in their order. A burst
    that is a transition for each size leaves the box from the size `burst_limit` on, wherever it starts.

    A point's *key* is the sum of its counts times `strides`. Points are in order of key, with the longest axis
    outermost, which keeps the generator's band narrow.
    """

    def __init__(
        self, equation: MasterEquation, bounds: tuple[int, ...], starts: Sequence[range], images: Sequence[Image] = (),
        burst_limit: int = MOST_STATES,
    ) -> None:  # fmt: skip
        self.equation, self.bounds, self.block = equation, np.array(bounds, np.int64), len(equation.genes)
        if math.prod(bound + 1 for bound in bounds) >= _MOST_KEYS or math.prod(map(len, starts)) > MOST_STATES:
            raise TooLarge
        self.strides = np.empty(len(bounds), np.int64)
        order = np.argsort(self.bounds, kind="stable")
        self.strides[order] = np.cumprod([1, *(self.bounds[order] + 1)])[:-1]
        self._list_entries(burst_limit)
        seeds = np.zeros(1, np.int64)
        for start, stride in zip(starts, self.strides, strict=True):
            seeds = np.add.outer(seeds, np.array(start, np.int64) * stride).ravel()
        self._explore(seeds)
        for image in images:
            moved = image(self.state_counts(), self.bounds)
            self._explore(np.union1d(self.keys, moved[(moved <= self.bounds).all(axis=1)] @ self.strides))
        self.first_states = np.searchsorted(self.keys, seeds) * self.block  # those that the start may be in
        self._link()

    @property
    def states(self) -> int:
        return self.points * self.block

    def state_counts(self) -> np.ndarray:
        """The value of each of the equation's variables in each state: [state, variable]."""
        return (self.point_counts[:, None] + self.variant_counts[: self.block]).reshape(self.states, -1)

    def find(self, counts: np.ndarray) -> np.ndarray:
        """The point that has each row of counts, or `points` where there is none."""
        keys = counts @ self.strides
        found = np.minimum(np.searchsorted(self.keys, keys), self.points - 1)
        inside = (self.keys[found] == keys) & ((counts >= 0) & (counts <= self.bounds)).all(axis=1)
        return np.where(inside, found, self.points)

    def _list_entries(self, burst_limit: int) -> None:
        """Lists the entries, sorted by variant, with their moves and their columns of weights.

        A move has `changes` [move, axis], and is possible from the counts `needs` up.
        """
        equation, axes = self.equation, len(self.bounds)
        # Each of these numbers what it meets. A draw is the size of each burst, and whether that is its last.
        draws: dict[tuple[tuple[int, bool], ...], int] = {(): 0}
        moves = {((0,) * axes, (0,) * axes): 0}
        entries = []
        columns: dict[tuple[int, tuple[int, ...]], int] = {(0, (1,)): 0}  # the first is 1 at every point
        for r, reaction in enumerate(equation.model.reactions):
            needs, change = equation.on_axes(dict(reaction.reactants)), equation.on_axes(reaction.change)
            targets = [equation.axes.index(burst.species) for burst in reaction.bursts]
            # The last size stands for all larger ones, and always leaves the box.
            leaving = [int(self.bounds[axis] + 1 + needs[axis]) for axis in targets]
            lasts = [min(size, burst_limit) for size in leaving]
            if math.prod(last + 1 for last in lasts) * max(leaving, default=1) > MOST_TRANSITIONS:
                raise TooLarge
            transitions = [(a, b, equation.weight_kind(r, a)) for a, b in equation.transitions(r)]
            for sizes in product(*(range(last + 1) for last in lasts)):
                step = change.tolist()
                for axis, size, last, far in zip(targets, sizes, lasts, leaving, strict=True):
                    step[axis] += far if size == last else size
                draw = draws.setdefault(tuple((k, k == last) for k, last in zip(sizes, lasts, strict=True)), len(draws))
                move = moves.setdefault((tuple(step), tuple(needs.tolist())), len(moves)) if any(step) else 0
                for a, b, kind in transitions:
                    if move or a != b:
                        # A weight that is the transition's own may also read the sizes of the bursts.
                        own = (*kind, -1, draw) if len(kind) == 2 else kind
                        entries.append((draw, a, b, move, r, columns.setdefault((move, own), len(columns))))
        self.columns = len(columns)
        table = np.array(sorted(entries), np.int32).reshape(-1, 6)
        self.draw, self.gene_from, self.gene_to, self.move, self.reaction, self.column = np.ascontiguousarray(table.T)
        self.changes, self.needs = (
            np.array(part, np.int64).reshape(len(moves), axes) for part in zip(*moves, strict=True)
        )
        counts = np.zeros((len(draws), self.block, len(equation.variables)))
        sizes_from = axes + len(equation.gene_names)
        counts[:, :, axes:sizes_from] = equation.genes
        for sizes_drawn, draw in draws.items():
            row = [value for k, last in sizes_drawn for value in (k, math.lgamma(k + 1), last)]
            counts[draw, :, sizes_from : sizes_from + len(row)] = row
        self.draw_sizes = np.array([max((k for k, _ in drawn), default=0) for drawn in draws])  # of its largest burst
        self.variant_counts = counts.reshape(len(draws) * self.block, -1)

    def _explore(self, seeds: np.ndarray) -> None:
        """Finds all points that can be reached from these keys, with their `counts` [point, axis]."""
        most = min(MOST_STATES // self.block, MOST_TRANSITIONS // max(1, len(self.move)))
        keys = np.empty(min(most, math.prod((self.bounds + 1).tolist())) + 1, np.int64)
        self.points = explore(seeds, self.needs, self.changes, self.bounds, self.strides, keys)
        if self.points > most:
            raise TooLarge
        self.keys = np.sort(keys[: self.points])
        self.counts = self.keys[:, None] // self.strides % (self.bounds + 1)
        self.point_counts = np.zeros((self.points, len(self.equation.variables)))
        self.point_counts[:, : len(self.bounds)] = self.counts

    def _link(self) -> None:
        """Finds where each move leads from each point, which transitions leave the box, and the `pattern`."""
        n, here = self.points, np.arange(self.points)
        self.target, self.source = np.full((2, len(self.changes), n + 1), n, np.int32)
        self.target[0, :n] = self.source[0, :n] = here
        directions = np.sign(self.changes @ self.strides)
        exits, chain = [np.empty((0, 3), np.int32)], True
        self.jumps = [0, 0]  # the most points that a move goes down, and up
        for move in range(1, len(self.changes)):
            possible = here[(self.counts >= self.needs[move]).all(axis=1)]
            moved = self.counts[possible] + self.changes[move]
            targets = self.find(moved)
            inside = targets < n
            self.target[move, possible] = targets
            self.source[move, targets[inside]] = possible[inside]
            up = bool(directions[move] > 0)
            self.jumps[up] = max(self.jumps[up], int(np.abs(targets - possible)[inside].max(initial=0)))
            # A chain is left only at its two ends.
            chain &= directions[move] != 0 and bool((possible[~inside] == (n - 1 if up else 0)).all())
            axis = (moved[~inside] > self.bounds).argmax(axis=1)
            for entry in np.flatnonzero(self.move == move):
                exits.append(np.column_stack([possible[~inside], np.full(len(axis), entry), axis]).astype(np.int32))
        self.exit = np.concatenate(exits)
        # A move that can never stay in the box has no direction of its own.
        directions[1:][directions[1:] == 0] = 1
        entries = tuple(
            zip(self.gene_from.tolist(), self.gene_to.tolist(), self.move.tolist(), self.column.tolist(), strict=True)
        )
        chain = bool(chain) and max(self.jumps) <= 1
        self.pattern = Pattern(
            self.block, entries, self.columns, tuple(directions.tolist()), chain, self.equation.timed_weights
        )
        plain = [self.equation.on_axes(reaction.change) for reaction in self.equation.model.reactions]
        longest = np.max([np.ones_like(self.bounds), *plain], axis=0)
        self.boundary = np.minimum(self.counts.max(axis=0), self.bounds) + 1.0 - longest

    def band(self) -> tuple[int, int]:
        """How many states before and after itself a state can lead to."""
        inner = self.gene_to - self.gene_from
        direction = np.array(self.pattern.directions)[self.move]
        jumps = inner + self.block * np.where(direction > 0, self.jumps[1], np.where(direction < 0, -self.jumps[0], 0))
        return int(-jumps.min(initial=0)), int(jumps.max(initial=0))
