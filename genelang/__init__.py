"""A text language and compiler for stochastic gene expression."""
