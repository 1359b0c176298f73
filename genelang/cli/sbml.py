"""`genelang import` and `genelang export`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from genelang.cli.options import NO_CHANGES, Changes, ModelFile
from genelang.cli.output import note

if TYPE_CHECKING:
    from genelang.sbml import Converted


def import_(file: Annotated[Path, Parameter(help="SBML of Level 2 or 3.")], /) -> None:
    """Turn SBML into a .gene file, on standard output. What the language cannot say is refused by name."""
    from genelang.sbml.importing import import_sbml

    _show(import_sbml(file))


def export(model: ModelFile, /, *, changes: Changes = NO_CHANGES) -> None:
    """Turn a .gene file into SBML, on standard output. What SBML has no word for travels as an annotation."""
    from genelang.sbml.exporting import export_sbml

    _show(export_sbml(changes.load(model)))


def _show(converted: Converted) -> None:
    sys.stdout.write(converted.text)
    for text in converted.notes:
        note(f"note: {text}")
