"""Sorts the covariates of fixed cells into those that tell conditions apart, and those that differ in every cell."""

from __future__ import annotations

import numpy as np

from genelang.data.cells import Cells, distinct
from genelang.ir.cell_values import with_cell_values
from genelang.ir.network import Network
from genelang.ir.parts import independent_parts
from genelang.model.checked import CheckedModel
from genelang.model.expression import Signal, names, walk

FEW = 16  # distinct values, up to which solving at each costs no more than interpolating
_SMALLEST_SAMPLE = 5  # cells; a measured value has fewer in the tails of its distribution, however it was rounded
_CHEAPER_THAN_ROWS = 20  # cells for each distinct reading, from which an observation's covariate is interpolated over
_WORTH_POOLING, _MOST_POOLED_VALUES = 4, 2  # conditions; and cell values of a part, each of which may become an axis


def varying_covariates(network: Network, cells: Cells) -> frozenset[str]:
    """The covariates of fixed cells that have so many values that it pays to interpolate over them."""
    model = network.model
    arguments = (expr for noise in model.static_noises for expr in noise.distribution.arguments.values())
    wanted = {*model.conditions, *model.reads(*arguments)}
    # One that only an observation reads costs no solve, but a sum over the states for every cell.
    readings = len(distinct(list(cells.observed.values()), len(cells))[0]) if cells.covariates.keys() - wanted else 0
    if (model.static_noises or network.stationary) and readings * _CHEAPER_THAN_ROWS < len(cells):
        wanted |= model.reads(*network.readings)
    return frozenset(name for name in wanted & cells.covariates.keys() - _levels(model) if _has_many(cells, name))


def pooled_covariates(network: Network, cells: Cells, varying: frozenset[str]) -> frozenset[str]:
    """Further ones whose conditions can share their solves, since they only move cell values that are there anyway."""
    model, pooled = network.model, frozenset[str]()
    if not network.time_invariant or any(gene.copies_from for gene in model.genes):
        return pooled

    def counts(more: frozenset[str]) -> list[int]:
        parts = independent_parts(network)
        return [len(with_cell_values(part.model, varying | more, frozenset()).values) for part in parts]

    for name in sorted(cells.covariates.keys() & {*model.conditions} - varying - _levels(model)):
        if len(np.unique(cells.covariates[name])) >= _WORTH_POOLING and counts(pooled | {name}) == counts(pooled):
            pooled |= {name}
    return pooled if pooled and max(counts(pooled)) <= _MOST_POOLED_VALUES else frozenset()


def shared_covariates(network: Network, cells: Cells, varying: frozenset[str]) -> tuple[str, ...]:
    """The covariates that the cells of one solve share. Any others that are not `varying` stay with the rows."""
    model = network.model
    read = model.reads(*model.dynamics, *network.readings) & cells.covariates.keys() - varying
    levels = {*_levels(model), *model.conditions}
    return tuple(
        part.name
        for part in model.covariates
        if part.name in read and (part.name in levels or not _has_many(cells, part.name))
    )


def _levels(model: CheckedModel) -> set[str]:
    """The names that are read as labels, and not as numbers between which anything lies."""
    found = {part.per for part in model.quantities if part.per}
    found |= model.reads(*(gene.copies_from for gene in model.genes if gene.copies_from))
    found |= model.reads(*(part.given for part in model.observations if part.given))
    found |= model.reads(
        *(node for node in walk(*map(model.expand, Network(model).readings)) if isinstance(node, Signal))
    )
    found |= names(*(table.file.where for table in model.tables.values() if table.file and table.file.where))
    return found | {part.name for part in model.covariates if isinstance(part.value, str)}


def _has_many(cells: Cells, covariate: str) -> bool:
    return len(np.unique(cells.covariates[covariate])) > FEW


def continuous_covariates(model: CheckedModel, cells: Cells) -> list[str]:
    """The covariates of a table that are read as numbers, and have too many values to be looked at one by one."""
    labels = _levels(model)
    return [name for name in cells.covariates if name not in labels and _has_many(cells, name)]


def sample_conditions(model: CheckedModel, cells: Cells) -> tuple[str, ...]:
    """The conditions of a table that whole samples of cells share: all but those that were measured in each cell."""
    measured = [name for name in continuous_covariates(model, cells) if _is_measured_in_each(cells, name)]
    return tuple(name for name in model.conditions if name in cells.covariates and name not in measured)


def _is_measured_in_each(cells: Cells, covariate: str) -> bool:
    """Whether a covariate looks like a measure of each cell, such as its area, and not like a dose."""
    which, rows = np.unique(cells.covariates[covariate], return_inverse=True)[1], cells.first_rows()
    return np.bincount(which[rows], cells.weight[rows]).min() < _SMALLEST_SAMPLE
