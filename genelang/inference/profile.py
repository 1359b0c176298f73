"""Follows the profile likelihood of one quantity outwards from an optimum, on one side.

The *profile* at u is the best value of the objective among the parameters at which the quantity is u (see `quantity`).
Its *drop* is how far that lies below the optimum, and a 95% interval ends where the drop reaches DROP. The *signed
root* √(2 drop) is the distance from the optimum in standard errors, and is linear in u if the objective is quadratic.

The quantity is held by a quadratic penalty: the maximum of  objective − weight (u − target)² / 2  is a point of the
profile, and the slope of the drop there is  weight (target − u). So parameters and derived quantities take one path.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from genelang.inference.objective import Objective, Point
from genelang.inference.optimiser import COARSE, LONGEST_STEP, Iterate, maximise
from genelang.inference.quantity import Quantity

DROP = 1.920729410347062  # half the 95% point of χ² on one degree of freedom
ROOT_AT_END = math.sqrt(2 * DROP)  # 1.96
BETTER = 0.02  # a point this far above the optimum is a better one, and no effect of the solver's noise
FAR = math.log(1e6)  # in u; an end that would lie further off than this counts as none

_MOST_POINTS = 60  # of one side; a profile that is close to a parabola needs one or two
_MOST_STEPS = 40  # of the optimiser, for one point
_NEAR_END = 0.06  # a drop this close to DROP leaves a last Newton step that need not be checked
_FIRST_STRIDE = 2.0  # the longest first move in u. It doubles with each point that is still inside the interval.
# Penalty weights, times the square of the length of a move. They make the penalty much stiffer than the profile.
_WEIGHT, _CURVE_WEIGHT = 40, 100
_STUCK = 0.05  # a move that covers less than this share of its distance has met a bound, or a failure of the model
_STIFFENING, _MOST_STUCK = 30, 2  # such a move is repeated with so many times the weight, at most so often
_JUMP_WIDTH = 1e-3  # a bracket that is narrower than this share of the way so far holds a jump of the profile
_LEAST_LEVERAGE = 0.3  # d(end) / d(bound) from which a bound is said to set an end
_BRANCH_SLACK = 0.1  # by which the change of the drop between two points may differ from what their slopes allow
_LEAP, _LEAP_DROP = 3, 0.5  # a parameter that moves so far while the drop grows so much has changed branch
_CURVE_POINTS, _CURVE_DROP = 12, 3 * DROP  # on each side of a curve that is drawn, and the drop at which it stops


class ProfilePoint(NamedTuple):
    """A point of the profile. `u` and the `slope` of the drop count outwards, so on the lower side u is negated."""

    u: float
    drop: float
    slope: float
    iterate: Iterate

    @property
    def root(self) -> float:
        """The signed root."""
        return math.sqrt(2 * max(self.drop, 0.0))

    def divided(self, factor: float) -> ProfilePoint:
        """The same point of the profile that is this one divided by a factor."""
        return self._replace(drop=self.drop / factor, slope=self.slope / factor)

    @property
    def distance_to_end(self) -> float:
        """The step in u to the end of the interval, by Newton's method on the signed root."""
        return (ROOT_AT_END - self.root) * max(self.root, 0.1) / self.slope if self.slope > 0 else math.inf


class End(NamedTuple):
    """One end of an interval, and what was met on the way there."""

    u: float | None  # None if the profile never drops far enough
    path: list[Iterate]  # at the points within the interval, outwards
    better: Point | None = None  # a point above the optimum, at which the profile was given up
    held_by: tuple[int, ...] = ()  # the parameters that rest on a bound which, if it were moved, would move this end
    last: ProfilePoint | None = None  # the point from which the end was reached smoothly, if it was


