"""The rate equations against linear algebra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from genelang.backends.rate_equations import UNBOUNDED, mean_counts
from genelang.ir.pipeline import network_of
from genelang.model.load import parse_model


def at_start(text):
    model = parse_model(text + "\nstart steady")
    return mean_counts(network_of(model), model.values(), [1.0]).at_start


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_a_steady_start_keeps_the_copies_of_a_gene(seed):
    up, down = 10 ** np.random.default_rng(seed).uniform(-3, 1.5, (2, 3))
    steps = "".join(f"S{i} <-> S{i + 1} @ {up[i]}, {down[i]}\n" for i in range(3))
    found = at_start(f"gene G: S0, S1, S2, S3\nspecies R\n{steps}S3 -> S3 + R @ 50\nR -> 0 @ 0.01")
    shares = np.cumprod([1, *(up / down)])
    shares /= shares.sum()
    assert found == pytest.approx([*shares, 5000 * shares[3]], rel=1e-3, abs=1e-8)


def test_growth_without_bound_beside_a_gene():
    *gene, count = at_start("gene G: OFF, ON\nspecies R\nOFF <-> ON @ 1, 3\nON -> ON + R @ 1\nR -> 0 @ propensity 0.1")
    assert gene == pytest.approx([0.75, 0.25], rel=1e-3) and count >= UNBOUNDED


def at_times(text, times):
    model = parse_model(text)
    return mean_counts(network_of(model), model.values(), times).at_times


def test_a_stiff_gene_under_a_pulse_follows_scipy():
    def drift(t, x):
        on = 2 * (1 - x[0]) - 1e5 * max(0, 1 - 3 * np.exp(-((t - 30) ** 2) / 50)) * x[0]
        return [on, 40 * x[0] - 0.1 * x[1]]

    switch = "OFF <-> ON @ 2, 1e5 * max(0, 1 - 3 * exp(-(t - 30)^2 / 50))"
    times = [20, 30, 37, 60]
    found = at_times(f"gene G: OFF, ON\nspecies R\n{switch}\nON -> ON + R @ 40\nR -> 0 @ 0.1", times)
    exact = solve_ivp(drift, (0, 60), [0, 0], "Radau", times, rtol=1e-8, atol=1e-12, max_step=1)
    assert found[:, 1:] == pytest.approx(exact.y.T, rel=1e-3)


def test_a_removal_at_a_constant_rate_stops_at_zero_and_lets_the_count_rise_again():
    found = at_times("species R\n0 -> R @ if t < 2 or t > 10 then 5 else 1\nR -> 0 @ propensity 3", [2, 3, 9, 12])
    assert found[:, 0] == pytest.approx([4, 2, 0, 4], abs=5e-3)
