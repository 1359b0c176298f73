"""Finds the parameters about which the data add little to the prior."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from genelang.likelihood.prior import Prior
from genelang.likelihood.space import ParameterSpace
from genelang.study.result import Estimate, Finding
from genelang.study.words import listed

OVERLAP = 0.6  # for Gaussians about one centre, a posterior that is at least 0.42 times as wide as its prior
COVERED = 0.6  # the share of the prior in the 95% interval of such a posterior
_BINS = 20


def prior_share(prior: Prior, entry: int, values: np.ndarray) -> np.ndarray:
    """The share of an entry's prior, within its range, that lies below each value."""
    density = prior.densities[entry]
    assert density is not None
    low, high = density.cumulative(np.array([prior.low[entry], prior.high[entry]]))
    return (density.cumulative(values) - low) / max(high - low, 1e-300)


def dominated_posterior(space: ParameterSpace, draws: Mapping[str, np.ndarray]) -> list[Finding]:
    """By the area that the two densities have in common."""
    prior, overlaps = Prior(space), {}
    for entry in np.flatnonzero(prior.declared).tolist():
        shares = prior_share(prior, entry, draws[space.names[entry]])
        seen = np.histogram(shares, _BINS, (0.0, 1.0))[0] / shares.size
        overlaps[space.names[entry]] = np.minimum(seen, 1 / _BINS).sum()
    return _finding(overlaps, OVERLAP, "The posterior is little more than the prior, sharing most of its area, for {}")


def dominated_intervals(space: ParameterSpace, estimates: Mapping[str, Estimate]) -> list[Finding]:
    """For a fit with no posterior, by the share of the prior that the interval still holds."""
    prior, covered = Prior(space), {}
    for entry in np.flatnonzero(prior.declared).tolist():
        found = estimates[space.names[entry]]
        low = prior.low[entry] if found.low is None else found.low
        high = prior.high[entry] if found.high is None else found.high
        covered[space.names[entry]] = np.ptp(prior_share(prior, entry, np.array([low, high])))
    return _finding(covered, COVERED, "The interval still holds most of the prior for {}")


def _finding(shares: Mapping[str, float], least: float, opening: str) -> list[Finding]:
    named = [f"{name} ({share:.0%})" for name, share in shares.items() if share >= least]
    if not named:
        return []
    text = (
        f"{opening.format(listed(named))}. Such a value is an assumption more than a measurement: report it as one, "
        "and fit again with another prior to see whether your conclusions rest on it."
    )
    return [Finding("prior_dominated", text)]
