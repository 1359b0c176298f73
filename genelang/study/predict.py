"""What a fit expects under other conditions, with 95% bands."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from genelang.diagnostics import Diagnostic, GenelangError, InputError
from genelang.inference.objective import Objective
from genelang.inference.parallel import parallel_map
from genelang.inference.profile import DROP
from genelang.inference.ridges import covariance
from genelang.inference.sampler import LEAST_ESS, MOST_RHAT
from genelang.model.checked import CheckedModel, level_name
from genelang.model.load import resettle
from genelang.model.parts import Level, Method
from genelang.solvers.solution import Solution
from genelang.solvers.solve import solve
from genelang.study.result import Finding, Fit, PosteriorSummary, Progress, silent

DRAWS = 400
_MOST_DIRECTIONS = 24
_CAVEATS = ("misfit", "unidentified", "lna_unsuitable", "not_converged", "model_changed", "data_changed")


@dataclass(frozen=True, eq=False)
class Prediction:
    """`best` is at the estimates. Each number of `low` and `high` is one end of that number's own band."""

    best: Solution
    low: Solution
    high: Solution
    source: str  # of the bands: "posterior" or "intervals"
    time_unit: str | None
    findings: tuple[Finding, ...]

    def _banded(self, name: str, pick: Callable[[Solution], Any], joint: str) -> dict[str, Any]:
        return {name: pick(self.best), f"{name}{joint}low": pick(self.low), f"{name}{joint}high": pick(self.high)}

    def table(self) -> dict[str, np.ndarray]:
        columns = {"time": self.best.times}
        for name, observable in self.best.observables.items():
            columns |= self._banded(f"{name} mean", partial(_field, name, "mean"), " ") | {f"{name} sd": observable.sd}
        return columns | {f"share in {state}": share for state, share in self.best.occupancy.items()}

    def to_json(self) -> dict[str, Any]:
        observables: dict[str, dict[str, Any]] = {name: {} for name in self.best.observables}
        for name, observable in self.best.observables.items():
            for key in ("mean", "sd", "pmf")[: 2 if observable.pmf is None else 3]:
                banded = self._banded(key, partial(_field, name, key), "_")
                observables[name] |= {label: value.tolist() for label, value in banded.items()}
        return {
            "method": self.best.method,
            "times": self.best.times.tolist(),
            "observables": observables,
            **self._banded("occupancy", lambda one: {key: share.tolist() for key, share in one.occupancy.items()}, "_"),
            "truncation_error": self.best.truncation_error.tolist(),
            "bands": self.source,
            "findings": [vars(finding) for finding in self.findings],
        }


def _field(name: str, key: str, solution: Solution) -> np.ndarray:
    return getattr(solution.observables[name], key)


def predict(
    fit: Fit,
    times: np.ndarray,
    changes: Mapping[str, Level] | None = None,
    method: Method | None = None,
    progress: Progress = silent,
) -> Prediction:
    """`changes` are as for --set. A parameter that they set is taken as known; the others keep their uncertainty."""
    model, free = _changed(fit, dict(changes or {}))
    methods = {cells.method for cells in fit.data}
    method = method or (methods.pop() if len(methods) == 1 else None)

    def solved(x: np.ndarray) -> Solution:
        estimates = {name: value for name, value in zip(fit.parameters, x.tolist(), strict=True) if name in free}
        return solve(model, model.values(None, estimates), times, method)

    def attempt(x: np.ndarray) -> Solution | None:
        try:
            return solved(x)
        except GenelangError:
            return None

    x = np.array(list(fit.estimates.values()))
    best = solved(x)
    # A posterior knows nothing of differences between replicates.
    agree = all(finding.kind != "replicates_disagree" for finding in fit.findings)
    if fit.posterior and agree and all(_sound(fit.posterior.summary[name]) for name in fit.parameters):
        draws = np.array([fit.posterior.draws[name].ravel() for name in fit.parameters]).T
        source, points = "posterior", list(draws[np.linspace(0, len(draws) - 1, DRAWS).astype(int)])
    else:
        source, points = "intervals", [*fit.plausible, *_extremes(fit, x, best, attempt)] if len(x) else []
    others = [one for one in parallel_map(attempt, points, partial(progress, "Finding bands")) if one]
    findings = [one for one in fit.findings if one.kind in _CAVEATS]
    if len(others) < len(points):
        text = f"The model cannot be solved under these conditions at {len(points) - len(others)} of {len(points)} "
        findings.append(Finding("band_incomplete", text + "plausible sets of values, so the bands may be too narrow."))
    levels = (0.025, 0.975) if source == "posterior" else (0.0, 1.0)
    low, high = (_quantile([best, *others], level) for level in levels)
    return Prediction(best, low, high, source, model.time_unit, tuple(findings))


