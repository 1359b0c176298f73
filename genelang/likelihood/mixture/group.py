"""The fixed cells of one condition, sorted by what they share, and their cell values at the nodes of their noises."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from genelang.data.cells import Cells, distinct
from genelang.data.parameter_space import ParameterSpace
from genelang.diagnostics import Diagnostic, InputError
from genelang.ir.network import Network
from genelang.ir.parts import independent_parts
from genelang.likelihood.mixture.noises import NoiseAxis, Rule, Scope
from genelang.likelihood.mixture.part import LEAST_WEIGHT, Part
from genelang.likelihood.mixture.switches import switches_of
from genelang.model.evaluate import evaluate
from genelang.model.expression import COMPARISONS, Apply, Expr, names, walk
from genelang.model.parts import Level
from genelang.model.printing import expression_text

names_of = lru_cache(maxsize=1024)(names)  # of a cell value, which is asked at every evaluation


class Group:
    """The `members` of a table that share these `levels`. `varying` are the covariates that make cell values.

    Cells that agree in everything are one *distinct cell*, and `index` [member] says which. `weights` are theirs.
    Under a `given` they are followed by as many *cells* again, which stand for being recorded at all. For all of those,
    `rows` has each part's row, `contexts` the context, and `importance` the signed weight by which errors count.
    """

    def __init__(
        self, network: Network, space: ParameterSpace, table: Cells, members: np.ndarray, levels: Mapping[str, Level],
        varying: frozenset[str],
    ) -> None:  # fmt: skip
        self.model, self.members, self.levels, self._space = network.model, members, levels, space
        cells = self.cells = table.select(members)
        self.parts = [
            Part(part, space, cells, levels, varying)
            for part in independent_parts(network)
            if any(
                own.name in cells.observed and not np.isnan(cells.observed[own.name]).all()
                for own in part.model.observations
            )
        ]
        time = math.nan if cells.time is None else float(cells.time[0])
        self.axes = [
            NoiseAxis(self.model, noise, switches_of(network, noise.name), time) for noise in self.model.static_noises
        ]
        first, self.context = distinct([cells.covariates[name] for name in sorted(varying)], len(cells))
        self._covariates = {name: cells.covariates[name][first, None] for name in varying}
        first, self.index = distinct([self.context, *(part.row for part in self.parts)], len(cells))
        self.weights, self.first = np.bincount(self.index, cells.weight), first
        self.rows, self.contexts = [part.row[first] for part in self.parts], self.context[first]
        self.importance = np.maximum(self.weights, LEAST_WEIGHT)
        if any(part.conditional for part in self.parts):
            self.rows = [
                np.concatenate([rows, np.where((rows >= 0) & part.conditional, rows + len(part.cells), -1)])
                for part, rows in zip(self.parts, self.rows, strict=True)
            ]
            self.contexts, self.importance = np.tile(self.contexts, 2), np.append(self.importance, -self.importance)
        self.positions = space.positions(self.model, levels)
        values = [expr for part in self.parts for expr in part.values]
        self.steps = any(isinstance(node, Apply) and node.op in (*COMPARISONS, "mod") for node in walk(*values))

    def scope(self, x: np.ndarray) -> dict[str, Any]:
        """The values of all names at the vector x, with an array [context, 1] for each covariate that varies."""
        unused = {axis.noise.name: 0.0 for axis in self.axes}
        return {**self.model.values(self.levels, self._space.named(x) | unused), **self._covariates}

    def spread(self, array: np.ndarray, axis: int) -> np.ndarray:
        """An array [context, node] of one noise, with a dimension for each."""
        return array.reshape(len(array), *(-1 if k == axis else 1 for k in range(len(self.axes))))

    def cell_values(self, exprs: Iterable[Expr], scope: Scope, rules: list[Rule]) -> list[np.ndarray]:
        """Each is [context, node of the first noise, …], with a dimension of 1 for what it does not read."""
        inner = {name: np.reshape(scope[name], (-1, *[1] * len(self.axes))) for name in self._covariates}
        inner |= {axis.noise.name: self.spread(rules[k].values, k) for k, axis in enumerate(self.axes)}
        found = []
        for expr in exprs:
            values = np.asarray(evaluate(expr, {**scope, **inner}), float)
            if not np.isfinite(values).all():
                raise self._undefined(expr, values, inner)
            shapes = (inner[name].shape for name in names_of(expr) & inner.keys())
            found.append(np.broadcast_to(values, np.broadcast_shapes((1,) * (1 + len(self.axes)), *shapes)))
        return found

    def of_cells(self, array: np.ndarray) -> np.ndarray:
        """From [context, …] to [cell, …], unless one line serves all."""
        return array if len(array) == 1 else array[self.contexts]

    def among_recorded(self, logs: np.ndarray) -> np.ndarray:
        """From log-probabilities or scores [cell, …] to those of the distinct cells, given that they were recorded."""
        count = len(self.weights)
        return logs[:count] - logs[count:] if len(logs) > count else logs

    def _undefined(self, expr: Expr, values: np.ndarray, inner: Scope) -> InputError:
        """The error for a cell value that is not finite somewhere."""
        place = np.unravel_index(np.isfinite(values).argmin(), values.shape)
        read = sorted(self.model.reads(expr) & inner.keys())
        where = ", ".join(
            f"{name} = {inner[name][tuple(np.minimum(place, np.array(inner[name].shape) - 1))]:g}" for name in read
        )
        spans = {part.name: part.span for part in self.model.static_noises}
        spans |= {part.name: part.span for part in self.model.covariates}
        cause = f"{expression_text(expr)} is {values[place]:g} where {where}"
        return InputError(Diagnostic(cause, spans[read[0]], "it must be a finite number in every cell that can occur"))
