"""How long cells must run, with time frozen, to forget the declared start.

Pilot cells run in stages of growing length. The process has settled once a stage

- outlasts the slowest decaying mode of its linearised mean, which is exact for first-order networks and sees a slow
  switch that no pilot cell has taken yet; and
- leaves no count correlated with, or distributed unlike, that count before the stage.

Such a stage leaves at most a fifth of any memory, so four more leave about a thousandth. Where rates are not linear
in the counts, cells that were first driven astray must also come back, which exposes a second basin.
"""

from __future__ import annotations

import numpy as np

from genelang.diagnostics import AccuracyError, Diagnostic, GenelangError, InputError
from genelang.kernels.simulation.arrays import TOO_LONG
from genelang.model.evaluate import evaluate
from genelang.model.expression import Expr, product
from genelang.model.prune import closure
from genelang.solvers.schedule import just_before
from genelang.solvers.simulation.faults import explain
from genelang.solvers.simulation.process import Process
from genelang.symbolic.propensity import propensity

PILOTS = 400
_SIGNIFICANT = 4.0  # standard errors
_DECAYS = 2.5  # time constants in a stage
_MORE_STAGES = 4
_BUDGET = 2e8  # events, before a process that is not settling is given up
_MOST_STAGES = 40
_ASTRAY = 20  # groups of pilot cells, each driven by its own mixture of rates


def burn_in(process: Process) -> float:
    """The pilot has a fixed stream of its own, so this depends on the model alone."""
    return _Pilot(process).settle()


