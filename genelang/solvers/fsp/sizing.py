"""The projection grows where probability leaks, and shrinks again where it has room to spare."""

from __future__ import annotations

import copy
import threading
from bisect import bisect_left
from collections import OrderedDict
from typing import NamedTuple

import numpy as np

from genelang.diagnostics import GenelangError
from genelang.solvers.fsp.classes import Classes
from genelang.solvers.fsp.course import Course, Demand, Run
from genelang.solvers.fsp.faults import Leaks, never_steady, too_large
from genelang.solvers.fsp.measurement import Measurement
from genelang.solvers.fsp.origin import Origin
from genelang.solvers.fsp.pilot import UNBOUNDED, mean_peaks
from genelang.solvers.fsp.projection import Projection, TooLarge
from genelang.solvers.fsp.workspace import Workspace, workspace

# Bounds come from this ladder, so that solves share their projections.
_LADDER = sorted({round(4 * 1.1**i) for i in range(330)})
_PILOT_FROM = 30_000  # states, beyond which a look at the mean path is cheap against more growth
_KEPT_STATES, _KEPT_PROJECTIONS = 150_000, 64
_ROUGH_STATES = 20_000
_LOCK = threading.Lock()


class Outcome(NamedTuple):
    """found[time] is the probability of each class, its error, and each axis's leak; wide is [time, class, …]."""

    classes: Classes
    found: np.ndarray
    wide: np.ndarray
    unit: np.ndarray  # what each column of `wide` is to be divided by; empty without derivatives
    leaks: np.ndarray  # [time, axis]


def _rung(bound: float, above: int = 0) -> int:
    return _LADDER[min(bisect_left(_LADDER, bound) + above, len(_LADDER) - 1)]


