"""From the syntax tree to the checked model: the one frozen description that all later stages read.

load                      the entry points
gather                    a file and its includes, as one list of statements
check                     reads those statements, with `scope` for their names and `resolve` for their expressions
rules, prune              rules about the whole model, and the removal of what cannot matter
checked, parts            the result
expression, evaluate      its expressions, and their values
prepared                  the same values, where they are wanted many times
printing, latex, rewrite  the way back to text
"""

import sys

from genelang.syntax.tree import MAX_DEPTH

# Passes over expressions recurse, with a few frames for each level. The checker bounds the levels.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 12 * MAX_DEPTH))
