"""The one integrator of the master equation: backward differentiation of order 1 to 5, with variable steps.

`system` defines the terms, and `bdf` has the formulas. The equation is linear, so a step is one linear solve. Two more
systems share that step's matrix:

- the sensitivities, which are the exact derivatives of the discrete solution;
- the global error, which is driven by each step's defect. Results are corrected by it, and its size is reported.
"""

from typing import Any

import numpy as np

from genelang.backends.fsp.kernels.bdf import (
    FIRST_GROWTH,
    STEP_RUNGS,
    TIMES,
    coefficients,
    ideal_step,
    lagrange,
    lay_out_steps,
    next_share,
    next_steps,
    on_ladder,
)
from genelang.backends.fsp.kernels.control import NEGLIGIBLE, best_order, next_slack
from genelang.backends.fsp.kernels.generator import (
    add_leak,
    add_shift,
    has_bad_rate,
    set_rates,
    tabulate_weights,
)
from genelang.backends.fsp.kernels.steps import in_ring, latest_step, step_probabilities, step_sensitivities
from genelang.backends.fsp.kernels.system import (
    BULK,
    CORRECT,
    DERIVATIVES,
    FAILED,
    FLOOR,
    FROZEN,
    HEAD,
    LANES,
    MOST_STEPS,
    SLACK,
    STEPS,
    Status,
    open_system,
)
from genelang.backends.fsp.kernels.vectors import TERMS, clear, combine, group_distance
from genelang.jit.decorators import inlined, kernel, routine, slow_kernel
from genelang.jit.intrinsics import call, pointer
from genelang.jit.lanes import eights
from genelang.jit.search import count_up_to

_SENSITIVITY_SLACK = 100.0  # sensitivities may be this much less accurate than p
_NO_LIMIT = 0.02  # an error of p, over its tolerance, below which the sensitivities may be what limits the step
_UNSOLVED = 100.0  # the error of a step whose linear solver has failed: a shorter step has an easier matrix

_STILL_RAMPING = 100  # times the last step: while the ideal one is longer, the first order grows fastest

_FIRST_STEP = 1e-10  # of the way to the first output; it has no error estimate, and needs none at this size
_ROUNDING = 1e-15  # of a time
_SHORTEST_STEP = 1e-280  # whose reciprocal σ still leaves room below overflow
_REACHED = 1e-3  # of a step: a stop that is this near is passed
# After a rejection, the next step is this share of the ideal one, but at least this share of the last, or at the first
# order that one. The three steps that follow shrink by this ratio, since the ideal step is likely to go on falling.
_RETRY_SAFETY, _LEAST_RETRY, _LEAST_FIRST_ORDER_RETRY, _RETRY_RATIO = 0.9, 0.25, 0.03, 0.93


@inlined
def _present(s: Any) -> tuple[Any, Any]:
    """The probabilities and the sensitivities after the latest accepted step."""
    return in_ring(s.history, s.size, latest_step(s)), in_ring(s.sensitivities, 8 * s.size * s.groups, latest_step(s))


@routine
def _report(s: Any, count: int, weights: Any, row: int, reports: Any) -> None:
    """Interpolates the latest `count` values with these weights, and adds them up by class into a row of `reports`.

    Those are pointers to the probability and its error [row, class], the derivatives [row, class, 8 · group], and the
    leak [row, axis].
    """
    head, states, length = latest_step(s), s.points * s.block, 8 * s.size * s.groups
    probability, error = pointer(reports[0], row * s.classes), pointer(reports[1], row * s.classes)
    combine(s.history, s.size, s.size, head, count, weights, weights, s.guess, s.guess)
    for state in range(states):
        probability[s.label[state]] += s.guess[state]
    if s.control[CORRECT]:
        combine(s.errors, s.size, s.size, head, count, weights, weights, s.guess, s.guess)
        for state in range(states):
            probability[s.label[state]] -= s.guess[state]
            error[s.label[state]] += s.guess[state]
    for axis in range(s.axes):
        reports[3][row * s.axes + axis] = abs(s.leak[axis])
    if s.control[DERIVATIVES]:
        combine(s.sensitivities, length, length, head, count, weights, weights, s.guess, s.guess)
        first = pointer(reports[2], 8 * row * s.classes * s.groups)
        sums, values = eights(first), eights(s.guess)
        for group in range(s.groups):
            for state in range(states):
                sums[s.label[state] * s.groups + group] += values[group * s.size + state]
        for parameter in range(s.parameters):
            inverse = 1 / s.parameter_scale[parameter]
            for c in range(s.classes):
                first[8 * s.groups * c + parameter] *= inverse


