"""The generator A(t): its rates, its derivatives by the parameters, and the flow out of the projection.

`system` defines the terms. Generated code is read at a time t with the slots p, and y is a vector of probabilities. A
rate or weight that is negative or not finite is *bad*, and is stored as −0.0. It does no harm until a state with
probability has it.
"""

import math
from typing import Any

from genelang.backends.fsp.kernels.system import BAD_ENTRY, BAD_STATE, BAD_WEIGHTS, LANES, open_system
from genelang.backends.fsp.kernels.vectors import clear
from genelang.jit.decorators import inlined, kernel, routine
from genelang.jit.intrinsics import call, pointer

# Where a rate is clipped at zero, rounding may take it below by this much, and by this share of its largest value.
_ABSOLUTE_ROUNDING, _RELATIVE_ROUNDING = 1e-12, 1e-9
_CACHED_ROWS = 320  # of eight sensitivities, that stay in the fastest cache while all entries add to them


@inlined
def _set_counts(s: Any, point: int, variant: int) -> None:
    """Sets the variables that generated code reads to those of a point and a variant."""
    for i in range(s.variables):
        s.x[i] = s.point_counts[point * s.variables + i] + s.variant_counts[variant * s.variables + i]


@routine
def tabulate_weights(s: Any, t: float, p: Any, lane: int) -> None:
    """Fills a lane's weights at all points."""
    weights = pointer(s.weights, lane * s.weight_stride)
    any_bad = 0
    for point in range(s.points):
        for variant in range(s.variants):
            _set_counts(s, point, variant)
            call(s.weight_code, t, s.x, p, s.outputs)
            for e in range(s.first_entry[variant], s.first_entry[variant + 1]):
                weight = s.outputs[s.output[e] % s.reactions]
                valid = 0 <= weight < math.inf
                weights[point * s.columns + s.column[e]] = abs(weight) if valid else -0.0
                any_bad |= not valid
    s.status[BAD_WEIGHTS + lane] = any_bad


@kernel
def prepare_weights(address: int, p: Any) -> None:
    """Fills the weights from the slots p. Unless they read the time or a parameter, that serves all solves."""
    tabulate_weights(open_system(address), 0.0, pointer(p, 0), 0)


@inlined
def _call_by_draw(s: Any, code: int, outputs: int, t: float, p: Any) -> None:
    """Calls generated code that reads no count, once for each draw of burst sizes. It has so many `outputs`."""
    for draw in range(s.draws):
        sizes = pointer(s.variant_counts, draw * s.block * s.variables)
        call(code, t, sizes, p, pointer(s.outputs, draw * outputs))


@routine
def set_rates(s: Any, t: float, p: Any, lane: int) -> None:
    """Sets a lane's rates, and its weights if those follow time."""
    if s.weight_stride:
        tabulate_weights(s, t, p, lane)
    _call_by_draw(s, s.rate_code, s.reactions, t, p)
    for e in range(s.entries):
        rate = s.outputs[s.output[e]]
        valid = -_ABSOLUTE_ROUNDING - _RELATIVE_ROUNDING * s.largest_rate[e] <= rate < math.inf
        s.rates[e * LANES + lane] = (rate if rate > 0 else 0.0) if valid else -0.0
        if valid and rate > s.largest_rate[e]:
            s.largest_rate[e] = rate


@routine
def has_bad_rate(s: Any, lane: int, y: Any) -> bool:
    """Whether a bad rate applies to a state where y is not zero. If so, `status` says which."""
    weights = pointer(s.weights, lane * s.weight_stride)
    for e in range(s.entries):
        rate = s.rates[e * LANES + lane]
        if math.copysign(1.0, rate) < 0 or (rate > 0 and s.status[BAD_WEIGHTS + (lane if s.weight_stride else 0)]):
            for point in range(s.points):
                weight, state = weights[point * s.columns + s.column[e]], point * s.block + s.gene_from[e]
                if y[state] != 0 and (weight > 0 if rate == 0 else math.copysign(1.0, weight) < 0):
                    s.status[BAD_STATE], s.status[BAD_ENTRY] = state, e
                    return True
    return False


@routine
def fastest_move(s: Any) -> float:
    """The highest rate of a transition that changes a count, at the last point and in lane 0."""
    fastest, weights = 0.0, pointer(s.weights, (s.points - 1) * s.columns)
    for e in range(s.entries):
        fastest = max(fastest, s.rates[e * LANES] * weights[s.column[e]] * (s.move[e] != 0))
    return fastest


@routine
def add_leak(s: Any, lane: int, y: Any, duration: float) -> float:
    """Adds the flow out of y over a duration to the leak of each axis, and gives the total leak."""
    weights = pointer(s.weights, lane * s.weight_stride)
    for i in range(s.exits):
        point, e = s.exit[3 * i], s.exit[3 * i + 1]
        flow = (
            s.rates[e * LANES + lane] * weights[point * s.columns + s.column[e]] * y[point * s.block + s.gene_from[e]]
        )
        s.leak[s.exit[3 * i + 2]] += flow * duration
    total = 0.0
    for axis in range(s.axes):
        total += abs(s.leak[axis])
    return total


