"""Integrators, filter and simulator over plain arrays."""
