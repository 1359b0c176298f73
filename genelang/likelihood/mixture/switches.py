"""Where the likelihood of a cell is not smooth in a static noise.

A *switch* is an expression at whose zero a model changes its form, such as `z - 1` for `max(z, 1)`, or `t - onset` for
`when t > onset`. The integral over a noise is split at the zeros of the switches that read nothing else that is random.
A step that also reads one whole number, a count or a binomial noise, is a switch for each of its values. Any other
switch leaves a kink, which only takes more nodes, or a step, at which no derivative can be had.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, permutations
from typing import NamedTuple

from genelang.diagnostics import Diagnostic, InputError
from genelang.ir.network import Network
from genelang.model.expression import COMPARISONS, TIME, Apply, Expr, Signal, difference, names, reads_time, walk
from genelang.model.parts import StaticNoise


class Switches(NamedTuple):
    """Those of one noise. A discrete one has none that matter."""

    splitting: tuple[Expr, ...]  # at whose zeros the integral is split, at the time of observation
    smooth: bool  # whether it has no switch at all
    steps: tuple[Expr, ...]  # at which the likelihood jumps, and not only its slope
    whole: frozenset[str]  # the whole numbers that steps read

    @property
    def timed(self) -> bool:
        return reads_time(*self.splitting)


@lru_cache(maxsize=128)
def switches_of(network: Network, noise: str) -> Switches:
    """Raises for a step that the integral cannot be split at."""
    model = network.model
    (own,) = (part for part in model.static_noises if part.name == noise)
    if own.discrete:
        return Switches((), True, (), frozenset())
    whole = {*model.counted, *(part.name for part in model.static_noises if part.discrete)}
    others = {*whole, *model.tables, *(part.name for part in model.noises)}
    others |= {part.name for part in model.static_noises if part is not own}
    found = [(expr, step) for expr, step in _all_switches(network) if noise in names(expr)]
    splitting = [
        expr
        for expr, step in found
        if step is not None and (not (read := names(expr) & others) or (step and len(read) == 1 and read <= whole))
    ]
    if any(step and expr not in splitting for expr, step in found):
        raise step_error(own, "that also reads several counts, an input or another continuous noise")
    if any(noise in names(node) for node in walk(*_expressions(network)) if _is_staircase(node)):
        raise step_error(own, "by mod")
    steps = tuple(dict.fromkeys(expr for expr, step in found if step))
    return Switches(tuple(dict.fromkeys(splitting)), not found, steps, frozenset(names(*steps) & whole))


@lru_cache(maxsize=128)
def read_by_switches(network: Network) -> set[str]:
    """The names in which the likelihood may have a kink or a step."""
    return names(*(expr for expr, _ in _all_switches(network)))


def step_error(noise: StaticNoise, kind: str) -> InputError:
    cause = f"the likelihood cannot be integrated over {noise.name}, which decides a sudden change {kind}"
    help = "make the change smooth, as with hill(...), or let a binomial noise say which cells are of which kind"
    return InputError(Diagnostic(cause, noise.span, help))


def _is_staircase(node: Expr) -> bool:
    return isinstance(node, Apply) and node.op == "mod" and not reads_time(node)


def _expressions(network: Network) -> list[Expr]:
    model = network.model
    knots = [part for table in model.tables.values() for knot in table.knots for part in knot]
    return [model.expand(expr) for expr in (*model.dynamics, *network.readings, *knots)]


def _all_switches(network: Network) -> Iterator[tuple[Expr, bool | None]]:
    """Each with whether it is a step. None marks an expression that may cause kinks anywhere."""
    model = network.model
    observed = set(walk(*map(model.expand, network.readings)))
    for node in walk(*_expressions(network)):
        if isinstance(node, Signal):
            yield node.time, None
        elif isinstance(node, Apply) and node.op in COMPARISONS:
            # A rate that jumps in time leaves a kink in the counts.
            yield difference(*node.operands), not reads_time(node) or node in observed
        elif isinstance(node, Apply) and node.op in ("min", "max"):
            yield from ((difference(*pair), False) for pair in combinations(node.operands, 2))
        elif isinstance(node, Apply) and node.op in ("abs", "mod", "signal"):
            yield (node.operands[0], False) if node.op == "abs" else (node, None)
    yield from ((difference(TIME, model.expand(event.time)), True) for event in model.interventions)
    for one, other in combinations(model.interventions, 2):
        # The order of two interventions matters where one sets what the other sets or reads.
        if any(
            a.assignments.keys() & {*b.assignments, *model.reads(*b.expressions)} for a, b in permutations((one, other))
        ):
            yield difference(model.expand(one.time), model.expand(other.time)), True
    yield difference(TIME, model.expand(model.start.time)), False
    for table in model.tables.values():
        yield from ((model.expand(time), None) for time, _ in table.knots)
    if not network.stationary:
        yield from ((model.expand(species.lasts), None) for species in model.species if species.lasts)
