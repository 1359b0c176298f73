"""Probabilities from the power series of the generating function, where `kernels.series` applies and is cheaper."""

from __future__ import annotations

import numpy as np

from genelang.backends.pgf.composition import Factor
from genelang.backends.pgf.function import HALVING_GAIN, GeneratingFunction, splits_for
from genelang.backends.pgf.kernels.layout import STAGES
from genelang.backends.pgf.kernels.series import exponentiate, log_coefficients
from genelang.backends.pgf.system import System
from genelang.jit.lanes import aligned

_LEAST = 1e-280  # a probability relative to that of no molecule, below which its terms have begun to underflow


class Series:
    """The probabilities of some points [point, axis] of these axes, of which there are one or two."""

    def __init__(self, system: System, axes: tuple[int, ...], counts: np.ndarray) -> None:
        self._system, self._axes = system, axes
        # With one axis, its counts run along a row.
        self._points = np.column_stack([np.zeros(len(counts)), *counts.T])[:, -2:].astype(np.int64)
        widths = np.zeros(self._points[:, 0].max() + 1, np.int64)
        np.maximum.at(widths, self._points[:, 0], self._points[:, 1] + 1)
        self._widths = np.maximum.accumulate(widths[::-1])[::-1].copy()
        self._shape = max(2, len(widths)), max(2, int(self._widths[0]))
        self._fixed = all(part.family is None for axis in axes for part in system.readout.axes[axis])
        self._setups: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def at(
        self, function: GeneratingFunction, time: int, tolerance: float, derivatives: bool, checked: bool
    ) -> tuple[np.ndarray, float] | None:
        """[point, plane] as `Inversion.at` has them, and their log scale; or None beyond a double's range."""
        system = self._system
        spaces = [system.workspace(derivatives), system.workspace(False)][: 1 + checked]
        planes = spaces[0].planes
        seen, background, probes = self._setups.get(planes) or self._set_up(function, time, planes)
        stretch = function.stretch(time, function.begin, function.process.times[time], True)
        steps = function.choose_steps(time, stretch, probes, tolerance)
        q = np.zeros((planes + 1, *self._shape))
        for k, space in enumerate(spaces):
            records = function.tabulate(time, space, stretch, steps, (len(spaces) - k) * splits_for(tolerance))
            room = -(-records.count * STAGES * len(system.events) // 8) * 8
            points, line = aligned(space.planes, 3, room), aligned(room * (self._shape[1] + 2))
            log_coefficients(
                space.address, records.table, records.count, seen, self._widths, points, line, q[-1:] if k else q[:-1]
            )
        if checked:
            q[-1] = (q[-1] - q[0]) / HALVING_GAIN
        q[:planes, :2, :2] += background
        found = np.empty((len(self._points), planes + 1))
        exponentiate(q, self._widths, self._points, found)
        return (found, float(q[0, 0, 0])) if found[:, 0].min() > _LEAST and np.isfinite(found).all() else None

    def _set_up(
        self, function: GeneratingFunction, time: int, planes: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`seen` for the kernel, the Poisson background's part of q [plane, 2, 2], and a state of probes."""
        system, factors = self._system, function.readout_factors(time, planes)
        seen, background = np.zeros((len(system.seeds), planes, 2)), np.zeros((planes, 2, 2))
        for place, axis in zip((0, 1)[-len(self._axes) :], self._axes, strict=True):
            for factor in factors[axis]:
                _add_factor(factor, place, seen, background, system)
        # Real z from −1 up to just below 1 see the integrand at all its scales.
        nodes = -2 * 0.3 ** np.array([[np.inf, 0, np.inf, 0, 2, 1, 3, 4], [np.inf, np.inf, 0, 0, 1, 2, 3, 4]])
        terminal = {system.rows[row]: (seen[k, 0] @ nodes)[None] + 0j for k, row in enumerate(system.seeds)}
        found = seen, background, function.new_state(system.workspace(False), 8, terminal)
        if self._fixed:
            self._setups[planes] = found
        return found


def _add_factor(factor: Factor, place: int, seen: np.ndarray, background: np.ndarray, system: System) -> None:
    if factor.source:
        argument = factor.argument if factor.family else np.ones(1)
        seen[system.seeds.index(system.row_of[factor.source]), : len(argument), place] = argument
    else:
        background[: len(factor.argument), 0, 0] -= factor.argument
        background[: len(factor.argument), 1 - place, place] += factor.argument
