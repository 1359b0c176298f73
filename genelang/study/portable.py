"""The fitted model and the tables that it reads, as files that work wherever they are moved together."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from genelang.data.cells import Cells
from genelang.data.input_files import input_table
from genelang.diagnostics import Diagnostic, InputError
from genelang.model.gather import text_source
from genelang.model.rewrite import fitted_text
from genelang.study.provenance import FITTED_MODEL, sha256
from genelang.study.result import Fit
from genelang.syntax import tree as ast
from genelang.syntax.parse import parse


def portable_files(fit: Fit) -> tuple[dict[str, bytes], list[str]]:
    """The files by relative name, and the SHA-256 of each data block's table among them.

    A file is copied byte for byte. Cells from a data frame, or from a file that has since changed, are written out.
    """
    model = fit.model
    files: dict[str, bytes] = {}
    copies: dict[Path, str] = {}

    def add(name: str, content: bytes) -> str:
        name = re.sub(r'["\\:*?<>|\x00-\x1f]', "_", name)  # what a model's text or some file system cannot hold
        label, number = f"data/{name}", 1
        while label.casefold() in map(str.casefold, files):
            label = f"data/{(number := number + 1)}_{name}"
        files[label] = content
        return label

    def copy(path: Path, digest: str) -> bool:
        if path not in copies and path.is_file() and sha256(content := path.read_bytes()) == digest:
            copies[path] = add(path.name, content)
        return path in copies and sha256(files[copies[path]]) == digest

    for file in filter(None, (table.file for table in model.tables.values())):
        if not copy(file.path, input_table(model, file).table.digest):
            cause = f"{file.path.name} has changed since it was read, so the result cannot be saved with it"
            raise InputError(Diagnostic(cause, file.span, "put the file back as it was, or fit again"))
    blocks, digests = {}, []
    for index, cells in enumerate(fit.data):
        if copy(cells.block.path, cells.digest):
            digests.append(cells.digest)
            continue
        columns = _columns(cells)
        name = add("cells.csv", table_bytes(columns.items()))
        blocks[index] = _block_text(name, cells, columns)
        digests.append(sha256(files[name]))
    written_out = {fit.data[index].block.path for index in blocks}

    def relocate(path: Path) -> str:
        if path not in copies and path not in written_out:  # read only under a choice that was not taken
            copies[path] = add(path.name, path.read_bytes())
        return copies.get(path, "cells.csv")

    text = fitted_text(model, fit.estimates, relocate)
    return {FITTED_MODEL: _with_blocks(text, blocks).encode(), **files}, digests


def table_bytes(columns: Collection[tuple[str, np.ndarray]]) -> bytes:
    """CSV with every digit."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(name for name, _ in columns)
    writer.writerows(zip(*(column.tolist() for _, column in columns), strict=True))
    return text.getvalue().encode()


def _columns(cells: Cells) -> dict[str, np.ndarray]:
    columns: dict[str, Any] = {
        "source row": cells.row,
        "t": cells.time,
        "trace": None if cells.trace is None else np.array(cells.trace_names)[cells.trace],
        "replicate": cells.replicate,
        **cells.covariates,
        **cells.observed,
        "weight": None if (cells.weight == 1).all() else cells.weight,
        "is predicted": cells.predicted.astype(int) if cells.predicted.any() else None,
    }
    return {name: column for name, column in columns.items() if column is not None}


def _block_text(name: str, cells: Cells, columns: Mapping[str, np.ndarray]) -> str:
    lines = [f"{column} = `{column}`" for column in columns if " " not in column]
    lines += ["predict where `is predicted` == 1"] * ("is predicted" in columns)
    lines += [f"using {cells.block.using}"] * bool(cells.block.using)
    return "\n  ".join([f'data "{name}" {{', *lines]) + "\n}"


def _with_blocks(text: str, blocks: Mapping[int, str]) -> str:
    """Puts these in the place of the text's data blocks, by position, or after its end."""
    spans = [one.span for one in parse(text_source(FITTED_MODEL, text)).statements if isinstance(one, ast.Data)]
    text += "".join(f"\n{block}\n" for index, block in blocks.items() if index >= len(spans))
    for index, span in reversed(list(enumerate(spans))):
        text = text[: span.start] + blocks.get(index, span.text) + text[span.end :]
    return text
