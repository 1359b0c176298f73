"""The contract of a back end: a method that solves a reaction network and scores cells.

A *plan* is whatever a back end chooses in order to reach its accuracy, such as a set of states and step tolerances.
It is an immutable value that only its back end reads. A plan goes into a solve, and one that served comes out, from
which a solve at nearby values is quicker. With no plan, the back end starts from its own default. The accuracy is
the same with any plan, and a result depends on nothing but the arguments.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np

from genelang.backends.job import Job
from genelang.data.cells import Cells
from genelang.data.parameter_space import ParameterSpace
from genelang.diagnostics import AccuracyError, Diagnostic, InputError
from genelang.ir.network import Network
from genelang.model.checked import Values
from genelang.model.methods import Method
from genelang.model.parts import Level

if TYPE_CHECKING:
    from genelang.observation.fitted import Joint, Marginal
    from genelang.observation.solution import Solution

LOG_LIKELIHOOD_ERROR = 0.05  # the most by which the log-likelihood of a table may be off
DISTRIBUTION_ERROR = 1e-5  # the most by which an exact method's distribution may be off, in L1
TRUNCATION = 1e-8  # the most probability that such a distribution may lack


class CannotResolve(AccuracyError):
    """A method has met a limit of its own at these values, so that another may still serve."""


class OutOfReach(CannotResolve, InputError):
    """The same for a cell, which is then more likely to be a mistake in the data than a limit of the method."""

    status = InputError.status


class Accuracy(Enum):
    """How carefully a log-likelihood is computed."""

    # For points far from an optimum. It promises nothing, keeps nearly impossible cells finite, and gives up early.
    ROUGH = 0
    USUAL = 1  # within LOG_LIKELIHOOD_ERROR, by the solver's own estimate
    VERIFIED = 2  # the same, with the error also measured against a much tighter solve


class Evaluation(NamedTuple):
    """A log-likelihood. Derivatives are by the entries of the parameter vector, on their own scale.

    `information` is a positive semi-definite stand-in for minus the Hessian: the covariance of the cells' scores, or
    the Fisher information. `error_bound` is the estimated numerical error of the log-likelihood.
    """

    log_likelihood: float
    error_bound: float
    gradient: np.ndarray | None = None
    information: np.ndarray | None = None
    plan: object = None


def total(parts: Sequence[Evaluation]) -> Evaluation:
    """The sum of the log-likelihoods of independent data. Its plan is the tuple of theirs."""
    value, error, gradient, information, plan = parts[0]
    plans = [plan]
    for part in parts[1:]:
        value, error = value + part.log_likelihood, error + part.error_bound
        if gradient is not None:
            gradient, information = gradient + part.gradient, information + part.information  # type: ignore[operator]
        plans.append(part.plan)
    return Evaluation(value, error, gradient, information, tuple(plans))


class Contributions(NamedTuple):
    """Each row's log-probability and its gradient [row, parameter], before weights.

    For a trace, a row's probability is conditional on the earlier rows of its cell.
    """

    log_probability: np.ndarray
    scores: np.ndarray


class Term(Protocol):
    """What the rows of one table add to a log-likelihood. It never changes, and threads may share it.

    Its methods raise a GenelangError at a point where the model cannot be solved.
    """

    cells: Cells
    smooth: bool  # False if the log-likelihood has kinks, which may part optima that lie close together
    # Whether its gradient has mean zero over cells of the model itself, as under an exact method, or a Gaussian one
    # whose means and covariances are exact. If not, a fit measures its bias by simulation.
    unbiased: bool

    def evaluate(
        self, x: np.ndarray, derivatives: bool = False, accuracy: Accuracy = Accuracy.USUAL, plan: object = None
    ) -> Evaluation: ...

    def contributions(self, x: np.ndarray, plan: object = None) -> Contributions: ...


@runtime_checkable
class DistributionTerm(Term, Protocol):
    """A term that also gives the whole distribution of its readings, to set beside their histograms."""

    def marginals(self, x: np.ndarray) -> list[Marginal]: ...

    def joints(self, x: np.ndarray) -> list[Joint]: ...


class RowTerm(DistributionTerm, Protocol):
    """The term of an exact method, as a mixture over cells that differ needs it."""

    def row_table(
        self, x: np.ndarray, derivatives: bool, accuracy: Accuracy, log_floors: np.ndarray | None, share: float,
        plan: object,
    ) -> tuple[np.ndarray, float, object]:  # fmt: skip
        """For cells that share all their levels: their row table (see `observation.scores`), its error and the plan.

        Under a `given`, the rows are followed by as many again, for being recorded at all. The error is that of the
        log-likelihood if each row's floor, times its ceiling, were added to its probability. It is within this share
        of `LOG_LIKELIHOOD_ERROR`.
        """


class NoisePosterior(NamedTuple):
    """One static noise in each row's cell, given all that was measured in that cell."""

    mean: np.ndarray
    sd: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, posterior: np.ndarray) -> NoisePosterior:
        """From its values and their probabilities [cell, node]."""
        mean = (posterior * values).sum(axis=1)
        return cls(mean, np.sqrt((posterior * (values - mean[:, None]) ** 2).sum(axis=1).clip(0)))


@runtime_checkable
class MixtureTerm(Term, Protocol):
    """A term that integrates over static noises."""

    rough_error: float  # by about which its few nodes move a rough log-likelihood, either way

    def posteriors(self, x: np.ndarray) -> dict[str, NoisePosterior]:
        """Of each noise that its cells depend on."""


class Backend(Protocol):
    """Each folder of this package that `model.methods` lists has one, as `BACKEND`.

    Importing the folder, `obstacles` and `cost` load neither Numba nor SymPy, so that `check` can ask them.
    """

    method: Method
    equations_heading: str  # in what `show` prints

    def obstacles(self, network: Network) -> list[Diagnostic]:
        """The lines of the model that this method cannot take, each with the reason."""

    def cost(self, job: Job) -> float:
        """About how many nanoseconds it takes on an ordinary core.

        It is estimated from the model and the data alone, never timed, and need only rank the methods.
        """

    def notices(self, job: Job) -> list[str]:
        """What a user should know before a fit of its cells is begun."""

    def solve(self, network: Network, values: Values, times: np.ndarray, plan: object = None) -> Solution:
        """The distributions of the observations at these times."""

    def term(self, network: Network, space: ParameterSpace, cells: Cells, share: float = 1.0) -> Term:
        """`share` is the term's part of `LOG_LIKELIHOOD_ERROR`."""

    def information(
        self, network: Network, space: ParameterSpace, x: np.ndarray, covariates: Mapping[str, Level],
        times: np.ndarray, traces: bool,
    ) -> np.ndarray | None:  # fmt: skip
        """The Fisher information [time, parameter, parameter] in one cell in which every observation is read.

        With `traces`, the cell is followed through all the times, which then make one entry. It is None if
        the method has no formula for it, so that it must be measured on simulated traces.
        """

    def equations(self, network: Network, latex: bool) -> str:
        """What the method solves for this network, in the user's names. It is empty if there is no such form."""

    def source(self, network: Network) -> str:
        """The code that is generated for this network."""

    def citation(self, traces: bool) -> str:
        """A sentence for a report's paragraph on methods."""
