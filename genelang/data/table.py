"""A table's columns, without the rows that are no part of it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from genelang.data.header import Layout, Wanted, filled, find_layout, is_comment
from genelang.data.numbers import Entry, Notation, is_number, text_of
from genelang.data.sheets import SPACES, Row, read_sheets
from genelang.diagnostics import Span

_WORDS = "sum|summe|gesamt|mean|mittelwert|average|avg|median|sd|sem|std|stdev|min|max"
SUMMARY = re.compile(rf"(.* )?(sub)?totals?( .*|:)?|(\D* )?({_WORDS})( \D*|:)?", re.IGNORECASE)
_LABELS = 3  # a row of totals has its label in one of the first columns


@dataclass(frozen=True, eq=False)
class Column:
    """Row i holds `entries[codes[i]]`, so each distinct entry is read once."""

    entries: Sequence[Entry]
    codes: np.ndarray

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Column:
        index = {entry: code for code, entry in enumerate(dict.fromkeys(entries))}
        return cls(list(index), np.fromiter(map(index.__getitem__, entries), np.int32, len(entries)))

    @cached_property
    def texts(self) -> np.ndarray:
        """Objects, so that one long remark does not widen every row."""
        return np.array([text_of(entry) for entry in self.entries], object)[self.codes]

    def content(self) -> bytes:
        """For a digest."""
        return repr(self.entries).encode() + self.codes.tobytes()


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    digest: str
    names: Sequence[str]
    columns: Mapping[int, Column]  # the wanted ones, by position
    row: np.ndarray
    notation: Notation
    left_out: tuple[tuple[str, np.ndarray], ...] = ()

    def without(self, dropped: np.ndarray, reason: str) -> Table:
        if not dropped.any():
            return self
        columns = {at: Column(column.entries, column.codes[~dropped]) for at, column in self.columns.items()}
        left_out = (*self.left_out, (reason, self.row[dropped]))
        return replace(self, columns=columns, row=self.row[~dropped], left_out=left_out)

    def label(self, position: int) -> str:
        """A column's name, with its position where several share it."""
        name = self.names[position]
        return name if self.names.count(name) == 1 else f"{name} (no. {position + 1})".strip()


def read_table(path: Path, wanted: Wanted, span: Span | None, sheet: str | None = None) -> Table:
    layout = find_layout(read_sheets(path, sheet, span), wanted)
    names = layout.names
    kept = [at for at, name in enumerate(names) if at < _LABELS or wanted.named(name) or wanted.matched(name)]
    entries: dict[int, list[Entry]] = {position: [] for position in kept}
    numbers: list[int] = []
    left_out: dict[str, list[int]] = {}
    rows = body_rows(layout, left_out)
    while chunk := list(islice(rows, 500)):
        numbers += [number for number, _ in chunk]
        for position, column in entries.items():
            column += [row[position] for _, row in chunk]
    columns = {position: Column.of(column) for position, column in entries.items()}
    reasons = tuple((reason, np.array(rows)) for reason, rows in left_out.items())
    table = Table(
        layout.sheet.name, layout.sheet.digest, names, columns, np.array(numbers, int), layout.notation, reasons
    )
    return table.without(_summaries(table), "a total or other summary")


def body_rows(layout: Layout, left_out: dict[str, list[int]]) -> Iterator[Row]:
    """The rows under the header, each as wide as it. Comments, repeated headers and closing notes go to `left_out`."""
    width, names = len(layout.names), [name.casefold() for name in layout.names]
    # Where every row begins with #, as in #1 and #2, that is its label.
    labelled = all(is_comment(row) for _, row in layout.rows() if filled(row))
    notes: list[Row] = []  # rows of words, which are notes if no other row follows
    previous, probe = layout.first - 1, 0  # a row that has a number where the last one had is quickly known for data
    if layout.above:
        left_out["above the header"] = layout.above
    for number, row in layout.rows():
        usual = len(row) == width and str(row[probe])[:1].isdigit() and "#" not in str(row[0])
        if not usual or row[probe] == layout.names[probe]:
            present = filled(row)
            if not present:
                continue
            if is_comment(row) and not labelled:
                left_out.setdefault("a comment", []).append(number)
                continue
            texts = [str(entry).strip('\ufeff" ').casefold() for entry in present]
            if texts == filled(names) and not all(map(is_number, texts)):
                left_out.setdefault("the header again", []).append(number)
                continue
            prose = notes or number > previous + 1 or " " in texts[0]
            if prose and any(map(text_of, present)) and not any(map(is_number, present)):
                notes.append((number, row))
                continue
            row = _fitted(layout, number, row)
            probe = next((at for at, entry in enumerate(row) if str(entry)[:1].isdigit()), probe)
        if notes:
            yield from ((at, _fitted(layout, at, words)) for at, words in notes)
            notes = []
        previous = number
        yield number, row
    if notes:
        left_out["a note under the table"] = [number for number, _ in notes]


def _fitted(layout: Layout, number: int, row: list[Any]) -> list[Any]:
    width = len(layout.names)
    if filled(row[width:]) or (layout.separator == SPACES and len(row) < width):
        mend = {
            SPACES: "between aligned columns, write NA for a missing value and put quotes around a text with spaces",
            ",": "a comma within a number or a text needs quotes around it; or save the table with semicolons",
        }.get(layout.separator, "give each column a name in the header")
        cause = f"this row has {len(row)} entries, but the table has {width} columns"
        raise layout.sheet.error(cause, mend, number)
    return row[:width] + [""] * (width - len(row))


def _summaries(table: Table) -> np.ndarray:
    """Rows labelled Total, Mean and the like. Such a word may also name a condition, so it counts only among
    numbers, or where it stands once: at the end, or as a spreadsheet's subtotal."""
    found = np.zeros(len(table.row), bool)
    for position in range(min(_LABELS, len(table.names))):
        column = table.columns[position]
        labels = {
            code: word
            for code, word in enumerate(column.entries)
            if isinstance(word, str) and not word[-1:].isdigit() and SUMMARY.fullmatch(word.strip())
        }
        if not labels:
            continue
        marked = np.isin(column.codes, list(labels))
        others = [entry for code, entry in enumerate(column.entries) if code not in labels and text_of(entry)]
        once = marked & (np.bincount(column.codes)[column.codes] == 1)
        subtotals = np.isin(column.codes, [code for code, word in labels.items() if "total" in word.casefold()])
        found |= np.logical_and.accumulate(once[::-1])[::-1] | (once & subtotals)
        if all(map(is_number, others)) and 2 * marked.sum() < len(marked):
            found |= marked if others else subtotals
    return found
