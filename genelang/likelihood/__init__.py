"""A model and its data to a function of a vector."""
