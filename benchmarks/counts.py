"""The finite state projection against SciPy, CVODE and a quadrature."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

import genelang
from benchmarks import master_equations
from benchmarks.harness import Row, alternate
from benchmarks.studies import MINUTES, MODELS, yardstick
from genelang.backends.fsp.solve import solve
from genelang.ir.pipeline import network_of
from genelang.model.load import load_model

LOOSE = 4e-4  # what our solver is asked for in the rows whose measured error must be at most 1e-4
TWO_STATE = """
gene G: OFF, ON
species R
param kon = 0.8
param koff = 2
param kr = 190
OFF <-> ON @ kon, koff
ON -> ON + R @ kr
R -> 0 @ 1
start steady
"""


def one_solve() -> Iterator[Row]:
    """The distributions of hog1_stl1 at 16 times, against SciPy and CVODE."""
    model, times = load_model(MODELS / "hog1_stl1.gene"), 60 * MINUTES
    equation = master_equations.hog1_stl1(model.values())
    start = equation.steady()
    tight = equation.scipy_bdf(start, times, 1e-11, 1e-16).reshape(len(times), -1, 4).sum(axis=2)

    def error(p: np.ndarray) -> float:
        """The largest L1 error of the counts, from p [time, count] or from p [time, state]."""
        pmf = p.reshape(len(times), -1, 4).sum(axis=2) if p.shape[1] == len(start) else p
        width = min(pmf.shape[1], tight.shape[1])
        return float((np.abs(pmf[:, :width] - tight[:, :width]).sum(axis=1) + tight[:, width:].sum(axis=1)).max())

    plans: dict[float, object] = {}

    def ours(accuracy: float) -> np.ndarray:
        """Each solve starts from the plan of the last, as in a fit."""
        solution = solve(network_of(model), model.values(), times, plans.get(accuracy), accuracy)
        plans[accuracy] = solution.plan
        return solution.observables["R"].pmf

    def quickest(candidates: list[partial[np.ndarray]]) -> partial[np.ndarray]:
        """The quickest of a peer's settings that is as accurate as our loose solve."""
        accurate = [job for job in candidates if error(job()) <= error(ours(LOOSE))]
        return accurate[int(np.argmin(alternate(*accurate, rounds=1, slice_seconds=0)))]

    assert error(ours(LOOSE)) <= 1e-4
    settings = [(rtol, atol) for rtol in (1e-3, 1e-4, 1e-5, 1e-6) for atol in (1e-6, 1e-7, 1e-8, 1e-9, 1e-10)]
    scipy_best = quickest([partial(equation.scipy_bdf, start, times, *setting) for setting in settings])
    cvode_best = quickest([partial(equation.cvode(start, times, *setting)) for setting in settings])
    for work, accuracy, peer, job in [
        ("`hog1_stl1`, 16 times, L1 ≤ 1e-4", LOOSE, "SciPy BDF, 800 states, rtol 1e-6", yardstick()),
        ("the same", LOOSE, "SciPy BDF at our error", scipy_best),
        ("the same", LOOSE, "CVODE, banded, at our error", cvode_best),
        ("the same at the default, L1 ≤ 1e-5", 1e-5, "SciPy BDF, 800 states, rtol 1e-6", yardstick()),
    ]:
        seconds = alternate(partial(ours, accuracy), job)
        yield Row(work, peer, *seconds, f"L1 {error(ours(accuracy)):.0e} and {error(job()):.0e}")


def stationary() -> Row:
    """The stationary two-state likelihood, against its Beta-Poisson integral."""
    rng = np.random.default_rng(1)
    cells = rng.poisson(190 * rng.beta(0.8, 2, 2000)).clip(max=200)
    likelihood = genelang.parse(TWO_STATE).likelihood(pd.DataFrame({"R": cells}))
    x, (counts, weights) = likelihood.initial, np.unique(cells, return_counts=True)

    def quadrature(points: int = 50) -> float:
        nodes, masses = special.roots_jacobi(points, x[1] - 1, x[0] - 1)
        return weights @ np.log(stats.poisson.pmf(counts[:, None], x[2] * (1 + nodes) / 2) @ masses / masses.sum())

    errors = f"{abs(likelihood(x) - quadrature(400)):.0e} and {abs(quadrature() - quadrature(400)):.0e} in log L"
    seconds = alternate(partial(likelihood, x), quadrature)
    return Row(
        f"Stationary two-state likelihood, counts to {counts[-1]}",
        "50-point Beta-Poisson quadrature",
        *seconds,
        errors,
    )


def rows() -> Iterator[Row]:
    yield from one_solve()
    yield stationary()
