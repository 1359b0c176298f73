"""The parts of exact stochastic simulation."""
