"""Traces of cells that differ, and the distributions of a population, against closed forms."""

import numpy as np
import pytest
from scipy import special, stats

from genelang.likelihood.mixture.population import solve
from genelang.model.load import parse_model

BIRTHS = "species P\nparam k = 200\n{}\n0 -> P @ {}\nP -> 0 @ 0.5\nstart steady\n"
LIGHT = "observe light ~ normal(mean = P, sd = 5)"
TIMES = np.arange(12.0)


def log_density(light, rates):
    """[trace, rate]. A birth-death process has the covariance mean · exp(−decay · lag)."""
    sizes, axes = np.linalg.eigh(np.exp(-0.5 * np.abs(TIMES - TIMES[:, None])))
    mean = 2 * np.asarray(rates)[..., None]
    return stats.norm.logpdf((light @ axes)[:, None], mean * axes.sum(axis=0), np.sqrt(mean * sizes + 25)).sum(axis=-1)


def traces(rates):
    random, lags = np.random.default_rng(0), np.exp(-0.5 * np.abs(TIMES - TIMES[:, None]))
    light = np.array([random.multivariate_normal(2 * k + 0 * TIMES, 2 * k * lags + 25 * np.eye(12)) for k in rates])
    return light, {
        "trace": np.arange(len(rates)).repeat(12),
        "time": np.tile(TIMES, len(rates)),
        "light": light.ravel(),
    }


def assert_matches(likelihood, total):
    x = likelihood.initial
    found = likelihood.evaluate(x, True)
    assert abs(found.log_likelihood - total(*x)) <= found.error_bound + 1e-4 < 0.05
    slopes = [(total(*(x + shift)) - total(*(x - shift))) / 2e-5 for shift in 1e-5 * np.eye(len(x))]
    np.testing.assert_allclose(found.gradient * x, slopes * x, rtol=2e-3, atol=0.02)


def test_each_trace_has_its_own_rate(chosen):
    (light, columns), area = traces([60, 150, 220, 900, 4000]), np.array([0.5, 1, 1, 2, 2])
    declared = "covariate area = 1\nparam s = 0.5\nnoise own ~ lognormal(median = k * area, sigma = s)"
    likelihood = chosen.likelihood(BIRTHS.format(declared, "own") + LIGHT, area=area.repeat(12), **columns)
    scores = np.linspace(-8, 8, 16001)

    def joint(k, s):
        rates = k * area[:, None] * np.exp(s * scores)
        return rates, log_density(light, rates) + stats.norm.logpdf(scores) + np.log(scores[1] - scores[0])

    assert_matches(likelihood, lambda k, s: special.logsumexp(joint(k, s)[1], axis=1).sum())
    (term,), (rates, logs) = likelihood.terms, joint(200, 0.5)
    mean = (special.softmax(logs, axis=1) * rates).sum(axis=1)
    np.testing.assert_allclose(term.posteriors(likelihood.initial)["own"].mean[::12], mean, rtol=1e-4)
    assert 0.7 < term.predictions(likelihood.initial)["light"].innovation.std() < 1.3


def test_kinds_of_trace_with_their_own_copies(chosen):
    light, columns = traces([200, 200, 400, 290])
    declared = (
        "param p = 0.3 in [0, 1]\nnoise twice ~ binomial(n = 1, p = p)\ngene G copies 1 + twice: OFF, ON\nOFF -> ON @ 1"
    )
    likelihood = chosen.likelihood(BIRTHS.format(declared, "k * ON") + LIGHT, **columns)
    assert_matches(likelihood, lambda k, p: special.logsumexp(log_density(light, [k, 2 * k]), 1, [1 - p, p]).sum())


def test_a_threshold_on_a_noise_in_traces(chosen):
    light, columns = traces([200, 210, 150, 160, 175])
    declared = "param c = 0.3 in [-5, 5]\nnoise z ~ normal(mean = 0, sd = 1)"
    likelihood = chosen.likelihood(BIRTHS.format(declared, "if z > c then k else 150") + LIGHT, **columns)
    weights = lambda c: [special.ndtr(-c), special.ndtr(c)]  # noqa: E731
    assert_matches(likelihood, lambda k, c: special.logsumexp(log_density(light, [k, 150]), 1, weights(c)).sum())


