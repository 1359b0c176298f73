"""A model and its values to distributions, moments and paths."""
