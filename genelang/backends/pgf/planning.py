"""Chooses contours: the tilt that makes a rare cell common, and rules that reach an accuracy with few nodes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from genelang.backends.base import CannotResolve
from genelang.backends.pgf.composition import Diverges
from genelang.backends.pgf.contour import HIGHEST_COUNT, Contour, tilted_nodes, warped_rule, window_rule
from genelang.backends.pgf.function import GeneratingFunction
from genelang.backends.pgf.inversion import Inversion
from genelang.backends.pgf.readout import Readout
from genelang.diagnostics import Diagnostic

FIRST_ERROR, FINEST = 1e-13, 1e-14  # what an inversion aims at unless more is known, and the least; rounding is 1e-16
TILTED_ERROR = 1e-12  # the same under a tilt, which brings a pole nearer and so makes each digit cost more
_MOST_NODES = {True: 4_000_000, False: 400_000}  # for a result whose error is checked, and for a rough one
_MOST_TERMS = 5e9  # in the recursion for the weights of a warped rule, which serves counts up to about a million
_MOMENT_TOLERANCE, _NARROW_TOLERANCE = 3e-3, 1e-7  # of the steps for moments, and for those of a narrow distribution
_FINER_ANGLE = 1000.0  # times smaller than the angle that gives a mean, for a phase that cannot have wrapped
_NEAR_POLE = 2.0  # the gain in a log-probability below which a tilt goes no nearer to a pole
_TILTS = (-14.0, 200.0)  # below, z − 1 no longer holds z to ten digits; above, its square soon overflows
_STEEPEST_TAIL = 14.0  # the tilt of a tail bound, with which a count that has a highest value gets a box just beyond it
_NEAR_SADDLE, _AT_SADDLE = 2.5, 0.5  # standard deviations. A full tilt comes nearer to a pole, and needs more nodes.
_MOST_TILTING_STEPS, _MOST_HALVINGS, _MOST_REFINEMENTS = 60, 30, 12
_TILT_FACTORS = (1.5, 1.12)  # by which the tilt of a tail bound is varied, for as long as that shortens the box …
_WORTHWHILE = 0.97  # … to this share
_WINDOW_NODES = 56  # about what a window keeps, against which a warped rule is weighed
_MOST_WINDOWS = 4  # that may fail in one inversion, before warped rules take their place
# An axis is damped by exp(−_DAMPING) at its highest count once it reaches this many times as far, and no longer once it
# reaches less far. Damped, it reaches at most about five times as far.
_DAMPING, _DAMPED_FROM, _DAMPED_UNTIL = 6.5, 2.5, 0.8
_PATIENCE = 2  # refinements, after which a rule that still falls short is taken to be of the wrong shape
_SPARE = 0.02  # of its share of the error, below which an axis gets fewer nodes next time
_WEIGHT_AT_INFINITY, _LEAST_DAMPING = 2.0, 5.0  # digits that it lacks of that; and the damping where it is nil
_STALLED_BELOW = 1e-11  # an error so small that more nodes do not lessen is rounding


class Moments(NamedTuple):
    """Of a tilted distribution over some axes."""

    tilt: np.ndarray
    log_total: float  # K
    mean: np.ndarray
    covariance: np.ndarray

    @property
    def fano(self) -> np.ndarray:
        """Variance over mean, which is about the distance over which a long tail falls by e."""
        return self.covariance.diagonal() / self.mean.clip(1e-9)


def moments(
    function: GeneratingFunction, time: int, axes: Sequence[int], tilt: np.ndarray, size: np.ndarray
) -> Moments:
    """From log G at small angles: its phase is the mean, and its fall the variance. `size` is a guess at the means."""
    pairs, tolerance = [(i, j) for i in range(len(axes)) for j in range(i + 1)], _MOMENT_TOLERANCE
    for _ in range(_MOST_REFINEMENTS):
        angle, unit = 0.02 / (1 + size), np.zeros((len(axes), -(-(len(pairs) + len(axes) + 1) // 8) * 8))
        for k, (i, j) in enumerate(pairs, 1):
            unit[[i, j], k] = angle[[i, j]]
        unit[:, -len(axes) :] = np.diag(angle / _FINER_ANGLE)
        found = function.at(time, tilted_nodes(function, axes, tilt.tolist(), np.expm1(1j * unit)), tolerance)
        with np.errstate(divide="ignore"):
            all_logs = np.log(found.as_complex()[0, 1:])
        logs = dict(zip(pairs, all_logs, strict=False))
        own = np.array([logs[i, i] for i in range(len(axes))])
        # An angle is small enough if G has hardly moved, and has not gone round a whole turn.
        moved = np.maximum(np.abs(np.expm1(own)), _FINER_ANGLE * np.abs(all_logs[-len(axes) :].imag))
        if not moved.max() < 0.3:
            size = np.where(moved < 0.3, size, 30 * (1 + size))
            continue
        spread = np.array(
            [
                [(logs[max(i, j), min(i, j)] - (own[i] + own[j]) * (i != j)).real for j in range(len(axes))]
                for i in range(len(axes))
            ]
        )
        mean, covariance = (own.imag / angle).clip(0), -(spread + np.diag(spread.diagonal())) / np.outer(angle, angle)
        # A variance is a small difference of large moments. One below the Poisson's may be an error of the steps.
        if tolerance == _NARROW_TOLERANCE or (covariance.diagonal() >= 0.99 * mean).all():
            return Moments(tilt, found.log_first, mean, covariance)
        tolerance = _NARROW_TOLERANCE
    raise Diverges


def towards(
    function: GeneratingFunction, time: int, axes: Sequence[int], counts: np.ndarray, gain: float, near: float
) -> Moments:
    """The moments under a tilt that makes these counts common, or at least exp(gain) times as likely.

    The logarithm of that factor is η · n − K(η), which Newton's method raises until the counts lie within `near`
    standard deviations of the mean.
    """
    # No tilt has the mean 0, but one with a small mean makes a count of 0 common.
    target = np.maximum(counts, 0.5)
    here = moments(function, time, axes, np.zeros(len(axes)), target)
    for _ in range(_MOST_TILTING_STEPS):
        gap = np.where((counts == 0) & (here.mean < target), 0.0, target - here.mean)
        step = np.linalg.solve(here.covariance + np.diag(1e-7 * here.covariance.diagonal().clip(0) + 1e-9), gap)
        distance, lacking = float(gap @ step), gain - (here.tilt @ counts - here.log_total)
        if lacking < 0 or (distance < near**2 and (np.abs(gap) < 2 * np.minimum(here.mean, target) + 1).all()):
            break
        # A share s of the step gains about distance · (s − s² / 2).
        step *= 1 - math.sqrt(max(0.0, 1 - 2 * (1.2 * lacking + 0.5) / max(distance, 1e-9)))
        # A mean grows about exponentially with the tilt, so a long step is taken on a log scale.
        step *= np.log1p(longest := np.abs(step).max()) / longest
        pole = False
        for _ in range(_MOST_HALVINGS):
            tilt = (here.tilt + step).clip(*_TILTS)
            try:
                there = moments(function, time, axes, tilt, np.maximum(here.mean, target))
                if (there.fano > np.maximum(target, 1.5 * here.fano) + 1).any():
                    pole = True
                elif (
                    there.log_total - here.log_total < (tilt - here.tilt) @ target - 1e-3
                    and (there.mean < 2 * np.maximum(target, here.mean) + 3).all()
                ):
                    break
            except Diverges:
                pole = True
            step /= 2
        else:
            break
        here = there
        if pole and np.abs(step) @ target < _NEAR_POLE:
            break
    return here


def tail_length(function: GeneratingFunction, time: int, axis: int, digits: float, guess: float) -> tuple[float, float]:
    """A count L that an axis reaches with a probability below exp(−digits), and the tilt that shows it.

    By Chernoff's bound, any tilt η > 0 gives L = (K(η) + digits) / η. `guess` is a tilt that served nearby, or 0.
    """

    def length(tilt: float) -> float:
        try:
            log_total = function.at(
                time, tilted_nodes(function, [axis], [tilt], np.zeros((1, 8), complex)), _MOMENT_TOLERANCE
            ).log_first
        except Diverges:
            return math.inf
        return (log_total + digits) / tilt

    tilt, factors = guess, [_TILT_FACTORS[-1]]
    if not guess:
        variance = moments(function, time, [axis], np.zeros(1), np.full(1, 100.0)).covariance[0, 0]
        tilt, factors = min(math.sqrt(digits / max(variance, 1e-9)), 2.0), [*_TILT_FACTORS]
    while (best := length(tilt)) == math.inf:
        if (tilt := tilt / 2) < 1e-12:
            raise Diverges
    for factor in factors:
        for step in (factor, 1 / factor):
            before = best
            while tilt * step < _STEEPEST_TAIL and (there := length(tilt * step)) < _WORTHWHILE * best:
                tilt, best = tilt * step, there
            if best < before:
                break
    return best, tilt


def first_contour(readout: Readout, axes: Sequence[int], found: Moments, error: float, windows: bool = True) -> Contour:
    """Rules that should reach this error, by the moments. Without `windows`, G is not taken to fall for good."""
    digits, rules = math.log(2 * len(axes) / error), []
    variance = found.covariance.diagonal().clip(1e-9)
    # G falls most slowly along an axis when the others follow it, that is by the conditional variance.
    conditional = 1 / np.linalg.inv(found.covariance + np.diag(1e-6 * variance + 1e-9)).diagonal().clip(1e-30)
    for j, mean in enumerate(found.mean.tolist()):
        reach, tail = math.sqrt(2 * digits * variance[j]), 0.75 * digits * max(variance[j] / max(mean, 1e-9), 0.5)
        # The singularity at z = ∞ weighs about as much as the count 0, here that of a negative binomial.
        excess = max(variance[j] / max(mean, 1e-9) - 1, 1e-3)
        damping = max((digits - _WEIGHT_AT_INFINITY - mean * math.log1p(excess) / excess) / 2, _LEAST_DAMPING)
        # In a narrow distribution, G still turns fast where the nodes have begun to thin out.
        damping = max(damping, min(digits / (1 + excess), mean))
        rule = warped_rule(0.9 * (mean + reach + max(tail, mean)), damping, j == len(axes) - 1)
        if any(part.family == "blur" for part in readout.axes[axes[j]]):
            # A signal has sharp peaks at any count, which only even nodes resolve.
            rule = window_rule(0.0, mean + reach + tail, math.pi, j == len(axes) - 1)
        elif windows and readout.aperiodic and mean > reach and rule.size > 1.3 * _WINDOW_NODES:
            angle = 1.2 * math.sqrt(2 * digits / conditional[j])
            window = window_rule(mean - 1.15 * reach, mean + 1.15 * reach + tail / 1.5, angle, j == len(axes) - 1)
            rule = window if 1.3 * window.kept < rule.kept else rule
        rules.append(rule)
    return Contour(tuple(axes), tuple(found.tilt.tolist()), tuple(rules))


class Inverter:
    """Inverts the generating function of one time, with one tolerance for its steps."""

    def __init__(
        self, function: GeneratingFunction, time: int, tolerance: float, derivatives: bool, checked: bool
    ) -> None:
        self.function, self.time, self._options = function, time, (tolerance, derivatives, checked)
        self._readout = function.system.readout

    def plain(self, axes: tuple[int, ...], size: np.ndarray, error: float, tilt: np.ndarray | None = None) -> Contour:
        """A first contour with this tilt, or none. `size` is a guess at the means."""
        found = moments(self.function, self.time, axes, np.zeros(len(axes)) if tilt is None else tilt, size)
        return first_contour(self._readout, axes, found, error)

    def tilted(self, axes: tuple[int, ...], counts: np.ndarray, gain: float = math.inf, full: bool = False) -> Contour:
        """A first contour for these counts. See `towards`. A `full` tilt also reaches those beyond a steep edge."""
        found = towards(self.function, self.time, axes, counts, gain, _AT_SADDLE if full else _NEAR_SADDLE)
        return first_contour(self._readout, axes, found, TILTED_ERROR)

    def damped(self, contour: Contour, error: float, highest: np.ndarray) -> Contour:
        """This contour or, where it reaches far beyond the highest counts, one whose negative tilt cuts that short."""
        wanted = [
            rule.first + rule.reach > _DAMPED_UNTIL * count
            if tilt
            else rule.reach * bool(rule.warp) > _DAMPED_FROM * count
            for rule, tilt, count in zip(contour.rules, contour.tilt, highest.tolist(), strict=True)
        ]
        if wanted == [tilt < 0 for tilt in contour.tilt]:
            return contour
        return self.plain(contour.axes, highest, error, np.where(wanted, -_DAMPING / highest, 0.0))

    def invert(
        self, contour: Contour, error: float, highest: np.ndarray | None = None, growth: float = math.inf
    ) -> tuple[Inversion, Contour]:
        """An inversion within this error, if rounding allows, and the contour to try next time.

        With the `highest` counts that are wanted, the contour is `damped`. Its nodes may multiply by `growth`.
        """
        before, placed, folds = math.inf, 0, 0
        most = min(_MOST_NODES[self._options[2] or len(contour.axes) > 2], growth * math.prod(contour.shape))
        for attempt in range(_MOST_REFINEMENTS):
            if highest is not None and (attempt == 0 or not all(contour.tilt)):
                contour = self.damped(contour, error, highest)
            if math.prod(contour.shape) > most or any(
                rule.first + rule.size > HIGHEST_COUNT or (rule.warp and rule.size * rule.reach > _MOST_TERMS)
                for rule in contour.rules
            ):
                break
            found = Inversion(self.function, self.time, contour, *self._options)
            if found.folded:
                # Mass lies beyond the rules. If those that its moments call for miss it too, it is a faint far mode.
                size = np.array([rule.first + rule.reach for rule in contour.rules], float)
                own, folds = moments(self.function, self.time, contour.axes, np.array(contour.tilt), size), folds + 1
                wider = own._replace(covariance=own.covariance * 4 ** (folds - 1))
                contour = first_contour(self._readout, contour.axes, wider, error, folds == 1)
                continue
            if found.error <= error or before / 3 < found.error < _STALLED_BELOW:
                return found, _adapted(found, error, False)
            share = error / (2 * len(contour.rules))
            if any(
                (rule.first or 2 * rule.kept < rule.size) and sum(size) > share
                for rule, size in zip(contour.rules, found.aliasing, strict=True)
            ) and (placed := placed + 1) in (1, _MOST_WINDOWS):
                # The distribution may have moved out of its window. If wider ones fail too, it has a second mode.
                size = np.array([rule.first + rule.size for rule in contour.rules], float)
                own = moments(self.function, self.time, contour.axes, np.array(contour.tilt), size)
                contour = first_contour(self._readout, contour.axes, own, error, placed == 1)
                continue
            contour, before = _adapted(found, error, True, attempt >= _PATIENCE), found.error
        cause = "the generating function cannot resolve counts that are so many, or spread so widely"
        span = self._readout.spans[contour.axes[0]]
        raise CannotResolve(Diagnostic(cause, span, "observe fewer counts at a time, or use the LNA"))


def _adapted(found: Inversion, error: float, grow: bool, stuck: bool = False) -> Contour:
    """With more nodes along each axis that falls short or, without `grow`, fewer along each that has many to spare."""
    share, rules = error / (2 * len(found.aliasing)), []
    aim = math.log(math.sqrt(_SPARE) * share)
    for j, (rule, aliasing, cut_off) in enumerate(zip(found.contour.rules, found.aliasing, found.cut_off, strict=True)):
        half = j == len(found.aliasing) - 1
        if rule.warp and (sum(aliasing) > share if grow else min(aliasing) < _SPARE * share):
            # The logarithm of the first error goes with the reach, and that of the second with the damping.
            smooth, alternating = (math.log(min(max(size, 1e-18), 1e-2)) for size in aliasing)
            longer, more = min(max(aim / smooth, 0.7), 3.0), min(max((alternating - aim) / 2, -3.0), 6.0)
            longer, more = (max(longer, 1.05), max(more, 0.3)) if grow else (min(longer, 1.0), min(more, 0.0))
            if stuck and aliasing[1] > 10 * aliasing[0]:
                # A narrow mode at a high count needs nodes far from z = 1, and no longer reach.
                longer, more = 1.05, max(more, rule.damping)
            new = warped_rule(rule.reach * longer, max(rule.damping + more, _LEAST_DAMPING), half)
            rule = new if grow or new.size < rule.size else rule
        elif not rule.warp and grow and max(sum(aliasing), cut_off) > share:
            wider, angle = 0.25 * rule.size * (sum(aliasing) > share), 2 * math.pi * rule.kept / rule.size
            rule = window_rule(
                rule.first - wider, rule.first + rule.size + wider, angle * (1.4 if cut_off > share else 1), half
            )
        rules.append(rule)
    return found.contour._replace(rules=tuple(rules))
