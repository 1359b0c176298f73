"""The term of a table of traces whose cells differ by static noises."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from genelang.backends.base import LOG_LIKELIHOOD_ERROR, Accuracy, Contributions, Evaluation, NoisePosterior
from genelang.backends.traces import Doubt, Predictions, Smoothed, TraceTerm
from genelang.data.cells import Cells
from genelang.data.parameter_space import ParameterSpace
from genelang.ir.network import Network
from genelang.likelihood.mixture.trace_integral import TraceIntegrator
from genelang.model.expression import Expr

_SMOOTHED_DRAWS = 12  # of the noises, over which the hidden counts are averaged


class TraceMixture:
    """A `TraceTerm` and a `MixtureTerm`. A fixed cell counts as a trace of one frame.

    Its checks take each cell's noises as one draw from their posterior. If the model is right, that draw and the
    trace are distributed as a true cell and its trace are, so the checks need not know of the noises.
    """

    rough_error = 0.0  # since the nodes follow each trace

    def __init__(self, network: Network, space: ParameterSpace, cells: Cells) -> None:
        self.cells, self._space, self._integrator = cells, space, TraceIntegrator(network, space, cells)
        self._noises, typical = self._integrator.noises, self._integrator.typical
        self.network, self.smooth, self.gaussian = typical.network, typical.smooth, typical.gaussian
        self.unbiased = typical.unbiased

    def evaluate(
        self, x: np.ndarray, derivatives: bool = False, accuracy: Accuracy = Accuracy.USUAL, plan: object = None
    ) -> Evaluation:
        found = self._integrator.integral(x, accuracy, LOG_LIKELIHOOD_ERROR / 2, plan)
        value, error, served = float(self._integrator.weights @ found.log_likelihood), found.error, found.plan
        if accuracy is Accuracy.VERIFIED:
            finer = served._replace(lattices=tuple(lattice.finer() for lattice in served.lattices))
            found = self._integrator.integral(x, accuracy, LOG_LIKELIHOOD_ERROR / 10, finer)
            value, before = float(self._integrator.weights @ found.log_likelihood), value
            error = max(found.error, abs(value - before))
        if not derivatives:
            return Evaluation(value, error, plan=served)
        scores = self._integrator.gradients(x, found)
        gradient, information = self._integrator.weights @ scores, (scores.T * self._integrator.weights) @ scores
        # Far from an optimum all scores point one way, and their mean would pass for curvature.
        return Evaluation(
            value,
            error,
            gradient,
            information - np.outer(gradient, gradient) / (self._integrator.weights.sum() + 1),
            served,
        )

    def contributions(self, x: np.ndarray, plan: object = None) -> Contributions:
        """All of a trace's are in its first row."""
        integral = self._integrator.integral(x, Accuracy.USUAL, LOG_LIKELIHOOD_ERROR / 2, plan)
        found = Contributions(np.zeros(len(self.cells)), np.zeros((len(self.cells), len(x))))
        found.log_probability[self._noises.first], found.scores[self._noises.first] = (
            integral.log_likelihood,
            self._integrator.gradients(x, integral),
        )
        return found

    def _posterior(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The noises' values [trace, point, noise], and their posterior [trace, point]."""
        found = self._integrator.integral(x, Accuracy.USUAL, LOG_LIKELIHOOD_ERROR / 2, None)
        kinds = found.kinds
        posterior = found.posterior * kinds.weights(kinds.scope)[:, :, None]
        jobs, nodes = np.nonzero(posterior.reshape(kinds.possible.size, -1))
        values = np.zeros((*found.scores.shape[:2], len(self._noises.names)))
        values[jobs, nodes] = kinds.values(kinds.scope, jobs, found.scores[jobs, nodes])
        posterior = posterior.reshape(len(posterior), -1)
        return values.reshape(*posterior.shape, len(self._noises.names)), posterior

    def posteriors(self, x: np.ndarray) -> dict[str, NoisePosterior]:
        values, posterior = self._posterior(x)
        found = {name: NoisePosterior.of(values[:, :, k], posterior) for k, name in enumerate(self._noises.names)}
        return {
            name: NoisePosterior(mean[self._noises.trace], sd[self._noises.trace]) for name, (mean, sd) in found.items()
        }

    def _draws(self, x: np.ndarray, count: int) -> Iterator[list[tuple[TraceTerm, np.ndarray, np.ndarray]]]:
        """For each draw of all cells' noises: each term, its vectors [trace number, entry], and the rows it serves."""
        (values, posterior), scope, traces = (
            self._posterior(x),
            self._noises.scope(x),
            np.arange(len(self._noises.first)),
        )
        offsets, cumulative = np.random.default_rng(0).random(len(traces)), posterior.cumsum(axis=1)
        for k in range(count):
            points = (cumulative < ((k + offsets) / count)[:, None] * cumulative[:, -1:]).sum(axis=1)
            drawn = values[traces, points]
            vectors = np.zeros((self._noises.numbers[-1] + 1, len(x) + len(self._noises.names)))
            vectors[self._noises.numbers] = np.column_stack([np.tile(x, (len(traces), 1)), drawn])
            yield [
                (term, vectors, np.isin(self._noises.trace, own))
                for term, own in self._integrator.by_copies(scope, traces, drawn)
            ]

    def predictions(self, x: np.ndarray, simulations: int = 0) -> dict[str, Predictions]:
        found: dict[str, list[list[np.ndarray]]] = {}
        for term, vectors, served in next(self._draws(x, 1)):
            for name, own in term.predictions(vectors, simulations).items():
                found.setdefault(name, []).append([column[served[own.row]] for column in own])
        return {name: Predictions(*map(np.concatenate, zip(*parts, strict=True))) for name, parts in found.items()}

    def smoothed(self, x: np.ndarray, expressions: Sequence[Expr]) -> Smoothed:
        draws = np.zeros((_SMOOTHED_DRAWS, 2, len(expressions), len(self.cells)))
        for found, each in zip(draws, self._draws(x, _SMOOTHED_DRAWS), strict=True):
            for term, vectors, served in each:
                found[:, :, served] = np.array(term.smoothed(vectors, expressions))[:, :, served]
        return Smoothed(draws[:, 0].mean(axis=0), np.sqrt(draws[:, 0].var(axis=0) + (draws[:, 1] ** 2).mean(axis=0)))

    def doubts(self, x: np.ndarray, seed: int) -> list[Doubt]:
        """Those of a typical cell."""
        typical = self._space.model.values(None, self._space.named(x))
        return self._integrator.typical.doubts(np.append(x, [typical[name] for name in self._noises.names]), seed)
