"""The one place where a method is chosen."""

from __future__ import annotations

import importlib
import math
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from genelang.backends.base import Backend, CannotResolve
from genelang.backends.job import Job, breadth_of
from genelang.data.cells import Cells
from genelang.diagnostics import Diagnostic, InputError
from genelang.ir.cell_values import kind_of_cell
from genelang.ir.delays import has_delayed_feedback
from genelang.ir.network import Network
from genelang.ir.parts import independent_parts
from genelang.ir.pipeline import network_of
from genelang.model.checked import CheckedModel, Values
from genelang.model.methods import METHODS
from genelang.model.signal import signals

if TYPE_CHECKING:
    from genelang.observation.solution import Solution


# A method is kept in reserve if it costs no more than this many nanoseconds, or this many times the cheapest.
_AFFORDABLE, _DEARER = 5e9, 30.0


class Route(NamedTuple):
    """How one independent part of a network is scored: `cells` are the `rows` of a table that it bears on."""

    network: Network
    cells: Cells
    rows: np.ndarray
    backends: list[Backend]  # as `choose` gives them

    def cost(self) -> float:
        return self.backends[0].cost(Job.of(kind_of_cell(self.network), self.cells))

    def notices(self) -> list[str]:
        return self.backends[0].notices(Job.of(kind_of_cell(self.network), self.cells))


class _SolvePlan(NamedTuple):
    """For each independent part, its methods with the one that served in front, and that one's plan."""

    methods: tuple[tuple[str, ...], ...]
    plans: tuple[object, ...]


@cache
def backend_named(name: str) -> Backend:
    if name not in METHODS:
        raise InputError(Diagnostic(f"there is no method {name!r}", help=f"the methods are {', '.join(METHODS)}"))
    backend: Backend = importlib.import_module(f"genelang.backends.{name}").BACKEND
    return backend


def choose(
    network: Network,
    cells: Cells | None = None,
    method: str | None = None,
    traces: bool = False,
    at: tuple[Values, np.ndarray] | None = None,
    breadth: float | None = None,
) -> list[Backend]:
    """The back ends that can score these cells or, with none, solve this network: the cheapest first.

    A method that is named, by `method` or by `using`, is the only one. Traces take the HMM if they read nascent RNA and
    it can score them, and else the LNA. Fixed cells take an exact method, since they would be approximated without
    need. With no cells, the model's data blocks decide if they all agree, and a model with a noise that changes in
    time, or with delayed feedback, is treated as it would be for traces.
    The cost is that of scoring the cells at the file's values, or of a solve `at` some values and times.
    Where cells differ by static noises, the back ends are those for one kind of cell; see `Job.breadth`.
    """
    network, breadth = kind_of_cell(network, at[0] if at else None), breadth or breadth_of(network.model)
    if cells is not None:
        method, traces = cells.block.using, cells.trace is not None
    elif method is None and not traces:
        blocks, named = network.model.data, {block.using for block in network.model.data}
        method = named.pop() if len(named) == 1 else None
        traces = method is None and (bool(network.model.noises) or has_delayed_feedback(network.model))
        traces |= (
            method is None
            and bool(blocks)
            and all(block.declares_traces or approximates(block.using) for block in blocks)
        )
    if method is None and traces:
        nascent = {species.name for species in network.model.species if species.lasts is not None}
        names = ["hmm", "lna"] if nascent & network.model.reads(*network.readings) else ["lna"]
    elif method is None:
        names = [name for name, own in METHODS.items() if own.exact and own.snapshots]
    else:
        names, own = [method], backend_named(method).method
        if (traces and not own.traces) or (cells is not None and not traces and not own.snapshots):
            raise InputError(_wrong_kind_of_cells(method, traces, cells))
    candidates = [(backend, backend.obstacles(network)) for backend in map(backend_named, names)]
    if not (able := [backend for backend, obstacles in candidates if not obstacles]):
        # The first method takes the most models, except that only the later ones know the ages of molecules.
        refused, obstacles = candidates[-1 if not traces and signals(network.model, *network.readings) else 0]
        raise InputError(*_noise_in_snapshots(refused.method.name, obstacles, network, cells) or obstacles)
    if len(able) == 1 or traces:
        return able[:1]
    job = Job(network, at[0], at[1].tolist()) if at else Job.of(network, cells, breadth)
    ranked = sorted((backend.cost(job), index) for index, backend in enumerate(able))
    return [able[index] for cost, index in ranked if cost <= max(_AFFORDABLE, _DEARER * ranked[0][0])]