def _sound(summary: PosteriorSummary) -> bool:
    return math.isfinite(summary.median) and summary.ess >= LEAST_ESS and summary.rhat <= MOST_RHAT


def _changed(fit: Fit, changes: dict[str, Level]) -> tuple[CheckedModel, set[str]]:
    """The model under the changes, and the fitted names that they leave alone."""
    settings = fit.model.settings
    # A mutant's rate may be zero, which is outside the range in which it was fitted.
    held = {parameter.name for parameter in fit.model.parameters if parameter.name in changes} - {*settings.free}
    model = resettle(fit.model, replace(settings, values={**settings.values, **changes}, fix=(*settings.fix, *held)))
    values, free = model.values(), set()
    for parameter in model.parameters:
        name = level_name(parameter.name, values[parameter.per]) if parameter.per else parameter.name
        if parameter.fixed or name in changes or parameter.name in changes:
            continue
        if name not in fit.parameters:
            cause = f"the fit has no estimate of {name}, which these conditions need"
            raise InputError(Diagnostic(cause, parameter.span, f"give it a value: --set '{name}=...'"))
        free.add(name)
    return model, free


def _numbers(solution: Solution) -> np.ndarray:
    moments = [part for one in solution.observables.values() for part in (one.mean, one.sd)]
    return np.concatenate([*moments, *solution.occupancy.values()])


def _extremes(
    fit: Fit, x: np.ndarray, best: Solution, attempt: Callable[[np.ndarray], Solution | None]
) -> Iterator[np.ndarray]:
    """Points on the edge of the 95% region at which, to first order, some predicted number is greatest or least."""
    objective = Objective(fit.likelihood)
    scale = objective.scale
    if (top := objective(scale.search(x))) is None:
        return
    axes = np.linalg.cholesky(covariance(top.information, np.eye(len(x)))).T
    nudged = parallel_map(attempt, [scale.own(top.z + 0.1 * axis) for axis in axes])
    slopes = np.nan_to_num([_numbers(one or best) - _numbers(best) for one in nudged])
    lengths = np.linalg.norm(slopes, axis=0)
    directions = (slopes[:, lengths > 0] / lengths[lengths > 0]).T
    served = np.zeros(len(directions))  # the share of each number's band that the directions so far give
    for _ in range(_MOST_DIRECTIONS):
        if served.min(initial=1.0) > 0.99:
            return
        direction = directions[served.argmin()]
        served = np.maximum(served, np.abs(directions @ direction))
        for step in (direction @ axes, -direction @ axes):
            inside, outside, length = 0.0, math.inf, math.sqrt(2 * DROP)
            for _ in range(7):
                drop = top.value - objective.value(top.z + length * step)
                inside, outside = (length, outside) if drop < 1.01 * DROP else (inside, length)
                if abs(drop / DROP - 1) < 0.01:
                    break
                guess = length * min(3.0, math.sqrt(DROP / max(drop, 1e-9)))
                length = guess if inside < guess < outside else (inside + outside) / 2
            yield scale.own(top.z + inside * step)


def _quantile(solutions: list[Solution], level: float) -> Solution:
    def across(arrays: list[np.ndarray]) -> np.ndarray:
        """Tables of counts take the width of the first."""
        width = arrays[0].shape[-1]
        padded = [
            np.pad(one[..., :width], [(0, 0)] * (one.ndim - 1) + [(0, max(0, width - one.shape[-1]))]) for one in arrays
        ]
        return np.quantile(padded, level, axis=0)

    first = solutions[0]
    observables = {
        name: replace(
            observable,
            **{
                key: across([_field(name, key, one) for one in solutions])
                for key, value in vars(observable).items()
                if value is not None
            },
        )
        for name, observable in first.observables.items()
    }
    occupancy = {state: across([one.occupancy[state] for one in solutions]) for state in first.occupancy}
    return replace(first, observables=observables, occupancy=occupancy)
