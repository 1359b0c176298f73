"""The stationary distribution, by one subtraction-free elimination. `system` defines the terms.

For σ → 0, σ (σ − A)⁻¹ p₀ is the stationary distribution that p₀ leads to. No pivot is a difference, so σ can be as
small as a double allows and every probability, however small, keeps its relative accuracy. The *exits*, the transitions
that would leave the projection, are shut meanwhile. The *mode* is the most probable state.

Derivatives need a regular matrix, with a *sink* near the mode. If such a state is known beforehand, it is the *pin*,
and that matrix serves for the distribution too: what starts at the pin and is lost only there spends its time in
proportion to the stationary distribution.

Rates are read at the time t, with the slots p.
"""

import math
from typing import Any

import numpy as np

from genelang.backends.fsp.kernels.banded import eliminate, factor_row
from genelang.backends.fsp.kernels.generator import has_bad_rate, set_rates, tabulate_weights
from genelang.backends.fsp.kernels.integrate import forget, report_now
from genelang.backends.fsp.kernels.steps import solve_directly, step_sensitivities
from genelang.backends.fsp.kernels.system import DERIVATIVES, LANES, Status, open_system
from genelang.backends.fsp.kernels.vectors import TERMS, clear, largest, total
from genelang.jit.decorators import kernel, routine
from genelang.jit.intrinsics import call, pointer
from genelang.jit.lanes import eight, eights, larger

SIGMA = 1e-280  # 1 / σ, and a sum of many such, is still a double
_SLOWEST_SHARE = 1e-40  # of the fastest rate; a slower one is as good as zero, and sets no time scale
_LEAST_PIN = 1e-4  # of the mode's probability: a sink at a rarer state costs the derivatives more digits than that
_RESOLVED = 1e-250  # the least probability that σ does not disturb


@routine
def _swap_exit(s: Any, i: int) -> None:
    """Exchanges the weight of exit i with its entry of `shut`. That shuts it, and the next exchange opens it."""
    place = s.exit[3 * i] * s.columns + s.column[s.exit[3 * i + 1]]
    s.weights[place], s.shut[i] = s.shut[i], s.weights[place]


@routine
def _factor_with_sink(s: Any, state: int) -> None:
    """Factors the matrix with a sink at this state alone, which is as fast as the fastest reaction."""
    for e in range(s.entries):
        s.sink[state] = max(s.sink[state], s.largest_rate[e])
    call(s.factor, s)


@routine
def _differentiate(s: Any, t: float, p: Any) -> None:
    """Adds the forcing to the sensitivities, and replaces them by the solution for that right-hand side.

    A s = −(dA/dθ) p fixes s up to a multiple of p, and the sink picks the s that is zero there.
    """
    clear(s.coefficients, 2 * TERMS)
    s.coefficients[TERMS] = 1.0
    step_sensitivities(s, t, p, 0, 0, 1, s.history, s.sensitivities, s.sensitivities)


@routine
def _conserve(s: Any) -> None:
    """Adds to each sensitivity the multiple of p that keeps the total probability at 1."""
    for group in range(s.groups):
        columns, mass = pointer(eights(s.sensitivities), group * s.size), eight(0.0)
        for state in range(s.size):
            mass += columns[state]
        for state in range(s.size):
            columns[state] -= s.history[state] * mass


@routine
def _solve_with_sink(s: Any, t: float, p: Any, amplified: bool) -> float:
    """Sets the sensitivities if they are wanted, and gives the *amplification* if that is, or else zero.

    That is by how much a relative error in the flows can grow in the derivatives. It is about the number of events
    that the process takes to reach the sink from the state that is farthest from it.
    """
    y, derivatives, found = s.history, s.control[DERIVATIVES] != 0, 0.0
    # The flows are one more right-hand side, which a spare column of the sensitivities takes for nothing.
    spare = derivatives and s.parameters % 8 != 0
    last_group = pointer(s.sensitivities, 8 * s.size * (s.groups - 1) + 7)
    flows, stride = (last_group, 8) if spare else (s.rhs, 1)
    clear(s.sensitivities, 8 * s.size * s.groups)
    clear(s.rhs, s.size)
    for point in range(s.points * amplified):
        for e in range(s.entries):
            state = point * s.block + s.gene_from[e]
            flows[stride * state] += s.rates[e * LANES] * s.weights[point * s.columns + s.column[e]] * y[state]
    if spare:
        _differentiate(s, t, p)
    elif amplified:
        solve_directly(s, 0, flows, flows)
    for state in range(s.points * s.block * amplified):
        if y[state] > _RESOLVED:
            found = max(found, flows[stride * state] / y[state])
        flows[stride * state] = 0.0
    if derivatives and not spare:
        _differentiate(s, t, p)
    if derivatives:
        _conserve(s)
    return found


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
def _freeze(s: Any, t: float, p: Any, sigma: float) -> int:
    """Gives all lanes the same rates and σ, and shuts the exits. Gives a hash of which rates are zero."""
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
        _swap_exit(s, i)
    return pattern


