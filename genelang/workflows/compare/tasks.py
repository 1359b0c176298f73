"""The pieces of a comparison that run on a worker. Each takes all candidates, and the index of one with its task."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from genelang.diagnostics import GenelangError
from genelang.estimation.replicates import ReplicateScores, refit, replicate_likelihood
from genelang.inference.multistart import SAME_VALUE, TIE, rival_optimum, search
from genelang.inference.objective import Objective
from genelang.inference.optimiser import Iterate
from genelang.inference.region import plateau_edge
from genelang.likelihood.total import Likelihood
from genelang.parallel import use_cores, worker_pool
from genelang.workflows.compare.candidates import Candidate, with_label
from genelang.workflows.compare.nesting import carried_starts
from genelang.workflows.compare.pairing import CellScores
from genelang.workflows.fit.estimate import verified


class Optimum(NamedTuple):
    """The best that is known of one candidate so far."""

    x: np.ndarray
    value: float  # log-likelihood plus log-prior
    reached: int  # how many starts led there
    starts: int  # of its own search

    def or_better(self, x: np.ndarray, value: float) -> Optimum:
        """The best that is known once a further start has led to this value at x."""
        gain = value - self.value
        counted = self._replace(reached=1 if gain > SAME_VALUE else self.reached + (gain > -SAME_VALUE))
        return counted._replace(x=x, value=value) if gain > TIE else counted


class Scores(NamedTuple):
    """How well one candidate does at its optimum."""

    log_likelihood: float
    predicted: float | None  # the log-likelihood of the rows under `predict where`
    indispensable: list[str]  # replicates that cannot be left out
    cells: CellScores


def load_code(candidate: Candidate) -> None:
    """Solves a candidate once, so that workers that are forked later need not load the solver."""
    with _objective_of(candidate) as objective:
        objective.copy(rough=True)(objective.scale.start)


def fit_alone(candidates: Sequence[Candidate], seed: int, starts: int | None, index: int) -> Optimum:
    """One candidate's own search."""
    with _objective_of(candidates[index]) as objective:
        if not objective.likelihood.names:  # there is no other optimum to miss, so this one counts as confirmed
            return Optimum(np.zeros(0), verified(objective.likelihood, np.zeros(0))[0], reached=2, starts=0)
        with worker_pool(objective.likelihood), use_cores(objective.useful_cores()):
            optima = search(objective, seed, starts)
        best = optima.best.point
        return Optimum(objective.scale.own(best.z), best.value, optima.reached, optima.starts)


def starts_from(
    candidates: Sequence[Candidate], task: tuple[int, Mapping[str, float]]
) -> list[tuple[np.ndarray, float]]:
    """Starts z for a candidate, with their rough values, from the values that another model has given by name."""
    index, known = task
    with _objective_of(candidates[index]) as objective:
        rough = objective.copy(rough=True)
        return [(z, rough.value(z)) for z in carried_starts(rough, known)]


def fit_from(
    candidates: Sequence[Candidate], task: tuple[int, np.ndarray, np.ndarray]
) -> tuple[np.ndarray, float] | None:
    """The estimates and the value that a candidate reaches from a start z, if they may rival its best estimates."""
    index, z, best = task
    with _objective_of(candidates[index]) as objective:
        found = rival_optimum(objective, z, objective.scale.search(best))
        return (objective.scale.own(found.point.z), found.point.value) if found else None


def score(candidates: Sequence[Candidate], replicated: bool, task: tuple[int, np.ndarray]) -> Scores:
    """A candidate's scores at its estimates x. `replicated` says whether replicates are to be left out in turn."""
    index, x = task
    with _objective_of(candidates[index]) as objective:
        held_out = objective.likelihood.held_out()
        return Scores(
            verified(objective.likelihood, x)[0],
            held_out(x) if held_out else None,
            ReplicateScores(objective, objective.scale.search(x)).indispensable() if replicated and len(x) else [],
            CellScores.of(objective.likelihood, x),
        )


def cross_validate(candidates: Sequence[Candidate], task: tuple[int, np.ndarray, str]) -> CellScores | None:
    """One replicate's cells under a candidate's fit to the others, which starts from x. None if that fails."""
    index, x, replicate = task
    with _objective_of(candidates[index]) as objective:
        likelihood = objective.likelihood
        if len(x) and (point := objective(objective.scale.search(x))):
            optimum = Iterate.at(point)
            edge = plateau_edge(objective, optimum)
            starts = [point.z] if edge is optimum else [point.z, edge.point.z]
            if (found := refit(objective, replicate_likelihood(likelihood, replicate, alone=False), *starts)) is None:
                return None
            x = found
        try:
            return CellScores.of(replicate_likelihood(likelihood, replicate, alone=True), x)
        except GenelangError:
            return None


@contextmanager
def _objective_of(candidate: Candidate) -> Iterator[Objective]:
    """The candidate's objective. An error within the block is made to name the candidate."""
    try:
        yield Objective(Likelihood(*candidate))
    except GenelangError as error:
        raise type(error)(*(with_label(candidate.label, each) for each in error.diagnostics)) from None
