"""A model to SBML Level 3 Version 2."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import libsbml

from genelang.data.input_files import read_knots
from genelang.data.load import levels_in, load_data
from genelang.diagnostics import Diagnostic, InputError
from genelang.model.checked import CheckedModel, level_name
from genelang.model.evaluate import evaluate
from genelang.model.expression import TIME, Expr, Number, apply, difference, names
from genelang.model.parts import SECONDS, Distribution, Reaction
from genelang.model.printing import number_text
from genelang.model.rewrite import fitted_text
from genelang.sbml import Converted
from genelang.sbml.annotation import Carried, attach, fingerprint
from genelang.sbml.core import Core, unseen
from genelang.sbml.importing import portable_path
from genelang.sbml.mathml import to_mathml


def export_sbml(model: CheckedModel) -> Converted:
    """The notes say what other tools will not see. Dynamics that they would get wrong raise an InputError."""
    if refusals := list(_refusals(model)):
        raise InputError(*refusals)
    writer = _Writer(model)
    # Read back, so that the fingerprint and the values are those that an import will find.
    document = libsbml.readSBMLFromString(libsbml.writeSBMLToString(writer.document))
    written = document.getModel()
    carried = Carried(
        fitted_text(model, dict(_listed_starts(model)), portable_path, dict(_inlined_tables(model))).split("\n"),
        fingerprint(written),
        {id: name for name, id in writer.ids.items() if id != name},
        {each.getId(): each.getValue() for each in written.getListOfParameters() if each.isSetValue()},
    )
    attach(written, carried)
    return Converted(libsbml.writeSBMLToString(document), tuple(unseen(model)))


def _refusals(model: CheckedModel) -> Iterator[Diagnostic]:
    wrong = "so other tools would simulate another model"
    for reaction in model.reactions:
        for burst in reaction.bursts:
            cause = f"SBML has no bursts of random size, such as this one of {burst.species}, {wrong}"
            yield Diagnostic(cause, reaction.span, "write the burst as a short-lived active state of a gene")
    for species in model.species:
        if species.lasts is not None:
            cause = f"SBML has no molecule that lasts a fixed time, as {species.name} does, {wrong}"
            yield Diagnostic(cause, species.span, "write the delay as a chain of first-order steps")
    for noise in model.noises:
        yield Diagnostic(f"SBML has no noise such as {noise.name}, {wrong}", noise.span, "write it as a species")


def _listed_starts(model: CheckedModel) -> Iterator[tuple[str, float]]:
    """A parameter that has one level set stays fitted only if it lists them all, and the data say which there are."""
    for part in model.parameters:
        if part.per and part.levels and part.value is not None and not part.fixed:
            data = load_data(model) if all(block.path.is_file() for block in model.data) else ()
            for level in (*levels_in(model, data, part.per).values(), *dict(part.levels)):
                yield level_name(part.name, level), dict(part.levels).get(level, part.value)


def _inlined_tables(model: CheckedModel) -> Iterator[tuple[str, str]]:
    """An input's file would not travel with the SBML, so its points do."""
    for name, table in model.tables.items():
        if table.file and not names(*filter(None, [table.file.where])) & {each.name for each in model.covariates}:
            knots = zip(*read_knots(model, table.file, model.values()), strict=True)
            points = [f"{number_text(time)}: {number_text(value)}" for time, value in knots]
            yield name, f"{table.kind if len(points) > 1 or table.kind == 'steps' else 'linear'}({', '.join(points)})"


def _ascii(name: str) -> str:
    """An id has only ASCII letters, so γ becomes gamma."""
    letters = (c if c.isascii() else unicodedata.name(c, "").split(" WITH ")[0].split(" ")[-1].lower() for c in name)
    return re.sub(r"\W|^(?=\d)|^$", "_", "".join(letters), flags=re.ASCII)


