"""The log-likelihood of all data blocks, as a function of the parameter vector."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from genelang.backends.base import Accuracy, Evaluation, Term, total
from genelang.backends.quick import QuickFunction, quick_sum
from genelang.data.cells import Cells
from genelang.data.parameter_space import ParameterSpace
from genelang.diagnostics import Diagnostic, GenelangError, InputError
from genelang.likelihood.terms import term_for
from genelang.model.checked import CheckedModel

_NEAR = 1.5  # the factor from the starting values within which their plan is a better start than the default
_TUNING_SOLVES = 4  # after which a plan no longer changes much


def _within(values: list[float], ranges: Sequence[Sequence[float]]) -> bool:
    for value, (low, high) in zip(values, ranges, strict=True):  # noqa: SIM110, as a generator takes twice as long
        if not low <= value <= high:
            return False
    return True


class Likelihood:
    """The sum of log p over the fitted cells. Vectors are in the order of `names`, on each parameter's own scale.

    Calling it gives −inf at a point outside the ranges or where the model fails; `evaluate` raises with the
    reason. The same vector always gets the same answer. It never changes, threads may share it, and it can be pickled.
    """

    def __init__(
        self, model: CheckedModel, data: Sequence[Cells], space: ParameterSpace | None = None,
        terms: Sequence[Term] | None = None,
    ) -> None:  # fmt: skip
        """`terms` are those of the fitted tables, if they have been made already."""
        self.model = model
        self.data = tuple(data)
        self.space = space or ParameterSpace.of(model, data)
        self.fitted = tuple(
            cells.select(~cells.predicted) if cells.predicted.any() else cells
            for cells in data
            if not cells.predicted.all()
        )
        self.terms = list(terms or (term_for(model, self.space, cells) for cells in self.fitted))
        self.default_plan: object = (None,) * len(self.terms)
        self._ranges = list(zip(self.space.low.tolist(), self.space.high.tolist(), strict=True))
        near = np.sort([self.space.initial / _NEAR, self.space.initial * _NEAR], axis=0)
        self._near = near.clip(self.space.low, self.space.high).T.tolist()

    @property
    def names(self) -> tuple[str, ...]:
        return self.space.names

    @property
    def initial(self) -> np.ndarray:
        """The file's values."""
        return self.space.initial.copy()

    @property
    def cells(self) -> float:
        """How many cells are fitted."""
        return sum(cells.count for cells in self.fitted)

    def __call__(self, x: ArrayLike) -> float:
        if quick := self._quick_function:
            vector = np.array(x, float)
            if vector.ndim == 1 and not math.isnan(value := quick(vector)):
                return value
        found = self._attempt(x, derivatives=False)
        return found.log_likelihood if found else -math.inf

    def with_gradient(self, x: ArrayLike) -> tuple[float, np.ndarray]:
        found = self._attempt(x, derivatives=True)
        if found is None or found.gradient is None:
            return -math.inf, np.zeros(len(self.names))
        return found.log_likelihood, found.gradient

    def evaluate(
        self, x: ArrayLike, derivatives: bool = False, accuracy: Accuracy = Accuracy.USUAL, plan: object = None
    ) -> Evaluation:
        """With no plan, it starts from one that depends on x alone. See `backends.base`."""
        if not self.terms:
            raise InputError(Diagnostic("no cell is left to fit", help="check the data blocks and their `where` lines"))
        vector = np.ascontiguousarray(x, float)
        plans = plan or self._plan_at(vector)
        assert isinstance(plans, tuple)
        if len(plans) == 1:
            value, error, gradient, information, served = self.terms[0].evaluate(
                vector, derivatives, accuracy, plans[0]
            )
            return Evaluation(value, error, gradient, information, (served,))
        return total(
            [term.evaluate(vector, derivatives, accuracy, own) for term, own in zip(self.terms, plans, strict=True)]
        )

    def verify(self, x: np.ndarray, derivatives: bool = False, plan: object = None) -> Evaluation:
        """As `evaluate`, with the error measured against a tighter solve."""
        return self.evaluate(x, derivatives, Accuracy.VERIFIED, plan or self.default_plan)

    def held_out(self) -> Likelihood | None:
        """The likelihood of the rows under `predict where`, if there are any."""
        data = [cells.select(cells.predicted) for cells in self.data if cells.predicted.any()]
        for cells in data:
            cells.predicted[:] = False
        return self.rescored(data) if data else None

    def rescored(self, data: Sequence[Cells]) -> Likelihood:
        """The same model and parameters on other cells."""
        return Likelihood(self.model, data, self.space)

    def copy(self) -> Likelihood:
        """Itself, since it never changes."""
        return self

    def __reduce__(self) -> tuple[type[Likelihood], tuple[object, ...]]:
        return Likelihood, (self.model, self.data, self.space)

    def _plan_at(self, x: np.ndarray) -> object:
        return self._initial_plan if _within(x.tolist(), self._near) else self.default_plan

    @cached_property
    def _initial_plan(self) -> object:
        """The plan that suits the starting values."""
        plan = self.default_plan
        try:
            for _ in range(_TUNING_SOLVES):
                plan = self.evaluate(self.initial, plan=plan).plan
        except GenelangError:
            return self.default_plan
        return plan

    @cached_property
    def _quick_function(self) -> QuickFunction | None:
        """See `backends.quick`."""
        try:
            return quick_sum(self.terms, self.initial) if self.terms else None
        except GenelangError:
            return None

    def _attempt(self, x: ArrayLike, derivatives: bool) -> Evaluation | None:
        vector = np.ascontiguousarray(x, float)
        if vector.shape != (len(self._ranges),):
            raise InputError(Diagnostic(f"the vector needs one value for each of: {', '.join(self.names)}"))
        near = _within(values := vector.tolist(), self._near)
        if not (near or _within(values, self._ranges)):
            return None
        try:
            return self.evaluate(vector, derivatives, plan=self._initial_plan if near else self.default_plan)
        except GenelangError:
            return None


class WarmStart:
    """A likelihood for one run of nearby points, such as an optimiser's: each starts from the plan of the last.

    That is quicker, and lets a value depend, within its error, on the points before it. So each run has its own.
    """

    def __init__(self, likelihood: Likelihood, plan: object = None) -> None:
        self.likelihood, self.plan = likelihood, plan or likelihood.default_plan

    def evaluate(self, x: np.ndarray, derivatives: bool = False, accuracy: Accuracy = Accuracy.USUAL) -> Evaluation:
        found = self.likelihood.evaluate(x, derivatives, accuracy, self.plan)
        self.plan = found.plan
        return found

    def copy(self) -> WarmStart:
        """A new run, from where this one stands."""
        return WarmStart(self.likelihood, self.plan)
