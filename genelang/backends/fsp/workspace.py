"""The arrays of one thread's solves on one projection, and the choice of its linear solver.

`kernels.system` says what each array holds.
"""

from __future__ import annotations

import threading
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from genelang.backends.fsp.block_source import LARGEST_BLOCK, block_source
from genelang.backends.fsp.chain_factor_source import quads
from genelang.backends.fsp.chain_source import KEPT, chain_source
from genelang.backends.fsp.dissection import Dissection
from genelang.backends.fsp.kernels.banded import ROW_EXTRA
from genelang.backends.fsp.kernels.bdf import TIMES
from genelang.backends.fsp.kernels.generator import prepare_weights
from genelang.backends.fsp.kernels.krylov import VECTORS
from genelang.backends.fsp.kernels.system import (
    BAD_WEIGHTS,
    BULK,
    CONTROL_ENTRIES,
    CORRECT,
    DERIVATIVES,
    HEAD,
    HISTORY,
    LANES,
    SYSTEM,
    TAIL,
)
from genelang.backends.fsp.kernels.vectors import TERMS
from genelang.backends.fsp.plan import Tolerances
from genelang.backends.fsp.projection import Projection, TooLarge
from genelang.backends.per_thread import PerThread
from genelang.jit.lanes import aligned
from genelang.jit.module import Module, kernel_module, load
from genelang.jit.schedule import Schedule
from genelang.observation.classes import Classes
from genelang.observation.measurement import Measurement

LinearSolver = Literal["chain", "banded", "blocks", "pointwise", "frontal"]

MOST_BYTES = 2e9
_DOUBLES_PER_STATE, _DOUBLES_PER_GROUP = 40, 128  # that a workspace takes for each state, and for each group of it
_MOST_UNROLLED = 64  # entries, beyond which generated code takes too long to compile
# Multiplications per state up to which elimination beats iteration: when each step factors, and when few do.
_NARROW_BAND = {True: 300, False: 1500}
_LOOPS_SLOWER = 4  # the pointwise preconditioner than the unrolled one, so that a wider band still beats it
# A steady state is found by elimination up to this memory, and this many multiplications: some seconds.
_MOST_BANDED_BYTES, _MOST_BANDED_WORK = 6e8, 3e10
_LEAST_DISSECTED = 64  # the band from which nested dissection repays its setting up
_FROM_PROJECTION = (
    *("points", "block", "gene_from", "gene_to", "move", "column", "columns", "target", "source", "exit", "boundary"),
    *("point_counts", "variant_counts"),
)
_FROM_WORKSPACE = (
    *("size", "groups", "classes", "history", "errors", "sensitivities", "guess", "status", "control"),
    *("failure_time", "parameter_scale", "leak", "rates", "weights"),
)
_THREAD = threading.local()


def linear_solver(projection: Projection) -> LinearSolver:
    """The quickest linear solver for a projection.

    "chain" and "banded" eliminate, by generated code and in loops. "blocks" and "pointwise" iterate, with a
    preconditioner of generated code and in loops. "frontal" serves steady states alone.
    """
    unrolled = projection.block <= LARGEST_BLOCK and len(projection.move) <= _MOST_UNROLLED
    unrolled &= len(projection.variant_counts) == projection.block  # there is no burst of random size
    if unrolled and projection.pattern.chain:
        return "chain"
    below, above = projection.band()
    one_dimensional = np.count_nonzero(np.ptp(projection.counts, axis=0)) <= 1 or max(projection.jumps) <= 1
    if one_dimensional or below * above <= _NARROW_BAND[projection.equation.timed] * (1 if unrolled else _LOOPS_SLOWER):
        return "banded"
    return "blocks" if unrolled else "pointwise"


def _band_memory(length: int) -> np.ndarray:
    """Room for the factors of a direct solver in loops, which all workspaces of a thread share.

    Each solve factors anew, and touching fresh memory costs more than the elimination does.
    """
    if len(getattr(_THREAD, "band", ())) < length:
        _THREAD.band = aligned(2 * length)
    return _THREAD.band[:length]


