"""The probabilities of cells that are read exactly: each is the sum over the classes that agree with it."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from genelang.data.cells import distinct
from genelang.observation.classes import Classes
from genelang.observation.measurement import DECIMALS, Measurement
from genelang.observation.scores import sum_classes
from genelang.observation.states import StateDistribution


class ExactRows:
    """`readings` is [row, channel], NaN where missing, and `times` gives each row's index among a solve's times."""

    def __init__(self, measurement: Measurement, readings: np.ndarray, times: np.ndarray) -> None:
        self._features = [channel.plain for channel in measurement.channels if channel.plain is not None]
        self._readings, self._times = readings.round(DECIMALS), times
        self._members = WeakKeyDictionary[Classes, tuple[np.ndarray, np.ndarray]]()

    def table(self, states: StateDistribution, parameters: np.ndarray) -> np.ndarray:
        """The row table of `scores`."""
        members = self._members.get(states.classes) or self._members.setdefault(
            states.classes, self._match(states.classes)
        )
        count = len(parameters) if states.derivatives.size else 0
        return sum_classes(
            states.probability, states.error, states.derivatives, states.log_scale, count, self._times, *members
        )

    def states(self, classes: Classes) -> tuple[np.ndarray, np.ndarray]:
        """`firsts` and `members`, such that row i agrees with the states members[firsts[i]:firsts[i + 1]]."""
        firsts, members = self._match(classes)
        sizes = np.bincount(classes.label, minlength=classes.count)
        by_class, begin = np.argsort(classes.label, kind="stable"), np.cumsum(sizes) - sizes
        ends, states = _ranges(by_class, begin[members], sizes[members])
        return ends[firsts], states

    def _match(self, classes: Classes) -> tuple[np.ndarray, np.ndarray]:
        """`firsts` and `members`, such that row i agrees with the classes members[firsts[i]:firsts[i + 1]]."""
        values, present = classes.features()[:, self._features], ~np.isnan(self._readings)
        # Rows that lack the same readings are matched together, by a search among the classes sorted by the others.
        patterns, pattern = distinct([] if present.all() else list(present.T), len(present))
        begin, end, orders = np.zeros(len(present), np.intp), np.zeros(len(present), np.intp), []
        for i, row in enumerate(patterns):
            rows = np.flatnonzero(pattern == i)
            both = np.concatenate([values, self._readings[rows]])[:, present[row]]
            keys = both[:, 0] if both.shape[1] == 1 else distinct(list(both.T), len(both))[1]
            orders.append(np.argsort(keys[: len(values)], kind="stable"))
            ordered, wanted = keys[orders[-1]], keys[len(values) :]
            begin[rows] = i * len(values) + np.searchsorted(ordered, wanted, "left")
            end[rows] = i * len(values) + np.searchsorted(ordered, wanted, "right")
        return _ranges(np.concatenate(orders), begin, end - begin)


def _ranges(values: np.ndarray, begin: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Joins the ranges of values with these beginnings and lengths. Gives where each begins in the result, and that."""
    firsts = np.concatenate([[0], np.cumsum(lengths)])
    return firsts, values[np.repeat(begin - firsts[:-1], lengths) + np.arange(firsts[-1])]