@routine
def _step(s: Any, lane: int, t: float, p: Any, count: int, checked: bool) -> tuple[float, float]:
    """Solves for the values of the next step, from the latest `count`. Gives local errors over their tolerances.

    The first is that of the probabilities. The second is that of the sensitivities, if they are `checked` or the first
    is too small to limit the step, and else negative. The step's matrix is that of `lane`, whose rates were read at
    the time t with the slots p.
    """
    head, size, a = latest_step(s), s.size, s.coefficients
    a[2 * TERMS] = coefficients(s.times, head, count, s.sigma[lane], a, pointer(a, TERMS)) / s.sigma[lane]
    now = s.times[(head + 1) % TIMES]
    # The local error is this share of the distance between the predictor and the solution.
    share = (now - s.times[head % TIMES]) / (now - s.times[(head + 1 - count) % TIMES]) if count > 1 else 0.0
    share *= (1 - next_share(s.times, head, count - 1)) / s.control[SLACK]
    s.status[FAILED] = 0
    error, other = share * step_probabilities(s, lane, head, count, 1 / share), -1.0
    if error <= 1 and s.control[DERIVATIVES]:
        length = 8 * size * s.groups
        x = in_ring(s.sensitivities, length, head + 1)
        step_sensitivities(s, t, p, lane, head, count, in_ring(s.history, size, head + 1), x, s.guess)
        for first in range(0, length * (checked or error < _NO_LIMIT), 8 * size):
            guess = s.guess if s.step_group else pointer(s.guess, first)
            if s.step_group:
                combine(pointer(s.sensitivities, first), length, 8 * size, head, count, a, a, guess, guess)
            other = max(other, share * group_distance(pointer(x, first), guess, size))
    other /= _SENSITIVITY_SLACK * s.control[BULK]
    return _UNSOLVED if s.status[FAILED] else NEGLIGIBLE if error < NEGLIGIBLE else error, other


@routine
def _integrate_segment(
    s: Any, begin: float, end: float, p: Any, stops: np.ndarray, outputs: np.ndarray, limits: np.ndarray, row: int,
    reports: Any,
) -> tuple[int, int]:  # fmt: skip
    """Integrates from `begin` to `end`, between which the rates are smooth, starting afresh at the first order.

    `row` is the next of the `outputs` to report, and the other arguments are as in `advance`. It gives a Status and the
    new `row`. The steps' times count from `begin`, so that the first can be tiny.
    """
    length, stop = end - begin, count_up_to(stops, begin)
    # A rate may be undefined just beyond the end, which can lie a rounding error past its switch.
    latest = begin if s.control[FROZEN] else max(begin, end - _ROUNDING * abs(end))
    s.times[latest_step(s) % TIMES] = now = 0.0
    step, ratio = _FIRST_STEP * (min(length, outputs[row] - begin) if row < len(outputs) else length), FIRST_GROWTH
    s.control[SLACK] = 1.0
    order, taken, failures, own_error, of_sensitivities = 1, 0, 0, 0.0, 0.0
    while now < length:
        while stop < len(stops) and stops[stop] - begin <= now + _REACHED * step:
            stop += 1
        goal = min(length, stops[stop] - begin) if stop < len(stops) else length
        s.control[FLOOR] = limits[min(row, len(limits) - 1), 0]
        first, even = latest_step(s), s.even_steps != 0
        planned = lay_out_steps(s.times, first, order, step, ratio, goal, even, s.sigma)
        for lane in range(LANES):
            set_rates(s, min(begin + s.times[(first + min(lane + 1, planned)) % TIMES], latest), p, lane)
        call(s.factor, s)
        error, earliest, ideal = 0.0, 0.0, 0.0  # `earliest` is the ideal step after the first of these
        for lane in range(planned):
            then, count = s.times[(first + lane + 1) % TIMES], min(order, taken) + 1
            step, s.failure_time[0] = then - now, begin + then
            s.status[STEPS] += 1
            if step <= _ROUNDING * now or step < _SHORTEST_STEP or s.status[STEPS] > s.control[MOST_STEPS]:
                return Status.STALLED.value, row
            # On a chain, the sensitivities' error is extra work. One step in four tells it; a rough solve needs none.
            checked = not s.step_group or (lane == planned - 1 and s.control[CORRECT] != 0)
            own_error, measured = _step(s, lane, min(begin + then, latest), p, count, checked)
            of_sensitivities = measured if measured >= 0 else of_sensitivities
            error = of_sensitivities if of_sensitivities > own_error else own_error
            ideal = ideal_step(step, error, order)
            if not error <= 1:
                break
            earliest, now, taken = ideal if lane == 0 else earliest, then, taken + 1
            s.status[HEAD] += 1
            y = in_ring(s.history, s.size, latest_step(s))
            if has_bad_rate(s, lane, y):
                return Status.BAD_RATE.value, row
            if add_leak(s, lane, y, step) > limits[min(row, len(limits) - 1), 1]:
                return Status.LEAKS.value, row
            while row < len(outputs) and outputs[row] - begin <= now:
                lagrange(s.times, latest_step(s), min(order, taken) + 1, outputs[row] - begin, s.coefficients)
                _report(s, min(order, taken) + 1, s.coefficients, row, reports)
                row += 1
        if not error <= 1:
            failures, of_sensitivities = failures + 1 if latest_step(s) == first else 1, 0.0
            order = max(1, order - (failures > 1))
            least = (_LEAST_RETRY if order > 1 else _LEAST_FIRST_ORDER_RETRY) * step
            step, ratio = on_ladder(max(_RETRY_SAFETY * ideal, least), STEP_RUNGS), 1.0 if even else _RETRY_RATIO
        elif now < length:
            trend = (ideal / earliest) ** (1 / (planned - 1)) if planned > 1 and taken > LANES else 1.0
            if taken > order and ideal < _STILL_RAMPING * step:
                order, gain = best_order(s, order, taken, step, own_error)
                wait = (outputs[row] - begin if row < len(outputs) else length) - now
                slack = next_slack(s, planned - 1, taken, step, own_error, wait)
                ideal *= gain * (slack / s.control[SLACK]) ** (1 / (order + 1))
                s.control[SLACK] = slack
            failures = 0
            step, ratio = next_steps(step, ideal, trend, order, even)
            if order == 1 and error == NEGLIGIBLE:
                ratio = FIRST_GROWTH
    return Status.DONE.value, row


