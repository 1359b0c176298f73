"""A steady start: the stationary distribution that the declared start leads to.

One elimination gives it, with its derivatives, as `kernels.steady` describes. That fails in two ways, and then the
logarithms of the probabilities are computed instead, with derivatives by central differences:

- a probability that is needed is too small for a double;
- a *valley* between two modes is so deep that rounding, or the elimination's own slight loss, decides their weights.

A projection that is too wide to eliminate is integrated, with time frozen, until it no longer changes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from genelang.backends.faults import several_steady_states
from genelang.backends.fsp.faults import Leaks, bad_rate, stalled
from genelang.backends.fsp.kernels.integrate import advance, restart
from genelang.backends.fsp.kernels.steady import connected, estimate_leak, log_stationary, stationary
from genelang.backends.fsp.kernels.system import BULK, CORRECT, FROZEN, MOST_STEPS, Status
from genelang.backends.fsp.workspace import Recurrence, Workspace
from genelang.diagnostics import AccuracyError, Diagnostic
from genelang.jit.schedule import Schedule
from genelang.model.checked import Values
from genelang.observation.classes import Classes
from genelang.observation.states import NO_DERIVATIVES, StateDistribution

_MOST_AMPLIFICATION = 1e11  # of a rounding error on its way into a derivative
_LEAST_MODE = 1e-250  # the probability below which a mode may not have been reached at all
_DIFFERENCE = 1e-6  # of a parameter's scale; logarithms are right to about 1e-13, which leaves seven digits
# Waiting for a steady state: each wait is longer than the last by this factor. A slow process hides behind fast ones
# for a while, so the change must stay below its limit for five waits, which span a factor of a thousand.
_LONGER, _UNCHANGED, _UNCHANGED_WAITS, _MOST_WAITS = 4, 1e-6, 5, 60
_SAME_STATE = 1e-4  # in L1, between the ends of waits from different modes
_STEPS_IN_ALL_WAITS, _WAIT_FLOOR = 100_000, 1e-12  # the second is the least probability that a wait must resolve
_DERIVATIVE_WEIGHT = 0.01  # in the change: derivatives need a hundredth of the accuracy of the probabilities


class FrozenRates(NamedTuple):
    """The rates of a steady start at time `t`, with each switch as it stands at the time `before`."""

    schedule: Schedule
    constants: np.ndarray  # the slots, before their switches are set
    t: float
    before: float
    values: Values

    def slots(self, step: np.ndarray | None = None) -> np.ndarray:
        """The slots that generated code reads, with the parameters moved by `step`."""
        slots = self.constants if step is None else self.schedule.with_parameters(self.constants[: len(step)] + step)
        return self.schedule.at(slots, self.before)

    def error(self, work: Workspace, status: int) -> Exception:
        """The error for a kernel that has ended with this status."""
        equation = work.projection.equation
        values = equation.network.with_parameters(self.values, self.constants[: len(equation.model.parameters)])
        return bad_rate(work, values, self.t) if status == Status.BAD_RATE else stalled(equation, self.t)


class Logarithms(NamedTuple):
    """A stationary distribution as logarithms."""

    log_probability: np.ndarray  # [state]
    scores: np.ndarray  # [state, parameter]: its derivatives
    lost: np.ndarray  # [axis], over exp(lost_log_scale)
    lost_log_scale: float

    def by_class(self, classes: Classes) -> StateDistribution:
        """The distribution summed over each class of states, on the scale of the class's most probable one."""
        log_scale = np.full(classes.count, -np.inf)
        np.maximum.at(log_scale, classes.label, self.log_probability)
        shares = np.exp(self.log_probability - np.nan_to_num(log_scale, neginf=0.0)[classes.label])
        sums = [np.bincount(classes.label, shares * column, classes.count) for column in (1.0, *self.scores.T)]
        derivatives = np.column_stack(sums[1:])[None] if len(sums) > 1 else NO_DERIVATIVES
        errors = np.zeros((1, classes.count))
        return StateDistribution(
            classes, sums[0][None], errors, derivatives, self.lost[None], log_scale[None], self.lost_log_scale
        )


