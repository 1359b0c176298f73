"""An intervention as a linear map of the distribution over a projection's states.

Counts that are drawn are independent, given the state before. So they are drawn one at a time, and the joint matrix of
transitions is never formed. Between two draws the probability lies on *rows*: each has the counts that are settled, the
gene state, and for each draw to come the index of its arguments. Rows that agree in all of this are merged, which for a
division leaves as many as there are states.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from genelang.backends.faults import as_count
from genelang.backends.fsp.equation import MasterEquation
from genelang.backends.fsp.projection import MOST_STATES, Projection, TooLarge
from genelang.data.cells import distinct
from genelang.data.inputs import scope
from genelang.diagnostics import Diagnostic, InputError
from genelang.ir.events import assigned
from genelang.jit.formulas import Formulas
from genelang.jit.schedule import Schedule
from genelang.model.checked import Values
from genelang.model.evaluate import evaluate
from genelang.model.expression import Expr
from genelang.model.parts import Distribution
from genelang.observation.families import FAMILIES, two_arguments
from genelang.observation.readings import DERIVATIVES, LOG_SIZE, VALUE, read

_HUGE = 2**40  # a count that lies outside every box, and whose key still fits an integer
_ROUNDING = 1e-9  # relative: by which a count that is computed may miss a whole number
_MOST_ROWS = 4 * MOST_STATES
_ENTRIES_AT_ONCE = 1 << 19  # of a draw's table of probabilities


class _Draw(NamedTuple):
    """The distinct arguments [kind, 2] of one draw, with their `slopes` [kind, 2, parameter] if any are wanted."""

    family: str
    axis: int
    arguments: np.ndarray
    slopes: np.ndarray


@lru_cache(maxsize=256)
def _formulas(equation: MasterEquation, exprs: tuple[Expr, ...]) -> Formulas:
    return Formulas(equation.model, exprs, equation.variables)


class InterventionMap:
    """The intervention with this `index` under one set of values, at its true `time`."""

    def __init__(self, equation: MasterEquation, values: Values, index: int, time: float) -> None:
        self.equation, self.values, self.time = equation, values, time
        self.event = equation.model.interventions[index]

    def _evaluated(self, exprs: list[Expr], counts: np.ndarray) -> np.ndarray:
        """The values [state, expression] in the states `counts` [state, variable]."""
        model, found = self.equation.model, np.empty((len(counts), len(exprs)))
        known = scope(model, self.values) | dict(zip(self.equation.variables, counts.T, strict=True))
        for i, expr in enumerate(exprs):
            found[:, i] = evaluate(model.expand(expr), known, self.time)
        return found

    def _settled(self, counts: np.ndarray) -> np.ndarray:
        """The counts [state, axis] afterwards, unrounded, with 0 for each that is drawn."""
        axes, exact = self.equation.axes, self.event.exact
        after = counts[:, : len(axes)].copy()
        after[:, [axes.index(name) for name in exact]] = self._evaluated(list(exact.values()), counts)
        after[:, [axes.index(name) for name in self.event.draws]] = 0.0
        return after

    def image(self, counts: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """All counts [row, axis] that states may get. A drawn count goes up to its bound at most.

        They depend on no argument but the n of a binomial, so that one projection serves a whole fit.
        """
        draws = self.event.draws.items()
        highest = [
            self._evaluated([draw.arguments["n"]], counts)[:, 0]
            if "n" in draw.arguments
            else np.full(len(counts), _HUGE)
            for _, draw in draws
        ]
        rows = _whole(np.column_stack([self._settled(counts), *highest]))
        for name, _ in draws:
            axis = self.equation.axes.index(name)
            tops = np.minimum(rows[:, len(bounds)], bounds[axis])
            rows = _spread(np.delete(rows, len(bounds), axis=1), tops, axis)[0]
        return rows

    def __call__(self, projection: Projection, vectors: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `vectors` [state, column] afterwards, and how much probability leaves the box along each axis.

        Their columns are p, its error, and its derivative by each parameter, in these `units`. It raises if a state
        with probability gets no count.
        """
        counts, possible, bounds = projection.state_counts(), vectors[:, 0] != 0, projection.bounds
        settled, leak = self._settled(counts), np.zeros(len(bounds))
        for state, axis in np.argwhere(~_is_whole(settled) & ~(settled > _HUGE) & possible[:, None])[:1]:
            as_count(settled[state, axis], f"the new count of {self.equation.axes[axis]}", self.event.span)
        written = assigned(self.equation.model, self.event).items()
        draws = [
            self._draw(name, draw, counts, possible, units) for name, draw in written if isinstance(draw, Distribution)
        ]
        rows = np.column_stack([_whole(settled), np.arange(len(counts)) % projection.block, *(k for _, k in draws)])
        for draw, _ in draws:
            kind, bound = rows[:, len(bounds) + 1], int(bounds[draw.axis])
            leak[draw.axis] += np.abs(vectors[:, 0]) @ _beyond(draw, bound)[kind]
            rows, vectors = _drawn(draw, bound, np.delete(rows, len(bounds) + 1, axis=1), kind, vectors)
        points = projection.find(rows[:, :-1])
        inside = points < projection.points
        leak += np.bincount((rows[~inside, :-1] > bounds).argmax(axis=1), np.abs(vectors[~inside, 0]), len(bounds))
        targets = points[inside] * projection.block + rows[inside, -1]
        return np.column_stack([np.bincount(targets, own, projection.states) for own in vectors[inside].T]), leak

    def _draw(
        self, name: str, draw: Distribution, counts: np.ndarray, possible: np.ndarray, units: np.ndarray
    ) -> tuple[_Draw, np.ndarray]:
        """A draw, and each state's index among its arguments. Those out of range must belong to no `possible` state."""
        model, exprs, family = self.equation.model, two_arguments(draw), FAMILIES[draw.family]
        arguments = self._evaluated(exprs, counts)
        size, chance = arguments.T
        valid = (size >= 0) & (size < _HUGE) & (chance >= 0) & (chance <= 1)
        if draw.family == "binomial":
            valid &= _is_whole(size)
            arguments[:, 0] = np.rint(size)
        for state in np.flatnonzero(possible & ~valid)[:1]:
            given = zip(family.arguments, self._evaluated(exprs, counts[[state]])[0], strict=False)
            cause = f"{draw.family} in the new count of {name} needs {family.requirement}, and has "
            raise InputError(
                Diagnostic(cause + ", ".join(f"{key} = {value:g}" for key, value in given), self.event.span)
            )
        moves = len(units) > 0 and not model.reads(*exprs).isdisjoint(part.name for part in model.parameters)
        slopes = np.zeros((len(counts), 2, len(units) * moves))
        if moves:
            formulas = _formulas(self.equation, tuple(exprs))
            schedule, origin = Schedule(formulas.lowering, self.values), np.zeros((1, counts.shape[1]))
            found = formulas.derivatives(schedule.at(schedule.slots, self.time), self.time, counts, origin)
            for (argument, j), column in zip(formulas.pairs, found[:, 0].T, strict=True):
                slopes[:, argument, j] = column * units[j]
        arguments[~valid], slopes[~(valid & possible)] = 0.0, 0.0
        varying = [column for column in slopes.reshape(len(counts), -1).T if column.any()]
        first, kind = distinct([*arguments.T, *varying], len(counts))
        return _Draw(draw.family, self.equation.axes.index(name), arguments[first], slopes[first]), kind


