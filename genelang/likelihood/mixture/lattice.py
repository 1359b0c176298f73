"""The trapezoid rule over a normal score, and the estimate of its error.

The *normal score* of a static noise is the standard normal value with the same quantile. A *lattice* is a set of
evenly spaced scores. A cell's *posterior* is the share of its probability that comes from each of them. For a smooth
integrand the error of the rule is the posterior's Fourier transform at the lattice's frequency, which falls faster
than any power of the step. It is extrapolated from the transform at a half and at a quarter of that frequency.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

LONGEST_STEP, FIRST_REACH = 0.8, 4.8  # with which the prior alone is integrated to 1e-13, and lacks 3e-7
_LEAST_REACH, _MOST_REACH = 3.9, 36.0  # the latter is where the normal density underflows
# A normal posterior's transform at the full frequency is the 4th power of that at half of it, and the 16th of that at a
# quarter. Skewed ones fall more slowly.
_FROM_HALF, _FROM_QUARTER = 3, 15
ROUGH_STEPPING, _ROUGH_END, ROUGH_REACH = 0.05, 2e-3, 3.1  # the first two are for each cell
_AIM, _SPARE = 0.3, 0.1  # shares of what is allowed: what a longer step aims at, and what dropped nodes may hold
_RUNGS = 8  # in a doubling of the step, which comes from a ladder so that nearby points share their nodes


class Lattice(NamedTuple):
    """The scores step · k, for k from `low` to `high`."""

    step: float
    low: int
    high: int

    @classmethod
    def covering(cls, step: float = LONGEST_STEP, low: float = -FIRST_REACH, high: float = FIRST_REACH) -> Lattice:
        return cls(step, math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9))

    @property
    def size(self) -> int:
        return self.high - self.low + 1

    @property
    def scores(self) -> np.ndarray:
        return self.step * np.arange(self.low, self.high + 1)

    def finer(self) -> Lattice:
        """A lattice that shares few nodes with this one and is more accurate, to check it against."""
        return self.covering(0.7 * self.step, self.low * self.step - 0.5, self.high * self.step + 0.5)


class Aim(NamedTuple):
    """What a lattice must achieve: the errors that its step and each of its ends may leave in a log-likelihood."""

    stepping: float
    end: float
    longest_step: float = LONGEST_STEP
    least_reach: float = _LEAST_REACH

    @classmethod
    def within(cls, allowance: float, longest_step: float = LONGEST_STEP) -> Aim:
        return cls(allowance / 2, allowance / 4, longest_step)

    @classmethod
    def rough(cls, cells: float) -> Aim:
        """For a search. The errors of the step have either sign, and so mostly cancel."""
        return cls(ROUGH_STEPPING * cells, _ROUGH_END * cells, least_reach=ROUGH_REACH)


class Judgement(NamedTuple):
    error: float  # in the log-likelihood
    refined: Lattice  # the same lattice if it will do, and else a better one that has all its nodes
    planned: Lattice  # for nearby points


def judge(lattice: Lattice, posterior: np.ndarray, weights: np.ndarray, aim: Aim, smooth: bool) -> Judgement:
    """From `posterior` [cell, score] and the cells' `weights`. Unless `smooth`, the integrand may have kinks."""
    k, sizes = np.arange(lattice.size), np.abs(weights)
    half, *quarter = (posterior @ np.array([1 - 2 * (k % 2), np.cos(k * np.pi / 2), np.sin(k * np.pi / 2)]).T).T
    narrow = 2 * np.minimum(quarter[0] ** 2 + quarter[1] ** 2, 1.0) ** (_FROM_QUARTER / 2)
    if smooth:
        stepping = float(sizes @ np.maximum(2 * np.abs(half / 2) ** _FROM_HALF, narrow))
    else:
        # At a kink, halving the step gains only a factor of about four.
        stepping = float(abs(weights @ half) + math.sqrt(sizes**2 @ half**2) + sizes @ narrow)
    mass = np.abs(sizes @ posterior)
    tails = [_beyond(ends, lattice.step) for ends in (mass[:2], mass[:-3:-1])]
    longer = [math.ceil(LONGEST_STEP / lattice.step) if tail > aim.end else 0 for tail in tails]
    most = math.floor(_MOST_REACH / lattice.step)
    refined = Lattice(lattice.step, max(lattice.low - longer[0], -most), min(lattice.high + longer[1], most))
    if stepping > aim.stepping:
        refined = Lattice(refined.step / 2, 2 * refined.low, 2 * refined.high)
    error = stepping + sum(tails)
    if refined != lattice:
        return Judgement(error, refined, refined)
    scores, spare = lattice.scores, _SPARE * aim.end
    low = min(scores[np.searchsorted(mass.cumsum(), spare).clip(1, len(k)) - 1], -aim.least_reach)
    high = max(scores[-np.searchsorted(mass[::-1].cumsum(), spare).clip(1, len(k))], aim.least_reach)
    step = min(_longer_step(lattice.step, stepping, _AIM * aim.stepping, float(sizes.sum()), smooth), aim.longest_step)
    return Judgement(error, lattice, Lattice.covering(step, max(low, scores[0]), min(high, scores[-1])))


def _beyond(ends: np.ndarray, step: float) -> float:
    """The posterior mass beyond a lattice, from that at its last node and at the one before, as a geometric series."""
    ratio = min(ends[0] / max(ends[1], 1e-300), math.exp(-0.2 * step))
    return float(ends[0] * ratio / (1 - ratio))


def _longer_step(step: float, error: float, aim: float, cells: float, smooth: bool) -> float:
    """The step at which the error would be about `aim`, if that is longer by enough to matter."""
    if not error < aim < cells:
        return step
    error = max(error, 1e-300)
    gain = math.sqrt(math.log(error / cells) / math.log(aim / cells)) if smooth else (aim / error) ** 0.25
    rungs = math.floor(_RUNGS * math.log2(min(gain, 1.5)))
    return step * 2 ** (rungs / _RUNGS)
