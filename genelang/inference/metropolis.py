"""One Metropolis–Hastings chain, with jumps drawn from a mixture and steps shaped by its nearest components."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genelang.inference.mixture import Mixture

Density = Callable[[np.ndarray], np.ndarray]  # [point, coordinate] to log-densities


class Walk(NamedTuple):
    draws: np.ndarray  # [step, coordinate]
    proposals: np.ndarray  # the mixture's draws, taken or not
    log_weights: np.ndarray  # of those: the density over the mixture's


def walk(
    density: Density, mixture: Mixture, start: np.ndarray, steps: int, local: float, rng: np.random.Generator
) -> Walk:
    """A share `local` of the moves are steps, and the others jumps. Each kind leaves the density as it is.

    A step picks component k by its share r(k | z) of the mixture at z, and is Gaussian with that component's shape.
    It is taken with probability π(z′) r(k | z′) / π(z) r(k | z).
    """
    is_step = rng.random(steps) < local
    proposals = mixture.draw(steps - int(is_step.sum()), rng)
    heights, (offered, their_shares, _) = density(proposals), mixture.assess(proposals)
    log_weights = heights - offered
    jumps = zip(proposals, heights.tolist(), log_weights.tolist(), their_shares, strict=True)
    # Sizes spread widely about the best one for a Gaussian, so none needs tuning.
    count = steps - len(proposals)
    sizes = 2.4 / math.sqrt(len(start)) * np.exp(rng.uniform(-1.2, 0.4, (count, 1)))
    moves = zip(sizes * rng.standard_normal((count, len(start))), rng.random(count).tolist(), strict=True)

    def state(z: np.ndarray) -> tuple[np.ndarray, float, float, np.ndarray]:
        height, (offer, shares, _) = float(density(z[None])[0]), mixture.assess(z[None])
        return z, height, height - float(offer[0]), shares[0]

    z, height, log_weight, shares = state(start)
    if math.isnan(height):
        height = log_weight = -math.inf
    draws = np.empty((steps, len(start)))
    for i, (stepping, slack) in enumerate(zip(is_step.tolist(), rng.standard_exponential(steps).tolist(), strict=True)):
        if stepping:
            move, pick = next(moves)
            k = min(int(shares.cumsum().searchsorted(pick, "right")), len(shares) - 1)
            other = state(z + mixture.roots[k] @ move)
            gain = other[1] - height + math.log((other[3][k] + 1e-300) / (shares[k] + 1e-300))
        else:
            other = next(jumps)
            gain = other[2] - log_weight
        if gain > -slack:
            z, height, log_weight, shares = other
        draws[i] = z
    return Walk(draws, proposals, log_weights)
