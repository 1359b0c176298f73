"""Time and memory of a likelihood at one size, and at ten times that size. All cells are simulated."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import genelang
from benchmarks import sites, studies, traces
from benchmarks.harness import alternate, duration, megabytes, rounded

Problem = tuple[genelang.Model, pd.DataFrame]
TWO_STATE = (
    "gene G: OFF, ON\nspecies R\nparam kon = 0.8\nparam koff = 2\nOFF <-> ON @ kon, koff\nR -> 0 @ 1\nstart steady\n"
)


class Growth(NamedTuple):
    """Seconds and megabytes, at the smaller size and at the larger."""

    what: str
    size: int
    seconds: list[float]
    megabytes: list[float]

    HEADER = ("Ten times the", "From", "Time", "Growth", "Memory")

    def cells(self) -> tuple[str, ...]:
        times, memory = " to ".join(map(duration, self.seconds)), "{:.1f} to {:.1f} MB".format(*self.megabytes)
        return self.what, f"{self.size:,}", times, f"{rounded(self.seconds[1] / self.seconds[0])}×", memory


def problem(counts: int = 30, states: int = 4, conditions: int = 1, cells: int = 1000) -> Problem:
    """A chain of gene states that a pulse drives; the upper half transcribes."""
    lines = [f"gene G: {', '.join(f'S{i}' for i in range(states))}", "species R", "covariate dose = 1"]
    lines += [f"param k = {counts / 10}", f"const speed = {states / 4}", "input u = dose * t * exp(-t / 5)"]
    lines += [f"S{i} <-> S{i + 1} @ speed * (0.2 + u), speed * 0.5" for i in range(states - 1)]
    lines += [f"S{i} -> S{i} + R @ k" for i in range(states // 2, states)]
    model = genelang.parse("\n".join([*lines, "R -> 0 @ 0.1"]))
    doses = [model.changed(set={"dose": 1 + i / 10}) for i in range(conditions)]
    return model, pd.concat([dose.simulate([5, 10, 20, 40], cells // 4, seed=1) for dose in doses])


def two_state(*lines: str, cells: int = 2000) -> Problem:
    """A steady gene with these further lines."""
    model = genelang.parse(TWO_STATE + "\n".join(lines))
    return model, model.simulate([0], cells, seed=1)


def captured(rate: int, feedback: str = "") -> Problem:
    reading = f"observe y ~ binomial(n = R, p = p) + poisson(mean = {rate / 20})"
    return two_state(f"param p = 0.5 in [0, 1]\nON -> ON + R @ {rate}", reading, feedback.format(rate))


def continuous(cells: int) -> Problem:
    return two_state("ON -> ON + R @ 190\nparam sd = 4\nobserve y ~ normal(mean = 2.5 * R + 10, sd = sd)", cells=cells)


def bursts(burst: str, size: int) -> Problem:
    return two_state(f"param b = {size}", f"0 -> {burst} R @ 0.6 + 3 * ON")


def repressed_bursts(rate: int) -> Problem:
    return two_state("param b = 5", f"0 -> poisson(mean = b) R @ {rate} * (1 + ON) * (1 - hill(R, {5 * rate}, 1))")


def levels(count: int) -> Problem:
    model, cells = two_state('covariate strain = "0"', "param k = 50 per strain", "ON -> ON + R @ k", cells=100 * count)
    return model, cells.assign(strain=[f"strain {i % count}" for i in range(len(cells))])


def differing(name: str, draw: Callable[[genelang.Model, int], pd.DataFrame], cells: int) -> Problem:
    return (model := genelang.load(studies.MODELS / f"{name}.gene")), draw(model, cells)


def followed(cells: int = 100, frames: int = 101) -> Problem:
    return traces.REPORTER, traces.as_table(traces.simulate(traces.REPORTER, cells, frames))


# What grows, its smaller size, and the problem of a size.
SERIES: list[tuple[str, int, Callable[[int], Problem]]] = [
    ("mean count, under a pulse", 30, lambda n: problem(counts=n)),
    ("gene states in a chain", 4, lambda n: problem(states=n)),
    ("conditions", 1, lambda n: problem(conditions=n)),
    ("fixed cells", 1000, lambda n: problem(cells=n)),
    ("levels of a `per` parameter", 20, levels),
    ("transcription rate, read as a binomial plus a Poisson draw", 100, captured),
    ("the same with feedback", 100, partial(captured, feedback="ON -> OFF @ R / {}")),
    ("continuous readings", 10_000, continuous),
    ("size of a geometric burst", 10, partial(bursts, "geometric(mean = b)")),
    ("the same if it reads the gene's state", 10, partial(bursts, "geometric(mean = b * (1 + ON) / 2)")),
    ("size of a Poisson burst", 10, partial(bursts, "poisson(mean = b)")),
    ("rate of Poisson bursts, with feedback", 20, repressed_bursts),
    ("cells of `size`", 20_000, partial(differing, "size", studies.sizes)),
    ("cells of `clock`", 2000, partial(differing, "clock", studies.clock)),
    ("traces of `reporter_b`", 100, lambda n: followed(cells=n)),
    ("frames in each of them", 100, lambda n: followed(frames=n + 1)),
    ("traces of a transcription site", sites.TRACES, sites.study),
    ("frames in each of them", sites.FRAMES, partial(sites.study, sites.TRACES)),
    ("frames in their dwell", sites.DWELL, partial(sites.study, sites.TRACES, sites.FRAMES)),
]


def measured(model: genelang.Model, cells: pd.DataFrame) -> tuple[Callable[[], object], float]:
    """The likelihood with its gradient as a job, and the most megabytes that making and calling it takes."""
    jobs = []

    def prepare() -> None:
        likelihood = model.changed().likelihood(cells)
        jobs.append(partial(likelihood.with_gradient, likelihood.initial))
        assert np.isfinite(jobs[-1]()[0])

    # The second shares the compiled code with the first, but no projection or working memory.
    prepare()
    memory = megabytes(prepare)
    return jobs[-1], memory


def rows() -> Iterator[Growth]:
    for what, size, make in SERIES:
        jobs, memory = zip(*(measured(*make(n)) for n in (size, 10 * size)), strict=True)
        yield Growth(what, size, alternate(*jobs, rounds=3), list(memory))
