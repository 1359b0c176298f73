"""The static noises of a table of traces: what they read, and their values at given normal scores.

Where a trace's likelihood jumps at some value of a continuous noise, as it does at each frame if the time of an
intervention is random, that noise is cut into *pieces*. A *kind* is one value of each discrete noise and one piece of
each noise that is cut. A *job* is one trace with one kind. Arrays are [trace], but for `trace` [row].
"""

from __future__ import annotations

import math
from itertools import product
from typing import Any

import numpy as np

from genelang.data.cells import Cells
from genelang.data.parameter_space import ParameterSpace
from genelang.ir.network import Network
from genelang.likelihood.mixture.noises import (
    NoiseAxis,
    Scope,
    binomial_rule,
    checked_arguments,
    mass_between,
    require_integrable,
    scores_between,
)
from genelang.likelihood.mixture.switches import step_error, switches_of
from genelang.model.expression import names
from genelang.model.static_noise import at_score

_REACH = 20.0  # the score up to which a noise is cut, since one trace can pin it far out in a tail


class TraceNoises:
    """`numbers` are the traces' own, and `first` their first rows. `reads` are the names that a `scope` has."""

    def __init__(self, network: Network, space: ParameterSpace, cells: Cells) -> None:
        self.model, self._space, model = network.model, space, network.model
        require_integrable(model)
        self.names = [noise.name for noise in model.static_noises]
        self.continuous = [noise for noise in model.static_noises if not noise.discrete]
        self.discrete = [noise for noise in model.static_noises if noise.discrete]
        self.numbers, self.first, self.trace = np.unique(
            np.arange(len(cells)) if cells.trace is None else cells.trace, return_index=True, return_inverse=True
        )
        self.smooth = all(switches_of(network, noise.name).smooth for noise in self.continuous)
        self.cut: list[tuple[NoiseAxis, np.ndarray]] = []  # with the rows [trace, frame] at which it may jump
        for noise in self.continuous:
            if steps := (switches := switches_of(network, noise.name)).steps:
                if switches.whole:
                    raise step_error(noise, f"that also reads {min(switches.whole)}, in a trace")
                switches = switches._replace(splitting=steps)
                rows = self._frames() if switches.timed else self.first[:, None]
                times = math.nan if cells.time is None else cells.time[rows].reshape(-1, 1)
                self.cut.append((NoiseAxis(model, noise, switches, times), rows))
        self.reads = model.reads(*(expr for own in model.static_noises for expr in own.distribution.arguments.values()))
        self.reads |= model.reads(*(gene.copies_from for gene in model.genes if gene.copies_from))
        self.reads |= names(*(step for axis, _ in self.cut for step in axis.switches.splitting))
        # Traces that share their levels share the entries of their parameters.
        per, firsts = {part.per for part in model.quantities if part.name in self.reads}, cells.select(self.first)
        self.groups = firsts.groups(tuple(name for name in cells.covariates if name in per))
        self._covariates = {name: column for name, column in firsts.covariates.items() if name in self.reads}

    def _frames(self) -> np.ndarray:
        """The rows [trace, frame]. A trace that is shorter than others repeats its last."""
        counts = np.bincount(self.trace)
        places = (counts.cumsum() - counts)[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
        return np.argsort(self.trace, kind="stable")[places]

    def scope(self, x: np.ndarray) -> dict[str, Any]:
        """Each value is [trace, 1]."""
        named, found = self._space.named(x) | dict.fromkeys(self.names, 0.0), dict[str, Any]()
        for levels, traces in self.groups:
            values = self.model.values(levels, named)
            for name in (self.reads & values.keys()) - self._covariates.keys():
                found.setdefault(name, np.full((len(self.first), 1), values[name]))[traces] = values[name]
        return found | {name: column[:, None] for name, column in self._covariates.items()}


class Kinds:
    """Those in one `scope`, which also serve for nearby ones. A piece may be empty, so not every job is `possible`."""

    def __init__(self, noises: TraceNoises, scope: Scope) -> None:
        self._noises, self.scope = noises, scope
        self._zeros = [axis.zeros(_by_frame(scope, rows), _REACH) for axis, rows in noises.cut]
        factors = self._factors(scope)
        self._table = np.array(list(product(*(range(own.shape[1]) for own in factors))), np.intp)  # [kind, factor]
        self.count = len(self._table)
        # A discrete value that has no weight still has a derivative.
        self.possible = self._product([own + (k < len(noises.discrete)) for k, own in enumerate(factors)]) > 0

    def _ends(self, scope: Scope) -> list[np.ndarray]:
        """The scores [trace, piece + 1] between the pieces of each noise that is cut."""
        found = []
        for (axis, rows), zeros in zip(self._noises.cut, self._zeros, strict=True):
            own, each = _by_frame(scope, rows), [np.tile([-np.inf, np.inf], (len(rows), 1))]
            for zero in zeros:
                # A frame with no zero goes to the end that a random time would put it at, so pieces keep their numbers.
                beyond = np.copysign(np.inf, axis.switch(zero.switch, own, zero.score))
                scores = np.where(zero.reciprocal, axis.moved(own, zero), beyond)
                each.append(np.broadcast_to(scores, (rows.size, 1)).reshape(rows.shape))
            found.append(np.sort(np.hstack(each)))
        return found

    def _factors(self, scope: Scope) -> list[np.ndarray]:
        """The weights [trace, value or piece] of the discrete noises, and then of those that are cut."""
        model = self._noises.model
        found = [binomial_rule(own, checked_arguments(model, own, scope)).weights for own in self._noises.discrete]
        return found + [mass_between(ends[:, :-1], ends[:, 1:]) for ends in self._ends(scope)]

    def _product(self, factors: list[np.ndarray]) -> np.ndarray:
        found = np.ones((len(self._noises.first), self.count))
        for factor, places in zip(factors, self._table.T, strict=True):
            found = found * factor[:, places]
        return found

    def weights(self, scope: Scope) -> np.ndarray:
        """[trace, kind]."""
        return self._product(self._factors(scope))

    def values(self, scope: Scope, jobs: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """[point, noise], from the points' jobs and normal scores [point, continuous noise] in their pieces."""
        noises, traces, places = self._noises, jobs // self.count, self._table[jobs % self.count].T
        found = dict(zip((own.name for own in noises.discrete), places, strict=False))
        pieces = {
            axis.noise.name: (ends[traces, piece], ends[traces, piece + 1])
            for (axis, _), ends, piece in zip(noises.cut, self._ends(scope), places[len(found) :], strict=True)
        }
        for noise, own in zip(noises.continuous, scores.T, strict=True):
            arguments = checked_arguments(noises.model, noise, scope)
            arguments = {key: value[traces, 0] if value.ndim else value for key, value in arguments.items()}
            own = scores_between(*pieces[noise.name], own) if noise.name in pieces else own
            found[noise.name] = at_score(noise.distribution.family, arguments, own)
        return np.reshape([found[name] for name in noises.names], (len(noises.names), len(jobs))).T


def _by_frame(scope: Scope, rows: np.ndarray) -> Scope:
    """With one line for each of the rows [trace, frame]."""
    return {name: value.repeat(rows.shape[1], axis=0) for name, value in scope.items()}
