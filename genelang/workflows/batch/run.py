"""Fits one model to every gene of a count matrix.

It has two stages. First a few *landmark* genes are fitted from many starts (see `starts`). Then every gene is fitted
from the estimates of the landmarks that resemble it, and is added to the journal of the result folder.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from genelang.data.load_matrix import load_matrix
from genelang.data.matrix import CountMatrix
from genelang.diagnostics import Diagnostic, InputError
from genelang.model.checked import CheckedModel
from genelang.parallel import as_finished, worker_pool
from genelang.progress import Progress, silent
from genelang.results.batch import Batch, GeneFit
from genelang.results.batch_folder import Journal, prepare_folder
from genelang.results.provenance import hashes, sha256, versions
from genelang.workflows.batch.bursts import with_bursts
from genelang.workflows.batch.gene_fitter import FitOptions, GeneFitter, Genes
from genelang.workflows.batch.starts import Landmarks, choose_landmarks, features

_TASKS = 200  # enough to keep many cores busy, and to lose little to a kill
_LARGEST_TASK = 50  # genes; a few seconds of work, so that progress shows and is saved


def batch(
    model: CheckedModel,
    matrix: Any = None,
    *,
    out: Path | None = None,
    seed: int = 0,
    starts: int = 1,
    layer: str | None = None,
    cell_table: Any = None,
    test: Sequence[str] = (),
    intervals: bool = True,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Batch:
    """The fit of each gene.

    `matrix` replaces the data block's file: a path, AnnData, a data frame with genes in rows, or a CountMatrix.
    `test` names the `per` parameters whose levels are compared.
    Finished genes are saved in the folder `out`, and those that the same call has left there are not fitted again.
    """
    if not isinstance(matrix, CountMatrix):
        matrix = load_matrix(model, matrix, layer, cell_table)
    matrix = matrix.fitted()
    model, bursts = with_bursts(model)
    options = FitOptions(seed, intervals, starts, tuple(dict.fromkeys(test)))
    fitter = GeneFitter.of(model, matrix, options)
    if not fitter.derived.space.names:
        raise InputError(Diagnostic("the model has nothing to fit", help="declare a rate with `param`, or use --free"))
    made_from, settings, journal = hashes(model, [matrix.design]), model.settings, None
    call = [sorted(settings.values.items()), sorted(settings.fix), sorted(settings.free), settings.method, *options]
    key = sha256(json.dumps([made_from, call, versions()], default=str).encode())
    if out is not None:
        prepare_folder(out)
        journal = Journal(out, key)
    found = journal.read() if journal else {}
    resumed = len(found)
    if waiting := [index for index in range(len(matrix.genes)) if index not in found]:
        every = Genes(list(range(len(matrix.genes))), matrix.counts, features(matrix.counts))
        with worker_pool(fitter.likelihood):
            fitter = replace(fitter, landmarks=_landmarks(fitter, every, scheduler, progress))
            equal = fitter.classes.equal_genes(matrix.counts, waiting)
            with closing(as_finished(fitter.fit, _Tasks(every, list(equal)), scheduler)) as finished:
                for _, firsts in finished:
                    genes = {gene: fit for first, fit in firsts.items() for gene in equal[first]}
                    if journal:
                        journal.add(genes)
                    found |= genes
                    progress("Fitting genes", len(found), len(matrix.genes))
    fits: dict[str, GeneFit] = {name: found[index] for index, name in enumerate(matrix.genes)}
    names, read = (fitter.derived.space.names, fitter.derived.names), tuple(matrix.lines())
    tests = {each.name: each.described() for each in fitter.tests}
    return Batch(
        model, fits, *names, bursts, intervals, read, seed, versions(), made_from, key, resumed, matrix.ids, tests,
        fitter.replicates,
    )  # fmt: skip


def _landmarks(fitter: GeneFitter, every: Genes, scheduler: str | None, progress: Progress) -> Landmarks:
    """Chooses the landmark genes and fits them. Those that cannot be fitted are left out."""
    chosen = choose_landmarks(every.features)
    found: dict[int, np.ndarray | Exception] = {}
    # Each is a task of its own. The highest mean comes first, since it may take a hundred times as long as others.
    tasks = _Tasks(every, sorted(chosen, key=lambda gene: -every.features[gene, 0]), size=1)
    with closing(as_finished(fitter.fit_landmarks, tasks, scheduler)) as finished:
        for _, genes in finished:
            found |= genes
            progress("Finding starts", len(found), len(chosen))
    kept = sorted(index for index, x in found.items() if isinstance(x, np.ndarray))
    if found and all(isinstance(error, InputError) and error.diagnostics[0].span for error in found.values()):
        raise found[chosen[0]]  # type: ignore[misc]  # the fault is the model's, and no gene's
    return Landmarks(every.features[kept], np.array([found[index] for index in kept]))


class _Tasks(Sequence[Genes]):
    """The items of the parallel map: genes in groups of `size`, each cut from the matrix only when it is asked for."""

    def __init__(self, every: Genes, genes: list[int], size: int | None = None) -> None:
        self.every, self.genes = every, genes
        self.size = size or min(_LARGEST_TASK, 1 + len(genes) // _TASKS)

    def __len__(self) -> int:
        return -(-len(self.genes) // self.size)

    def __getitem__(self, index: Any) -> Any:
        start = range(0, len(self.genes), self.size)[index]
        genes = self.genes[start : start + self.size]
        return Genes(genes, self.every.counts.pick(np.array(genes)), self.every.features[genes])
