"""The linear noise approximation of a model, in SymPy.

With propensities a and steps s, the variables z have the drift f = Σ s a. Their mean follows m′ = f(m), and their
covariance Σ′ = A Σ + Σ Aᵀ + D, where A = ∂f/∂z and D = Σ a E[s sᵀ], all at m. A noise is a variable with mean zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import sympy

from genelang.model.checked import CheckedModel
from genelang.model.expression import TIME, Apply, Expr, Name, substitute
from genelang.model.parts import Distribution, Intervention, Observation, Reaction
from genelang.symbolic.conservation import Law

Entries = dict[tuple[int, int], sympy.Expr]  # those of a matrix that are not zero


class Linearised(NamedTuple):
    """A function of the variables at their mean, its Jacobian there, and the covariance of the noise that it adds."""

    value: list[sympy.Expr]
    jacobian: Entries
    covariance: Entries


def variables(model: CheckedModel, laws: Sequence[Law]) -> list[str]:
    """The counts, less those that a fixed total settles, and the noises. Any other dependent stands for its total."""
    settled = {law.dependent for law in laws if law.fixed}
    return [*(name for name in model.counted if name not in settled), *(noise.name for noise in model.noises)]


class Equations:
    """`convert` turns an expression to SymPy. `total` names a total that is a variable, given its dependent."""

    def __init__(
        self,
        model: CheckedModel,
        laws: Sequence[Law],
        convert: Callable[[Expr], sympy.Expr],
        total: Callable[[str], sympy.Symbol],
    ) -> None:
        self.model, self._convert = model, convert
        self.names = variables(model, laws)
        self.counts = len(self.names) - len(model.noises)  # how many of the variables are not noises
        held = self._held = {law.dependent: law for law in laws if not law.fixed}
        self.symbols = [total(name) if name in held else convert(Name(name)) for name in self.names]
        # Each variable as a weighted sum of counts or noises.
        self._sums = [held[name].weights if name in held else {name: 1} for name in self.names]
        self._quiet = {convert(Name(noise.name)): sympy.S.Zero for noise in model.noises}
        self._dependents: dict[sympy.Expr, sympy.Expr] = {}
        means = {name: mean for name, (mean, _) in self._starts().items()}
        self.totals = [_dot(law.weights, means) if law.fixed else total(law.dependent) for law in laws]
        for law, whole in zip(laws, self.totals, strict=True):
            others = {name: convert(Name(name)) for name in law.weights if name != law.dependent}
            self._dependents[convert(Name(law.dependent))] = whole - _dot(law.weights, others)

    def __call__(self, expr: Expr) -> sympy.Expr:
        """The expression in terms of the variables."""
        return self._convert(expr).xreplace(self._dependents)

    def at_mean(self, expr: sympy.Expr) -> sympy.Expr:
        return sympy.S(sympy.S(expr).xreplace(self._quiet))

    def propensity(self, reaction: Reaction) -> sympy.Expr:
        """In the form for large numbers."""
        ways = [self(Name(name)) ** n / math.factorial(n) for name, n in reaction.reactants.items()]
        return sympy.Mul(self(reaction.rate), *(ways if reaction.mass_action else ()))

    def motion(self) -> Linearised:
        """f, A and D."""
        index = {name: i for i, name in enumerate(self.names) if name not in self._held}
        drift: list[sympy.Expr] = [sympy.S.Zero] * len(self.names)
        diffusion: Entries = {}
        for reaction in self.model.reactions:
            rate, steps = self.propensity(reaction), dict(reaction.change)
            for burst in reaction.bursts:
                mean, variance = self._moments(Distribution(burst.family, {"mean": burst.mean}))
                steps[burst.species] = steps.get(burst.species, 0) + mean
                _add(diffusion, (index[burst.species],) * 2, rate * variance)
            moved = [(index[name], step) for name, step in steps.items() if name in index]
            for i, step in moved:
                drift[i] += step * rate
                for j, other in moved:
                    _add(diffusion, (i, j), step * other * rate)
        for noise in self.model.noises:
            i = index[noise.name]
            drift[i], diffusion[i, i] = -self(noise.decay) * self.symbols[i], self._square(noise.sigma)
        return self._linearise(drift, diffusion)

    def start(self) -> Linearised:
        starts = self._starts()
        means = {name: mean for name, (mean, _) in starts.items()}
        covariance: Entries = {}
        for i, row in enumerate(self._sums):
            for j, column in enumerate(self._sums):
                for name in sorted(row.keys() & column.keys()):
                    _add(covariance, (i, j), row[name] * column[name] * starts[name][1])
        return self._linearise([_dot(row, means) for row in self._sums], covariance)

    def intervention(self, event: Intervention) -> Linearised:
        after = {name: self(Name(name)) for row in self._sums for name in row}
        after |= {name: self(assigned(self.model, event, name)) for name in event.assignments}
        return self._linearise([_dot(row, after) for row in self._sums], {})

    def observations(self, observations: Iterable[Observation]) -> Linearised:
        means, variances = [], {}
        for i, observation in enumerate(observations):
            parts = [self._moments(kernel) for kernel in observation.kernels]
            means.append(sympy.Add(self(observation.exact) if observation.exact else 0, *(mean for mean, _ in parts)))
            variances[i, i] = sympy.Add(*(variance for _, variance in parts))
        return self._linearise(means, variances)

    def _starts(self) -> dict[str, tuple[sympy.Expr, sympy.Expr]]:
        """The mean and variance of each count and noise."""
        zero = sympy.S.Zero
        found = dict.fromkeys(self.model.counted, (zero, zero))
        found |= {gene.states[0]: (sympy.Integer(gene.copies), zero) for gene in self.model.genes}
        for species in self.model.species:
            start = species.start
            found[species.name] = self._moments(start) if isinstance(start, Distribution) else (self(start), zero)
        for noise in self.model.noises:
            found[noise.name] = zero, self._square(noise.sigma) / (2 * self(noise.decay))
        return found

    def _square(self, expr: Expr) -> sympy.Expr:
        # The square of a root is written without either, so that its derivative exists at zero.
        expanded = self.model.expand(expr)
        return self(expanded.operands[0]) if isinstance(expanded, Apply) and expanded.op == "sqrt" else self(expr) ** 2

    def _moments(self, distribution: Distribution) -> tuple[sympy.Expr, sympy.Expr]:
        given = distribution.arguments
        if distribution.family == "binomial":
            n, p = self(given["n"]), self(given["p"])
            return n * p, n * p * (1 - p)
        mean = self(given["mean"])
        if distribution.family == "normal":
            return mean, self._square(given["sd"])
        return mean, mean if distribution.family == "poisson" else mean * (1 + mean)

    def _linearise(self, value: Sequence[sympy.Expr], covariance: Entries) -> Linearised:
        jacobian = {
            (i, j): expr.diff(by)
            for i, expr in enumerate(value)
            for j, by in enumerate(self.symbols)
            if by in expr.free_symbols
        }
        matrices = [{at: self.at_mean(entry) for at, entry in matrix.items()} for matrix in (jacobian, covariance)]
        kept = [{at: entry for at, entry in sorted(matrix.items()) if entry != 0} for matrix in matrices]
        return Linearised([self.at_mean(expr) for expr in value], *kept)


def assigned(model: CheckedModel, event: Intervention, name: str) -> Expr:
    """What an intervention sets a species to, with its own time in place of t."""
    return substitute(model.expand(event.assignments[name]), {TIME: model.expand(event.time)})


def _dot(weights: Mapping[str, sympy.Expr], values: Mapping[str, sympy.Expr]) -> sympy.Expr:
    return sympy.Add(*(weights[name] * value for name, value in values.items() if name in weights))


def _add(matrix: Entries, at: tuple[int, int], term: sympy.Expr) -> None:
    matrix[at] = matrix.get(at, sympy.S.Zero) + term
