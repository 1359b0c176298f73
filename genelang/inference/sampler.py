"""Chains that run in rounds of growing length, with their proposal fitted afresh in between, until they agree."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from genelang.inference.density import PosteriorDensity
from genelang.inference.metropolis import Walk, walk
from genelang.inference.mixture import Mixture
from genelang.inference.objective import Point
from genelang.inference.parallel import parallel_map
from genelang.inference.ridges import Terrain, covariance, survey

CHAINS = 8
LEAST_ESS, MOST_RHAT = 400, 1.01  # what is promised
AIM_ESS, AIM_RHAT = 1000, 1.007  # stopping at the first pass would favour lucky diagnostics
MOST_STEPS = 80_000  # of one chain
_GROWTH = 1.4
_MOST_DRAWS = 2000  # that one chain keeps
_MOST_COMPONENTS, _MOST_POINTS = 40, 8000
_SCOUTED = 0.15  # the share of the proposal that stays with the scouts' components


@dataclass(frozen=True, eq=False)
class Sample:
    draws: np.ndarray  # [chain, draw, quantity]
    ess: np.ndarray  # [quantity]: the lesser of bulk and tail
    rhat: np.ndarray
    steps: int  # of all chains, the warm-up included
    unsolved: float  # the share of the last round's proposals at which the density could not be computed

    @classmethod
    def of(cls, draws: np.ndarray, steps: int = 0, unsolved: float = 0.0) -> Sample:
        """By the rank-normalised diagnostics of Vehtari and others, 2021. A constant quantity passes."""
        from arviz_stats.base import array_stats

        def diagnose(quantity: np.ndarray) -> tuple[float, float]:
            tail = array_stats.ess(quantity, method="tail", prob=(0.05, 0.95))
            return min(array_stats.ess(quantity), tail), array_stats.rhat(quantity)

        constant = (draws == draws[0, 0]).all(axis=(0, 1))
        constant &= not constant.all()  # then the chains have not moved
        with np.errstate(all="ignore"):
            found = [(draws[..., 0].size, 1.0) if c else diagnose(draws[..., i]) for i, c in enumerate(constant)]
        return cls(draws, *np.array(found, float).T, steps, unsolved)

    def failing(self, ess: float = LEAST_ESS, rhat: float = MOST_RHAT) -> np.ndarray:
        """[quantity]. One that is undefined at some draws has no diagnostics to fail."""
        return ~((self.ess >= ess) & (self.rhat <= rhat)) & ~np.isnan(self.draws).any(axis=(0, 1))


def sample(
    terrain: Terrain,
    starts: list[Point],
    seed: int,
    quantities: Callable[[np.ndarray], np.ndarray],
    progress: Callable[[int, int], None] | None = None,
) -> Sample:
    """`quantities` maps [..., coordinate] to what is reported. At least the first half of each chain is dropped."""
    rng, density = np.random.default_rng([seed, 0]), terrain.density
    mixture = scouted = survey(terrain, starts)
    # Starts that lie far apart give R-hat its power.
    positions = scouted.centres[rng.choice(len(scouted.weights), CHAINS, p=scouted.weights)]
    rounds: list[np.ndarray] = []
    lessons: list[tuple[np.ndarray, np.ndarray]] = []
    steps, efficiency = min(60 + 16 * positions.shape[1], MOST_STEPS // 8), 0.0
    while True:
        streams = rng.spawn(CHAINS)
        # Steps are needed only as far as jumps fail.
        run = partial(_run, density, mixture, steps, 0.1 if efficiency > 0.05 else 0.3)
        walks = parallel_map(run, zip(positions, streams, strict=True))
        rounds.append(np.array([one.draws for one in walks]))
        positions, total = rounds[-1][:, -1], sum(one.shape[1] for one in rounds)
        lesson, efficiency = _lesson(walks)
        lessons.append(lesson)
        late = np.concatenate(rounds, axis=1)[:, total // 2 :]
        if len(rounds) >= 4 and (efficiency * CHAINS * total > AIM_ESS or total >= MOST_STEPS / 4):
            unsolved = float(np.isnan(np.concatenate([one.log_weights for one in walks])).mean())
            kept = late[:, :: math.ceil(late.shape[1] / _MOST_DRAWS)]
            found = Sample.of(quantities(kept), CHAINS * total, unsolved)
            if total >= MOST_STEPS or not found.failing(AIM_ESS, AIM_RHAT).any():
                return found
            if progress:
                progress(int(min(np.nan_to_num(found.ess).min(), 0.99 * AIM_ESS)), AIM_ESS)
        points, weights = map(np.concatenate, zip(*lessons[len(lessons) // 2 :], strict=True))
        mixture = _refit(terrain, mixture, points, weights, rng).joined(scouted, _SCOUTED)
        steps = max(steps, min(int(_GROWTH * steps), MOST_STEPS - total))


def _run(
    density: PosteriorDensity, mixture: Mixture, steps: int, local: float, chain: tuple[np.ndarray, np.random.Generator]
) -> Walk:
    return walk(density.copy(), mixture, chain[0], steps, local, chain[1])


def _lesson(walks: list[Walk]) -> tuple[tuple[np.ndarray, np.ndarray], float]:
    """Points with weights that add up to their effective number, and the efficiency of the jumps.

    Rejected jumps teach too, by their importance weights. The largest are cut, so that no few points take over.
    """
    visited, stays = np.unique(np.concatenate([one.draws for one in walks]), axis=0, return_counts=True)
    stayed = stays * (stays.sum() / (stays @ stays))
    logs = np.fmax(np.concatenate([one.log_weights for one in walks]), -math.inf)
    cap = np.sort(logs)[-1 - math.isqrt(len(logs)) // 4]
    if not np.isfinite(cap):
        return (visited, stayed), 0.0
    weights = np.exp(np.minimum(logs - cap, 0.0))
    weights *= weights.sum() / (weights**2).sum()
    points = np.concatenate([*(one.proposals for one in walks), visited])
    return (points, np.concatenate([weights, stayed])), weights.sum() / len(logs)


def _refit(
    terrain: Terrain, last: Mixture, points: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> Mixture:
    """Components begin at points, by preference ones that the last mixture made little of, with the shapes there."""
    # Light points are thinned out at random, and those that stay stand for the others.
    chance = np.minimum(1.0, weights * max(_MOST_POINTS / weights.sum(), 1e-3))
    kept = rng.random(len(weights)) < chance
    points, weights = points[kept], weights[kept] / chance[kept]
    size = points.shape[1]
    count = int(np.clip(weights.sum() / (2 * size + 10), 1, min(_MOST_COMPONENTS, 5 * size, len(points))))
    offered = last.assess(points)[0]
    appeal = weights * np.exp(-0.3 * np.maximum(offered - np.median(offered), -15.0))
    appeal = np.minimum(appeal, np.quantile(appeal, 0.99))
    centres = points[rng.choice(len(points), count, replace=False, p=appeal / appeal.sum())]
    offsets = points - np.average(points, axis=0, weights=weights)
    overall = np.einsum("n,ni,nj->ij", weights / weights.sum(), offsets, offsets)
    overall += np.diag(1e-9 * overall.diagonal() + 1e-12 * terrain.reach**2)
    root = np.linalg.cholesky(overall / math.sqrt(count))
    local = [terrain.density.expand(centre) for centre in centres]
    scales = [covariance(point.information if point else np.zeros((size, size)), root) for point in local]
    fitted = Mixture(np.ones(count), centres, np.array(scales)).fitted(points, weights, 8)
    # A region that is offered too seldom traps a chain, while one that is offered too often costs little.
    return Mixture(fitted.weights**0.7, fitted.centres, fitted.scales)
