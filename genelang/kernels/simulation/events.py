"""Gillespie's direct method, with thinning for rates that move between events.

Waiting times have no memory, so a wait that would pass anything scheduled is dropped and drawn afresh from there.
"""

import math
from typing import NamedTuple

import numpy as np

from genelang.kernels.jit import call, kernel, routine
from genelang.kernels.simulation.arrays import (
    BAD,
    BAD_ASSIGNMENT,
    BAD_BURST,
    BAD_RATE,
    BURSTS,
    CROWDED,
    DONE,
    QUEUED,
    REFRESH,
    STOPPED,
    THINNED,
    TOO_LONG,
    Agenda,
    Network,
)
from genelang.kernels.simulation.bounds import admitted, bound_ahead, value
from genelang.kernels.simulation.queues import front, join, leave, lose

Generator = np.random.Generator
_LARGEST = 1e15  # counts are floats, and exact up to here
_BLOCK = 1 << 18  # events between looks at the stop flag
_PATIENCE = 1 << 25  # events before the rest of a cell's run is estimated


class Cell(NamedTuple):
    x: np.ndarray
    low: np.ndarray  # [reaction]: bounds on the rate, equal where it is known
    high: np.ndarray
    sums: np.ndarray  # running sums of the propensities
    rates: np.ndarray  # what the generated function wrote
    work: np.ndarray
    ticks: np.ndarray  # [noise]: when it next moves
    due: np.ndarray
    ends: np.ndarray


@routine
def _advance(
    network: Network, cell: Cell, rng: Generator, t: float, horizon: float, allowed: int
) -> tuple[float, int, int]:
    """Fires plain reactions until the horizon, or `allowed` of them, or until one is picked that has flags.

    Gives the time, that reaction or −1 (−2 at a bad rate), and what is left of `allowed`.
    """
    x, high, sums, reactions = cell.x, cell.high, cell.sums, np.uintp(len(cell.sums))
    first, second, offset, changed, steps = (
        network.first,
        network.second,
        network.offset,
        network.changed,
        network.steps,
    )
    while allowed > 0:
        allowed -= 1
        wait, pick = rng.standard_exponential(), rng.random()
        total = 0.0
        for i in range(reactions):
            total += high[i] * x[first[i]] * (x[second[i]] - offset[i])
            sums[i] = total
        if not 0 < total < BAD:
            return (horizon, -1, allowed) if total == 0 else (t, -2, allowed)
        t += wait / total
        if t >= horizon:
            return horizon, -1, allowed
        # Counting has no branch to mispredict.
        pick *= total
        j = np.uintp(0)
        for i in range(reactions):
            j += np.uintp(sums[i] <= pick)
        flags = network.flags[j]
        if flags and (flags != THINNED or rng.random() * high[j] >= cell.low[j]):
            return t, np.intp(j), allowed
        for e in range(np.uintp(changed.shape[1])):
            x[changed[j, e]] += steps[j, e]
    return t, -1, allowed


@routine
def _add(network: Network, agenda: Agenda, cell: Cell, species: int, count: float, t: float, rng: Generator) -> bool:
    """False if a queue is full."""
    cell.x[species] += count
    k = network.queue_of[species]
    if k >= 0 and count < 0:
        lose(cell.due, cell.ends, k, cell.x[species], rng)
    return k < 0 or count <= 0 or join(cell.due, cell.ends, k, int(count), t + agenda.lifetimes[k])


@routine
def _poisson(mean: float, rng: Generator) -> float:
    """Counts the arrivals of a unit Poisson process. Numba's own sampler allocates, which a routine cannot."""
    count, left = 0.0, mean
    while left > 0:
        # So many come in the time that is left, in all but one case in 10²².
        sure = max(1.0, np.floor(left - 10 * math.sqrt(left)))
        left -= rng.standard_gamma(sure)
        count += sure
    return count - 1


