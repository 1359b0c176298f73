"""The probabilities of cells that are points of the axes' lattice, each to the relative accuracy that it needs.

One contour serves most cells. It has no tilt, unless the distribution reaches far beyond them, when a slight negative
one damps what no cell needs. While the rest are too uncertain, the worst of them gets a contour that
is tilted towards it, which also serves its neighbours. The steps are then tightened until their error is small too.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genelang.backends.base import CannotResolve
from genelang.backends.pgf.composition import Diverges
from genelang.backends.pgf.contour import Contour
from genelang.backends.pgf.cost import prefers_series
from genelang.backends.pgf.function import HALVING_GAIN, GeneratingFunction
from genelang.backends.pgf.inversion import Inversion, Points
from genelang.backends.pgf.planning import FINEST, FIRST_ERROR, TILTED_ERROR, Inverter
from genelang.backends.pgf.series import Series
from genelang.backends.pgf.system import System
from genelang.backends.pgf.tolerances import (
    INVERSION_SHARE,
    ROUGH_ERROR,
    ROUGH_TOLERANCE,
    TIGHTEST,
    Unresolved,
    next_tolerance,
)
from genelang.observation.scores import DERIVATIVES, ERROR, LOG_SCALE, PROBABILITY

_RARE = 1e-7  # a q below which an error of the steps is better met by a tilt than by more steps
_RESOLVED = 3.0  # times its error, from which a probability is known to be more than zero
_COARSEST = 1e-7  # error that an inversion may aim at, however common the cells
_MARGIN = 0.5  # the share of what is due that a new contour aims at
_MOST_CONTOURS = 200
_PLANNED_GROWTH = 4.0  # of a planned contour's nodes; if it needs more, a pole has come near, and a new tilt is better
_LEAST_HIGHEST = 30  # a count below which the nodes are too few to be worth saving


class PointPlan(NamedTuple):
    """See `backends.base`. The first contour serves the common cells, and aims at `error`."""

    tolerance: float
    error: float = FIRST_ERROR
    contours: tuple[Contour, ...] = ()


class _Estimates:
    """A row table with the error of the steps, and each row's error from the inversion that gave it.

    A row's error counts against its probability plus its floor, if there are `log_floors`.
    """

    def __init__(
        self, table: np.ndarray, errors: np.ndarray, weights: np.ndarray, log_floors: np.ndarray | None
    ) -> None:
        self.table, self.inversion_errors, self._weights, self._log_floors = table, errors, weights, log_floors

    def sizes(self) -> np.ndarray:
        """What each row's error counts against, on the row's own scale."""
        q = self.table[:, PROBABILITY]
        return (
            q
            if self._log_floors is None
            else q.clip(0) + np.exp((self._log_floors - self.table[:, LOG_SCALE]).clip(max=700))
        )

    def doubts(self) -> np.ndarray:
        """What each row may add to the error of the log-likelihood that a better contour would take away."""
        size = self.sizes()
        # The steps are chosen for common cells, so in a rare one their halving may have gained nothing.
        error = self.inversion_errors + np.abs(self.table[:, ERROR]) * (HALVING_GAIN * (size < _RARE))
        return np.where(size > _RESOLVED * error, self._weights * error / np.maximum(size, error), np.inf)

    def improve(self, inversion: Inversion, points: Points, counts: np.ndarray, chosen: np.ndarray) -> None:
        """Takes over those of the chosen rows that this inversion gives with a smaller error."""
        table, log_scale = self.table, inversion.log_scale(counts[chosen])
        known = np.log(self.inversion_errors[chosen] + np.abs(table[chosen, ERROR])) + table[chosen, LOG_SCALE]
        errors = inversion.errors(points, chosen)
        hopeful = log_scale + np.log(errors) < known
        chosen, log_scale, known, errors = chosen[hopeful], log_scale[hopeful], known[hopeful], errors[hopeful]
        if len(chosen):
            found = _table(inversion.at(points, chosen), log_scale)
            better = np.log(errors + np.abs(found[:, ERROR])) + log_scale < known
            table[chosen[better]], self.inversion_errors[chosen[better]] = found[better], errors[better]


class PointSet:
    """The distinct cells of one time that have readings of the same axes: `counts` [point, axis] with `weights`."""

    def __init__(
        self, system: System, time: int, axes: tuple[int, ...], counts: np.ndarray, weights: np.ndarray
    ) -> None:
        self.time, self.axes, self.counts, self.weights = time, axes, counts, weights
        self._series = (
            Series(system, axes, counts) if prefers_series(system.network, axes, counts.max(axis=0).tolist()) else None
        )

        self._no_errors, self._highest = np.zeros(len(counts)), counts.max(axis=0).clip(_LEAST_HIGHEST)

    @cached_property
    def _points(self) -> Points:
        return Points(self.counts)

    def rough(self, function: GeneratingFunction, plan: PointPlan, derivatives: bool) -> tuple[np.ndarray, PointPlan]:
        """The row table from the coarse grid, and the first contour."""
        if self._series and (found := self._series.at(function, self.time, ROUGH_TOLERANCE, derivatives, False)):
            return _table(*found), plan
        inverter = Inverter(function, self.time, ROUGH_TOLERANCE, derivatives, False)
        inversion, first = self._first(inverter, plan, max(plan.error, ROUGH_ERROR))
        return self._table(inversion), plan._replace(contours=(first, *plan.contours[1:]))

    def accurate(
        self, function: GeneratingFunction, plan: PointPlan, derivatives: bool, allowance: float, spare: float,
        log_floors: np.ndarray | None = None,
    ) -> tuple[np.ndarray, float, PointPlan]:  # fmt: skip
        """The row table, and its error in the log-likelihood.

        The plan aims at the allowance. A solve is not repeated if it is within that and what others have left `spare`.
        """
        while plan.tolerance > TIGHTEST:
            if self._series and (series := self._series.at(function, self.time, plan.tolerance, derivatives, True)):
                found = _Estimates(_table(*series), self._no_errors, self.weights, log_floors)
            else:
                inverter = Inverter(function, self.time, plan.tolerance, derivatives, True)
                found, plan = self._by_contours(inverter, plan, INVERSION_SHARE * allowance, spare / 2, log_floors)
            # A size below its own error stands for a large relative error, whatever its sign.
            weights = self.weights / np.maximum(found.sizes(), 1e-3 * found.inversion_errors)
            errors, inverting = weights * found.table[:, ERROR], float(weights @ found.inversion_errors)
            bias = float(errors.sum())
            stepping = abs(bias) + math.sqrt(errors @ errors)
            if inverting > allowance + spare and not stepping > _RESOLVED * inverting:
                break
            excess = stepping / ((1 - INVERSION_SHARE) * allowance)
            if stepping + inverting <= allowance + spare:
                found.table[:, ERROR] += math.copysign(1.0, bias) * found.inversion_errors
                tolerance = next_tolerance(plan.tolerance, excess)
                return (
                    found.table,
                    stepping + inverting,
                    plan if tolerance == plan.tolerance else plan._replace(tolerance=tolerance),
                )
            plan = plan._replace(tolerance=next_tolerance(plan.tolerance, max(excess, 2.0)))
        raise Unresolved(int((np.abs(errors) + weights * found.inversion_errors).argmax()))

    def _first(self, inverter: Inverter, plan: PointPlan, error: float) -> tuple[Inversion, Contour]:
        """The inversion for the common cells, and the contour to try next time."""
        first = plan.contours[0] if plan.contours else inverter.plain(self.axes, self.counts.mean(axis=0), error)
        return inverter.invert(first, error, self._highest)

    def _table(self, inversion: Inversion) -> np.ndarray:
        return _table(
            inversion.at(self._points), inversion.log_scale(self.counts) if any(inversion.contour.tilt) else 0.0
        )

    def _by_contours(
        self, inverter: Inverter, plan: PointPlan, due: float, spare: float, log_floors: np.ndarray | None
    ) -> tuple[_Estimates, PointPlan]:
        """With no more error from the inversions than is due and spare."""
        if log_floors is not None and not plan.contours:
            plan = plan._replace(
                error=max(_error_for(due / (self.weights @ np.exp(-log_floors.clip(-700)))), FIRST_ERROR)
            )
        while True:
            inversion, first = self._first(inverter, plan, aim := plan.error)
            found = _Estimates(self._table(inversion), inversion.errors(self._points), self.weights, log_floors)
            tolerable = inversion.error * due / (self.weights @ (found.inversion_errors / found.sizes().clip(1e-30)))
            # Where rare cells need tilts anyway, more nodes would be wasted.
            plan = plan._replace(
                error=_error_for(tolerable) if tolerable > FINEST else FIRST_ERROR, contours=(first, *plan.contours[1:])
            )
            if found.doubts().sum() <= due + spare:
                return found, plan._replace(contours=(first,))
            if plan.error >= min(aim, inversion.error):
                tilted = self._tilt(inverter, found, list(plan.contours[1:]), due + spare)
                return found, plan._replace(contours=(first, *tilted))

    def _tilt(self, inverter: Inverter, found: _Estimates, planned: list[Contour], due: float) -> list[Contour]:
        """Improves the rare rows, first by the planned contours and then by new ones. Gives those that helped.

        A row gets two tries: a tilt that should just do, and then the best that there is.
        """
        used, tries, doubts = list[Contour](), np.zeros(len(self.counts), int), found.doubts()
        while doubts.sum() > due and (hopeful := np.where(tries < 2, doubts, 0.0)).sum() > due / 4:
            # Of the rows that are not resolved at all, the farthest may serve the others.
            worst, error = int(np.where(hopeful == hopeful.max(), self.counts.sum(axis=1), -1).argmax()), TILTED_ERROR
            if tries.sum() > _MOST_CONTOURS or (doubts[tries >= 2] == np.inf).any():
                break
            try:
                if planned:
                    contour, growth = planned.pop(0), _PLANNED_GROWTH
                else:
                    tries[worst] += 1
                    error, first = (TILTED_ERROR, True) if tries[worst] == 1 else (FINEST, False)
                    gain = self._gain_for(found, worst, due) if first and doubts[worst] < np.inf else math.inf
                    contour = inverter.tilted(self.axes, self.counts[worst], gain, not first)
                    growth = math.inf
                inversion, contour = inverter.invert(contour, error, growth=growth)
            except (Diverges, CannotResolve):
                continue
            found.improve(inversion, self._points, self.counts, np.flatnonzero(doubts > due / (4 * len(doubts))))
            before, doubts = doubts, found.doubts()
            used += [contour] * bool(doubts.clip(max=1).sum() < before.clip(max=1).sum() - due / 4)
        return used

    def _gain_for(self, found: _Estimates, row: int, due: float) -> float:
        """The logarithm of the factor by which a tilt must raise the probability of a row that is roughly known."""
        needed = self.weights[row] * TILTED_ERROR / due
        return float(math.log(needed / found.sizes()[row]) - found.table[row, LOG_SCALE])


def _error_for(tolerable: float) -> float:
    """What an inversion should aim at, as a power of ten, where it would just do with this error."""
    return 10.0 ** math.floor(math.log10(min(max(_MARGIN * tolerable, 1.01 * FINEST), _COARSEST)))


def _table(planes: np.ndarray, log_scale: np.ndarray | float) -> np.ndarray:
    """A row table from [point, (value, derivatives, error)]."""
    table = np.zeros((len(planes), DERIVATIVES + planes.shape[1] - 2))
    table[:, PROBABILITY], table[:, ERROR], table[:, LOG_SCALE] = planes[:, 0], planes[:, -1], log_scale
    table[:, DERIVATIVES:] = planes[:, 1:-1]
    return table
