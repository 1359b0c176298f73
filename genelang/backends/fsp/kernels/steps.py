"""The linear solves of one step, with any linear solver. `system` defines the terms, and `bdf` sets the coefficients.

A step's matrix σ − A serves three systems: for the probabilities y, their global error, and their sensitivities. The
global error is driven by the step's defect, which is a multiple of y − P and so is known only with y. A chain solves
for both at once with the last step's defect, and then adds the difference over σ, which leaves a term of higher order.
"""

from typing import Any

import numpy as np

from genelang.backends.fsp.kernels.generator import (
    add_forcing_by_rates,
    add_forcing_by_weights,
    differentiate_rates,
    set_partials,
)
from genelang.backends.fsp.kernels.system import CORRECT, DISTANCE, HEAD, HISTORY
from genelang.backends.fsp.kernels.vectors import TERMS, add_difference, clear, combine, distance
from genelang.jit.decorators import inlined, routine
from genelang.jit.intrinsics import address_of, call, pointer
from genelang.jit.lanes import eights


@inlined
def latest_step(s: Any) -> Any:
    """The number of the latest accepted step."""
    return np.int64(s.status[HEAD])


@inlined
def in_ring(ring: Any, length: int, step: int) -> Any:
    """The vector of a step, in a ring of vectors of this length."""
    return pointer(ring, length * (step % HISTORY))


@inlined
def _right_side(s: Any, x: Any) -> Any:
    """Where to put the right-hand side for x. A direct solver works in place, which spares the processor's cache."""
    return s.rhs if s.precondition else x


@inlined
def _solve_from_guess(s: Any, solver: int, lane: int, rhs: Any, guess: Any, x: Any, length: int) -> None:
    """Calls a linear solver, which starts from the guess if it iterates."""
    if s.precondition:
        for i in range(length // 8):
            eights(x)[i] = eights(guess)[i]
    call(solver, s, lane, rhs, x)


@routine
def solve_directly(s: Any, lane: int, b: Any, x: Any) -> None:
    """Solves (σ − A) x = b with a direct solver, outside of any step."""
    if s.step:
        clear(s.coefficients, 2 * TERMS + 1)
        s.coefficients[TERMS] = 1.0
        call(s.step, s, lane, b, 0, 1, x, 0)
    else:
        call(s.solve, s, lane, b, x)


@routine
def step_probabilities(s: Any, lane: int, head: int, count: int, accepted: float) -> float:
    """Sets y after step `head`, and gives its distance from the predictor.

    It also sets the global error, if that is asked for and the distance is at most `accepted`.
    """
    size, a, b = s.size, s.coefficients, pointer(s.coefficients, TERMS)
    y, global_error = in_ring(s.history, size, head + 1), in_ring(s.errors, size, head + 1)
    if s.step:
        apart = (address_of(global_error) - address_of(y)) // 8 if s.control[CORRECT] else 0
        call(s.step, s, lane, s.history, head, count, y, apart)
        return s.control[DISTANCE]
    combine(s.history, size, size, head, count, a, b, s.guess, _right_side(s, y))
    _solve_from_guess(s, s.solve, lane, _right_side(s, y), s.guess, y, size)
    found = distance(s, y, s.guess)
    if found <= accepted and s.control[CORRECT]:
        rhs = _right_side(s, global_error)
        combine(s.errors, size, size, head, count, a, b, global_error, rhs)
        add_difference(rhs, s.coefficients[2 * TERMS] * s.sigma[lane], y, s.guess, size)
        call(s.solve, s, lane, rhs, global_error)
    return found


@routine
def step_sensitivities(s: Any, t: float, p: Any, lane: int, head: int, count: int, y: Any, x: Any, guess: Any) -> None:
    """Sets the sensitivities x after step `head`, where the probabilities are y.

    Their predictor is left in `guess`, except on a chain. With a direct solver, that may be x if it is not wanted.
    """
    length, whole = 8 * s.size, 8 * s.size * s.groups
    rhs = s.rhs if s.step_group else _right_side(s, x)
    if s.step_group:
        # Unless the weights have derivatives, all points read the same zeros.
        clear(rhs, whole if s.weight_derivative_code else 8 * s.block)
    else:
        a, b = s.coefficients, pointer(s.coefficients, TERMS)
        combine(s.sensitivities, whole, whole, head, count, a, b, guess, rhs)
    if s.weight_derivative_code:
        add_forcing_by_weights(s, t, p, lane, y, rhs)
    differentiate_rates(s, t, p)
    if not s.step_group:
        add_forcing_by_rates(s, lane, y, rhs)
    for group in range(s.groups):
        first = group * length
        if s.step_group:
            set_partials(s, group)
            ring, own = pointer(s.sensitivities, first), s.weight_derivative_code != 0
            extra, stride = pointer(rhs, first * own), s.block * own
            call(s.step_group, s, lane, ring, head, count, pointer(x, first), y, s.partials, extra, stride)
        else:
            start = pointer(guess, first)
            _solve_from_guess(s, s.solve_group, lane, pointer(rhs, first), start, pointer(x, first), length)
