"""A shorter way to log-likelihoods that are so cheap that the layers above their solver would cost more than it does.

A *quick function* takes the parameter vector, as a contiguous array of doubles, and gives the log-likelihood at the
usual accuracy. It works from one plan, and gives NaN wherever that does not serve, the vector is out of range, or there
is an error to raise. Threads may share it, and its result depends on the vector alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Protocol, runtime_checkable

import numpy as np

QuickFunction = Callable[[np.ndarray], float]


@runtime_checkable
class Quick(Protocol):
    """A term, or a solver of one condition, that may have a quick function."""

    def quick_function(self, x: np.ndarray) -> QuickFunction | None:
        """With the plan that suits the vector x."""


def quick_sum(parts: Iterable[object], x: np.ndarray) -> QuickFunction | None:
    """The quick function of a sum of independent parts, if they all have one."""
    functions = []
    for part in parts:
        if not (isinstance(part, Quick) and (function := part.quick_function(x))):
            return None
        functions.append(function)
    return functions[0] if len(functions) == 1 else lambda x: sum(function(x) for function in functions)
