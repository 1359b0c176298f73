"""Finds the mode and the width of many posteriors at once, each over the normal scores of a few noises."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

_MOST_STEPS = 40
_LONGEST_STEP = 2.0  # in normal scores
_MOST_GROWTH, _MOST_SHRINKING = 3.0, 8.0  # of a width in one step
_WIDEST = 1.2  # times the prior. A posterior that seems wider has several modes, which a longer lattice finds.
_CENTRED, _SCALED = 0.4, 0.25  # the step in widths, and the change in the logarithm of a width, that end the search


class Frames(NamedTuple):
    """The scores of each posterior are centre + scale · y."""

    centre: np.ndarray  # [job, noise]
    scale: np.ndarray  # [job, noise, axis of y]

    @classmethod
    def prior(cls, jobs: int, noises: int) -> Frames:
        return cls(np.zeros((jobs, noises)), np.tile(np.eye(noises), (jobs, 1, 1)))

    def at(self, jobs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """[job, point, noise], for y [point, axis]."""
        return self.centre[jobs, None] + y @ self.scale[jobs].transpose(0, 2, 1)


def find_modes(
    log_posterior: Callable[[np.ndarray, np.ndarray], np.ndarray], start: Frames, jobs: np.ndarray
) -> tuple[Frames, np.ndarray]:
    """The frames of some jobs and the heights [job] of their modes, by Newton's method on differences of one width.

    `log_posterior` takes jobs and what `at` gives. The result need only be near, since the lattice that is laid
    over it judges its own error.
    """
    frames, count = Frames(start.centre.copy(), start.scale.copy()), start.centre.shape[1]
    unit, pairs = np.eye(count), list(combinations(range(count), 2))
    diagonals = [side * (unit[i] + unit[j]) for i, j in pairs for side in (1, -1)]
    y = np.array([np.zeros(count), *unit, *-unit, *diagonals])
    jobs, best, best_centre = jobs[: len(jobs) * bool(count)], np.full(len(start.centre), -np.inf), start.centre.copy()
    for _ in range(_MOST_STEPS):
        if not len(jobs):
            break
        found = log_posterior(jobs, frames.at(jobs, y))
        worse, blind = found[:, 0] < best[jobs] - _CENTRED, ~np.isfinite(found).all(axis=1)
        # A step that lost height is halved. Where the model fails nearby, the frame shrinks about the best point.
        frames.centre[jobs[worse]] = (frames.centre[jobs[worse]] + best_centre[jobs[worse]]) / 2
        lost = jobs[blind & ~worse]
        frames.centre[lost] = frames.at(lost, y)[np.arange(len(lost)), found[blind & ~worse].argmax(axis=1)]
        frames.scale[lost] /= 2
        own, found = jobs[~worse & ~blind], found[~worse & ~blind]
        best[own], best_centre[own] = found[:, 0], frames.centre[own]
        up, down = (found[:, 1 + k * count : 1 + (k + 1) * count] - found[:, :1] for k in (0, 1))
        curvature = -(up + down)[:, :, None] * unit
        for k, (i, j) in enumerate(pairs):
            along = 2 * found[:, 0] - found[:, 1 + 2 * count + 2 * k : 3 + 2 * count + 2 * k].sum(axis=1)
            curvature[:, i, j] = curvature[:, j, i] = (along - curvature[:, i, i] - curvature[:, j, j]) / 2
        sizes, axes = np.linalg.eigh(curvature)
        sizes = sizes.clip(_MOST_GROWTH**-2)
        step = np.einsum("jab,jb,jcb,jc->ja", axes, 1 / sizes, axes, (up - down) / 2)
        move = np.einsum("jab,jb->ja", frames.scale[own], step)
        frames.centre[own] += move / np.maximum(np.linalg.norm(move, axis=1) / _LONGEST_STEP, 1.0)[:, None]
        # The scale is kept symmetric, so that the axes of y mean the same for nearby parameters.
        left, widths, _ = np.linalg.svd(frames.scale[own] @ axes / np.sqrt(sizes.clip(max=_MOST_SHRINKING**2))[:, None])
        scale = left * widths.clip(max=_WIDEST)[:, None] @ left.transpose(0, 2, 1)
        change = np.abs(np.log(np.linalg.svd(np.linalg.solve(frames.scale[own], scale), compute_uv=False))).max(axis=1)
        frames.scale[own] = scale
        jobs = np.setdiff1d(jobs, own[(np.linalg.norm(step, axis=1) < _CENTRED) & (change < _SCALED)])
    return frames, best
