"""Solves one part of a network at the nodes of its cell values, each as accurately as its weight demands.

A cell that is very unlikely at a node, and likely at others, needs no accuracy there. So each row has a *floor* at each
node, and the solver's error counts against the row's probability plus its floor. The *exposure* of a row at a node is
the derivative of the log-likelihood by its log-probability there. It says what the floors should have been, and what
the node's error does to the whole.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genelang.backends.base import LOG_LIKELIHOOD_ERROR, Accuracy, RowTerm
from genelang.observation.scores import DERIVATIVES, LOG_CEILING, LOG_SCALE, PROBABILITY

_FIRST_FLOOR, ROUGH_FLOOR = math.log(1e-7), math.log(1e-10)  # relative to the most that a row can get from a state
_LOWEST_FLOOR = -1e5  # below which a row has no floor, so that the solver says why it cannot be produced
_HIGHEST_FLOOR = math.log(1e-2)
_LEAST_EXPOSURE = 1e-3  # per cell, for which a node is solved, so that a plan still serves where its weight has grown
_HOPE = 4.0  # times its due that a node is allowed at first, since most solves stay far within what they are allowed
_UNSEEN = 20.0  # how far below its floor, at least, the logarithm of a probability of zero is put


class Demand(NamedTuple):
    """What is asked of the solve at one node."""

    log_floors: np.ndarray | None  # [row]
    share: float  # of `LOG_LIKELIHOOD_ERROR`
    plan: object


class NodesPlan(NamedTuple):
    places: np.ndarray  # [node, cell value]: each node's rank among all, from 0 to 1
    demands: tuple[Demand, ...]


class _Solved(NamedTuple):
    table: np.ndarray
    error: float
    demand: Demand  # with the plan that served


class Nodes:
    """The solves of one evaluation. `solve` takes a node's cell values to its term, and its vector."""

    def __init__(
        self, solve: Callable[[list[float]], tuple[RowTerm, np.ndarray]], weights: np.ndarray, derivatives: bool,
        accuracy: Accuracy, allowance: float, plan: NodesPlan | None,
    ) -> None:  # fmt: skip
        self._solve, self._weights, self._derivatives = solve, weights, derivatives
        self._rough, self._allowance, self._plan = accuracy is Accuracy.ROUGH, allowance, plan
        self._solved: dict[tuple[float, ...], _Solved] = {}
        self._repeated: set[tuple[float, ...]] = set()
        self._keys: list[tuple[float, ...]] = []

    def at(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-probabilities [row, node], and their derivatives [row, parameter, node]. Old solves are kept."""
        keys, self._places = [tuple(node) for node in nodes.tolist()], _ranks(nodes)
        known = np.array([key in self._solved for key in keys])
        plan = self._plan
        if known.any():
            plan = NodesPlan(
                self._places[known], tuple(self._solved[key].demand for key in keys if key in self._solved)
            )
        nearest = _nearest(plan.places, self._places[~known]) if plan and not known.all() else []
        demand = Demand(np.full(len(self._weights), _FIRST_FLOOR), self._allowance / LOG_LIKELIHOOD_ERROR / 4, None)
        for k, node in enumerate(np.flatnonzero(~known).tolist()):
            # With no plan, each node starts from the one before it.
            demand = self._solve_at(keys[node], plan.demands[nearest[k]] if plan else demand).demand
        self._keys = keys
        table = np.array([self._solved[key].table for key in keys]).transpose(1, 2, 0).copy()
        floors = np.stack([self._floors(self._solved[key].demand) for key in keys], axis=1)
        self._unseen = ~(table[:, PROBABILITY] > 0)
        self._ceilings = np.where(np.isfinite(table[:, LOG_CEILING]), table[:, LOG_CEILING], 0.0)
        with np.errstate(all="ignore"):
            logs = np.log(table[:, PROBABILITY].clip(0)) + table[:, LOG_SCALE]
            if self._rough:
                self.logs = np.logaddexp(logs, ROUGH_FLOOR + self._ceilings)
            else:
                self.logs = np.where(logs > -np.inf, logs, floors + np.minimum(floors, -_UNSEEN) + self._ceilings)
            self._floored = np.logaddexp(self.logs, floors + self._ceilings)
            scale = np.where(logs > -np.inf, np.exp(table[:, LOG_SCALE] - self.logs), 0.0)
            scores = table[:, DERIVATIVES:] * scale[:, None]
        return self.logs, scores if np.isfinite(scores).all() else np.nan_to_num(scores, posinf=0.0, neginf=0.0)

    def judge(self, exposure: np.ndarray, lowest: np.ndarray | None) -> tuple[float, bool, NodesPlan]:
        """The error that the solves leave, whether any was repeated because of it, and the plan for nearby points.

        `exposure` is [row, node]. No log-floor is put below `lowest` [row]. Afterwards `limited` [node] says where
        that has left too large an error.
        """
        solved = [self._solved[key] for key in self._keys]
        self.limited = np.zeros(len(solved), bool)
        if self._rough:
            return 0.0, False, NodesPlan(self._places, tuple(own.demand for own in solved))
        with np.errstate(all="ignore"):
            relative = exposure / self._weights[:, None]
            log_relative = np.log(relative)
            # A solver's error is the weighted sum of its rows' errors, each over its probability plus its floor.
            gain = np.exp((log_relative + self._floored - self.logs).max(axis=0).clip(max=700))
            errors = gain * np.array([own.error for own in solved])
            # A row whose probability stands in for zero has had no accuracy at all, if that stand-in matters.
            errors += (exposure * self._unseen).sum(axis=0) * (lowest is None)
            most = relative.max(axis=0).clip(_LEAST_EXPOSURE)
            floors = self.logs + np.log(most) - log_relative
        repeated = (errors > self._allowance / len(solved)) & (errors.sum() > self._allowance)
        if lowest is not None:
            self.limited = (
                repeated & (floors < lowest[:, None]).any(axis=0) & [key in self._repeated for key in self._keys]
            )
            floors = np.maximum(floors, lowest[:, None])
        floors = np.ascontiguousarray((floors - self._ceilings).clip(max=_HIGHEST_FLOOR).T)
        shares = (self._allowance / LOG_LIKELIHOOD_ERROR / len(solved) / most).clip(max=1 / _HOPE).tolist()
        demands = [
            Demand(own if least > _LOWEST_FLOOR else None, _HOPE * share, before.demand.plan)
            for own, least, share, before in zip(floors, floors.min(axis=1).tolist(), shares, solved, strict=True)
        ]
        for node in np.flatnonzero(repeated):
            self._solve_at(self._keys[node], demands[node]._replace(share=shares[node]))
            self._repeated.add(self._keys[node])
        return float(errors.sum()), bool(repeated.any()), NodesPlan(self._places, tuple(demands))

    def _floors(self, demand: Demand) -> np.ndarray:
        return np.full(len(self._weights), _LOWEST_FLOOR) if demand.log_floors is None else demand.log_floors

    def _solve_at(self, key: tuple[float, ...], demand: Demand) -> _Solved:
        term, x = self._solve(list(key))
        floors = np.full(len(self._weights), ROUGH_FLOOR) if self._rough else demand.log_floors
        accuracy = Accuracy.ROUGH if self._rough else Accuracy.USUAL
        table, error, plan = term.row_table(x, self._derivatives, accuracy, floors, demand.share, demand.plan)
        self._solved[key] = found = _Solved(table, error, Demand(demand.log_floors, demand.share, plan))
        return found


def _ranks(nodes: np.ndarray) -> np.ndarray:
    """[node, cell value]."""
    found = np.zeros(nodes.shape)
    for j, column in enumerate(nodes.T):
        levels, ranks = np.unique(column, return_inverse=True)
        found[:, j] = ranks / max(len(levels) - 1, 1)
    return found


def _nearest(known: np.ndarray, places: np.ndarray) -> list[int]:
    """The index among `known` of the place that is nearest to each of the others."""
    if known.shape == places.shape and (known == places).all():
        return list(range(len(places)))
    return [int(np.abs(known - place).sum(axis=1).argmin()) for place in places]
