"""The memory that the LNA's kernels share.

A *block* is an affine Gaussian map of n variables, z ↦ m + F z + N(0, Q), in 2n + 1 rows: m, then Fᵀ, then Q. Its
rows are padded to whole SIMD vectors. Three things have that shape:

    a transition        (m, Fᵀ, Q)   the mean at a later time, and how a deviation is carried there and gains noise
    the moments         (m, –, Σ)    the mean and the covariance at one time
    the coefficients    (f, Aᵀ, D)   the drift, its Jacobian and the diffusion matrix

Derivatives are taken in forward mode. Each block has *components* that follow one another in memory: its value, and
then its derivative by each fitted parameter. Kernels apply the product rule across them, so the gradient is that of
the very computation that gave the value.
"""

from genelang.jit.struct import FLOATS, INDICES, INTEGER, Struct, opener

LANES = 8  # doubles in a SIMD vector

# A generated function of (t, x, p). It writes its entries to their places, and its constraints to `checks`. Each of
# those must be finite and not negative.
FUNCTION = Struct("LnaFunction", {
    "number": INTEGER,  # among the program's functions
    "values": INTEGER,  # the address of its code
    "entries": INTEGER, "constraints": INTEGER,  # how many it has
    "places": INDICES,  # [entry]: where it belongs in one component of the result
    "partials": INTEGER,  # the address of the code for the partial derivatives of the entries
    "partial_count": INTEGER,
    "partial_places": INDICES,  # [partial]: the place of its entry
    "sources": INDICES,  # [partial]: what it is by: a variable, or −1 − a parameter
})  # fmt: skip

# The equations of one model, with one thread's working memory. Kernels call it `s`.
SYSTEM = Struct("LnaSystem", {
    "n": INTEGER,  # variables
    "width": INTEGER,  # of a row
    "size": INTEGER,  # of one component of a block
    "components": INTEGER,
    "rows": INTEGER,  # of F and of Q that are integrated: n, or 0 for the mean alone with time frozen
    "extent": INTEGER,  # of all components of a block
    "parameters": INTEGER,
    "component_of": INDICES,  # [parameter]: the component that holds the derivative by it; 0 where it is fixed
    "rhs_function": INTEGER,  # the FUNCTION that gives the coefficients
    # The addresses of the loops in `unrolled`:
    "product": INTEGER, "congruence": INTEGER, "stage_sum": INTEGER, "matrix_slopes": INTEGER, "update_cells": INTEGER,
    "kink_function": INTEGER, "kinks": INTEGER,  # see `kinks`
    "kink_values": FLOATS,  # [before or after a step, component, kink, KINK_ENTRIES]
    "kink_shifts": FLOATS,  # [component]: the derivatives of the time of a crossing
    "control": FLOATS, "fault": FLOATS,  # see below
    "p": FLOATS, "checks": FLOATS, "partials": FLOATS,  # what generated code reads and writes
    "start_sd": FLOATS,  # [variable]: the sd at the start of the transition that is being integrated
    # One block each:
    "coefficients": FLOATS,  # as last evaluated
    "trial": FLOATS,  # the result of a step that is not yet accepted
    "weights": FLOATS,  # the inverse of the error that each entry may have
    "zeros": FLOATS,
    "spare": FLOATS, "scratch": FLOATS,  # for any use
    "stages": FLOATS,  # STAGES blocks
    "powers": FLOATS,  # POWERS matrices of `implicit`, each with the room of one component
})  # fmt: skip
BLOCKS = ("coefficients", "trial", "weights", "zeros", "spare", "scratch")
STAGES = 14  # the twelve of Dormand and Prince's method, its error, and one that outlasts a step
POWERS = 48  # enough squarings for any stiffness that a double can express
KINK_ENTRIES = 3

open_function, open_system = opener(FUNCTION), opener(SYSTEM)

# In `control`: the tolerance of a step, the steps that are left, the time at which frozen rates are read, the length of
# the next step, and that of a transition's first step.
TOLERANCE, STEPS_LEFT, FROZEN_TIME, STEP, FIRST_STEP, CONTROL_ENTRIES = range(6)
# In `fault`, after a failure: the function and its constraint that failed, the time, and from there on the variables.
FAULT_FUNCTION, FAULT_CONSTRAINT, FAULT_TIME, FAULT_STATE = range(4)

# How a kernel ends.
DONE = 0
VIOLATED = 1  # a constraint has failed
STALLED, TOO_LONG = 2, 3  # the steps became too short, or too many
UNSTABLE, FAR = 4, 5  # the mean is at no stable state, or too far from one for Newton's method

# The columns of the filter's readings. They index the transition that leads to a reading, or −1 for none, the moments
# at its time, its evaluation point and its observation. The last two say where the cells' values lie, in SIMD vectors.
TRANSITION, MOMENTS, POINT, CHANNEL, OFFSET, VECTORS = range(6)
# What the filter does: only score the cells, also record what it saw, or also simulate them.
SCORE, RECORD, SIMULATE = range(3)
