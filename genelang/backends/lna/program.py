"""A model's moment equations as generated code, whatever the values of its parameters.

The *variables* are the counts and noises that `moments` keeps. Results are laid out in the blocks of `kernels.layout`.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from genelang.backends.lna import requirements
from genelang.backends.lna.conservation import conservation_laws
from genelang.backends.lna.kernels.layout import FUNCTION, KINK_ENTRIES, LANES
from genelang.backends.lna.moments import Equations, Linearised, noise_expansion, variables
from genelang.backends.lna.requirements import Requirement
from genelang.data.inputs import scope
from genelang.ir.lowering import Lowering
from genelang.ir.network import Network
from genelang.jit.algebra import FLAT, Power, Select, T, symbol, to_sympy
from genelang.jit.module import load
from genelang.jit.source import assignment_source, expression_source
from genelang.model.checked import Values
from genelang.model.evaluate import evaluate
from genelang.model.expression import Expr, Name, names
from genelang.model.parts import Distribution

_ABOVE_ZERO = 1e-30  # molecules: added to the base of a power, whose derivative by the exponent has its logarithm
_RESULTS = ("out", "checks")  # the pointers to which a function writes its entries and its constraints


class _Packed(NamedTuple):
    """A `layout.FUNCTION`, with the arrays that it points to."""

    struct: np.ndarray
    parts: Mapping[str, int | np.ndarray]


class Function:
    """A generated function of the time t, the variables x and the slots p.

    It computes its `entries`, each of which has a place in the result, and then its `constraints`: expressions that are
    finite and not negative while their requirements are met.
    """

    def __init__(
        self, number: int, entries: Mapping[int, sympy.Expr], needs: Iterable[Requirement], equations: Equations
    ) -> None:
        self.number, self.equations = number, equations
        self.entries = {place: expr for place, expr in entries.items() if expr != 0}
        # Of requirements with one constraint, the first is kept.
        found = {need.constraint(equations): need for need in reversed(list(needs))}
        self.constraints = {expr: need for expr, need in reversed(found.items()) if not expr.is_zero}
        self.assignments = {f"out[{place}]": expr for place, expr in self.entries.items()}
        self.assignments |= {f"checks[{k}]": expr for k, expr in enumerate(self.constraints)}

    @cached_property
    def partials(self) -> dict[tuple[int, int], sympy.Expr]:
        """The derivatives of the entries by (place, source), where a source is a variable or −1 − a parameter."""
        sources = dict(enumerate(self.equations.symbols))
        sources |= {-1 - j: symbol(f"p{j}") for j in range(len(self.equations.model.parameters))}
        found = {
            (place, source): expr.diff(by)
            for place, expr in self.entries.items()
            for source, by in sources.items()
            if by in expr.free_symbols
        }
        return {key: expr for key, expr in found.items() if expr != 0}

    def pack(self, derivatives: bool) -> _Packed:
        """The function as kernels take it. Derivatives are derived and compiled only when they are asked for."""
        return self._with_derivatives if derivatives else self._values_only

    @cached_property
    def _values_only(self) -> _Packed:
        parts: dict[str, int | np.ndarray] = dict.fromkeys(FUNCTION.fields, 0)
        parts |= {
            "number": self.number,
            "values": load(assignment_source({"values": self.assignments}, _RESULTS)).address("values"),
            "entries": len(self.entries),
            "constraints": len(self.constraints),
            "places": np.array(list(self.entries), np.int32),
        }
        return _Packed(FUNCTION.pack(parts), parts)

    @cached_property
    def _with_derivatives(self) -> _Packed:
        keys = np.array(list(self.partials), np.int32).reshape(-1, 2)
        parts = {
            **self._values_only.parts,
            "partials": load(expression_source({"partials": list(self.partials.values())})).address("partials"),
            "partial_count": len(keys),
            "partial_places": keys[:, 0].copy(),
            "sources": keys[:, 1].copy(),
        }
        return _Packed(FUNCTION.pack(parts), parts)


class Program:
    """The generated functions of a network:

    rhs              the coefficients (f, A, D) of the moment equations
    steady_rhs       the same before a steady start, where time stands still
    start            the moments at the declared start
    interventions    the map of each
    event_times      the times of the start and of the interventions
    kinks            how far the mean is from each kink in a rate
    observe          an *H row* for each observation: its Jacobian H, its mean, and the variance of its own noise

    The last reads the slots of `observation_lowering`, and the others those of `lowering`. So a covariate that only
    observations read takes no further solve.
    """

    def __init__(self, network: Network) -> None:
        self.network, model = network, network.model
        self.model, self.laws = model, conservation_laws(model)
        self._expansion = noise_expansion(model)
        self.names = variables(model, self.laws, self._expansion)
        self.fixed_laws = sum(law.fixed for law in self.laws)
        self.stationary = network.stationary
        self.conditions = model.conditions  # the covariates that take a solve for each of their values
        self._set_size(len(self.names))
        self.functions: list[Function] = []

        self.lowering, equations = self._lowered()
        rhs, maps = equations.right_hand_side(), [equations.intervention(event) for event in model.interventions]
        self.start = self._add(self._block(equations.start()), requirements.of_start(model), equations)
        times = [model.start.time, *(event.time for event in model.interventions)]
        self.event_times = self._add(dict(enumerate(map(equations, times))), (), equations)
        self.fitted_event_times = self._reads_parameter(*times)
        self._add_dynamics(rhs, maps, list(requirements.of_reactions(model)), equations)
        self.smooth = not self.kink_count  # whether the likelihood is, in the parameters
        self.counts = equations.counts  # how many of the variables are not noises
        counts = set(equations.symbols[: self.counts])
        self.linear = not any(j < self.counts and a.free_symbols & counts for (_, j), a in rhs.jacobian.items())
        closed = not self._expansion.noises and all(map(equations.stops_without_reactants, model.reactions))

        self.observation_lowering, equations = self._lowered()
        observed = equations.observations(model.observations)
        self.observe = self._add(self._h_rows(observed), requirements.of_observations(model.observations), equations)
        # Whether the means and covariances of all readings are those of the model itself.
        self.exact_moments = closed and all(part.affine for part in (rhs, *maps, observed))
        read = model.reads(*(expr for part in model.observations for expr in part.expressions))
        self.observation_covariates = tuple(part.name for part in model.covariates if part.name in read)

    def _set_size(self, n: int) -> None:
        """Sets the number of variables, and the shape of a block."""
        self.n, self.width = n, LANES * max(1, -(-n // LANES))  # the second is that of a block's row
        self.size = (2 * n + 1) * self.width  # of a block

    def _add_dynamics(
        self, rhs: Linearised, maps: list[Linearised], needs: list[Requirement], equations: Equations
    ) -> None:
        """Sets the functions that move the variables: the coefficients with their `needs`, and the interventions."""
        model = self.model
        self.rhs = self.steady_rhs = self._add(self._block(rhs), needs, equations)
        self.interventions = [
            self._add(self._block(change), requirements.of_intervention(model, event), equations)
            for change, event in zip(maps, model.interventions, strict=True)
        ]
        if model.start.steady and self.network.timed and self._reads_parameter(model.start.time):
            # The steady state then moves with the time at which the rates are frozen.
            frozen = {T: equations(model.start.time)}
            entries = {place: expr.xreplace(frozen) for place, expr in self.rhs.entries.items()}
            self.steady_rhs = self._add(entries, needs, equations)
        distances = _kink_entries(rhs, equations)
        self.kinks = self._add(dict(enumerate(distances)), (), equations)
        self.kink_count = len(distances) // KINK_ENTRIES

    def in_variables(self, expr: Expr) -> Expr:
        """An expression of the network, in the names that `by_name` gives."""
        return expr

    def shown(self) -> dict[str, Function]:
        """The functions that `show` prints, by their names there."""
        shown = {"motion": self.rhs, "start": self.start, "times": self.event_times, "observe": self.observe}
        return shown | {f"intervention{k}": function for k, function in enumerate(self.interventions, 1)}

    def by_name(self, values: Values, state: np.ndarray) -> dict[str, Any]:
        """Every count and noise, also those that conservation settles, from the variables along the last axis."""
        found = dict(zip(self.names, np.moveaxis(state, -1, 0), strict=True))
        known = scope(self.model, values)
        starts = {
            name: evaluate(self.model.expand(start), known)
            for name, start in self.network.initial_counts.items()
            if not isinstance(start, Distribution)
        }
        for law in self.laws:
            weights = {name: float(weight) for name, weight in law.weights.items()}
            total = sum(w * starts.get(name, 0.0) for name, w in weights.items()) if law.fixed else found[law.dependent]
            others = sum(w * found[name] for name, w in weights.items() if name != law.dependent)
            found[law.dependent] = total - others + np.zeros(state.shape[:-1])
        return found

    def _reads_parameter(self, *exprs: Expr) -> bool:
        return not self.model.reads(*exprs).isdisjoint(parameter.name for parameter in self.model.parameters)

    def _lowered(self) -> tuple[Lowering, Equations]:
        """The equations in the core language, with the new set of slots that they read."""
        order = [*self.names, *(law.dependent for law in self.laws if law.fixed)]
        lowering = Lowering(self.model, order)
        counts = [symbol(f"x{i}") for i, name in enumerate(order) if name in self.model.counted]
        # A trial step may take a mean just below zero, where a Hill function is undefined.
        positive = {x: Select(FLAT["<"](x, 0), 0, x) + _ABOVE_ZERO for x in counts}

        def convert(expr: Expr) -> sympy.Expr:
            return to_sympy(lowering(expr)).replace(Power, lambda base, *rest: Power(base.xreplace(positive), *rest))

        return lowering, Equations(self.network, self.laws, self._expansion, convert, lambda name: convert(Name(name)))

    def _block(self, part: Linearised) -> dict[int, sympy.Expr]:
        """The entries by their places in a block: the value, the transposed Jacobian, and the covariance."""
        entries = dict(enumerate(part.value))
        entries |= {(1 + j) * self.width + i: expr for (i, j), expr in part.jacobian.items()}
        return entries | {(1 + self.n + i) * self.width + j: expr for (i, j), expr in part.covariance.items()}

    def _h_rows(self, observations: Linearised) -> dict[int, sympy.Expr]:
        """The entries by their places in an array [observation, (H, mean, variance)]."""
        n = self.n
        entries = {i * (n + 2) + j: expr for (i, j), expr in observations.jacobian.items()}
        entries |= {i * (n + 2) + n: expr for i, expr in enumerate(observations.value)}
        return entries | {i * (n + 2) + n + 1: expr for (i, _), expr in observations.covariance.items()}

    def _add(self, entries: Mapping[int, sympy.Expr], needs: Iterable[Requirement], equations: Equations) -> Function:
        """A new function, which gets the next number in `functions`."""
        self.functions.append(Function(len(self.functions), entries, needs, equations))
        return self.functions[-1]


def _kink_entries(rhs: Linearised, equations: Equations) -> list[sympy.Expr]:
    """For each kink in a count: the distance g from it, dg/dt along the path, and the square of its scale."""
    counts, entries = equations.symbols[: equations.counts], list[sympy.Expr]()
    kinks = set().union(*(entry.atoms(FLAT["kink"]) for entry in rhs.jacobian.values()))
    for kink in sorted(kinks, key=sympy.default_sort_key):
        distance = kink.args[1] - kink.args[0]
        if not distance.free_symbols.isdisjoint(counts):
            slopes = [distance.diff(x) for x in counts]
            speed = distance.diff(T) + sum(map(operator.mul, slopes, rhs.value))
            scale = sum((slope * (1 + x)) ** 2 for slope, x in zip(slopes, counts, strict=True))
            entries += [distance, speed, scale]
    return entries


def follows_parameters(lowering: Lowering) -> bool:
    """Whether the switches or the signals depend on a parameter, and so must be found anew for each vector."""
    read = names(*lowering.signals, *(switch.argument for switch in lowering.switches))
    return any(f"p{j}" in read for j in range(len(lowering.model.parameters)))


@lru_cache(maxsize=64)
def program_of(network: Network) -> Program:
    """The one program of a network, whose code is then shared."""
    if any(species.lasts is not None for species in network.model.species):
        from genelang.backends.lna.delays.program import DelayProgram

        return DelayProgram(network)
    return Program(network)


def source(network: Network) -> str:
    """The generated code, with a key to its variables and parameters."""
    program = program_of(network)
    key = [f"# x[{i}]: {name}" for i, name in enumerate(program.names)]
    key += [f"# p[{j}]: {part.name}" for j, part in enumerate(program.model.parameters)]
    key.append("# Later entries of p are constants and switches. The checks, such as rates, must not be negative.")
    shown = {name: function.assignments for name, function in program.shown().items()}
    return "\n".join([*key, assignment_source(shown, _RESULTS)])
