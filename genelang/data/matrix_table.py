"""A count matrix from a table with genes in rows."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from genelang.data.faults import Faults, rows_text
from genelang.data.frames import frame_column, frame_series
from genelang.data.header import Wanted, find_layout, plain
from genelang.data.matrix import CountMatrix, assemble, first_non_count
from genelang.data.numbers import Entry, Notation, is_number, text_of
from genelang.data.sheets import Row, read_sheets
from genelang.data.table import Column, Table, body_rows
from genelang.diagnostics import Diagnostic, InputError
from genelang.model.checked import CheckedModel
from genelang.model.parts import DataBlock

_ANNOTATION = re.compile(
    r"chr(om(osome)?)?|start|end|strand|(gene.?)?length|entrez.*|gene.?id|total.*|sum|mean|average"
)
_TOTAL = re.compile(
    r"((grand|column) )?(totals?|sum):?|__.*", re.IGNORECASE
)  # HTSeq ends with __no_feature and the like
_CELLS = re.compile(r"(cell|barcode)s?([ _.]?(id|name|barcode))?")


def read_matrix_table(model: CheckedModel, block: DataBlock) -> CountMatrix:
    layout = find_layout(read_sheets(block.path, block.sheet, block.span), Wanted(header=block.header))
    left_out: dict[str, list[int]] = {}
    cells = Table(layout.sheet.name, layout.sheet.digest, layout.names, {}, np.zeros(0, int), layout.notation)
    return _matrix(model, block, cells, body_rows(layout, left_out), left_out)


def frame_matrix(model: CheckedModel, block: DataBlock, frame: Any) -> CountMatrix:
    """Genes are named by a pandas frame's index, or else by the first column."""
    series = frame_series(frame)
    if hasattr(frame, "index") and not any(frame.index.names) and frame.index.inferred_type != "integer":
        series.insert(0, ("", frame.index))
    names, columns = [str(name) for name, _ in series], [frame_column(values) for _, values in series]
    digest = hashlib.sha256(repr(names).encode())
    for column in columns:
        digest.update(column.content())
    rows = ((at, [column.entries[column.codes[at]] for column in columns]) for at in range(len(columns[0].codes)))
    return _matrix(
        model, block, Table("the data frame", digest.hexdigest(), names, {}, np.zeros(0), Notation()), rows, {}
    )


def _matrix(
    model: CheckedModel, block: DataBlock, table: Table, rows: Iterable[Row], left_out: dict[str, list[int]]
) -> CountMatrix:
    observation, faults, rows = _observation(model, block), Faults(table.name, block.span), iter(rows)
    sample = list(islice(rows, 50))
    label, kept, remarks = _columns(table.names, [row for _, row in sample], faults)
    values = _Values(table.notation)
    genes, indices, data = [], [np.zeros(0, np.int32)], [np.zeros(0)]
    for number, row in chain(sample, rows):
        gene = row[label].strip() if isinstance(row[label], str) else text_of(row[label])
        if _TOTAL.fullmatch(gene):
            left_out.setdefault("a total, and no gene", []).append(number)
            continue
        counts = np.fromiter(map(values.__getitem__, map(row.__getitem__, kept)), float, len(kept))
        if values.faults:
            at = next(at for at in kept if row[at] in values.faults)
            faults.add(*values.faults[row[at]], row=number, column=table.label(at))
            faults.stop()
        genes.append(gene or f"row {number}")
        indices.append(np.flatnonzero(counts).astype(np.int32))
        data.append(counts[indices[-1]])
    if len(set(genes)) < len(genes) and sum(map(is_number, genes)) > len(genes) / 2:
        faults.add("the first column holds counts, and no gene's name", "put the names in a column before the counts")
        faults.stop()
    starts = np.cumsum([len(part) for part in data])
    layer = csr_array((np.concatenate(data), np.concatenate(indices), starts), (len(genes), len(kept)))
    remarks += [f"left out, {rows_text(np.array(numbers))}: {reason}" for reason, numbers in left_out.items()]
    names = Column.of([table.names[at] for at in kept])
    cells = replace(table, names=["cell"], columns={0: names}, row=np.arange(len(kept)))
    return assemble(model, block, cells, genes, {observation: layer}, remarks)


class _Values(dict[Entry, float]):
    """Reads each distinct entry once, and keeps the cause and mend for any that is no count."""

    def __init__(self, notation: Notation) -> None:
        self.notation = notation
        self.faults: dict[Entry, tuple[str, str]] = {}

    def __missing__(self, entry: Entry) -> float:
        values, faults = self.notation.read([entry, "0"])  # among counts, some are plain whole numbers
        if wrong := first_non_count(values):
            faults[0] = wrong[1:]
        if faults:
            self.faults[entry] = faults[0]
        self[entry] = float(np.round(values[0]))
        return self[entry]


def _observation(model: CheckedModel, block: DataBlock) -> str:
    names = [part.name for part in model.observations]
    names = [name for name in names if name in block.bindings] or names
    if len(names) != 1:
        cause = f"a table holds one count for each gene and cell, but the model observes {', '.join(names)}"
        mend = "keep one `observe` line, or give AnnData with a layer for each observation"
        raise InputError(Diagnostic(cause, model.observations[-1].span, mend))
    return names[0]


def _columns(names: Sequence[str], sample: list[list[Entry]], faults: Faults) -> tuple[int, list[int], list[str]]:
    """The column that names the genes, those that are cells, and what is said of the others."""
    entries = [[row[at] for row in sample if text_of(row[at])] for at in range(len(names))]
    used = [at for at, name in enumerate(names) if name or entries[at]]
    wordy = [bool(column) and not any(map(is_number, column)) for column in entries]
    if not sample or len(used) < 2 or all(wordy):
        faults.add("a count matrix needs a row for each gene: its name, and a count for each cell")
        faults.stop()
    # Rows that R or pandas has numbered may have their names in the next column.
    label = used[1] if not names[used[0]] and wordy[used[1]] > wordy[used[0]] else used[0]
    if _CELLS.fullmatch(plain(names[label])):
        faults.add("the rows of this table are cells", "transpose it, so that each row is a gene", column=names[label])
    following = [at for at in used if at > label]
    if not is_number(names[label]) and names[label] and not plain(names[label]).startswith("gene"):
        headers = [names[at] for at in following]
        if len(set(headers)) < len(headers) and all(is_number(header) for header in headers):
            faults.add("the first row holds counts, and no cell's name", "add to the data block: no header")
    faults.stop()
    other = [at for at in following if wordy[at] or _ANNOTATION.fullmatch(plain(names[at]))]
    remarks = [f"left out, since they are no cells: the columns {', '.join(names[at] for at in other)}"] * bool(other)
    return label, [at for at in following if at not in other], remarks
