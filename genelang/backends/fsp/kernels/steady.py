"""The stationary distribution, by one subtraction-free elimination. `system` defines the terms.

For σ → 0, σ (σ − A)⁻¹ p₀ is the stationary distribution that p₀ leads to. No pivot is a difference, so σ can be as
small as a double allows and every probability, however small, keeps its relative accuracy. The *exits*, the transitions
that would leave the projection, are shut meanwhile. The *mode* is the most probable state.

Rates are read at the time t, with the slots p.
"""

import math
from typing import Any

import numpy as np

from genelang.backends.fsp.kernels.banded import eliminate, factor_row
from genelang.backends.fsp.kernels.generator import has_bad_rate, set_rates, tabulate_weights
from genelang.backends.fsp.kernels.integrate import report_now, restart
from genelang.backends.fsp.kernels.steps import solve_directly, step_sensitivities
from genelang.backends.fsp.kernels.system import DERIVATIVES, LANES, Status, open_system
from genelang.backends.fsp.kernels.vectors import TERMS, clear
from genelang.jit.decorators import kernel, routine
from genelang.jit.intrinsics import call, pointer
from genelang.jit.lanes import eight, eights

SIGMA = 1e-280  # 1 / σ, and a sum of many such, is still a double
_SLOWEST_SHARE = 1e-40  # of the fastest rate; a slower one is as good as zero, and sets no time scale
_RESOLVED = 1e-250  # the least probability that σ does not disturb


@routine
def _swap_exit(s: Any, i: int, saved: np.ndarray) -> None:
    """Exchanges the weight of exit i with saved[i]. That shuts it where `saved` is zero, and later opens it."""
    place = s.exit[3 * i] * s.columns + s.column[s.exit[3 * i + 1]]
    s.weights[place], saved[i] = saved[i], s.weights[place]


@routine
def _differentiate(s: Any, t: float, p: Any, mode: int) -> None:
    """Sets the sensitivities of the stationary distribution in `history`.

    A s = −(dA/dθ) p fixes s up to a multiple of p. A sink at the mode picks the s that is zero there, and then the
    multiple of p that keeps the total at 1 is added.
    """
    y = s.history
    for e in range(s.entries):
        s.sink[mode] = max(s.sink[mode], s.largest_rate[e])
    call(s.factor, s)
    length = 8 * s.size
    clear(s.coefficients, 2 * TERMS)
    step_sensitivities(s, t, p, 0, 0, 1, y, s.sensitivities)
    for group in range(s.groups):
        columns, mass = eights(pointer(s.sensitivities, group * length)), eight(0.0)
        for state in range(s.size):
            mass += columns[state]
        for state in range(s.size):
            columns[state] -= y[state] * mass
    s.sink[mode] = 0.0


@routine
def _add_leak(s: Any) -> None:
    """Adds to `leak` an estimate of the probability beyond each axis.

    That is the axis's length times the probability on its boundary, plus the flow out over the slowest time. The second
    counts where the states that lead out are too brief to hold any probability, or bursts leap over the boundary.
    """
    slowest, fastest, rates = np.inf, 0.0, s.outputs
    # A reaction with a burst is as fast as its most likely size.
    clear(rates, s.reactions)
    for e in range(s.entries):
        rates[s.output[e] % s.reactions] = max(rates[s.output[e] % s.reactions], s.rates[e * LANES])
    for reaction in range(s.reactions):
        if rates[reaction] > 0:
            slowest, fastest = min(slowest, rates[reaction]), max(fastest, rates[reaction])
    for i in range(s.exits):
        point, e, axis = s.exit[3 * i], s.exit[3 * i + 1], s.exit[3 * i + 2]
        count = s.point_counts[point * s.variables + axis]
        rate = s.rates[e * LANES] * s.weights[point * s.columns + s.column[e]]
        leaving = s.history[point * s.block + s.gene_from[e]]
        if rate > 0 and leaving > 0:
            s.leak[axis] += leaving * rate / max(slowest, _SLOWEST_SHARE * fastest)
            for state in range(point * s.block, (point + (count >= s.boundary[axis])) * s.block):
                s.leak[axis] += (1 + count) * s.history[state] / s.draws


@kernel
def estimate_leak(address: int) -> None:
    """Adds to `leak` the probability that lies beyond the edge of the distribution in `history`."""
    _add_leak(open_system(address))


@routine
def _freeze(s: Any, t: float, p: Any, sigma: float, saved: np.ndarray) -> int:
    """Gives all lanes the same rates and σ, and shuts the exits into `saved`. Gives a hash of which rates are zero."""
    if s.fitted_weights:
        tabulate_weights(s, t, p, 0)
    set_rates(s, t, p, 0)
    pattern = 0
    for e in range(s.entries):
        pattern = 31 * pattern + (s.rates[e * LANES] > 0)
        for lane in range(LANES):
            s.rates[e * LANES + lane] = s.rates[e * LANES]
    for lane in range(LANES):
        s.sigma[lane] = sigma
    if s.fitted_weights or s.weight_stride:
        for place in range(s.points * s.columns):
            pattern += (place * place + 1) * (s.weights[place] == 0)
    for i in range(s.exits):
        _swap_exit(s, i, saved)
    return pattern


@routine
def _open_exits(s: Any, saved: np.ndarray) -> None:
    """Undoes the shutting, in reverse order since exits may share a weight."""
    for i in range(s.exits - 1, -1, -1):
        _swap_exit(s, i, saved)


