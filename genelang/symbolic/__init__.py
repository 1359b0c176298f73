"""Propensities, switches in time, conservation laws, moment equations and derivatives."""
