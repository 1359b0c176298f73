"""The order of convergence of the backward differentiation formulas, with the steps prescribed.

Molecules are made at the rate 6 + 5 sin t and lost at the rate 1, so a Poisson count stays Poisson.
"""

import numba
import numpy as np
import pytest
from scipy import stats

from genelang.backends.fsp.equation import equation_of
from genelang.backends.fsp.kernels.bdf import HIGHEST_ORDER, TIMES, lay_out_steps
from genelang.backends.fsp.kernels.generator import set_rates
from genelang.backends.fsp.kernels.integrate import _step
from genelang.backends.fsp.kernels.system import HEAD, LANES, SLACK, open_system
from genelang.backends.fsp.plan import Tolerances
from genelang.backends.fsp.projection import Projection
from genelang.backends.fsp.workspace import Workspace
from genelang.ir.pipeline import network_of
from genelang.jit.intrinsics import call, pointer
from genelang.jit.schedule import Schedule
from genelang.model.load import parse_model

MODEL = parse_model("species R\n0 -> R @ 6 + 5 * sin(t)\nR -> 0 @ 1")
COUNTS, END = np.arange(61), 2.0


def exact(t):
    return stats.poisson.pmf(COUNTS, 6 + 2.5 * (np.sin(t) - np.cos(t)))


@numba.njit
def march(address, slots, times, order):
    """Steps through the times, of which the first order + 1 already have their values."""
    s, p = open_system(address), pointer(slots, 0)
    for head in range(order + 1):
        s.times[head] = times[head]
    for head in range(order, len(times) - 1):
        s.status[HEAD], t = head, times[head + 1]
        lay_out_steps(s.times, head, order, t - s.times[head % TIMES], 1.0, t, False, s.sigma)
        for lane in range(LANES):
            set_rates(s, t, p, lane)
        call(s.factor, s)
        _step(s, 0, t, p, order + 1, False)
    s.status[HEAD] += 1


def errors(order, steps, unevenness):
    """In L1 at the end: of the plain solution, and of that corrected by the estimate of its global error."""
    equation = equation_of(network_of(MODEL))
    work = Workspace(Projection(equation, (COUNTS[-1],), [range(1)]), COUNTS.astype(np.int32), len(COUNTS), False)
    schedule = Schedule(equation.lowering, MODEL.values())
    work.prepare(Tolerances(np.inf, np.inf, np.ones((1, 2))), np.empty(0), schedule, schedule.slots)
    grid = np.arange(-order, steps + 1) / steps
    times = END * (grid + unevenness * np.sin(2 * np.pi * grid))
    work.control[SLACK] = 1.0
    work.history[: order + 1, : len(COUNTS)] = [exact(t) for t in times[: order + 1]]
    march(work.address, schedule.slots, times, order)
    plain = work.history[work.head, : len(COUNTS)] - exact(END)
    return np.abs([plain, plain - work.errors[work.head, : len(COUNTS)]]).sum(axis=1)


@pytest.mark.parametrize("unevenness", [0, 0.08])
@pytest.mark.parametrize("order", range(1, HIGHEST_ORDER + 1))
def test_each_formula_has_its_order_and_the_correction_adds_one(order, unevenness):
    plain, corrected = np.log2(errors(order, 80, unevenness) / errors(order, 160, unevenness))
    assert plain == pytest.approx(order, abs=0.15)
    assert corrected == pytest.approx(order + 1, abs=0.25)
