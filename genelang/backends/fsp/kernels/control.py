"""Chooses the order of the next steps, and their slack, from the last ones. `system` and `bdf` define the terms.

Where a gene switches quickly, steps shrink to follow the shares of its states. An error in those shares is forgotten
as the states mix, and all that lasts is what it has done to the counts meanwhile. The *slack* is the factor by which
the local error may then exceed its tolerance. The global error has no slack, and shows whatever does last.
"""

from typing import Any

import numpy as np

from genelang.backends.fsp.kernels.bdf import HIGHEST_ORDER, TIMES, ideal_step, lagrange, next_share, on_ladder
from genelang.backends.fsp.kernels.generator import fastest_move
from genelang.backends.fsp.kernels.steps import in_ring, latest_step
from genelang.backends.fsp.kernels.system import LANES, SLACK
from genelang.backends.fsp.kernels.vectors import clear, combine, distance
from genelang.jit.decorators import inlined, routine
from genelang.jit.intrinsics import pointer

# Smaller errors, over their tolerance, count as this one, so that rounding noise decides no step and no order.
NEGLIGIBLE = 3e-4
# An order is left where its backward difference is above this share of the one before, and taken up only below this
# part of that share. The highest is by far the least stable, and has its own share where a step spans so many moves.
_LOWER_FROM, _RAISE_BELOW, _LOWER_HIGHEST_FROM, _MANY_MOVES = 0.6, 0.8, 0.25, 5.0
_WORTH_LOWERING = 1.1  # the gain in step for which the order drops otherwise
_STARTING_STEPS = 6  # for each order: until then, the differences still show the start
# The slack is at most this, since more shows in the derivatives by the time of a switch, and at most this part of what
# `_lasting_share` allows. Rates are trusted to stay for so many steps.
_MOST_SLACK, _SLACK_SAFETY, _STEPS_AT_THESE_RATES = 22.0, 0.5, 1000.0


@routine
def _error_at_order(s: Any, order: int) -> float:
    """What the last step's error would have been at this order."""
    head = latest_step(s)
    now = s.times[head % TIMES]
    lagrange(s.times, head - 1, order + 1, now, s.coefficients)
    combine(s.history, s.size, s.size, head - 1, order + 1, s.coefficients, s.coefficients, s.guess, s.guess)
    gap = distance(s, in_ring(s.history, s.size, head), s.guess)
    share = (now - s.times[(head - 1) % TIMES]) / (now - s.times[(head - order - 1) % TIMES])
    return max(gap * share * (1 - next_share(s.times, head - 1, order)) / s.control[SLACK], NEGLIGIBLE)


@inlined
def _difference(s: Any, error: float, order: int) -> float:
    """The size of the backward difference that causes this local error, on even steps."""
    return (order + 1) * error / (1 - next_share(s.times, latest_step(s) - 1, order))


@routine
def _stable_decay(s: Any, order: int, step: float) -> float:
    """The ratio of successive backward differences above which an order is taken to be unstable."""
    if order == HIGHEST_ORDER and step * fastest_move(s) > _MANY_MOVES:
        return _LOWER_HIGHEST_FROM
    return _LOWER_FROM if order > 2 else np.inf


@routine
def best_order(s: Any, order: int, taken: int, step: float, error: float) -> tuple[int, float]:
    """The order that allows the longest step, and by what factor that is longer than at the present order.

    `taken` counts the steps since the start, and `error` is that of the last. From order 3 on, the formulas are
    unstable for some short waves that drift along the counts. Such a wave shows as differences that fall off slowly,
    and the order then drops until it is damped.
    """
    present, best, gain = ideal_step(step, error, order), order, 1.0
    # Just after a start, the higher order is worth taking before it shows a gain.
    settled = taken > _STARTING_STEPS * order
    if order > 1:
        lower = _error_at_order(s, order - 1)
        ratio = ideal_step(step, lower, order - 1) / present
        if settled and _difference(s, error, order) > _stable_decay(s, order, step) * _difference(s, lower, order - 1):
            return order - 1, ratio
        if ratio > _WORTH_LOWERING:
            best, gain = order - 1, ratio
    if order < min(HIGHEST_ORDER, taken - 1):
        higher = _error_at_order(s, order + 1)
        ratio = ideal_step(step, higher, order + 1) / present
        decay = _difference(s, higher, order + 1) / _difference(s, error, order)
        falls_fast = decay < _RAISE_BELOW * _stable_decay(s, order + 1, step)
        if (ratio > gain and falls_fast) if settled else 2 * ratio > gain:
            best, gain = order + 1, ratio
    return best, gain


@routine
def _lasting_share(s: Any, lane: int, y: Any, guess: Any, wait: float) -> float:
    """About the share of the error y − guess, in L1, that is left after a `wait` at the rates of a lane.

    It is the share that lies in the counts' own distribution, plus what is left of that in the gene's distribution.
    The latter falls at the rate at which transitions join gene states whose errors have opposite signs.
    """
    by_gene, whole, of_counts = s.rhs, 0.0, 0.0
    clear(by_gene, s.block)
    for point in range(s.points):
        own, predicted = pointer(y, point * s.block), pointer(guess, point * s.block)
        summed, size = 0.0, 0.0
        for gene in range(s.block):
            gap = own[gene] - predicted[gene]
            by_gene[gene] += gap
            summed, size = summed + gap, size + abs(gap)
        of_counts, whole = of_counts + abs(summed), whole + size
    cancelled = 0.0
    for e in range(s.entries):
        # The first column of weights is 1 at every point.
        if s.column[e] == 0 and by_gene[s.gene_from[e]] * by_gene[s.gene_to[e]] < 0:
            cancelled += 2 * s.rates[e * LANES + lane] * abs(by_gene[s.gene_from[e]])
    return of_counts / whole + whole / (whole + cancelled * wait) if whole > 0 else 1.0


@routine
def next_slack(s: Any, lane: int, taken: int, step: float, error: float, wait: float) -> float:
    """The slack of the next steps, after `best_order` has left a predictor in `guess`. A result is due after `wait`."""
    # A negligible error may be rounding noise, which must not decide the steps.
    if error == NEGLIGIBLE:
        return s.control[SLACK] if wait >= _STEPS_AT_THESE_RATES * step else 1.0
    # The slack changes slowly, unless it has to run out before that result.
    if taken // LANES % 2 and (s.control[SLACK] == 1 or wait >= _STEPS_AT_THESE_RATES * step):
        return s.control[SLACK]
    wait = min(max(wait - LANES * step, 0.0), _STEPS_AT_THESE_RATES * step)
    share = _lasting_share(s, lane, in_ring(s.history, s.size, latest_step(s)), s.guess, wait)
    return on_ladder(max(1.0, min(_MOST_SLACK, _SLACK_SAFETY / share)), 2)
