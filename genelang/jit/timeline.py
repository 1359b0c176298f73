"""Cuts time into segments within which no switch moves, and finds the peaks and troughs of the signals.

A *switch* has an argument g(t), and stands on the *branch* that g selects, such as 1 for g > 0. A *signal* is a part of
a rate that reads time and no count. `ir.lowering` finds both.

Time is covered from left to right by intervals on which, by interval arithmetic, each switch either cannot move or has
a monotone argument, and each signal is monotone or nearly flat. So no pulse or peak is missed.

The functions share these arguments:

    tape       the instructions that compute the arguments and the signals
    bounds     [instruction, column]: their enclosures, as `enclose` last left them
    switches   [switch, (KIND, ARGUMENT, SLOT, JUMPS)], where ARGUMENT is an instruction
    signals    the instruction of each signal
    tables     [piece, entry]: the knot and the coefficients of each piece of every table
    p          the slots, which hold the branch of each switch
"""

import numpy as np

from genelang.ir.lowering import FIRST_PIECE, KNOT, PIECE_COUNT, PIECE_ENTRIES, Kind
from genelang.jit.decorators import inlined, kernel, routine, slow_kernel
from genelang.jit.enclosure import HIGH, HIGH_SLOPE, LOW, LOW_SLOPE, enclose
from genelang.model.evaluate import SAME_TIME

# The columns of `switches`.
KIND, ARGUMENT, SLOT, JUMPS = range(4)
FULL, TOO_BUSY = -1, -2  # the failures: the arrays are too short, or the intervals too many
_FLAT = 1e-3  # a signal that changes by less than this share of its size over an interval hides no peak there
_NEAR_ZERO = 1e-6  # the least size of a signal, as a share of its largest so far, or of a time, as one of the span
_MOST_INTERVALS = 20_000_000  # some seconds of work
_ROUNDING = 4e-16  # the relative gap between two times that are neighbours as doubles
_NARROWEST = 1e3  # such gaps: an interval that is no wider is accepted as it is, as at a cusp or a pole
_WIDENING = 1.5  # of an interval over the last; below 2, so that it does not undo a halving at once
_GUESSES = 10  # by Newton's method, which fails where a switch does not move at the zero of its argument
_AFTER_SWITCH = 1 / 64  # of the time that is left: the least width to try, since the formulas have changed


@routine
def _branch(switches: np.ndarray, j: int, g: float, p: np.ndarray, tables: np.ndarray) -> float:
    """The branch that switch j takes where its argument is g. For a table, that is the piece that holds g."""
    kind, slot = switches[j, KIND], switches[j, SLOT]
    if kind == Kind.ABOVE.value:
        return 1.0 * (g > 0)
    if kind == Kind.NOT_BELOW.value:
        return 1.0 * (g >= 0)
    if kind == Kind.FLOOR.value:
        return np.floor(g) if np.isfinite(g) else 0.0
    low = int(p[slot + FIRST_PIECE])
    high = low + int(p[slot + PIECE_COUNT])
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if tables[middle, 0] <= g else (low, middle)
    return float(low)


@routine
def _set_branch(switches: np.ndarray, j: int, g: float, p: np.ndarray, tables: np.ndarray) -> None:
    """Writes that branch to the switch's slot, and for a table the piece's knot and coefficients after it."""
    slot = switches[j, SLOT]
    p[slot] = _branch(switches, j, g, p, tables)
    if switches[j, KIND] == Kind.TABLE.value:
        for i in range(PIECE_ENTRIES):
            p[slot + KNOT + i] = tables[int(p[slot]), i]


@inlined
def _moved(switches: np.ndarray, j: int, bounds: np.ndarray, p: np.ndarray, tables: np.ndarray) -> bool:
    """Whether switch j, at the low end of its argument's enclosure, is on another branch than p says."""
    return _branch(switches, j, bounds[switches[j, ARGUMENT], LOW], p, tables) != p[switches[j, SLOT]]


