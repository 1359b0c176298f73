"""Fixed cells that differ, against closed forms and SciPy's quadrature."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from genelang.backends.base import Accuracy
from genelang.diagnostics import InputError
from genelang.likelihood.mixture.nodes import Nodes

POISSON = "species R\nparam k = 20\n{}\n0 -> R @ {}\nR -> 0 @ 1\nstart steady\n"
BURSTS = "species R\nparam f = 2\nparam b = 6\n{}\n0 -> geometric(mean = {}) R @ {}\nR -> 0 @ 1\nstart steady\n"
LOGNORMAL = "param s = 0.4\nnoise z ~ lognormal(median = 1, sigma = s)"
FOUR = "\n".join(f"noise z{i} ~ normal(mean = 0, sd = 0.1)" for i in range(4))
SCORES = np.linspace(-9, 9, 3601)
PRIOR = stats.norm.pdf(SCORES) * (SCORES[1] - SCORES[0])


def assert_matches(likelihood, by_row, x=None):
    """The value within its stated error, each row, and the gradient."""
    x = likelihood.initial if x is None else np.array(x, float)
    found, expected = likelihood.evaluate(x, True), by_row(*x)
    assert abs(found.log_likelihood - expected.sum()) <= found.error_bound + 1e-4 < 0.05
    np.testing.assert_allclose(likelihood.terms[0].contributions(x).log_probability, expected, atol=0.02)
    slopes = [(by_row(*(x + shift)) - by_row(*(x - shift))).sum() / 2e-5 for shift in 1e-5 * np.eye(len(x))]
    np.testing.assert_allclose(found.gradient * x, slopes * x, rtol=2e-3, atol=0.15)


def nbinom(counts, f, b):
    return stats.nbinom.pmf(counts, f, 1 / (1 + b))


@pytest.mark.parametrize(("k", "v"), [(20, 0.3), (600, 0.5), (3, 4.0), (50, 1e-4)])
def test_a_gamma_noise_on_a_poisson_count_is_negative_binomial(exact, k, v):
    counts = np.random.default_rng(0).negative_binomial(1 / v, 1 / (1 + k * v), 60)
    text = POISSON.format("param v = 0.3\nnoise z ~ gamma(mean = 1, var = v)", "k * z")
    assert_matches(exact.likelihood(text, R=counts), lambda k, v: np.log(nbinom(counts, 1 / v, k * v)), [k, v])


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ("uniform(low = s, high = 2)", lambda s: stats.uniform(s, 2 - s)),
        ("beta(a = 5 * s, b = 0.8)", lambda s: stats.beta(5 * s, 0.8)),
        ("normal(mean = 3, sd = s)", lambda s: stats.norm(3, s)),
        ("gamma(shape = 3, rate = 5 * s)", lambda s: stats.gamma(3, scale=0.2 / s)),
    ],
)
def test_each_family(chosen, noise, law):
    random, inner = np.random.default_rng(1), np.abs(SCORES) < 7
    counts = random.poisson(20 * law(0.4).rvs(100, random))
    likelihood = chosen.likelihood(POISSON.format(f"param s = 0.4\nnoise z ~ {noise}", "k * z"), R=counts)
    values = lambda s: law(s).ppf(special.ndtr(SCORES[inner]))  # noqa: E731
    assert_matches(likelihood, lambda k, s: np.log(stats.poisson.pmf(counts[:, None], k * values(s)) @ PRIOR[inner]))


def test_an_outlier_far_beyond_the_first_lattice(exact):
    counts = np.array([0, 14, 20, 31, 700])
    likelihood = exact.likelihood(POISSON.format(LOGNORMAL, "k * z"), R=counts)
    scores = np.linspace(-12, 12, 9601)

    def by_row(k, s):
        logs = stats.poisson.logpmf(counts[:, None], k * np.exp(s * scores)) + stats.norm.logpdf(scores)
        return special.logsumexp(logs, axis=1) + np.log(scores[1] - scores[0])

    assert_matches(likelihood, by_row)


def test_no_spread_is_the_model_without_the_noise(chosen):
    counts = np.random.default_rng(2).poisson(20, 50)
    text = POISSON.format(LOGNORMAL.replace("0.4", "0.4 in [0, 2]"), "k * z")
    value, gradient = chosen.likelihood(text, R=counts).with_gradient([20, 0])
    assert value == pytest.approx(stats.poisson.logpmf(counts, 20).sum(), abs=0.01)
    np.testing.assert_allclose(gradient, [(counts / 20 - 1).sum(), 0], atol=1e-3)


@pytest.fixture
def solves(monkeypatch):
    keys, solve = [], Nodes._solve_at
    monkeypatch.setattr(Nodes, "_solve_at", lambda self, key, demand: keys.append(key) or solve(self, key, demand))
    return keys


@pytest.mark.parametrize(
    ("rate", "law"),
    [
        ("k * a^1.3", lambda k, a: k * a**1.3),
        ("k * max(0, a - 1)", lambda k, a: k * np.maximum(0, a - 1)),
        ("if a >= 1 then k * a else 3", lambda k, a: np.where(a >= 1, k * a, 3)),
    ],
)
def test_a_covariate_of_every_cell_takes_few_solves(chosen, solves, rate, law):
    random = np.random.default_rng(3)
    a = np.append(random.lognormal(0, 0.5, 3000), [1.0] * 5)
    counts = random.poisson(law(20, a))
    likelihood = chosen.likelihood(POISSON.format("covariate a = 1", rate), R=counts, a=a)
    likelihood.evaluate(likelihood.initial, plan=likelihood.default_plan)
    assert len(set(solves)) < 100
    assert_matches(likelihood, lambda k: stats.poisson.logpmf(counts, law(k, a)))


def test_a_covariate_with_a_kink_in_two_rates(chosen, solves):
    random = np.random.default_rng(4)
    a = random.uniform(0.2, 3, 1500)
    rates = lambda f, b: (f * np.minimum(a, 1.3), b * (1 + np.abs(a - 2)))  # noqa: E731
    counts = random.negative_binomial(rates(2, 6)[0], 1 / (1 + rates(2, 6)[1]))
    text = BURSTS.format("covariate a = 1", "b * (1 + abs(a - 2))", "f * min(a, 1.3)")
    likelihood = chosen.likelihood(text, R=counts, a=a)
    likelihood.evaluate(likelihood.initial, plan=likelihood.default_plan)
    assert len(set(solves)) < 200
    assert_matches(likelihood, lambda f, b: np.log(nbinom(counts, *rates(f, b))))


def test_two_covariates(chosen):
    random = np.random.default_rng(5)
    a, c = random.lognormal(0, 0.3, (2, 800))
    counts = random.negative_binomial(2 * c, 1 / (1 + 6 * a))
    likelihood = chosen.likelihood(
        BURSTS.format("covariate a = 1\ncovariate c = 1", "b * a", "f * c"), R=counts, a=a, c=c
    )
    assert_matches(likelihood, lambda f, b: np.log(nbinom(counts, f * c, b * a)))


def test_a_time_of_onset_that_is_a_covariate(chosen):
    random = np.random.default_rng(6)
    onset = random.uniform(0, 6, 300)
    mean = lambda k: k * -np.expm1(-np.maximum(5 - onset, 0))  # noqa: E731
    counts = random.poisson(mean(20))
    text = "species R\nparam k = 20\ncovariate onset = 1\n0 -> R @ k when t > onset\nR -> 0 @ 1"
    likelihood = chosen.likelihood(text, R=counts, onset=onset, time=5.0)
    assert_matches(likelihood, lambda k: stats.poisson.logpmf(counts, mean(k)))


@pytest.mark.parametrize("s", [0.4, 0.01])
def test_a_noise_whose_median_is_a_covariate_and_a_level(exact, s):
    random = np.random.default_rng(7)
    a, strain = random.lognormal(0, 0.4, 120), np.array(["ko", "wt"] * 60)
    counts = random.negative_binomial(2, 1 / (1 + 6 * a * random.lognormal(0, s, 120)))
    declared = 'covariate a = 1\ncovariate strain = "wt"\nparam s = 0.4 per strain\n'
    declared += "noise z ~ lognormal(median = b * a, sigma = s)"
    likelihood = exact.likelihood(BURSTS.format(declared, "z", "f"), R=counts, a=a, strain=strain)

    def by_row(f, b, ko, wt):
        sizes = b * a[:, None] * np.exp(np.where(strain == "ko", ko, wt)[:, None] * SCORES[::10])
        return np.log(nbinom(counts[:, None], f, sizes) @ PRIOR[::10] * 10)

    assert_matches(likelihood, by_row, [2, 6, s, 1.5 * s])


def test_a_threshold_on_a_noise_has_its_derivative(chosen):
    counts = np.random.default_rng(8).poisson([4] * 30 + [25] * 50)
    text = POISSON.format(f"{LOGNORMAL}\nparam c = 0.9", "if z > c then k * z else 4")

    def by_row(k, s, c):
        edge = np.log(c) / s
        above = integrate.quad_vec(lambda u: stats.poisson.pmf(counts, k * np.exp(s * u)) * stats.norm.pdf(u), edge, 9)
        return np.log(special.ndtr(edge) * stats.poisson.pmf(counts, 4) + above[0])

    assert_matches(chosen.likelihood(text, R=counts), by_row)


@pytest.mark.parametrize("kinds", [False, True])
def test_each_cell_has_its_own_threshold_for_feedback(chosen, kinds):
    """A binomial noise may decide such a step too."""
    counts, n = np.array([2, 4, 5, 6, 7, 9, 12, 15]), np.arange(120)
    noise = "param s = 0.3 in [0, 1]\nnoise z ~ " + (
        "binomial(n = 2, p = s)" if kinds else "lognormal(median = 1, sigma = s)"
    )
    likelihood = chosen.likelihood(POISSON.format(f"const c = 6.5\n{noise}", "if R > c * z then 2 else k"), R=counts)

    def by_row(k, s):
        # The rate is k up to the count m, and a chain of births and deaths is in detailed balance.
        ratios = np.where(n[:-1] > n[:, None], 2, k) / n[1:]
        laws = special.softmax(np.pad(np.log(ratios).cumsum(axis=1), ((0, 0), (1, 0))), axis=1)
        below = stats.binom.cdf((n + 0.99) / 6.5, 2, s) if kinds else special.ndtr(np.log((n + 1) / 6.5) / s)
        return np.log(np.diff(below, prepend=0) @ laws[:, counts])

    assert_matches(likelihood, by_row)


def test_an_intervention_at_a_random_time(chosen):
    counts, times = np.array([0, 3, 9, 14, 22, 18, 5, 25]), np.array([1.0, 2.0] * 4)
    text = POISSON.format(LOGNORMAL, "k") + "at z: R = 0"

    def by_row(k, s):
        def after(u, n, t):
            return stats.poisson.pmf(n, -k * np.expm1(np.exp(s * u) - t)) * stats.norm.pdf(u)

        before = stats.poisson.pmf(counts, k) * special.ndtr(-np.log(times) / s)
        return np.log(
            before
            + [
                integrate.quad(after, -9, np.log(t) / s, (n, t), epsabs=1e-14)[0]
                for n, t in zip(counts, times, strict=True)
            ]
        )

    assert_matches(chosen.likelihood(text, R=counts, time=times), by_row)


def test_the_order_of_a_random_and_a_fixed_intervention(chosen):
    counts, text = (
        np.array([9, 14, 22, 30, 35]),
        POISSON.format(LOGNORMAL, "k") + "at z: R = 0\nat 1.2: R ~ poisson(mean = 50)",
    )

    def by_row(k, s):
        def later(u, n):
            return stats.poisson.pmf(n, -k * np.expm1(np.exp(s * u) - 2)) * stats.norm.pdf(u)

        low, high = np.log([1.2, 2]) / s
        unseen = stats.poisson.pmf(counts, k + (50 - k) * np.exp(-0.8)) * (special.ndtr(low) + special.ndtr(-high))
        return np.log(unseen + [integrate.quad(later, low, high, (n,), epsabs=1e-14)[0] for n in counts])

    assert_matches(chosen.likelihood(text, R=counts, time=np.full(5, 2.0)), by_row)


def test_two_genes_share_a_noise_and_only_some_cells_are_recorded(exact):
    first, second = np.array([3, 9, 30, 12, 5]), np.array([0, 7, np.nan, 4, 2])
    text = POISSON.format(LOGNORMAL, "0.25 * k * z") + "species Q\n0 -> Q @ 3 * z\nQ -> 0 @ 1\n"
    likelihood = exact.likelihood(text + "observe r = R given r > 2\nobserve q = Q", r=first, q=second)

    def by_row(k, s):
        z = np.exp(s * SCORES)
        both = stats.poisson.pmf(first[:, None], k * z / 4) * np.nan_to_num(
            stats.poisson.pmf(second[:, None], 3 * z), nan=1
        )
        return np.log(both @ PRIOR / (stats.poisson.sf(2, k * z / 4) @ PRIOR))

    assert_matches(likelihood, by_row)
    (term,), z = likelihood.terms, np.exp(0.4 * SCORES)
    recorded = stats.poisson.sf(2, 5 * z) * PRIOR
    (marginal,) = (own for own in term.marginals(likelihood.initial) if own.observation == "q")
    expected = stats.poisson.pmf(marginal.support[:, None], 3 * z) @ recorded / recorded.sum()
    assert exact.distance(marginal.probability, expected) < 2e-3


def test_copies_and_capture_that_differ(exact):
    counts = np.array([0, 4, 9, 17, 30])
    text = """species R\nparam k = 20\nparam p = 0.3 in [0, 1]\nnoise extra ~ binomial(n = 2, p = p)
