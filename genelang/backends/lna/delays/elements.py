"""Solves the moment equations within each element of a mesh, and gives them in terms of Legendre modes.

An element takes the variables at its beginning and the modes that *arrive* in it. It gives the variables at its end and
the modes that are *made* in it. Before a steady start an element is *at rest*, and its coefficients are constant.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from genelang.backends.lna.delays.complex_step import to_complex, to_components, value
from genelang.backends.lna.delays.program import MODES, DelayProgram
from genelang.backends.lna.delays.projection import LEGENDRE, NORMS, Arrivals, arrivals
from genelang.backends.lna.faults import integration_error, violation
from genelang.backends.lna.kernels.constant import stationary_transitions
from genelang.backends.lna.kernels.functions import evaluate_at_points
from genelang.backends.lna.kernels.integrate import integrate_path
from genelang.backends.lna.kernels.layout import DONE, STEPS_LEFT, TOLERANCE
from genelang.backends.lna.path import Events, StepControl
from genelang.backends.lna.program import Function
from genelang.backends.lna.workspace import Workspace
from genelang.diagnostics import GenelangError
from genelang.jit.schedule import Timeline
from genelang.model.checked import Values

_ORDERS = np.arange(MODES)
_FACTORIALS = np.array([math.factorial(k) for k in _ORDERS])
# For an element of the length 1 / c: the modes made from the chain y at its end, and the chain u from those arriving.
_FROM_Y, _TO_U = (-1) ** _ORDERS[:, None] * LEGENDRE * _FACTORIALS, _FACTORIALS[:, None] * LEGENDRE.T * NORMS
_MOST_ITERATIONS = 12  # of Newton's method, in an element that is longer than a delay
_STEPS_PER_ELEMENT = 100
_FIRST, _ONE_PAIR = np.zeros(1, np.intp), np.array([[0, 1]])


class TooLong(Exception):
    """An element that is longer than a delay could not be solved. Its number is the argument."""


class Elements(NamedTuple):
    """The solution on a mesh. Arrays are [direction, element, …], over the variables and then the modes."""

    nodes: np.ndarray  # [direction, element + 1]
    arrivals: Arrivals
    means: np.ndarray  # of what each element gives
    carry: np.ndarray  # F, the derivative of what it gives by what it takes
    noise: np.ndarray  # Q
    jacobians: np.ndarray  # [element, variable, variable]: A at its end, for the reactions other than the exits


def evaluated(
    work: Workspace, function: Function, t: float, size: int, values: Values, moments: np.ndarray
) -> np.ndarray:
    """A function [component, place] at the mean of the first of these moments, with the workspace's present slots."""
    out, unfitted = np.zeros((1, work.components, size)), np.full((1, len(work.parameters)), -1)
    failing = evaluate_at_points(
        work.address, work.functions[function.number], np.zeros(0), moments, _FIRST, np.array([t]), work.p[None].copy(),
        unfitted, work.component_of[None], out,
    )  # fmt: skip
    if failing >= 0:
        raise violation(work, values)
    return out[0]


