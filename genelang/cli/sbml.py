"""`genelang import` and `genelang export`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from genelang.cli.options import NO_CHANGES, Changes, Json, ModelFile
from genelang.cli.output import note, print_json

if TYPE_CHECKING:
    from genelang.sbml import Converted


def import_(file: Annotated[Path, Parameter(help="SBML of Level 2 or 3.")], /, *, json: Json = False) -> None:
    """Turn SBML into a .gene file, on standard output. What the language cannot say is refused by name."""
    from genelang.sbml.importing import import_sbml

    _show(import_sbml(file), json)


def export(model: ModelFile, /, *, changes: Changes = NO_CHANGES, json: Json = False) -> None:
    """Turn a .gene file into SBML, on standard output. What SBML has no word for travels as an annotation."""
    from genelang.sbml.exporting import export_sbml

    _show(export_sbml(changes.load(model)), json)


def _show(converted: Converted, json: bool) -> None:
    if json:
        print_json({"text": converted.text, "notes": converted.notes})
        return
    sys.stdout.write(converted.text)
    for text in converted.notes:
        note(f"note: {text}")
