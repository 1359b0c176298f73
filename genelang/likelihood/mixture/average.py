"""The nodes and weights that average some result of one cell over the static noises of a population."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from genelang.data.inputs import scope
from genelang.diagnostics import AccuracyError, Diagnostic
from genelang.ir.network import Network
from genelang.likelihood.mixture.lattice import Aim, Lattice, judge
from genelang.likelihood.mixture.noises import NoiseAxis, require_integrable
from genelang.likelihood.mixture.switches import switches_of
from genelang.model.checked import Values

T = TypeVar("T")
# From the results and the weights of the nodes, and their places [node] on one lattice of the given size: the shares
# [number, place] of each number that must be accurate, and by how much the error of each counts.
Shares = Callable[[list[T], np.ndarray, np.ndarray, int], tuple[np.ndarray, np.ndarray]]

_MOST_NODES, _MOST_ROUNDS = 100_000, 60


class Average(NamedTuple, Generic[T]):
    results: list[T]
    weights: np.ndarray  # [node], which add up to 1
    lattices: list[Lattice]


def average(
    network: Network, values: Values, time: float, result: Callable[[Values], T], shares: Shares[T], allowance: float,
    planned: list[Lattice] | None = None,
) -> Average[T]:  # fmt: skip
    """Refines the lattices until their relative error is within the allowance. `time` is that of the observation."""
    model, known = network.model, scope(network.model, values)
    require_integrable(model)
    axes = [NoiseAxis(model, noise, switches_of(network, noise.name), time) for noise in model.static_noises]
    lattices, zeros = list(planned or [Lattice.covering()] * len(axes)), [axis.zeros(known) for axis in axes]
    solved, aim = dict[tuple[float, ...], T](), Aim.within(allowance / (len(axes) or 1))
    for _ in range(_MOST_ROUNDS):
        rules = [axis.rule(known, lattices[k], zeros[k]) for k, axis in enumerate(axes)]
        if math.prod(shape := [rule.values.size for rule in rules]) > _MOST_NODES:
            break
        nodes = list(product(*(rule.values[0].tolist() for rule in rules)))
        for node in (node for node in nodes if node not in solved):
            solved[node] = result({**values, **{axis.noise.name: z for axis, z in zip(axes, node, strict=True)}})
        results = [solved[node] for node in nodes]
        weights = reduce(np.multiply.outer, [rule.weights[0] for rule in rules], np.ones(())).ravel()
        weights, refined, error = weights / weights.sum(), list(lattices), 0.0
        for k in (k for k, axis in enumerate(axes) if not axis.noise.discrete):
            places = np.unravel_index(np.arange(len(nodes)), shape)[k] % lattices[k].size
            own = shares(results, weights, places, lattices[k].size)
            verdict = judge(lattices[k], *own, aim, axes[k].switches.smooth)
            refined[k], error = verdict.refined, error + verdict.error
        if refined == lattices:
            if error > allowance:
                break
            return Average(results, weights, lattices)
        lattices = refined
    cause = "the result could not be integrated over the static noises accurately enough"
    help = "use fewer noises or smaller spreads; `genelang simulate` draws such cells exactly"
    raise AccuracyError(Diagnostic(cause, axes[0].noise.span, help))
