"""The exact solution of the moment equations where their coefficients are constant: over a time, or for ever.

With the drift f, its Jacobian A and the diffusion matrix D, a transition over the time h has F = exp(A h) and Q = ∫ F D
Fᵀ. See `layout` for how blocks hold them.

A Taylor series covers a short time h, and doubling does the rest: F(2h) = F², Q(2h) = Q + F Q Fᵀ. It carries F − I, so
that slow rates keep their digits beside fast ones. Doubled until nothing changes, it solves the Lyapunov equation,
gives Newton's step −A⁻¹f, and converges only where the state is stable, all with no division.
"""

import numpy as np

from genelang.backends.lna.kernels.blocks import Memory, System, add_scaled, congruence, copy, matrix_slopes, multiply
from genelang.backends.lna.kernels.functions import evaluate_block
from genelang.backends.lna.kernels.layout import DONE, FAR, LANES, UNSTABLE, VIOLATED, open_system
from genelang.jit.decorators import kernel, routine
from genelang.jit.intrinsics import pointer
from genelang.jit.lanes import eight, eights, larger, unpack

_SHORT, _TERMS = 1 / 16, 10  # ‖A‖ h, and the terms that leave an error of 1e-16 there
_MOST_DOUBLINGS = 200  # which spans rates that differ by a factor of 1e58
_UNCHANGED = 1e-10  # the relative change in a doubling below which an entry has reached its limit
_MOST_ITERATIONS = 80  # of Newton's method, which is only linear near a double root
_CONVERGED = 1e-6  # a relative step from which one more, by quadratic convergence, leaves only rounding
_EXTINCT = 1e-6  # a mean that one step cuts to this share of itself is on its way to zero
_FEW, _NONE = 1e-3, 1e-9  # molecules: added to a mean in a relative distance, at the first step and at later ones
_NEAR = 1e-3  # a relative distance from which Newton's method cannot reach another steady state


@routine
def _jacobian_norm(s: System) -> float:
    """The largest sum of a column of |A|, or NaN."""
    largest = 0.0
    for j in range(1, 1 + s.n):
        total = 0.0
        for i in range(s.n):
            total += abs(s.coefficients[j * s.width + i])
        largest = largest if total <= largest else total
    return largest


@routine
def _taylor_series(s: System, y: Memory, h: float) -> None:
    """Sets y = (∫F f, F − I, Q) at the short time h, from `coefficients`."""
    count = s.extent
    term, change = s.stages, pointer(s.stages, count)
    add_scaled(term, s.zeros, h, s.coefficients, count)
    copy(y, term, count)
    for k in range(2, _TERMS + 1):
        multiply(s, change, term, pointer(s.coefficients, s.width), 1, s.components)
        matrix_slopes(s, change, term, s.zeros)
        add_scaled(term, s.zeros, h / k, change, count)
        add_scaled(y, y, 1.0, term, count)


@routine
def _add_identity(s: System, y: Memory) -> None:
    """Turns F − I into F."""
    for i in range(s.n):
        y[(1 + i) * s.width + i] += 1.0


@routine
def _double(s: System, y: Memory) -> None:
    """Takes y = (∫F f, F − I, Q) from one time to twice that time, and leaves the change in the second stage."""
    count, q = s.extent, (1 + s.n) * s.width
    full, change = s.stages, pointer(s.stages, count)
    copy(full, y, count)
    _add_identity(s, full)
    multiply(s, change, y, pointer(full, s.width), 1 + s.n, s.components)
    congruence(s, pointer(change, q), s.zeros, pointer(y, q), pointer(full, s.width), s.components)
    add_scaled(y, y, 1.0, change, count)


@routine
def propagate(s: System, y: Memory, span: float) -> bool:
    """Sets y = (∫F f, F, Q) after the time `span`, which may be infinite. False if that has no limit."""
    norm = _jacobian_norm(s)
    if not norm < np.inf:
        return False
    h, doublings = span, 0
    if span == np.inf:
        h, doublings = _SHORT / norm if norm > 0 else 1.0, _MOST_DOUBLINGS
    # The slack keeps rounding from halving a step that was set to just that length.
    while norm * h > 1.001 * _SHORT:
        h, doublings = h / 2, doublings + 1
    _taylor_series(s, y, h)
    change, largest = pointer(s.stages, s.extent), s.weights
    copy(largest, s.zeros, s.size)
    settled = span < np.inf
    for _ in range(doublings):
        _double(s, y)
        if span == np.inf:
            # A drift that never ends comes with diffusion, so the first row needs no test.
            moving = eight(0.0)  # NaN where an entry is not finite
            for i in range(s.width // LANES, s.size // LANES):
                size = larger(eights(largest)[i], abs(eights(y)[i]))
                moving += larger(0.0, abs(eights(change)[i]) - _UNCHANGED * size) + 0.0 * size
                eights(largest)[i] = size
            if sum(unpack(moving)) == 0:
                settled = True
                break
    _add_identity(s, y)
    return settled


@kernel
def initial_moments(system: int, function: int, t: float, block: np.ndarray) -> int:
    """Writes to `block` the moments that `function` gives for the declared start. Gives a status."""
    s = open_system(system)
    return evaluate_block(s, function, t, s.zeros, pointer(block, 0))


@kernel
def steady_state(system: int, function: int, t: float, linear: bool, block: np.ndarray) -> int:
    """Moves the moments in `block` to the steady state by Newton's method, and gives a status.

    That needs a mean that is near a stable state, or equations that are `linear`. `function` gives the coefficients at
    the time t, and those of the steady state are left in `coefficients`. What is conserved keeps the mean and
    covariance that it had. The transition over infinite time is left in `trial`.
    """
    s, moments = open_system(system), pointer(block, 0)
    here, limit, last = s.spare, s.trial, False
    copy(here, moments, s.extent)
    for iteration in range(_MOST_ITERATIONS):
        if evaluate_block(s, function, t, here, s.coefficients) == VIOLATED:
            return VIOLATED if linear or iteration == 0 else FAR
        if not propagate(s, limit, np.inf):
            return UNSTABLE
        distance = 0.0
        for i in range(s.n):
            distance += abs(limit[i]) / (abs(here[i]) + (_FEW if iteration == 0 else _NONE))
            # What dies out must end at exactly zero, or its trace would seem to steady what it acts on.
            if not linear and abs(here[i] + limit[i]) < _EXTINCT * abs(here[i]):
                limit[i] = -here[i]
        if not (distance <= _NEAR or linear or iteration > 0):
            return FAR
        for at in range(0, s.extent, s.size):
            add_scaled(pointer(here, at), pointer(here, at), 1.0, pointer(limit, at), s.width)
        if last:
            q = (1 + s.n) * s.width
            congruence(s, pointer(here, q), pointer(limit, q), pointer(here, q), pointer(limit, s.width), s.components)
            copy(moments, here, s.extent)
            return DONE
        last = linear or distance <= _CONVERGED
    return FAR


@kernel
def stationary_transitions(system: int, gaps: np.ndarray, transitions: np.ndarray) -> None:
    """Fills in the transition over each gap, at the state that `steady_state` has just found."""
    s = open_system(system)
    for k in range(len(gaps)):
        propagate(s, pointer(transitions, k * s.extent), gaps[k])
