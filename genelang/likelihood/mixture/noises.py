"""The nodes and weights with which a static noise is integrated, and their derivatives by the parameters.

A *context* is one combination of the covariates that differ from cell to cell. Arrays are [context, node], where a
first dimension of 1 serves all contexts. A *scope* gives each name a number, or an array [context, 1].
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from genelang.data.cells import Cells
from genelang.diagnostics import AccuracyError, Diagnostic, InputError
from genelang.likelihood.mixture.lattice import Lattice
from genelang.likelihood.mixture.switches import Switches, step_error
from genelang.model.checked import CheckedModel
from genelang.model.evaluate import evaluate
from genelang.model.expression import Expr, Name, Number, names, substitute
from genelang.model.parts import Parameter, StaticNoise
from genelang.model.static_noise import at_score, requirements

Scope = Mapping[str, Any]

MOST_CONTINUOUS = 3  # noises that are integrated together, each of which takes over ten times the nodes
MOST_TRIALS = 1000  # of a binomial noise, each of whose values takes a solve
_SEARCH_STEP, _SEARCH_REACH = 0.125, 5.5  # of the scores between which zeros of switches are looked for
_MOST_WHOLE = 2000  # the highest count at which a noise may decide a step, since each takes a piece of the integral
_COARSER = 8  # times fewer scores, at which those counts are looked for
_ZOOMS, _ZOOM_POINTS = 5, 33  # which narrow a zero to 4e-9, before a last step along the secant
_DIFFERENCE = 1e-5  # relative to a parameter: the step of a central difference, whose error is then about 1e-10
_LEAST_SIZE = 1e-2  # of a parameter that may be negative or zero, for that step


class Rule(NamedTuple):
    values: np.ndarray
    weights: np.ndarray


class Zero(NamedTuple):
    """Where a switch changes sign in each context, as a score, and the reciprocal of its slope there."""

    switch: Expr
    score: np.ndarray  # [context, 1]. Where there is no zero it is 0, and so is the reciprocal.
    reciprocal: np.ndarray


def require_integrable(model: CheckedModel) -> None:
    """Raises if there are too many continuous noises."""
    continuous = [noise for noise in model.static_noises if not noise.discrete]
    if len(continuous) > MOST_CONTINUOUS:
        cause = f"at most {MOST_CONTINUOUS} continuous static noises can be integrated together"
        help = "let several rates share one noise; `genelang simulate` takes any number"
        span = continuous[MOST_CONTINUOUS].span
        raise InputError(Diagnostic(f"{cause}, and these cells depend on {len(continuous)}", span, help))


def inaccurate(model: CheckedModel, cells: Cells) -> AccuracyError:
    """The error for refinements that have run out."""
    cause = f"the differences between the cells of {cells.name} could not be integrated accurately enough"
    span = next((noise.span for noise in model.static_noises), cells.block.span)
    return AccuracyError(Diagnostic(cause, span, "start from values that are nearer to the data, or use fewer noises"))


def checked_arguments(model: CheckedModel, noise: StaticNoise, scope: Scope) -> dict[str, Any]:
    """The arguments of a noise's distribution. Raises if one is not allowed."""
    arguments = {key: np.asarray(value, float) for key, value in model.arguments(noise, scope).items()}
    for key, needed, met in requirements(noise.distribution.family, arguments):
        if not np.all(met):
            wrong = np.broadcast_to(arguments[key], np.shape(met))[~np.asarray(met)].flat[0]
            raise InputError(Diagnostic(f"{key} of {noise.name} must be {needed}, and is {wrong:g}", noise.span))
    return arguments


def binomial_rule(noise: StaticNoise, arguments: Mapping[str, Any]) -> Rule:
    """All the values that it can have in any context."""
    n, p = np.round(np.atleast_2d(arguments["n"])), np.atleast_2d(arguments["p"])
    if n.max() > MOST_TRIALS:
        cause = f"a likelihood sums over all values of {noise.name}, so its n may be at most {MOST_TRIALS:,}"
        raise InputError(Diagnostic(cause, noise.span, "use a gamma or a normal noise with the same mean and spread"))
    k = np.arange(n.max() + 1)[None]
    with np.errstate(all="ignore"):
        ways = special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
        weights = np.exp(ways + special.xlogy(k, p) + special.xlog1py(n - k, -p))
    return Rule(k, np.where(k <= n, weights, 0.0))


