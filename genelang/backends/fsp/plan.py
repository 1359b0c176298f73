"""The plan of an FSP solve: its box and its tolerances, and how the box changes from solve to solve.

A *box* gives the highest count on each axis of the lattice. It grows along the axes where probability leaks out. Every
so often it is *reviewed*, and where it has room to spare, the next solve puts a smaller one *on trial*. A review that
changes nothing makes reviews rarer.

A burst that is a transition for each size counts as leaking from the *burst limit* on, which grows and is reviewed too.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

Box = tuple[int, ...]

# Bounds are rungs of this geometric ladder, so that solves share their projections.
_LADDER = sorted({round(4 * 1.1**i) for i in range(330)})
_ROUND_DOWN = 1.04  # a bound that is this little above a rung may try that rung
# Solves between two reviews of a box that has settled. The shortest outlasts the few solves by which a likelihood
# tunes the plan that it keeps, so that this plan has no trial pending.
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 7, 63
_LEAKING_SHARE = 0.1  # of the largest leak, from which an axis is made longer
# The most rungs that a box climbs at once, by whether it has one axis: each further axis multiplies the states.
_FASTEST_CLIMB = {True: 8, False: 3}
_SPARE_COUNTS = {True: 16, False: 6}  # that a first box has beyond the data, by whether it has under three axes
_FIRST_MARGIN = {True: 1.6, False: 1.1}  # its size over the largest count, by whether states are cheap
_REVIEW_MARGIN = 0.3  # the share of the allowed leak that a shrunk box aims at
_LEAST_SHRUNK = 0.5  # the share of a bound that one review leaves at least
_FIRST_BURST_LIMIT, _NO_BURST_LIMIT = 40, 2**40
_SHRINK_POWER = 0.6  # below 1, since most tails fall faster than the geometric one that a review assumes


class Tolerances(NamedTuple):
    """What a step's error and the projection's leak may be.

    A step's error is held within `bulk` in L1, and within `tail` relative to each probability that is above a floor.
    """

    bulk: float
    tail: float
    limits: np.ndarray  # [time, (floor, leak)], never falling; the last row serves any further times
    corrected: bool = True  # whether the global error is solved for

    def tighter(self, factor: float) -> Tolerances:
        """With the tolerances of a step divided by this factor."""
        return self._replace(bulk=self.bulk / factor, tail=self.tail / factor)

    def with_limits(self, floors: np.ndarray, leaks: np.ndarray) -> Tolerances:
        """With these limits for each time, lowered so that what a time needs holds for all times before it."""
        limits = np.column_stack(np.broadcast_arrays(floors, leaks))
        return self._replace(limits=np.minimum.accumulate(limits[::-1])[::-1].copy())


class Plan(NamedTuple):
    """The FSP's plan, in the sense of `backends.base`."""

    box: Box
    tolerances: Tolerances
    least: Box  # the counts that the box must hold, whatever their probability
    most_states: int = 0  # of any projection that has served
    logarithmic: bool = False  # whether a steady state is computed as logarithms, for cells that are very rare
    before_shrinking: Box | None = None  # the box that served last, while a smaller one is on trial
    too_small: Box | None = None  # on each axis, a bound that has leaked on trial since the box last settled, or 0
    until_review: int = 0  # solves
    review_interval: int = 0  # the solves that were to pass after the last review
    burst_limit: int = _FIRST_BURST_LIMIT


def _rung(bound: float, above: int = 0) -> int:
    """The lowest rung that is at least `bound`, or the one that is so many higher."""
    return _LADDER[min(bisect_left(_LADDER, bound) + above, len(_LADDER) - 1)]


def holding(box: Box, counts: Iterable[float]) -> Box:
    """The box, made long enough for these counts."""
    return tuple(bound if bound >= count else _rung(count, 1) for bound, count in zip(box, counts, strict=True))


def first_plan(fixed: Box, least: Box, stationary: bool, tolerances: Tolerances) -> Plan:
    """The plan for a first solve, with some room beyond the counts `least`.

    `fixed` is the length of each axis that has a natural end, and 0 for the others.
    """
    spare, margin = _SPARE_COUNTS[len(least) < 3], _FIRST_MARGIN[stationary or len(least) == 1]
    return Plan(tuple(end or _rung(spare + margin * n) for end, n in zip(fixed, least, strict=True)), tolerances, least)