class Solver:
    """Solves one course again and again, and remembers the bounds that served. One thread uses it at a time."""

    def __init__(self, course: Course, measurement: Measurement, least: dict[str, float] | None = None) -> None:
        """`least` has the counts that the projection must hold whatever their probability."""
        network = course.network
        self.course, self.measurement = course, measurement
        self.least = [(least or {}).get(name, 0) for name in network.axes]
        usual = 16 if len(network.axes) < 3 else 6
        self.bounds = tuple(
            network.copies.get(name, 0) or _rung(usual + n * (1.6 if network.stationary else 1.1))
            for name, n in zip(network.axes, self.least, strict=True)
        )
        self._served = 0  # the states of the last projection that served
        self._calm, self._patience, self._shrunk = 0, 0, False  # solves since a look at shrinking, and until one
        self._last: tuple[object, Projection, Projection] | None = None

    def copy(self) -> Solver:
        return copy.copy(self)

    def solve(self, parameters: np.ndarray, demand: Demand, derivatives: bool = False, rough: bool = False) -> Outcome:
        """With `rough`, the projection grows only so far, and what leaks beyond that is lost."""
        origin, network = self.course.origin(parameters), self.course.network
        # A mode can hide behind a deep valley, where feedback holds it.
        hidden = (
            1.0
            if rough or not network.feedback or not network.model.start.steady
            else 1e-40
            if len(network.axes) == 1
            else 1e-13
        )
        steady_leak, climbs = min(demand.limits[0, 1], hidden), [0] * len(self.bounds)
        run, bounds, piloted = Run(parameters, origin, demand, steady_leak), self.bounds, rough
        while True:
            try:
                bounds = self._holding(origin, bounds)
                projection, stem = self._projections(origin, bounds)
                classes = self.measurement.classes(projection)
                space = workspace(projection, classes, classes.label, classes.count, derivatives)
                trunk = space if stem is projection else workspace(stem, None, classes.label[:0], 0, derivatives)
                found, wide = self.course.solve(run, space, trunk)
                break
            except TooLarge:
                raise too_large(network, bounds) from None
            except Leaks as lost:
                fastest = 8 if len(bounds) == 1 else 3
                growing = np.flatnonzero(~(lost.leak < 0.1 * lost.leak.max())).tolist()
                climbs = [min(climb + 2, fastest) if axis in growing else climb for axis, climb in enumerate(climbs)]
                wider = tuple(
                    _rung(bound, climbs[axis]) if axis in growing else bound for axis, bound in enumerate(bounds)
                )
                # What was just given up may be needed again, so the next look at shrinking waits longer.
                self._patience = min(2 * self._patience + 3, 31) if self._shrunk else 0
                if rough and self._is_costly(projection, wider):
                    if lost.steady and (run.steady_leak > 1e-3 or self.course.stationary):
                        raise too_large(network, wider) from None
                    run = run._replace(demand=demand._replace(limits=demand.limits * [1, np.inf]), steady_leak=1e-2)
                    continue
                if not piloted and projection.states > _PILOT_FROM:
                    wider, piloted = self._piloted(origin, parameters, wider, lost.steady), True
                bounds = wider
        self.bounds, self._served = (
            bounds,
            max(self._served, projection.states) if run.demand is demand else self._served,
        )
        leaks = found[:, 2 * classes.count :]
        self._calm, self._shrunk = self._calm + 1, False
        if self._calm > self._patience:
            self._shrink(space, trunk, leaks, np.minimum(demand.limits[:, 1], hidden))
        return Outcome(classes, found, wide, space.unit.copy(), leaks)

    def widen(self, names: set[str]) -> bool:
        """Doubles the least bounds of those of these species that reach their bounds, if there are any."""
        assert self._last is not None
        open_axes = set(self._last[1].exit[:, 2].tolist())
        axes = [axis for axis, name in enumerate(self.course.network.axes) if name in names and axis in open_axes]
        self.least = [_rung(1.5 * self.bounds[axis]) if axis in axes else n for axis, n in enumerate(self.least)]
        return bool(axes)

    def _holding(self, origin: Origin, bounds: tuple[int, ...]) -> tuple[int, ...]:
        if self._last is not None and self._last[0] == (origin.key, bounds, self.least):
            return bounds
        needs = zip(bounds, origin.key[0], self.least, strict=True)
        return tuple(bound if bound >= max(start, n) else _rung(max(start, n), 1) for bound, start, n in needs)

    def _projections(self, origin: Origin, bounds: tuple[int, ...]) -> tuple[Projection, Projection]:
        """The whole one, and the one with no room for nascent RNA."""
        if self._last is None or self._last[0] != (origin.key, bounds, self.least):
            network = self.course.network
            bare = tuple(
                0 if name in network.timing.counters else n for name, n in zip(network.axes, bounds, strict=True)
            )
            whole = _shared(origin, bounds)
            self._last = (origin.key, bounds, self.least), whole, whole if bare == bounds else _shared(origin, bare)
        return self._last[1:]

    def _is_costly(self, projection: Projection, wider: tuple[int, ...]) -> bool:
        growth = (np.array(wider) + 1) / (projection.bounds + 1)
        beyond_data = any(
            grows > 1 and 0 < n < (bound - 40) / 2.5 for grows, n, bound in zip(growth, self.least, wider, strict=True)
        )
        work = projection.states * growth.prod() * max(1, len(projection.variant_counts) / projection.block / 10)
        return (beyond_data and not self.course.stationary) or work > max(_ROUGH_STATES, 3 * self._served)

    def _piloted(
        self, origin: Origin, parameters: np.ndarray, bounds: tuple[int, ...], steady: bool
    ) -> tuple[int, ...]:
        network = self.course.network
        peaks = mean_peaks(origin, self.course.values_at(parameters), float(self.course.times[-1]), steady)
        if peaks.max() >= UNBOUNDED:
            error: GenelangError = (
                never_steady(network, network.axes[peaks.argmax()]) if steady else too_large(network, peaks)
            )
            raise error
        return tuple(bound if bound >= peak else _rung(peak) for bound, peak in zip(bounds, peaks, strict=True))

    def _shrink(self, space: Workspace, trunk: Workspace, leaks: np.ndarray, allowed: np.ndarray) -> None:
        """The leak is taken to be in proportion to the most probability that a count has had."""
        used = (leaks / allowed[:, None]).max(axis=0) * len(self.bounds)
        smaller = list(self.bounds)
        for axis, bound in enumerate(self.bounds):
            if self.course.network.axes[axis] in self.course.network.copies:
                continue
            profile = np.zeros(bound + 1)
            for part in {space, trunk}:
                peaks = part.peak[: part.projection.states].reshape(-1, part.projection.block).sum(axis=1)
                profile = np.maximum(profile, np.bincount(part.projection.counts[:, axis], peaks, bound + 1))
            per_probability = (
                used[axis] / profile[-1] if used[axis] > 0 and profile[-1] > 0 else 1e3 * bound / allowed[0]
            )
            needed = np.flatnonzero(profile * per_probability > 0.1).max(initial=0) + 1
            smaller[axis] = min(bound, _rung(max(needed, self.least[axis])))
        self._calm, self._patience = (
            0,
            self._patience // 2 if tuple(smaller) != self.bounds else min(2 * self._patience + 1, 31),
        )
        self.bounds, self._shrunk = tuple(smaller), tuple(smaller) != self.bounds


def _shared(origin: Origin, bounds: tuple[int, ...]) -> Projection:
    network, key = origin.network, (origin.key, bounds)
    with _LOCK:
        kept: OrderedDict[object, Projection] = network.projections
        if key not in kept:
            kept[key] = Projection(network, bounds, origin.starts(bounds), origin.images())
        kept.move_to_end(key)
        while len(kept) > 1 and (len(kept) > _KEPT_PROJECTIONS or sum(p.states for p in kept.values()) > _KEPT_STATES):
            kept.popitem(last=False)
        return kept[key]