@routine
def _update_switches(
    tape: np.ndarray, switches: np.ndarray, tables: np.ndarray, t: float, p: np.ndarray, held: np.ndarray,
    bounds: np.ndarray,
) -> None:  # fmt: skip
    """Sets each switch that is not held to its branch at t."""
    enclose(tape, t, t, p, p, -1, bounds)
    for j in range(len(switches)):
        if not held[j] and _moved(switches, j, bounds, p, tables):
            _set_branch(switches, j, bounds[switches[j, ARGUMENT], LOW], p, tables)
            enclose(tape, t, t, p, p, -1, bounds)


@slow_kernel("f8[:, ::1], intp[:, ::1], f8[:, ::1], f8, f8[::1]")
def set_switches(tape: np.ndarray, switches: np.ndarray, tables: np.ndarray, t: float, p: np.ndarray) -> None:
    """Sets each switch to its branch at t. An argument that rounding alone keeps from a threshold is on it."""
    bounds, rounding = np.zeros((len(tape), 4)), SAME_TIME * abs(t)
    for j in range(len(switches)):
        enclose(tape, t - rounding, t + rounding, p, p, -1, bounds)
        side = LOW if switches[j, KIND] == Kind.ABOVE.value else HIGH
        _set_branch(switches, j, bounds[switches[j, ARGUMENT], side], p, tables)


@routine
def _any_moved(
    tape: np.ndarray, switches: np.ndarray, tables: np.ndarray, t: float, p: np.ndarray, bounds: np.ndarray
) -> bool:
    """Whether any switch is on another branch at t than p says."""
    enclose(tape, t, t, p, p, -1, bounds)
    moved = False
    for j in range(len(switches)):
        moved |= _moved(switches, j, bounds, p, tables)
    return moved


@routine
def _classify(
    switches: np.ndarray, signals: np.ndarray, tables: np.ndarray, width: float, p: np.ndarray, bounds: np.ndarray,
    largest: np.ndarray,
) -> tuple[bool, bool]:  # fmt: skip
    """Whether the interval that `bounds` encloses needs no splitting, and whether a switch may move in it.

    `width` is its length, and `largest` the greatest size that each signal has had so far.
    """
    simple, may_move = True, False
    for j in range(len(switches)):
        i = switches[j, ARGUMENT]
        if (
            _moved(switches, j, bounds, p, tables)
            or _branch(switches, j, bounds[i, HIGH], p, tables) != p[switches[j, SLOT]]
        ):
            may_move = True
            undefined = bounds[i, HIGH] != bounds[i, HIGH]
            simple &= bounds[i, LOW_SLOPE] >= 0 or bounds[i, HIGH_SLOPE] <= 0 or undefined
    for k in range(len(signals)):
        i = signals[k]
        if bounds[i, LOW_SLOPE] < 0 < bounds[i, HIGH_SLOPE]:
            change = min(bounds[i, HIGH] - bounds[i, LOW], max(-bounds[i, LOW_SLOPE], bounds[i, HIGH_SLOPE]) * width)
            simple &= change <= _FLAT * max(bounds[i, LOW], -bounds[i, HIGH], _NEAR_ZERO * largest[k])
    return simple, may_move


@routine
def _has_turned(signals: np.ndarray, bounds: np.ndarray, direction: np.ndarray, largest: np.ndarray) -> bool:
    """Whether a signal goes the other way in this interval than when it last moved.

    It updates each signal's `direction`, which is 1, −1 or 0 for unknown, and its `largest` size.
    """
    turned = False
    for k in range(len(signals)):
        i = signals[k]
        largest[k] = max(largest[k], bounds[i, LOW], -bounds[i, HIGH])
        trend = 1.0 * (bounds[i, LOW_SLOPE] >= 0) - 1.0 * (bounds[i, HIGH_SLOPE] <= 0)
        turned |= trend * direction[k] < 0
        direction[k] = trend if trend else direction[k]
    return turned


@inlined
def _resolution(t: float, span: float) -> float:
    """The least difference in time that counts near t."""
    return _ROUNDING * max(abs(t), _NEAR_ZERO * span)


