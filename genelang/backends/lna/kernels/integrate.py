"""Integrates the moment equations along the macroscopic path, through switches, kinks and interventions.

Each *transition* (m, F, Q) from one time to a later one is integrated from (m, I, 0), as a block of `layout`. The
moments at each time are then those at the time before, carried by the transition between them. A step is explicit or,
where the equations are stiff, implicit.
"""

import math
from typing import Any

import numpy as np

from genelang.backends.lna.kernels.blocks import Memory, System, add_scaled, compose, congruence, copy
from genelang.backends.lna.kernels.explicit import explicit_step
from genelang.backends.lna.kernels.functions import evaluate_block, record_fault, violated
from genelang.backends.lna.kernels.implicit import ORDER, implicit_step
from genelang.backends.lna.kernels.kinks import CROSSED, NONE_CROSSED, OVERSHOT, crossed_kink, step_towards_kinks
from genelang.backends.lna.kernels.layout import (
    DONE,
    FIRST_STEP,
    STAGES,
    STALLED,
    STEP,
    STEPS_LEFT,
    TOO_LONG,
    VIOLATED,
    open_function,
    open_system,
)
from genelang.backends.lna.kernels.slope import TINY_VARIANCE, rate_time, slope
from genelang.jit.decorators import routine, slow_kernel
from genelang.jit.intrinsics import call, pointer
from genelang.jit.search import count_up_to

# Explicit steps are stable up to about 6 / (fastest rate), and cost a tenth of implicit ones. So a stretch is stiff if
# it would take some fifty of them.
_STABLE, _STIFF = 6.0, 300.0
_SAFETY = 0.9  # the share of the longest step that the error allows, so that few are rejected
_FASTEST_GROWTH, _FASTEST_SHRINKING = 6.0, 0.1  # of one step over the last
_CUT_SHORT = 1e-3  # a step with this share of the wanted length and of the allowed error has measured only rounding
_INSIDE = 1e-10  # relative to the time: nearer to the end of a stretch, a held switch may be wrong by rounding
_LEAST_OF_TIME, _LEAST_OF_SPAN = 1e-15, 1e-40  # a shorter step has stalled; the second serves near t = 0
_PRELOAD_AFTER = 2  # transitions of like length in a row, with nothing happening in them


@routine
def _fails(s: System, t: float, y: Memory) -> bool:
    """Whether a constraint has failed in the last slope, and does so at this time and state too."""
    if not violated(s, s.rhs_function, t, y):
        return False
    call(open_function(s.rhs_function).values, rate_time(s, t), y, s.p, s.scratch, s.checks)
    return violated(s, s.rhs_function, rate_time(s, t), y)


@routine
def _fastest_rate(s: System) -> float:
    """About the fastest rate at which Q relaxes: twice the largest entry on the diagonal of A."""
    fastest = 0.0
    for i in range(s.n):
        fastest = max(fastest, 2 * abs(s.coefficients[(1 + i) * s.width + i]))
    return fastest


