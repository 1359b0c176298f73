"""The size of a job, from which each back end estimates what it would cost."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np

from genelang.backends.rate_equations import UNBOUNDED, mean_counts
from genelang.data.cells import Cells
from genelang.diagnostics import GenelangError
from genelang.ir.network import Network
from genelang.model.checked import CheckedModel, Values
from genelang.model.parts import Level

# The highest count of a species that is not read directly, from its mean m, is taken as SPREAD · m + MARGIN.
_SPREAD, _MARGIN = 3.0, 10.0
_BREADTH = (
    12.0  # times the highest count, to which bursts reach at the outer nodes of a noise in the course of a search
)


def breadth_of(model: CheckedModel) -> float:
    """See `Job`."""
    spread = any(not noise.discrete for noise in model.static_noises)
    return _BREADTH if spread and any(reaction.bursts for reaction in model.reactions) else 1.0


class Job:
    """One likelihood of some cells or, without cells, one solve at some times.

    `conditions` is the number of distinct sets of covariates that change the process, and `samples` that of the
    distinct pairs of a condition and a time. Where the cells differ, it is solved for some that make `breadth` times
    as much as any that was counted.
    """

    def __init__(
        self, network: Network, values: Values, times: Sequence[float], cells: Cells | None = None, breadth: float = 1.0
    ) -> None:
        self.network, self.cells, self._values, self._last_time = network, cells, values, max(times, default=None)
        self.breadth, self.conditions, self.samples = breadth, 1, 1 if network.stationary else max(len(times), 1)
        if cells is not None and network.model.conditions:
            groups = [rows for _, rows in cells.groups(network.model.conditions)]
            self.conditions = self.samples = len(groups)
            if cells.time is not None and not network.stationary:
                self.samples = sum(len(np.unique(cells.time[rows])) for rows in groups)

    @classmethod
    def of(cls, network: Network, cells: Cells | None, breadth: float = 1.0) -> Job:
        """At the file's values."""
        if cells is None or cells.time is None or network.stationary:
            return cls(network, _file_values(network), [], cells, breadth)
        return cls(network, _file_values(network), np.unique(cells.time).tolist(), cells, breadth)

    @cached_property
    def highest_readings(self) -> Mapping[str, float]:
        """Of each observation that the cells have."""
        columns = self.cells.observed.items() if self.cells is not None else ()
        return {name: float(np.fmax.reduce(column, initial=0.0)) for name, column in columns}

    def highest_count(self, species: str) -> float:
        """About the highest count of a species that must be provided for."""
        if (name := self.network.counted_by.get(species)) in self.highest_readings:
            return self.breadth * self.highest_readings[name]  # type: ignore[index]
        return _highest_counts(self.network, tuple(self._values.items()), self._last_time)[species]


@lru_cache(maxsize=64)
def _file_values(network: Network) -> Values:
    return network.model.values()


@lru_cache(maxsize=64)
def _highest_counts(network: Network, values: tuple[tuple[str, Level], ...], until: float | None) -> dict[str, float]:
    """By the rate equations. A fault of the model is left for the solver to report."""
    try:
        means = mean_counts(network, dict(values), [] if until is None else [until]).highest.clip(0, UNBOUNDED)
    except GenelangError:
        means = np.zeros(len(network.model.counted))
    return dict(zip(network.model.counted, (_SPREAD * means + _MARGIN).tolist(), strict=True))
