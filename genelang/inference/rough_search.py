"""The first stage of the search: local optimisations from many starts, with a quick and loose solver.

The starts come in rounds. Each round learns from those before it where to start, and when to give up on a start.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from genelang.backends.base import MixtureTerm
from genelang.inference.objective import Objective, Point
from genelang.inference.optimiser import Iterate, maximise, quadratic_penalty
from genelang.parallel import parallel_map
from genelang.progress import StageProgress

SAME_ROUGH_VALUE = 0.5  # rough optima this close in value count as one
MARGIN = 5.0  # a rough optimum this far below the best may still prove the best
_SAME_LOCATION = 1.5  # on the search scale, in every parameter
_DROP_PER_SCATTER = 4.0  # how far down its true peak a rough optimum may lie, over the scatter of rough values

# Keeps parameters from running along ridges to extremes that are slow to solve. A factor of 100 costs only 0.3.
_PENALTY_WEIGHT = 0.03
_TOLERANCE = 0.03  # a rough solve resolves no smaller gain
_MOST_STEPS = 96
_MOST_BLIND_STEPS = 56  # for the random starts of the first round, which has no best value to give up against
_STEPS_PER_LOOK, _STEPS_FOR_PACE = 2, 8  # between two looks at a start's progress, and over which its pace is measured
_CATCH_UP_STEPS = 48  # a start is given up if this many more at its present pace would not bring it near the best

_LEAST_ROUND = 8  # starts
_FEWEST_PARAMETERS, _MOST_PARAMETERS = 4, 20  # the number of starts follows that of the parameters only between these
# Pairs of the starts made for each parameter, and how many must have reached the best optimum for that to be enough.
_ENOUGH = ((12, 0), (8, 2), (4, 5))
_ATTEMPTS, _SHRINKAGE = 8, 0.85  # a start at which the model fails is drawn again, each time so much nearer the centre
_BEST_PARENT = 0.4  # the chance that a recombined start takes the best optimum; lesser ones follow geometrically


class RoughSearch:
    """Starts about `centre`, a vector z. Each has its own random numbers, so the number of cores changes nothing."""

    def __init__(self, objective: Objective, centre: np.ndarray, seed: int) -> None:
        self.objective, self.centre, self.seed = objective, centre, seed
        self.optima: list[Iterate] = []  # where each start ended, best first
        self.starts = 0  # made so far
        errors = [term.rough_error for term in objective.likelihood.terms if isinstance(term, MixtureTerm)]
        self._scatter = math.hypot(*errors, *errors)  # of the difference between two rough values

    def run(self, starts: int | None, progress: StageProgress | None) -> None:
        """Makes this many starts. With None, it goes on for as long as more optima are to be expected."""
        n = min(max(len(self.centre), _FEWEST_PARAMETERS), _MOST_PARAMETERS)
        largest_round = 4 * n

        def report(total: int, finished: int, _: int) -> None:
            if progress:
                progress(self.starts + finished, total)

        goal = max(_LEAST_ROUND, n + n % 2)
        while True:
            goal = min(goal, starts or goal)
            total = starts or max(goal, largest_round)
            found = parallel_map(self._optimise, range(self.starts, goal), partial(report, total))
            self.optima = sorted([*self.optima, *filter(None, found)], key=lambda one: -one.point.value)
            self.starts, groups = goal, self.by_value()
            # By the rule of Boender and Rinnooy Kan (1987), less than half an optimum is left after so many more.
            wanted = 2 * len(groups) ** 2 + 3 * len(groups) + 2 - len(self.optima)
            needed = next((reached for made, reached in _ENOUGH if goal >= made * n), math.inf)
            if goal == starts or (not starts and (not groups or wanted <= 0 or len(groups[0]) >= needed)):
                return
            goal += max(_LEAST_ROUND, min(largest_round if starts else wanted, largest_round - goal % largest_round))

    def by_value(self) -> list[list[Iterate]]:
        """The optima in groups of the same value, best first. A whole ridge is one group."""
        return self._grouped(math.inf)

    def by_location(self) -> list[list[Iterate]]:
        """The optima in groups of the same value and location, best first."""
        return self._grouped(_SAME_LOCATION)

    def _grouped(self, distance: float) -> list[list[Iterate]]:
        """Puts each optimum in the first group whose best has its value and lies within `distance` in every entry."""
        groups: list[list[Iterate]] = []
        for one in self.optima:
            for group in groups:
                first = group[0].point
                if self._has_same_value(first, one.point) and np.abs(first.z - one.point.z).max() < distance:
                    group.append(one)
                    break
            else:
                groups.append([one])
        return groups

    def _has_same_value(self, better: Point, other: Point) -> bool:
        """Where rough values scatter, a wider gap counts too, if that scatter can have moved the optimum so far."""
        gap, step = better.value - other.value, better.z - other.z
        moved = gap < self._scatter and step @ better.information @ step / 2 < _DROP_PER_SCATTER * self._scatter
        return gap < SAME_ROUGH_VALUE or bool(moved)

    def _optimise(self, index: int) -> Iterate | None:
        """Where the start with this number ends. None if the model fails wherever it tries to begin."""
        objective, random = self.objective.copy(rough=True), np.random.default_rng([self.seed, index])
        for attempt in range(_ATTEMPTS if index else 1):
            z = self._starting_point(index, random, _SHRINKAGE**attempt)
            if point := objective(np.clip(z, objective.scale.lower, objective.scale.upper)):
                break
        else:
            return None
        best, found = self.optima[0].point.value if self.optima else -math.inf, Iterate.at(point)
        penalty = quadratic_penalty(self.centre, _PENALTY_WEIGHT)
        values = [point.value]  # at each look
        for _ in range((_MOST_STEPS if self.optima or not index else _MOST_BLIND_STEPS) // _STEPS_PER_LOOK):
            found = maximise(objective, found, _TOLERANCE, _STEPS_PER_LOOK, penalty)
            values.append(found.point.value)
            looks = _STEPS_FOR_PACE // _STEPS_PER_LOOK
            pace = (values[-1] - values[-1 - looks]) / _STEPS_FOR_PACE if len(values) > looks else math.inf
            if found.ended or values[-1] + _CATCH_UP_STEPS * pace < best - MARGIN:
                break
        return found

    def _starting_point(self, index: int, random: np.random.Generator, spread: float) -> np.ndarray:
        """The centre for the first start. Others are scattered about it, with an sd of once or twice `spread`.

        After the first round, every other start is *recombined*: it keeps half of the parameters of a good optimum.
        """
        n, groups = len(self.centre), self.by_value()
        noise = spread * random.normal(size=n)
        if index % 2 or not groups:
            return self.centre + noise * (1 + index // 2 % 2) * (index > 0)
        parent = groups[min(random.geometric(_BEST_PARENT), len(groups)) - 1][0].point
        return np.where(random.permutation(n) < n / 2, self.centre + 2 * noise, parent.z)