@kernel
def stationary(address: int, t: float, slots: np.ndarray) -> tuple[int, int, int]:
    """Replaces the first vector of `history` by the stationary distribution that it leads to, and estimates the leak.

    It gives a Status, the mode, and a hash of which rates are zero. `guess` is left holding the time that is spent in
    each transient state.
    """
    s, p = open_system(address), pointer(slots, 0)
    saved, y = np.zeros(s.exits), s.history
    pattern = _freeze(s, t, p, SIGMA, saved)
    clear(s.guess, s.size)
    call(s.factor, s)
    solve_directly(s, 0, y, s.guess)
    mass, mode = 0.0, 0
    for state in range(s.size):
        mass += s.guess[state]
        mode = state if s.guess[state] > s.guess[mode] else mode
    bad = has_bad_rate(s, 0, s.guess)
    for state in range(s.size):
        y[state] = s.guess[state] * (1 / mass)
    if s.control[DERIVATIVES]:
        _differentiate(s, t, p, mode)
    _open_exits(s, saved)
    _add_leak(s)
    status = Status.BAD_RATE.value if bad else Status.DONE.value if mass > 0 else Status.STALLED.value
    return status, mode, pattern


@kernel
def stationary_again(
    address: int, slots: np.ndarray, parameters: np.ndarray, start: int, pattern: int, allowed: float,
    probability: np.ndarray, derivatives: np.ndarray, lost: np.ndarray,
) -> bool:  # fmt: skip
    """A whole solve of a stationary model, from the state `start`, with these parameters in place of the first slots.

    It reports the result and gives True if the zero rates have this `pattern`, and at most `allowed` has leaked.
    """
    s, own = open_system(address), slots.copy()
    for j in range(len(parameters)):
        own[j] = parameters[j]
    restart(address, np.full(1, start), np.ones(1))
    status, _, found = stationary(address, 0.0, own)
    leak = 0.0
    for axis in range(s.axes):
        leak += s.leak[axis]
    if status != Status.DONE.value or found != pattern or not leak <= allowed:
        return False
    report_now(address, probability, probability, derivatives, lost)  # the error that it adds is zero
    return True


@kernel
def amplification(address: int, t: float, slots: np.ndarray, mode: int) -> float:
    """By how much a relative error in the flows of the distribution in `history` can grow in its derivatives.

    It is about the number of events that the process takes to reach the mode from the state that is farthest from it.
    """
    s, y = open_system(address), open_system(address).history
    saved = np.zeros(s.exits)
    _freeze(s, t, pointer(slots, 0), SIGMA, saved)
    clear(s.rhs, s.size)
    for e in range(s.entries):
        s.sink[mode] = max(s.sink[mode], s.largest_rate[e])
        for point in range(s.points):
            state = point * s.block + s.gene_from[e]
            s.rhs[state] += s.rates[e * LANES] * s.weights[point * s.columns + s.column[e]] * y[state]
    clear(s.guess, s.size)
    call(s.factor, s)
    solve_directly(s, 0, s.rhs, s.guess)
    s.sink[mode], largest = 0.0, 0.0
    _open_exits(s, saved)
    for state in range(s.points * s.block):
        largest = max(largest, s.guess[state] / y[state]) if y[state] > _RESOLVED else largest
    return largest


@kernel
def log_stationary(address: int, t: float, slots: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """The logarithm of each state's stationary probability within a closed set, on a system with the banded solver.

    The elimination is that of Grassmann, Taksar and Heyman, with no σ. Its factors are rates, which need no more
    range than a double has; only the substitution, from the last state of the set backwards, is done in logarithms.
    """
    s, last = open_system(address), 0
    states, saved = s.points * s.block, np.zeros(s.exits)
    _freeze(s, t, pointer(slots, 0), 0.0, saved)
    for state in range(states):
        last = state if closed[state] else last
    for state in range(states):
        s.sink[state] = 1.0 * (state == last or not closed[state])
    eliminate(s, 0)
    clear(s.sink, states)
    _open_exits(s, saved)
    found, total = np.full(states, -np.inf), -np.inf
    found[last] = 0.0
    for state in range(last, -1, -1):
        if found[state] > -np.inf:
            row = factor_row(s, state)
            found[state] += math.log(row[0])
            total = np.logaddexp(total, found[state])
            for behind in range(1, min(s.below, state) + 1):
                if row[-behind] > 0:
                    found[state - behind] = np.logaddexp(found[state - behind], found[state] + math.log(row[-behind]))
    for state in range(states):
        found[state] -= total
    return found


@kernel
def connected(address: int, state: int, forward: bool) -> np.ndarray:
    """A mask of the states that can be reached from `state` at the rates of lane 0, or else that can reach it."""
    s = open_system(address)
    seen, stack, depth = np.zeros(s.size, np.bool_), np.empty(s.size, np.int64), 1
    seen[state], stack[0] = True, state
    while depth:
        depth -= 1
        point, gene = divmod(stack[depth], s.block)
        for e in range(s.entries):
            if (s.gene_from[e] if forward else s.gene_to[e]) == gene and s.rates[e * LANES] > 0:
                other = np.int64((s.target if forward else s.source)[s.move[e] * (s.points + 1) + point])
                neighbour = other * s.block + (s.gene_to[e] if forward else s.gene_from[e])
                weight = s.weights[(point if forward else other) * s.columns + s.column[e]]
                if other < s.points and weight > 0 and not seen[neighbour]:
                    seen[neighbour], stack[depth] = True, neighbour
                    depth += 1
    return seen
