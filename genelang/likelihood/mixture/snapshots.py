"""The term of a table of fixed cells that differ, under an exact method."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from genelang.backends.base import Accuracy, Contributions, Evaluation, NoisePosterior
from genelang.data.cells import Cells, distinct
from genelang.data.parameter_space import ParameterSpace
from genelang.data.varying import pooled_covariates, shared_covariates
from genelang.ir.network import Network
from genelang.likelihood.mixture.group import Group
from genelang.likelihood.mixture.integral import GroupPlan, GroupScore, Integral
from genelang.likelihood.mixture.lattice import ROUGH_STEPPING
from genelang.likelihood.mixture.noises import require_integrable
from genelang.likelihood.mixture.predictive import Population
from genelang.likelihood.mixture.switches import switches_of
from genelang.observation.fitted import Joint, Marginal

_VERIFYING = 10.0  # times less error than usual


class SnapshotMixture:
    """A `DistributionTerm` and a `MixtureTerm`. `varying` are the covariates that are interpolated over.

    Its plan has one for each group.
    """

    smooth = unbiased = True

    def __init__(self, network: Network, space: ParameterSpace, cells: Cells, varying: frozenset[str]) -> None:
        require_integrable(network.model)
        self.cells, self._count = cells, float(cells.weight.sum())
        continuous = any(not noise.discrete for noise in network.model.static_noises)
        self.rough_error = continuous * ROUGH_STEPPING * math.sqrt(self._count)
        self._groups_for, self._varying = cache(partial(_groups, network, space, cells)), varying
        self.groups = self._groups_for(varying | pooled_covariates(network, cells, varying))

    def _share(self, group: Group, among: int) -> float:
        """Half of the allowance for error is shared out evenly, and half by the number of cells."""
        return (1 / among + group.weights.sum() / (self._count or 1.0)) / 2

    def _scores(self, x: np.ndarray, derivatives: bool, accuracy: Accuracy, plan: object) -> list[GroupScore]:
        plans: tuple[GroupPlan | None, ...] = plan if isinstance(plan, tuple) else (None,) * len(self.groups)
        found = []
        for group, own in zip(self.groups, plans, strict=True):
            share = self._share(group, len(plans))
            if accuracy is not Accuracy.VERIFIED:
                found.append(Integral(group, x, derivatives, accuracy, share, own).score)
                continue
            usual = Integral(group, x, False, Accuracy.USUAL, share, own).score
            tight = Integral(group, x, derivatives, Accuracy.USUAL, share / _VERIFYING, usual.plan.finer()).score
            measured = abs(group.weights @ (tight.log_probability - usual.log_probability))
            found.append(tight._replace(error=max(tight.error, measured), plan=usual.plan))
        return found

    def evaluate(
        self, x: np.ndarray, derivatives: bool = False, accuracy: Accuracy = Accuracy.USUAL, plan: object = None
    ) -> Evaluation:
        pairs = list(zip(self.groups, self._scores(x, derivatives, accuracy, plan), strict=True))
        value = sum(float(group.weights @ own.log_probability) for group, own in pairs)
        error, served = sum(own.error for _, own in pairs), tuple(own.plan for _, own in pairs)
        if not derivatives:
            return Evaluation(value, error, plan=served)
        gradient = np.sum([group.weights @ own.scores for group, own in pairs], axis=0)
        information = np.sum([(own.scores.T * group.weights) @ own.scores for group, own in pairs], axis=0)
        # Far from an optimum all scores point one way, and their mean would pass for curvature.
        return Evaluation(
            value, error, gradient, information - np.outer(gradient, gradient) / (self._count + 1), served
        )

    def contributions(self, x: np.ndarray, plan: object = None) -> Contributions:
        found = Contributions(np.zeros(len(self.cells)), np.zeros((len(self.cells), len(x))))
        for group, own in zip(self.groups, self._scores(x, True, Accuracy.USUAL, plan), strict=True):
            found.log_probability[group.members] = own.log_probability[group.index]
            found.scores[group.members] = own.scores[group.index]
        return found

    def _integrals(self, x: np.ndarray, groups: list[Group]) -> Iterator[Integral]:
        return (Integral(group, x, share=self._share(group, len(groups))) for group in groups)

    def _populations(self, x: np.ndarray) -> Iterator[Population]:
        """One for each condition, even where conditions are pooled."""
        return map(Population, self._integrals(x, self._groups_for(self._varying)))

    def posteriors(self, x: np.ndarray) -> dict[str, NoisePosterior]:
        found: dict[str, NoisePosterior] = {}
        for integral in self._integrals(x, self.groups):
            group, count = integral.group, len(integral.group.weights)
            for axis, rule, posterior in zip(group.axes, integral.rules, integral.posteriors, strict=True):
                own = found.setdefault(axis.noise.name, NoisePosterior(*np.zeros((2, len(self.cells)))))
                mean, sd = NoisePosterior.of(group.of_cells(rule.values)[:count], posterior[:count])
                own.mean[group.members], own.sd[group.members] = mean[group.index], sd[group.index]
        return found

    def marginals(self, x: np.ndarray) -> list[Marginal]:
        return [own for population in self._populations(x) for own in population.marginals()]

    def joints(self, x: np.ndarray) -> list[Joint]:
        populations = self._populations(x) if len(self.cells.observed) > 1 else ()
        return [own for population in populations for own in population.joints()]


def _groups(network: Network, space: ParameterSpace, cells: Cells, varying: frozenset[str]) -> list[Group]:
    continuous = [noise.name for noise in network.model.static_noises if not noise.discrete]
    # A switch in time splits the integral at another place for each time of observation.
    timed, groups = cells.time is not None and any(switches_of(network, name).timed for name in continuous), []
    for levels, rows in cells.groups(shared_covariates(network, cells, varying)):
        times = distinct([cells.time[rows]] if timed else [], len(rows))[1]  # type: ignore[index]
        groups += [
            Group(network, space, cells, rows[times == k], levels, varying) for k in range(times.max(initial=-1) + 1)
        ]
    return groups
