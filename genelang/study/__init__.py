"""Fit, compare, design and batch, and the results that are saved."""
