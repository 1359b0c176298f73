"""The 95% likelihood region about an optimum, explored by the profiles of several quantities.

A profile is followed by local optimisation, so it may keep to a lower branch and end too soon. Any point inside the
region proves that each interval reaches at least to that point. So all points that were visited are kept, and a
profile that ends short of one is followed again from there. See `profile` for the terms.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import pairwise

import numpy as np

from genelang.inference.multistart import SAME_VALUE
from genelang.inference.objective import Objective, Point
from genelang.inference.optimiser import COARSE, Iterate, maximise, quadratic_penalty
from genelang.inference.profile import DROP, End, ProfilePoint, ProfileSide
from genelang.inference.quantity import Quantity
from genelang.parallel import as_finished
from genelang.progress import StageProgress

Ends = tuple[float | None, float | None]  # the lowest and the highest u of an interval; None where it has none
Task = tuple[int, Iterate | ProfilePoint]  # the number of a side of a profile, and the point to follow it from

HORIZON = math.log(1e3)  # how far a flat profile is followed in u, past the estimate and past ordinary sizes
EDGE_SLACK = 1.1  # a point on the edge of the region may lie this many times DROP below the optimum
_BEYOND_START = math.log(10)  # sizes up to this far past the file's value count as ordinary
_MOST_PASSES = 4  # over the profiles that ended short of a visited point
_PLATEAU_WEIGHT, _PLATEAU_STEPS = 0.01, 30  # of the penalty that moves an optimum along a plateau, and hardly downhill


class BetterOptimum(Exception):
    """A profile has met this point, which lies above the supposed optimum."""

    def __init__(self, point: Point) -> None:
        super().__init__(point)
        self.point = point


def plateau_edge(objective: Objective, optimum: Iterate) -> Iterate:
    """The optimum itself or, if it lies on a plateau, a point near the plateau's edge on the side of the file's values.

    Far out on a plateau all gradients vanish. Near its edge they still show which way the data lean.
    """
    if np.linalg.eigvalsh(optimum.point.information)[0] > 1:  # every direction is fixed to within a factor of e
        return optimum
    penalty = quadratic_penalty(objective.scale.start, _PLATEAU_WEIGHT)
    found = maximise(objective.copy(), optimum.restarted(), COARSE, _PLATEAU_STEPS, penalty)
    return found if 0 < optimum.point.value - found.point.value < DROP / 3 else optimum


class Region:
    """The region about `optimum`, with what its profiles have found so far. `others` are lesser optima, best first."""

    def __init__(self, objective: Objective, optimum: Iterate, others: Sequence[Iterate] = ()) -> None:
        self.objective, self.optimum = objective, optimum
        self.centre = plateau_edge(objective, optimum)  # where the profiles start
        self.visited = [optimum, self.centre, *others]
        self._lesser_optima = [
            other
            for before, other in pairwise([optimum, *others])
            if before.point.value - other.point.value > SAME_VALUE
        ]
        self.inflation: dict[Quantity, float] = {}  # by which a quantity's profile is divided, if it is
        self.edge: list[np.ndarray] = []  # the last z inside the region of each side of each profile
        self.held: dict[tuple[Quantity, int], tuple[int, ...]] = {}  # `End.held_by`, by quantity and direction
        self._uninflated: dict[tuple[Quantity, int], End] = {}  # each side's end from the centre, without inflation

    def side(self, quantity: Quantity, direction: int) -> ProfileSide:
        """One side of a quantity's profile, with its own copy of the objective."""
        inflation = self.inflation.get(quantity, 1.0)
        return ProfileSide(self.objective.copy(), quantity, direction, self.optimum.point, inflation)

    def inside(self, drop: float = EDGE_SLACK * DROP) -> list[Iterate]:
        """The visited points that lie less than `drop` below the optimum."""
        return [one for one in self.visited if self.optimum.point.value - one.point.value < drop]

    def intervals(
        self, quantities: Sequence[Quantity], progress: StageProgress | None = None, ignore_better: bool = False
    ) -> list[Ends]:
        """The interval of each quantity. Raises BetterOptimum if it meets one, unless `ignore_better` is set."""
        sides = [(quantity, direction) for quantity in quantities for direction in (-1, 1)]
        ends: dict[int, float | None] = {}
        tasks: list[Task] = [(side, start) for side, key in enumerate(sides) if (start := self._start(*key))]
        ends |= dict.fromkeys(set(range(len(sides))) - {side for side, _ in tasks})
        # A lesser optimum within the region has its own surroundings, which may reach further than those of the best.
        tasks += [
            (side, other)
            for other in self._lesser_optima
            for side, (quantity, _) in enumerate(sides)
            if self.optimum.point.value - other.point.value < DROP * self.inflation.get(quantity, 1.0)
        ]

        def follow(task: Task) -> End:
            side = self.side(*sides[task[0]])
            return side.end(task[1], _horizon(side), ignore_better)

        for _ in range(_MOST_PASSES):
            for (side, _), end in zip(tasks, _until_better(follow, tasks, progress), strict=True):
                if side not in ends or _is_further(end.u, ends[side], sides[side][1]):
                    ends[side], self.held[sides[side]] = end.u, end.held_by
                if sides[side][0] not in self.inflation:
                    self._uninflated.setdefault(sides[side], end)
                self.visited += end.path
                self.edge += [last.point.z for last in end.path[-1:]]
            tasks = [(side, past) for side, u in ends.items() if (past := self._furthest_past(*sides[side], u))]
            if not tasks:
                break
        for side, beyond in tasks:
            assert isinstance(beyond, Iterate)
            ends[side] = sides[side][0].u_and_gradient(beyond.point.z)[0]
        return [(ends[side], ends[side + 1]) for side in range(0, len(sides), 2)]

    def _start(self, quantity: Quantity, direction: int) -> Iterate | ProfilePoint | None:
        """Where to follow a side from. An inflated one goes on from its plain end, and needs nothing if it had none."""
        end, inflation = self._uninflated.get((quantity, direction)), self.inflation.get(quantity, 1.0)
        if end is None or inflation == 1:
            return self.centre
        if end.last and end.last.drop < inflation * DROP:
            return end.last.divided(inflation)
        return None if end.u is None else self.centre

    def _furthest_past(self, quantity: Quantity, direction: int, end: float | None) -> Iterate | None:
        """The visited point that is clearly inside the region and lies furthest past an end, if any does."""
        if end is None:
            return None
        inside = self.inside((DROP - SAME_VALUE) * self.inflation.get(quantity, 1.0))
        outward = direction * np.nan_to_num(quantity.u(np.array([one.point.z for one in inside])), nan=end)
        return inside[outward.argmax()] if outward.max() > direction * end else None

    def axis_ends(self) -> np.ndarray:
        """The z [point, parameter] at which the axes of the curvature leave the region, for those that the data fix.

        Each is guessed from the curvature, and corrected once if the guess is right to within a factor of three.
        """
        point = self.optimum.point
        curvatures, directions = np.linalg.eigh(point.information)
        found = []
        for curvature, direction in zip(curvatures, directions.T, strict=True):
            for step in (-direction, direction) if curvature > 2 * DROP else ():
                z = point.z + step * np.sqrt(2 * DROP / curvature)
                drop = point.value - self.objective.value(z)
                if DROP / 9 < drop < 9 * DROP:
                    z = point.z + (z - point.z) * np.sqrt(DROP / drop)
                    found += [z] if point.value - self.objective.value(z) < EDGE_SLACK * DROP else []
        return np.array(found).reshape(-1, len(point.z))


