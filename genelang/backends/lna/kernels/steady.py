"""Finds the steady state of a nonlinear network, by following its mean until Newton's method can take over.

Such a network may have several steady states, and from afar Newton's method might find the wrong one.
"""

import numpy as np

from genelang.backends.lna.kernels.blocks import copy
from genelang.backends.lna.kernels.constant import steady_state
from genelang.backends.lna.kernels.integrate import integrate_path
from genelang.backends.lna.kernels.layout import (
    DONE,
    FAULT_STATE,
    FROZEN_TIME,
    STEPS_LEFT,
    TOLERANCE,
    VIOLATED,
    open_system,
)
from genelang.jit.decorators import kernel
from genelang.jit.intrinsics import pointer

# The mean only has to come within reach of Newton's method, so it takes loose steps, and this share of those allowed.
_TOLERANCE, _SHARE_OF_STEPS = 1e-4, 0.1
# Each wait for it is this much longer than the last, from at most the first of these times until the second.
_LONGER_WAIT, _LONGEST_FIRST_WAIT, _FOR_EVER = 4, 1e3, 1e30


@kernel
def wait_for_steady_state(
    system: int, mean_system: int, function: int, t: float, slot_count: int, steps: int, status: int,
    moments: np.ndarray, means: np.ndarray, transition: np.ndarray,
) -> int:  # fmt: skip
    """Goes on where `steady_state` has ended with this `status`, and gives the last status.

    `mean_system` integrates the mean alone, into the two blocks of `means` and the one of `transition`.
    """
    s, mean = open_system(system), open_system(mean_system)
    slots, fastest = np.empty((1, slot_count)), 1 / _LONGEST_FIRST_WAIT
    for j in range(slot_count):
        mean.p[j] = slots[0, j] = s.p[j]
    for i in range(s.n):
        fastest = max(fastest, abs(s.coefficients[(1 + i) * s.width + i]))
    copy(pointer(means, 0), pointer(moments, 0), s.width)
    mean.control[TOLERANCE], mean.control[STEPS_LEFT] = _TOLERANCE, _SHARE_OF_STEPS * steps
    mean.control[FROZEN_TIME] = t
    times, pairs, origin = np.zeros(2), np.zeros((1, 2), np.intp), np.zeros(1)
    times[1], pairs[0, 1] = 1 / fastest, 1
    no_shifts, no_stops, no_functions = np.zeros((1, 1 + s.parameters)), np.zeros(0), np.zeros(1, np.intp)
    while status != DONE and status != VIOLATED and times[1] < _FOR_EVER:
        times[1] *= _LONGER_WAIT
        outcome = integrate_path(
            mean_system, times, pairs, origin, slots, no_shifts, no_stops, origin, no_functions, no_shifts,
            no_functions, means, transition,
        )  # fmt: skip
        if outcome == VIOLATED:
            for i in range(FAULT_STATE + s.n):
                s.fault[i] = mean.fault[i]
            return VIOLATED
        if outcome != DONE:
            break
        copy(pointer(means, 0), pointer(means, mean.extent), s.width)
        copy(pointer(moments, 0), pointer(means, 0), s.width)
        status = steady_state(system, function, t, False, moments)
    return status