@routine
def _advance(s: System, y: Memory, t: float, end: float, fresh: bool) -> int:
    """Integrates the block y over a stretch in which the rates are smooth in time, and gives a status.

    It is `fresh` at the start of a transition, whose first step is taken as long as that of the one before.
    """
    control, span = s.control, end - t
    inside = _INSIDE * max(abs(t), abs(end))
    checked = span > 2 * inside  # whether the stretch is long enough to read the constraints in it
    wanted, overshoot = control[FIRST_STEP if fresh else STEP], np.inf
    while t < end:
        slope(s, t, y, s.stages)
        if checked and _fails(s, min(t + inside, end - inside), y):
            return VIOLATED
        fastest = _fastest_rate(s)
        stiff = span * fastest > _STIFF and min(wanted, end - t) * fastest > _STABLE / 3
        steps = np.ceil((end - t) / (wanted if stiff else min(wanted, _STABLE / fastest)))
        h = (end - t) / max(steps, 1.0)
        if s.kinks:
            allowed = min(step_towards_kinks(s, t, y), 0.5 * overshoot)
            if allowed < h:
                h, steps = allowed, 2.0
        error = implicit_step(s, t, h, y, fastest) if stiff else explicit_step(s, t, h, y)
        # The explicit method's error goes with h⁸, and three roots are quicker than a power.
        factor = _SAFETY * (error ** (-1 / ORDER) if stiff else 1 / math.sqrt(math.sqrt(math.sqrt(error))))
        crossing = crossed_kink(s, t + h, s.trial) if s.kinks and error <= 1 else NONE_CROSSED
        overshoot = h if crossing == OVERSHOT else np.inf
        if crossing == CROSSED:
            _add_time_shift(s, s.trial, y, t, s.kink_shifts, 1.0)
        if error <= 1 and crossing != OVERSHOT:
            t = end if steps <= 1 else t + h
            copy(y, s.trial, s.extent)
            if crossing == CROSSED:
                _add_time_shift(s, y, y, t, s.kink_shifts, -1.0)
            # A step that an edge or a kink has cut far short says nothing of how long the next can be.
            if h > _CUT_SHORT * wanted or error > _CUT_SHORT:
                wanted = min(factor * h, max(_FASTEST_GROWTH * h, min(wanted, 1e300)))
            if fresh:
                control[FIRST_STEP], fresh = wanted, False
            if checked and t == end and _fails(s, end - inside, y):
                return VIOLATED
        elif crossing != OVERSHOT:
            wanted = h * (factor if factor > _FASTEST_SHRINKING else _FASTEST_SHRINKING)
        control[STEPS_LEFT] -= 1
        if control[STEPS_LEFT] < 0 or not wanted > _LEAST_OF_TIME * abs(t) + _LEAST_OF_SPAN * span:
            # A rate that is about to become undefined is the likelier cause, and the better message.
            slope(s, min(t + inside, end), y, s.stages)
            if _fails(s, min(t + inside, end), y):
                return VIOLATED
            record_fault(s, t, y)
            return TOO_LONG if control[STEPS_LEFT] < 0 else STALLED
    control[STEP] = wanted
    return DONE


@routine
def _add_time_shift(s: System, out: Memory, y: Memory, t: float, shifts: Memory, sign: float) -> None:
    """Adds sign · y′(t) · shifts[q] to each derivative q of `out`.

    Where an event's time τ moves with the parameters, the derivatives gain y′ dτ/dθ just before it, and lose y′ dτ/dθ
    just after it. `shifts` is dτ/dθ.
    """
    known = False
    for q in range(1, s.components):
        if shifts[q] != 0:
            if not known:
                slope(s, t, y, s.stages)
                known = True
            add_scaled(pointer(out, q * s.size), pointer(out, q * s.size), sign * shifts[q], s.stages, s.size)


@routine
def _time_or_never(times: Any, index: int) -> float:
    """times[index], or infinity beyond the last."""
    return times[index] if index < len(times) else np.inf


@routine
def _enter_segment(s: System, slots: np.ndarray, segment: int) -> None:
    """Sets the constants and the switches that generated code reads to those of a segment."""
    for j in range(s.parameters, slots.shape[1]):
        s.p[j] = slots[segment, j]


@routine
def _start_transition(s: System, y: Memory, origin: Memory) -> None:
    """Sets y = (m, I, 0) and `start_sd`, from the moments `origin`."""
    copy(y, s.zeros, s.extent)
    for q in range(s.components):
        copy(pointer(y, q * s.size), pointer(origin, q * s.size), s.width)
    for i in range(s.n):
        y[(1 + i) * s.width + i] = 1.0
        s.start_sd[i] = math.sqrt(abs(origin[(1 + s.n + i) * s.width + i]) + TINY_VARIANCE)


@routine
def _preload_covariance(s: System, y: Memory, minus: Memory) -> None:
    """Starts Q from C, the noise that the two transitions before y in memory gathered, and leaves −C in `minus`.

    From zero, Q has a transient twice as fast as any other, which would set the step size. C has that behind it,
    yet is small enough that taking F C Fᵀ away at the end loses no digits.
    """
    count, q = s.extent, (1 + s.n) * s.width
    last = pointer(y, -count)
    congruence(s, pointer(y, q), pointer(last, q), pointer(last, q - count), pointer(last, s.width), s.components)
    for at in range(0, count, s.size):
        add_scaled(pointer(minus, at), s.zeros, -1.0, pointer(y, at + q), s.n * s.width)


