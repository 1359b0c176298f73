"""The fixed cells of one condition, which one solve serves.

A *condition* is one combination of the covariates that change the process. Within it, a *stratum* holds the cells
whose observations also share their constants and parameters, and equal cells of a stratum are one *row*.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from copy import copy
from typing import NamedTuple

import numpy as np

from genelang.data.cells import Cells, distinct
from genelang.data.inputs import scope
from genelang.data.parameter_space import ParameterSpace
from genelang.diagnostics import Diagnostic, InputError
from genelang.ir.events import event_times
from genelang.ir.network import Network
from genelang.model.checked import Values
from genelang.model.parts import Level
from genelang.observation.measurement import Measurement
from genelang.observation.rows import Rows
from genelang.observation.scores import add_up, with_floors
from genelang.words import listed

_NO_GRADIENT, _NO_INFORMATION = np.zeros(0), np.zeros((0, 0))


class Stratum(NamedTuple):
    """The cells of a condition whose observations share their constants and parameters."""

    values: Values
    positions: np.ndarray  # [parameter of the network]: its entry in the vector, or −1 where it is fixed
    fixed: np.ndarray | None  # [parameter of the network]: the file's values, if any of them is fixed
    rows: Rows
    weights: np.ndarray  # [row]
    cells: np.ndarray  # indices in the table
    row_of_cell: np.ndarray

    def parameters(self, x: np.ndarray) -> np.ndarray:
        """The network's parameters at a point."""
        if self.fixed is None:
            return x[self.positions]
        return np.where(self.positions < 0, self.fixed, x[self.positions]) if len(x) else self.fixed


class Sums(NamedTuple):
    """A condition's log-likelihood, with what a solver needs to judge it. See `observation.scores.add_up`."""

    log_likelihood: float
    error: float
    least: float  # the logarithm of the least probability of a cell's states
    gradient: np.ndarray  # by the condition's `entries`
    information: np.ndarray  # the outer product of the scores
    summary: np.ndarray
    tables: list[np.ndarray]  # the row table of each stratum


class Condition:
    """The rows `members` of a table, under these covariates. `share` is its part of the table's allowance for error.

    `measurement` has the network's observations, in terms of whatever counts the solver gives. `entries` are those of
    the parameter vector that these cells depend on, in order.
    """

    log_floors: np.ndarray | None = None

    def __init__(
        self, network: Network, measurement: Measurement, space: ParameterSpace, table: Cells,
        covariates: Mapping[str, Level], members: np.ndarray, share: float,
    ) -> None:  # fmt: skip
        model, cells = network.model, table.select(members)
        self.network, self.measurement, self.space, self.table = network, measurement, space, table
        self.covariates, self.members, self.share = covariates, members, share
        self.values = model.values(covariates)
        self.clock = (
            table.time
            if table.time is not None
            else np.full(len(table), event_times(model, scope(model, self.values)).start)
        )
        clock = self.clock[members]
        self.times = clock.min(keepdims=True) if network.stationary else np.unique(clock)
        self.strata: list[Stratum] = []
        self._empty_summary = np.repeat([[1.0], [0.0]], len(self.times), axis=1)
        for levels, part in cells.groups(measurement.levels) if measurement.levels else [({}, np.arange(len(cells)))]:
            values = model.values({**covariates, **levels}) if levels else self.values
            observed = {name: column[part] for name, column in cells.observed.items()}
            numbers = {name: cells.covariates[name][part] for name in measurement.numbers if name in cells.covariates}
            timing = [clock[part]] if len(self.times) > 1 or measurement.timed else []
            first, row = distinct([*timing, *numbers.values(), *observed.values()], len(part))
            observed, numbers = ({name: column[first] for name, column in kind.items()} for kind in (observed, numbers))
            rows = Rows(
                measurement, values, observed, self.time_index(members[part[first]]), clock[part[first]], numbers
            )
            positions = space.positions(model, {**covariates, **levels})
            fixed = network.parameters(values) if -1 in positions else None
            self.strata.append(
                Stratum(values, positions, fixed, rows, np.bincount(row, cells.weight[part]), members[part], row)
            )
        self.entries = np.array(sorted({j for own in self.strata for j in own.positions.tolist() if j >= 0}), np.intp)
        # Each stratum's positions among those entries.
        self._places = [
            np.where(own.positions < 0, -1, self.entries.searchsorted(own.positions)) for own in self.strata
        ]

    def demanding(self, share: float, rows: np.ndarray, log_floors: np.ndarray | None) -> Condition:
        """With another share of the error, and with floors for these rows of its only stratum. See `RowTerm`."""
        found = copy(self)
        found.share = share
        if log_floors is not None:
            found.log_floors = np.zeros(len(self.strata[0].rows.times))
            np.minimum.at(found.log_floors, rows, log_floors)
        return found

    def time_index(self, cells: np.ndarray) -> np.ndarray:
        """The index in `times` of these rows of the table."""
        return np.minimum(np.searchsorted(self.times, self.clock[cells]), len(self.times) - 1)

    def add_up(
        self, tables: list[np.ndarray], derivatives: bool, floor: float = 0.0, lost_log_scale: float = 0.0
    ) -> Sums:
        """From each stratum's row table."""
        gradient, information = _NO_GRADIENT, _NO_INFORMATION
        if derivatives:
            gradient, information = np.zeros(size := len(self.entries)), np.zeros((size, size))
        value, error, least, summary = 0.0, 0.0, math.inf, self._empty_summary.copy()
        for index, table in enumerate(tables):
            stratum, places = self.strata[index], self._places[index]
            rows = stratum.rows
            floored = table if self.log_floors is None else with_floors(table, self.log_floors)
            part = add_up(
                floored, stratum.weights, rows.divisors, rows.times, floor, lost_log_scale, places, gradient,
                information, summary,
            )  # fmt: skip
            value, error, least = value + part[0], error + part[1], min(least, part[2])
        return Sums(value, error, least, gradient, information, summary, tables)

    def readings(self, cell: int) -> dict[str, float]:
        """What was measured in a row of the table."""
        return {name: column[cell] for name, column in self.table.observed.items() if not np.isnan(column[cell])}

    def about(self, cell: int, cause: str, help: str) -> Diagnostic:
        """A message that names a row of the table."""
        return Diagnostic(cause, None, help, f"{self.table.name}, {self.table.place(cell)}")

    def describe(self, cells: np.ndarray) -> str:
        """The readings of the first of these rows, and how many others there are."""
        readings = ", ".join(f"{name} = {value:.10g}" for name, value in self.readings(cells[0]).items())
        when = "" if self.table.time is None else f" at t = {self.table.time[cells[0]]:g}"
        return readings + when + (f" (nor {len(cells) - 1} other rows)" if len(cells) > 1 else "")

    def impossible(self, cells: np.ndarray) -> InputError:
        """The error for rows whose probability is zero."""
        cause = f"the model cannot produce {self.describe(cells)}: its probability is zero"
        return InputError(self.about(cells[0], cause, self.help_if_impossible(cells[0])))

    def help_if_impossible(self, cell: int) -> str:
        """What to do about a row that the model cannot produce. Noise is advised only for readings that have none."""
        parts = [part for part in self.network.model.observations if part.name in self.readings(cell)]
        if exact := [part.name for part in parts if not part.kernels]:
            remedy = f"let the observation of {listed(exact)} have noise"
        else:
            remedy = f"widen the noise of {listed([part.name for part in parts])}, or add a background to it"
        return f"check the row, the model's start and its rates, or {remedy}"
