"""The one frozen, checked description that all later stages read."""

import sys

from genelang.syntax.tree import MAX_DEPTH

# Passes over expressions recurse, with a few frames for each level. The checker bounds the levels.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 12 * MAX_DEPTH))