class ProfileSide:
    """The profile of one quantity in one `direction`, −1 or 1, from an `optimum`.

    Its drops and slopes are those of the objective divided by `inflation`: see `sandwich`.
    """

    def __init__(
        self, objective: Objective, quantity: Quantity, direction: int, optimum: Point, inflation: float = 1.0
    ) -> None:
        self.objective, self.quantity, self.direction, self.optimum = objective, quantity, direction, optimum
        self.inflation = inflation

    def outward_u(self, z: np.ndarray) -> float:
        """The quantity's u at z, with the sign that makes it rise along this side."""
        return self.direction * self.quantity.u_and_gradient(z)[0]

    def end(self, start: Iterate | ProfilePoint, horizon: float, ignore_better: bool = False) -> End:
        """The end of the interval, by Newton's method on the signed root within a bracket.

        A point inside the interval proves that it reaches so far. One outside may only have missed the best values
        for the other parameters, so it counts once the profile runs smoothly up to it. Past the outward u `horizon`,
        a flat profile is taken to stay flat. A point above the optimum ends the search, unless `ignore_better` is set.
        The start may be a point of this profile that is known already.
        """
        if isinstance(start, ProfilePoint):
            inside, first = start, self.outward_u(self.optimum.z)
            distance, slope = min(start.distance_to_end, _FIRST_STRIDE), start.slope
        else:
            inside, error = self._first_point(start)
            first, distance, slope = inside.u, ROOT_AT_END * error, ROOT_AT_END / error
        path: list[Iterate] = []
        origin, outside, stride, growth, stuck = inside, None, _FIRST_STRIDE, 2.0, 0
        for _ in range(_MOST_POINTS):
            length = max(abs(distance), min(1 / slope, 1.0) if slope > 0 else 0.0)
            found = self._next_point(origin, distance, slope, _WEIGHT * _STIFFENING**stuck / length**2)
            point = found.iterate.point
            if point.value > self.optimum.value + BETTER and not ignore_better:
                return End(None, path, point)
            if found.u - first > FAR / 2 and self.objective.scale.confines(point.z, point.gradient):
                return End(None, path)
            miss = abs(found.drop - DROP)
            if miss < _NEAR_END and _on_one_branch(inside, found) and found.slope * (found.u - first) > 2 * miss:
                end = self.direction * (found.u + found.distance_to_end)
                return End(end, [*path, found.iterate], held_by=self._held_by(found), last=found)

            # The new point moves one side of the bracket.
            if found.drop <= DROP:
                stuck = stuck + 1 if found.u - inside.u < _STUCK * distance else 0
                if found.u > inside.u or origin is inside:
                    inside = found
                path.append(found.iterate)
                flat = inside.u > horizon and inside.drop + FAR * inside.slope < DROP
                if flat or stuck > _MOST_STUCK or inside.u > horizon + 2 * FAR:
                    return End(None, path)
                stride, growth = min(growth * stride, LONGEST_STEP), 2.0
            elif found.u - inside.u < _JUMP_WIDTH * (inside.u - first) + 1e-9:
                return End(self.direction * max(found.u, inside.u), path)
            else:
                outside, stride, growth = found, max(found.u - inside.u, 0.1 * distance) / 2, 1.0

            if outside and outside.u > inside.u and _on_one_branch(inside, outside):
                origin, distance = _move_within(inside, outside)
            else:
                origin, outside = inside, None
                distance = min(inside.distance_to_end, stride, max(horizon - inside.u, 1.0) + 0.5)
            slope = max(origin.slope, 0.0)
        return End(self.direction * outside.u if outside else None, path)

    def curve(self, start: Iterate, span: float) -> list[ProfilePoint]:
        """Evenly spaced points over a `span` of u, for drawing. They stop early where the drop is large."""
        points, spacing = [self._first_point(start)[0]], span / _CURVE_POINTS
        while len(points) <= _CURVE_POINTS and points[-1].drop < _CURVE_DROP:
            last = points[-1]
            found = self._next_point(last, spacing, max(last.slope, 0.0), _CURVE_WEIGHT / spacing**2)
            if found.u - last.u < 0.01 * spacing:  # it can go no further
                break
            points.append(found)
        return points[1:]

    def _first_point(self, start: Iterate) -> tuple[ProfilePoint, float]:
        """The start as a point of the profile, and the standard error of u by the curvature there, at most 1."""
        point = start.point
        u, gradient = self.quantity.u_and_gradient(point.z)
        variance = self.inflation * float(gradient @ np.linalg.solve(_invertible(point.information), gradient))
        drop = (self.optimum.value - point.value) / self.inflation
        return ProfilePoint(self.direction * u, drop, 0.0, start), min(math.sqrt(variance), 1.0) or 1.0

    def _next_point(self, origin: ProfilePoint, distance: float, slope: float, weight: float) -> ProfilePoint:
        """The point at about `distance` from the origin, where the profile is expected to have this slope."""
        target, u_and_gradient = self.direction * (origin.u + distance + slope / weight), self.quantity.u_and_gradient
        weight *= self.inflation

        def penalty(point: Point) -> Point:
            u, gradient = u_and_gradient(point.z)
            if not math.isfinite(u):
                return point._replace(value=-math.inf)
            multiplier = weight * (target - u)
            value = point.value - 0.5 * multiplier * (target - u)
            curvature = point.information + weight * gradient * gradient[:, None]
            return Point(point.z, value, point.gradient + multiplier * gradient, curvature)

        start = origin.iterate.restarted(min(max(1.0, 2 * abs(distance)), LONGEST_STEP))
        found = maximise(self.objective, start, COARSE, _MOST_STEPS, penalty)
        u, gradient = u_and_gradient(found.point.z)
        value = found.point.value
        if found.converged:  # the last step is taken on the quadratic model, which saves an evaluation
            ahead = u + float(gradient @ found.step)
            value += found.gain + 0.5 * weight * ((target - ahead) ** 2 - (target - u) ** 2)
            u = ahead
        drop, slope = self.optimum.value - value, self.direction * weight * (target - u)
        return ProfilePoint(self.direction * u, drop / self.inflation, slope / self.inflation, found)

    def _held_by(self, end: ProfilePoint) -> tuple[int, ...]:
        """The parameters whose bounds set this end.

        d(end) / d(bound) is the objective's gradient at the bound, less that at the optimum, over the profile's slope.
        """
        point = end.iterate.point
        on_bound = self.objective.scale.on_bound(point.z)
        if not on_bound.any():
            return ()
        leverage = (point.gradient - self.optimum.gradient) / (end.slope * self.inflation)
        leverage += self.direction * self.quantity.u_and_gradient(point.z)[1]
        return tuple(np.flatnonzero(on_bound & (np.abs(leverage) > _LEAST_LEVERAGE)).tolist())


def _invertible(information: np.ndarray) -> np.ndarray:
    """The information with a little added to its diagonal, so that flat directions and rounding do no harm."""
    return information + (1e-3 + 1e-13 * information.trace()) * np.eye(len(information))


def _move_within(inside: ProfilePoint, outside: ProfilePoint) -> tuple[ProfilePoint, float]:
    """The origin and distance of the next move within a bracket: a Newton step if it stays inside, else bisection."""
    nearer = min(inside, outside, key=lambda point: abs(point.root - ROOT_AT_END))
    if inside.u < nearer.u + nearer.distance_to_end < outside.u:
        return nearer, nearer.distance_to_end
    return inside, (outside.u - inside.u) / 2


def _on_one_branch(inside: ProfilePoint, outside: ProfilePoint) -> bool:
    """Whether one branch of the profile may run through both: their slopes explain the drop, and no parameter leapt."""
    width, rise = outside.u - inside.u, outside.drop - inside.drop
    least, most = sorted([inside.slope * width, outside.slope * width])
    leapt = rise > _LEAP_DROP and np.abs(outside.iterate.point.z - inside.iterate.point.z).max() > _LEAP
    return least - _BRANCH_SLACK < rise < most + _BRANCH_SLACK and not leapt