class _Pilot:
    def __init__(self, process: Process) -> None:
        self.process, self.model, self.index = process, process.model, process.compiled.index
        self.rng = np.random.default_rng(0)
        self.events = 0
        self.now = just_before(process.start)
        self.noise = self.rng.standard_normal((PILOTS, len(self.model.noises))) * process.frozen(0.0).noises["sd"]
        self.nascent = process.queues["variable"]

    def settle(self) -> float:
        after = self.process.starts(PILOTS, self.rng)
        self._check_genes(after)
        needed, fastest = self._time_scales(after)
        # An estimate made far from the steady state may be far too long, so it is approached in steps.
        elapsed, length = 0.0, min(needed, 64 * fastest)
        for _ in range(_MOST_STAGES):
            spent = self.events
            before, after = after, self._stage(after, length)
            needed, fastest = self._time_scales(after)
            if length < 0.8 * needed:
                following = min(needed, 16 * max(length, fastest))
            elif _remembered(before, after).any():
                following = 1.5 * length if elapsed < 8 * needed else 2 * length
            elif _shifted(before, after).any():
                following = max(length, elapsed / 3)
            else:
                duration = elapsed + _MORE_STAGES * length
                before, after = after, self._astray(after, length, self.events - spent, duration)
                if not _shifted(before, after).any():
                    return duration
                following = 2 * length
            elapsed, length = elapsed + length, following
            if self.events > _BUDGET and elapsed > 16 * needed:
                break
        raise self._unsettled(before, after, elapsed)

    def _stage(self, states: np.ndarray, length: float) -> np.ndarray:
        """Noise and nascent RNA begin afresh, so that only the memory of the other counts is measured."""
        states = states.copy()
        states[:, self.nascent] = 0
        times, offsets = np.full(len(states), self.process.start), np.arange(len(states) + 1)
        seen, events, failure = self.process.attempt(self.process.frozen(length), states, times, offsets, self.rng)
        self.events += events
        if failure and failure.status == TOO_LONG and failure.state.max() >= 1e6:
            raise self._no_steady_state(self.process.compiled.variables[failure.state.argmax()])
        if failure:
            raise explain(self.process.compiled, self.process.scope, failure)
        return seen[:, : states.shape[1]].copy()

    def _astray(self, states: np.ndarray, length: float, events: int, duration: float) -> np.ndarray:
        """Where cells end that ran with some rates raised or lowered, and then had `duration` to come back."""
        reactions, counted = self.process.compiled.network.reactions, states.shape[1]
        bimolecular = (reactions["second"] < counted).any()
        if not (bimolecular or any(i < counted for i in self.process.compiled.watched)):
            return states
        agenda, driven = self.process.frozen(length), states.copy()
        driven[:, self.nascent] = 0
        for rows in np.array_split(np.arange(PILOTS), _ASTRAY):
            rates = agenda.bounds * self.rng.choice([0.2, 1.0, 1.0, 4.0], (len(reactions), 1))
            times, offsets = np.full(len(rows), self.process.start), np.arange(len(rows) + 1)
            pushed, most = agenda._replace(bounds=rates), 8 * events // PILOTS
            seen, _, failure = self.process.attempt(pushed, driven[rows], times, offsets, self.rng, most)
            if not failure:
                driven[rows] = seen[:, :counted]
        return self._stage(driven, duration)

    def _rates(self, exprs: list[Expr], states: np.ndarray) -> np.ndarray:
        """[expression, cell]"""
        columns = np.hstack([states, self.noise]).T
        known = self.process.scope | dict(zip(self.process.compiled.variables, columns, strict=True))
        rows = [np.broadcast_to(evaluate(self.model.expand(expr), known, self.now), PILOTS) for expr in exprs]
        return np.nan_to_num(np.array(rows).reshape(-1, PILOTS), nan=0.0, posinf=0.0).clip(0.0)

    def _time_scales(self, states: np.ndarray) -> tuple[float, float]:
        """The length that the slowest mode asks of a stage, and the time constant of the fastest."""
        size, flows, targets = states.shape[1], [], []
        for reaction in self.model.reactions:
            flows += [propensity(reaction), *(product(propensity(reaction), b.mean) for b in reaction.bursts)]
            targets += [reaction.change, *({burst.species: 1} for burst in reaction.bursts)]
        change = np.array([[target.get(name, 0) for target in targets] for name in self.model.counted], float)
        change = change.reshape(size, len(flows))
        flow = self._rates(flows, states).mean(axis=1)
        slopes = np.array([self._rates(flows, states + step).mean(axis=1) - flow for step in np.eye(size)])
        jacobian = change @ slopes.reshape(size, len(flows)).T
        for species, becomes, lifetime, *_ in self.process.queues.tolist():
            jacobian[species, species] -= 10 / max(lifetime, 1e-3)
            if becomes >= 0:
                jacobian[becomes, species] += 10 / max(lifetime, 1e-3)
        # A count that nothing can move has no memory to lose, however slow its decay.
        moving = np.abs(change) @ flow > 0
        for _ in range(size):
            moving |= (jacobian[:, moving] != 0).any(axis=1)
        decays = -np.linalg.eigvals(jacobian[np.ix_(moving, moving)]).real
        decays = decays[decays > 1e-13 * np.abs(jacobian).max(initial=0.0)]
        if not len(decays):
            if not flow.any():
                return 0.0, 0.0
            decays = flow.sum(keepdims=True)
        return _DECAYS / decays.min() + self.process.queues["lifetime"].sum(), 1 / decays.max()

    def _check_genes(self, states: np.ndarray) -> None:
        """Finds a gene with two fates, however unlikely one is."""
        for gene in self.model.genes:
            leads: dict[str, set[str]] = {state: set() for state in gene.states}
            for reaction in self.model.reactions:
                fixed = not self.model.reads(reaction.rate) & self.index.keys()
                if not fixed or self._rates([reaction.rate], states).any():
                    for state in leads.keys() & reaction.reactants:
                        leads[state] |= leads.keys() & reaction.products
            reach = {state: frozenset(closure([state], leads)) for state in gene.states}
            # Only steps that need nothing else are sure to be taken.
            sure: dict[str, set[str]] = {state: set() for state in gene.states}
            for reaction in self.model.reactions:
                if list(reaction.reactants.values()) == [1] and self._rates([reaction.rate], states).any():
                    for state in sure.keys() & reaction.reactants:
                        sure[state] |= sure.keys() & reaction.products
            ends = {reach[s] for s in closure(gene.states[:1], sure) if all(s in reach[other] for other in reach[s])}
            if len(ends) > 1:
                fates = " or in ".join(sorted(", ".join(sorted(end)) for end in ends))
                raise self._several_fates(f"{gene.name} can stay for ever in {fates}")

    def _unsettled(self, before: np.ndarray, after: np.ndarray, elapsed: float) -> GenelangError:
        names = np.array(self.model.counted)
        stuck = (before == after).all(axis=0) & (np.ptp(after, axis=0) > 0)
        growing = _shifted(before, after) & (after.mean(axis=0) > 1.2 * before.mean(axis=0)) & (after.max(axis=0) > 500)
        if growing.any():
            return self._no_steady_state(names[growing][0])
        if stuck.any():
            return self._several_fates(f"{names[stuck][0]} ends at different values in different cells, for ever")
        slow = ", ".join(names[_remembered(before, after) | _shifted(before, after)]) or "the counts"
        cause = f"no steady state was reached: after a time of {elapsed:.3g}, cells still remember their past in {slow}"
        mend = "there may be several steady states, or a rare switch between them; start at an earlier time instead"
        return AccuracyError(Diagnostic(cause, self.model.start.span, mend))

    def _no_steady_state(self, name: str) -> InputError:
        cause = f"there is no steady state, because {name} grows without bound"
        return InputError(Diagnostic(cause, self.model.start.span, f"add a loss of {name}, or do not start steady"))

    def _several_fates(self, reason: str) -> InputError:
        mend = "add a way back between the fates, or start at an earlier time in place of steady"
        return InputError(Diagnostic(f"there is no single steady state: {reason}", self.model.start.span, mend))


def _ranks(states: np.ndarray) -> np.ndarray:
    """[cell, count], centred, with ties sharing their mean rank."""
    ranks = np.empty(states.shape)
    for i, column in enumerate(states.T):
        ordered = np.sort(column)
        ranks[:, i] = np.searchsorted(ordered, column) + np.searchsorted(ordered, column, side="right") - len(column)
    return ranks


def _remembered(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """[count]: whether it is correlated over the stage."""
    first, second = _ranks(before), _ranks(after)
    chance = np.sqrt((first**2).sum(axis=0) * (second**2).sum(axis=0) / len(first))
    return np.abs((first * second).sum(axis=0)) > _SIGNIFICANT * chance


def _shifted(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """[count]: whether its level, its spread or either tail differs between the two."""
    ranks = _ranks(np.vstack([before, after])) / (2 * len(before))
    found = np.zeros(before.shape[1], bool)
    for score in (ranks, ranks**2, 1.0 * (ranks > 0.9), 1.0 * (ranks < -0.9)):
        steps = score[len(before) :] - score[: len(before)]
        found |= np.abs(steps.sum(axis=0)) > _SIGNIFICANT * np.sqrt((steps**2).sum(axis=0))
    return found
