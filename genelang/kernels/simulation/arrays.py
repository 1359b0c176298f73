"""What the simulator's kernels read.

The vector x holds the counts, then the noises, then a constant 1. Reaction j has the propensity

    coefficient[j] · x[first[j]] · (x[second[j]] − offset[j]),

where the coefficient is the rate itself, or an upper bound on it while the rate moves with time.
"""

from typing import NamedTuple

import numpy as np

# What a reaction's firing calls for, beyond changing the counts.
THINNED, REFRESH, BURSTS, QUEUED = 1, 2, 4, 8
# How a run ends.
DONE, STOPPED, CROWDED, BAD_RATE, BAD_BURST, BAD_ASSIGNMENT, TOO_LONG = range(7)
# The coefficient of a negative or undefined rate. It does no harm while a reactant is missing.
BAD = 1e200


class Network(NamedTuple):
    """A model's structure. Formula j is the rate of reaction j, and formula reactions + j that rate without noise."""

    first: np.ndarray
    second: np.ndarray
    offset: np.ndarray
    changed: np.ndarray  # [reaction, entry]: positions in x, padded with that of the constant
    steps: np.ndarray  # [reaction, entry]
    flags: np.ndarray
    noisy: np.ndarray  # [reaction]
    of_time: np.ndarray  # the reactions whose rate reads no variable
    of_state: np.ndarray  # those whose rate reads variables and not time; the function at `address` gives them
    of_both: np.ndarray
    address: int
    tape: np.ndarray
    formulas: np.ndarray  # formula k is tape[formulas[k] : formulas[k + 1]]
    bursts: np.ndarray  # [burst, (reaction, species, 1 if geometric, formula)]
    assignments: np.ndarray  # [assignment, (intervention, species, formula)]
    lasting: np.ndarray  # [queue, (species, what it becomes or −1)]
    queue_of: np.ndarray  # [variable], or −1


class Agenda(NamedTuple):
    """One condition, with time cut into windows. Window w runs from edges[w] to edges[w + 1], and may be empty."""

    edges: np.ndarray
    segment: np.ndarray  # [window]: its row of `slots`
    slots: np.ndarray
    low: np.ndarray  # [window, reaction of time]: bounds on the rate
    high: np.ndarray
    intervention: np.ndarray  # [window]: the one at its end, or −1
    frozen: float  # formulas read no earlier time than this
    lifetimes: np.ndarray  # [queue]
    noises: np.ndarray  # [noise, (decay, stationary sd, how long a value is held)]; no rate reads one held for ever
