"""The master equation dp/dt = A(t) p on one projection, with the working memory to solve it.

A *state* is a *point* of the lattice of species counts, with a state of the genes: state = point · block + gene. A
*move* is a step on that lattice. An *entry* is one reaction, fired from one gene state with one *draw* of its burst
sizes, and a *variant* is a gene state with such a draw. An entry's rate at a point is

    rates[entry] · weights[point, column[entry]]

The first factor follows time and the second the counts. Entries share a column only if they share their move.

Point number `points` stands for everything outside, and its rows of every table and vector are zero. The probability
that flows there is the *leak*. The integrator lays out four steps at once, each in a *lane*, and their matrices are
σ − A with a number σ for each. The *sensitivities* dp/dθ are held eight to a *group*: [group, state, 8].

A linear solver is these functions, each of which takes the system first:

    factor()                   prepares for the matrices sigma[lane] + sink − A of all lanes
    solve(lane, b, x)          overwrites the guess x with the solution; on failure sets status[FAILED]
    solve_group(lane, b, x)    the same for the eight columns of one group

A direct solver needs no guess, and x may be b. An iterative solver gets its preconditioner as `factor`, `precondition`
and `precondition_group`, and the product with the matrix as `multiply` and `multiply_group`, all of that form.

A chain has two other functions in place of `solve` and `solve_group`. They build their own right-hand sides from the
latest `count` vectors of a ring, by `coefficients`:

    step(lane, ring, head, count, x, apart)
        also solves for the global error, which lies `apart` from the ring's vectors and from x, and sets DISTANCE
    step_group(lane, ring, head, count, x, y, partials, extra, stride)
        adds the forcing of y by the rates' `partials`, and extra[stride · point + gene]
"""

from enum import IntEnum

from numba import types

from genelang.jit.lanes import EIGHT
from genelang.jit.struct import FLOATS, INDICES, INTEGER, Struct, opener

LANES = 4
HISTORY = 7  # vectors in the integrator's ring: those that a formula reads, and the one that it gives

# In `status`: the number of the latest accepted step, whether the linear solver has failed, a state and an entry with a
# bad rate, the steps that were tried, and from there on for each lane whether any of its weights is bad.
HEAD, FAILED, BAD_STATE, BAD_ENTRY, STEPS, BAD_WEIGHTS = range(6)

# In `control`: the three numbers of a step's tolerance (see `vectors.distance`), the most steps, whether to solve for
# the global error and for the sensitivities, whether the rates stay as they are at the beginning, the last step's
# distance from its predictor, and the factor by which its error may exceed the tolerance (see `control`).
BULK, TAIL, FLOOR, MOST_STEPS, CORRECT, DERIVATIVES, FROZEN, DISTANCE, SLACK, CONTROL_ENTRIES = range(10)


class Status(IntEnum):
    """How a kernel ends."""

    DONE = 0
    LEAKS = 1  # more probability left the projection than was allowed
    BAD_RATE = 2  # a rate is negative or not finite in a state that has probability
    STALLED = 3  # the steps became too small or too many


_INTEGERS = [
    # How many there are of each. `block` counts the gene states, and `variables` the arguments of generated code.
    *("points", "block", "entries", "columns", "axes", "classes", "parameters", "groups", "variables"),
    *("variants", "draws", "reactions", "exits", "rate_partial_count"),
    "size",  # the length of a vector: all states, the outside point, and padding to a multiple of eight
    "weight_stride",  # the distance between the lanes' weights; 0 where they do not change in time
    "fitted_weights",  # whether the weights read a parameter but not the time, and so are tabulated once in a solve
    "even_steps",  # whether factoring costs so much that steps should keep their size
    "rate_outputs",  # the derivatives that `rate_derivative_code` writes
    *("below", "above"),  # for the banded solver: how many states before and after itself a state can lead to
    "front_count",  # for the frontal solver
    "ring_size",  # for generated solvers: a power of two above the farthest jump to an earlier point
    # The addresses of the model's generated code, and of the linear solver:
    *("rate_code", "rate_derivative_code", "weight_code", "weight_derivative_code"),
    *("factor", "solve", "solve_group", "precondition", "precondition_group", "multiply", "multiply_group"),
    *("step", "step_group"),
]
_INDICES = [
    *("gene_from", "gene_to", "move", "column"),  # [entry]
    "output",  # [entry]: where its rate lies in `outputs`
    *("target", "source"),  # [move, point + 1]: where a move leads, and where it comes from; move 0 stays
    "first_entry",  # [variant + 1]: the entries are sorted by variant
    *("rate_partials", "weight_partials"),  # [derivative, (entry, parameter, index in `outputs`)]
    "first_weight_partial",  # [variant + 1]
    "exit",  # [exit, (point, entry, axis)]: the transitions that leave the projection
    "label",  # [state]: its class, of the states that look the same to the observations
    *(
        "fronts",
        "members",
        "place",
    ),  # for the frontal solver; `place` is −1 for each point, and then has room for two rows
    "status",
]
_FLOATS = [
    *("point_counts", "variant_counts"),  # [point or variant, variable]: their sum is x of generated code
    *("x", "outputs"),  # arguments and results of generated code
    "rates",  # [entry, lane]
    "partials",  # [entry, 8]: parameter_scale times the derivatives of the rates, for one group
    "largest_rate",  # [entry]: so far in this solve
    "weights",  # [lane or 1, point + 1, column]
    "sigma",  # [lane]
    "sink",  # [state]: a further rate of loss, with which the steady state makes a singular matrix regular
    *("factors", "scratch", "krylov", "scale"),  # the linear solver's
    *("history", "errors", "sensitivities"),  # [HISTORY, …]: p, its global error, and parameter_scale · dp/dθ
    *("guess", "rhs"),  # a step's predictor and right-hand side, with room for all groups
    "parameter_scale",  # [parameter]: its typical size, so that all sensitivities can share one tolerance
    "shut",  # [exit]: its weight while a steady state has shut it, and else zero
    "leak",  # [axis]
    "boundary",  # [axis]: the lowest count from which a move that is no burst leaves the projection
    "control",
    "times",  # a ring of the steps' ends
    "coefficients",  # the past values' weights in the predictor and in the right-hand side, and the defect over σ
    "failure_time",
]
SYSTEM = Struct(
    "System", dict.fromkeys(_INTEGERS, INTEGER) | dict.fromkeys(_INDICES, INDICES) | dict.fromkeys(_FLOATS, FLOATS)
)
open_system = opener(SYSTEM)

# The signatures of a linear solver's functions.
FACTOR = types.void(SYSTEM)
SOLVE = types.void(SYSTEM, INTEGER, FLOATS, FLOATS)
_GROUP = types.CPointer(EIGHT)
SOLVE_GROUP = types.void(SYSTEM, INTEGER, _GROUP, _GROUP)
STEP = types.void(SYSTEM, INTEGER, FLOATS, INTEGER, INTEGER, FLOATS, INTEGER)
STEP_GROUP = types.void(SYSTEM, INTEGER, FLOATS, INTEGER, INTEGER, _GROUP, FLOATS, _GROUP, _GROUP, INTEGER)
