"""The distributions of a model's observations in a population whose cells differ by static noises."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from genelang.backends import choice
from genelang.backends.base import DISTRIBUTION_ERROR
from genelang.ir.cell_values import differs_between_cells, kind_of_cell
from genelang.ir.network import Network
from genelang.ir.parts import independent_parts
from genelang.ir.pipeline import network_of
from genelang.likelihood.mixture.lattice import Lattice
from genelang.likelihood.mixture.switches import switches_of
from genelang.model.checked import CheckedModel, Values
from genelang.observation.solution import Observable, Solution

_ALLOWANCE = DISTRIBUTION_ERROR / 2  # in L1, and as a share of each mean and mean square
_SOLVES_PER_NOISE = 30  # about, for the estimate of a cost


class _Plan(NamedTuple):
    method: str | None
    lattices: dict[tuple[int, int], list[Lattice]]  # by the index of a part, and of a set of times


def solve(
    model: CheckedModel, values: Values, times: ArrayLike, method: str | None = None, plan: object = None
) -> Solution:
    """As `choice.solve`, for any model. The static noises among the `values` are not read."""
    network, clock = network_of(model), np.asarray(times, float)
    if not differs_between_cells(network.model):
        return choice.solve(model, values, times, method, plan)
    whole = choice.choose(network, method=method, at=(values, clock))[0].method
    method, before = method or (None if whole.exact else whole.name), plan.lattices if isinstance(plan, _Plan) else {}
    # Which cells are recorded changes the noises of all parts.
    parts = (network,) if any(part.given for part in model.observations) else independent_parts(network)
    solved, lattices = list[Solution](), {}
    for j, part in enumerate(parts):
        timed = any(switches_of(part, noise.name).timed for noise in part.model.static_noises if not noise.discrete)
        pieces = []
        for k, own in enumerate(clock[:, None] if timed else [clock]):
            piece, lattices[j, k] = _integrated(part, values, own, method, before.get((j, k)))
            pieces.append(piece)
        solved.append(_in_sequence(pieces))
    found = {name: observable for own in solved for name, observable in own.observables.items()}
    return replace(
        solved[0],
        observables={part.name: found[part.name] for part in model.observations},
        occupancy={name: share for own in solved for name, share in own.occupancy.items()},
        truncation_error=np.max([own.truncation_error for own in solved], axis=0),
        plan=_Plan(method, lattices),
    )


def solve_cost(network: Network, values: Values, times: np.ndarray) -> float:
    """About how many nanoseconds `solve` would take."""
    return sum(
        choice.solve_cost(kind_of_cell(part, values), values, times)
        * _SOLVES_PER_NOISE ** len(part.model.static_noises)
        for part in independent_parts(network)
    )


def _integrated(
    network: Network, values: Values, times: np.ndarray, method: str | None, planned: list[Lattice] | None
) -> tuple[Solution, list[Lattice]]:
    from genelang.likelihood.mixture.average import average  # which loads SciPy

    plans: dict[Network, object] = {}

    def of_cell(own: Values) -> Solution:
        kind = kind_of_cell(network, own)
        found = choice.solve(kind.model, own, times, method, plans.get(kind))
        plans[kind] = found.plan
        return found

    parts, weights, lattices = average(network, values, times[0], of_cell, _shares, _ALLOWANCE, planned)
    return _mixture(parts, _among_recorded(parts, weights)), lattices


def _among_recorded(parts: list[Solution], weights: np.ndarray) -> np.ndarray:
    """From the weights [node] of all cells, those [node, time] of the cells that are recorded."""
    weights = weights[:, None] * [part.recorded * np.ones(len(part.times)) for part in parts]
    return weights / weights.sum(axis=0)


def _shares(parts: list[Solution], weights: np.ndarray, place: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Those of each count and each moment at each time."""
    weights = _among_recorded(parts, weights)
    columns = []
    for name in parts[0].observables:
        each = [part.observables[name] for part in parts]
        squares = np.nan_to_num([own.mean**2 + own.sd**2 for own in each]) * weights
        sums = np.zeros((size, weights.shape[1], 2 + max(0 if own.pmf is None else own.pmf.shape[1] for own in each)))
        for k, moment in enumerate((np.nan_to_num([np.abs(own.mean) for own in each]) * weights, squares)):
            np.add.at(sums[:, :, k], place, moment / np.maximum(moment.sum(axis=0), 1e-300))
        for node, own, weight in zip(place, each, weights, strict=True):
            if own.pmf is not None:
                sums[node, :, 2 : 2 + own.pmf.shape[1]] += np.nan_to_num(own.pmf) * weight[:, None]
        columns.append(sums.reshape(size, -1).T)
    sums = np.concatenate(columns)
    totals = sums.sum(axis=1)
    return sums[totals > 0] / totals[totals > 0, None], totals[totals > 0] / weights.shape[1] ** 0.5


def _padded(tables: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Tables [time, count], all as long as the longest."""
    tables = list(tables)
    return [np.pad(own, ((0, 0), (0, max(table.shape[1] for table in tables) - own.shape[1]))) for own in tables]


def _mixture(parts: list[Solution], weights: np.ndarray) -> Solution:
    """Under weights [node, time]. A node that has no weight may have no numbers."""

    def mean(each: Iterable[np.ndarray]) -> np.ndarray:
        return np.where(weights > 0, weights * list(each), 0.0).sum(axis=0)

    found = {}
    for name in parts[0].observables:
        each = [part.observables[name] for part in parts]
        centre, pmf = mean(own.mean for own in each), None
        if len(tables := [own.pmf for own in each if own.pmf is not None]) == len(each):
            pmf = np.zeros((weights.shape[1], max(table.shape[1] for table in tables)))
            for table, weight in zip(tables, weights, strict=True):
                pmf[:, : table.shape[1]] += np.nan_to_num(table) * weight[:, None]
        found[name] = Observable(centre, np.sqrt(mean(own.sd**2 + (own.mean - centre) ** 2 for own in each)), pmf)
    occupancy = {name: mean(part.occupancy[name] for part in parts) for name in parts[0].occupancy}
    truncation = mean(part.truncation_error for part in parts)
    return Solution(parts[len(parts) // 2].method, parts[0].times, found, occupancy, truncation)


def _in_sequence(pieces: list[Solution]) -> Solution:
    """One solution from those at some times each."""
    found = {}
    for name in pieces[0].observables:
        each = [piece.observables[name] for piece in pieces]
        tables = [own.pmf for own in each if own.pmf is not None]
        mean, sd = np.concatenate([own.mean for own in each]), np.concatenate([own.sd for own in each])
        found[name] = Observable(mean, sd, np.concatenate(_padded(tables)) if len(tables) == len(each) else None)
    return Solution(
        pieces[0].method,
        np.concatenate([piece.times for piece in pieces]),
        found,
        {name: np.concatenate([piece.occupancy[name] for piece in pieces]) for name in pieces[0].occupancy},
        np.concatenate([piece.truncation_error for piece in pieces]),
    )
