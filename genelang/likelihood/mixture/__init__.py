"""Likelihoods of cells that differ, by static noises or by a covariate that has its own value in each.

See `ir.cell_values` for what a *cell value* is, and `docs/methods-mixtures.md` for the methods.

lattice, noises       the rule that integrates over one static noise, its error, and its nodes and weights
switches              where a likelihood has a kink or a step in a noise
interpolation, grid   the few cell values at which to solve, so that they serve all
stencils, kernels     probabilities at many cell values from those at the few
nodes                 the solves at those few, each as accurate as its weight demands
part, group           one independent part of a network, and the cells of one condition
integral              the sum over the nodes for those cells
snapshots, predictive the term of a table of fixed cells, and its fitted distributions
trace_kinds           the noises of traces, and the pieces between the steps of their likelihoods
modes, trace_integral where each trace's noises lie, and the sum over the nodes around them
traces                the term of a table of traces
average, population   any result of one cell, and `solve`, for a population of such cells
"""
