"""The finite state projection over plain arrays: one integrator, and linear solvers behind one interface."""
