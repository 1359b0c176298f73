"""A term that passes to the next exact method at points where one meets a limit of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple, TypeVar, cast

import numpy as np

from genelang.backends.base import Accuracy, Backend, CannotResolve, Contributions, Evaluation, RowTerm
from genelang.backends.quick import QuickFunction, quick_sum
from genelang.data.cells import Cells
from genelang.data.parameter_space import ParameterSpace
from genelang.ir.network import Network
from genelang.observation.fitted import Joint, Marginal

T = TypeVar("T")


class _Plan(NamedTuple):
    served: int  # the back end that did, and is tried first
    plan: object


class FallbackTerm:
    """A `RowTerm` over exact back ends, the cheapest first. A later one is set up only when it is needed."""

    smooth = unbiased = True

    def __init__(
        self, backends: Sequence[Backend], network: Network, space: ParameterSpace, cells: Cells, share: float
    ) -> None:
        self.cells, self._count = cells, len(backends)
        self._term = cache(lambda index: cast(RowTerm, backends[index].term(network, space, cells, share)))

    def _first_able(
        self, work: Callable[[RowTerm, object], T], plan: object = None, accuracy: Accuracy = Accuracy.USUAL
    ) -> tuple[T, int]:
        """What the first back end that can do this work gives, and its index. If none can, the first error stands."""
        served, own = plan if isinstance(plan, _Plan) else (0, None)
        try:
            return work(self._term(served), own), served
        except CannotResolve as error:
            # A rough solve gives up early on purpose, and another method would take that time instead.
            for index in (index for index in range(self._count) if index != served and accuracy is not Accuracy.ROUGH):
                try:
                    return work(self._term(index), None), index
                except CannotResolve:
                    pass
            raise error from None

    def evaluate(
        self, x: np.ndarray, derivatives: bool = False, accuracy: Accuracy = Accuracy.USUAL, plan: object = None
    ) -> Evaluation:
        found, served = self._first_able(lambda term, own: term.evaluate(x, derivatives, accuracy, own), plan, accuracy)
        value, error, gradient, information, own = found
        return Evaluation(value, error, gradient, information, _Plan(served, own))

    def quick_function(self, x: np.ndarray) -> QuickFunction | None:
        return quick_sum([self._term(0)], x)

    def row_table(
        self, x: np.ndarray, derivatives: bool, accuracy: Accuracy, log_floors: np.ndarray | None, share: float,
        plan: object,
    ) -> tuple[np.ndarray, float, object]:  # fmt: skip
        (table, error, own), served = self._first_able(
            lambda term, own: term.row_table(x, derivatives, accuracy, log_floors, share, own), plan, accuracy
        )
        return table, error, _Plan(served, own)

    def contributions(self, x: np.ndarray, plan: object = None) -> Contributions:
        return self._first_able(lambda term, own: term.contributions(x, own), plan)[0]

    def marginals(self, x: np.ndarray) -> list[Marginal]:
        return self._first_able(lambda term, _: term.marginals(x))[0]

    def joints(self, x: np.ndarray) -> list[Joint]:
        return self._first_able(lambda term, _: term.joints(x))[0]