@routine
def _fire(
    network: Network, agenda: Agenda, cell: Cell, j: int, t: float, p: np.ndarray, rng: Generator
) -> tuple[int, int]:
    """A reaction with flags, unless thinning rejects it. Gives a status and its culprit."""
    x, flags, now = cell.x, network.flags[j], max(t, agenda.frozen)
    if flags & THINNED and cell.low[j] < cell.high[j]:
        # A lone THINNED flag has already had its draw below the lower bound.
        floor = cell.low[j] if flags == THINNED else 0.0
        level = floor + rng.random() * (cell.high[j] - floor)
        if level >= cell.low[j]:
            rate = value(network, j, now, x, p, cell.work)
            if not level < rate:
                return DONE if rate == rate else BAD_RATE, j
    room = True
    if flags & BURSTS:
        # All means read the state before the event.
        for b in range(len(network.bursts)):
            if network.bursts[b, 0] == j:
                cell.rates[b] = value(network, network.bursts[b, 3], now, x, p, cell.work)
                if not 0 <= cell.rates[b] < _LARGEST:
                    return BAD_BURST, b
        for b in range(len(network.bursts)):
            if network.bursts[b, 0] == j and cell.rates[b] > 0:
                if network.bursts[b, 2]:
                    size = np.floor(rng.standard_exponential() / math.log1p(1 / cell.rates[b]))
                else:
                    size = _poisson(cell.rates[b], rng)
                room &= _add(network, agenda, cell, network.bursts[b, 1], size, t, rng)
    for e in range(network.changed.shape[1]):
        if flags & QUEUED:
            room &= _add(network, agenda, cell, np.intp(network.changed[j, e]), network.steps[j, e], t, rng)
        else:
            x[network.changed[j, e]] += network.steps[j, e]
    return DONE if room else CROWDED, j


@routine
def _intervene(network: Network, cell: Cell, which: int, t: float, p: np.ndarray) -> int:
    """Gives the assignment that is no count, or −1."""
    assignments = network.assignments
    for a in range(len(assignments)):
        if assignments[a, 0] == which:
            count = value(network, assignments[a, 2], t, cell.x, p, cell.work)
            cell.rates[a] = np.floor(count + 0.5)
            if not (0 <= cell.rates[a] < _LARGEST and abs(count - cell.rates[a]) <= 1e-9 * max(1.0, count)):
                return a
    for a in range(len(assignments)):
        if assignments[a, 0] == which:
            cell.x[assignments[a, 1]] = cell.rates[a]
    return -1


@routine
def _drift(agenda: Agenda, x: np.ndarray, k: int, elapsed: float, rng: Generator) -> None:
    """The exact transition of an Ornstein–Uhlenbeck process."""
    i, kept = len(x) - 1 - len(agenda.noises) + k, math.exp(-agenda.noises[k, 0] * elapsed)
    x[i] = kept * x[i] + agenda.noises[k, 1] * math.sqrt(1 - kept * kept) * rng.standard_normal()


