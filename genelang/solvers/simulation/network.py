"""A model's reactions as the arrays that the simulator reads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from genelang.kernels.simulation.arrays import BURSTS, QUEUED, REFRESH, THINNED, Network
from genelang.model.checked import CheckedModel
from genelang.model.expression import ZERO, Expr, Name, Number, names, product, reads_time, substitute
from genelang.model.parts import Reaction
from genelang.symbolic.lower import Lowering
from genelang.symbolic.propensity import propensity
from genelang.symbolic.tape import record


class Compiled:
    """It holds no numbers, so one serves every condition. Only rates that read the state need generated code."""

    def __init__(self, model: CheckedModel) -> None:
        self.model = model
        self.variables = (*model.counted, *(noise.name for noise in model.noises))
        self.lowering = lower = Lowering(model, self.variables)
        self.index = index = {name: i for i, name in enumerate(self.variables)}
        self.lasting = [species for species in model.species if species.lasts is not None]
        self.bursts = [(j, burst) for j, reaction in enumerate(model.reactions) for burst in reaction.bursts]
        self.assignments = [(i, *pair) for i, at in enumerate(model.interventions) for pair in at.assignments.items()]

        split = [_split(reaction) for reaction in model.reactions]
        rates = [lower(rate) for rate, _ in split]
        read = [{int(name[1:]) for name in names(rate) if name[0] == "x"} for rate in rates]
        self.watched = set[int]().union(*read)  # the variables that rates read
        calm: dict[Expr, Expr] = {Name(f"x{index[noise.name]}"): ZERO for noise in model.noises}
        formulas = [*rates, *(substitute(rate, calm) for rate in rates)]
        bursts = [
            (j, index[b.species], b.family == "geometric", len(formulas) + k) for k, (j, b) in enumerate(self.bursts)
        ]
        formulas += [lower(burst.mean) for _, burst in self.bursts]
        assignments = [(i, index[name], len(formulas) + k) for k, (i, name, _) in enumerate(self.assignments)]
        formulas += [lower(value) for _, _, value in self.assignments]
        tapes = [record([formula])[0] for formula in formulas]

        one = len(self.variables)
        queue_of = np.full(one + 1, -1, np.intp)
        queue_of[[index[species.name] for species in self.lasting]] = range(len(self.lasting))
        factors = np.array([[*map(index.get, reactants), one, one][:2] for _, reactants in split], np.uintp).reshape(
            -1, 2
        )
        changed = np.full((len(rates), max((len(r.change) for r in model.reactions), default=0)), one, np.uintp)
        steps, flags = np.zeros(changed.shape), np.zeros(len(rates), np.intp)
        for j, reaction in enumerate(model.reactions):
            moved = [index[name] for name in reaction.change]
            changed[j, : len(moved)], steps[j, : len(moved)] = moved, list(reaction.change.values())
            moved += [index[burst.species] for burst in reaction.bursts]
            flags[j] = THINNED * reads_time(rates[j]) + REFRESH * bool(self.watched.intersection(moved))
            flags[j] += BURSTS * bool(reaction.bursts) + QUEUED * (queue_of[moved] >= 0).any()
        of_state = [j for j, rate in enumerate(rates) if read[j] and not reads_time(rate)]
        self.network = Network(
            first=factors[:, 0].copy(),
            second=factors[:, 1].copy(),
            offset=1.0 * ((factors[:, 0] == factors[:, 1]) & (factors[:, 0] != one)),
            changed=changed,
            steps=steps,
            flags=flags,
            noisy=np.array([any(i >= len(model.counted) for i in variables) for variables in read], bool),
            of_time=np.array([j for j in range(len(rates)) if not read[j]], np.intp),
            of_state=np.array(of_state, np.intp),
            of_both=np.array([j for j, rate in enumerate(rates) if read[j] and reads_time(rate)], np.intp),
            address=_generated([rates[j] for j in of_state]) if of_state else 0,
            tape=np.concatenate([np.zeros((0, 4)), *tapes]),
            formulas=np.cumsum([0, *map(len, tapes)], dtype=np.intp),
            bursts=np.array(bursts, np.intp).reshape(-1, 4),
            assignments=np.array(assignments, np.intp).reshape(-1, 3),
            lasting=np.array(
                [(index[s.name], index[s.becomes] if s.becomes else -1) for s in self.lasting], np.intp
            ).reshape(-1, 2),
            queue_of=queue_of,
        )


def _split(reaction: Reaction) -> tuple[Expr, list[str]]:
    """The propensity as a rate and up to two reactant molecules, whose counts the kernel multiplies in."""
    molecules = [name for name, count in reaction.reactants.items() for _ in range(min(count, 3))]
    if not reaction.mass_action or len(molecules) > 2:
        return propensity(reaction), []
    return product(reaction.rate, Number(0.5 if len(set(molecules)) < len(molecules) else 1.0)), molecules


def _generated(rates: Sequence[Expr]) -> int:
    from genelang.codegen.expressions import expression_source
    from genelang.codegen.module import load
    from genelang.symbolic.algebra import to_sympy

    return load(expression_source({"rates": [to_sympy(rate) for rate in rates]})).address("rates")
