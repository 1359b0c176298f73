"""Optimiser, samplers and profiles: vectors only, no biology."""
