"""What `show` prints: the propensities, the generator's structure and the moment equations."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from genelang.diagnostics import Diagnostic, GenelangError, InputError
from genelang.model.checked import CheckedModel
from genelang.model.expression import product
from genelang.model.printing import expression_text, scheme_text
from genelang.solvers.solve import default_method
from genelang.symbolic.propensity import ways


def describe(model: CheckedModel, latex: bool = False, code: bool = False) -> str:
    if latex and code:
        raise InputError(Diagnostic("--latex and --code cannot be shown together", mend="ask for one at a time"))
    if code:
        return _source(model)
    from genelang.solvers.fsp.describe import describe as generator_text
    from genelang.symbolic.moments_text import moment_text

    if latex:
        sections = {"Propensities": partial(_propensities_latex, model)}
    else:
        sections = {"Propensities": partial(_propensities, model), "Generator (FSP)": partial(generator_text, model)}
    sections["Moment equations (LNA)"] = partial(moment_text, model, latex)
    return "\n\n".join(_section(heading, write, latex) for heading, write in sections.items())


def _section(heading: str, write: Callable[[], str], latex: bool) -> str:
    """A method that cannot take the model says why, and the others are still shown."""
    try:
        text = write().strip("\n")
    except GenelangError as error:
        text = f"{'%' if latex else ' '} None: {error.diagnostics[0].cause}."
    return f"% {heading}\n{text}" if latex else f"{heading}\n{text}"


def _propensities(model: CheckedModel) -> str:
    schemes = [scheme_text(reaction) for reaction in model.reactions]
    width = max(map(len, schemes), default=0)
    lines = [
        f"  {scheme:{width}}   {expression_text(product(reaction.rate, ways(reaction)))}"
        for scheme, reaction in zip(schemes, model.reactions, strict=True)
    ]
    return "\n".join(lines)


def _source(model: CheckedModel) -> str:
    if default_method(model) == "lna":
        from genelang.solvers.lna.program import source as lna_source

        return lna_source(model)
    from genelang.solvers.fsp.describe import source

    return source(model)
