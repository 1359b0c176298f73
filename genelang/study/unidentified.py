"""Which parameters the data leave open, and which combinations of them they do fix."""

from __future__ import annotations

import math
from functools import cache, partial
from itertools import combinations, product

import numpy as np

from genelang.inference.quantity import Quantity, function, monomial
from genelang.likelihood.space import ParameterSpace
from genelang.study.intervals import Intervals, as_estimate
from genelang.study.result import Estimate, Finding
from genelang.study.words import listed

_MOST_CANDIDATES = 20_000
_NARROW = math.log(100)  # a combination that varies less than this over the whole region is worth a profile


def unidentified(intervals: Intervals) -> list[Finding]:
    names = intervals.region.objective.likelihood.space.names
    limits = {name: text for name in names if (text := _limits(intervals, name)) is not None}
    if not limits:
        return []
    clauses = [f"{name} is {text}" for name, text in limits.items() if text]
    if unbounded := [name for name, text in limits.items() if not text]:
        clauses.append(f"they set no limit on {listed(unbounded) if clauses else 'either side'}")
    sentences = [f"The data do not determine {listed(list(limits))}: {'; '.join(clauses)}."]
    if fixed := _fixed_combinations(intervals, [names.index(name) for name in limits]):
        said = "; ".join(f"{text} is determined: {found}" for text, found in fixed.items())
        sentences.append(f"Of these, only {said}.")
    sentences.append("Report what is determined and the limits, and not the estimates of these parameters.")
    sentences.append("To learn more, fix a value that is known from elsewhere, or measure other times or conditions.")
    return [Finding("unidentified", " ".join(sentences))]


def _limits(intervals: Intervals, name: str) -> str | None:
    """In words. Empty if the parameter has no limit, and None if the data set both."""
    found, holders = intervals.estimates[name], intervals.holders(name)
    if found.open_ends == 2:
        return ""
    remarks = [f"with no {side} limit" for side, end in (("lower", found.low), ("upper", found.high)) if end is None]
    if holders:
        remarks.append(f"given the range{'s' * (len(holders) > 1)} declared for {listed(holders)}")
    return ", ".join([found.interval, *remarks]) if remarks else None


def _fixed_combinations(intervals: Intervals, loose: list[int]) -> dict[str, Estimate]:
    """Candidates are screened on the points that the profiles have visited, and the survivors are profiled."""
    region, scale = intervals.region, intervals.region.objective.scale
    names, top = region.objective.likelihood.space.names, region.top.point.z
    visited = np.array([witness.point.z for witness in region.witnesses])
    logged = [entry for entry in loose if scale.logged[entry]]
    making = _synthesis_rates(region.objective.likelihood.space)
    candidates: dict[str, Quantity] = {}
    chosen = np.zeros((0, len(names)))
    for table in _exponents(len(logged)):
        ranges = np.ptp(table @ visited[:, logged].T, axis=1) / np.abs(table).max(axis=1)
        for row in np.argsort(ranges)[: (ranges < _NARROW).sum()]:
            powers = np.zeros(len(names))
            powers[logged] = table[row]
            if np.linalg.matrix_rank(np.vstack([chosen, powers])) > len(chosen) < len(logged) - 1:
                powers *= -1 if powers @ making < 0 else 1  # kr / k21, and not k21 / kr
                chosen = np.vstack([chosen, powers])
                candidates[_product_text(names, powers)] = monomial(powers)
    alone = [entry for entry in loose if not chosen[:, entry].any()]
    x = scale.own(visited)
    for first, second in combinations(alone, 2):
        total = x[:, first] + x[:, second]
        if total.min() > 0 and np.ptp(np.log(total)) < _NARROW / 2:
            candidates[f"{names[first]} + {names[second]}"] = function(scale, partial(_sum, [first, second]), top)
    ends = region.intervals(list(candidates.values()), insist=True)
    return {
        text: as_estimate(quantity.own(quantity.level(top)[0]), quantity, pair)
        for (text, quantity), pair in zip(candidates.items(), ends, strict=True)
        if None not in pair and not (region.held[quantity, -1] or region.held[quantity, 1])
    }


def _sum(entries: list[int], x: np.ndarray) -> np.ndarray:
    return x[..., entries].sum(axis=-1)


def _synthesis_rates(space: ParameterSpace) -> np.ndarray:
    """Marks the entries read by a reaction that uses nothing up."""
    rates = [reaction.rate for reaction in space.model.reactions if min(reaction.change.values(), default=0) >= 0]
    read = space.model.reads(*rates)
    return np.array([parameter.name in read for parameter in space.parameters], float)


@cache
def _exponents(count: int) -> list[np.ndarray]:
    """Tables [candidate, parameter] of powers, simplest first. The last power of each is positive."""
    tables = []
    for terms, powers in ((2, (1, -1)), (3, (1, -1)), (2, (1, -1, 2, -2)), (4, (1, -1)), (3, (1, -1, 2, -2))):
        if terms <= count and math.comb(count, terms) * len(powers) ** terms <= 2 * _MOST_CANDIDATES:
            patterns = [row for row in product(powers, repeat=terms) if row[-1] > 0 and math.gcd(*row) == 1]
            tables.append(np.vstack([patterns @ np.eye(count)[list(at)] for at in combinations(range(count), terms)]))
    return tables


def _product_text(names: tuple[str, ...], powers: np.ndarray) -> str:
    def side(sign: int) -> list[str]:
        pairs = zip(names, sign * powers, strict=True)
        return [name if power == 1 else f"{name}^{power:g}" for name, power in pairs if power > 0]

    above, below = " * ".join(side(1)), side(-1)
    return f"{above} / ({' * '.join(below)})" if below[1:] else " / ".join([above, *below])
