"""The log-likelihood of a table of fixed cells, under any exact method."""

from __future__ import annotations

from copy import copy
from functools import cached_property

import numpy as np

from genelang.backends.base import Accuracy, Contributions, Evaluation
from genelang.backends.quick import QuickFunction, quick_sum
from genelang.backends.snapshots import predictions
from genelang.backends.snapshots.condition import Condition
from genelang.backends.snapshots.solver import SolverFactory
from genelang.data.cells import Cells
from genelang.data.parameter_space import ParameterSpace
from genelang.ir.network import Network
from genelang.observation.fitted import Joint, Marginal
from genelang.observation.measurement import Measurement


class SnapshotTerm:
    """A `RowTerm` with one solver for each condition. Its plan is the tuple of theirs."""

    smooth = unbiased = True

    def __init__(
        self,
        network: Network,
        measurement: Measurement,
        space: ParameterSpace,
        cells: Cells,
        share: float,
        solver: SolverFactory,
    ) -> None:
        self.cells, self._count = cells, float(cells.weight.sum())
        groups = cells.groups(network.model.conditions) if network.model.conditions else [({}, np.arange(len(cells)))]
        # Half of the allowance for error is shared out evenly, and half by the number of cells.
        shares = [share * (1 / len(groups) + cells.weight[rows].sum() / (self._count or 1.0)) / 2 for _, rows in groups]
        self._conditions = [
            Condition(network, measurement, space, cells, *group, own)
            for group, own in zip(groups, shares, strict=True)
        ]
        self._solvers = [solver(condition) for condition in self._conditions]
        self._default_plan = (None,) * len(groups)

    def _plans(self, plan: object) -> tuple[object, ...]:
        return plan if isinstance(plan, tuple) else self._default_plan

    def evaluate(
        self, x: np.ndarray, derivatives: bool = False, accuracy: Accuracy = Accuracy.USUAL, plan: object = None
    ) -> Evaluation:
        value, error, plans = 0.0, 0.0, []
        gradient, information = (np.zeros(len(x)), np.zeros((len(x), len(x)))) if derivatives else (None, None)
        for index, own in enumerate(self._plans(plan)):
            sums, own_error, served = self._solvers[index].score(x, derivatives, accuracy, own)
            value, error = value + sums.log_likelihood, error + own_error
            plans.append(served)
            if gradient is None or information is None:
                continue
            if len(entries := self._conditions[index].entries) == len(x):
                gradient += sums.gradient
                information += sums.information
            else:
                gradient[entries] += sums.gradient
                information[entries[:, None], entries] += sums.information
        if gradient is not None and information is not None:
            # Far from an optimum all scores point one way, and their mean would pass for curvature.
            information -= gradient * (gradient[:, None] / (self._count + 1))
        return Evaluation(value, error, gradient, information, tuple(plans))

    def quick_function(self, x: np.ndarray) -> QuickFunction | None:
        return quick_sum(self._solvers, x)

    def row_table(
        self, x: np.ndarray, derivatives: bool, accuracy: Accuracy, log_floors: np.ndarray | None, share: float,
        plan: object,
    ) -> tuple[np.ndarray, float, object]:  # fmt: skip
        solver, rows = copy(self._solvers[0]), self._rows_of_cells
        solver.condition = solver.condition.demanding(share, rows, log_floors)
        sums, error, served = solver.score(x, derivatives, accuracy, plan)
        return sums.tables[0][rows], error, served

    @cached_property
    def _rows_of_cells(self) -> np.ndarray:
        """In the only stratum: each cell's row, and then under a `given` each cell's divisor."""
        ((stratum,),) = (condition.strata for condition in self._conditions)
        rows, divisors = stratum.row_of_cell, stratum.rows.divisors
        return np.concatenate([rows, divisors[rows]]) if len(divisors) else rows

    def contributions(self, x: np.ndarray, plan: object = None) -> Contributions:
        found = Contributions(np.zeros(len(self.cells)), np.zeros((len(self.cells), len(x))))
        for condition, solver, own in zip(self._conditions, self._solvers, self._plans(plan), strict=True):
            tables = solver.score(x, bool(len(x)), Accuracy.USUAL, own).sums.tables
            for stratum, table in zip(condition.strata, tables, strict=True):
                log_probability, scores = stratum.rows.log_probabilities(table)
                found.log_probability[stratum.cells] = log_probability[stratum.row_of_cell]
                free = np.flatnonzero(stratum.positions >= 0)
                found.scores[stratum.cells[:, None], stratum.positions[free]] = scores[:, free][stratum.row_of_cell]
        return found

    def marginals(self, x: np.ndarray) -> list[Marginal]:
        pairs = zip(self._conditions, self._solvers, strict=True)
        return [marginal for condition, solver in pairs for marginal in predictions.marginals(condition, solver, x)]

    def joints(self, x: np.ndarray) -> list[Joint]:
        pairs = zip(self._conditions, self._solvers, strict=True)
        return [joint for condition, solver in pairs for joint in predictions.joints(condition, solver, x)]
