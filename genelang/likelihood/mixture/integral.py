"""The log-probabilities of the cells of one group, integrated over their static noises.

Given the noises, the parts of a network are independent, so a cell's probability is a sum over the nodes of a product
of *factors*: the weight of each noise, and the probability under each part. Factors are [cell or context, node of the
first noise, node of the second, …], with a dimension of 1 where nothing changes. A factor's *adjoint* is the derivative
of the cell's log-probability by it. A part that alone reads a noise may sum over it at once, which keeps factors small.
"""

from __future__ import annotations

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from genelang.backends.base import LOG_LIKELIHOOD_ERROR, Accuracy
from genelang.likelihood.mixture.group import Group, names_of
from genelang.likelihood.mixture.lattice import LONGEST_STEP, ROUGH_REACH, Aim, Lattice, judge
from genelang.likelihood.mixture.noises import Scope, inaccurate, slopes
from genelang.likelihood.mixture.part import Part, PartPlan, PartSolver
from genelang.model.parts import Parameter

# Distinct cells times the nodes of the noises that one array spans, which take about 80 bytes each. Beyond the first
# number, a noise may have only so many nodes. A rough solve may have an eighth as many points, or half as many nodes.
_ALWAYS_ALLOWED, _NODES_PER_NOISE, _MOST_POINTS = 1.6e7, 100, 1e8
_SUMMED_AT_ONCE = 30  # times as many points, over all noises together; they take time, but no memory
# Shares of the allowance for error, which leave a margin since all three errors are estimates.
_LATTICE_SHARE, _PART_SHARE = 0.25, 0.25  # a part has its share twice: for its solves, and for its interpolation
_MOST_ROUNDS, _ROUGH_ROUNDS = 80, 5  # of refinement
_COMMON = math.log(1e-9)  # a probability that the first solves at the nodes resolve
_ROUGH_ERROR = 2e-3  # for each cell


class GroupPlan(NamedTuple):
    lattices: tuple[Lattice, ...]
    parts: tuple[PartPlan | None, ...]

    def finer(self) -> GroupPlan:
        """One with other nodes and knots, and more of them, to check this one against."""
        lattices = tuple(lattice.finer() for lattice in self.lattices)
        return GroupPlan(lattices, tuple(part and part.finer() for part in self.parts))


class GroupScore(NamedTuple):
    """Arrays are [distinct cell]."""

    log_probability: np.ndarray
    scores: np.ndarray  # [distinct cell, entry], or empty
    error: float
    plan: GroupPlan


