"""Likelihoods of counts against SciPy's distributions, and their gradients against differences."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from genelang.backends.fsp import BACKEND
from genelang.diagnostics import InputError
from genelang.ir.pipeline import network_of

POISSON = "species R\nparam k = 5\nparam gamma = 1\n0 -> R @ k\nR -> 0 @ gamma\n"
STEADY = POISSON + "start steady\n"


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(0.5, 60), st.floats(0.2, 3), st.integers(0, 1000))
def test_many_cells_far_from_their_optimum(fsp, k, gamma, seed):
    rng = np.random.default_rng(seed)
    times = rng.choice([0.3, 1, 4], 20_000)
    counts = rng.poisson(12 * -np.expm1(-times))
    found = fsp.likelihood(POISSON, time=times, R=counts).evaluate(np.array([k, gamma]), derivatives=True)
    means = k / gamma * -np.expm1(-gamma * times)
    assert abs(found.log_likelihood - stats.poisson.logpmf(counts, means).sum()) < found.error_bound + 1e-3 < 0.05
    assert found.gradient[0] == pytest.approx((counts - means).sum() / k, rel=1e-4, abs=0.1)


@pytest.mark.parametrize(
    ("text", "count", "mean"), [(STEADY, 200, 5), (POISSON, 35, 5 * -np.expm1(-2)), (POISSON, 120, 5 * -np.expm1(-2))]
)
def test_a_far_tail_is_scored(fsp, text, count, mean):
    likelihood = fsp.likelihood(text, time=[2, 2], R=[4, count])
    value, gradient = likelihood.with_gradient(likelihood.initial)
    assert value == pytest.approx(stats.poisson.logpmf([4, count], mean).sum(), abs=0.02)
    assert gradient[0] == pytest.approx((4 + count - 2 * mean) / 5, rel=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "param on = 1.3\nparam k = 6\nparam g = 0.7\n0 -> R @ 1 + (if t > on then k else 0)\nR -> 0 @ g\nstart steady",
        "param K = 4\nparam n = 1.5\n0 -> R @ 2 + 9 * hill(R * (1 + 0.5 * sin(t)), K, n)\nR -> 0 @ 1",
        "param v = 4\nparam lag = 0.3\ninput u = smooth(0: 1, 1: v, 2.2: 6, 4: 2)\n0 -> R @ u(t - lag)",
        "param period = 1.1\nparam width = 0.35\n0 -> R @ if mod(t, period) < width then 9 else 0.5\nR -> 0 @ 0.3",
        "param early = 0.7\nparam k = 3\n0 -> R @ k * (2 + sin(t))\nR -> 0 @ 1\nstart steady at -early",
        "param b = 3\n0 -> geometric(mean = b) R @ 2\n0 -> poisson(mean = b) R @ 0.2\nR -> 0 @ 1\nstart steady",
        "param wash = 1.5\nparam k = 4\n0 -> R @ k\nR -> 0 @ 0.5\nat wash: R = 2",
        "species N lasts tau then R\nparam tau = 0.4\nparam k = 7\n0 -> N @ k\nR -> 0 @ 0.5",
    ],
    ids=["onset", "feedback", "table", "pulses", "start", "bursts", "intervention", "delay"],
)
def test_gradients(fsp, text):
    fsp.assert_gradient(fsp.likelihood("species R\n" + text, time=[1, 1, 2, 2, 3, 3], R=[1, 4, 3, 8, 2, 9]))


def test_brief_bursts_keep_their_tail_after_the_projection_has_settled(fsp):
    text = "gene G: OFF, ON\nspecies R\nparam k = 1e9\nOFF <-> ON @ 0.3, k\nON -> ON + R @ 1.3 * k\nR -> 0 @ 1\n"
    likelihood = fsp.likelihood(text + "start steady", "weight = n", R=[0, 1, 9], n=[7000, 1000, 1])
    expected = stats.nbinom.logpmf([0, 1, 9], 0.3, 1 / 2.3) @ [7000, 1000, 1]
    assert [likelihood([1e12]) for _ in range(9)] == pytest.approx([expected] * 9, abs=1e-3)


def test_a_parameter_that_starts_at_zero_has_its_gradient(fsp):
    text = "species R\nparam a = 0 in [-1, 1]\n0 -> R @ 5 * (1 + a * sin(3 * t))\nR -> 0 @ 1\nstart steady"
    swing = 5 * (np.sin(15) - 3 * np.cos(15) + 3 * np.exp(-5)) / 10
    assert fsp.likelihood(text, time=[5], R=[9]).with_gradient([0.0])[1][0] == pytest.approx(0.8 * swing, rel=2e-3)


def test_two_species_jointly_with_missing_values(fsp):
    text = "species A ~ poisson(mean = m)\nspecies B\nparam m = 20\nparam k = 9\n0 -> A @ k\nA -> B @ 1\nB -> 0 @ 0.5"
    likelihood = fsp.likelihood(text, time=[2, 2, 2], A=[8, np.nan, 14], B=[15, 20, np.nan])
    a, b = 9 + 11 * np.exp(-2), 18 * (1 - np.exp(-1)) + 22 * (np.exp(-1) - np.exp(-2))
    expected = stats.poisson.logpmf([8, 14], a).sum() + stats.poisson.logpmf([15, 20], b).sum()
    assert likelihood(likelihood.initial) == pytest.approx(expected, abs=1e-3)
    fsp.assert_gradient(likelihood)


def test_conditions_weights_and_rows(fsp):
    text = (
        'species R\ncovariate strain = "a"\nparam k = ["a": 2, "b": 7] per strain\n0 -> R @ k\nR -> 0 @ 1\nstart steady'
    )
    likelihood = fsp.likelihood(text, "weight = n", strain=["b", "a", "b"], R=[6, 1, 9], n=[10, 3, 1])
    logs = stats.poisson.logpmf([6, 1, 9], [7, 2, 7])
    assert likelihood.names == ("k[a]", "k[b]")
    assert pickle.loads(pickle.dumps(likelihood))([2, 7]) == pytest.approx(logs @ [10, 3, 1])
    each = likelihood.terms[0].contributions(likelihood.initial)
    np.testing.assert_allclose(each.log_probability, logs, rtol=1e-7)
    np.testing.assert_allclose(each.scores, [[0, -1 / 7], [-0.5, 0], [0, 2 / 7]], atol=1e-6)


def test_fisher_information_is_poissons(fsp):
    likelihood = fsp.likelihood(POISSON + "observe y ~ binomial(n = R, p = 0.5)", time=[1], y=[1])
    information = BACKEND.information(
        network_of(likelihood.model), likelihood.space, likelihood.initial, {}, np.array([2.0]), False
    )
    assert information[0, 0, 0] == pytest.approx(0.5 * -np.expm1(-2) / 5, rel=1e-3)


@pytest.mark.parametrize(
    ("text", "count", "says"),
    [
        (POISSON.replace("0 -> R", "0 -> 2 R").replace("R -> 0", "2 R -> 0"), 7, "cannot produce R = 7"),
        (POISSON.replace("@ k", "@ if t > 5 then k else 0"), 1, "cannot produce R = 1"),
        (STEADY.replace("0 -> R", "0 -> 2 R").replace("R -> 0", "2 R -> 0"), 901, "cannot produce R = 901"),
        (POISSON, 10**9, "too large"),
    ],
)
def test_an_impossible_cell_is_named(fsp, text, count, says):
    with pytest.raises(InputError, match=rf"row \d+: .*{says}"):
        fsp.likelihood(text, time=[1, 1], R=[0, count]).evaluate(np.array([5.0, 1.0]))


def test_a_bad_point_leaves_no_tight_steps_behind(fsp):
    likelihood = fsp.likelihood(POISSON, "weight = n", time=[1, 3], R=[3, 5], n=[1e6, 1e6])
    assert likelihood([40.0, 1.0]) == pytest.approx(
        1e6 * stats.poisson.logpmf([3, 5], -40 * np.expm1([-1, -3])).sum(), abs=0.05
    )
    tight = likelihood.evaluate([40.0, 1.0]).plan
    after = likelihood.evaluate([5.0, 1.0], plan=tight).plan
    assert after[0][0].tolerances.bulk > 10 * tight[0][0].tolerances.bulk


def test_a_point_that_fails_is_minus_infinity(fsp):
    likelihood = fsp.likelihood("species R\nparam k = 5\n0 -> R @ k - t", time=[3], R=[2])
    assert likelihood([2.0]) == likelihood([-1.0]) == -np.inf
    assert likelihood([5.0]) == pytest.approx(stats.poisson.logpmf(2, 10.5), abs=1e-4)


def test_a_steady_start_that_no_reaction_bears_on(fsp):
    text = "species R\nparam k = 4\n0 -> R @ k\nR -> 0 @ 1\nstart steady\nobserve y ~ poisson(mean = k * t)"
    assert fsp.likelihood(text, t=[1], y=[3])([4.0]) == pytest.approx(stats.poisson.logpmf(3, 4))
    with pytest.raises(InputError, match="cannot produce y = 3"):
        fsp.likelihood(text, t=[0], y=[3]).evaluate(np.array([4.0]))


@pytest.mark.parametrize("width", [0.002, 0.05])
def test_an_error_in_the_genes_state_that_lasts_is_still_controlled(fsp, width):
    """A brief pulse turns the gene on for good, so no error of its steps is forgotten."""
    text = f"gene G: OFF, ON\nspecies R\nparam a = 0.9\nOFF -> ON @ a / {width} * exp(-((t - 1) / {width})^2)"
    likelihood = fsp.likelihood(f"{text}\nON -> ON + R @ 30\nR -> 0 @ 1", t=[60] * 10_000, R=[0] * 9000 + [30] * 1000)
    off = np.exp(-0.9 * np.sqrt(np.pi))
    exact = 9000 * np.log(off + np.exp(-30)) + 1000 * (np.log1p(-off) + stats.poisson.logpmf(30, 30))
    found = likelihood.evaluate(likelihood.initial)
    assert abs(found.log_likelihood - exact) < found.error_bound < 0.05
