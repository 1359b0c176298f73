"""Expressions to readable Numba source, cached by content."""