class ElementSolver:
    """Solves meshes under one condition, from the `start` [direction, variable] of the mean, which may be steady.

    `twin` is a workspace that has the slots of the time `frozen`. A model at rest has no `timeline`. Without
    `derivatives`, it gives values alone, whatever it is given.
    """

    def __init__(
        self, program: DelayProgram, twin: Workspace, values: Values, start: np.ndarray, frozen: float,
        delays: np.ndarray, events: Events, timeline: Timeline | None, control: StepControl, derivatives: bool,
    ) -> None:  # fmt: skip
        work = self._work = twin.for_program(program.element, derivatives)
        work.p[:] = twin.p
        self.program, self.values, self.start, self.delays = program, values, self._own(start), self._own(delays)
        self._events, self._timeline, self._control = events, timeline, control
        n, count = program.n, delays.shape[1]
        self._size = n + count * MODES  # of what an element takes or gives
        self._taken = np.r_[:n, self._size : program.element.n]  # among the variables of its equations
        self._from_y, self._to_u = np.eye(self._size), np.eye(self._size)
        self._from_y[n:, n:], self._to_u[n:, n:] = np.kron(np.eye(count), _FROM_Y), np.kron(np.eye(count), _TO_U)
        self._orders = np.r_[np.zeros(n, int), np.tile(_ORDERS, count)]
        if program.model.start.steady:
            work.p[program.element.rate_slot] = self._resting_rate = 1 / value(delays).max()
            self._set_mean(self.start)
            self._resting = self._coefficients(program.element.steady_rhs, frozen, work.moments)

    def with_start(self, nodes: np.ndarray) -> np.ndarray:
        """The nodes with the start once more, which gives an element of no length for the interventions there."""
        if self._timeline is None:
            return nodes
        start = to_complex(np.append(self._events.times[0], self._events.shifts[0, 1:]))
        return np.insert(nodes, np.searchsorted(value(nodes), value(start)), start, axis=1)

    def solve(self, nodes: np.ndarray) -> Elements:
        """The elements between these nodes, `with_start`."""
        nodes = self._own(self.with_start(nodes))
        resting = int(np.searchsorted(value(nodes), self._events.times[0])) if self._timeline else nodes.shape[1] - 1
        pairs, n, lengths = arrivals(nodes, self.delays), self.program.n, np.diff(nodes)
        means = np.zeros((*lengths.shape, self._size), nodes.dtype)
        parts = []
        if resting:
            # A twin's molecule stays for its delay on average, so each count is its rate of making times that.
            means[:, :resting, :n] = self.start[:, None]
            means[:, :resting, n::MODES] = (
                lengths[:, :resting, None] * (self.start @ self.program.made / self.delays)[:, None]
            )
            parts.append(self._at_rest(lengths[:, :resting]))
        if resting < lengths.shape[1]:
            parts.append(self._integrated(nodes, resting, pairs, means))
        carry, noise, jacobians = (np.concatenate(own, axis=-3) for own in zip(*parts, strict=True))
        return Elements(nodes, pairs, means, carry, noise, jacobians)

    def _own(self, array: np.ndarray) -> np.ndarray:
        """An array [direction, …] with the derivatives that this solver carries."""
        return array if self._work.components > 1 else array[:1].real

    def _at_rest(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """F, Q and A of elements at rest."""
        work, n = self._work, self.program.n
        # Elements whose lengths and derivatives differ by rounding share one solve.
        shifts = to_components(lengths, work.components)[1:]
        key = np.log(value(lengths)).round(10) + 1j * (np.sqrt(np.arange(2, 1 + work.components)) @ shifts).round(10)
        _, first, kind = np.unique(key, return_index=True, return_inverse=True)
        lengths, solved = lengths[:, first], value(lengths)[first]
        work.reserve(1, len(solved))
        work.blocks["coefficients"][:] = self._resting
        stationary_transitions(work.address, solved, work.transitions)
        blocks, coefficients = to_complex(work.transitions[: len(solved)].swapaxes(0, 1)), self._resting[:1, None]
        carry, noise = self._in_modes(blocks, coefficients, lengths - solved, lengths * self._resting_rate)
        return carry[:, kind], noise[:, kind], np.broadcast_to(self._resting[0, 1 : 1 + n, :n].T, (len(kind), n, n))

    def _integrated(
        self, nodes: np.ndarray, resting: int, pairs: Arrivals, means: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """F, Q and A of the elements from the start on, one after another. It fills in their means."""
        work, n, count, timeline = self._work, self.program.n, means.shape[1], self._timeline
        assert timeline is not None
        stretches = count + len(timeline.edges) + len(timeline.stops)
        work.control[TOLERANCE] = self._control.tolerance
        work.control[STEPS_LEFT] = self._control.steps + _STEPS_PER_ELEMENT * stretches
        lengths = np.diff(nodes)
        spans = np.divide(lengths, value(lengths), out=np.ones_like(lengths), where=value(lengths) > 0)
        made = means[..., n:].reshape(*means.shape[:2], -1, MODES)  # a view
        bounds, of_delay = np.searchsorted(pairs.target, np.arange(count + 1)), np.eye(made.shape[2])[:, pairs.delay]
        blocks, coefficients = np.zeros((2, count - resting, *work.transitions.shape[1:]))
        for e in range(resting, count):
            own = slice(bounds[e], bounds[e + 1])
            parts = pairs.weights[:, own] @ made[:, pairs.source[own], pairs.delay[own], :, None]
            arriving = (of_delay[:, own] @ parts[..., 0]).reshape(len(means), -1)
            taken = np.concatenate([means[:, e - 1, :n] if e > resting else self.start, arriving], axis=1)
            arguments = nodes[:, e : e + 2], spans[:, e], e == resting, blocks[e - resting], coefficients[e - resting]
            if e in pairs.source[own]:
                means[:, e] = self._implicit(e, taken, _own_arrivals(pairs, own, n, self._size), arguments)
            else:
                means[:, e] = self._integrate(taken, *arguments)
        ends = nodes[:, resting + 1 :]
        carry, noise = self._in_modes(
            to_complex(blocks.swapaxes(0, 1)), coefficients[None, :, 0], ends - ends.real, spans[:, resting:]
        )
        return carry, noise, coefficients[:, 0, 1 : 1 + n, :n].mT

    def _implicit(self, e: int, earlier: np.ndarray, feedback: np.ndarray, arguments: tuple) -> np.ndarray:
        """The mean that an element gives, where it takes `earlier` plus `feedback` times that mean."""
        taken, block, identity = earlier, arguments[3], np.eye(self._size)
        for _ in range(_MOST_ITERATIONS):
            try:
                given = self._integrate(taken, *arguments)
            except GenelangError:
                break
            carry = self._from_y @ block[0, 1 + self._taken, : self._size].T @ self._to_u
            misfit = earlier + (feedback @ given[..., None])[..., 0] - taken
            step = np.linalg.solve(identity - value(feedback) @ carry, misfit.T).T
            # The values must have settled one iteration before their derivatives do.
            change, size = (np.abs(to_components(own, self._work.components)).max(axis=1) for own in (step, given))
            if (change <= self._control.tolerance * size).all():
                return given + step @ carry.T
            taken = taken + step
        raise TooLong(e)

    def _integrate(
        self, taken: np.ndarray, ends: np.ndarray, span: np.ndarray, first: bool, block: np.ndarray,
        coefficients: np.ndarray,
    ) -> np.ndarray:  # fmt: skip
        """The mean that one element gives. It fills in its block of the kernels, and the coefficients at its end.

        `span` is its length in units of 1 / c, and the `first` element has the interventions at the start itself.
        """
        work, element, line, events = self._work, self.program.element, self._timeline, self._events
        assert line is not None
        times, n = value(ends).copy(), self.program.n
        mean = np.zeros((len(taken), element.n), taken.dtype)
        mean[:, self._taken] = taken @ self._to_u.T / span[:, None] ** (self._orders + (np.arange(self._size) >= n))
        self._set_mean(mean)
        # A Poisson's variance, which only sets the scale of the error in F.
        work.covariances[0][np.diag_indices(element.n)] = 1 + np.abs(value(mean))
        segments = slice(
            np.searchsorted(line.edges[:-1], times[0], "right") - 1, np.searchsorted(line.edges[:-1], times[1], "right")
        )
        slots = line.slots[segments].copy()
        slots[:, element.rate_slot] = 1 / (times[1] - times[0]) if times[1] > times[0] else 0.0
        # The kernel takes its first event for the start, whose time moves as this element's beginning does.
        later = slice(0 if first else np.searchsorted(events.times, times[0], "right") - 1, None)
        shifts = events.shifts[later, : work.components].copy()
        shifts[0] = to_components(ends[:, 0], work.components)
        numbers = np.array(events.numbers[later])
        status = integrate_path(
            work.address, times, _ONE_PAIR, line.edges[segments], slots, line.shifts[segments], line.stops,
            events.times[later], numbers, shifts, work.addresses, work.moments, work.transitions,
        )  # fmt: skip
        if status != DONE:
            raise integration_error(work, self.values, status)
        block[:], coefficients[:] = work.transitions[0], self._coefficients(element.rhs, times[1], work.transitions)
        given = to_complex(block[:, 0, : self._size]) + (ends[:, 1:] - times[1]) * coefficients[0, 0, : self._size]
        return given / span[:, None] ** self._orders @ self._from_y.T

    def _in_modes(
        self, blocks: np.ndarray, coefficients: np.ndarray, further: np.ndarray, spans: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """F and Q from the kernels' blocks, for elements that end a little `further` than those, with these `spans`."""
        total, given = self.program.element.n, slice(self._size)
        carry, noise = blocks[..., 1 + self._taken, :total].mT, blocks[..., 1 + total :, :total]
        slopes = coefficients[..., 1 : 1 + total, given].mT
        growth = slopes @ noise[:1, ..., given].real
        growth = growth + growth.mT + coefficients[..., 1 + total :, :][..., given, given]
        carry = carry[..., given, :] + further[..., None, None] * (slopes @ carry[:1].real)
        noise = noise[..., given, given] + further[..., None, None] * growth
        is_mode = np.arange(self._size) >= self.program.n
        out = self._from_y / (spans[..., None] ** self._orders)[..., None, :]
        into = self._to_u / (spans[..., None] ** (self._orders + is_mode))[..., None]
        return out @ carry @ into, out @ noise @ out.mT

    def _set_mean(self, mean: np.ndarray) -> None:
        """Puts a mean [direction, variable] in the workspace's first moments. Any further variables are zero."""
        self._work.moments[0, :, 0] = 0
        self._work.moments[0, :, 0, : mean.shape[1]] = to_components(mean, self._work.components)

    def _coefficients(self, function: Function, t: float, moments: np.ndarray) -> np.ndarray:
        """The block (f, Aᵀ, D) at the mean of the first of these blocks."""
        work = self._work
        return evaluated(work, function, t, work.program.size, self.values, moments).reshape(work.moments.shape[1:])


def _own_arrivals(pairs: Arrivals, chosen: slice, n: int, size: int) -> np.ndarray:
    """The map [direction, taken, given] from what an element gives to what arrives in it, by its `chosen` pairs."""
    feedback = np.zeros((len(pairs.weights), size, size), pairs.weights.dtype)
    for pair in chosen.start + np.flatnonzero(pairs.source[chosen] == pairs.target[chosen]):
        modes = slice(n + MODES * pairs.delay[pair], n + MODES * (pairs.delay[pair] + 1))
        feedback[:, modes, modes] = pairs.weights[:, pair]
    return feedback