def start_steady(
    work: Workspace, rates: FrozenRates, allowed: float, modes: np.ndarray | None, logarithmic: bool
) -> Logarithms | None:
    """Replaces the distribution in the workspace, which `restart` has set, by the steady state that it leads to.

    It raises Leaks if more probability than is `allowed` lies outside. `modes` are the stable points of the drift
    [point, axis]. With `logarithmic`, it also gives the logarithms.
    """
    several = modes is not None and len(modes) > 1
    if (address := work.direct_address) is None:
        if logarithmic:
            cause = "a cell is too rare to be scored in a steady state of so many states"
            raise AccuracyError(Diagnostic(cause, work.projection.equation.model.start.span, "check the rarest rows"))
        _wait_from_each_mode(work, rates, allowed, modes if several else None)
        return None
    pinned = None if modes is None or work.solver == "chain" else _solve_pinned(work, address, rates, modes)
    status, mode, pattern, amplification = pinned or stationary(address, rates.t, rates.slots(), -1, several)
    if status != Status.DONE:
        raise rates.error(work, status)
    # Which states are transient depends only on which rates are zero.
    known = work.recurrence
    if known is None or known.pattern != pattern or (several and not known.closed[: work.projection.states].all()):
        known = work.recurrence = _recurrence(work, address, mode, pattern)
    _, closed, transient, unique = known
    if transient is not None and unique:
        _add_transient_leak(work, transient)
    in_doubt = several and unique and _has_deep_valley(work, amplification, closed, modes)
    if not in_doubt and sum(work.leak.tolist()) > allowed:
        raise Leaks(work.leak, steady=True)
    if not unique:
        raise several_steady_states(work.projection.equation.model)
    if not (logarithmic or in_doubt):
        return None
    found = _logarithms(work, rates, closed)
    if (leak := found.lost * np.exp(found.lost_log_scale)).sum() > allowed:
        raise Leaks(leak, steady=True)
    states, p = work.projection.states, np.exp(found.log_probability)
    work.history[0, :states], work.leak[:] = p, leak
    for j, scale in enumerate(work.parameter_scale):
        work.sensitivities[0, j // 8, :states, j % 8] = p * found.scores[:, j] * scale
    return found if logarithmic else None


def _solve_pinned(
    work: Workspace, address: int, rates: FrozenRates, modes: np.ndarray
) -> tuple[int, int, int, float] | None:
    """What `stationary` gives with a pin at the first of the `modes`, which saves an elimination.

    That is the steady state of the declared start if the two lie in one closed set. If not, the start is put back.
    """
    if not len(modes):
        return None
    pin = work.projection.block * _nearest_points(work, modes[:1]).item()
    declared, leak = work.history[0].copy(), work.leak.copy()
    status, mode, pattern, _ = found = stationary(address, rates.t, rates.slots(), pin, len(modes) > 1)
    if status == Status.DONE and work.history[0, pin] > _LEAST_MODE:
        known = work.recurrence
        if known is None or known.pattern != pattern or not known.closed[pin]:
            known = _recurrence(work, address, mode, pattern)
        if known.unique and known.transient is None and known.closed[declared > 0].all():
            work.recurrence = known
            return found
    work.history[0], work.leak[:] = declared, leak
    return None


def _recurrence(work: Workspace, address: int, mode: int, pattern: int) -> Recurrence:
    """Searches the transitions to and from the most probable state, after `stationary`."""
    closed, returning = connected(address, mode, True), connected(address, mode, False)
    visited = (work.guess[: work.size] > 0) | closed
    transient = visited & ~closed
    return Recurrence(pattern, closed, transient if transient.any() else None, bool((visited <= returning).all()))


def _add_transient_leak(work: Workspace, transient: np.ndarray) -> None:
    """Counts as leaked what the shut exits have turned back on the way to the closed set."""
    projection = work.projection
    point, entry, axis = projection.exit.T
    state = point * projection.block + projection.gene_from[entry]
    rate = work.rates[entry, 0] * work.weights[0, point, projection.column[entry]]
    work.leak += np.bincount(axis, work.guess[state] * transient[state] * rate, len(work.leak))
    work.history[0, transient] = 0.0


def _nearest_points(work: Workspace, modes: np.ndarray) -> np.ndarray:
    """The point of the projection that is nearest to each of the `modes` [mode, axis]."""
    projection = work.projection
    # Mostly the rounded counts are a point, which spares the search.
    found = zip(projection.find(modes.round().astype(np.int64)).tolist(), modes, strict=True)
    return np.array([
        point if point < projection.points else np.abs(projection.counts - mode).sum(axis=1).argmin()
        for point, mode in found
    ])  # fmt: skip


def _has_deep_valley(work: Workspace, amplification: float, closed: np.ndarray, modes: np.ndarray | None) -> bool:
    """Whether rounding may have decided the weights of the `modes`, or their derivatives."""
    assert modes is not None
    shape, points = (work.projection.points, work.projection.block), _nearest_points(work, modes)
    heights = work.history[0, : work.projection.states].reshape(shape)[points].max(axis=1)
    recurrent = closed[: work.projection.states].reshape(shape)[points].any(axis=1)
    return bool((heights[recurrent] < _LEAST_MODE).any()) or not amplification < _MOST_AMPLIFICATION


def _logarithms(work: Workspace, rates: FrozenRates, closed: np.ndarray) -> Logarithms:
    """The stationary distribution within the `closed` states, as logarithms. It overwrites the workspace's."""
    address, projection = work.banded_address, work.projection
    parameters = projection.equation.model.parameters

    def solve(step: np.ndarray | None) -> np.ndarray:
        """The log-probabilities, with the parameters moved by `step`."""
        return log_stationary(address, rates.t, rates.slots(step), closed)

    scores = np.zeros((projection.states, len(work.parameter_scale)))
    for j, step in enumerate(np.diag(_DIFFERENCE * work.parameter_scale)):
        # At the end of a parameter's range the difference is taken on one side.
        up, down = (
            step * (parameters[j].low <= rates.constants[j] + side * step[j] <= parameters[j].high) for side in (1, -1)
        )
        with np.errstate(invalid="ignore"):
            scores[:, j] = np.nan_to_num((solve(up) - solve(-down)) / (up[j] + down[j]), posinf=0.0, neginf=0.0)
    found = solve(None)
    # The estimate of the leak is linear in the probabilities at the edge, so it may be made on their own scale.
    edge = (projection.exit[:, :1] * projection.block + np.arange(projection.block)).ravel()
    scale = float(np.nan_to_num(found[edge].max(initial=-np.inf), neginf=0.0))
    work.history[0, : projection.states], work.leak[:] = np.exp(np.minimum(found - scale, 0.0)), 0.0
    estimate_leak(address)
    return Logarithms(found, scores, work.leak.copy(), scale)


def _wait_from_each_mode(work: Workspace, rates: FrozenRates, allowed: float, modes: np.ndarray | None) -> None:
    """Waits from the declared start. With several modes, a wait from each must end in the same distribution."""
    control, ends = work.control.copy(), []
    declared = np.flatnonzero(work.history[0])
    starts = [
        (work.projection.block * point[None], np.ones(1))
        for point in (() if modes is None else _nearest_points(work, modes))
    ]
    try:
        for states, p in [*starts, (declared, work.history[0, declared])]:
            if starts:
                restart(work.address, states, p)
            _wait(work, rates, allowed)
            ends.append(work.history[work.head].copy())
    finally:
        work.control[:] = control
    if any(np.abs(end - ends[-1]).sum() > _SAME_STATE for end in ends):
        cause = "cells pass between the stable states so rarely that their shares in the steady state cannot be found"
        help = "in place of steady, start at the time and in the state in which your cells began"
        raise AccuracyError(Diagnostic(cause, work.projection.equation.model.start.span, help))


def _wait(work: Workspace, rates: FrozenRates, allowed: float) -> None:
    """Integrates, with time frozen, until ever longer waits change nothing."""
    model = work.projection.equation.model
    work.control[[BULK, CORRECT, FROZEN, MOST_STEPS]] = (
        min(work.control[BULK], _UNCHANGED),
        False,
        True,
        _STEPS_IN_ALL_WAITS,
    )
    limits, slots = np.array([[min(_WAIT_FLOOR, allowed), np.inf]]), rates.slots()[None]
    never, shifts, no_report = np.empty(0), np.zeros((1, len(model.parameters))), np.empty((0, 0))
    counts = np.repeat(work.projection.counts, work.projection.block, axis=0)
    wait, unchanged = 1.0, 0
    for _ in range(_MOST_WAITS):
        before, slopes_before = work.history[work.head].copy(), work.sensitivities[work.head].copy()
        work.leak[:] = 0.0
        edges = np.array([rates.t, rates.t + wait])
        status = advance(
            work.address, edges, slots, shifts, never, never, limits, no_report, no_report, NO_DERIVATIVES, no_report
        )
        if status != Status.DONE:
            raise rates.error(work, status)
        p, slopes = work.history[work.head], work.sensitivities[work.head]
        if p.sum() < 0.5:
            raise Leaks(work.leak, steady=True)
        # What has leaked is made up for, as if the exits were shut, and the boundary says how much lies beyond.
        slopes /= p.sum()
        p /= p.sum()
        slopes -= p[:, None] * slopes.sum(axis=1, keepdims=True)
        on_boundary = (counts >= work.projection.boundary) & (work.leak != 0)
        work.leak[:] = np.abs(p[: len(counts)]) @ (on_boundary * (1 + counts))
        if work.leak.sum() > allowed:
            raise Leaks(work.leak, steady=True)
        change = np.abs(p - before).sum() + _DERIVATIVE_WEIGHT * np.abs(slopes - slopes_before).sum(axis=1).max(
            initial=0
        )
        unchanged = unchanged + 1 if change < _UNCHANGED else 0
        if unchanged == _UNCHANGED_WAITS:
            return
        wait *= _LONGER
    cause = "the distribution is still changing after a very long time, so its steady state was not found"
    raise AccuracyError(Diagnostic(cause, model.start.span, "start at an early time instead, or use the LNA"))
