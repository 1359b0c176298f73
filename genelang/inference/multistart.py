"""The search for the best optimum: many starts, of which the poor ones are dropped early."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from genelang.diagnostics import AccuracyError, Diagnostic
from genelang.inference.climb import Climb, climb, polish
from genelang.inference.objective import Objective
from genelang.inference.parallel import parallel_map

SAME = 0.1  # optima this close in value count as one


@dataclass(frozen=True)
class Optima:
    """The climbs that were followed to the end, best first."""

    climbs: tuple[Climb, ...]
    starts: int

    @classmethod
    def of(cls, climbs: Sequence[Climb], starts: int, origin: np.ndarray) -> Optima:
        """Of those that tie for the top, as along a ridge, the nearest to `origin` comes first."""
        ranked = sorted(climbs, key=lambda one: -one.point.value)
        tied = [one for one in ranked if one.point.value > ranked[0].point.value - 1e-3]
        best = min(tied, key=lambda one: round(float(np.linalg.norm(one.point.z - origin)), 1))
        return cls((best, *(one for one in ranked if one is not best)), starts)

    @property
    def best(self) -> Climb:
        return self.climbs[0]

    @property
    def reached(self) -> int:
        return sum(one.point.value > self.best.point.value - SAME for one in self.climbs)

    def improved(self, better: Climb) -> Optima:
        return replace(self, climbs=(better, *self.climbs[1:]))


def search(
    objective: Objective,
    seed: int,
    starts: int | None = None,
    done: Callable[[int, int], None] | None = None,
    origin: np.ndarray | None = None,
) -> Optima:
    """From `origin`, by default the file's values, and from random points about it."""
    x = objective.likelihood.space.initial if origin is None else origin
    centre, random = objective.scale.search(x), np.random.default_rng(seed)
    n = len(centre)
    count = starts or 2 + 2 * n
    points = [centre, *(centre + random.normal(size=n) * (1 + index % 2) for index in range(count - 1))]

    def run(z: np.ndarray) -> Climb | None:
        own = objective.copy()
        point = own(np.clip(z, own.scale.lower, own.scale.upper))
        return polish(own, climb(own, Climb.at(point), 1e-2, 100)) if point else None

    climbs = [one for one in parallel_map(run, points, done) if one]
    if not climbs:
        objective.likelihood.evaluate(x, derivatives=True)
        raise AccuracyError(Diagnostic("the likelihood is not finite at any start", mend="give better starting values"))
    return Optima.of(climbs, count, centre)