class _Writer:
    def __init__(self, model: CheckedModel) -> None:
        self.core = core = Core(model)
        self.document = libsbml.SBMLDocument(3, 2)
        self.sbml = self.document.createModel()
        declared = [*model.counted, *core.numbers, *core.initial, *core.rules]
        self.ids = {name: name for name in declared if name.isascii()}
        self.taken = set(self.ids)
        self.ids |= {name: self._fresh(_ascii(name)) for name in declared if not name.isascii()}
        self._units(model)
        compartment = self._named(self.sbml.createCompartment(), "cell")
        compartment.setSize(1.0)
        compartment.setSpatialDimensions(3)
        compartment.setConstant(True)
        starts: dict[str, Expr | Distribution] = {
            state: Number(gene.copies * (state == gene.states[0])) for gene in model.genes for state in gene.states
        }
        for name, start in (starts | {species.name: species.start for species in model.species}).items():
            self._species(name, start.arguments["mean"] if isinstance(start, Distribution) else start, compartment)
        for name in (*core.numbers, *core.initial, *core.rules):
            self._parameter(name)
        for number, reaction in enumerate(model.reactions, 1):
            self._reaction(f"reaction_{number}", reaction, model)
        for number, intervention in enumerate(model.interventions, 1):
            event = self._named(self.sbml.createEvent(), f"intervention_{number}")
            # Interventions at one time act in the order of the file, each on the counts that the last one left.
            event.setUseValuesFromTriggerTime(False)
            if len(model.interventions) > 1:
                self._math(event.createPriority(), Number(-number))
            trigger = event.createTrigger()
            trigger.setInitialValue(False)
            trigger.setPersistent(True)
            self._math(trigger, apply(">=", TIME, core.plain(difference(intervention.time, model.start.time))))
            for name, value in intervention.assignments.items():
                assignment = event.createEventAssignment()
                assignment.setVariable(self.ids[name])
                self._math(assignment, core.plain(value))

    def _fresh(self, id: str) -> str:
        while id in self.taken:
            id += "_"
        self.taken.add(id)
        return id

    def _named(self, element: Any, name: str, declared: bool = False) -> Any:
        element.setId(self.ids[name] if declared else self._fresh(name))
        if declared and self.ids[name] != name:
            element.setName(name)
        return element

    def _math(self, element: Any, expr: Expr) -> None:
        element.setMath(to_mathml(expr, self.ids))

    def _units(self, model: CheckedModel) -> None:
        if model.title:
            self.sbml.setName("".join(filter(str.isprintable, model.title)))
        self.sbml.setSubstanceUnits("item")
        self.sbml.setExtentUnits("item")
        self.sbml.setVolumeUnits("litre")
        if model.time_unit:
            definition = self.sbml.createUnitDefinition()
            definition.setId(model.time_unit)
            unit = definition.createUnit()
            unit.initDefaults()
            unit.setKind(libsbml.UNIT_KIND_SECOND)
            unit.setMultiplier(SECONDS[model.time_unit])
            self.sbml.setTimeUnits(model.time_unit)

    def _species(self, name: str, start: Expr, compartment: Any) -> None:
        species = self._named(self.sbml.createSpecies(), name, declared=True)
        species.setCompartment(compartment.getId())
        species.setHasOnlySubstanceUnits(True)
        species.setBoundaryCondition(False)
        species.setConstant(False)
        if names(start):
            self._initial(name, self.core.plain(start))
        else:
            species.setInitialAmount(float(evaluate(start, {})))

    def _initial(self, name: str, value: Expr) -> None:
        assignment = self.sbml.createInitialAssignment()
        assignment.setSymbol(self.ids[name])
        self._math(assignment, value)

    def _parameter(self, name: str) -> None:
        parameter = self._named(self.sbml.createParameter(), name, declared=True)
        parameter.setConstant(name not in self.core.rules)
        if name in self.core.numbers:
            parameter.setValue(self.core.numbers[name])
        elif name in self.core.initial:
            self._initial(name, self.core.initial[name])
        else:
            rule = self.sbml.createAssignmentRule()
            rule.setVariable(self.ids[name])
            self._math(rule, self.core.rules[name])

    def _reaction(self, id: str, reaction: Reaction, model: CheckedModel) -> None:
        element = self._named(self.sbml.createReaction(), id)
        element.setReversible(False)
        for create, side in ((element.createReactant, reaction.reactants), (element.createProduct, reaction.products)):
            for name, count in side.items():
                reference = create()
                reference.setSpecies(self.ids[name])
                reference.setStoichiometry(count)
                reference.setConstant(True)
        for name in sorted(
            model.reads(reaction.rate).intersection(model.counted) - {*reaction.reactants, *reaction.products}
        ):
            element.createModifier().setSpecies(self.ids[name])
        self._math(element.createKineticLaw(), self.core.law(reaction))
