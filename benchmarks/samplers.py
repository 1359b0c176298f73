"""Effective samples a second on the reporter's ridges, and chains on two cores against one.

    python -m benchmarks.samplers

The rivals are handed the posterior's covariance and start from its draws, at no cost. Our time includes all tuning.
The distance is the greatest Kolmogorov–Smirnov distance of a parameter from a run of ours with another seed.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator

import numpy as np
from scipy.stats import ks_2samp

import genelang
from benchmarks.harness import Row, alternate
from genelang.inference.density import PosteriorDensity
from genelang.inference.metropolis import run_chain
from genelang.inference.mixture import Mixture
from genelang.inference.objective import Point
from genelang.inference.ridges import Laplace
from genelang.inference.sampler import Sample, sample
from genelang.parallel import use_cores, worker_pool
from genelang.workflows.fit.estimate import quick_fit

State = tuple[Point, np.ndarray]  # with the momentum, in whitened coordinates
RIVAL_CHAINS = 4


class Nuts:
    """Hoffman and Gelman's No-U-Turn sampler, with multinomial choice along the path and a dense metric."""

    def __init__(self, density: PosteriorDensity, root: np.ndarray, rng: np.random.Generator) -> None:
        self.density, self.root, self.rng, self.size = density, root, rng, 0.1
        self.energy = self.accepted = self.leaps = 0.0

    def _double(self, state: State, step: float, depth: int) -> tuple[State, State, Point, float] | None:
        """The near and far ends of 2^depth leaps, a point among them, and their weight. None at a U-turn."""
        if depth == 0:
            momentum = state[1] + step / 2 * state[0].gradient @ self.root
            self.leaps += 1
            if (point := self.density.with_derivatives(state[0].z + step * self.root @ momentum)) is None:
                return None
            momentum = momentum + step / 2 * point.gradient @ self.root
            weight = math.exp(min(point.value - momentum @ momentum / 2 - self.energy, 50.0))
            self.accepted += min(1.0, weight)
            return ((point, momentum), (point, momentum), point, weight) if weight > 0 else None
        first = self._double(state, step, depth - 1)
        second = first and self._double(first[1], step, depth - 1)
        if not first or not second or self._turned(first[0], second[1], step):
            return None
        weight = first[3] + second[3]
        return first[0], second[1], second[2] if self.rng.random() * weight < second[3] else first[2], weight

    def _turned(self, near: State, far: State, direction: float) -> bool:
        span = np.linalg.solve(self.root, far[0].z - near[0].z) * direction
        return min(span @ near[1], span @ far[1]) < 0

    def step(self, point: Point) -> Point:
        momentum = self.rng.standard_normal(len(point.z))
        self.energy, self.accepted, self.leaps = point.value - momentum @ momentum / 2, 0.0, 0.0
        ends, weight = {-1: (point, momentum), 1: (point, momentum)}, 1.0
        for depth in range(10):
            side = int(self.rng.choice([-1, 1]))
            if not (tree := self._double(ends[side], side * self.size, depth)):
                break
            point = tree[2] if self.rng.random() * weight < tree[3] else point
            ends[side], weight = tree[1], weight + tree[3]
            if self._turned(ends[-1], ends[1], 1.0):
                break
        return point

    def chain(self, z: np.ndarray, steps: int, tune: bool = False) -> np.ndarray:
        point, draws = self.density.with_derivatives(z), []
        for i in range(steps):
            assert point is not None
            point = self.step(point)
            draws.append(point.z)
            if tune:
                self.size *= math.exp((self.accepted / self.leaps - 0.8) / math.sqrt(1 + i))
        return np.array(draws)


def prepared(name: str) -> tuple[Laplace, list[Point]]:
    likelihood = genelang.example(name).likelihood()
    density = PosteriorDensity(likelihood)
    top = density.with_derivatives(density.transform.unconstrained(quick_fit(likelihood, intervals=False).x))
    assert top is not None
    return Laplace(density, np.ones(len(top.z))), [top]


def compare(name: str) -> None:
    (laplace, starts), rng = prepared(name), np.random.default_rng(1)

    def report(method: str, found: Sample, began: float) -> None:
        seconds = time.process_time() - began
        print(f"| {name} | {method} | {seconds:.0f} | {found.ess.min():.0f} | {found.rhat.max():.3f} |", end=" ")
        pairs = zip(np.concatenate(found.draws).T, np.concatenate(reference.draws).T, strict=True)
        print(f"{found.ess.min() / seconds:.0f} | {max(ks_2samp(*pair).statistic for pair in pairs):.3f} |", flush=True)

    reference = sample(laplace, starts, 2, np.asarray)
    began = time.process_time()
    report("mixture and local", ours := sample(laplace, starts, 1, np.asarray), began)
    spread, points = np.cov(np.concatenate(ours.draws).T), ours.draws[:RIVAL_CHAINS, -1]

    # With one component, local steps are a plain random walk. Its scale is the best of a few.
    def walks(scale: float, steps: int) -> np.ndarray:
        shape = Mixture(np.ones(1), points[:1], spread[None] * scale**2)
        return np.array([run_chain(laplace.density, shape, z, steps, 1.0, rng).draws for z in points])

    scale = max((0.25, 0.5, 1.0), key=lambda scale: (np.diff(walks(scale, 1000), axis=1) ** 2).mean())
    began = time.process_time()
    report("one Gaussian, local", Sample.of(walks(scale, 30_000)), began)

    nuts = Nuts(laplace.density, np.linalg.cholesky(spread), rng)
    for z in points:
        nuts.chain(z, 12, tune=True)
    began = time.process_time()
    report("NUTS", Sample.of(np.array([nuts.chain(z, 200) for z in points])), began)


def rows() -> Iterator[Row]:
    laplace, starts = prepared("reporter_b")

    def on(cores: int) -> None:
        with use_cores(cores), worker_pool(laplace.density.likelihood):
            sample(laplace, starts, 1, np.asarray)

    seconds = alternate(lambda: on(2), lambda: on(1), rounds=3, wall=True)
    yield Row("Posterior of `reporter_b` on two cores", "one core", *seconds, accuracy="the same draws")


if __name__ == "__main__":
    print("| Model | Sampler | CPU seconds | Least ESS | Greatest R-hat | ESS a second | Distance |")
    print("|---" * 7 + "|")
    with use_cores(1):
        for model in ("reporter_b", "reporter_d"):
            compare(model)