def _whole(values: np.ndarray) -> np.ndarray:
    return np.rint(np.nan_to_num(values).clip(0, _HUGE)).astype(np.int64)


def _is_whole(values: np.ndarray) -> np.ndarray:
    """Where the values are counts, but for rounding."""
    return np.abs(values - _whole(values)) <= _ROUNDING * np.maximum(1, _whole(values))


def _spread(rows: np.ndarray, tops: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merges equal rows, and repeats each with every count along the axis from 0 to the highest of their `tops`.

    Gives the new rows, the merged row [old row] of each old one, and a mask [merged row, count] of the new ones.
    """
    first, merged = distinct(list(rows.T), len(rows))
    highest = np.zeros(len(first), np.int64)
    np.maximum.at(highest, merged, tops)
    if len(first) * (highest.max() + 1) > _MOST_ROWS:
        raise TooLarge
    reached = np.arange(highest.max() + 1) <= highest[:, None]
    which, count = np.nonzero(reached)
    spread = rows[first[which]]
    spread[:, axis] = count
    return spread, merged, reached


def _beyond(draw: _Draw, bound: int) -> np.ndarray:
    """The probability [kind] of a count above the bound."""
    from scipy import special

    size, chance = draw.arguments.T
    if draw.family == "binomial":
        return np.where(size > bound, special.betainc(bound + 1, np.maximum(size - bound, 1), chance), 0.0)
    return special.gammainc(bound + 1, size) if draw.family == "poisson" else (size / (1 + size)) ** (bound + 1)


def _drawn(
    draw: _Draw, bound: int, rows: np.ndarray, kind: np.ndarray, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and their vectors after one draw, whose arguments in each row are of this `kind`."""
    from scipy import sparse

    tops = np.minimum(draw.arguments[:, 0] if draw.family == "binomial" else np.full(len(draw.arguments), bound), bound)
    rows, merged, reached = _spread(rows, tops.astype(np.int64)[kind], draw.axis)
    found, columns = (
        np.zeros((vectors.shape[1], *reached.shape)),
        [0, *(1 + np.flatnonzero(vectors[:, 1:].any(axis=0)))],
    )
    weights = [sparse.csc_array((vectors[:, c], (merged, kind)), shape=(len(reached), len(tops))) for c in columns]
    step = max(1, _ENTRIES_AT_ONCE // reached.shape[1])
    for first in range(0, len(tops), step):
        own = slice(first, first + step)
        width = int(tops[own].max()) + 1
        probability, by_argument = _table(draw, own, width)
        for column, weight in zip(columns, weights, strict=True):
            found[column, :, :width] += weight[:, own] @ probability
        # The product rule: the draw's own derivative, weighted by p.
        for j in np.flatnonzero(draw.slopes[own].any(axis=(0, 1))):
            found[2 + j, :, :width] += weights[0][:, own] @ np.einsum("akn,ka->kn", by_argument, draw.slopes[own, :, j])
    return rows, found[:, reached].T


def _table(draw: _Draw, kinds: slice, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities [kind, count] of the first counts, and if wanted their derivatives [argument, kind, count]."""
    arguments = np.pad(draw.arguments[kinds], ((0, 0), (1, 0)))[None]  # a reading with no exact part
    entries = np.zeros((DERIVATIVES + 3 * bool(draw.slopes.size), width, arguments.shape[1]))
    read(
        np.array([FAMILIES[draw.family].code]), arguments, np.arange(float(width)), np.array([0, width]), False, entries
    )
    entries[VALUE:] *= np.exp(entries[LOG_SIZE])
    return np.ascontiguousarray(entries[VALUE].T), entries[DERIVATIVES + 1 :].transpose(0, 2, 1)
