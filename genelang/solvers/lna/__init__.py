"""Means, covariances and transitions under the linear noise approximation."""
