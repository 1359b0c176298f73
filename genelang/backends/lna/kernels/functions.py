"""Calls a generated function and applies the chain rule.

A function is the address of a `layout.FUNCTION`. It reads the time, the mean and the slots `s.p`.
"""

from typing import Any

import numpy as np

from genelang.backends.lna.kernels.blocks import Memory, System
from genelang.backends.lna.kernels.layout import (
    DONE,
    FAULT_CONSTRAINT,
    FAULT_FUNCTION,
    FAULT_STATE,
    FAULT_TIME,
    VIOLATED,
    open_function,
    open_system,
)
from genelang.jit.decorators import inlined, kernel, routine
from genelang.jit.intrinsics import call, pointer


@routine
def _chain_rule(s: System, address: int, t: float, x: Memory, component_of: Any, out: Memory, stride: int) -> None:
    """Fills the components of `out` that are derivatives: see `evaluate`."""
    function = open_function(address)
    call(function.partials, t, x, s.p, s.partials)
    for q in range(1, s.components):
        for k in range(function.entries):
            out[q * stride + function.places[k]] = 0.0
    for k in range(function.partial_count):
        place, source, partial = function.partial_places[k], function.sources[k], s.partials[k]
        if source >= 0:
            for q in range(1, s.components):
                out[q * stride + place] += partial * x[q * s.size + source]
        elif component_of[-1 - source]:
            out[component_of[-1 - source] * stride + place] += partial


@inlined
def evaluate(s: System, address: int, t: float, x: Memory, component_of: Any, out: Memory, stride: int) -> None:
    """Evaluates a function, with its derivatives, at the mean in the block x.

    The components of `out` are `stride` apart, and `component_of` says which belongs to each parameter. Only the
    function's entries are written, so the rest of `out` must be zero.
    """
    call(open_function(address).values, t, x, s.p, out, s.checks)
    if s.components > 1:
        _chain_rule(s, address, t, x, component_of, out, stride)


@routine
def record_fault(s: System, t: float, x: Memory) -> None:
    """Keeps the time and the mean at which a solve has failed, for its message."""
    s.fault[FAULT_TIME] = t
    for i in range(s.n):
        s.fault[FAULT_STATE + i] = x[i]


@routine
def violated(s: System, address: int, t: float, x: Memory) -> bool:
    """Whether a constraint failed in the function's last call. If so, it is recorded with this time and mean."""
    function = open_function(address)
    for k in range(function.constraints):
        if not 0 <= s.checks[k] < np.inf:
            s.fault[FAULT_FUNCTION], s.fault[FAULT_CONSTRAINT] = function.number, k
            record_fault(s, t, x)
            return True
    return False


@kernel
def evaluate_at_points(
    system: int, function: int, x: np.ndarray, moments: np.ndarray, moments_of: np.ndarray, times: np.ndarray,
    slots: np.ndarray, positions: np.ndarray, component_of: np.ndarray, out: np.ndarray,
) -> int:  # fmt: skip
    """Evaluates a function into out[point, component], at times[point] and moments[moments_of[point]].

    Parameter j is x[positions[point, j]], or stays as in slots[point] where that is −1. Gives the first point at
    which a constraint fails, or −1.
    """
    s, stride = open_system(system), out.shape[2]
    for point in range(len(times)):
        for j in range(slots.shape[1]):
            s.p[j] = x[positions[point, j]] if j < s.parameters and positions[point, j] >= 0 else slots[point, j]
        mean, own = pointer(moments, moments_of[point] * s.extent), pointer(component_of, point * s.parameters)
        evaluate(s, function, times[point], mean, own, pointer(out, point * s.components * stride), stride)
        if violated(s, function, times[point], mean):
            return point
    return -1


@routine
def evaluate_block(s: System, function: int, t: float, x: Memory, out: Memory) -> int:
    """Evaluates a function whose result is a whole block, and gives DONE or VIOLATED."""
    for i in range(s.extent):
        out[i] = 0.0
    evaluate(s, function, t, x, s.component_of, out, s.size)
    return VIOLATED if violated(s, function, t, x) else DONE
