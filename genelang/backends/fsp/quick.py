"""A stationary likelihood of one species takes microseconds, so Python would take most of its time.

This binds all that does not change between its calls, and leaves one compiled call.
"""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from genelang.backends.fsp.kernels.quick import CELLS, steady_log_likelihood
from genelang.backends.fsp.plan import Plan
from genelang.backends.fsp.solver import Solver
from genelang.backends.fsp.workspace import Workspace
from genelang.backends.per_thread import PerThread
from genelang.backends.quick import QuickFunction
from genelang.backends.snapshots.condition import Condition
from genelang.observation.exact_rows import ExactRows


def has_quick_function(condition: Condition, solver: Solver) -> bool:
    """Whether these are exact counts of one species in a steady state, with no feedback and all of them recorded."""
    trajectory, measurement = solver.trajectory, condition.measurement
    plain = len(condition.strata) == 1 and measurement.exact and not measurement.conditional
    return trajectory.repeats and len(trajectory.equation.axes) == 1 and plain


def quick_function(
    condition: Condition, solver: Solver, x: np.ndarray, plan: Plan, truncation: float, least: float
) -> QuickFunction | None:
    """See `backends.quick`. It holds the truncation's error, and the least probability, to these limits.

    It serves a chain, wherever the rates that are zero are the same as at x.
    """
    trajectory, stratum = solver.trajectory, condition.strata[0]
    reader, parameters = cast(ExactRows, stratum.rows.reader), stratum.parameters(x)
    workspaces, known = solver.recurrence(parameters, plan)
    projection, classes = workspaces.projection, workspaces.classes
    if known is None or known.transient is not None or plan.logarithmic or not projection.pattern.chain:
        return None
    firsts, members = reader.states(classes)
    shared: dict[str, Any] = {
        "start": projection.first_states.item(),
        "pattern": known.pattern,
        "length": len(x),
        "low": np.array(condition.space.low, float),
        "high": np.array(condition.space.high, float),
        "positions": stratum.positions.astype(np.int32),
        "rows": len(stratum.weights),
        "weights": stratum.weights,
        "firsts": firsts.astype(np.int32),
        "members": members.astype(np.int32),
        "limits": np.array([plan.tolerances.limits[0, 1], truncation, least]),
    }

    def bind() -> tuple[Any, ...]:
        """The address of one thread's `CELLS`, and what keeps its memory alive."""
        work, slots = Workspace(projection, classes.label, classes.count, False), trajectory.schedule.slots
        work.prepare(plan.tolerances, parameters, trajectory.schedule, slots)
        fields: dict[str, Any] = shared | {
            "system": work.address,
            "slots": trajectory.schedule.with_parameters(parameters),
        }
        packed = CELLS.pack(fields)
        return packed.ctypes.data, packed, fields, work

    bound = PerThread(bind)
    return lambda x: steady_log_likelihood(bound.get()[0], x)
