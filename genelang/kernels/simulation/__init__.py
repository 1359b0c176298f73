"""Exact stochastic simulation over plain arrays."""
