"""Fits several models to the same cells, and ranks them.

A *candidate* is one model under one combination of its choices. With replicates, candidates are ranked by
cross-validation: each replicate in turn is a *fold*, which is left out of the fit and then scored. Without, by BIC.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from heapq import nlargest
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from genelang.backends.base import LOG_LIKELIHOOD_ERROR
from genelang.checks.ranking import ranking_findings
from genelang.data.parameter_space import ParameterSpace
from genelang.diagnostics import Diagnostic, InputError
from genelang.model.checked import CheckedModel
from genelang.parallel import cores, interleaved, parallel_map, worker_pool
from genelang.progress import Progress, silent
from genelang.results.comparison import Comparison, RankedModel
from genelang.results.findings import Finding
from genelang.words import listed
from genelang.workflows.compare import tasks
from genelang.workflows.compare.candidates import Candidate, candidates_of, equivalent
from genelang.workflows.compare.comparable import check_comparable
from genelang.workflows.compare.nesting import known_values
from genelang.workflows.compare.pairing import CellScores, Uncertainty, by_cell, by_replicate
from genelang.workflows.fit.run import check_fittable

Result = TypeVar("Result")

# In log-likelihood. A smaller difference is no evidence, whatever its standard error: between nested models that fit
# alike the standard error tends to zero.
_SLIGHT = 2.0
_SEARCHES_PER_CORE = 4  # from so many, whole searches share the cores evenly enough
_CARRIED_STARTS = 3  # that are optimised for one candidate, of those that the others suggest


def compare(
    models: Sequence[CheckedModel],
    *,
    frames: Any = None,
    seed: int = 0,
    starts: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Ranks every model under every combination of its choices, on all cores or on a Dask cluster."""
    candidates = [candidate for model in models for candidate in candidates_of(model, frames)]
    if not candidates:
        raise InputError(Diagnostic("there is no model to compare"))
    for candidate in candidates:
        check_fittable(*candidate, starts)
    check_comparable(candidates)
    # Candidates that are the same model are fitted once. `fit_of` has the index of each one's fit.
    firsts = [next(i for i, other in enumerate(candidates) if equivalent(one.model, other.model)) for one in candidates]
    distinct = sorted(set(firsts))
    fit_of = [distinct.index(first) for first in firsts]
    fits = _Fits([candidates[first] for first in distinct], scheduler, progress)
    remaining = fits.search_on_all_cores(seed, starts)
    with worker_pool(fits.candidates):
        fits.search_side_by_side(remaining, seed, starts)
        fits.exchange_optima()
        scored, findings = fits.score()
    order = sorted(range(len(candidates)), key=lambda i: _rank(scored[fit_of[i]]))
    best = fit_of[order[0]]
    scored = [
        one if i == best else _with_difference(one, scored[best], fits.uncertainty(i, best))
        for i, one in enumerate(scored)
    ]
    ranking = tuple(replace(scored[fit_of[i]], model=candidates[i].name, choices=candidates[i].choices) for i in order)
    criterion, paired_by = "cross_validation" if fits.folds else "bic", "replicate" if fits.folds[1:] else "cell"
    comparison = Comparison(ranking, criterion, (), seed, paired_by)
    findings += ranking_findings(comparison, max(one.starts for one in fits.optima.values()))
    return replace(comparison, findings=tuple(findings))


def _rank(model: RankedModel) -> tuple[float, float]:
    """The key that sorts the best first. A difference within the scores' accuracy goes to the simpler model."""
    return -np.round((model.cross_validation or 0.0) / LOG_LIKELIHOOD_ERROR), round(model.bic, 2)


def _with_difference(model: RankedModel, best: RankedModel, uncertainty: Uncertainty | None) -> RankedModel:
    """The model with its difference from the best. The uncertainty is in log-likelihood, which BIC counts twice."""
    if model.cross_validation is None or best.cross_validation is None:
        difference, unit = model.bic - best.bic, 2
    else:
        difference, unit = best.cross_validation - model.cross_validation, 1
    if uncertainty is None:
        return replace(model, difference=math.inf)
    close = difference < unit * max(uncertainty.half_width, _SLIGHT)
    return replace(model, difference=difference, standard_error=unit * uncertainty.error, close=close)