@routine
def _clear_outside(s: Any, out: Any) -> None:
    """Clears what has flowed to the outside point, in every group of `out`."""
    for group in range(s.groups):
        for i in range(8 * s.points * s.block, 8 * s.size):
            out[8 * group * s.size + i] = 0.0


@inlined
def _transfer(s: Any, e: int, parameter: int, weights: Any, amount: float, y: Any, out: Any, points: range) -> None:
    """Adds the flow amount · weight · y along entry e, at these points, to one parameter's column of `out`."""
    column = pointer(out, 8 * s.size * (parameter // 8) + parameter % 8)
    origin, destination, probability = (
        pointer(column, 8 * s.gene_from[e]),
        pointer(column, 8 * s.gene_to[e]),
        pointer(y, s.gene_from[e]),
    )
    target, block = pointer(s.target, s.move[e] * (s.points + 1)), s.block
    own = pointer(weights, s.column[e])
    for point in points:
        flow = amount * own[point * s.columns] * probability[point * block]
        origin[8 * block * point] -= flow
        destination[8 * block * target[point]] += flow


@routine
def differentiate_rates(s: Any, t: float, p: Any) -> None:
    """Leaves the derivatives of the rates in `outputs`."""
    _call_by_draw(s, s.rate_derivative_code, s.rate_outputs, t, p)


@routine
def set_partials(s: Any, group: int) -> None:
    """Fills `partials` for a group, after `differentiate_rates`."""
    clear(s.partials, 8 * s.entries)
    for i in range(s.rate_partial_count):
        e, parameter = s.rate_partials[3 * i], s.rate_partials[3 * i + 1]
        if parameter // 8 == group:
            s.partials[8 * e + parameter % 8] = s.outputs[s.rate_partials[3 * i + 2]] * s.parameter_scale[parameter]


@routine
def add_forcing_by_rates(s: Any, lane: int, y: Any, out: Any) -> None:
    """Adds the rates' part of the *forcing* to `out` [group, state, 8], after `differentiate_rates`.

    The forcing is parameter_scale · (dA/dθ) y, which drives the sensitivities.
    """
    weights = pointer(s.weights, lane * s.weight_stride)
    chunk = 1 + _CACHED_ROWS // (s.block * s.groups)
    for first in range(0, s.points, chunk):
        for i in range(s.rate_partial_count):
            e, parameter = s.rate_partials[3 * i], s.rate_partials[3 * i + 1]
            amount = s.outputs[s.rate_partials[3 * i + 2]] * s.parameter_scale[parameter]
            if amount != 0:
                _transfer(s, e, parameter, weights, amount, y, out, range(first, min(first + chunk, s.points)))
    _clear_outside(s, out)


@routine
def add_forcing_by_weights(s: Any, t: float, p: Any, lane: int, y: Any, out: Any) -> None:
    """Adds the weights' part of the forcing to `out`. Their derivatives are not tabulated."""
    for variant in range(s.variants):
        if s.first_weight_partial[variant] == s.first_weight_partial[variant + 1]:
            continue
        for point in range(s.points):
            state = point * s.block + variant % s.block
            if y[state] == 0:
                continue
            _set_counts(s, point, variant)
            call(s.weight_derivative_code, t, s.x, p, s.outputs)
            for i in range(s.first_weight_partial[variant], s.first_weight_partial[variant + 1]):
                e, parameter = s.weight_partials[3 * i], s.weight_partials[3 * i + 1]
                if s.rates[e * LANES + lane] > 0:
                    flow = (
                        s.rates[e * LANES + lane]
                        * s.outputs[s.weight_partials[3 * i + 2]]
                        * s.parameter_scale[parameter]
                        * y[state]
                    )
                    column = 8 * s.size * (parameter // 8) + parameter % 8
                    out[column + 8 * state] -= flow
                    out[column + 8 * (s.target[s.move[e] * (s.points + 1) + point] * s.block + s.gene_to[e])] += flow
    _clear_outside(s, out)


@routine
def add_shift(s: Any, t: float, p: Any, shift: Any, sign: float, y: Any, out: Any) -> None:
    """Adds sign · A(t) y · shift to the sensitivities `out`, for an instant t whose derivatives are `shift`."""
    set_rates(s, t, p, 0)
    for parameter in range(s.parameters):
        if shift[parameter] != 0:
            for e in range(s.entries):
                amount = sign * shift[parameter] * s.parameter_scale[parameter] * s.rates[e * LANES]
                _transfer(s, e, parameter, s.weights, amount, y, out, range(s.points))
    _clear_outside(s, out)