def _wrong_kind_of_cells(method: str, traces: bool, cells: Cells | None) -> Diagnostic:
    """The error for a method that is named for traces and scores only fixed cells, or the other way round."""
    if cells is None:
        return Diagnostic(f"the method {method} cannot score traces of living cells", help="leave the method out")
    if not traces:
        cause = f"the method {method} cannot score fixed cells"
        return Diagnostic(cause, cells.block.span, "leave the method out", cells.name)
    cause = f"these rows are traces, and the {method} method cannot score a cell that is followed in time"
    able = " or the ".join(name for name, own in METHODS.items() if own.traces)
    return Diagnostic(cause, cells.block.span, f"remove `using {method}`: traces use the {able}", cells.name)


def _noise_in_snapshots(
    method: str, obstacles: list[Diagnostic], network: Network, cells: Cells | None
) -> list[Diagnostic]:
    """If a `noise` is among the obstacles to scoring fixed cells, an error at their data block, where the fix goes."""
    places = {obstacle.span for obstacle in obstacles}
    noises = [noise.name for noise in network.model.noises if noise.span in places]
    if cells is None or cells.trace is not None or not noises:
        return []
    cause = f"the {method} method cannot score snapshots of a model with noise ({noises[0]})"
    help = "to treat the values as Gaussian, add to the data block: using lna"
    return [Diagnostic(cause, cells.block.span, help, cells.name)]


def approximates(method: str | None) -> bool:
    """Whether a method is named that is not exact. Unless one is, fixed cells are scored exactly."""
    return method is not None and not METHODS[method].exact


def routes(model: CheckedModel, cells: Cells) -> list[Route]:
    """One for each independent part that the cells have readings of. With only one part, `cells` is as given."""
    network, found = network_of(model, cells.observed), []
    for part in parts if len(parts := independent_parts(network)) > 1 else ():
        observed = {own.name: cells.observed[own.name] for own in part.model.observations if own.name in cells.observed}
        if len(rows := np.flatnonzero(~np.isnan(list(observed.values())).all(axis=0))):
            own = replace(cells, observed=observed).select(rows)
            found.append(Route(part, own, rows, choose(part, own)))
    return found or [Route(network, cells, np.arange(len(cells)), choose(network, cells))]


def backend_for(model: CheckedModel, cells: Cells) -> Backend:
    """The back end that scores a table or, if its independent parts take several, the part that costs most."""
    found = routes(model, cells)
    if len({route.backends[0] for route in found}) > 1:
        return max(found, key=Route.cost).backends[0]
    return found[0].backends[0]


def solve_cost(network: Network, values: Values, times: np.ndarray) -> float:
    """About how many nanoseconds `solve` would take."""
    parts = independent_parts(network)
    return sum(choose(part, at=(values, times))[0].cost(Job(part, values, times.tolist())) for part in parts)


def solve(
    model: CheckedModel, values: Values, times: ArrayLike, method: str | None = None, plan: object = None
) -> Solution:
    """The distributions of all of a model's observations at these times. Its `method` is that of the first part.

    The model has no static noise; `likelihood.mixture.population.solve` takes any.
    """
    network, clock = network_of(model), np.asarray(times, float)
    # A `given` leaves the other parts as they are, since they are independent of it.
    parts = independent_parts(network)
    if not isinstance(plan, _SolvePlan):
        whole = choose(network, method=method, at=(values, clock))
        named = method or (None if whole[0].method.exact else whole[0].method.name)
        each = [whole] if len(parts) == 1 else [choose(part, method=named, at=(values, clock)) for part in parts]
        plan = _SolvePlan(tuple(tuple(backend.method.name for backend in own) for own in each), (None,) * len(parts))
    solved = [
        _first_able(part, values, clock, names, own)
        for part, names, own in zip(parts, plan.methods, plan.plans, strict=True)
    ]
    found = {name: observable for own in solved for name, observable in own.observables.items()}
    methods = tuple(tuple(dict.fromkeys([own.method, *names])) for own, names in zip(solved, plan.methods, strict=True))
    return replace(
        solved[0],
        observables={part.name: found[part.name] for part in model.observations},
        occupancy={name: share for own in solved for name, share in own.occupancy.items()},
        truncation_error=np.max([own.truncation_error for own in solved], axis=0),
        recorded=math.prod(own.recorded for own in solved),
        plan=_SolvePlan(methods, tuple(own.plan for own in solved)),
    )


def _first_able(
    network: Network, values: Values, times: np.ndarray, methods: tuple[str, ...], plan: object
) -> Solution:
    """By the first of these methods that does not meet a limit of its own. If all do, the first error stands."""
    errors: list[CannotResolve] = []
    for name in methods:
        try:
            return backend_named(name).solve(network, values, times, None if errors else plan)
        except CannotResolve as error:
            errors.append(error)
    raise errors[0]