class _Fits:
    """The fits of distinct candidates, which are known by their index. Its methods are the stages, in order."""

    def __init__(self, candidates: list[Candidate], scheduler: str | None, progress: Progress) -> None:
        self.candidates, self.scheduler, self.progress = candidates, scheduler, progress
        self.spaces = [ParameterSpace.of(*candidate) for candidate in candidates]
        self.sizes = [len(space.names) for space in self.spaces]
        self.largest_first = sorted(range(len(candidates)), key=lambda index: -self.sizes[index])  # the slowest
        self.optima: dict[int, tasks.Optimum] = {}
        self.folds: list[str] = []
        self.ranked_on: list[list[CellScores | None]] = []  # for each candidate, by fold; or its fitted cells if none

    def search_on_all_cores(self, seed: int, starts: int | None) -> list[int]:
        """Makes the searches that are best spread over all local cores, and returns the others.

        That is all of them if they are few. Else it is the smallest, which loads the compiled code for the workers.
        """
        order = self.largest_first
        chosen = [] if self.scheduler else order if len(order) < _SEARCHES_PER_CORE * cores() else order[-1:]
        if chosen:
            self.progress("Fitting", 0, len(order))
            tasks.load_code(self.candidates[chosen[0]])
        with closing(interleaved(partial(tasks.fit_alone, self.candidates, seed, starts), chosen)) as found:
            for index, optimum in zip(chosen, found, strict=True):
                self.optima[index] = optimum
                self.progress("Fitting", len(self.optima), len(order))
        return [index for index in order if index not in chosen]

    def search_side_by_side(self, indices: list[int], seed: int, starts: int | None) -> None:
        """Makes these searches, each on one worker."""
        found = self._map("Fitting", partial(tasks.fit_alone, self.candidates, seed, starts), indices)
        self.optima |= zip(indices, found, strict=True)

    def exchange_optima(self) -> None:
        """Starts each candidate from the optima of the others, for as long as that improves any."""
        improved = self.largest_first
        while improved:
            before = dict(self.optima)
            restarts = [(index, z, before[index].x) for index, z in self._carried_starts(improved)]
            found = self._map("Seeding", partial(tasks.fit_from, self.candidates), restarts)
            for (index, _, _), reached in zip(restarts, found, strict=True):
                if reached:
                    self.optima[index] = self.optima[index].or_better(*reached)
            improved = [i for i in before if self.optima[i].value > before[i].value + LOG_LIKELIHOOD_ERROR]

    def score(self) -> tuple[list[RankedModel], list[Finding]]:
        """Each candidate's scores, with findings on any replicates that the cross-validation could not use."""
        replicates = [_replicate_sizes(candidate) for candidate in self.candidates]
        alike = all(sizes == replicates[0] for sizes in replicates)
        names = list(replicates[0]) if alike and len(replicates[0]) > 1 else []
        estimates = [(index, self.optima[index].x) for index in range(len(self.candidates))]
        scores = self._map("Scoring", partial(tasks.score, self.candidates, bool(names)), estimates)
        self.folds = folds = [name for name in names if not any(name in score.indispensable for score in scores)]
        refits = [(*pair, name) for pair in estimates for name in folds]
        held_out = iter(self._map("Cross-validating", partial(tasks.cross_validate, self.candidates), refits))
        self.ranked_on = [[next(held_out) for _ in folds] or [score.cells] for score in scores]
        models = [
            RankedModel(
                candidate.name,
                candidate.choices,
                self.spaces[index].named(self.optima[index].x),
                sum(cells.count for cells in candidate.fitted),
                score.log_likelihood,
                sum(fold.total if fold else -math.inf for fold in self.ranked_on[index]) if folds else None,
                score.predicted,
                self.optima[index].reached,
            )
            for index, (candidate, score) in enumerate(zip(self.candidates, scores, strict=True))
        ]
        findings = []
        if not alike:
            text = "The models do not share the same replicates, so they are ranked by BIC and not by cross-validation."
            findings.append(Finding("replicates_differ", text))
        if needed := [name for name in names if name not in folds]:
            text = f"No replicate that alone covers a condition can be left out: {listed(needed)}. "
            outcome = "The cross-validation sums over the others." if folds else "So the ranking is by BIC."
            findings.append(Finding("replicate_alone", text + outcome))
        return models, findings

    def uncertainty(self, first: int, second: int) -> Uncertainty | None:
        """The uncertainty of the difference by which two candidates are ranked. None if either has failed."""
        ours, theirs = (
            [part for part in self.ranked_on[i] if part and math.isfinite(part.total)] for i in (first, second)
        )
        if not len(ours) == len(theirs) == len(self.ranked_on[first]):
            return None
        if len(ours) == 1:
            return by_cell(ours[0], theirs[0])
        sizes = _replicate_sizes(self.candidates[first])
        return by_replicate(
            [part.total for part in ours], [part.total for part in theirs], [sizes[name] for name in self.folds]
        )

    def _carried_starts(self, sources: list[int]) -> list[tuple[int, np.ndarray]]:
        """Pairs of a candidate and a start z: for each, the best few that the optima of the `sources` suggest."""
        known = {i: known_values(self.candidates[i].model, self.spaces[i].named(self.optima[i].x)) for i in sources}
        pairs = [
            (index, known[source])
            for index in self.largest_first
            for source in self._sources_of_starts(index)
            if self.sizes[index] and source in known
        ]
        found = self._map("Seeding", partial(tasks.starts_from, self.candidates), pairs)
        starts: dict[int, list[tuple[np.ndarray, float]]] = {}
        for (index, _), suggested in zip(pairs, found, strict=True):
            starts.setdefault(index, []).extend(suggested)
        return [(index, z) for index, own in starts.items() for z, _ in nlargest(_CARRIED_STARTS, own, itemgetter(1))]

    def _sources_of_starts(self, index: int) -> list[int]:
        """The candidates whose optima this one starts from.

        They are all that it might contain and has not beaten, the best such that it has beaten, and the best of all.
        """
        others = sorted(set(self.optima) - {index}, key=lambda i: (-self.optima[i].value, i))
        simpler = [i for i in others if self.sizes[i] <= self.sizes[index]]
        ahead = [i for i in simpler if self.optima[i].value > self.optima[index].value]
        return list(dict.fromkeys([*simpler[: len(ahead) + 1], *others[:1]]))

    def _map(self, stage: str, function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
        return parallel_map(function, items, partial(self.progress, stage), self.scheduler)


def _replicate_sizes(candidate: Candidate) -> Counter[str]:
    """The number of fitted cells in each replicate."""
    sizes: Counter[str] = Counter()
    for cells in candidate.fitted:
        for name in () if cells.replicate is None else np.unique(cells.replicate).tolist():
            sizes[name] += round(cells.select(cells.replicate == name).count)
    return sizes
