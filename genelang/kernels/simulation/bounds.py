"""Bounds on rates that move with time, by interval arithmetic. Thinning under them misses no pulse."""

import math

import numpy as np

from genelang.kernels.enclosure import enclose
from genelang.kernels.jit import kernel, routine
from genelang.kernels.simulation.arrays import BAD, Network

_LOOSE = 0.2  # bounds may differ by this share of the upper one,
_WASTE = 0.01  # or by this many events of each molecule in a window
_ROUNDING = 1e-9  # a rate is negative if that takes away more events than this


@routine
def _enclose(network: Network, formula: int, begin: float, end: float, x: np.ndarray, p: np.ndarray,
             work: np.ndarray) -> int:  # fmt: skip
    """Gives the row of `work` that holds the result."""
    tape = network.tape[network.formulas[formula] : network.formulas[formula + 1]]
    enclose(tape, begin, end, x, p, -1, work)
    return len(tape) - 1


@routine
def value(network: Network, formula: int, t: float, x: np.ndarray, p: np.ndarray, work: np.ndarray) -> float:
    return work[_enclose(network, formula, t, t, x, p, work), 0]


@routine
def admitted(network: Network, j: int, rate: float, t: float, x: np.ndarray, p: np.ndarray, work: np.ndarray) -> float:
    """The rate; or zero where only noise makes it negative; or BAD."""
    if 0 <= rate < BAD:
        return rate
    if rate < 0 and network.noisy[j] and value(network, len(network.flags) + j, t, x, p, work) >= 0:
        return 0.0
    return BAD


@routine
def _window(
    network: Network, j: int, begin: float, end: float, last_resort: bool, p: np.ndarray, work: np.ndarray
) -> tuple[float, float, bool]:
    """Bounds on a rate of time alone, and whether they are close enough."""
    width = end - begin
    middle, final = value(network, j, begin + width / 2, p, p, work), value(network, j, end, p, p, work)
    row = _enclose(network, j, begin, end, p, p, work)
    low, high = work[row, 0], work[row, 1]
    # The mean value theorem gives bounds that close in faster.
    reach = max(-work[row, 2], work[row, 3]) * width / 2
    if reach < math.inf and math.isfinite(middle):
        low, high = max(low, middle - reach), min(high, middle + reach)
    if high != high or high * width < -_ROUNDING or low >= BAD:
        return BAD, BAD, True
    if last_resort:
        pole = not math.isfinite(middle) or math.isinf(value(network, j, begin, p, p, work))
        rate = BAD if pole or middle * width < -_ROUNDING else min(max(middle, 0.0), BAD)
        return rate, rate, True
    close = high - low <= _LOOSE * high or (high - low) * width <= _WASTE
    return max(low, 0.0), max(high, 0.0), close and high < BAD and low * width >= -_ROUNDING and final == final


@kernel
def cut(
    network: Network, corners: np.ndarray, segments: np.ndarray, slots: np.ndarray, ends: np.ndarray,
    stretch: np.ndarray, low: np.ndarray, high: np.ndarray,
) -> int:  # fmt: skip
    """Cuts each stretch between two corners into windows. Gives their number, or −1 if the arrays are too short."""
    work = np.zeros((len(network.tape), 4))
    windows = 0
    for s in range(len(segments)):
        t, end, p = corners[s], corners[s + 1], slots[segments[s]]
        width = end - t
        while True:
            if windows == len(ends):
                return -1
            grain = 1e-14 * max(abs(t), 1e-6 * (end - corners[s]))
            right = end if width >= end - t else min(end, t + max(width, grain))
            close = True
            for k in range(len(network.of_time)):
                if close:
                    j = network.of_time[k]
                    low[windows, k], high[windows, k], close = _window(network, j, t, right, width <= grain, p, work)
            if not close:
                width = min(width, right - t) / 2
                continue
            ends[windows], stretch[windows] = right, s
            windows += 1
            t, width = right, 1.5 * max(width, grain)
            if t >= end:
                break
    return windows


@routine
def bound_ahead(
    network: Network, t: float, limit: float, width: float, frozen: float, x: np.ndarray, p: np.ndarray,
    low: np.ndarray, high: np.ndarray, work: np.ndarray,
) -> tuple[float, float]:  # fmt: skip
    """Bounds the rates that read both time and the state, while the state lasts.

    Gives the time up to which the bounds hold, and the width to try next.
    """
    grain = 1e-14 * max(abs(t), 1e-6 * (limit - t))
    while True:
        end = limit if width >= limit - t else min(limit, t + max(width, grain))
        now, waste = max(t, frozen), 0.0
        for j in network.of_both:
            row = _enclose(network, j, now, max(end, frozen), x, p, work)
            least, most = work[row, 0], work[row, 1]
            if width <= grain:
                least = most = value(network, j, max((t + end) / 2, frozen), x, p, work)
            low[j], high[j] = max(least, 0.0), max(most, 0.0) if most < BAD else BAD
            exposure = x[network.first[j]] * (x[network.second[j]] - network.offset[j]) * (end - t)
            if high[j] - low[j] > _LOOSE * high[j]:
                waste += (high[j] - low[j]) * exposure
            if not least >= 0:
                rate = value(network, j, now, x, p, work)
                if not rate * (end - t) >= -_ROUNDING and admitted(network, j, rate, now, x, p, work) == BAD:
                    low[j] = high[j] = BAD
                elif not network.noisy[j]:
                    waste -= 100 * least * exposure  # so that a rate which turns negative is seen to
        if waste <= 1 or width <= grain:
            return end, 1.5 * max(width, grain) if waste < 0.4 and end < limit else width
        width = min(width, end - t) / 2
