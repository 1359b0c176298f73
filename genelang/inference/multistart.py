"""The search for the best optimum: many starts with a loose solver, and the best few again with the accurate one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from genelang.backends.base import LOG_LIKELIHOOD_ERROR
from genelang.diagnostics import AccuracyError, Diagnostic
from genelang.inference.moment_start import usable_start
from genelang.inference.objective import Objective
from genelang.inference.optimiser import FINE, Iterate, converge, maximise, quadratic_penalty
from genelang.inference.rough_search import MARGIN, SAME_ROUGH_VALUE, RoughSearch
from genelang.parallel import parallel_map
from genelang.progress import StageProgress

SAME_VALUE = 2 * LOG_LIKELIHOOD_ERROR  # accurate optima this close in value count as one
TIE = 1e-3  # values this close differ by no more than the solver's noise and the optimiser's tolerance
_REFINED_PER_ROUND, _MOST_ROUNDS = 6, 3  # of rough optima; refining one costs as much as several starts
_NEIGHBOURS = (-4.0, -2.0, 2.0, 4.0)  # standard errors from an optimum, at which to look for another behind a kink
_PENALTY_WEIGHTS = (1e-3, 1e-2)  # that are tried in turn, to hold an optimum where the solver is accurate
_PENALISED_STEPS = 100


@dataclass(frozen=True)
class Optima:
    """The accurate optima of a search, best first, and how many of its starts led to each."""

    iterates: tuple[Iterate, ...]
    counts: tuple[int, ...]
    starts: int

    @property
    def best(self) -> Iterate:
        return self.iterates[0]

    @property
    def reached(self) -> int:
        """How many starts led to the best value."""
        least = self.best.point.value - SAME_VALUE
        return sum(count for one, count in zip(self.iterates, self.counts, strict=True) if one.point.value > least)

    def improved(self, better: Iterate) -> Optima:
        """These optima with a better one in front.

        One that is only a little better lies further along the same ridge, so it takes over the starts of the best.
        """
        if better.point.value < self.best.point.value + 2 * SAME_ROUGH_VALUE:
            return Optima((better, *self.iterates[1:]), (self.reached, *(0 for _ in self.counts[1:])), self.starts)
        return Optima((better, *self.iterates), (1, *self.counts), self.starts)


def search(
    objective: Objective,
    seed: int,
    starts: int | None = None,
    progress: StageProgress | None = None,
    origin: np.ndarray | None = None,
) -> Optima:
    """The optima that are reached from the vector x `origin`, by default the file's values, and from random points."""
    centre = usable_start(objective, objective.scale.start) if origin is None else objective.scale.search(origin)
    if starts == 1 and (only := _optimum_from(objective, centre)):
        return Optima((only,), (1,), 1)
    rough = RoughSearch(objective, centre, seed)
    rough.run(starts, progress)
    if not (optima := _refine_best(objective, rough.by_location())):
        objective.likelihood.evaluate(objective.scale.own(centre), derivatives=True)  # raises with the reason
        raise AccuracyError(Diagnostic("the likelihood is not finite at any start", help="give better starting values"))
    if not all(term.smooth for term in objective.likelihood.terms):
        optima += [(one, 1) for one in _neighbouring_optima(objective, [one for one, _ in optima])]
    # Of those that tie for the best value, as along a ridge, the nearest to the origin comes first.
    tie = max(one.point.value for one, _ in optima) - TIE
    optima.sort(key=lambda pair: (-min(pair[0].point.value, tie), np.linalg.norm(pair[0].point.z - centre)))
    return Optima(tuple(one for one, _ in optima), tuple(count for _, count in optima), rough.starts)


def rival_optimum(objective: Objective, z: np.ndarray, best: np.ndarray) -> Iterate | None:
    """The optimum that is reached from z. None if a rough search finds nothing there to rival the optimum at `best`.

    From a poor start the steps are long, and lead to points that can take the accurate solver minutes.
    """
    if (start := objective.copy(rough=True)(z)) is None:
        return None
    rough = RoughSearch(objective, z, seed=0)
    rough.optima = known = [Iterate.at(point) for point in [objective.copy()(best)] if point]
    rough.run(1, None)
    found = next((one.point for one in rough.optima if not any(one is other for other in known)), start)
    if any(found.value < one.point.value - MARGIN for one in known):
        return None
    # A gain within the rough solver's error may be a loss.
    return _refine(objective, found.z if found.value > start.value + SAME_ROUGH_VALUE else z)


def _optimum_from(objective: Objective, z: np.ndarray) -> Iterate | None:
    """The local optimum that is reached from z, or None if the model fails there."""
    own = objective.copy()
    point = own(z)
    return converge(own, Iterate.at(point)) if point else None


def _refine_best(objective: Objective, groups: list[list[Iterate]]) -> list[tuple[Iterate, int]]:
    """Accurate optima from the best groups of rough ones, each with the size of its group.

    If the rough values prove to have been too high, further groups get their turn.
    """
    refined: list[tuple[Iterate, int]] = []
    for _ in range(_MOST_ROUNDS):
        values = [group[0].point.value for group in groups]
        if not groups or any(one.point.value > values[0] - SAME_ROUGH_VALUE for one, _ in refined):
            break
        near = [at for at, value in enumerate(values) if value > values[0] - MARGIN]
        # Each distinct value comes first, so that the scatter along one ridge does not crowd out another optimum.
        chosen = sorted(near, key=lambda at: at > 0 and values[at] > values[at - 1] - SAME_VALUE)[:_REFINED_PER_ROUND]
        found = parallel_map(partial(_refine, objective), [groups[at][0].point.z for at in chosen])
        refined += [(one, len(groups[at])) for one, at in zip(found, chosen, strict=True) if one]
        groups = [group for at, group in enumerate(groups) if at not in chosen]
    return refined


def _refine(objective: Objective, z: np.ndarray) -> Iterate | None:
    """The accurate optimum near the rough one at z, or None if the model fails there.

    An optimum may run along a ridge to where the solver's error shows. It is then found again with a penalty that
    holds it near z, if that cures the error.
    """
    unpenalised = _optimum_from(objective, z)
    if unpenalised is None or objective.error(unpenalised.point.z) <= LOG_LIKELIHOOD_ERROR:
        return unpenalised
    for weight in _PENALTY_WEIGHTS:
        own = objective.copy()
        if point := own(z):
            found = maximise(own, Iterate.at(point), FINE, _PENALISED_STEPS, quadratic_penalty(z, weight))
            if objective.error(found.point.z) <= LOG_LIKELIHOOD_ERROR:
                return found
    return unpenalised


def _neighbouring_optima(objective: Objective, known: list[Iterate]) -> list[Iterate]:
    """Optima that are not among those known, from starts along each axis of the best one's curvature.

    A kink in the likelihood can part two optima that are closer together than any two random starts.
    """
    best, scale = max(known, key=lambda one: one.point.value).point, objective.scale
    curvatures, axes = np.linalg.eigh(best.information)
    steps = (axes / np.sqrt(curvatures.clip(1.0))).T
    starts = [np.clip(best.z + errors * step, scale.lower, scale.upper) for errors in _NEIGHBOURS for step in steps]
    found: list[Iterate] = []
    for one in filter(None, parallel_map(partial(_optimum_from, objective), starts)):
        is_new = all(abs(one.point.value - other.point.value) > SAME_VALUE for other in (*known, *found))
        if is_new and one.point.value > best.value - MARGIN:
            found.append(one)
    return found
