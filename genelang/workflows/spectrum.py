"""The stationary autocovariance and power spectrum of each observation, under the LNA.

Measurement noise is left out. Where cells differ by static noises z, the population has

    C(τ) = E[C(τ | z)] + Var[mean | z]   and   S(ω) = E[S(ω | z)],

since what never changes in a cell adds to S only as a spike at zero.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from genelang.backends.lna.spectrum import Spectra, spectra
from genelang.diagnostics import Diagnostic, InputError
from genelang.ir.cell_values import kind_of_cell
from genelang.ir.network import Network
from genelang.ir.pipeline import network_of
from genelang.likelihood.mixture.average import average
from genelang.model.checked import CheckedModel, Values
from genelang.model.expression import reads_time
from genelang.results.spectrum import Fluctuation, Spectrum

_ALLOWANCE = 1e-4  # for the integral over the static noises, as a share of each mean square and each power


def spectrum(
    model: CheckedModel, values: Values, lags: ArrayLike | None = None, frequencies: ArrayLike | None = None
) -> Spectrum:
    """The spectrum about the steady state that the start leads to.

    By default, lags and frequencies span the model's rates.
    """
    network = Network(_started_steady(network_of(model).model))
    grids = [None if grid is None else np.atleast_1d(grid).astype(float) for grid in (lags, frequencies)]
    found = spectra(kind_of_cell(network, values), values, *grids)
    if network.model.static_noises:
        found = _of_population(network, values, found)
    series = list(map(Fluctuation, found.variance, found.autocovariance, found.power, found.extrinsic))
    observables = dict(zip((part.name for part in network.model.observations), series, strict=False))
    hidden = dict(zip(found.hidden, series[len(observables) :], strict=True))
    return Spectrum(found.lags, found.frequencies, observables, hidden, model.time_unit)


def _of_population(network: Network, values: Values, typical: Spectra) -> Spectra:
    """Integrated over the static noises, on the grids of the `typical` cell. The hidden variables are left out."""
    count = len(network.model.observations)

    def of_cell(own: Values) -> Spectra:
        return spectra(kind_of_cell(network, own), own, typical.lags, typical.frequencies)

    def stacked(cells: list[Spectra], field: str) -> np.ndarray:
        return np.array([getattr(own, field)[:count] for own in cells])

    def shares(
        cells: list[Spectra], weights: np.ndarray, place: np.ndarray, size: int
    ) -> tuple[np.ndarray, np.ndarray]:
        mean, power = stacked(cells, "mean"), stacked(cells, "power").reshape(len(cells), -1)
        terms = np.column_stack([(mean - weights @ mean) ** 2 + stacked(cells, "variance"), power]) * weights[:, None]
        sums = terms.T @ np.eye(size)[place]
        return sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-300), np.full(len(sums), 1 / len(sums))

    cells, weights, _ = average(network, values, math.nan, of_cell, shares, _ALLOWANCE)
    mean, variance, autocovariance, power, extrinsic = (
        stacked(cells, field) for field in ("mean", "variance", "autocovariance", "power", "extrinsic")
    )
    squares = (mean - weights @ mean) ** 2
    return Spectra(
        [], typical.lags, typical.frequencies, weights @ mean, weights @ (variance + squares),
        *(np.tensordot(weights, own, 1) for own in (autocovariance + squares[..., None], power, extrinsic)),
    )  # fmt: skip


def _started_steady(model: CheckedModel) -> CheckedModel:
    """The model with a steady start. Raises if anything in it changes with time."""
    parts = [(part.span, (part.rate, *(burst.mean for burst in part.bursts))) for part in model.reactions]
    parts += [(part.span, part.expressions) for part in model.observations]
    timed = [span for span, exprs in parts if reads_time(*map(model.expand, exprs))]
    if changing := timed + [event.span for event in model.interventions]:
        cause = "a spectrum needs a stationary model, and this changes with time"
        raise InputError(Diagnostic(cause, changing[0], "hold it constant: an input can be replaced with `override`"))
    return replace(model, start=replace(model.start, steady=True))