@routine
def _open_exits(s: Any) -> None:
    """Undoes the shutting, in reverse order since exits may share a weight."""
    for i in range(s.exits - 1, -1, -1):
        _swap_exit(s, i)


@routine
def _normalise(s: Any, times: Any, y: Any) -> tuple[float, int]:
    """Sets y to the `times` over their sum. Gives that sum, and the first state with the longest time."""
    summed, longest = eight(0.0), eight(0.0)
    for i in range(s.size // 8):
        summed, longest = summed + eights(times)[i], larger(eights(times)[i], longest)
    mass, most, mode = total(summed), largest(longest), 0
    for i in range(s.size // 8):
        eights(y)[i] = eights(times)[i] * (1 / mass)
    while mode < s.size - 1 and times[mode] != most:
        mode += 1
    return mass, mode


@routine
def restart_in(s: Any, state: int) -> None:
    """Forgets the last solve, and puts all probability in one state."""
    forget(s)
    s.history[state] = 1.0


@routine
def solve_stationary(s: Any, t: float, p: Any, pin: int, amplified: bool) -> tuple[int, int, int, float]:
    """Replaces the first vector of `history` by the stationary distribution that it leads to, and estimates the leak.

    It gives a Status, the mode, a hash of which rates are zero, and the amplification if it is to be `amplified`.
    `guess` is left holding the time that is spent in each transient state.

    With a state as the `pin`, rather than −1, it gives the stationary distribution that the pin leads to.
    """
    y, pattern, amplification = s.history, _freeze(s, t, p, SIGMA), 0.0
    if pin >= 0:
        _factor_with_sink(s, pin)
        clear(y, s.size)
        y[pin] = s.sink[pin]
    else:
        call(s.factor, s)
    clear(s.guess, s.size)
    solve_directly(s, 0, y, s.guess)
    mass, mode = _normalise(s, s.guess, y)
    bad, sink = has_bad_rate(s, 0, s.guess), max(pin, 0)
    if s.control[DERIVATIVES] or amplified:
        if pin < 0 or not y[pin] > _LEAST_PIN * y[mode]:
            s.sink[sink], sink = 0.0, mode
            _factor_with_sink(s, sink)
        amplification = _solve_with_sink(s, t, p, amplified)
    s.sink[sink] = 0.0
    _open_exits(s)
    _add_leak(s)
    status = Status.BAD_RATE.value if bad else Status.DONE.value if mass > 0 else Status.STALLED.value
    return status, mode, pattern, amplification


@kernel
def stationary(address: int, t: float, slots: np.ndarray, pin: int, amplified: bool) -> tuple[int, int, int, float]:
    """See `solve_stationary`."""
    return solve_stationary(open_system(address), t, pointer(slots, 0), pin, amplified)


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
    restart_in(s, start)
    status, _, found, _ = solve_stationary(s, 0.0, pointer(own, 0), -1, False)
    leak = 0.0
    for axis in range(s.axes):
        leak += s.leak[axis]
    if status != Status.DONE.value or found != pattern or not leak <= allowed:
        return False
    report_now(address, probability, probability, derivatives, lost)  # the error that it adds is zero
    return True


@kernel
def log_stationary(address: int, t: float, slots: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """The logarithm of each state's stationary probability within a closed set, on a system with the banded solver.

    The elimination is that of Grassmann, Taksar and Heyman, with no σ. Its factors are rates, which need no more
    range than a double has; only the substitution, from the last state of the set backwards, is done in logarithms.
    """
    s, last = open_system(address), 0
    states = s.points * s.block
    _freeze(s, t, pointer(slots, 0), 0.0)
    for state in range(states):
        last = state if closed[state] else last
    for state in range(states):
        s.sink[state] = 1.0 * (state == last or not closed[state])
    eliminate(s, 0)
    clear(s.sink, states)
    _open_exits(s)
    found, whole = np.full(states, -np.inf), -np.inf
    found[last] = 0.0
    for state in range(last, -1, -1):
        if found[state] > -np.inf:
            row = factor_row(s, state)
            found[state] += math.log(row[0])
            whole = np.logaddexp(whole, found[state])
            for behind in range(1, min(s.below, state) + 1):
                if row[-behind] > 0:
                    found[state - behind] = np.logaddexp(found[state - behind], found[state] + math.log(row[-behind]))
    for state in range(states):
        found[state] -= whole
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
