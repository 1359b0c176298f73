"""A better place to start from, where the file's values are so far off that the likelihood shows no way.

Far from the data a solver fails, or every cell lies in a tail that it does not resolve. The rate equations have no
such trouble. The least change that makes their means match the cells' is near enough for the likelihood.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from genelang.backends.rate_equations import mean_counts
from genelang.data.cells import Cells
from genelang.data.inputs import scope
from genelang.data.varying import sample_conditions
from genelang.diagnostics import GenelangError
from genelang.inference.objective import Objective
from genelang.ir.events import start_time
from genelang.ir.pipeline import network_of
from genelang.likelihood.total import Likelihood
from genelang.model.checked import CheckedModel
from genelang.model.distributions import mean_and_variance
from genelang.model.evaluate import evaluate
from genelang.model.expression import ZERO, Expr, Name, Number, product, substitute, summed
from genelang.model.signal import signals, species_of, weight_expression
from genelang.parallel import parallel_map

Item = TypeVar("Item")

_POOR = -10.0  # a log-probability for each reading; counts in the thousands get −8 from a model that fits them
_UNRESOLVED = -20.0  # the same for each row, just above the floor of a rough solve
_MOST_CONDITIONS, _MOST_TIMES = 8, 8  # that are matched, for each table
_FAINT = 0.05  # a mean below this share of the table's is only matched from above
# The residual for each unit of z away from the file's values. It only chooses among points that match the means alike.
_REGULARISATION = 0.03
_DIFFERENCE = 0.01  # on the search scale, well above the error of the rate equations
_MOST_EVALUATIONS, _TOLERANCE = 25, 1e-2  # the match need only be rough
_AGES = 10  # at which the weight of a signal is averaged


def usable_start(objective: Objective, z: np.ndarray) -> np.ndarray:
    """The start z itself, unless its likelihood is very poor and that of the point that matches the means is better."""
    likelihood, rough = objective.likelihood, objective.copy(rough=True)
    value = rough.value(z)
    readings = sum(
        cells.weight @ ~np.isnan(column) for cells in likelihood.fitted for column in cells.observed.values()
    )
    if not readings or value > max(
        _POOR * readings, _UNRESOLVED * sum(cells.weight.sum() for cells in likelihood.fitted)
    ):
        return z
    try:
        matched = _match_means(objective, z)
    except GenelangError:
        return z
    return matched if objective.copy(rough=True).value(matched) > value else z


def _match_means(objective: Objective, start: np.ndarray) -> np.ndarray:
    """The z near `start` at which the rate equations give the measured means, by least squares on log-ratios."""
    from scipy.optimize import least_squares

    scale, likelihood = objective.scale, objective.likelihood

    def residuals(z: np.ndarray) -> np.ndarray:
        ratios = [ratio for cells in likelihood.fitted for ratio in _log_ratios(likelihood, cells, scale.own(z))]
        return np.nan_to_num(np.concatenate([ratios, _REGULARISATION * (z - start)]))

    def jacobian(z: np.ndarray) -> np.ndarray:
        steps = np.where(z + _DIFFERENCE > scale.upper, -_DIFFERENCE, _DIFFERENCE)
        here, *moved = parallel_map(residuals, [z, *(z + np.diag(steps))])
        return (np.column_stack(moved) - here[:, None]) / steps

    return least_squares(
        residuals, start, jacobian, (scale.lower, scale.upper), ftol=_TOLERANCE, max_nfev=_MOST_EVALUATIONS
    ).x


def _log_ratios(likelihood: Likelihood, cells: Cells, x: np.ndarray) -> Iterator[float]:
    """log(expected mean / measured mean) of each observation, in some of the conditions and at some of the times."""
    network = network_of(likelihood.model, cells.observed)
    model, time_column = network.model, cells.time
    per_covariates = {part.per for part in model.parameters if part.per} | {
        part.per for part in model.constants if part.per
    }
    groups = cells.groups(tuple(sorted({*sample_conditions(model, cells), *per_covariates})))
    for covariates, rows in _every_nth(groups, _MOST_CONDITIONS):
        measured_in_each = (cells.covariates.keys() & model.conditions) - covariates.keys()
        medians = {name: float(np.median(cells.covariates[name][rows])) for name in measured_in_each}
        values = model.values(covariates | medians, likelihood.space.named(x))
        known = scope(model, values) | {noise.name: 0.0 for noise in model.noises}
        times = [start_time(model, known)] if time_column is None else np.unique(time_column[rows]).tolist()
        times = _every_nth(times[::-1], _MOST_TIMES)[::-1]  # the last time is always kept
        for time, counts in zip(times, mean_counts(network, values, times).at_times, strict=True):
            now = rows if time_column is None else rows[time_column[rows] == time]
            here = (
                known
                | dict(zip(model.counted, counts, strict=True))
                | {name: column[now] for name, column in cells.covariates.items()}
            )
            for part in model.observations:
                column = cells.observed.get(part.name)
                if column is None or np.isnan(column[now]).all():
                    continue
                expr = summed(part.exact or ZERO, *(mean_and_variance(draw)[0] for draw in part.kernels))
                expected, faint = (
                    np.mean(evaluate(_by_counts(model, expr), here, time)),
                    _FAINT * np.nanmean(np.abs(column)),
                )
                measured = np.nanmean(column[now])
                ratio = float(np.log(max(expected, 1e-300) / max(measured, faint, 1e-300)))
                yield ratio if measured > faint else max(ratio, 0.0) * (faint > 0)


def _by_counts(model: CheckedModel, expr: Expr) -> Expr:
    """An expression expanded, with each signal as its species' count times the mean weight over the ages."""
    ages = [Number((k + 0.5) / _AGES) for k in range(_AGES)]
    means: dict[Expr, Expr] = {
        own: product(Name(species_of(own)), Number(1 / _AGES), summed(*(weight_expression(own, age) for age in ages)))
        for own in signals(model, expr)
    }
    return substitute(model.expand(expr), means)


def _every_nth(items: Sequence[Item], most: int) -> Sequence[Item]:
    """At most that many evenly spaced items, beginning with the first."""
    return items[:: -(-len(items) // most)]
