"""The rate equations dx/dt = drift(x): a quick and rough look at the mean counts, with nothing compiled.

They give the sizes of counts before a solver is tried. Noises are zero, a burst is its mean, and a molecule that lasts
a fixed time leaves at the rate 1 / that time.

They are stiff, and are solved by a Rosenbrock method. Importing SciPy's integrators would take longer than that does.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from genelang.data.inputs import scope
from genelang.ir.drift import Flux, fluxes, stoichiometry
from genelang.ir.events import event_times
from genelang.ir.network import Network
from genelang.ir.propensity import large_number_propensity
from genelang.model.checked import Values
from genelang.model.distributions import mean_and_variance
from genelang.model.evaluate import evaluate
from genelang.model.expression import Expr, Name, apply
from genelang.model.parts import Distribution
from genelang.model.prepared import Prepared

UNBOUNDED = 1e12  # molecules
_FOR_EVER = 1e30
_MOST_STEPS = 6000  # between two times; a path that needs more has still shown how far it got
_FEWEST_STEPS = 20  # between two times, so that a pulse is seldom stepped over
_RELATIVE, _ABSOLUTE = 1e-4, 1e-9  # tolerances
_DIFFERENCE = 1e-7  # the relative step of a forward difference
_SMALL_COUNT = 1e-3  # below which that step no longer shrinks, so that rounding does not swamp it
# The share by which a step's matrix gains on its diagonal. A conserved total would make it singular for a long step.
_DAMPING = 1e-10
_LEAST_FACTOR, _MOST_FACTOR = 0.1, 10.0  # from one step's length to the next


class MeanCounts(NamedTuple):
    """In the order of `model.counted`."""

    at_times: np.ndarray  # [time, count]
    at_start: np.ndarray  # [count]: in the steady state, if the start is one
    highest: np.ndarray  # [count]: from the start to the last time


def mean_counts(network: Network, values: Values, times: Sequence[float]) -> MeanCounts:
    """`times` are sorted. A count that grows without bound ends at `UNBOUNDED` or more."""
    model = network.model
    known = scope(model, values) | {noise.name: 0.0 for noise in model.noises}
    flows = fluxes(model, large_number_propensity) + [
        Flux(apply("/", Name(part.name), part.lasts), {part.name: -1} | ({part.becomes: 1} if part.becomes else {}))
        for part in model.species
        if part.lasts is not None
    ]
    rates = Prepared([model.expand(flux.rate) for flux in flows], known, model.counted)
    drift = _Drift(rates, stoichiometry(model, flows).T)

    def mean(expr: Expr | Distribution, x: np.ndarray, t: float) -> Any:
        expr = mean_and_variance(expr)[0] if isinstance(expr, Distribution) else expr
        return evaluate(model.expand(expr), known | dict(zip(model.counted, x, strict=True)), t)

    timing, nothing = event_times(model, known, times), np.zeros(len(model.counted))
    x = np.array([mean(network.initial_counts[name], nothing, timing.start) for name in model.counted], float)
    if timing.steady:
        x = _follow(drift._replace(frozen=timing.frozen), x, 0.0, _FOR_EVER, np.inf)[0]
    now, start, highest, found = timing.start, x, x, []
    events = [] if network.stationary else [(t, i) for t, i in timing.in_order() if t <= times[-1]]
    for time, index in sorted([*events, *((t, len(model.interventions)) for t in times)]):
        if not network.stationary:
            x, peak = _follow(drift, x, now, time, (time - now) / _FEWEST_STEPS if network.timed else np.inf)
            now, highest = time, np.fmax(highest, peak)
        if index == len(model.interventions):
            found.append(x)
        else:
            assigned = {name: mean(value, x, time) for name, value in model.interventions[index].assignments.items()}
            x = np.array([assigned.get(name, own) for name, own in zip(model.counted, x, strict=True)], float)
    return MeanCounts(np.array(found), start, np.fmax(highest, x))


class _Drift(NamedTuple):
    """The right-hand side. With a `frozen` time, the rates are always those of that time."""

    rates: Prepared
    changes: np.ndarray  # [count, flux]
    frozen: float | None = None

    def flows(self, t: float, x: np.ndarray) -> np.ndarray:
        """The rate [flux, ...] of each flux at the counts x [count, ...]. One that is undefined is zero."""
        return np.fmax(self.rates(t if self.frozen is None else self.frozen, x), 0.0)


@np.errstate(all="ignore")
def _follow(drift: _Drift, x: np.ndarray, begin: float, end: float, longest: float) -> tuple[np.ndarray, np.ndarray]:
    """The counts at the end, and the highest on the way."""
    t, highest, h = begin, x, 0.0
    for _ in range(_MOST_STEPS if len(x) else 0):
        if not (t < end and highest.max() < UNBOUNDED):
            break
        h = min(h or _DIFFERENCE * min(end - t, max(abs(t), 1.0)), longest, end - t)
        after, error = _step(drift, t, x, h)
        ratio = np.abs(error / (_ABSOLUTE + _RELATIVE * np.maximum(x, np.abs(after)))).max()
        if ratio <= 1:
            t, x = end if h == end - t else t + h, np.maximum(after, 0.0)
            highest = np.maximum(highest, x)
        h *= min(max(_LEAST_FACTOR, 0.9 * ratio ** (-1 / 3)), _MOST_FACTOR)
    return x, highest


def _step(drift: _Drift, t: float, x: np.ndarray, h: float) -> tuple[np.ndarray, np.ndarray]:
    """The counts after a step of length h, and their error, by RODAS3 (Sandu and others, 1997)."""
    dx, dt = _DIFFERENCE * np.maximum(x, _SMALL_COUNT), _DIFFERENCE * max(h, _DIFFERENCE * abs(t))
    moved = drift.flows(t, x[:, None] + np.eye(len(x), len(x) + 1) * dx[:, None])  # the last column is x itself
    flows = moved[:, -1]
    changes = drift.changes * ((x > 0) | (drift.changes @ flows >= 0))[:, None]  # nothing is taken from a zero
    jacobian, slope = changes @ (moved[:, :-1] - flows[:, None]) / dx, changes @ flows
    by_time = changes @ (drift.flows(t + dt, x) - flows) * (h / dt)

    def slope_at_end(y: np.ndarray) -> np.ndarray:
        net = drift.changes @ drift.flows(t + h, np.maximum(y, 0.0))
        return np.where(x > 0, net, np.maximum(net, 0.0))

    try:
        inverse = np.linalg.inv(np.diag(2 / h + _DAMPING * np.abs(jacobian.diagonal())) - jacobian)
    except np.linalg.LinAlgError:
        return x, x + np.inf
    k1 = inverse @ (slope + by_time / 2)
    k2 = inverse @ (slope + 4 / h * k1 + 1.5 * by_time)
    k3 = inverse @ (slope_at_end(x + 2 * k1) + (k1 - k2) / h)
    second_order = x + 2 * k1 + k3
    k4 = inverse @ (slope_at_end(second_order) + (k1 - k2 - 8 / 3 * k3) / h)
    return second_order + k4, k4
