"""Scores the cells of one condition by the FSP, and tightens its plan until their log-likelihood is accurate.

The log-likelihood has an *integration error*, from the steps in time, and a *truncation error*: a cell's probability
may lack as much as has leaked from the projection by its time. A rare cell makes both larger. The *exposure* of a time
is the truncation error that a unit of leak by then causes. Each error has an *allowance*.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np

from genelang.backends.base import LOG_LIKELIHOOD_ERROR, Accuracy, OutOfReach
from genelang.backends.fsp import plan as plans
from genelang.backends.fsp.equation import equation_of
from genelang.backends.fsp.plan import Plan, Tolerances
from genelang.backends.fsp.projection import MOST_STATES
from genelang.backends.fsp.quick import has_quick_function, quick_function
from genelang.backends.fsp.solver import Solver
from genelang.backends.fsp.trajectory import TOLERANCE_POWER, UNDERESTIMATE, trajectory_of
from genelang.backends.quick import QuickFunction
from genelang.backends.snapshots.condition import Condition, Sums
from genelang.backends.snapshots.solver import Score
from genelang.diagnostics import AccuracyError, Diagnostic
from genelang.model.expression import Name
from genelang.observation.measurement import Measurement
from genelang.observation.scores import EXPOSURE, LEAST_UNRESOLVED, LOG_CEILING, LOG_SCALE, PROBABILITY
from genelang.observation.states import StateDistribution

# How a table's allowance is divided. The integration error is an estimate, and so gets a margin.
_INTEGRATION_ERROR, _TRUNCATION_ERROR = 0.9 * LOG_LIKELIHOOD_ERROR / UNDERESTIMATE, 0.1 * LOG_LIKELIHOOD_ERROR
# The first solve takes these, which are enough for some thousand cells near their optimum.
_LOOSEST = Tolerances(bulk=2e-6, tail=2e-2, limits=np.array([[1e-7, 1e-8]]))
_LOOSEST_FLOOR, _LOOSEST_LEAK = _LOOSEST.limits[0].tolist()
_ROUGH = Tolerances(bulk=3e-5, tail=0.3, limits=np.array([[1e-10, 1e-8]]), corrected=False)
_ROUGH_FLOOR = 1e-12  # added to each probability of a rough solve over time, whose tails are not resolved
_TIGHTEST = 1e-14  # the bulk tolerance below which rounding spoils the estimate of the error
_VERIFYING = 30.0  # times tighter than the usual steps
_AIM = 0.4  # the share of an allowance that new tolerances aim at
_LEAST_PROBABILITY = 1e-270  # that doubles hold to full precision through a solve
_LOG_LEAST, _LOWEST_FLOOR = math.log(_LEAST_PROBABILITY), 0.01 * _LEAST_PROBABILITY
_MOST_ATTEMPTS = 60  # solves for one log-likelihood; most need one
_TUNING_SOLVES = 4  # after which the box of a steady state no longer changes much
_AMPLE = 0.01  # where the truncation is below this share of its allowance, the limits on the leak are loosened again
# The factors by which an axis grows where only logarithms show its leak, and where a cell lies beyond its end.
_WIDEN_FOR_LEAK, _WIDEN_FOR_CELL = 1.3, 1.5
_LOG_NO_LEAK = -1e6  # the logarithm of a leak so small that no widening would give a cell a probability
# A floor is put at this share of the rarest cell's probability, and raised again once it is below this one.
_FLOOR_SHARE, _NEEDLESS_FLOOR = 0.1, 1e-4
# An unresolved tail may be far too heavy or too light, so one solve lowers a floor at most to this power of itself,
# and to this one where the cell's probability came out negative.
_STEEPEST_DROP, _BLIND_DROP = 2.5, 1.5
_MOST_TIGHTENING = 100.0  # of the steps' tolerance, after one solve
# Tolerances stay on a ladder with so many rungs in a doubling, so that nearby points take the very same steps.
_TOLERANCE_RUNGS = 4


class ProjectionScorer:
    """The FSP as a `snapshots.solver.ConditionSolver`."""

    def __init__(self, condition: Condition) -> None:
        self.condition, measurement = condition, condition.measurement
        equation, least = equation_of(measurement.network), {}
        # A species that is counted exactly needs a box that holds its largest count.
        for channel in measurement.channels:
            feature = None if channel.plain is None else measurement.features[channel.plain]
            if isinstance(feature, Name) and channel.name in condition.table.observed:
                counts = np.nan_to_num(condition.table.observed[channel.name][condition.members])
                least[feature.name] = counts.max()
                if least[feature.name] * len(equation.genes) >= MOST_STATES:
                    cause = f"the count {counts.max():,.0f} is too large for any projection"
                    help = "correct it, or use the LNA: `using lna`"
                    raise OutOfReach(condition.about(condition.members[counts.argmax()], cause, help))
        self._solver = Solver(trajectory_of(equation, condition.values, condition.times), measurement, least)
        self._first_plan, self._stationary = self._solver.first_plan(_LOOSEST), self._solver.trajectory.stationary

    def score(self, x: np.ndarray, derivatives: bool, accuracy: Accuracy, plan: object) -> Score:
        """The log-likelihood at the vector x. To verify it, it is computed again with tighter steps."""
        own = plan if isinstance(plan, Plan) else self._first_plan
        if self._stationary:
            return self._score_steady(x, derivatives, accuracy is Accuracy.ROUGH, own)[0]
        if accuracy is Accuracy.ROUGH:
            sums, _, own = self._attempt(x, own, _ROUGH, derivatives, rough=True)
            return Score(sums, 0.0, own)
        if accuracy is Accuracy.USUAL:
            return self._score_over_time(x, derivatives, own)[0]
        usual = self._score_over_time(x, False, own)[0]
        own = cast(Plan, usual.plan)
        tighter = own._replace(tolerances=own.tolerances.tighter(_VERIFYING))
        tight = self._score_over_time(x, derivatives, tighter, _VERIFYING)[0]
        measured = abs(tight.sums.log_likelihood - usual.sums.log_likelihood)
        return Score(tight.sums, tight.error + max(0.0, measured - tight.sums.error), own)

    def quick_function(self, x: np.ndarray) -> QuickFunction | None:
        """See `backends.quick`."""
        if not has_quick_function(self.condition, self._solver):
            return None
        plan = self._first_plan
        for _ in range(_TUNING_SOLVES):
            plan = cast(Plan, self.score(x, False, Accuracy.USUAL, plan).plan)
        truncation = _TRUNCATION_ERROR * self.condition.share
        return quick_function(self.condition, self._solver, x, plan, truncation, _LEAST_PROBABILITY)

    def distributions(
        self, x: np.ndarray, wanted: Iterable[tuple[str, ...]]
    ) -> Iterator[tuple[Measurement, StateDistribution]]:
        """One solve has all observations together, and so serves every set that is `wanted`."""
        states = None
        for _ in wanted:
            if states is None and self._stationary:
                states = self._score_steady(x, False, False, self._first_plan)[1].unscaled()
            states = states or self._score_over_time(x, False, self._first_plan)[1]
            yield self.condition.measurement, states

    def cropped_joint(self, x: np.ndarray, pair: tuple[str, str], time: int, lengths: tuple[int, int]) -> None:
        """A projection must hold the whole distribution anyway."""

    def _attempt(
        self, x: np.ndarray, plan: Plan, tolerances: Tolerances, derivatives: bool, rough: bool = False
    ) -> tuple[Sums, StateDistribution, Plan]:
        """One solve: the sums over the cells, the distribution of states, and the next plan."""
        condition, tables, states = self.condition, [], None
        for stratum in condition.strata:
            parameters = stratum.parameters(x)
            if states is None:
                states, plan = self._solver.solve(parameters, plan, tolerances, derivatives, rough)
            tables.append(stratum.rows.reader.table(states, parameters))
            if condition.measurement.conditional and not rough:
                stratum.rows.require_enough_recorded(tables[-1])
        assert states is not None
        floor = 0.0 if tolerances.corrected else _ROUGH_FLOOR
        return condition.add_up(tables, derivatives, floor, states.lost_log_scale), states, plan

    def _score_steady(
        self, x: np.ndarray, derivatives: bool, rough: bool, plan: Plan
    ) -> tuple[Score, StateDistribution]:
        """Solves a stationary model until its score is accurate.

        It has no integration error, so only the box is adapted. Where a cell is too rare for doubles, it goes over to
        logarithms.
        """
        allowance, widened = _TRUNCATION_ERROR * self.condition.share, False
        for _ in range(_MOST_ATTEMPTS):
            sums, states, plan = self._attempt(x, plan, plan.tolerances, derivatives, rough)
            if not sums.least > _LOG_LEAST and not plan.logarithmic:
                plan = plans.in_logarithms(plan)
            elif sums.least == -math.inf:
                plan, widened = self._widened_for_impossible(sums, states, plan, widened), True
            elif (truncation := _truncation(sums, states)) <= allowance:
                if plan.logarithmic:
                    # The exposure is then on the scale of the lost probability, and says nothing of its limit.
                    plan = self._first_plan if sums.least > _LOG_LEAST else plan
                elif truncation < _AMPLE * allowance and plan.tolerances.limits[0, 1] < _LOOSEST_LEAK:
                    plan = plan._replace(tolerances=self._with_leaks_for(sums, plan.tolerances))
                return Score(sums, truncation, plan), states
            elif plan.logarithmic:
                plan = plans.widened(plan, np.flatnonzero(plans.leaking_axes(states.lost[0])), _WIDEN_FOR_LEAK)
            else:
                plan = plan._replace(tolerances=self._with_leaks_for(sums, plan.tolerances))
        raise self._inaccurate()

    def _score_over_time(
        self, x: np.ndarray, derivatives: bool, plan: Plan, tighter: float = 1.0
    ) -> tuple[Score, StateDistribution]:
        """Solves in time until the score is accurate, adapting the limits on the leak, the floors and the steps.

        The plan's steps are `tighter` by this factor than usual, and may become as much tighter than the usual limit.
        """
        share, widened = self.condition.share, False
        for _ in range(_MOST_ATTEMPTS):
            sums, states, plan = self._attempt(x, plan, tolerances := plan.tolerances, derivatives)
            scored = sums.least > _LOG_LEAST
            if not scored and (tolerances.limits[0, 0] < _LEAST_PROBABILITY or self._has_vanished(sums)):
                plan, widened = self._widened_for_impossible(sums, states, plan, widened), True
                continue
            truncation = _truncation(sums, states)
            excess = truncation / (_TRUNCATION_ERROR * share)
            if scored and (not excess <= 1 or (excess < _AMPLE and tolerances.limits[0, 1] < _LOOSEST_LEAK)):
                tolerances = self._with_leaks_for(sums, tolerances)
            tolerances, resolved = _with_steps_for(sums, tolerances, sums.error / (_INTEGRATION_ERROR * share))
            if tolerances is not plan.tolerances:
                plan = plan._replace(tolerances=tolerances)
            if excess <= 1 and resolved:
                return Score(sums, sums.error + truncation, plan), states
            if tolerances.bulk < _TIGHTEST / tighter:
                break
        raise self._inaccurate()

    def _with_leaks_for(self, sums: Sums, tolerances: Tolerances) -> Tolerances:
        """The tolerances with the limits on the leak that these cells need at each time."""
        exposure = sums.summary[EXPOSURE]
        # The most exposed time gets the largest part of the allowance.
        parts = 1 / len(exposure) + np.sqrt(exposure) / np.sqrt(exposure).sum()
        leaks = _AIM * _TRUNCATION_ERROR * self.condition.share * parts / exposure
        return tolerances.with_limits(tolerances.limits[:, 0], leaks.clip(1e-300, _LOOSEST_LEAK))

    def _has_vanished(self, sums: Sums) -> bool:
        """Whether a cell's probability is zero, and not merely an unresolved tail with the wrong sign."""
        return any((np.abs(table[:, PROBABILITY]) < 1e-300).any() for table in sums.tables)

    def _widened_for_impossible(self, sums: Sums, states: StateDistribution, plan: Plan, again: bool) -> Plan:
        """A wider plan, where a cell without probability may only lie outside the projection. Otherwise it raises.

        If it was widened before (`again`), an exact reading that the projection already reaches is no reason for more.
        """
        condition, measurement = self.condition, self.condition.measurement
        lowest = -math.inf if plan.logarithmic else _LOG_LEAST
        failing = np.concatenate([
            stratum.cells[~(_log_state_probability(table)[stratum.row_of_cell] > lowest)]
            for stratum, table in zip(condition.strata, sums.tables, strict=True)
        ])  # fmt: skip
        readings, highest = condition.readings(failing[0]), states.classes.features().max(axis=0)
        channels = [channel for channel in measurement.channels if channel.name in readings]
        beyond = [c for c in channels if c.plain is None or readings[c.name] > highest[c.plain] or not again]
        species = measurement.model.reads(*(part for channel in beyond for part in channel.observation.expressions))
        lost = states.lost[condition.time_index(failing[0])]
        axes = [
            axis for axis, name in enumerate(self._solver.trajectory.equation.axes) if name in species and lost[axis]
        ]
        if axes and lost.sum() > _LEAST_PROBABILITY and states.lost_log_scale > _LOG_NO_LEAK:
            return plans.widened(plan, axes, _WIDEN_FOR_CELL)
        if plan.logarithmic:
            raise condition.impossible(failing)
        cause = f"the model cannot produce {condition.describe(failing)}: its probability is zero, or below "
        cause += f"{_LEAST_PROBABILITY:g}, which is the least that the FSP can follow in time"
        raise OutOfReach(condition.about(failing[0], cause, condition.help_if_impossible(failing[0])))

    def _inaccurate(self) -> AccuracyError:
        """The error for attempts that have run out."""
        table = self.condition.table
        cause = f"the log-likelihood of {table.name} could not be computed to within {LOG_LIKELIHOOD_ERROR}"
        return AccuracyError(Diagnostic(cause, table.block.span, "start from values that are nearer to the data"))