def leaking_axes(leak: np.ndarray) -> list[bool]:
    """Whether each axis has a noticeable share in a leak. A NaN counts as leaking."""
    return (~(leak < _LEAKING_SHARE * leak.max())).tolist()


def grown(plan: Plan, leak: np.ndarray, attempt: int) -> Plan:
    """The plan to try after its box has leaked so much along each axis. Later attempts take longer strides."""
    leaking = leaking_axes(leak)
    if before := plan.before_shrinking:
        axes = list(zip(leaking, plan.box, before, strict=True))
        # A trial has failed, so the next box lies between it and the one that served.
        if any(leaks and now < then for leaks, now, then in axes):
            box = tuple(_rung(max(now + 1, (now * then) ** 0.5)) if leaks else now for leaks, now, then in axes)
            known = plan.too_small or (0,) * len(box)
            too_small = tuple(now if leaks else bound for (leaks, now, _), bound in zip(axes, known, strict=True))
            return plan._replace(box=box, too_small=too_small)
    rungs = min(2 * attempt, _FASTEST_CLIMB[len(plan.box) == 1])
    box = tuple(_rung(bound, rungs) if leaks else bound for leaks, bound in zip(leaking, plan.box, strict=True))
    # A stride may overshoot, so the next review comes sooner.
    interval = plan.review_interval // 2 if plan.review_interval > _SHORTEST_INTERVAL else 0
    return plan._replace(box=box, review_interval=interval, until_review=interval)


def with_larger_bursts(plan: Plan) -> Plan:
    """The plan with twice the burst limit."""
    return plan._replace(burst_limit=min(2 * plan.burst_limit, _NO_BURST_LIMIT))


def with_bursts_to(plan: Plan, size: int) -> Plan:
    """The plan with a burst limit that is a little above this size, unless it has done away with the limit."""
    if plan.burst_limit == _NO_BURST_LIMIT:
        return plan
    return plan._replace(burst_limit=min(plan.burst_limit, max(_rung(size, 2), _FIRST_BURST_LIMIT)))


def in_logarithms(plan: Plan) -> Plan:
    """The plan for cells that are too rare for doubles, and so may come of a burst of any size."""
    return plan._replace(logarithmic=True, burst_limit=_NO_BURST_LIMIT)


def widened(plan: Plan, axes: Iterable[int], factor: float) -> Plan:
    """The plan with these axes longer by a factor, for good, and with bursts of any size."""
    chosen = set(axes)
    least = tuple(_rung(factor * plan.box[axis]) if axis in chosen else n for axis, n in enumerate(plan.least))
    return plan._replace(box=holding(plan.box, least), least=least, burst_limit=_NO_BURST_LIMIT)


def without_review(plan: Plan, states: int) -> Plan:
    """The plan for the next solve, after this one has served with so many states while no review was due."""
    box, tolerances, least, most_states, logarithmic, _, _, until_review, interval, bursts = plan
    most_states, until_review = states if states > most_states else most_states, until_review and until_review - 1
    return Plan._make((box, tolerances, least, most_states, logarithmic, None, None, until_review, interval, bursts))


def reviewed(plan: Plan, fixed: Box, leaks: np.ndarray, allowed: np.ndarray) -> Plan:
    """The plan for the next solve, after this one has served with the `leaks` [time, axis] and `allowed` [time]."""
    # In a geometric tail, log leak is in proportion to the bound.
    room = np.log(_REVIEW_MARGIN * allowed / max(1, len(fixed)))
    needed = (room[:, None] / np.log(leaks.clip(1e-300, 0.5))).max(axis=0)
    lowest = map(max, plan.least, (bound + 1 for bound in plan.too_small)) if plan.too_small else plan.least
    axes = zip(
        fixed, plan.box, (needed**_SHRINK_POWER / _ROUND_DOWN).clip(_LEAST_SHRUNK, 1).tolist(), lowest, strict=True
    )
    box = tuple(end or min(bound, _rung(max(bound * share, least))) for end, bound, share, least in axes)
    if box != plan.box:
        return plan._replace(box=box, before_shrinking=plan.box)
    interval = min(max(2 * plan.review_interval + 1, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)
    return plan._replace(before_shrinking=None, too_small=None, until_review=interval, review_interval=interval)