class Recurrence(NamedTuple):
    """Where the process ends up, under one `pattern` of rates that are zero. Masks are [state]."""

    pattern: int
    closed: np.ndarray  # the states that the most probable one leads to
    transient: np.ndarray | None  # those that are visited on the way there, if any
    unique: bool  # whether every visited state leads there


class Workspace:
    """The arrays behind a `kernels.system.SYSTEM`, which kernels find at `address`.

    `label` says which of the `classes` each state is reported in.
    """

    def __init__(self, projection: Projection, label: np.ndarray, classes: int, derivatives: bool) -> None:
        equation, entries = projection.equation, len(projection.move)
        self.projection = projection
        self.classes, self.solver = classes, linear_solver(projection)
        parameters = len(equation.model.parameters)
        self.groups = groups = -(-parameters // 8) if derivatives else 0
        self.size = size = -(-(projection.states + projection.block) // 8) * 8
        table, tables = (projection.points + 1) * projection.columns, LANES if equation.timed_weights else 1
        if 8 * (size * (_DOUBLES_PER_STATE + _DOUBLES_PER_GROUP * groups) + table * tables) > MOST_BYTES:
            raise TooLarge
        self._schedule: Schedule | None = None  # whose constants the weights were tabulated with
        self._tolerances: Tolerances | None = None  # that `control` was set from
        self._least_scales = [float(parameter.low < 0) for parameter in equation.model.parameters]
        self.recurrence: Recurrence | None = None  # of the last steady state
        self.no_error = np.zeros((1, classes))  # of any steady state
        self.history, self.errors = aligned(2, HISTORY, size)
        self.sensitivities = aligned(HISTORY, groups, size, 8)
        self.guess, rhs = aligned(2, size * max(1, 8 * groups))
        sink, scale = aligned(2, size)
        self.status = np.zeros(BAD_WEIGHTS + LANES, np.int32)
        self.control, self.failure_time = np.zeros(CONTROL_ENTRIES), np.zeros(1)
        self.parameter_scale, self.leak = np.ones(parameters if derivatives else 0), np.zeros(len(equation.axes))
        self.rates = aligned(entries, LANES)
        self.weights = np.zeros((tables, projection.points + 1, projection.columns))
        variants, reactions = len(projection.variant_counts), len(equation.model.reactions)
        self._variant = projection.draw * projection.block + projection.gene_from  # [entry]
        fields: dict[str, Any] = dict.fromkeys(SYSTEM.fields, 0)
        fields |= {name: getattr(projection, name) for name in _FROM_PROJECTION}
        fields |= {name: getattr(self, name) for name in _FROM_WORKSPACE}
        fields |= {
            "entries": entries,
            "axes": len(equation.axes),
            "parameters": parameters,
            "variables": len(equation.variables),
            "weight_stride": table * equation.timed_weights,
            "fitted_weights": equation.fitted_weights and not equation.timed_weights,
            "variants": variants,
            "draws": variants // projection.block,
            "reactions": reactions,
            "exits": len(projection.exit),
            "rate_code": equation.code.address("rates"),
            "weight_code": equation.code.address("weights"),
            "output": projection.draw * reactions + projection.reaction,
            "first_entry": np.searchsorted(self._variant, np.arange(variants + 1)).astype(np.int32),
            "label": label,
            "x": np.zeros(len(equation.variables)),
            "outputs": np.zeros(variants * reactions * (1 + parameters)),
            "largest_rate": np.zeros(entries),
            "sigma": aligned(LANES),
            "shut": np.zeros(len(projection.exit)),
            "sink": sink,
            "scale": scale,
            "rhs": rhs,
            "times": np.zeros(TIMES),
            "coefficients": np.zeros(2 * TERMS + 1),
            "partials": aligned(entries, 8),
        }
        self._fields = fields | (self._derivative_fields() if groups else {})
        self._systems: list[tuple[dict[str, Any], np.ndarray]] = []  # keeps their memory alive
        self.address = self._system(self.solver)

    def prepare(self, tolerances: Tolerances, parameters: np.ndarray, schedule: Schedule, slots: np.ndarray) -> None:
        """Sets the tolerances, the scales of the parameters and the weights, where they differ from the last solve."""
        if self._tolerances is not tolerances:
            settings = tolerances.bulk, tolerances.tail, tolerances.corrected, self.groups
            self.control[[BULK, TAIL, CORRECT, DERIVATIVES]], self._tolerances = settings, tolerances
        if self.groups:
            # Sensitivities are to relative changes, unless a parameter is zero or may pass through it.
            pairs = zip(parameters.tolist(), self._least_scales, strict=True)
            self.parameter_scale[:] = [max(abs(value), least) or 1.0 for value, least in pairs]
        if self._schedule is not schedule:
            prepare_weights(self.address, slots)
            self._schedule, self.recurrence = schedule, None

    def largest_burst(self, chance: float) -> int:
        """The largest size that had more than this chance in the last solve, beside the likeliest of its reaction."""
        projection = self.projection
        if len(projection.draw_sizes) == 1:
            return 0
        rates = self._fields["largest_rate"] * self.weights[0].max(axis=0)[projection.column]
        highest = np.zeros(len(projection.equation.model.reactions))
        np.maximum.at(highest, projection.reaction, rates)
        return int(projection.draw_sizes[projection.draw[rates > chance * highest[projection.reaction]]].max(initial=0))

    @property
    def head(self) -> int:
        """Where the present values lie in `history`, `errors` and `sensitivities`."""
        return int(self.status[HEAD]) % HISTORY

    @cached_property
    def direct_address(self) -> int | None:
        """The same system with a linear solver that does not iterate, if that is affordable."""
        if self.solver in ("chain", "banded"):
            return self.address
        projection = self.projection
        below, above = projection.band()
        memory, multiplications = 8 * self.size * (below + above), self.size * below * above
        if not (memory < _MOST_BANDED_BYTES and multiplications < _MOST_BANDED_WORK):
            return None
        # A burst of random size crosses any separator.
        dissects = min(below, above) >= _LEAST_DISSECTED and len(projection.variant_counts) == projection.block
        return self._system("frontal") if dissects else self.banded_address

    @cached_property
    def banded_address(self) -> int:
        """The same system with the banded linear solver."""
        return self.address if self.solver == "banded" else self._system("banded")

    def _derivative_fields(self) -> dict[str, Any]:
        """The system's fields for the derivatives of the rates and the weights."""
        projection, derivatives = self.projection, self.projection.equation.derivatives
        code = load(derivatives.source)

        def by_entry(pairs: list[tuple[int, int]], per_draw: int) -> np.ndarray:
            """Rows (entry, parameter, index in `outputs`), for code whose outputs are these (reaction, parameter)."""
            reactions, parameters = np.array(pairs, np.int32).reshape(-1, 2).T
            entry, output = np.nonzero(projection.reaction[:, None] == reactions)
            index = projection.draw[entry] * per_draw + output
            return np.column_stack([entry, parameters[output], index]).astype(np.int32)

        of_rates, of_weights = by_entry(derivatives.rates, len(derivatives.rates)), by_entry(derivatives.weights, 0)
        variants = np.arange(len(projection.variant_counts) + 1)
        return {
            "rate_derivative_code": code.address("rate_derivatives"),
            "weight_derivative_code": code.address("weight_derivatives") if len(of_weights) else 0,
            "rate_outputs": len(derivatives.rates),
            "rate_partial_count": len(of_rates),
            "rate_partials": of_rates,
            "weight_partials": of_weights,
            "first_weight_partial": np.searchsorted(self._variant[of_weights[:, 0]], variants).astype(np.int32),
        }

    def _system(self, solver: LinearSolver) -> int:
        """Packs a system that has these arrays and this linear solver, and gives its address."""
        projection = self.projection

        def functions(module: Module, *names: str) -> dict[str, Any]:
            """The addresses of these functions, and of their forms for a group if there are sensitivities."""
            grouped = [f"{name}_group" for name in names if name != "factor" and self.groups]
            return {name: module.address(name) for name in (*names, *grouped)}

        if solver == "banded":
            below, above = projection.band()
            if 8 * self.size * (below + above) > MOST_BYTES:
                raise TooLarge
            own = functions(kernel_module("genelang.backends.fsp.kernels.banded"), "factor", "solve")
            own |= {"below": below, "above": above, "even_steps": not projection.equation.timed}
            own |= {
                "factors": _band_memory(self.size * (below + above + ROW_EXTRA)),
                "scratch": np.zeros(self.size + len(projection.move) + 2),
            }
        elif solver == "frontal":
            order = Dissection(projection)
            own = functions(kernel_module("genelang.backends.fsp.kernels.frontal"), "factor", "solve")
            own |= {"fronts": order.fronts, "front_count": len(order.fronts), "members": order.members}
            own |= {"place": np.full(projection.points + 2 * order.most_rows + 4, -1, np.int32)}
            own |= {"krylov": aligned(self.size, 8)}
            own |= {"factors": _band_memory(8 * order.factor_vectors), "scratch": aligned(order.scratch_vectors, 8)}
        elif solver == "pointwise":
            module = kernel_module("genelang.backends.fsp.kernels.pointwise")
            own = functions(module, "factor", "precondition", "multiply")
            own |= {"factors": np.empty(LANES * self.size), "scratch": np.empty(self.size)}
        elif solver == "chain":
            own = functions(load(chain_source(projection.pattern)), "factor", "step")
            shape = projection.points // 2 + 1, quads(projection.pattern), 8
            own |= {"factors": aligned(LANES, projection.block, *shape), "scratch": aligned(KEPT, *shape)}
        else:
            own = functions(load(block_source(projection.pattern)), "factor", "precondition", "multiply")
            ring = 1 << projection.jumps[0].bit_length()
            own |= {"ring_size": ring, "factors": aligned(LANES * projection.points * projection.pattern.inverse_size)}
            own |= {"scratch": aligned(ring + 1, projection.block + 1, projection.block, LANES)}
        if "precondition" in own:
            own |= functions(kernel_module("genelang.backends.fsp.kernels.krylov"), "solve")
            own |= {"krylov": aligned(VECTORS * self.size * (1 + 8 * bool(self.groups)))}
        fields = self._fields | own
        self._systems.append((fields, SYSTEM.pack(fields)))
        return int(self._systems[-1][1].ctypes.data)


class Workspaces:
    """A projection with the classes of its states, and each thread's working memory on it.

    `before_window` is the same projection without room for nascent RNA, or `projection` itself if there is none.
    `per_thread.get(derivatives)` gives the workspaces on the two.
    """

    def __init__(self, projection: Projection, before_window: Projection, measurement: Measurement) -> None:
        counts = dict(zip(projection.equation.variables, projection.state_counts().T, strict=True))
        self.projection, self.classes = projection, measurement.classes(counts, projection.states, projection.block)
        self.per_thread = PerThread(partial(_new_workspaces, projection, before_window, self.classes))


def _new_workspaces(
    projection: Projection, before_window: Projection, classes: Classes, derivatives: bool
) -> tuple[Workspace, Workspace]:
    """A workspace on each projection. Nothing is reported from the second, so it has no classes of its own."""
    whole = Workspace(projection, classes.label, classes.count, derivatives)
    return whole, whole if before_window is projection else Workspace(before_window, classes.label[:0], 0, derivatives)
