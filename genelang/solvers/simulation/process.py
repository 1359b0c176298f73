"""A model under one condition, and cells run through it."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from genelang.data.inputs import scope
from genelang.diagnostics import AccuracyError, Diagnostic, InputError, Span
from genelang.kernels.simulation.arrays import CROWDED, DONE, Agenda
from genelang.kernels.simulation.bounds import cut
from genelang.kernels.simulation.events import run
from genelang.model.checked import Values
from genelang.model.evaluate import evaluate
from genelang.model.expression import Expr
from genelang.model.parts import Distribution
from genelang.solvers.schedule import Schedule, just_before
from genelang.solvers.simulation.draws import counts, draw
from genelang.solvers.simulation.faults import MOST_EVENTS, Failure, explain
from genelang.solvers.simulation.network import Compiled

HOLD = 0.05  # the longest that a noise is held, in its own correlation times
MOST_WINDOWS = 1 << 22
MOST_QUEUED = 1 << 26
_CHUNKS = 32  # each has its own random stream, so the threads that share them out do not matter


class Process:
    def __init__(self, compiled: Compiled, values: Values, threads: int = 1) -> None:
        self.compiled, self.model, self.threads = compiled, compiled.model, threads
        self.scope = scope(self.model, values)
        self.schedule = Schedule(compiled.lowering, values)
        self.start = self._number(self.model.start.time, "the time of the start", self.model.start.span, -math.inf)
        lifetimes = [
            self._number(s.lasts, f"the time that {s.name} lasts", s.span) for s in compiled.lasting if s.lasts
        ]
        self.lifetimes = np.array(lifetimes, float)

    def _number(self, expr: Expr, subject: str, span: Span | None, lowest: float = 0.0) -> float:
        value = float(evaluate(self.model.expand(expr), self.scope))
        if not (math.isfinite(value) and value >= lowest):
            needed = "finite" if lowest < 0 else "positive" if lowest else "zero or more"
            raise InputError(Diagnostic(f"{subject} must be {needed}, and is {value:g}", span))
        return value

    def starts(self, cells: int, rng: np.random.Generator) -> np.ndarray:
        """[cell, count] as the file declares them."""
        found = np.zeros((cells, len(self.model.counted)))
        for gene in self.model.genes:
            found[:, self.compiled.index[gene.states[0]]] = gene.copies
        for species in self.model.species:
            subject = f"the start of {species.name}"
            if isinstance(start := species.start, Distribution):
                arguments = {key: evaluate(self.model.expand(e), self.scope) for key, e in start.arguments.items()}
                count = np.maximum(0.0, np.round(draw(start.family, arguments, cells, rng, subject, species.span)))
            else:
                count = counts(evaluate(self.model.expand(start), self.scope), subject, species.span)
            found[:, self.compiled.index[species.name]] = count
        return found

    def _noises(self, frame: float) -> np.ndarray:
        rows = []
        for noise in self.model.noises:
            decay = self._number(noise.decay, f"the decay of {noise.name}", noise.span, 1e-300)
            sigma = self._number(noise.sigma, f"the sigma of {noise.name}", noise.span)
            hold = min(HOLD / decay, max(frame / 8, 1e-4 / decay))
            watched = self.compiled.index[noise.name] in self.compiled.watched
            rows.append((decay, sigma / math.sqrt(2 * decay), hold if watched else math.inf))
        return np.array(rows, float).reshape(-1, 3)

    def _windows(self, corners: np.ndarray, segments: np.ndarray, slots: np.ndarray) -> list[np.ndarray]:
        """Each window's end, its stretch between corners, and its bounds."""
        network, room = self.compiled.network, 256 + 2 * len(corners)
        while room <= 8 * MOST_WINDOWS:
            shape = (room, len(network.of_time))
            arrays = [np.empty(room), np.empty(room, np.intp), np.empty(shape), np.empty(shape)]
            if (count := cut(network, corners, segments, slots, *arrays)) >= 0:
                return [array[:count] for array in arrays]
            room *= 8
        cause = f"the rates change too often between t = {corners[0]:g} and {corners[-1]:g} to be followed"
        raise AccuracyError(Diagnostic(cause, mend="check the periods of the inputs, or replace one by its average"))

    def frozen(self, duration: float) -> Agenda:
        """The time that leads up to a steady start, with every rate as it is just before that."""
        now = just_before(self.start)
        slots = self.schedule.at(self.schedule.slots, now)[None]
        segment = np.zeros(1, np.intp)
        _, _, low, high = self._windows(np.array([now, now]), segment, slots)
        edges, none = np.array([self.start - duration, self.start]), np.full(1, -1, np.intp)
        return Agenda(edges, segment, slots, low, high, none, now, self.lifetimes, self._noises(math.inf))

    def agenda(self, end: float, burn_in: float, frame: float) -> Agenda:
        """From `burn_in` before the start to `end`. `frame` is the usual time between two looks at one cell."""
        line = self.schedule.timeline(self.schedule.slots, self.start, end)
        acts = []
        for which, intervention in enumerate(self.model.interventions):
            time = self._number(intervention.time, "the time of this intervention", intervention.span, -math.inf)
            if time < self.start:
                cause = f"this intervention, at {time:g}, comes before the start, at {self.start:g}"
                raise InputError(Diagnostic(cause, intervention.span, f"start earlier, as in: start at {time:g}"))
            acts += [(time, which)] * (time <= end)
        # An intervention ends an empty stretch of its own, in which the switches stand as they do at that instant.
        marks = [(time, -1) for time in np.unique([*line.edges[1:-1], *(time for time, _ in acts)]).tolist()]
        ends, actions = map(np.array, zip(*sorted(marks + acts), (end, -1), strict=True))
        corners = np.append(self.start, ends)
        segments = np.searchsorted(line.edges[1:-1], corners[:-1], side="right")
        segments[actions >= 0] = len(line.slots) + np.arange(len(acts))
        slots = np.vstack([line.slots, *(self.schedule.at(self.schedule.slots, time) for time, _ in sorted(acts))])
        edges, stretch, low, high = self._windows(corners, segments, slots)
        before = self.frozen(burn_in)  # empty without a steady start, and then never read
        return Agenda(
            np.concatenate([before.edges, edges]),
            np.append(len(slots), segments[stretch]),
            np.vstack([slots, before.slots]),
            np.vstack([before.low, low]),
            np.vstack([before.high, high]),
            np.append(-1, actions[stretch]),
            before.frozen,
            self.lifetimes,
            self._noises(frame),
        )

    def attempt(
        self, agenda: Agenda, starts: np.ndarray, times: np.ndarray, offsets: np.ndarray, rng: np.random.Generator,
        most: int = MOST_EVENTS,
    ) -> tuple[np.ndarray, int, Failure | None]:  # fmt: skip
        """The variables [row, variable], the number of events, and the first failure. See `events.run`."""
        seen, stop = np.zeros((len(times), len(self.compiled.variables))), np.zeros(1, np.intp)
        cuts = np.linspace(0, len(starts), min(_CHUNKS, 1 + len(starts) // 8) + 1).astype(int).tolist()
        key = int(rng.integers(1 << 63))

        def work(rows: tuple[int, int]) -> tuple[int, Failure | None]:
            (first, last), x, room = rows, np.ones(seen.shape[1] + 1), 256
            while True:
                stream = np.random.Generator(np.random.SFC64([key, first]))
                cells = starts[first:last], times, offsets[first : last + 1], seen
                status, culprit, t, events = run(self.compiled.network, agenda, *cells, x, room, most, stop, stream)
                # With longer queues the same stream gives the same cells, so running again biases nothing.
                if status != CROWDED or (room := 8 * room) > MOST_QUEUED:
                    return events, None if status == DONE else Failure(status, culprit, max(t, agenda.frozen), x[:-1])

        # The main thread only loads the kernel, so that it stays free to hear Ctrl-C.
        work((0, 0))
        total = 0
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                for events, failure in pool.map(work, pairwise(cuts)):
                    total += events
                    if failure:
                        return seen, total, failure
            finally:
                stop[0] = 1
        return seen, total, None

    def run(
        self, agenda: Agenda, starts: np.ndarray, times: np.ndarray, offsets: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        seen, _, failure = self.attempt(agenda, starts, times, offsets, rng)
        if failure:
            raise explain(self.compiled, self.scope, failure)
        return seen