@routine
def _first_move(
    tape: np.ndarray, switches: np.ndarray, tables: np.ndarray, left: float, right: float, span: float, p: np.ndarray,
    bounds: np.ndarray,
) -> float:  # fmt: skip
    """The first time at which a switch has moved, if none has at `left`, and `bounds` show one that has at `right`.

    It is bisection, whose first cuts are Newton's guesses at the zero of that switch. Each goes a little further than
    the last beyond its guess, so that the interval closes from both sides.
    """
    argument, cuts, last = 0, 0, right
    for j in range(len(switches)):
        if _moved(switches, j, bounds, p, tables):
            argument = switches[j, ARGUMENT]
    while right - left > _resolution(left, span):
        middle = left + (right - left) / 2
        if cuts < _GUESSES:
            beyond = (0.5 if last == left else -0.5) * (1 << cuts) * _resolution(last, span)
            guess = last - bounds[argument, LOW] / bounds[argument, LOW_SLOPE] + beyond
            middle = guess if left < guess < right else middle
        left, right = (left, middle) if _any_moved(tape, switches, tables, middle, p, bounds) else (middle, right)
        cuts, last = cuts + 1, middle
    return right


@kernel
def cut_into_segments(
    tape: np.ndarray, switches: np.ndarray, signals: np.ndarray, tables: np.ndarray, begin: float, end: float,
    edges: np.ndarray, slots: np.ndarray, shifts: np.ndarray, stops: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Fills the arrays of a `schedule.Timeline`, from the parameters and constants in slots[0].

    Gives the number of segments, or else FULL or TOO_BUSY, and the number of stops.
    """
    p = slots[0].copy()
    bounds, held = np.zeros((len(tape), 4)), np.zeros(len(switches), np.bool_)
    largest, direction = np.zeros(len(signals)), np.zeros(len(signals))
    _update_switches(tape, switches, tables, begin, p, held, bounds)
    for i in range(len(p)):
        slots[0, i] = p[i]
    edges[0], segments, stop_count = begin, 1, 0
    t, width = begin, end - begin
    for _ in range(_MOST_INTERVALS):
        if t >= end:
            edges[segments] = end
            return segments, stop_count
        resolution = _resolution(t, end - begin)
        right = min(end, t + max(width, resolution))
        enclose(tape, t, right, p, p, -1, bounds)
        simple, may_move = _classify(switches, signals, tables, right - t, p, bounds, largest)
        if not simple and right - t > _NARROWEST * resolution:
            width = (right - t) / 2
            continue
        if _has_turned(signals, bounds, direction, largest):
            if stop_count == len(stops):
                return FULL, 0
            stops[stop_count], stop_count = t, stop_count + 1
        width = _WIDENING * (right - t)
        if may_move and _any_moved(tape, switches, tables, right, p, bounds):
            right = _first_move(tape, switches, tables, t, right, end - begin, p, bounds)
            segments = _cross_switches(tape, switches, tables, right, p, held, bounds, edges, slots, shifts, segments)
            if segments == FULL:
                return FULL, 0
            for k in range(len(signals)):
                direction[k] = 0.0
            width = max(width, _AFTER_SWITCH * (end - right))
        t = right
    return TOO_BUSY, 0


@routine
def _cross_switches(
    tape: np.ndarray, switches: np.ndarray, tables: np.ndarray, t: float, p: np.ndarray, held: np.ndarray,
    bounds: np.ndarray, edges: np.ndarray, slots: np.ndarray, shifts: np.ndarray, segments: int,
) -> int:  # fmt: skip
    """Moves the switches that are due at t, and begins a segment after each. Gives the new number of segments, or FULL.

    Switches that move at one time do so in turn, with empty segments between: a parameter may shift their times apart.
    Those that are still waiting are `held`.
    """
    enclose(tape, t, t, p, p, -1, bounds)
    for j in range(len(switches)):
        held[j] = _moved(switches, j, bounds, p, tables)
    for j in range(len(switches)):
        if held[j]:
            if segments == len(slots):
                return FULL
            i = switches[j, ARGUMENT]
            speed = bounds[i, LOW_SLOPE]
            # g(τ, θ) is constant, so dτ/dθ = −g_θ / g_t.
            if switches[j, JUMPS] and speed != 0:
                for by in range(shifts.shape[1]):
                    enclose(tape, t, t, p, p, by, bounds)
                    shifts[segments, by] = -bounds[i, LOW_SLOPE] / speed
            held[j] = False
            _update_switches(tape, switches, tables, t, p, held, bounds)
            edges[segments] = t
            for i in range(len(p)):
                slots[segments, i] = p[i]
            segments += 1
    return segments