noise c ~ beta(a = 4, b = 3)\ngene G copies 1 + extra: OFF, ON\nOFF -> ON @ 1
ON -> ON + R @ k\nR -> 0 @ 1\nstart steady
observe seen ~ binomial(n = R, p = c)"""
    capture, weights = special.roots_sh_jacobi(60, 6, 4)

    def by_row(k, p):
        each = [stats.poisson.pmf(counts[:, None], n * k * capture) @ weights / weights.sum() for n in (1, 2, 3)]
        return np.log(stats.binom.pmf([0, 1, 2], 2, p) @ each)

    assert_matches(exact.likelihood(text, seen=counts), by_row)


def test_continuous_readings(chosen):
    light = np.array([-1.0, 8.3, 21.7, 55.1])
    likelihood = chosen.likelihood(
        POISSON.format(LOGNORMAL, "k * z") + "observe light ~ normal(mean = R, sd = 3)", light=light
    )
    n = np.arange(400)

    def mass(k, s):
        return stats.poisson.pmf(n[:, None], k * np.exp(s * SCORES[::5])) @ PRIOR[::5] * 5

    assert_matches(likelihood, lambda k, s: np.log(stats.norm.pdf(light[:, None], n, 3) @ mass(k, s)))
    (marginal,) = likelihood.terms[0].marginals(likelihood.initial)
    expected = stats.norm.pdf(marginal.support[:, None], n, 3) @ mass(20, 0.4)
    assert np.trapezoid(np.abs(marginal.probability - expected), marginal.support) < 5e-3


def test_a_cell_with_no_weight_has_its_probability(chosen):
    a, counts = np.linspace(0.5, 2, 40), np.append(np.full(39, 20), 150)
    text = POISSON.format(f"covariate a = 1\n{LOGNORMAL}", "k * a * z")
    likelihood = chosen.likelihood(text, "weight = w", R=counts, a=a, w=1.0 * (counts < 100))
    (term,) = likelihood.terms
    rates = 20 * np.outer(term.cells.covariates["a"], np.exp(0.4 * SCORES))
    expected = np.log(stats.poisson.pmf(term.cells.observed["R"][:, None], rates) @ PRIOR)
    np.testing.assert_allclose(term.contributions(likelihood.initial).log_probability, expected, atol=0.1)


def test_each_cells_own_noise(chosen):
    counts = np.array([0, 10, 80])
    likelihood = chosen.likelihood(POISSON.format("noise z ~ gamma(shape = 3, rate = 3)", "k * z"), R=counts)
    mean, sd = likelihood.terms[0].posteriors(likelihood.initial)["z"]
    np.testing.assert_allclose([mean, sd], [(3 + counts) / 23, np.sqrt(3 + counts) / 23], rtol=2e-3)


@pytest.mark.parametrize("noise", ["", " * z"])
def test_fitted_distributions_of_two_genes(chosen, noise):
    random = np.random.default_rng(9)
    a = random.lognormal(0, 0.4, 200)
    text = (
        POISSON.format(f"covariate a = 1\n{LOGNORMAL * bool(noise)}", f"k * a{noise}")
        + f"species Q\n0 -> Q @ 5 * a{noise}\nQ -> 0 @ 1"
    )
    likelihood = chosen.likelihood(text, R=random.poisson(20 * a), Q=random.poisson(5 * a), a=a)
    (term,), x = likelihood.terms, likelihood.initial
    sizes = np.outer(a, np.exp(0.4 * SCORES[::100] * bool(noise))).ravel()
    weights = np.tile(PRIOR[::100] * 100, len(a)) / len(a)
    marginal = term.marginals(x)[0]
    assert (
        chosen.distance(marginal.probability, stats.poisson.pmf(marginal.support[:, None], 20 * sizes) @ weights) < 3e-3
    )
    (joint,) = term.joints(x)
    first, second = (
        stats.poisson.pmf(np.arange(n - 1)[:, None], k * sizes)
        for n, k in zip(joint.probability.shape, (20, 5), strict=True)
    )
    assert joint.widths == (1, 1) and np.abs(joint.probability[:-1, :-1] - first * weights @ second.T).sum() < 5e-3


def test_the_fitted_joint_distribution_within_one_part(exact):
    text = POISSON.format(LOGNORMAL, "0.1 * k * z").replace("R -> 0", "species C\nC -> 0 @ 2\nR -> C")
    likelihood = exact.likelihood(text, R=[1, 5], C=[0, 3])
    (joint,), z = likelihood.terms[0].joints(likelihood.initial), np.exp(0.4 * SCORES)
    first, second = (
        stats.poisson.pmf(np.arange(n - 1)[:, None], k * z)
        for n, k in zip(joint.probability.shape, (2, 1), strict=True)
    )
    assert np.abs(joint.probability[:-1, :-1] - first * PRIOR @ second.T).sum() < 0.01


def test_a_rough_value_is_near_and_a_verified_one_is_nearer(chosen):
    counts = np.random.default_rng(10).negative_binomial(4, 4 / 24, 500)
    likelihood = chosen.likelihood(POISSON.format("noise z ~ gamma(shape = 4, rate = 4)", "k * z"), R=counts)
    x, expected = likelihood.initial, np.log(nbinom(counts, 4, 5)).sum()
    assert likelihood.evaluate(x, accuracy=Accuracy.ROUGH).log_likelihood == pytest.approx(expected, abs=3)
    assert likelihood.verify(x).log_likelihood == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("declared", "rate", "counts", "message"),
    [
        (FOUR, "k * exp(z0 + z1 + z2 + z3)", [3], "at most 3 continuous"),
        (LOGNORMAL, "if R > 9000 * z then 0 else k", [3], "z, which decides a sudden change where R is above"),
        (FOUR[: len(FOUR) // 2], "if z0 > z1 then 3 else k", [3], "z0, which decides a sudden change"),
        ("noise z ~ normal(mean = 1, sd = 1)", "k * z", [3], "negative"),
        ("noise z ~ normal(mean = 1, sd = 1)", "k * sqrt(z)", [3], "is nan where z = -"),
        ("noise z ~ binomial(n = 1, p = 0.5)", "k * z * (1 - z)", [0, 3], "cannot produce R = 3"),
    ],
)  # fmt: skip
def test_what_cannot_be_integrated_is_an_error(chosen, declared, rate, counts, message):
    with pytest.raises(InputError, match=message):
        likelihood = chosen.likelihood(POISSON.format(declared, rate), R=counts)
        likelihood.evaluate(likelihood.initial)
