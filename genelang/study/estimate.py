"""Estimates with their intervals, and what the search has to say of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from genelang.diagnostics import AccuracyError, Diagnostic
from genelang.inference.multistart import Optima, search
from genelang.inference.objective import ACCURACY, Objective
from genelang.inference.parallel import use_cores
from genelang.inference.profile import BETTER
from genelang.likelihood.total import Likelihood
from genelang.study.derived import Derived
from genelang.study.intervals import Intervals, values_at
from genelang.study.result import Estimate, Finding, Profile, Progress, ReplicateFit, Search, silent
from genelang.study.unidentified import unidentified


@dataclass(frozen=True, eq=False)
class QuickFit:
    x: np.ndarray
    log_likelihood: float
    parameters: dict[str, Estimate]
    derived: dict[str, Estimate]
    findings: list[Finding]
    held: frozenset[str]  # the quantities with an end that some parameter's range sets, and not the data


@dataclass(frozen=True, eq=False)
class Estimation(QuickFit):
    error_bound: float
    search: Search
    plausible: np.ndarray
    profiles: dict[str, Profile]
    replicates: dict[str, ReplicateFit]


def quick_fit(
    likelihood: Likelihood,
    start: np.ndarray | None = None,
    derived: Derived | None = None,
    intervals: bool = True,
    starts: int = 1,
    seed: int = 0,
) -> QuickFit:
    """For many small fits: on one core, from a start that is near. Without `intervals` every end is None."""
    derived = derived or Derived(likelihood)
    objective = Objective(likelihood, shared=True)
    held: frozenset[str] = frozenset()
    with use_cores(1):
        optima = search(objective, seed, starts, origin=start)
        if intervals:
            found = Intervals(objective, optima, derived)
            optima, estimates, findings = found.optima, found.estimates, unidentified(found)
            held = _held(found)
    x = objective.scale.own(optima.best.point.z)
    if not intervals:
        estimates, findings = {name: Estimate(value, None, None) for name, value in values_at(x, derived).items()}, []
    if not optima.best.ended:
        findings.append(_STILL_RISING)
    log_likelihood = optima.best.point.value - (objective.prior(x) if objective.prior else 0.0)
    return QuickFit(x, log_likelihood, *_split(estimates, derived), findings, held)


def estimate(
    likelihood: Likelihood, seed: int = 0, starts: int | None = None, profile: bool = False, progress: Progress = silent
) -> Estimation:
    """The whole search, the intervals, and their widening where replicates disagree."""
    from genelang.study.replicates import compare_replicates

    derived, objective = Derived(likelihood), Objective(likelihood)
    if not likelihood.names:
        x = likelihood.initial
        fixed = {name: Estimate(value, value, value) for name, value in values_at(x, derived).items()}
        value, bound = verified(likelihood, x)
        return Estimation(x, value, {}, fixed, [], frozenset(), bound, Search(0, 0, ()), np.zeros((0, 0)), {}, {})
    with use_cores(objective.useful_cores()):
        optima = search(objective, seed, starts, partial(progress, "Searching"))
        intervals = Intervals(objective, optima, derived, partial(progress, "Finding intervals"))
        value, bound = verified(likelihood, intervals.x)
        findings = unidentified(intervals)
        replicates = compare_replicates(intervals, derived, partial(progress, "Comparing replicates"))
        curves = intervals.curves(partial(progress, "Drawing profiles")) if profile else {}
    optima = intervals.optima
    findings += replicates.findings + not_converged(optima)
    if any(witness.point.value > optima.best.point.value + 5 * BETTER for witness in intervals.region.witnesses):
        findings.append(_STILL_RISING)
    return Estimation(
        intervals.x,
        value,
        *_split(replicates.estimates, derived),
        list(dict.fromkeys(findings)),
        _held(intervals),
        bound,
        Search(optima.starts, optima.reached, tuple(one.point.value for one in optima.climbs)),
        np.vstack([intervals.plausible(), *replicates.edge]),
        curves,
        replicates.fits,
    )


def verified(likelihood: Likelihood, x: np.ndarray) -> tuple[float, float]:
    """The log-likelihood and its error, measured against a tighter solve."""
    checked = likelihood.copy().verify(x)
    if not checked.error_bound <= ACCURACY:
        cause = f"at the best fit, the log-likelihood is known only to within {checked.error_bound:.2g}"
        raise AccuracyError(Diagnostic(cause, mend="keep the rates from extremes, as in: param k = 1 in [1e-3, 1e3]"))
    return checked.log_likelihood, checked.error_bound


def not_converged(optima: Optima) -> list[Finding]:
    if not optima.best.ended:
        return [_STILL_RISING]
    if optima.reached > 1:
        return []
    text = f"The best optimum was reached by only one of {optima.starts} starts" if optima.starts > 1 else ""
    text = (
        f"{text or 'The search had one start only'}, so a better fit may exist. "
        f"Run again with --starts {max(20, 4 * optima.starts)} or another --seed, and see whether it holds."
    )
    return [Finding("not_converged", text)]


_STILL_RISING = Finding(
    "not_converged",
    "The likelihood was still rising when the search stopped, so the estimates and intervals are provisional. "
    "Run again from these estimates, or give a range to any parameter that has run off to an extreme.",
)


def _held(intervals: Intervals) -> frozenset[str]:
    return frozenset(name for name in intervals.quantities if intervals.holders(name))


def _split(estimates: dict[str, Estimate], derived: Derived) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
    return {name: estimates[name] for name in derived.space.names}, {name: estimates[name] for name in derived.names}