class Integral:
    """That of a group at the vector x, refined until its error is within this share of the allowance.

    Beside its `score`, it keeps what that was computed from: the `rules` and `posteriors` [cell, node] of each noise,
    and the `solvers`, cell `values` and `probabilities` of each part.
    """

    def __init__(
        self, group: Group, x: np.ndarray, derivatives: bool = False, accuracy: Accuracy = Accuracy.USUAL,
        share: float = 1.0, plan: GroupPlan | None = None,
    ) -> None:  # fmt: skip
        self.group, self.x, self._scope, rough = group, x, group.scope(x), accuracy is Accuracy.ROUGH
        first = Lattice.covering(LONGEST_STEP, -ROUGH_REACH, ROUGH_REACH) if rough else Lattice.covering()
        plan = plan or GroupPlan((first,) * len(group.axes), (None,) * len(group.parts))
        allowance = max(share * LOG_LIKELIHOOD_ERROR, rough * _ROUGH_ERROR * group.weights.sum())
        due = _PART_SHARE * allowance / len(group.parts)
        self.solvers = [
            PartSolver(part, x, rows, group.contexts, group.importance, derivatives, accuracy, due, own)
            for part, rows, own in zip(group.parts, group.rows, plan.parts, strict=True)
        ]
        self._lattices, self._zeros = list(plan.lattices), [axis.zeros(self._scope) for axis in group.axes]
        aim = Aim.within(_LATTICE_SHARE * allowance / (len(group.axes) or 1))
        nodes = (_NODES_PER_NOISE / (1 + rough)) ** len(group.axes)
        points = min(max(_ALWAYS_ALLOWED, (1 + 7 * rough) * len(group.importance) * nodes), _MOST_POINTS)
        self._most_nodes = points / (1 + 7 * rough) / len(group.importance)
        for left in range(_ROUGH_ROUNDS if rough else _MOST_ROUNDS, 0, -1):
            self._sum()
            if not rough and left > 1 and self._halved_for_common_cells(aim):
                continue
            error, again = self._judge(Aim.rough(group.weights.sum()) if rough else aim, left > 1)
            if not again:
                break
        if not rough and (again or error > allowance):
            raise inaccurate(group.model, group.cells)
        served = GroupPlan(tuple(self._planned), tuple(solver.plan for solver in self.solvers))
        logs = self._log_scale + np.log(np.maximum(self._total, 1e-300))
        scores = self._scores() if derivatives else np.zeros((len(logs), 0))
        self.score = GroupScore(group.among_recorded(logs), group.among_recorded(scores), error * (not rough), served)

    def _require_room(self, nodes: float) -> None:
        """Raises if each cell cannot have so many."""
        if nodes > self._most_nodes:
            raise inaccurate(self.group.model, self.group.cells)

    def _sum(self) -> None:
        """Over the present lattices."""
        group = self.group
        self.rules = [axis.rule(self._scope, self._lattices[k], self._zeros[k]) for k, axis in enumerate(group.axes)]
        sizes = {axis.noise.name: rule.values.shape[1] for axis, rule in zip(group.axes, self.rules, strict=True)}
        self._require_room(math.prod(sizes.values()) / _SUMMED_AT_ONCE)
        for expr in (expr for part in group.parts for expr in part.values):
            self._require_room(math.prod(sizes.get(name, 1) for name in names_of(expr)))
        self.values = [group.cell_values(part.values, self._scope, self.rules) for part in group.parts]
        self.probabilities, self._log_scale = [], np.zeros(len(group.importance))
        self._least_peak = np.zeros(len(group.importance))  # over the parts, of the highest log-probability at any node
        for solver, values in zip(self.solvers, self.values, strict=True):
            found, log_scale = solver.probabilities(
                values, len(group.axes), self._summable(solver.part), self._require_room
            )
            self.probabilities.append(found)
            self._log_scale += log_scale
            self._least_peak = np.minimum(self._least_peak, log_scale)
        self._summed = {k: solver for solver in self.solvers for k in solver.summed}
        self._require_room(math.prod(size for k, size in enumerate(sizes.values()) if k not in self._summed))
        weights = [
            np.ones((1, 1)) if k in self._summed else group.of_cells(rule.weights) for k, rule in enumerate(self.rules)
        ]
        factors = [*(group.spread(own, k) for k, own in enumerate(weights)), *self.probabilities]
        self._total, self._adjoints = _with_adjoints(factors)
        for solver, adjoint in zip(self.solvers, self._adjoints[len(weights) :], strict=True):
            solver.carry_back(adjoint)
        self.posteriors = [
            self._summed[k].posterior(k) if k in self._summed else own * self._adjoints[k]
            for k, own in enumerate(weights)
        ]

    def _summable(self, part: Part) -> dict[int, np.ndarray]:
        """The weights of the noises that this part alone reads, where they depend on nothing."""
        return {
            k: self.rules[k].weights[0]
            for k, axis in enumerate(self.group.axes)
            if not (axis.noise.discrete or self._zeros[k] or part.conditional)
            if [own for own in self.group.parts if axis.noise.name in own.reads] == [part]
        }

    def _halved_for_common_cells(self, aim: Aim) -> bool:
        """Halves each step that is too long for the cells that some node explains, and says whether any was.

        Until then, the other cells may only have fallen between the nodes, and are not worth more accurate solves.
        """
        importance = self.group.importance * (self._least_peak > _COMMON)
        before = list(self._lattices)
        for k, axis in enumerate(self.group.axes if not importance.all() else ()):
            if not axis.noise.discrete:
                refined = judge(before[k], self._on_lattice(k), importance, aim, axis.switches.smooth).refined
                self._lattices[k] = refined if refined.step < before[k].step else before[k]
        return self._lattices != before

    def _on_lattice(self, k: int) -> np.ndarray:
        """The posteriors [cell, score] of a continuous noise, with the pieces between its zeros laid together."""
        return self.posteriors[k].reshape(len(self._total), -1, self._lattices[k].size).sum(axis=1)

    def _judge(self, aim: Aim, refine: bool) -> tuple[float, bool]:
        """The error of the last sum, and whether it must be taken again. With `refine`, it then has better nodes."""
        error, again, self._planned = 0.0, not (self._total > 0).all(), list(self._lattices)
        for solver in self.solvers:
            own, repeat = solver.judge(refine)
            error, again = error + own, again or repeat
        for k, (axis, lattice) in enumerate(zip(self.group.axes, self._lattices, strict=True)):
            if axis.noise.discrete:
                continue
            verdict = judge(lattice, self._on_lattice(k), self.group.importance, aim, axis.switches.smooth)
            error, again = error + verdict.error, again or verdict.refined != lattice
            if refine:
                self._lattices[k], self._planned[k] = verdict.refined, verdict.planned
        return error, again

    def _scores(self) -> np.ndarray:
        """[cell, entry]: those through the solves, and those through the cell values and the noises' weights."""
        scores = np.zeros((len(self._total), len(self.x)))
        for solver in self.solvers:
            free = solver.part.positions >= 0
            scores[:, solver.part.positions[free]] += solver.scores[:, free]
        for parameter, entry in zip(self.group.model.parameters, self.group.positions.tolist(), strict=True):
            for adjoint, slope in self._chain(parameter) if entry >= 0 else ():
                scores[:, entry] += np.einsum("cq,cq->c", adjoint, self.group.of_cells(slope))
        return scores

    def _chain(self, parameter: Parameter) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each array that a parameter moves without a solve: its adjoint, and its derivative."""
        group = self.group
        noises = [k for k, axis in enumerate(group.axes) if parameter.name in axis.reads]
        moved = {parameter.name, *(group.axes[k].noise.name for k in noises)}
        weighted = [k for k in noises if k not in self._summed]
        found = [
            (solver.part.values[j], values[j], adjoint)
            for solver, values in zip(self.solvers, self.values, strict=True)
            for j, adjoint in solver.slopes.items()
            if names_of(solver.part.values[j]) & moved
        ]

        def arrays(scope: Scope) -> list[np.ndarray]:
            rules = list(self.rules)
            for k in noises:
                rules[k] = group.axes[k].rule(scope, self._lattices[k], self._zeros[k])
            return [rules[k].weights for k in weighted] + group.cell_values((own[0] for own in found), scope, rules)

        here = [self.rules[k].weights for k in weighted] + [own[1] for own in found]
        adjoints = [self._adjoints[k] for k in weighted] + [own[2] for own in found]
        changes = slopes(arrays, self._scope, here, parameter, group.steps)
        return [(adjoint, own.reshape(len(own), -1)) for adjoint, own in zip(adjoints, changes, strict=True)]


def _with_adjoints(factors: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each cell's sum of the factors' product, and the derivatives [cell, point] of its logarithm by each factor."""
    count, adjoints = len(factors[-1]), []
    for k, factor in enumerate(factors):
        others = sorted([*factors[:k], *factors[k + 1 :]], key=np.size) or [np.ones(factor.shape)]
        product = reduce(np.multiply, others)
        summed = tuple(j for j in range(1, factor.ndim) if factor.shape[j] == 1 < product.shape[j])
        adjoint = np.broadcast_to(product.sum(summed, keepdims=True) if summed else product, (count, *factor.shape[1:]))
        adjoints.append(adjoint.reshape(count, -1))
    total = np.einsum("cq,cq->c", adjoints[-1], factors[-1].reshape(count, -1))
    # An interpolated probability that is still negative is refined all the same.
    inverse = 1 / np.maximum(np.abs(total), 1e-300)[:, None]
    return total, [adjoint * inverse for adjoint in adjoints]
