"""The finite state projection: the master equation on a set of states that sizes itself."""
