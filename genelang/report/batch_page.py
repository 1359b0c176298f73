"""The folder of a batch: its table, its record and the overview page."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from genelang.report.batch_figures import batch_figures
from genelang.report.style import Figure, table_text
from genelang.report.templates import render
from genelang.study.batch_journal import FIGURES, PAGE, RECORD, TABLE, Journal, claim
from genelang.study.batch_result import Batch, kept_as_text

MEANINGS = {
    "unidentified": "The data leave at least one parameter open on a side. Use what is determined, and the limits.",
    "misfit": "The counts differ from the model by more than sampling explains.",
    "outlier": "Some cells are nearly impossible under the model.",
    "not_converged": "The likelihood was still rising when the search stopped.",
    "never_seen": "Every count is zero.",
    "no_cells": "Every entry is missing.",
    "failed": "The gene could not be fitted. Its row says why.",
}


def save_batch(batch: Batch, folder: Path) -> None:
    """Earlier results in the folder give way only once all the new files are written."""
    claim(folder)
    table, figures = batch.table(), batch_figures(batch)
    table["gene"] = list(map(kept_as_text, table["gene"]))
    with tempfile.TemporaryDirectory(dir=folder, prefix=".draft-") as name:
        draft = Path(name)
        (draft / TABLE).write_text(table_text([table]), encoding="utf-8-sig", newline="")
        (draft / RECORD).write_text(json.dumps(batch.to_json(), allow_nan=False, ensure_ascii=False), encoding="utf-8")
        (draft / PAGE).write_text(overview(batch, figures), encoding="utf-8")
        for figure in figures:
            figure.write(draft)
        for stem in FIGURES:
            for ending in ("svg", "csv"):
                (folder / f"{stem}.{ending}").unlink(missing_ok=True)
        for path in sorted(draft.iterdir()):
            path.replace(folder / path.name)
    Journal(folder, batch.key).retire_others()


def overview(batch: Batch, figures: list[Figure]) -> str:
    total = len(batch.genes)
    findings = [
        (kind, f"{count:,}", f"{count / total:.1%}", MEANINGS.get(kind, ""))
        for kind, count in batch.findings().most_common()
    ]
    return render(
        "batch.html",
        title=batch.model.title or Path(batch.model.sources[0].name).stem,
        batch=batch,
        figures=figures,
        findings=findings,
        table=TABLE,
    )
