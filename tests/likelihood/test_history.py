"""The public likelihood is a function of its vector, and a smooth one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.optimize import minimize

import genelang


@pytest.fixture(scope="module", params=["hog1", "ysp8", "oscillator"])
def model(request):
    return genelang.example(request.param)


def test_earlier_calls_change_no_answer(model):
    used = model.likelihood()
    steps = np.random.default_rng(0).normal(size=(8, len(used.names))) * np.tile([[0.01], [0.5]], (4, 1))
    points = np.clip(used.initial * np.exp(steps), used.space.low, used.space.high)
    fresh = [model.likelihood()(x) for x in points]
    assert [used(x) for x in points[::-1]] == fresh[::-1]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(used, points)) == fresh


@pytest.mark.parametrize("shift", [0.0, 0.5])
def test_tiny_differences_give_the_gradient(model, shift):
    likelihood = model.likelihood()
    x = np.minimum(likelihood.initial * np.exp(shift), 0.99 * likelihood.space.high)
    exact = likelihood.with_gradient(x)[1] * x
    found = [(likelihood(x * (1 + 1e-8 * step)) - likelihood(x)) / 1e-8 for step in np.eye(len(x))]
    np.testing.assert_allclose(found, exact, atol=0.01 * np.abs(exact).max())


def test_rounding_seldom_decides_a_step():
    """Where it does, points that all but coincide take other steps, and differ by the solver's whole error."""
    likelihood = genelang.example("hog1").likelihood()
    random, jumps = np.random.default_rng(1), 0
    for slower in np.geomspace(1, 30, 60):
        x = likelihood.initial * np.exp(0.05 * random.normal(size=len(likelihood.names)))
        x[0] /= slower
        values = [likelihood(x * (1 + 1e-13 * random.normal(size=len(x)))) for _ in range(4)]
        jumps += np.ptp(values) > 1e-6
    assert jumps <= 5


def test_scipy_finds_the_optimum_without_a_gradient():
    text = "species R\nparam k = 9\nparam tau = 2\nparam g = 0.3\n0 -> R @ k * t * exp(-t / tau)\nR -> 0 @ g"
    model = genelang.parse(text)
    cells = model.simulate([1, 3, 6, 12], 300, seed=3)
    likelihood = model.likelihood(cells)
    found = minimize(lambda z: -likelihood(np.exp(z)), np.log(likelihood.initial) + 0.5, method="L-BFGS-B")
    assert -found.fun == pytest.approx(model.fit(cells).log_likelihood, abs=0.01)
