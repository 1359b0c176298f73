"""The log-likelihood of each trace of a table, integrated over its static noises, under a filter.

A trace pins its own noises far more tightly than the population does. So each has its own *frame*: the normal scores
of its continuous noises are centre + scale · y, where the centre is their posterior mode and the scale makes the
posterior about standard normal in y. The lattices over y are the same for all traces. See `trace_kinds` for *kinds*
and *jobs*.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple, cast

import numpy as np
from scipy import special

from genelang.backends.base import Accuracy
from genelang.backends.choice import choose
from genelang.backends.traces import FilterTerm, TraceTerm
from genelang.data.cells import Cells, distinct
from genelang.data.parameter_space import ParameterSpace
from genelang.ir.cell_values import kind_of_cell
from genelang.ir.network import Network
from genelang.likelihood.mixture.lattice import Aim, Lattice, judge
from genelang.likelihood.mixture.modes import Frames, find_modes
from genelang.likelihood.mixture.noises import Scope, inaccurate, slopes
from genelang.likelihood.mixture.trace_kinds import Kinds, TraceNoises
from genelang.model.expression import names

_LONGEST_STEP, _FIRST_STEP = 1.2, 1.0  # a posterior that is about normal needs no shorter one
_MOST_ROUNDS, _MOST_PASSES = 12, 3e7  # of refinement, and of the filter over one trace in one of them
_ROUGH_LATTICE = Lattice(1.5, -2, 2)
# How far the logarithm of a piece's peak must lie below the best, for it to be left out; and the same if rough.
_HOPELESS = (23.0, 9.0)
_NEGLIGIBLE = 1e-8  # the posterior below which a node adds nothing to a gradient


class _Plan(NamedTuple):
    frames: Frames
    lattices: tuple[Lattice, ...]


class TraceIntegral(NamedTuple):
    """`log_likelihood` is [trace]. `posterior` is [trace, kind, node], and lacks the weight of its kind."""

    log_likelihood: np.ndarray
    posterior: np.ndarray
    scores: np.ndarray  # [job, node, continuous noise]: the normal scores
    kinds: Kinds
    error: float
    plan: _Plan


class TraceIntegrator:
    """`weights` are those of the traces, and `typical` is the term of a cell with the file's values."""

    def __init__(self, network: Network, space: ParameterSpace, cells: Cells) -> None:
        self.cells, self._model, self._space, model = cells, network.model, space, network.model
        self.noises = TraceNoises(network, space, cells)
        self.weights = cells.weight[self.noises.first]
        self._copies_read = sorted(names(*(model.expand(gene.copies_from) for gene in model.genes if gene.copies_from)))
        self._network, self._term = network, cache(self._new_term)
        self.typical = self._term(kind_of_cell(network))

    def _new_term(self, network: Network) -> TraceTerm:
        space = self._space.extended(network.model.parameters[len(self._model.parameters) :])
        return cast(TraceTerm, choose(network, self.cells)[0].term(network, space, self.cells))

    def by_copies(self, scope: Scope, traces: np.ndarray, values: np.ndarray) -> Iterator[tuple[TraceTerm, np.ndarray]]:
        """The term of each number of copies, and the points that have it."""
        read = {
            name: values[:, self.noises.names.index(name)] if name in self.noises.names else scope[name][traces, 0]
            for name in self._copies_read
        }
        first, group = distinct(list(read.values()), len(traces))
        for k, point in enumerate(first):
            own = self._model.values() | {name: column[point].item() for name, column in read.items()}
            yield self._term(kind_of_cell(self._network, own)), np.flatnonzero(group == k)

    def _filtered(
        self, x: np.ndarray, scope: Scope, traces: np.ndarray, values: np.ndarray, derivatives: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log-likelihood [point] at these values of the noises, and its gradient [point, entry and then noise]."""
        vectors = np.column_stack([np.tile(x, (len(traces), 1)), values])
        totals, gradients = np.empty(len(traces)), np.empty(vectors.shape)
        for term, own in self.by_copies(scope, traces, values):
            totals[own], gradients[own] = cast(FilterTerm, term).by_trace(
                self.noises.numbers[traces[own]], vectors[own], derivatives
            )
        return np.where(np.isnan(totals), -np.inf, totals), gradients

    def integral(self, x: np.ndarray, accuracy: Accuracy, allowance: float, plan: object) -> TraceIntegral:
        scope, count, rough = self.noises.scope(x), len(self.noises.continuous), accuracy is Accuracy.ROUGH
        kinds = Kinds(self.noises, scope)
        weights = kinds.weights(scope)

        def log_posterior(jobs: np.ndarray, scores: np.ndarray) -> np.ndarray:
            """[job, node], but for the kind's weight, from scores [job, node, continuous noise]."""
            each, flat = jobs.repeat(scores.shape[1]), scores.reshape(len(jobs) * scores.shape[1], count)
            found = self._filtered(x, scope, each // kinds.count, kinds.values(scope, each, flat), False)[0]
            return (found - (flat**2).sum(axis=1) / 2).reshape(scores.shape[:2]) - count * math.log(2 * math.pi) / 2

        planned = _Plan(Frames.prior(weights.size, count), (Lattice.covering(_FIRST_STEP),) * count)
        if isinstance(plan, _Plan):
            planned = plan if len(plan.frames.centre) == weights.size else plan._replace(frames=planned.frames)
        jobs, frames = np.flatnonzero(kinds.possible), planned.frames
        if self.noises.cut and rough:
            jobs = _hopeful(jobs, log_posterior(jobs, frames.centre[jobs, None])[:, 0], weights, _HOPELESS[rough])
        frames, peaks = find_modes(log_posterior, frames, jobs)
        if self.noises.cut:
            jobs = _hopeful(jobs, peaks[jobs], weights, _HOPELESS[rough])
        lattices = [_ROUGH_LATTICE] * count if rough else list(planned.lattices)
        for _ in range(_MOST_ROUNDS):
            shape = [lattice.size for lattice in lattices]
            if weights.size * math.prod(shape) > _MOST_PASSES:
                break
            y = np.array(list(product(*(lattice.scores for lattice in lattices))))
            scores, logs = frames.at(np.arange(weights.size), y), np.full((*weights.shape, len(y)), -np.inf)
            volume = np.linalg.slogdet(frames.scale[jobs])[1] + sum(math.log(lattice.step) for lattice in lattices)
            logs.reshape(weights.size, -1)[jobs] = log_posterior(jobs, scores[jobs]) + volume[:, None]
            with np.errstate(all="ignore"):
                total = special.logsumexp(logs, axis=(1, 2), b=weights[:, :, None])
                if not np.isfinite(total).all():
                    self._raise_for(x, kinds, frames, int(np.isfinite(total).argmin()))
                # Without the kind's weight, so that it is also the derivative by that weight.
                ratios = np.exp((logs - total[:, None, None]).clip(max=700))
            posterior = (ratios * weights[:, :, None]).sum(axis=1).reshape(-1, *shape)
            verdicts = [
                judge(
                    own,
                    posterior.sum(tuple(j + 1 for j in range(count) if j != k)),
                    self.weights,
                    Aim.within(allowance / count, _LONGEST_STEP),
                    self.noises.smooth,
                )
                for k, own in enumerate(lattices)
            ]
            error = sum(verdict.error for verdict in verdicts)
            if rough:
                return TraceIntegral(total, ratios, scores, kinds, 0.0, planned._replace(frames=frames))
            if [verdict.refined for verdict in verdicts] == lattices and error <= allowance:
                return TraceIntegral(
                    total, ratios, scores, kinds, error, _Plan(frames, tuple(own.planned for own in verdicts))
                )
            lattices = [verdict.refined for verdict in verdicts]
        raise inaccurate(self._model, self.cells)

    def _raise_for(self, x: np.ndarray, kinds: Kinds, frames: Frames, trace: int) -> None:
        """For a trace that has no probability at any node: the method's own error, if it has one."""
        job = np.array([trace * kinds.count + kinds.possible[trace].argmax()])
        values = kinds.values(kinds.scope, job, frames.centre[job])
        for term, _ in self.by_copies(kinds.scope, np.array([trace]), values):
            term.evaluate(np.concatenate([x, values[0]]))
        raise inaccurate(self._model, self.cells)

    def gradients(self, x: np.ndarray, found: TraceIntegral) -> np.ndarray:
        """[trace, entry]."""
        kinds, scope = found.kinds, found.kinds.scope
        weights = kinds.weights(scope)
        posterior = (found.posterior * weights[:, :, None]).reshape(weights.size, -1)
        jobs, nodes = np.nonzero(posterior > _NEGLIGIBLE)
        traces, scores, shares = jobs // kinds.count, found.scores[jobs, nodes], posterior[jobs, nodes, None]

        def arrays(there: Scope) -> list[np.ndarray]:
            return [kinds.values(there, jobs, scores), kinds.weights(there)]

        here = arrays(scope)
        inner, gradients = self._filtered(x, scope, traces, here[0], True)[1] * shares, np.zeros((len(weights), len(x)))
        np.add.at(gradients, traces, inner[:, : len(x)])
        for parameter in self._model.parameters:
            if parameter.name not in self.noises.reads or parameter.fixed:
                continue
            values, kind = slopes(arrays, scope, here, parameter)
            own = np.bincount(traces, (inner[:, len(x) :] * values).sum(axis=1), len(weights))
            own += (found.posterior.sum(axis=2) * kind).sum(axis=1)
            for levels, members in self.noises.groups:
                gradients[members, self._space.positions(replace(self._model, parameters=(parameter,)), levels)[0]] += (
                    own[members]
                )
        return gradients


def _hopeful(jobs: np.ndarray, peaks: np.ndarray, weights: np.ndarray, margin: float) -> np.ndarray:
    """Those of the jobs that may add to their trace's probability, by the logarithms of their peaks."""
    logs, traces = peaks + np.log(weights.ravel()[jobs] + (weights.ravel()[jobs] == 0)), jobs // weights.shape[1]
    best = np.full(len(weights), -np.inf)
    np.maximum.at(best, traces, np.where(weights.ravel()[jobs] > 0, logs, -np.inf))
    return jobs[logs >= best[traces] - margin]
