"""The direct linear solvers against a dense solve, on chains of every length and with transitions of every kind."""

import numba
import numpy as np
import pytest
from scipy import stats

from genelang.backends.fsp.equation import equation_of
from genelang.backends.fsp.kernels.generator import set_rates
from genelang.backends.fsp.kernels.steps import solve_directly, step_sensitivities
from genelang.backends.fsp.kernels.system import LANES, open_system
from genelang.backends.fsp.kernels.vectors import TERMS
from genelang.backends.fsp.plan import Tolerances
from genelang.backends.fsp.projection import Projection
from genelang.backends.fsp.workspace import Workspace
from genelang.ir.pipeline import network_of
from genelang.jit.intrinsics import call, pointer
from genelang.jit.lanes import aligned
from genelang.jit.schedule import Schedule
from genelang.model.load import parse_model

# Gene states in both quads, which change as molecules come and go.
FIVE_STATES = """gene G: A, B, C, D, E\nspecies R\nparam k = 3
A -> E + R @ k\nE -> E + R @ 2 + t\nB + R -> A @ 0.7\nE + R -> B @ 0.2\nR -> 0 @ 1
A -> C @ 1 + R\nC -> D @ 2\nD -> B + R @ 4"""
SIGMAS = np.array([0.1, 1.0, 7.0, 300.0])


@numba.njit
def solve(address, slots, lane, x, y):
    """Solves for x in place, and for sensitivities whose right-hand side is the last ones plus the forcing of y."""
    s = open_system(address)
    for own in range(LANES):
        s.sigma[own] = SIGMAS[own]
        set_rates(s, 1.0 * own, pointer(slots, 0), own)
    call(s.factor, s)
    solve_directly(s, lane, pointer(x, 0), pointer(x, 0))
    s.coefficients[TERMS] = 1.0
    following = pointer(s.sensitivities, 8 * s.size)
    step_sensitivities(s, 1.0 * lane, pointer(slots, 0), lane, 0, 1, pointer(y, 0), following, following)


def matrix(work, lane):
    """σ − A, from the tables of the projection."""
    own = work.projection
    found = SIGMAS[lane] * np.eye(own.states + own.block)
    for point in range(own.points):
        for e, (a, b, move) in enumerate(zip(own.gene_from, own.gene_to, own.move, strict=True)):
            rate = work.rates[e, lane] * work.weights[0, point, own.column[e]]
            found[point * own.block + a, point * own.block + a] += rate
            found[own.target[move, point] * own.block + b, point * own.block + a] -= rate
    return found[: own.states, : own.states]


@pytest.mark.parametrize("bound", [1, 2, 9, 10])
def test_a_chain_is_solved_exactly(bound):
    model = parse_model(FIVE_STATES)
    equation = equation_of(network_of(model))
    projection = Projection(equation, (bound,), [range(1)])
    work = Workspace(projection, np.zeros(projection.states, np.int32), 1, True)
    schedule = Schedule(equation.lowering, model.values())
    work.prepare(Tolerances(1.0, 1.0, np.ones((1, 2))), np.ones(1), schedule, schedule.slots)
    assert work.solver == "chain"
    for lane in range(LANES):
        b, (x, y) = np.random.default_rng(lane).random((projection.states, 8)), aligned(2, work.size)
        x[: len(b)], y[: len(b)], work.sensitivities[0, 0, : len(b)] = b[:, 0], b[:, 1], b
        solve(work.address, schedule.slots, lane, x, y)
        assert x == pytest.approx(np.pad(np.linalg.solve(matrix(work, lane), b[:, 0]), (0, work.size - len(b))), 1e-11)
        # The parameter is the rate of the first reaction, from the first gene state to the last.
        made = b[::5, 1].copy()
        b[::5, 0] -= made
        b[9::5, 0] += made[:-1]
        expected = np.pad(np.linalg.solve(matrix(work, lane), b), ((0, work.size - len(b)), (0, 0)))
        assert work.sensitivities[1, 0] == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize(
    ("reactions", "bounds"),
    [
        ("gene G: OFF, ON\nOFF <-> ON @ 1 + B, 9\nON -> ON + A @ k\nA -> 2 B @ 1\nB -> 0 @ 1", (17, 24)),
        ("species C\n0 -> A @ k\nA -> B @ 1\nB -> C @ 1\nA + C -> 0 @ 1\nC -> 0 @ 1", (5, 8, 7)),
        ("gene G: OFF, ON\nOFF <-> ON @ 1 + B, 9\nON -> ON + A @ k\nA -> A + B @ 1\nA -> 0 @ 1\nB -> 0 @ 1", (11, 30)),
        ("species C\n0 -> A @ k\nA -> A + B @ 1\n0 <-> C @ 1 + B, 1\nA -> 0 @ 1\nB -> 0 @ 1", (5, 8, 7)),
    ],
)
def test_nested_dissection_is_exact(reactions, bounds):
    model = parse_model(f"species A, B\nparam k = 3\n{reactions}")
    equation = equation_of(network_of(model))
    projection = Projection(equation, bounds, [range(1)] * len(bounds))
    work = Workspace(projection, np.zeros(projection.states, np.int32), 1, True)
    schedule = Schedule(equation.lowering, model.values())
    work.prepare(Tolerances(1.0, 1.0, np.ones((1, 2))), np.ones(1), schedule, schedule.slots)
    b, x = np.random.default_rng(1).random(projection.states), aligned(work.size)
    x[: len(b)] = work.sensitivities[0, 0, : len(b), 0] = b
    solve(work._system("frontal"), schedule.slots, 0, x, aligned(work.size))
    group = work.sensitivities[1, 0]
    expected = np.pad(np.linalg.solve(matrix(work, 0), b), (0, work.size - len(b)))
    assert x == pytest.approx(expected, rel=1e-10) and group[:, 0] == pytest.approx(expected, rel=1e-10)


def test_a_wide_steady_state_and_its_gradient(fsp):
    text = "species A, B\nparam k = 40\nparam g = 0.8\n0 -> A @ k\nA -> B @ 1\nB -> 0 @ g\nstart steady"
    a, b = np.array([40, 3, 75]), np.array([50, 90, 2])
    likelihood = fsp.likelihood(text, A=a, B=b)
    value, gradient = likelihood.with_gradient(likelihood.initial)
    assert value == pytest.approx(stats.poisson.logpmf([a, b], [[40], [50]]).sum(), abs=5e-3)
    assert gradient == pytest.approx([(a + b - 90).sum() / 40, -(b - 50).sum() / 0.8], rel=1e-3)
