"""Steady states by one compiled call, and by one elimination with a pin, against closed forms and SciPy."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse, special, stats
from scipy.sparse.linalg import spsolve

from genelang.backends.fsp.solver import Solver
from genelang.diagnostics import GenelangError, InputError

TWO_STATE = """gene G: OFF, ON\nspecies R\nparam kon = 0.8 in [0, 50]\nparam koff = 2\nparam kr = 30
OFF <-> ON @ kon, koff\nON -> ON + R @ kr\nR -> 0 @ 1\nstart steady"""
COUNTS = np.array([0, 0, 3, 8, 21, 40])


def beta_poisson(kon, koff, kr):
    nodes, masses = special.roots_jacobi(400, koff - 1, kon - 1)
    return np.log(stats.poisson.pmf(COUNTS[:, None], kr * (1 + nodes) / 2) @ masses / masses.sum()).sum()


def test_a_stationary_likelihood_needs_no_solver_where_its_box_serves(fsp, monkeypatch):
    likelihood = fsp.likelihood(TWO_STATE, R=COUNTS)
    likelihood(likelihood.initial)
    monkeypatch.setattr(Solver, "solve", None)
    points = [[0.8, 2, 30], [3, 0.5, 20], [0.1, 9, 33]] * 20
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(likelihood, points)) == pytest.approx([beta_poisson(*x) for x in points], abs=1e-5)


def test_the_usual_solve_takes_over_where_it_does_not(fsp):
    likelihood = pickle.loads(pickle.dumps(fsp.likelihood(TWO_STATE, R=COUNTS)))
    assert likelihood([0.8, 2, 400]) == pytest.approx(beta_poisson(0.8, 2, 400), abs=1e-4)  # the box is too short
    assert likelihood([0.8, 2, 1e-7]) == pytest.approx(likelihood.evaluate([0.8, 2, 1e-7]).log_likelihood)  # too rare
    assert likelihood([0, 2, 30]) == likelihood([51, 2, 30]) == likelihood([math.nan, 2, 30]) == -math.inf
    for wrong in ([1, 2], [[0.8, 2, 30]], 3):
        with pytest.raises(InputError, match="one value for each"):
            likelihood(wrong)


def test_conditions_and_missing_counts_in_one_call(fsp):
    text = "species R\ncovariate dose = 1\nparam k = 4\n0 -> R @ k * dose\nR -> 0 @ 1\nstart steady"
    likelihood = fsp.likelihood(text, R=[2, 9, np.nan, 5], dose=[1, 2, 2, 1])
    assert likelihood([3.5]) == pytest.approx(stats.poisson.logpmf([2, 9, 5], [3.5, 7, 3.5]).sum(), abs=1e-6)


def toggle(ka, kb, size=70):
    """p [A, B] of the switch below."""
    counts, same = np.arange(size, dtype=float), sparse.eye_array(size)
    made = sparse.diags_array(1 / (1 + (counts / 6) ** 2))
    add, remove = sparse.eye_array(size, k=-1), sparse.diags_array(counts[1:], offsets=1)
    rates = ka * sparse.kron(add, made) + kb * sparse.kron(made, add) + sparse.kronsum(remove, remove)
    held = sparse.coo_array(([1.0], ([3 * size + 3], [3 * size + 3])), rates.shape)
    p = spsolve((sparse.diags_array(rates.sum(axis=0)) - rates + held).tocsc(), held.diagonal())
    return p.reshape(same.shape) / p.sum()


@pytest.mark.parametrize(("ka", "kb"), [(20, 20), (28, 18), (18, 28)])
def test_a_toggle_switch_and_its_gradient(fsp, ka, kb):
    text = f"species A, B\nparam ka = {ka}\nparam kb = {kb}\nA -> 0 @ 1\nB -> 0 @ 1\nstart steady\n"
    text += "0 -> A @ ka * (1 - hill(B, 6, 2))\n0 -> B @ kb * (1 - hill(A, 6, 2))"
    a, b = [20, 1, 7], [2, 25, 7]
    value, gradient = fsp.likelihood(text, A=a, B=b).with_gradient([ka, kb])
    assert value == pytest.approx(np.log(toggle(ka, kb)[a, b]).sum(), abs=1e-6)
    ratios = toggle(ka + 1e-3, kb) / toggle(ka - 1e-3, kb), toggle(ka, kb + 1e-3) / toggle(ka, kb - 1e-3)
    assert gradient == pytest.approx([np.log(ratio[a, b]).sum() / 2e-3 for ratio in ratios], abs=1e-5)


PAIRS = "species R\nparam k = 3\nR -> 0 @ propensity R + R^2 / 9\nstart steady\nON -> ON + 2 R @ k\n"


def test_a_start_that_is_left_for_good_cannot_be_pinned(fsp):
    late = fsp.likelihood(f"gene G: NEW, ON\n{PAIRS}NEW -> ON @ 1 + R", R=[0, 4, 9])
    direct = fsp.likelihood(f"gene G: ON, NEW\n{PAIRS}NEW -> ON @ 1 + R", R=[0, 4, 9])
    assert np.hstack(late.with_gradient([3])) == pytest.approx(np.hstack(direct.with_gradient([3])), abs=1e-8)


@pytest.mark.parametrize("derivatives", [False, True])
def test_two_closed_sets_are_refused(fsp, derivatives):
    likelihood = fsp.likelihood(f"gene G: NEW, ON, OFF\n{PAIRS}NEW -> ON @ 1\nNEW -> OFF @ 1", R=[0, 4])
    with pytest.raises(GenelangError, match="steady state"):
        likelihood.evaluate([3.1], derivatives, plan=likelihood.default_plan)
