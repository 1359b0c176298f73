"""SBML's units of substance and of time."""

from __future__ import annotations

import math
from typing import Any

import libsbml

from genelang.model.parts import SECONDS
from genelang.sbml.document import Document
from genelang.sbml.mathml import AVOGADRO

_MOLECULES = {"item": 1.0, "dimensionless": 1.0, "mole": AVOGADRO, "avogadro": AVOGADRO}


def _size(model: Any, unit: str, bases: dict[str, float]) -> float | None:
    """A unit as a multiple of the base units given, if it is one."""
    definition = model.getUnitDefinition(unit)
    if definition is None:
        return bases.get(unit)
    size = 1.0
    for part in definition.getListOfUnits():
        base = bases.get(libsbml.UnitKind_toString(part.getKind()))
        if base is None or part.getExponentAsDouble() != 1 or abs(part.getScale()) > 100:
            return None
        size *= base * part.getMultiplier() * 10.0 ** part.getScale()
    return size if 0 < size < math.inf else None


def _default(model: Any, level_2: str, level_3: str) -> str:
    """Level 2 has moles and seconds unless a file says otherwise, but files that say nothing seldom mean them."""
    return level_3 if model.getLevel() > 2 else level_2 if model.getUnitDefinition(level_2) else ""


def molecules(document: Document, element: Any) -> float:
    """The molecules in one unit of a species, or of a reaction's extent."""
    model = document.model
    unit = element.getSubstanceUnits() if isinstance(element, libsbml.Species) else model.getExtentUnits()
    unit = unit or _default(model, "substance", model.getSubstanceUnits())
    if not unit or (unit == "substance" and model.getUnitDefinition(unit) is None):
        document.note("The file states no unit of substance, so its amounts are read as numbers of molecules.")
        return 1.0
    size = _size(model, unit, _MOLECULES)
    if size is None:
        document.refuse(element, f"amounts in {unit}, which is no number of molecules", "use items or moles")
    return size or 1.0


def time_unit(document: Document) -> str | None:
    unit = _default(document.model, "time", document.model.getTimeUnits())
    seconds = _size(document.model, unit, {"second": 1.0}) if unit else None
    found = next((name for name, length in SECONDS.items() if seconds and math.isclose(length, seconds)), None)
    if seconds and not found:
        document.note(f"The unit of time is {seconds:g} s, which has no name here. Times and rates stay in it.")
    return found
