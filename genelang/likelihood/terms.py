"""Builds the term of one table."""

from __future__ import annotations

from genelang.backends.base import Term
from genelang.backends.choice import Route, approximates, choose, routes
from genelang.data.cells import Cells
from genelang.data.parameter_space import ParameterSpace
from genelang.data.varying import varying_covariates
from genelang.ir.cell_values import differs_between_cells
from genelang.ir.pipeline import network_of
from genelang.likelihood.fallback import FallbackTerm
from genelang.likelihood.parts import DistributionParts, Part, TraceParts
from genelang.model.checked import CheckedModel


def term_for(model: CheckedModel, space: ParameterSpace, cells: Cells) -> Term:
    """Each independent part of the network is scored apart, by the back ends that suit it."""
    network = network_of(model, cells.observed)
    differs, exact = differs_between_cells(network.model), cells.trace is None and not approximates(cells.block.using)
    varying = varying_covariates(network, cells) if exact and cells.covariates else frozenset()
    # The mixtures load Numba, which `check` must not.
    if exact and (differs or varying):
        from genelang.likelihood.mixture.snapshots import SnapshotMixture

        return SnapshotMixture(network, space, cells, varying)
    if differs:
        from genelang.likelihood.mixture.traces import TraceMixture

        return TraceMixture(network, space, cells)

    def term(route: Route) -> Term:
        if len(route.backends) > 1 and cells.trace is None:
            return FallbackTerm(route.backends, route.network, space, route.cells, 1 / len(found))
        return route.backends[0].term(route.network, space, route.cells, 1 / len(found))

    found = routes(model, cells)
    if found[0].cells is cells:
        return term(found[0])
    parts = [Part(term(route), route.rows) for route in found]
    if exact:
        return DistributionParts(cells, parts)
    return TraceParts(cells, parts, network, lambda: choose(network, cells)[0].term(network, space, cells))
