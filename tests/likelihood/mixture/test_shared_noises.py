"""Two bursty genes that read several noises and covariates in every pattern, against sums of negative binomials."""

import numpy as np
import pytest
from scipy import special

SPREADS = {"u": 0.3, "v": 0.2, "w": 0.15}
SCORES = np.linspace(-6.5, 6.5, 27)
TWO_GENES = """
species A, B
covariate area = 1
covariate dose = 1
param f = 3
param b = 4
param power = 0.8
{noises}
0 -> geometric(mean = b * {1}) A @ f * {0}
0 -> geometric(mean = 2 * {3}) B @ f * {2}
A -> 0 @ 1
B -> 0 @ 1
start steady
"""


def log_nbinom(n, f, b):
    ways = special.gammaln(n + f) - special.gammaln(f) - special.gammaln(n + 1)
    return ways + n * np.log(b) - (n + f) * np.log1p(b)


def factor(names, values):
    return np.prod(np.broadcast_arrays(1.0, *(values[name] for name in names)), axis=0)


def check(likelihood_of, pattern, seed=0, cells=60):
    """`pattern` has what the rate and the burst of A read, and then those of B: `a` is the area, and `d` the dose."""
    random, noises = np.random.default_rng(seed), sorted(SPREADS.keys() & set("".join(pattern)))
    area, dose = random.lognormal(0, 0.25, cells), random.choice([0.6, 0.8, 1.0, 1.3, 1.5], cells)
    drawn = {name: random.lognormal(0, SPREADS[name], cells) for name in noises} | {"a": area**0.8, "d": dose}
    rate_a, size_a, rate_b, size_b = (factor(names, drawn) * np.ones(cells) for names in pattern)
    one = random.negative_binomial(3 * rate_a, 1 / (1 + 4 * size_a)).astype(float)
    other = random.negative_binomial(3 * rate_b, 1 / (1 + 2 * size_b)).astype(float)
    one[0] = other[1] = np.nan

    def by_row(f, b, power, **spreads):
        grids = np.meshgrid(*[SCORES] * len(noises), indexing="ij")
        values = {name: np.exp(spreads[f"s{name}"] * own.ravel()) for name, own in zip(noises, grids, strict=True)}
        values |= {"a": area[:, None] ** power, "d": dose[:, None]}
        rate_a, size_a, rate_b, size_b = (factor(names, values) for names in pattern)
        logs = np.nan_to_num(log_nbinom(one[:, None], f * rate_a, b * size_a))
        logs = logs + np.nan_to_num(log_nbinom(other[:, None], f * rate_b, 2 * size_b))
        prior = -sum(own.ravel() ** 2 for own in grids) / 2
        return special.logsumexp(logs + prior - special.logsumexp(prior), axis=1)

    words = {"a": "area^power", "d": "dose"}
    declared = "\n".join(f"param s{z} = {SPREADS[z]}\nnoise {z} ~ lognormal(median = 1, sigma = s{z})" for z in noises)
    products = [" * ".join(words.get(name, name) for name in names) or "1" for names in pattern]
    likelihood = likelihood_of(TWO_GENES.format(*products, noises=declared), A=one, B=other, area=area, dose=dose)
    start = {"power": 0.8} | dict(zip(likelihood.names, likelihood.initial, strict=True))
    found, expected = likelihood.evaluate(likelihood.initial, True), by_row(**start)
    assert abs(found.log_likelihood - expected.sum()) <= found.error_bound + 1e-4 < 0.05
    np.testing.assert_allclose(
        likelihood.terms[0].contributions(likelihood.initial).log_probability, expected, atol=5e-3
    )
    for name, slope in zip(likelihood.names, found.gradient, strict=True):
        up, down = (by_row(**start | {name: start[name] + step}).sum() for step in (1e-5, -1e-5))
        assert slope == pytest.approx((up - down) / 2e-5, rel=2e-3, abs=0.05)
    return likelihood


@pytest.mark.parametrize(
    "pattern",
    [
        ("", "au", "", "auv"),  # a noise that one part alone reads, on its only axis
        ("w", "au", "", "v"),  # and one in its classes
        ("au", "au", "u", ""),  # two axes at the same points
        ("aw", "auv", "", "d"),  # two axes at different points
        ("uv", "", "a", "uv"),  # a part that reads no covariate
    ],
)
def test_patterns(chosen, pattern):
    check(chosen.likelihood, pattern)


def test_conditions_that_only_move_a_cell_value_are_solved_together_and_checked_apart(chosen):
    likelihood = check(chosen.likelihood, ("dw", "au", "dw", "auv"))
    (term,) = likelihood.terms
    assert len(term.groups) == 1
    assert sorted({own.condition["dose"] for own in term.marginals(likelihood.initial)}) == [0.6, 0.8, 1.0, 1.3, 1.5]