def test_each_trace_is_bleached_at_its_own_time(chosen):
    def moments(k, onset):
        """[onset, …] of the light. The molecules that come after the bleach know nothing of those before it."""
        since = TIMES - np.asarray(onset)[:, None]
        mean = 2 * k * np.where(since < 0, 1.0, -np.expm1(-0.5 * since.clip(0)))
        earlier = np.minimum.outer(np.arange(12), np.arange(12))
        lags = np.exp(-0.5 * np.abs(TIMES - TIMES[:, None])) * ((since < 0)[:, None] == (since < 0)[:, :, None])
        return mean, mean[:, earlier] * lags + 25 * np.eye(12)

    random, onsets = np.random.default_rng(1), [2.3, 4.98, 6.01, 9.5, 14.0]
    light = np.array([random.multivariate_normal(*own) for own in zip(*moments(20, onsets), strict=True)])
    declared = "param m = 6\nparam s = 0.4\nnoise onset ~ lognormal(median = m, sigma = s)\nat onset: P = 0"
    text = BIRTHS.replace("200", "20").format(declared, "k") + LIGHT
    likelihood = chosen.likelihood(text, **traces([20] * 5)[1] | {"light": light.ravel()})
    nodes, weights = np.polynomial.legendre.leggauss(24)
    times, weights = np.append((np.arange(11)[:, None] + (nodes + 1) / 2), 12), np.tile(weights / 2, 11)

    def joint(k, m, s):
        mean, covariance = moments(k, times)
        gaps, law = light[:, None] - mean, stats.lognorm(s, scale=m)
        squares = np.einsum("cqi,qij,cqj->cq", gaps, np.linalg.inv(covariance), gaps)
        prior = np.append(weights * law.pdf(times[:-1]), law.sf(11))
        return np.log(prior) - (squares + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2

    assert_matches(likelihood, lambda *x: special.logsumexp(joint(*x), axis=1).sum())
    times[-1] = stats.lognorm(0.4, scale=6).expect(lb=11, conditional=True)
    (term,), mean = likelihood.terms, special.softmax(joint(20, 6, 0.4), axis=1) @ times
    np.testing.assert_allclose(term.posteriors(likelihood.initial)["onset"].mean[::12], mean, rtol=1e-3)
    assert 0.6 < term.predictions(likelihood.initial)["light"].innovation.std() < 1.4


def solved(text, times, method=None):
    model = parse_model(text)
    return solve(model, model.values(), times, method)


@pytest.mark.parametrize("method", ["fsp", "pgf", "lna"])
def test_a_population_with_gamma_rates_is_negative_binomial(chosen, method):
    found = solved(BIRTHS.format("noise z ~ gamma(mean = 0.05, var = 0.001)", "k * z"), [0], method).observables["P"]
    law = stats.nbinom(2.5, 2.5 / 22.5)
    np.testing.assert_allclose([found.mean[0], found.sd[0]], [law.mean(), law.std()], rtol=1e-5)
    assert method == "lna" or chosen.distance(found.pmf[0], law.pmf(np.arange(1000))) < 1e-5


def test_a_population_that_responds_at_random_times():
    text = "species R\nnoise onset ~ uniform(low = 1, high = 3)\n0 -> R @ 4 when t > onset"
    found = solved(text, [0.5, 2, 5]).observables["R"]
    np.testing.assert_allclose(found.mean, [0, 1, 12], atol=1e-4)
    assert found.pmf[1, 0] == pytest.approx(0.5 - np.expm1(-4) / 8, abs=1e-5)


def test_recorded_cells_are_those_with_higher_rates(exact):
    text = BIRTHS.format("noise z ~ gamma(mean = 0.005, var = 0.0000125)", "k * z") + "observe n = P given n > 2"
    law, counts = stats.nbinom(2, 0.5), np.arange(200)
    found = solved(text, [0], exact.method).observables["n"]
    assert exact.distance(found.pmf[0], law.pmf(counts) * (counts > 2) / law.sf(2)) < 1e-5
