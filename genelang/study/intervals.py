"""Profile intervals for the parameters and derived quantities, by name."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from genelang.inference.climb import Climb, climb, polish, tether
from genelang.inference.multistart import Optima
from genelang.inference.objective import ACCURACY, Objective
from genelang.inference.parallel import parallel_map
from genelang.inference.profile import BETTER
from genelang.inference.quantity import Quantity, parameter
from genelang.inference.region import BetterOptimum, Region
from genelang.study.derived import Derived
from genelang.study.result import Estimate, Profile

RESTARTS = 6


class Intervals:
    """A profile that finds a better optimum restarts the fit from there, so `optima` may differ from those given."""

    def __init__(
        self,
        objective: Objective,
        optima: Optima,
        derived: Derived,
        done: Callable[[int, int], None] | None = None,
    ) -> None:
        scale, names = objective.scale, objective.likelihood.space.names
        restarts = RESTARTS
        while True:
            z = optima.best.point.z
            self.x = scale.own(z)
            self.values = values_at(self.x, derived)
            self.quantities = {name: parameter(scale, entry) for entry, name in enumerate(names)} | {
                name: derived.quantity(name, scale, z) for name in derived.names if math.isfinite(self.values[name])
            }
            self.region = Region(objective, optima.best, optima.climbs[1:])
            try:
                ends = self.region.intervals(list(self.quantities.values()), done, insist=not restarts)
                break
            except BetterOptimum as better:
                # Rounding can lift a point far out on a ridge. A true gain survives being drawn in and climbed again.
                own, top = objective.copy(), optima.best.point
                found = polish(own, climb(own, Climb.at(better.point), 2e-3, 40, tether(top.z, 3e-3)))
                gained = found.point.value > top.value + BETTER / 2 and own.error(found.point.z) <= ACCURACY
                optima, restarts = (optima.improved(found), restarts - 1) if gained else (optima, 0)
        self.optima = optima
        self.ends = dict(zip(self.quantities, ends, strict=True))
        self.estimates = {name: Estimate(value, None, None) for name, value in self.values.items()} | {
            name: as_estimate(self.values[name], self.quantities[name], self.ends[name]) for name in self.ends
        }

    def holders(self, name: str) -> list[str]:
        """The parameters whose ranges set an end of this one's interval, where the data alone would not."""
        names, quantity = self.region.objective.likelihood.space.names, self.quantities[name]
        return [names[entry] for entry in sorted({*self.region.held[quantity, -1], *self.region.held[quantity, 1]})]

    def curves(self, done: Callable[[int, int], None] | None = None) -> dict[str, Profile]:
        """Each profile to well past its interval, or over a factor of a thousand where that has no end."""
        region = self.region

        def side(job: tuple[str, int]) -> list[tuple[float, float]]:
            name, direction = job
            walk, end = region.walk(self.quantities[name], direction), self.ends[name][direction > 0]
            here = walk.level(region.centre.point.z)
            past = max(walk.level(region.top.point.z) - here, 0.0) + math.log(1e3)
            span = past if end is None else 1.7 * (direction * end - here)
            stations = walk.curve(region.centre, span) if span > 0 else []
            return [(direction * station.u, station.drop) for station in stations]

        sides = iter(parallel_map(side, [(name, direction) for name in self.ends for direction in (-1, 1)], done))
        profiles = {}
        for name, quantity in self.quantities.items():
            points = sorted([*next(sides), (quantity.level(region.top.point.z)[0], 0.0), *next(sides)])
            profiles[name] = Profile(
                tuple(quantity.own(u) for u, _ in points), tuple(max(drop, 0.0) for _, drop in points)
            )
        return profiles

    def plausible(self) -> np.ndarray:
        """See `Fit.plausible`."""
        return self.region.objective.scale.own(np.vstack([*self.region.edge, self.region.axes()]))


def values_at(x: np.ndarray, derived: Derived) -> dict[str, float]:
    """Parameters, then derived quantities."""
    return derived.space.named(x) | dict(zip(derived.names, derived(x).tolist(), strict=True))


def as_estimate(value: float, quantity: Quantity, ends: tuple[float | None, float | None]) -> Estimate:
    low, high = ends
    return Estimate(
        value,
        None if low is None else min(quantity.own(low), value),
        None if high is None else max(quantity.own(high), value),
    )
