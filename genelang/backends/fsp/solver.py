"""Solves one condition on ever larger projections, until one holds its probability. `plan` says how they grow."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Mapping

import numpy as np
from cachetools import LRUCache, cached

from genelang.backends.faults import never_steady
from genelang.backends.fsp import plan as plans
from genelang.backends.fsp.faults import Leaks, too_large
from genelang.backends.fsp.initial import InitialState
from genelang.backends.fsp.plan import Box, Plan, Tolerances
from genelang.backends.fsp.projection import Projection, TooLarge
from genelang.backends.fsp.stable_points import stable_points
from genelang.backends.fsp.trajectory import Request, Trajectory
from genelang.backends.fsp.workspace import Recurrence, Workspaces
from genelang.backends.rate_equations import UNBOUNDED, mean_counts
from genelang.diagnostics import AccuracyError, Diagnostic
from genelang.observation.measurement import Measurement
from genelang.observation.states import StateDistribution

_LOOK_AHEAD_STATES = 30_000  # beyond which solving the rate equations is cheap against more growth
_KEPT_STATES, _KEPT_PROJECTIONS = 150_000, 128  # for later solves: some hundred megabytes, with their workspaces
# Feedback can make a far tail fall slowly or rise again, so a steady state may then leave out only this much
# probability, by whether it has one axis.
_FEEDBACK_LEAK = {True: 1e-40, False: 1e-13}
# A rough solve may use this many states, and so many times those of the largest projection that has served. Over
# time, an axis may reach so many times the largest count, plus a few.
_ROUGH_STATES, _ROUGH_GROWTH, _ROUGH_REACH, _ROUGH_SPARE = 20_000, 4, 2.5, 40
_ROUGH_STEADY_LEAK = 1e-2  # the probability that its steady start may then leave out
# Bursts past their limit are not blamed for a leak if their chance is below this share of what may leak, unless so many
# wider boxes have leaked too.
_RARE_BURST, _ATTEMPTS_WITH_BURSTS = 1e-8, 3
_SIZES_PER_STATE = 10  # a burst of random size is a transition for each size, and so many cost about as much as a state


def _cache_size(workspaces: Workspaces) -> int:
    """What a projection counts for in the cache, which holds any two and at most `_KEPT_PROJECTIONS`."""
    return min(max(workspaces.projection.states, _KEPT_STATES // _KEPT_PROJECTIONS), _KEPT_STATES // 2)


@cached(LRUCache(_KEPT_STATES, _cache_size), key=lambda *arguments: arguments, lock=threading.Lock())
def _workspaces(initial: InitialState, box: Box, burst_limit: int, measurement: Measurement) -> Workspaces:
    """The projections within a box, with their working memory. Recent ones are kept."""
    equation = initial.equation
    bare = tuple(0 if name in equation.timing.counters else n for name, n in zip(equation.axes, box, strict=True))
    whole = Projection(equation, box, initial.starts(box), initial.images(), burst_limit)
    if bare == box:
        return Workspaces(whole, whole, measurement)
    return Workspaces(
        whole, Projection(equation, bare, initial.starts(bare), initial.images(), burst_limit), measurement
    )


class Solver:
    """Solves a trajectory for a measurement. `least` has the counts that a projection must hold, by species."""

    def __init__(
        self, trajectory: Trajectory, measurement: Measurement, least: Mapping[str, float] | None = None
    ) -> None:
        equation, network = trajectory.equation, trajectory.equation.network
        self.trajectory, self.measurement = trajectory, measurement
        # An axis that counts the copies in a gene state has a natural end, and the others have 0 here.
        self._fixed = tuple(equation.copies.get(name, 0) for name in equation.axes)
        self._least = tuple(int((least or {}).get(name, 0)) for name in equation.axes)
        self._may_be_multistable = network.feedback and network.model.start.steady
        self._steady_leak = _FEEDBACK_LEAK[len(equation.axes) == 1] if self._may_be_multistable else 1.0
        # The extent of the last solve that can be repeated, and its workspaces for as long as the cache keeps them.
        self._last: tuple[object, Callable[[], Workspaces | None]] = None, lambda: None

    def first_plan(self, tolerances: Tolerances) -> Plan:
        """The plan to start from, with these tolerances."""
        return plans.first_plan(self._fixed, self._least, self.trajectory.stationary, tolerances)

    def solve(
        self, parameters: np.ndarray, plan: Plan, tolerances: Tolerances, derivatives: bool = False, rough: bool = False
    ) -> tuple[StateDistribution, Plan]:
        """The distribution at these tolerances, and the plan for the next solve.

        With `rough`, the projection grows only so far, and what leaks beyond that is lost.
        """
        extent, last = self._last
        if extent == (plan.box, plan.burst_limit) and plan.until_review and not plan.logarithmic and (kept := last()):
            work = kept.per_thread.get(derivatives)[0]
            if again := self.trajectory.solve_again(parameters, tolerances, work, kept.classes):
                return again, plans.without_review(plan, work.projection.states)
        initial, steady_leak = self.trajectory.initial_state(parameters), 1.0 if rough else self._steady_leak
        modes = stable_points(self.trajectory, initial, parameters) if self._may_be_multistable else None
        request = Request(
            parameters, initial, tolerances, min(tolerances.limits[0, 1], steady_leak), modes, plan.logarithmic
        )
        if initial.has_counts or modes is not None:
            counts = initial.counts if modes is None else np.vstack([initial.counts, modes]).max(axis=0)
            plan = plan._replace(box=plans.holding(plan.box, counts))
        attempt, looked_ahead = 0, rough
        while True:
            try:
                workspaces = _workspaces(initial, plan.box, plan.burst_limit, self.measurement)
                work, trunk = workspaces.per_thread.get(derivatives)
                found = self.trajectory.solve(request, work, trunk, workspaces.classes)
                break
            except TooLarge:
                raise too_large(self.trajectory.equation, plan.box) from None
            except Leaks as lost:
                if trunk.largest_burst(_RARE_BURST * request.steady_leak) >= plan.burst_limit:
                    plan = plans.with_larger_bursts(plan)
                    continue
                wider = plans.grown(plan, lost.leak, attempt := attempt + 1)
                if attempt > _ATTEMPTS_WITH_BURSTS and len(workspaces.projection.draw_sizes) > plan.burst_limit:
                    wider = plans.with_larger_bursts(wider)
                if rough and self._is_too_costly(workspaces.projection, wider):
                    request = self._allow_truncation(request, lost.steady)
                elif not looked_ahead and workspaces.projection.states > _LOOK_AHEAD_STATES:
                    plan = wider._replace(box=plans.holding(wider.box, self._highest_means(request, lost.steady)))
                    looked_ahead = True
                else:
                    plan = wider
        if self.trajectory.repeats:
            self._last = (plan.box, plan.burst_limit), weakref.ref(workspaces)
        if request.tolerances is tolerances and workspaces.projection.states > plan.most_states:
            plan = plan._replace(most_states=workspaces.projection.states)
        if plan.until_review or plan.logarithmic:
            return found, plans.without_review(plan, 0)
        plan = plans.with_bursts_to(plan, trunk.largest_burst(_RARE_BURST * request.steady_leak))
        return found, plans.reviewed(plan, self._fixed, found.lost, np.minimum(tolerances.limits[:, 1], steady_leak))

    def recurrence(self, parameters: np.ndarray, plan: Plan) -> tuple[Workspaces, Recurrence | None]:
        """For a trajectory that `repeats`: the plan's projection, and where the process ends up if that is enough."""
        initial = self.trajectory.initial_state(parameters)
        workspaces = _workspaces(initial, plan.box, plan.burst_limit, self.measurement)
        request = Request(parameters, initial, plan.tolerances, plan.tolerances.limits[0, 1], None, False)
        work, trunk = workspaces.per_thread.get(False)
        try:
            self.trajectory.solve(request, work, trunk, workspaces.classes)
        except Leaks:
            return workspaces, None
        return workspaces, work.recurrence

    def _is_too_costly(self, projection: Projection, wider: Plan) -> bool:
        """Whether a rough solve should do without this wider box."""
        box, least = np.array(wider.box), np.array(wider.least)
        growth = (box + 1) / (projection.bounds + 1)
        beyond_data = ((growth > 1) & (least > 0) & (box > _ROUGH_REACH * least + _ROUGH_SPARE)).any()
        sizes = len(projection.variant_counts) / projection.block
        work = projection.states * growth.prod() * max(1, sizes / _SIZES_PER_STATE)
        usual = max(wider.most_states, projection.block * math.prod(n + 1 for n in self._least))
        return bool(beyond_data and not self.trajectory.stationary) or work > _ROUGH_STATES + _ROUGH_GROWTH * usual

    def _allow_truncation(self, request: Request, steady: bool) -> Request:
        """The request with its limit on lost probability lifted, for a rough solve whose box may not grow.

        A steady start keeps a limit: truncating it can raise the likelihood, which would attract the optimiser.
        """
        if steady and (request.steady_leak == _ROUGH_STEADY_LEAK or self.trajectory.stationary):
            raise AccuracyError(Diagnostic("these values need too many states for a quick look"))
        unlimited = request.tolerances._replace(limits=request.tolerances.limits * [1, np.inf])
        return request._replace(tolerances=unlimited, steady_leak=_ROUGH_STEADY_LEAK)

    def _highest_means(self, request: Request, steady: bool) -> np.ndarray:
        """The highest mean of each axis under the rate equations, or that of the `steady` start.

        It raises if a mean grows without bound.
        """
        equation = self.trajectory.equation
        found = mean_counts(
            equation.network, self.trajectory.values_at(request.parameters), self.trajectory.times[-1:].tolist()
        )
        by_name = dict(zip(equation.network.model.counted, found.at_start if steady else found.highest, strict=True))
        means = np.array([by_name.get(name, 0.0) for name in equation.axes])
        if means.max() >= UNBOUNDED:
            raise never_steady(equation.model, equation.axes[means.argmax()]) if steady else too_large(equation, means)
        return means