def mass_between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The probability that a normal score lies between two others."""
    return np.where(high < 0, special.ndtr(high) - special.ndtr(low), special.ndtr(-low) - special.ndtr(-high))


def scores_between(low: np.ndarray, high: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """From normal scores within the piece between two, those on the whole line."""
    # Each half is taken from its own tail, to keep its digits.
    mass = mass_between(low, high)
    level, complement = (
        special.ndtr(low) + mass * special.ndtr(scores),
        special.ndtr(-high) + mass * special.ndtr(-scores),
    )
    return np.where(level < 0.5, special.ndtri(level), -special.ndtri(complement))


class NoiseAxis:
    """One static noise of the cells that are observed at one time, or at one [context, 1] each."""

    def __init__(self, model: CheckedModel, noise: StaticNoise, switches: Switches, time: float | np.ndarray) -> None:
        self.model, self.noise, self.switches, self._time = model, noise, switches, time
        # All that its nodes and weights depend on.
        self.reads = model.reads(*noise.distribution.arguments.values()) | names(*switches.splitting) - {noise.name}

    def rule(self, scope: Scope, lattice: Lattice, zeros: list[Zero]) -> Rule:
        """With the lattice once for each piece between the `zeros`, which may have been found in a nearby scope."""
        arguments = checked_arguments(self.model, self.noise, scope)
        if self.noise.discrete:
            return binomial_rule(self.noise, arguments)
        scores = lattice.scores[None]
        weights = lattice.step / np.sqrt(2 * np.pi) * np.exp(-(scores**2) / 2)
        if zeros:
            moved = [self.moved(scope, zero) for zero in zeros]
            ends = np.sort(np.concatenate(np.broadcast_arrays(-np.inf, *moved, np.inf), axis=1))[:, :, None]
            scores = scores_between(ends[:, :-1], ends[:, 1:], scores).reshape(len(ends), -1)
            weights = (mass_between(ends[:, :-1], ends[:, 1:]) * weights).reshape(len(ends), -1)
        return Rule(np.atleast_2d(at_score(self.noise.distribution.family, arguments, scores)), weights)

    def moved(self, scope: Scope, zero: Zero) -> np.ndarray:
        """The score in this scope of a zero that was found in a nearby one."""
        return zero.score - zero.reciprocal * np.nan_to_num(self.switch(zero.switch, scope, zero.score))

    def zeros(self, scope: Scope, reach: float = _SEARCH_REACH) -> list[Zero]:
        """Those of all its splitting switches, up to this score."""
        found, searched = [], np.arange(-reach, reach + _SEARCH_STEP / 2, _SEARCH_STEP)
        for switch in (own for each in self.switches.splitting for own in self._by_whole_number(each, scope, searched)):
            positive = self.switch(switch, scope, searched[None]) > 0
            changes = (positive[:, 1:] != positive[:, :-1]).cumsum(axis=1)
            for count in range(1, changes.max() + 1):
                first = (changes >= count).argmax(axis=1)[:, None]
                score, slope = self._zero(switch, scope, searched[first], searched[first + 1])
                there = (changes[:, -1:] >= count) & np.isfinite(score)
                found.append(Zero(switch, np.where(there, score, 0.0), np.where(there, 1 / slope, 0.0)))
        return found

    def _by_whole_number(self, switch: Expr, scope: Scope, scores: np.ndarray) -> list[Expr]:
        """A switch with each value of its whole number that gives it a zero, or else as it is."""
        if not (read := names(switch) & self.switches.whole):
            return [switch]
        (name,), numbers = read, np.append(np.arange(_MOST_WHOLE + 1.0), 1e15)
        signs = np.array(
            [
                self.switch(switch, {**scope, name: numbers[:, None, None]}, own[None, None]) > 0
                for own in scores[::_COARSER]
            ]
        )
        if (signs[:, -1] != signs[:, -2]).any():
            raise step_error(self.noise, f"where {name} is above {_MOST_WHOLE:,}")
        changes = (signs != signs[0]).any(axis=(0, 2, 3))[:-1]
        return [substitute(switch, {Name(name): Number(n)}) for n in numbers[:-1][changes].tolist()]

    def _zero(self, switch: Expr, scope: Scope, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for _ in range(_ZOOMS):
            scores = low + (high - low) * np.linspace(0, 1, _ZOOM_POINTS)
            positive = self.switch(switch, scope, scores) > 0
            first = (positive[:, 1:] != positive[:, :-1]).argmax(axis=1)[:, None]
            low, high = np.take_along_axis(scores, first, 1), np.take_along_axis(scores, first + 1, 1)
        here, before, after = (self.switch(switch, scope, low + shift) for shift in (0, -_DIFFERENCE, _DIFFERENCE))
        with np.errstate(all="ignore"):
            slope = np.where(after == before, np.nan, (after - before) / (2 * _DIFFERENCE))
            return (low - here / slope).clip(low, high), slope

    def switch(self, switch: Expr, scope: Scope, scores: np.ndarray) -> np.ndarray:
        """The values of a switch where the noise has these scores."""
        values = at_score(self.noise.distribution.family, self.model.arguments(self.noise, scope), scores)
        return np.atleast_2d(evaluate(switch, {**scope, self.noise.name: values}, self._time) + 0 * scores)


def slopes(
    function: Callable[[Scope], list[np.ndarray]], scope: Scope, here: list[np.ndarray], parameter: Parameter,
    steps: bool = False,
) -> list[np.ndarray]:  # fmt: skip
    """The derivatives by a parameter of arrays that cost no solve, by differences. `here` are those in this scope.

    They are one-sided where the function fails on one side, as at a spread of zero. With `steps`, a jump that a
    difference straddles counts for nothing.
    """
    value = scope[parameter.name]
    size = float(np.abs(value).min())
    step = _DIFFERENCE * (size if size > 0 and parameter.low >= 0 else max(size, _LEAST_SIZE))

    def at(steps_away: int) -> list[np.ndarray] | None:
        try:
            there = function({**scope, parameter.name: value + steps_away * step})
        except InputError:
            return None
        return there if all(np.isfinite(own).all() for own in there) else None

    up, down = at(1), at(-1)
    if up is not None and down is not None:
        if steps:
            return [_without_jumps(a - b, b - c) / step for a, b, c in zip(up, here, down, strict=True)]
        return [(a - b) * (0.5 / step) for a, b in zip(up, down, strict=True)]
    side = 1 if up is not None else -1
    if (near := up or down) is None or (far := at(2 * side)) is None:
        cause = f"what differs between cells has no derivative by {parameter.name} at these values"
        raise InputError(Diagnostic(cause, parameter.span))
    return [(4 * (b - a) - (c - a)) / (2 * side * step) for a, b, c in zip(here, near, far, strict=True)]


def _without_jumps(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The mean of two neighbouring differences or, where they disagree, the smaller."""
    smaller = np.where(np.abs(one) < np.abs(other), one, other)
    return np.where(np.abs(one - other) > 0.5 * np.abs(one + other), smaller, (one + other) / 2)