@routine
def _follow(
    network: Network, agenda: Agenda, cell: Cell, times: np.ndarray, seen: np.ndarray, most: int, stop: np.ndarray,
    rng: Generator,
) -> tuple[int, int, float, int]:  # fmt: skip
    """One cell, recorded at `times`. Gives a status, its culprit, the time reached and the number of events."""
    x, noises = cell.x, agenda.noises
    t = until = marked = agenda.edges[0]
    for k in range(len(noises)):
        _drift(agenda, x, k, math.inf, rng)
        # A random phase keeps the held noise stationary.
        cell.ticks[k] = t + noises[k, 2] * (1 - rng.random())
    for k in range(len(cell.ends)):
        cell.ends[k, 0] = cell.ends[k, 1] = 0
    window, row, events, allowed, width, doubted = 0, 0, 0, _BLOCK, math.inf, math.nan
    entered = stale = True
    while True:
        edge, p = agenda.edges[window + 1], agenda.slots[agenda.segment[window]]
        if entered:
            for k in range(len(network.of_time)):
                j = network.of_time[k]
                cell.low[j], cell.high[j] = agenda.low[window, k], agenda.high[window, k]
        if stale and len(network.of_state):
            call(network.address, t, x, p, cell.rates)
            for k in range(len(network.of_state)):
                j, rate = network.of_state[k], cell.rates[k]
                if not 0 <= rate < BAD:
                    rate = admitted(network, j, rate, t, x, p, cell.work)
                cell.low[j] = cell.high[j] = rate
        horizon = min(edge, times[row])
        for k in range(len(noises)):
            horizon = min(horizon, cell.ticks[k])
        for k in range(len(cell.ends)):
            horizon = min(horizon, front(cell.due, cell.ends, k))
        if len(network.of_both):
            if stale or t >= until:
                until, width = bound_ahead(network, t, edge, width, agenda.frozen, x, p, cell.low, cell.high, cell.work)
            horizon = min(horizon, until)
        entered = stale = False

        if allowed <= 0:
            events, allowed = events + _BLOCK, _BLOCK
            ahead = _BLOCK * (min(edge, times[-1]) - t) if events >= _PATIENCE else 0.0
            if stop[0] or events >= most or ahead > (most - events) * (t - marked):
                return STOPPED if stop[0] else TOO_LONG, 0, t, events
            marked = t
        j = -1
        if t < horizon:
            t, j, allowed = _advance(network, cell, rng, t, horizon, allowed)
        if j == -2 and t != doubted:
            # A bound may have been left wide, or bad, while its reaction had no reactants.
            doubted, stale = t, True
            continue
        if j == -2:
            j = 0
            while cell.sums[j] < BAD:
                j += 1
            return BAD_RATE, j, t, events
        if j >= 0:
            status, culprit = _fire(network, agenda, cell, j, t, p, rng)
            if status != DONE:
                return status, culprit, t, events
            stale = network.flags[j] & REFRESH != 0
            continue

        for k in range(len(cell.ends)):
            if front(cell.due, cell.ends, k) <= t:
                leave(cell.due, cell.ends, k)
                x[network.lasting[k, 0]] -= 1
                stale = True
                if network.lasting[k, 1] >= 0 and not _add(network, agenda, cell, network.lasting[k, 1], 1.0, t, rng):
                    return CROWDED, 0, t, events
        for k in range(len(noises)):
            if cell.ticks[k] <= t:
                _drift(agenda, x, k, noises[k, 2], rng)
                cell.ticks[k] += noises[k, 2]
                stale = True
        if t >= edge and window + 1 < len(agenda.segment):
            if agenda.intervention[window] >= 0:
                culprit = _intervene(network, cell, agenda.intervention[window], t, p)
                if culprit >= 0:
                    return BAD_ASSIGNMENT, culprit, t, events
            window += 1
            entered = stale = True
        elif t >= times[row]:
            for k in range(len(noises)):
                if row and noises[k, 2] == math.inf:
                    _drift(agenda, x, k, t - times[row - 1], rng)
            for i in range(seen.shape[1]):
                seen[row, i] = x[i]
            row += 1
            if row == len(times):
                return DONE, 0, t, events + _BLOCK - allowed


@kernel
def run(
    network: Network, agenda: Agenda, starts: np.ndarray, times: np.ndarray, offsets: np.ndarray, seen: np.ndarray,
    x: np.ndarray, room: int, most: int, stop: np.ndarray, rng: Generator,
) -> tuple[int, int, float, int]:  # fmt: skip
    """Cell c begins at starts[c], and fills the rows offsets[c] to offsets[c + 1] of `seen` at those rising `times`.

    A queue holds `room` molecules, and a cell takes `most` events. After a failure, `x` is the state that failed.
    """
    reactions, queues = len(network.flags), len(network.lasting)
    cell = Cell(
        x, np.zeros(reactions), np.zeros(reactions), np.zeros(reactions), np.zeros(len(network.formulas)),
        np.zeros((len(network.tape), 4)), np.zeros(len(agenda.noises)), np.zeros((queues, room)),
        np.zeros((queues, 2), np.intp),
    )  # fmt: skip
    total = 0
    for c in range(len(starts)):
        for i in range(starts.shape[1]):
            x[i] = starts[c, i]
        rows = slice(offsets[c], offsets[c + 1])
        status, culprit, t, events = _follow(network, agenda, cell, times[rows], seen[rows], most, stop, rng)
        total += events
        if status != DONE or stop[0]:
            return status or STOPPED, culprit, t, total
    return DONE, 0, 0.0, total
