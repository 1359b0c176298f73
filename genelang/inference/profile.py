"""Follows the profile likelihood of one quantity outwards.

The quantity u is drawn along by a spring: the top of  objective − stiffness (u − target)² / 2  is a point of the
profile, and the spring's force is the profile's slope there. So parameters and derived quantities take one path.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from genelang.inference.climb import LONGEST_STEP, Climb, climb
from genelang.inference.objective import Objective, Point
from genelang.inference.quantity import Quantity

DROP = 1.920729410347062  # half the 95% point of χ² on one degree of freedom
BETTER = 0.02  # a point this far above the top is a better optimum
FAR = math.log(1e6)  # beyond both the estimate and the start, a flat profile is taken to stay flat
_HEIGHT = math.sqrt(2 * DROP)


class Station(NamedTuple):
    """A point of the profile. `u` and `slope` count in the direction of the walk."""

    u: float
    drop: float
    slope: float
    climb: Climb


class End(NamedTuple):
    """`u` is None where the profile never drops far enough. `better` is a point above the top."""

    u: float | None
    path: list[Climb]  # the stations within the interval, outwards
    better: Point | None = None


class Walk:
    """One direction (±1) of one quantity, below a top of value `top`."""

    def __init__(self, objective: Objective, quantity: Quantity, direction: int, top: float) -> None:
        self.objective, self.quantity, self.direction, self.top = objective, quantity, direction, top

    def level(self, z: np.ndarray) -> float:
        return self.direction * self.quantity.level(z)[0]

    def station(self, start: Climb) -> tuple[Station, float]:
        """A first station, and the quantity's standard error there by the curvature, at most 1."""
        point = start.point
        u, normal = self.quantity.level(point.z)
        variance = float(normal @ np.linalg.solve(_regular(point.information), normal))
        return Station(self.direction * u, self.top - point.value, 0.0, start), min(math.sqrt(variance), 1.0) or 1.0

    def move(self, origin: Station, distance: float, slope: float, stiffness: float) -> Station:
        """To about `distance` from the origin, where the profile is expected to have this slope."""
        target, level = self.direction * (origin.u + distance + slope / stiffness), self.quantity.level

        def spring(point: Point) -> Point:
            u, normal = level(point.z)
            if not math.isfinite(u):
                return point._replace(value=-math.inf)
            force = stiffness * (target - u)
            value = point.value - 0.5 * force * (target - u)
            curvature = point.information + stiffness * normal * normal[:, None]
            return Point(point.z, value, point.gradient + force * normal, curvature)

        start = origin.climb.resumed(origin.climb.point, min(max(1.0, 2 * abs(distance)), LONGEST_STEP))
        found = climb(self.objective, start, 2e-3, 40, spring)
        u, normal = level(found.point.z)
        value = found.point.value
        if found.settled:  # take the last step on paper
            ahead = u + float(normal @ found.step)
            value += found.gain + 0.5 * stiffness * ((target - ahead) ** 2 - (target - u) ** 2)
            u = ahead
        return Station(self.direction * u, self.top - value, self.direction * stiffness * (target - u), found)

    def end(self, start: Climb, horizon: float, insist: bool = False) -> End:
        """Newton's method on √(2 drop), which is linear where the curvature tells the truth."""
        inside, error = self.station(start)
        first = inside.u
        path: list[Climb] = []
        outside: Station | None = None
        distance, slope, stride, stuck, doubts = _HEIGHT * error, _HEIGHT / error, 2.0, 0, 0
        origin = inside
        for _ in range(60):
            span = max(abs(distance), min(1 / slope, 1.0) if slope > 0 else 0.0)
            found = self.move(origin, distance, slope, 40 * 30**stuck / span**2)
            if found.climb.point.value > self.top + BETTER and not insist:
                return End(None, path, found.climb.point)
            if abs(found.drop - DROP) < 0.06 and found.slope > 0 and found.climb.settled:
                return End(self.direction * (found.u + _newton(found)), [*path, found.climb])
            if found.drop > DROP:
                outside, stuck = found, stuck + (found.u - origin.u > 0.05 * distance and distance < 0)
            else:
                stuck = stuck + 1 if found.u - inside.u < 0.05 * distance else 0
                inside = found
                path.append(found.climb)
                if outside is None and (stuck > 2 or inside.u > horizon + 2 * FAR):
                    return End(None, path)
                if outside is None and inside.u > horizon + FAR and inside.drop + FAR * inside.slope < DROP:
                    return End(None, path)
            if outside and doubts < 3 and _passes(inside, outside):
                outside, doubts = None, doubts + 1  # that one had not found the best values for the others
            if outside is None:
                origin, stride = inside, min(2 * stride, LONGEST_STEP)
                distance = min(_newton(inside), stride, 4 * max(inside.u - first, error))
                slope = max(inside.slope, 0.0)
                continue
            width = outside.u - inside.u
            if width < 1e-3 * abs(outside.u - first) or stuck > 4:
                break
            origin = min(inside, outside, key=lambda station: abs(_height(station) - _HEIGHT))
            distance, slope = _newton(origin), max(origin.slope, 0.0)
            if not inside.u + 0.02 * width < origin.u + distance < outside.u - 0.02 * width:
                origin, distance, slope = inside, width / 2, min((outside.drop - inside.drop) / width, 8 / width)
        return End(self.direction * outside.u if outside else None, path)

    def curve(self, start: Climb, span: float, count: int = 12) -> list[Station]:
        """Evenly spaced stations over `span`, until the profile has dropped three times as far as for an interval."""
        stations, spacing = [self.station(start)[0]], span / count
        while len(stations) <= count and stations[-1].drop < 3 * DROP:
            last = stations[-1]
            found = self.move(last, spacing, max(last.slope, 0.0), 100 / spacing**2)
            if found.u - last.u < 0.01 * spacing:
                break
            stations.append(found)
        return stations[1:]


def _regular(information: np.ndarray) -> np.ndarray:
    return information + (1e-3 + 1e-13 * information.trace()) * np.eye(len(information))


def _height(station: Station) -> float:
    return math.sqrt(2 * max(station.drop, 0.0))


def _newton(station: Station) -> float:
    """The distance to the end of the interval."""
    height = _height(station)
    return (_HEIGHT - height) * max(height, 0.1) / station.slope if station.slope > 0 else math.inf


def _passes(inside: Station, outside: Station) -> bool:
    """Whether the two are too close for their slopes to join them."""
    return outside.drop - inside.drop > 3 * max(inside.slope, outside.slope, 0.0) * (outside.u - inside.u) + 0.02