def _log_state_probability(table: np.ndarray) -> np.ndarray:
    """For each row of a row table, about the logarithm of the probability of the states behind it."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(table[:, PROBABILITY]) + table[:, LOG_SCALE] - table[:, LOG_CEILING]


def _truncation(sums: Sums, states: StateDistribution) -> float:
    """The most by which the lost probability can change the log-likelihood."""
    total = 0.0
    for time, lost in enumerate(states.lost.tolist()):
        # The exposure may be infinite.
        total += sums.summary.item(EXPOSURE, time) * sum(lost) if any(lost) else 0.0
    return total


def _with_steps_for(sums: Sums, tolerances: Tolerances, excess: float) -> tuple[Tolerances, bool]:
    """The floors and the steps' tolerances that the last solve calls for, and whether it was accurate.

    `excess` is its integration error over its allowance.
    """
    floors, leaks = tolerances.limits.T
    rarest = sums.summary[LEAST_UNRESOLVED]
    if (unresolved := rarest < floors).any():
        lower = np.where(rarest > 0, np.maximum(_FLOOR_SHARE * rarest, floors**_STEEPEST_DROP), floors**_BLIND_DROP)
        return tolerances.with_limits(np.where(unresolved, lower, floors).clip(_LOWEST_FLOOR), leaks), False
    least = math.exp(min(sums.least, 0.0))
    if floors[0] < min(_LOOSEST_FLOOR, _NEEDLESS_FLOOR * least):
        tolerances = tolerances.with_limits(floors.clip(min(_LOOSEST_FLOOR, _FLOOR_SHARE * least)), leaks)
    if _AIM / 2 <= excess <= 1 or (excess < 1 and tolerances.bulk >= _LOOSEST.bulk):
        return tolerances, True
    wanted = math.inf if math.isnan(excess) else max(excess, 1e-9) ** TOLERANCE_POWER / _AIM
    rungs = math.ceil(_TOLERANCE_RUNGS * math.log2(min(wanted, _MOST_TIGHTENING)))
    return tolerances.tighter(max(2 ** (rungs / _TOLERANCE_RUNGS), tolerances.bulk / _LOOSEST.bulk)), excess <= 1