@routine
def _cross_edge(s: System, y: Memory, t: float, slots: np.ndarray, shifts: np.ndarray, segment: int) -> None:
    """Enters a segment at its edge t, which moves with the parameters by shifts[segment]."""
    by_component = s.spare
    copy(by_component, s.zeros, s.extent)
    for j in range(s.parameters):
        by_component[s.component_of[j]] = shifts[segment, j]
    _add_time_shift(s, y, y, t, by_component, 1.0)
    _enter_segment(s, slots, segment)
    _add_time_shift(s, y, y, t, by_component, -1.0)


@routine
def _intervene(s: System, y: Memory, t: float, function: int, shifts: Memory) -> int:
    """Follows y by an intervention's map, at a time t that moves by `shifts` [component]. Gives a status."""
    _add_time_shift(s, y, y, t, shifts, 1.0)
    if evaluate_block(s, function, t, y, s.spare) == VIOLATED:
        return VIOLATED
    compose(s, s.trial, y, s.spare)
    copy(y, s.trial, s.extent)
    _add_time_shift(s, y, y, t, shifts, -1.0)
    return DONE


@slow_kernel(
    "intp, f8[::1], intp[:, ::1], f8[::1], f8[:, ::1], f8[:, ::1], f8[::1], f8[::1], intp[::1], f8[:, ::1], intp[::1]",
    "f8[:, :, :, ::1], f8[:, :, :, ::1]",
)
def integrate_path(
    system: int, times: np.ndarray, pairs: np.ndarray, edges: np.ndarray, slots: np.ndarray, shifts: np.ndarray,
    stops: np.ndarray, event_times: np.ndarray, event_numbers: np.ndarray, event_shifts: np.ndarray,
    functions: np.ndarray, moments: np.ndarray, transitions: np.ndarray,
) -> int:  # fmt: skip
    """Fills transitions[k] with the map from times[pairs[k, 0]] to times[pairs[k, 1]], and gives a status.

    The first pairs are (0, 1), (1, 2), …, and with those it fills the `moments` at all times from the first.
    `edges` to `stops` are a `jit.schedule.Timeline` less its last edge. The events are the start and then the
    interventions, in order, with the number of each among the `functions`, and the derivatives of their times.
    """
    s = open_system(system)
    count, q, preloaded = s.extent, (1 + s.n) * s.width, pointer(s.stages, (STAGES - 1) * s.extent)
    copy(s.coefficients, s.zeros, count)
    copy(s.weights, s.zeros, count)
    s.control[FIRST_STEP] = s.control[STEP] = np.inf
    alike, span = 0, 0.0
    for k in range(len(pairs)):
        y, origin = pointer(transitions, k * count), pointer(moments, pairs[k, 0] * count)
        t, end = times[pairs[k, 0]], times[pairs[k, 1]]
        segment, stop = count_up_to(edges, t) - 1, count_up_to(stops, t)
        event, fresh = count_up_to(event_times, t) if k else 1, True
        _enter_segment(s, slots, segment)
        _start_transition(s, y, origin)
        uneventful = min(_time_or_never(edges, segment + 1), _time_or_never(event_times, event)) > end
        like_last = 0 < k < len(times) - 1 and 0.5 * span < end - t < 2 * span
        alike, span = alike + 1 if uneventful and like_last else 0, end - t
        if alike > _PRELOAD_AFTER:
            _preload_covariance(s, y, preloaded)
        if k == 0:
            _add_time_shift(s, y, y, t, pointer(event_shifts, 0), -1.0)
        while True:
            edge, event_time = _time_or_never(edges, segment + 1), _time_or_never(event_times, event)
            peak = _time_or_never(stops, stop)
            target = min(end, edge, event_time, peak)
            if target > t:
                status = _advance(s, y, t, target, fresh)
                if status != DONE:
                    return status
                t, fresh = target, False
            if edge <= t:
                segment += 1
                _cross_edge(s, y, t, slots, shifts, segment)
            elif event_time <= t:
                function = functions[event_numbers[event]]
                if _intervene(s, y, t, function, pointer(event_shifts, event * s.components)) != DONE:
                    return VIOLATED
                event += 1
            elif peak <= t:
                stop += 1
            else:
                break
        if alike > _PRELOAD_AFTER:
            congruence(s, pointer(y, q), pointer(y, q), preloaded, pointer(y, s.width), s.components)
        if k + 1 < len(times):
            compose(s, pointer(moments, (k + 1) * count), origin, y)
    return DONE
