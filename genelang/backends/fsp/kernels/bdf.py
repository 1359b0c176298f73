"""Backward differentiation formulas (BDF) on uneven steps, and the choice of the steps' lengths.

With P the polynomial through the last k + 1 values, the formula of order k is  y′ = P′ + σ (y − P),  so a step solves
(σ − A) y = σ P − P′. Any σ gives that order. The plain formula has σ = Σ 1 / (t − tⱼ) over the last k times, and one
more term would give the next order. A share of that term takes as much off the error, at a little cost in stability:
these are the numerical differentiation formulas of Shampine and Reichelt 1997.

Times lie in a ring of `TIMES`, indexed by the step's number, and `head` is that of the latest value.
"""

import math
from typing import Any

import numpy as np

from genelang.backends.fsp.kernels.system import LANES
from genelang.backends.fsp.kernels.vectors import TERMS
from genelang.jit.decorators import inlined, routine

TIMES = 16  # enough for the values that a formula reads, and for the steps that are laid out ahead
STEP_RUNGS = 16  # in a doubling, on the ladder that the lengths of steps come from
HIGHEST_ORDER = 5  # that of order 6 is stable in too narrow a sector
# That share by order, −κ γ (k + 1) in their terms. It extrapolates from the oldest value, which amplifies rounding
# where steps grow fast. So order 1 has none, nor has a step that is so many times the oldest that its formula reads.
# That factor lies between the rungs of the ladder, so that rounding decides no comparison with it.
_NEXT_SHARE, _MOST_EXTRAPOLATION = (0.0, 0.0, 0.5, 0.6, 0.43, 0.0), 3.95
TARGET = 0.3  # the error that steps aim at, where 1 is the most that is accepted
# The most that one step may exceed the last, by order, so that a run of such steps hardly amplifies errors.
_GROWTH = (0.0, 30.0, 2.3, 1.6, 1.35, 1.2)
FIRST_GROWTH = _GROWTH[1]
_STRETCH = 1.05  # a step may be this much longer, if it then reaches its goal
# An even step is kept while the ideal one lies between these multiples of it, since a change costs a factorisation.
# It then changes to this share of the ideal, and at most doubles.
_KEEP_FROM, _KEEP_TO, _EVEN_SAFETY = 0.9, 1.6, 0.85
# A trend in the ideal step is followed down to this ratio, and up to this one. Growth is damped by this power, since a
# step that is too long is lost, and one that is too short is not.
_LEAST_TREND, _MOST_TREND, _TREND_DAMPING = 0.6, 2.0, 0.8


@routine
def lagrange(times: Any, head: int, count: int, t: float, weights: Any) -> None:
    """Sets the weights of P(t) = Σ weights[j] y[head − j], the polynomial through the latest `count` values."""
    for j in range(TERMS):
        weight = 0.0
        if j < count:
            weight, own = 1.0, times[(head - j) % TIMES]
            for m in range(count):
                if m != j:
                    weight *= (t - times[(head - m) % TIMES]) / (own - times[(head - m) % TIMES])
        weights[j] = weight


@inlined
def reciprocal_sum(times: Any, head: int, count: int, t: float) -> float:
    """Σ 1 / (t − tⱼ) over the latest `count` times, which is σ for the formula of that order."""
    result = 0.0
    for j in range(count):
        result += 1 / (t - times[(head - j) % TIMES])
    return result


@routine
def next_share(times: Any, head: int, order: int) -> float:
    """The share of the next order's term in the formula for the step after `head`."""
    step = times[(head + 1) % TIMES] - times[head % TIMES]
    oldest = times[(head + 1 - order) % TIMES] - times[(head - order) % TIMES]
    return _NEXT_SHARE[order] if step < _MOST_EXTRAPOLATION * oldest else 0.0


@routine
def coefficients(times: Any, head: int, count: int, sigma: float, guess: Any, rhs: Any) -> float:
    """Sets the weights of the latest `count` values in P and in σ P − P′, at the next time.

    The result times (y − P) is the formula's *defect*: by how much the true solution fails to meet it.
    """
    t = times[(head + 1) % TIMES]
    lagrange(times, head, count, t, guess)
    excess = reciprocal_sum(times, head, count, t) - sigma
    for j in range(TERMS):
        rhs[j] = guess[j] * (1 / (t - times[(head - j) % TIMES]) - excess) if j < count else 0.0
    return excess


@routine
def lay_out_steps(
    times: Any, head: int, order: int, step: float, ratio: float, goal: float, even: bool, sigma: Any
) -> int:
    """Sets the times and σ of up to four steps that grow by `ratio`, none beyond `goal`, and gives their number.

    With `even`, σ depends on the step alone, so that equal steps have equal matrices.
    """
    for lane in range(LANES):
        now = times[(head + lane) % TIMES]
        last = goal - now <= _STRETCH * step
        # Two equal steps take the place of a whole one and a short one.
        if goal - now < 2 * step:
            step, ratio = goal - now if last else (goal - now) / 2, 1.0
        t = times[(head + lane + 1) % TIMES] = goal if last else now + step
        leading, share = 0.0, next_share(times, head + lane, order)
        for j in range(order + (share > 0)):
            span = (j + 1) * step if even else t - times[(head + lane - j) % TIMES]
            leading += (share if j == order else 1.0) / span
        for rest in range(lane, LANES):
            sigma[rest] = leading
        if last:
            return lane + 1
        step *= ratio
    return LANES


@routine
def ideal_step(step: float, error: float, order: int) -> float:
    """The length at which a step that had this error would have had the `TARGET`."""
    return step * math.pow(TARGET / max(error, 1e-30), 1 / (order + 1))


@routine
def on_ladder(value: float, rungs: int) -> float:
    """The nearest power of 2^(1 / rungs).

    With steps from such a ladder, nearby values of the parameters take the very same steps. The solution is then
    smooth in them, but for rare and small jumps, as an optimiser that takes differences needs.
    """
    return 2.0 ** (np.rint(rungs * math.log2(value)) / rungs)


@routine
def next_steps(last: float, ideal: float, trend: float, order: int, even: bool) -> tuple[float, float]:
    """The first of the next four steps, and their ratio. `trend` is how the ideal step has grown from step to step."""
    if even and order > 1:
        keep = _KEEP_FROM * last < ideal < _KEEP_TO * last
        return last if keep else on_ladder(min(_EVEN_SAFETY * ideal, 2 * last), STEP_RUNGS), 1.0
    trend = max(trend, _LEAST_TREND) if trend < 1 else min(trend**_TREND_DAMPING, _GROWTH[order], _MOST_TREND)
    first = min(ideal * trend, last * _GROWTH[order])
    fourth = min(ideal * trend**4, first * _GROWTH[order] ** 3)
    return on_ladder(first, STEP_RUNGS), on_ladder((fourth / first) ** (1 / 3), 2 * STEP_RUNGS)
