"""Follows the macroscopic path through switches and interventions, and gathers each leg's transition."""

import math
from typing import Any

import numpy as np

from genelang.kernels.compact import routine
from genelang.kernels.jit import call, kernel, pointer
from genelang.kernels.lna.blocks import Memory, System, combine, copy, follow
from genelang.kernels.lna.explicit import ORDER as EXPLICIT_ORDER
from genelang.kernels.lna.explicit import explicit_step
from genelang.kernels.lna.fields import express_block, note, violated
from genelang.kernels.lna.implicit import ORDER as IMPLICIT_ORDER
from genelang.kernels.lna.implicit import implicit_step
from genelang.kernels.lna.layout import (
    BUDGET,
    DONE,
    FIRST_STEP,
    STALLED,
    STEP,
    TOO_LONG,
    VIOLATED,
    open_field,
    open_system,
)
from genelang.kernels.lna.slope import TINY_VARIANCE, clock, slope

# Explicit steps are stable up to about 6 / (fastest rate), and cost a tenth of implicit ones.
_STABLE, _STIFF = 6.0, 300.0


@routine
def _fails(s: System, t: float, y: Memory) -> bool:
    call(open_field(s.field).values, clock(s, t), y, s.p, s.values)
    return violated(s, s.field, clock(s, t), y)


@routine
def _advance(s: System, y: Memory, t: float, end: float, fresh: bool) -> int:
    """Integrates over a stretch on which the right-hand side is smooth."""
    notes, span = s.notes, end - t
    # Margins are read just inside the stretch: at its ends a held switch may be wrong by a rounding error.
    inside = 1e-10 * max(abs(t), abs(end))
    watched = span > 2 * inside
    if watched and _fails(s, t + inside, y):
        return VIOLATED
    wanted = notes[FIRST_STEP if fresh else STEP]
    while t < end:
        slope(s, t, y, s.stages)
        fastest = 0.0
        for i in range(s.n):
            fastest = max(fastest, 2 * abs(s.drift[(1 + i) * s.width + i]))
        stiff = span * fastest > _STIFF and min(wanted, end - t) * fastest > _STABLE / 3
        steps = np.ceil((end - t) / (wanted if stiff else min(wanted, _STABLE / fastest)))
        h = (end - t) / max(steps, 1.0)
        error = implicit_step(s, t, h, y, fastest) if stiff else explicit_step(s, t, h, y)
        factor = 0.9 * error ** (-1 / (IMPLICIT_ORDER if stiff else EXPLICIT_ORDER))
        if error <= 1:
            t = end if steps <= 1 else t + h
            copy(y, s.trial, s.extent)
            wanted = min(factor * h, 6 * max(h, min(wanted, 1e300) / 6))
            if fresh:
                notes[FIRST_STEP], fresh = wanted, False
            if watched and _fails(s, min(t, end - inside), y):
                return VIOLATED
        else:
            wanted = h * (factor if factor > 0.1 else 0.1)
        notes[BUDGET] -= 1
        if notes[BUDGET] < 0 or not wanted > 1e-15 * abs(t) + 1e-40 * span:
            if _fails(s, min(t + inside, end), y):
                return VIOLATED
            note(s, t, y)
            return TOO_LONG if notes[BUDGET] < 0 else STALLED
    notes[STEP] = wanted
    return DONE


@routine
def _slide(s: System, y: Memory, t: float, shifts: Memory, sign: float) -> None:
    """Where an event's time moves with the parameters, so does the time spent under the slope before and after."""
    known = False
    for q in range(1, s.planes):
        if shifts[q] != 0:
            if not known:
                slope(s, t, y, s.stages)
                known = True
            combine(pointer(y, q * s.size), pointer(y, q * s.size), sign * shifts[q], s.stages, s.size)


@routine
def _passed(times: Any, t: float) -> int:
    """How many of the sorted times are at most t."""
    low, high = 0, len(times)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if times[middle] <= t else (low, middle)
    return low


@routine
def _enter(s: System, slots: np.ndarray, segment: int) -> None:
    for j in range(s.parameters, slots.shape[1]):
        s.p[j] = slots[segment, j]


@routine
def _depart(s: System, y: Memory, origin: Memory) -> None:
    copy(y, s.zeros, s.planes * s.size)
    for q in range(s.planes):
        copy(pointer(y, q * s.size), pointer(origin, q * s.size), s.width)
    for i in range(s.n):
        y[(1 + i) * s.width + i] = 1.0
        s.spread[i] = math.sqrt(abs(origin[(1 + s.n + i) * s.width + i]) + TINY_VARIANCE)


@kernel
def travel(
    system: int, times: np.ndarray, pairs: np.ndarray, edges: np.ndarray, slots: np.ndarray, shifts: np.ndarray,
    stops: np.ndarray, moments: np.ndarray, moves: np.ndarray, fields: np.ndarray, points: np.ndarray,
    legs: np.ndarray,
) -> int:  # fmt: skip
    """Fills legs[k] with the map from times[pairs[k, 0]] to times[pairs[k, 1]], and `points` from its first.

    The first pairs are (0, 1), (1, 2), … . `edges` to `stops` are a Timeline. The events are the start and then the
    interventions: at the sorted `moments`, with the derivatives `moves` [event, plane] and the maps `fields`.
    """
    s = open_system(system)
    count, moved = s.planes * s.size, pointer(s.stages, 13 * s.planes * s.size)
    copy(s.drift, s.zeros, count)
    copy(s.weights, s.zeros, count)
    s.notes[FIRST_STEP] = s.notes[STEP] = np.inf
    for leg in range(len(pairs)):
        y, origin = pointer(legs, leg * count), pointer(points, pairs[leg, 0] * count)
        t, end = times[pairs[leg, 0]], times[pairs[leg, 1]]
        segment, stop = min(_passed(edges, t), len(slots)) - 1, _passed(stops, t)
        event, fresh = _passed(moments, t) if leg else 1, True
        _enter(s, slots, segment)
        _depart(s, y, origin)
        if leg == 0:
            _slide(s, y, t, pointer(moves, 0), -1.0)
        while True:
            edge = edges[segment + 1] if segment + 1 < len(slots) else np.inf
            moment = moments[event] if event < len(moments) else np.inf
            turn = stops[stop] if stop < len(stops) else np.inf
            target = min(end, edge, moment, turn)
            if target > t:
                status = _advance(s, y, t, target, fresh)
                if status != DONE:
                    return status
                t, fresh = target, False
            if edge <= t:
                segment += 1
                copy(moved, s.zeros, count)
                for j in range(s.parameters):
                    moved[s.plane_of[j]] = shifts[segment, j]
                _slide(s, y, t, moved, 1.0)
                _enter(s, slots, segment)
                _slide(s, y, t, moved, -1.0)
            elif moment <= t:
                _slide(s, y, t, pointer(moves, event * s.planes), 1.0)
                if express_block(s, fields[event], t, y, s.jump) == VIOLATED:
                    return VIOLATED
                follow(s, s.trial, y, s.jump)
                copy(y, s.trial, count)
                _slide(s, y, t, pointer(moves, event * s.planes), -1.0)
                event += 1
            elif turn <= t:
                stop += 1
            else:
                break
        if leg + 1 < len(times):
            follow(s, pointer(points, (leg + 1) * count), origin, y)
    return DONE
