"""The fit of one gene. It depends on that gene, the landmarks and the seed alone, so any worker gives the same."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from genelang.data.cells import Cells
from genelang.data.checks import Checks
from genelang.data.faults import Faults
from genelang.data.matrix import CountMatrix, Counts
from genelang.diagnostics import GenelangError
from genelang.likelihood.total import Likelihood
from genelang.model.checked import CheckedModel
from genelang.study.batch_result import GeneFit
from genelang.study.batch_starts import Landmarks, features
from genelang.study.derived import Derived
from genelang.study.estimate import quick_fit
from genelang.study.result import Finding

PROBES = 3
NO_CELLS = Finding("no_cells", "No cell has a value for this gene.")
NEVER_SEEN = Finding("never_seen", "Every count of this gene is zero, so there is nothing to fit.")


class Genes(NamedTuple):
    indices: list[int]  # in the matrix
    counts: Counts


@dataclass(frozen=True, eq=False)
class Fitter:
    model: CheckedModel
    design: Cells
    derived: Derived
    seed: int
    intervals: bool
    landmarks: Landmarks | None = None

    @classmethod
    def of(cls, model: CheckedModel, matrix: CountMatrix, seed: int, intervals: bool) -> Fitter:
        design = matrix.design
        blank = replace(design, observed={name: np.zeros(len(design)) for name in design.observed})
        likelihood = Likelihood(model, [blank])
        return cls(model, design, Derived(likelihood), seed, intervals)

    def explore(self, genes: Genes) -> dict[int, np.ndarray | None]:
        found: dict[int, np.ndarray | None] = dict.fromkeys(genes.indices)
        for at, index in enumerate(genes.indices):
            try:
                likelihood = self._likelihood(genes.counts.cells(at, self.design))
                found[index] = quick_fit(likelihood, None, self.derived, False, 4, self.seed).x
            except GenelangError:
                continue
        return found

    def fit(self, genes: Genes) -> dict[int, GeneFit]:
        described = features(genes.counts)
        return {
            index: self._gene(genes.counts.cells(at, self.design), described[at])
            for at, index in enumerate(genes.indices)
        }

    def _gene(self, cells: Cells, described: np.ndarray) -> GeneFit:
        if not len(cells):
            return GeneFit(0, None, None, {}, {}, (NO_CELLS,))
        mean = sum(float(np.nansum(values * cells.weight)) for values in cells.observed.values()) / cells.count
        if not mean:
            return GeneFit(cells.count, mean, None, {}, {}, (NEVER_SEEN,))
        try:
            likelihood = self._likelihood(cells)
            assert self.landmarks
            start = max(self.landmarks.nearest(described, PROBES), key=likelihood, default=None)
            found = quick_fit(likelihood, start, self.derived, self.intervals, 1, self.seed)
        except GenelangError as error:
            text = f"This gene could not be fitted: {error.diagnostics[0].cause}."
            return GeneFit(cells.count, mean, None, {}, {}, (Finding("failed", text),))
        return GeneFit(cells.count, mean, found.log_likelihood, found.parameters, found.derived, tuple(found.findings))

    def _likelihood(self, cells: Cells) -> Likelihood:
        faults = Faults(cells.name, None)
        Checks(self.model, cells, faults, lambda name, index: "").given()
        faults.stop()
        return Likelihood(self.model, [cells], self.derived.space)
