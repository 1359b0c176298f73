"""The working memory of one thread, for one program and one number of planes."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from genelang.codegen.module import load
from genelang.kernels.lanes import aligned
from genelang.kernels.lna.layout import BLOCKS, POWERS, STAGES, STATE, SYSTEM
from genelang.solvers.lna.program import Program

_UNROLLED = """from numba import types

from genelang.kernels.lna.unrolled import cells_of, motion_of, product_of

memory, count = types.CPointer(types.float64), types.intp
SIGNATURES = dict(
    product=types.void(*[memory] * 4, *[count] * 6),
    motion=types.void(*[memory] * 4, count),
    cells=types.void(*[memory] * 6, *[count] * 4, types.float64),
)


def product(out, base, a, b, add, a_plane, down, across, rows, planes):
    product_of({n}, {width}, out, base, a, b, add, a_plane, down, across, rows, planes)


def motion(out, y, drift, source, planes):
    motion_of({n}, {width}, out, y, drift, source, planes)


def cells(state, g, view, gain, y, excess, view_plane, apart, vectors, planes, draw):
    cells_of({n}, {width}, state, g, view, gain, y, excess, view_plane, apart, vectors, planes, draw)
"""


class Workspace:
    """`plane_of` [parameter] says which plane holds the derivative by each; with one plane there are none.

    `points` and `legs` are blocks [index, plane, row, column], which hold the last path that was solved.
    """

    def __init__(
        self, program: Program, plane_of: np.ndarray | None = None, planes: int = 1, mean_only: bool = False
    ) -> None:
        self.program, self.planes = program, planes
        parameters, derivatives = len(program.model.parameters), planes > 1
        self.plane_of = np.zeros(parameters, np.int32) if plane_of is None else plane_of.astype(np.int32)
        self.fields = [field.address(derivatives) for field in program.fields]
        self.notes, self.p = np.zeros(STATE + program.n), np.zeros(max(program.dynamics.size, program.seen.size))
        self.parameters = self.p[:parameters]
        unrolled = load(_UNROLLED.format(n=program.n, width=program.width))
        self._shape = (planes, 2 * program.n + 1, program.width)
        self._parts: dict[str, int | np.ndarray] = {
            "n": program.n,
            "width": program.width,
            "size": program.size,
            "planes": planes,
            "rows": 0 if mean_only else program.n,
            "extent": program.width if mean_only else planes * program.size,
            "parameters": parameters,
            "plane_of": self.plane_of,
            "field": self.fields[program.motion.number],
            **{name: unrolled.address(name) for name in ("product", "motion", "cells")},
            "notes": self.notes,
            "p": self.p,
            "values": np.zeros(max(len(field.outputs) for field in program.fields)),
            "partials": np.zeros(max(len(field.partials) for field in program.fields) if derivatives else 0),
            "spread": np.zeros(program.n),
            "stages": aligned(STAGES, *self._shape),
            "powers": aligned(POWERS, program.size),
        } | {name: aligned(*self._shape) for name in BLOCKS}
        self._struct = SYSTEM.pack(self._parts)
        self.address = self._struct.ctypes.data
        self.points, self.legs = aligned(2, *self._shape), aligned(1, *self._shape)

    def reserve(self, points: int, legs: int) -> None:
        if points > len(self.points):
            self.points = aligned(points, *self._shape)
        if legs > len(self.legs):
            self.legs = aligned(legs, *self._shape)

    @cached_property
    def for_mean(self) -> Workspace:
        """Where the mean alone is followed towards a steady state."""
        return Workspace(self.program, mean_only=True)

    @property
    def means(self) -> np.ndarray:
        return self.points[:, 0, 0, : self.program.n]

    @property
    def covariances(self) -> np.ndarray:
        return self.points[:, 0, 1 + self.program.n :, : self.program.n]

    @property
    def transitions(self) -> np.ndarray:
        return self.legs[:, 0, 1 : 1 + self.program.n, : self.program.n].mT

    @property
    def resting(self) -> tuple[np.ndarray, np.ndarray]:
        """A and D at the steady state just found."""
        n, block = self.program.n, np.asarray(self._parts["drift"])[0]
        return block[1 : 1 + n, :n].T.copy(), block[1 + n :, :n].copy()
