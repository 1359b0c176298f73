"""Expressions to machine code: generated source, the cache, SIMD lanes and the switches in time.

algebra, source, module       a core expression (see `ir.lowering`) to SymPy, to Python source, to an address
generated                     the first two of those steps, kept on disk
formulas, tabulate            all of them behind one class
schedule                      the numbers that generated code reads, and how they change in time
tape, enclosure, timeline     the interval arithmetic that finds those changes
decorators, cache, ahead      how hand-written loops are compiled, and kept on disk
intrinsics, lanes, struct     pointers, SIMD vectors and C structs for those loops
elimination, search           small routines that they share

It is the only package that builds on Numba's compiler.
"""