def _horizon(side: ProfileSide) -> float:
    """The outward u past which a flat profile is taken to stay flat.

    The file's value may itself lie far out on a plateau, as in a fitted file, so a value of 1 is always passed too.
    """
    sizes = [side.outward_u(side.optimum.z), side.outward_u(side.objective.scale.start) + _BEYOND_START]
    return float(np.nanmax([*sizes, 0.0 if side.quantity.logged else math.nan]) + HORIZON)


def _is_further(new: float | None, known: float | None, direction: int) -> bool:
    """Whether one end lies further out than another. None is an end at infinity."""
    return known is not None and (new is None or direction * new > direction * known)


def _until_better(follow: Callable[[Task], End], tasks: list[Task], progress: StageProgress | None) -> list[End]:
    """The ends of all tasks, found in parallel, unless one meets a better optimum.

    Then BetterOptimum is raised for the first such task in the list, whichever finished first.
    """
    found: dict[int, End] = {}
    ends: list[End] = []
    with closing(as_finished(follow, tasks)) as finished:
        for index, end in finished:
            found[index] = end
            while len(ends) in found:
                ends.append(found[len(ends)])
                if better := ends[-1].better:
                    raise BetterOptimum(better)
            if progress:
                progress(len(found), len(tasks))
    return ends
