"""The one frozen, checked description that all later stages read."""
