"""One thread's working memory for the moment equations of one program. `kernels.layout` describes its blocks."""

from __future__ import annotations

from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from genelang.backends.lna.kernels.layout import (
    BLOCKS,
    CONTROL_ENTRIES,
    FAULT_STATE,
    KINK_ENTRIES,
    POWERS,
    STAGES,
    SYSTEM,
)
from genelang.backends.lna.program import Program
from genelang.jit.lanes import aligned
from genelang.jit.module import Module, load

if TYPE_CHECKING:
    from genelang.backends.lna.delays.steps import Steps

# Each loop of `kernels.unrolled`, with how many pointers, integers and floats it takes after n and the width.
_UNROLLED = {
    "product": (3, 3, 0),
    "congruence": (4, 1, 0),
    "stage_sum": (4, 2, 1),
    "matrix_slopes": (4, 1, 0),
    "update_cells": (6, 4, 1),
}
_HEADER = f"""from numba.core.types import CPointer, float64, intp, void

from genelang.backends.lna.kernels.unrolled import {", ".join(f"{name}_of" for name in _UNROLLED)}

SIGNATURES = {{}}
"""
_ENTRY = """
SIGNATURES["{name}"] = void(*[CPointer(float64)] * {0}, *[intp] * {1}, *[float64] * {2})
def {name}({arguments}):
    {name}_of({n}, {width}, {arguments})
"""


@cache
def _unrolled(n: int, width: int) -> Module:
    """The loops of `kernels.unrolled`, with the number of variables and the width of a row as constants."""
    entries = [
        _ENTRY.format(*kinds, name=name, n=n, width=width, arguments=", ".join(f"a{i}" for i in range(sum(kinds))))
        for name, kinds in _UNROLLED.items()
    ]
    return load(_HEADER + "".join(entries))


class Workspace:
    """The arrays behind a `layout.SYSTEM`, which kernels find at `address`.

    Each block has so many `components`: its value, and its derivatives. `component_of` [parameter] says which holds the
    derivative by each. With `mean_only`, the covariance is not integrated and time stands still.

    `moments` and `transitions` are blocks [index, component, row, column], and hold the last path that was solved.
    """

    steps: Steps  # in place of the transitions, for a network with delays
    steps_solve: object = None  # what those are the solution of

    def __init__(
        self, program: Program, component_of: np.ndarray | None = None, components: int = 1, mean_only: bool = False
    ) -> None:
        self.program, self.components = program, components
        parameters, derivatives = len(program.model.parameters), components > 1
        self.component_of = np.zeros(parameters, np.int32) if component_of is None else component_of.astype(np.int32)
        self._packed = [function.pack(derivatives) for function in program.functions]  # keeps their memory alive
        self.functions = [packed.struct.ctypes.data for packed in self._packed]  # the address of each, by its number
        self.addresses = np.array(self.functions)
        self.no_shifts = np.zeros((1 + len(program.model.interventions), components))  # of events that stay in place
        self.control, self.fault = np.zeros(CONTROL_ENTRIES), np.zeros(FAULT_STATE + program.n)
        self.p = np.zeros(max(program.lowering.size, program.observation_lowering.size))  # the slots
        self.parameters = self.p[:parameters]
        unrolled = _unrolled(program.n, program.width)
        self._shape = (components, 2 * program.n + 1, program.width)
        self.blocks = {name: aligned(*self._shape) for name in BLOCKS}
        self._parts: dict[str, int | np.ndarray] = {
            "n": program.n,
            "width": program.width,
            "size": program.size,
            "components": components,
            "rows": 0 if mean_only else program.n,
            "extent": components * program.size,
            "parameters": parameters,
            "component_of": self.component_of,
            "rhs_function": self.functions[program.rhs.number],
            **{name: unrolled.address(name) for name in _UNROLLED},
            "kink_function": self.functions[program.kinks.number],
            "kinks": 0 if mean_only else program.kink_count,
            "kink_values": np.zeros((2, components, KINK_ENTRIES * program.kink_count)),
            "kink_shifts": np.zeros(components),
            "control": self.control,
            "fault": self.fault,
            "p": self.p,
            "checks": np.zeros(max(len(function.constraints) for function in program.functions)),
            "partials": np.zeros(max(len(function.partials) for function in program.functions) if derivatives else 0),
            "start_sd": np.zeros(program.n),
            "stages": aligned(STAGES, *self._shape),
            "powers": aligned(POWERS, program.size),
            **self.blocks,
        }
        # After `steady_state`, the diagonal of F at infinite time: its sum counts the directions that never relax.
        self.undamped = self.blocks["trial"][0, 1 : 1 + program.n].diagonal()
        self._struct = SYSTEM.pack(self._parts)
        self.address = self._struct.ctypes.data
        self.moments, self.transitions = aligned(2, *self._shape), aligned(1, *self._shape)
        self._others: dict[tuple[Program, int], Workspace] = {}

    def reserve(self, times: int, transitions: int) -> None:
        """Makes room for the moments at so many times, and for so many transitions."""
        if times > len(self.moments):
            self.moments = aligned(times, *self._shape)
        if transitions > len(self.transitions):
            self.transitions = aligned(transitions, *self._shape)

    @cached_property
    def for_mean(self) -> Workspace:
        """A second workspace, in which the mean alone is followed towards a steady state."""
        return Workspace(self.program, mean_only=True)

    def for_program(self, program: Program, derivatives: bool = True) -> Workspace:
        """A second workspace for another program with the same slots: with the same components, or the value alone."""
        key = program, self.components if derivatives else 1
        if key not in self._others:
            self._others[key] = Workspace(program, self.component_of if derivatives else None, key[1])
        return self._others[key]

    @property
    def means(self) -> np.ndarray:
        """m [time, variable]."""
        return self.moments[:, 0, 0, : self.program.n]

    @property
    def covariances(self) -> np.ndarray:
        """Σ [time, variable, variable]."""
        return self.moments[:, 0, 1 + self.program.n :, : self.program.n]

    @property
    def transition_matrices(self) -> np.ndarray:
        """F [transition, variable, variable]."""
        return self.transitions[:, 0, 1 : 1 + self.program.n, : self.program.n].mT

    @property
    def steady_coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """The Jacobian A and the diffusion matrix D at the steady state that was just found."""
        n, block = self.program.n, self.blocks["coefficients"][0]
        return block[1 : 1 + n, :n].T.copy(), block[1 + n :, :n].copy()