@slow_kernel(
    "intp, f8[::1], f8[:, ::1], f8[:, ::1], f8[::1], f8[::1]",
    "f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, :, ::1], f8[:, ::1]",
)
def advance(
    address: int, edges: np.ndarray, slots: np.ndarray, shifts: np.ndarray, stops: np.ndarray, outputs: np.ndarray,
    limits: np.ndarray, probability: np.ndarray, error: np.ndarray, derivatives: np.ndarray, lost: np.ndarray,
) -> int:  # fmt: skip
    """Carries the system along a `jit.schedule.Timeline`, and reports at the sorted times `outputs`. Gives a Status.

    On the way to each output, its row of `limits`, or else the last row, gives the least probability that is resolved
    and the most that may have leaked. The last four arguments are filled as `_report` describes.
    """
    s = open_system(address)
    reports = pointer(probability, 0), pointer(error, 0), pointer(derivatives, 0), pointer(lost, 0)
    if s.fitted_weights:
        tabulate_weights(s, 0.0, pointer(slots, 0), 0)
    status, row = Status.DONE.value, np.int64(0)
    lagrange(s.times, latest_step(s), 1, 0.0, s.coefficients)
    while row < len(outputs) and outputs[row] <= edges[0]:
        _report(s, 1, s.coefficients, row, reports)
        row += 1
    for i in range(len(slots)):
        p = pointer(slots, i * slots.shape[1])
        if s.control[DERIVATIVES] and i > 0:
            # An edge that moves with a parameter adds (A before − A after) p dt/dθ to the sensitivities.
            y, sensitivities = _present(s)
            add_shift(
                s, edges[i], pointer(p, -slots.shape[1]), pointer(shifts, i * s.parameters), 1.0, y, sensitivities
            )
            add_shift(s, edges[i], p, pointer(shifts, i * s.parameters), -1.0, y, sensitivities)
        if edges[i + 1] > edges[i] and status == Status.DONE.value:
            status, row = _integrate_segment(s, edges[i], edges[i + 1], p, stops, outputs, limits, row, reports)
    return status


@kernel
def report_now(
    address: int, probability: np.ndarray, error: np.ndarray, derivatives: np.ndarray, lost: np.ndarray
) -> None:
    """Reports the present values in every row, with no need of the integrator."""
    s = open_system(address)
    lagrange(s.times, latest_step(s), 1, 0.0, s.coefficients)
    reports = pointer(probability, 0), pointer(error, 0), pointer(derivatives, 0), pointer(lost, 0)
    for row in range(len(probability)):
        _report(s, 1, s.coefficients, row, reports)


@kernel
def shift_instant(address: int, t: float, slots: np.ndarray, shift: np.ndarray, sign: float) -> None:
    """Adds sign · A(t) p · shift to the present sensitivities, where `shift` [parameter] is dt/dθ."""
    s = open_system(address)
    y, sensitivities = _present(s)
    add_shift(s, t, pointer(slots, 0), pointer(shift, 0), sign, y, sensitivities)


@routine
def forget(s: Any) -> None:
    """Clears what the last solve has left."""
    clear(s.history, s.size)
    clear(s.errors, s.size)
    clear(s.sensitivities, 8 * s.size * s.groups)
    clear(s.leak, s.axes)
    clear(s.largest_rate, s.entries)
    s.status[HEAD] = s.status[STEPS] = 0


@kernel
def restart(address: int, states: np.ndarray, probabilities: np.ndarray) -> None:
    """Forgets the last solve, and puts these probabilities on these states."""
    s = open_system(address)
    forget(s)
    for i in range(len(states)):
        s.history[states[i]] = probabilities[i]
