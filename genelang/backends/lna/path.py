"""The macroscopic path of one condition: the moments at some times, and the transitions between pairs of them.

The *moments* are the mean m and the covariance Σ. A *transition* says how a cell's deviation from the mean at one time
is carried to a later one: it is multiplied by a matrix F, and gains noise with the covariance Q.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from genelang.backends.lna.faults import integration_error, no_steady_state, require_one_steady_state, violation
from genelang.backends.lna.kernels.constant import initial_moments, stationary_transitions, steady_state
from genelang.backends.lna.kernels.integrate import integrate_path
from genelang.backends.lna.kernels.layout import DONE, STEPS_LEFT, TOLERANCE, VIOLATED
from genelang.backends.lna.kernels.steady import wait_for_steady_state
from genelang.backends.lna.points import NO_VECTOR, EvaluationPoints
from genelang.backends.lna.program import Program, follows_parameters
from genelang.backends.lna.workspace import Workspace
from genelang.data.cells import distinct
from genelang.data.inputs import scope
from genelang.ir.events import event_times
from genelang.jit.schedule import Schedule, Timeline
from genelang.model.checked import Values
from genelang.model.evaluate import just_before

_SAME_GAP = 64  # roundings of the latest time, within which two gaps are one
_STEPS_PER_STRETCH = 100  # allowed for each transition, switch and peak
_FIRST = np.zeros(1, np.intp)


class StepControl(NamedTuple):
    """The tolerance of one step, and how many steps a solve may take beyond a few for each transition and switch."""

    tolerance: float
    steps: int = 500_000
    splits: int = 0  # how often the elements of a network with delays are halved, once they seem fine enough


class Events(NamedTuple):
    """The start and then the interventions, in order of time."""

    times: np.ndarray
    shifts: np.ndarray  # [event, component]: the derivatives of its time
    numbers: list[int]  # of the program's function for each


class _Stretches(NamedTuple):
    """The first arguments of `integrate_path`, and into how many smooth stretches they cut the time."""

    arguments: tuple[np.ndarray, ...]
    number: int


class Path:
    """The moments at each time[k], and the transition to it from previous[k] unless that is NaN.

    After `solve`, they are in the workspace at moments[moments_of[k]] and transitions[transition_of[k]]. A stationary
    model has one set of moments, and one transition for each length of gap. With `lags_only`, the times only give the
    gaps in such a model, and may precede its start.
    """

    def __init__(
        self, program: Program, values: Values, time: np.ndarray, previous: np.ndarray, lags_only: bool = False
    ) -> None:
        self.program, self.values = program, values
        self.schedule = Schedule(program.lowering, values)
        self.parameters = self.schedule.slots[: len(program.model.parameters)].copy()  # as in `values`
        self._measured = [] if lags_only else np.unique(time).tolist()
        self._timeline_is_fitted = program.fitted_event_times or follows_parameters(program.lowering)
        linked = ~np.isnan(previous)
        self.transition_of = np.full(len(time), -1)
        if program.stationary:
            gaps, rounding = (time - previous)[linked], np.spacing(np.abs(time[linked]).max(initial=1e-200))
            first, self.transition_of[linked] = distinct([np.round(gaps / rounding / _SAME_GAP)], len(gaps))
            self._gaps, self.moments_of = gaps[first], np.zeros(len(time), np.intp)
            self._sizes = 1, len(first)
        else:
            # The first time is the start's. There is a transition from each time to the next, and then one for each
            # pair of times that a cell skips between.
            self._times = np.append(np.nan, np.unique(time))
            self.moments_of = 1 + np.searchsorted(self._times[1:], time)
            ends = np.column_stack([1 + np.searchsorted(self._times[1:], previous[linked]), self.moments_of[linked]])
            steps, skips = np.arange(len(self._times) - 1), ends[:, 1] - ends[:, 0] > 1
            first, skip = distinct(list(ends[skips].T), int(skips.sum()))
            self._pairs = np.concatenate([np.column_stack([steps, steps + 1]), ends[skips][first]])
            self.transition_of[linked] = ends[:, 0]
            self.transition_of[np.flatnonzero(linked)[skips]] = len(steps) + skip
            self._sizes = len(self._times), len(self._pairs)

    def solve(self, work: Workspace, parameters: np.ndarray, control: StepControl) -> None:
        """Fills the workspace, with these values of the program's parameters. Threads may share a path."""
        program = self.program
        slots, events, frozen = self._set_slots(work, parameters)
        start = float(events.times[0])
        self._declared_start(work, start)
        if program.model.start.steady:
            self._find_steady_state(work, frozen, control)
        if program.stationary:
            stationary_transitions(work.address, self._gaps, work.transitions)
            return
        stretches = self._stretches(slots, events) if self._timeline_is_fitted else self._fixed_stretches
        work.control[TOLERANCE] = control.tolerance
        work.control[STEPS_LEFT] = control.steps + _STEPS_PER_STRETCH * stretches.number
        shifts = events.shifts if program.fitted_event_times else work.no_shifts
        status = integrate_path(
            work.address, *stretches.arguments, shifts, work.addresses, work.moments, work.transitions
        )
        if status != DONE:
            raise integration_error(work, self.values, status)

    def fill_covariances(self, work: Workspace) -> None:
        """Makes sure that the workspace has the covariances of the last solve, which here it always does."""

    def _set_slots(self, work: Workspace, parameters: np.ndarray) -> tuple[np.ndarray, Events, float]:
        """Prepares the workspace for the start. It gives the slots, the events, and the time of the start's rates."""
        work.reserve(*self._sizes)
        slots = self.schedule.with_parameters(parameters) if self._timeline_is_fitted else self.schedule.slots
        events = self._fitted_events(work, parameters) if self.program.fitted_event_times else self._fixed_events
        start = float(events.times[0])
        frozen = just_before(start) if self.program.model.start.steady else start
        work.p[: len(slots)] = self.schedule.at(slots, frozen)
        work.parameters[:] = parameters
        return slots, events, frozen

    def _declared_start(self, work: Workspace, start: float) -> None:
        """Puts the moments of the declared start first in the workspace."""
        if initial_moments(work.address, work.functions[self.program.start.number], start, work.moments) == VIOLATED:
            raise violation(work, self.values)

    def _timeline(self, slots: np.ndarray, start: float) -> Timeline:
        """The switches from the start to the last time."""
        return (
            self.schedule.timeline(slots, start, self._times[-1]) if self._timeline_is_fitted else self._fixed_timeline
        )

    def stationary_arguments(self, work: Workspace, positions: np.ndarray) -> tuple:
        """The `path` of `kernels.vectors`, for vectors that hold the parameters at these `positions`."""
        program, start = self.program, float(self._fixed_events.times[0])
        work.reserve(*self._sizes)
        functions = work.functions[program.start.number], work.functions[program.steady_rhs.number]
        slots, conserved = self.schedule.at(self.schedule.slots, start), len(program.laws) - program.fixed_laws
        return slots, positions, *functions, start, just_before(start), program.linear, conserved, self._gaps

    def _stretches(self, slots: np.ndarray, events: Events) -> _Stretches:
        """The times and switches from the start to the last time."""
        times = np.append(events.times[0], self._times[1:])
        line = self._timeline(slots, times[0])
        arguments = times, self._pairs, line.edges[:-1], *line[1:], events.times, np.array(events.numbers)
        return _Stretches(arguments, len(self._pairs) + len(line.edges) + len(line.stops))

    @cached_property
    def _fixed_stretches(self) -> _Stretches:
        """The same, where no parameter moves them."""
        return self._stretches(self.schedule.slots, self._fixed_events)

    @cached_property
    def _fixed_timeline(self) -> Timeline:
        """The switches in time, where no parameter moves them."""
        return self.schedule.timeline(self.schedule.slots, self._fixed_events.times[0], self._times[-1])

    @cached_property
    def _fixed_events(self) -> Events:
        """The events, where no parameter moves them."""
        return self._events(self.values, np.zeros((1 + len(self.program.interventions), 0)))

    def _fitted_events(self, work: Workspace, parameters: np.ndarray) -> Events:
        """The events at these values of the parameters, with the derivatives of their times."""
        program, values = self.program, self.program.network.with_parameters(self.values, parameters)
        point = EvaluationPoints(
            program.event_times, program.lowering, [values], _FIRST, np.zeros(1), _FIRST, None, work.component_of[None]
        )
        shifts = point.evaluate(work, NO_VECTOR, np.zeros((1, work.components, 1 + len(program.interventions))))
        return self._events(values, shifts[0].T)

    def _events(self, values: Values, shifts: np.ndarray) -> Events:
        """Puts the events in order of time. `shifts` has a row for each, in the order of the file."""
        program = self.program
        timing = event_times(program.model, scope(program.model, values), self._measured)
        times, functions = np.array([timing.start, *timing.interventions]), [program.start, *program.interventions]
        order = np.argsort(times, kind="stable")
        return Events(times[order], np.ascontiguousarray(shifts[order]), [functions[i].number for i in order])

    def _find_steady_state(self, work: Workspace, frozen: float, control: StepControl) -> None:
        """Replaces the moments at the declared start by those that it leads to, with the rates of the time `frozen`."""
        program = self.program
        rhs = work.functions[program.steady_rhs.number]
        status = steady_state(work.address, rhs, frozen, program.linear, work.moments)
        if status not in (DONE, VIOLATED) and not program.linear:
            mean = work.for_mean
            status = wait_for_steady_state(
                work.address, mean.address, rhs, frozen, len(work.p), control.steps, status, work.moments, mean.moments,
                mean.transitions,
            )  # fmt: skip
        if status != DONE:
            raise violation(work, self.values) if status == VIOLATED else no_steady_state(work, status)
        # F at infinite time is a projection, so its trace is whole.
        if sum(work.undamped.tolist()) > len(program.laws) - program.fixed_laws + 0.5:
            require_one_steady_state(work, self.values, frozen)
