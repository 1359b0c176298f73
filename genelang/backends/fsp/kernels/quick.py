"""The whole log-likelihood of exactly counted cells in a steady state, in one call. `system` defines the terms."""

import math

import numpy as np

from genelang.backends.fsp.kernels.steady import restart_in, solve_stationary
from genelang.backends.fsp.kernels.system import Status, open_system
from genelang.jit.decorators import kernel
from genelang.jit.struct import FLOATS, INDICES, INTEGER, Struct, opener

# In `limits`: the most probability that may leak, the most that this may change the log-likelihood, and the least
# probability of a cell.
LEAK, TRUNCATION, LEAST = range(3)

CELLS = Struct(
    "SteadyCells",
    {
        "system": INTEGER,  # its address
        "start": INTEGER,  # the state that the process starts in
        "pattern": INTEGER,  # of the rates that are zero, for which it is known to have one closed set of states
        "length": INTEGER,  # of the parameter vector, whose ranges follow
        "low": FLOATS,
        "high": FLOATS,
        "positions": INDICES,  # [parameter]: its entry in the vector, or −1 where its slot is fixed
        "slots": FLOATS,
        "rows": INTEGER,  # distinct cells
        "weights": FLOATS,  # [row]
        "firsts": INDICES,  # row i may be in the states members[firsts[i]:firsts[i + 1]]
        "members": INDICES,
        "limits": FLOATS,
    },
)
_open_cells = opener(CELLS)


@kernel
def steady_log_likelihood(address: int, x: np.ndarray) -> float:
    """The log-likelihood of `CELLS` at the vector x. It is NaN wherever anything is amiss, or a limit is passed."""
    c = _open_cells(address)
    s = open_system(c.system)
    if len(x) != c.length:
        return math.nan
    for j in range(c.length):
        if not c.low[j] <= x[j] <= c.high[j]:
            return math.nan
    for j in range(s.parameters):
        if c.positions[j] >= 0:
            c.slots[j] = x[c.positions[j]]
    restart_in(s, c.start)
    status, _, pattern, _ = solve_stationary(s, 0.0, c.slots, -1, False)
    total, exposure, least, leak = 0.0, 0.0, 1.0, 0.0
    for row in range(c.rows):
        probability = 0.0
        for k in range(c.firsts[row], c.firsts[row + 1]):
            probability += s.history[c.members[k]]
        total += c.weights[row] * math.log(probability)
        exposure, least = exposure + c.weights[row] / probability, min(least, probability)
    for axis in range(s.axes):
        leak += s.leak[axis]
    accurate = leak <= c.limits[LEAK] and leak * exposure <= c.limits[TRUNCATION] and least > c.limits[LEAST]
    return total if status == Status.DONE.value and pattern == c.pattern and accurate else math.nan
