"""Products of small matrices with their derivatives, one SIMD vector of columns at a time."""

from typing import Any

from genelang.kernels.jit import pointer, routine
from genelang.kernels.lanes import eight, eights
from genelang.kernels.lna.layout import LANES

Memory = Any  # a pointer to doubles
System = Any  # see layout.SYSTEM


@routine
def copy(out: Memory, source: Memory, count: int) -> None:
    target, given = eights(out), eights(source)
    for i in range(count // LANES):
        target[i] = given[i]


@routine
def combine(out: Memory, first: Memory, factor: float, second: Memory, count: int) -> None:
    """out = first + factor · second."""
    target, a, b = eights(out), eights(first), eights(second)
    for i in range(count // LANES):
        target[i] = a[i] + factor * b[i]


@routine
def product(
    out: Memory, base: Memory, add: bool, a: Memory, a_plane: int, down: int, across: int, b: Memory, plane: int,
    rows: int, inner: int, width: int, planes: int,
) -> None:  # fmt: skip
    """out = a · b, plus `base` if `add`, where a[i, j] lies at i · down + j · across.

    The other three have rows of `width` and planes `plane` apart. `out` may be `base`, but not `a` or `b`.
    """
    target, offset, right = eights(out), eights(base), eights(b)
    vectors = width // LANES
    for i in range(rows):
        left = pointer(a, i * down)
        for c in range(vectors):
            at = i * vectors + c
            total = offset[at] if add else eight(0.0)
            for j in range(inner):
                total += left[j * across] * right[j * vectors + c]
            target[at] = total
    for q in range(1, planes):
        first = q * (plane // LANES)
        for i in range(rows):
            left, moved = pointer(a, i * down), pointer(a, q * a_plane + i * down)
            for c in range(vectors):
                at = first + i * vectors + c
                total, other = offset[at] if add else eight(0.0), eight(0.0)
                for j in range(inner):
                    total += moved[j * across] * right[j * vectors + c]
                    other += left[j * across] * right[first + j * vectors + c]
                target[at] = total + other


@routine
def times(s: System, out: Memory, a: Memory, b: Memory, rows: int, planes: int) -> None:
    """out = a · b, for parts of blocks."""
    product(out, out, False, a, s.size, s.width, 1, b, s.size, rows, s.n, s.width, planes)


@routine
def sandwich(s: System, out: Memory, base: Memory, middle: Memory, g: Memory, planes: int) -> None:
    """out = base + gᵀ · middle · g, for parts of blocks. `out` may be `base` or `middle`."""
    times(s, s.half, middle, g, s.n, planes)
    product(out, base, True, g, s.size, 1, s.width, s.half, s.size, s.n, s.n, s.width, planes)


@routine
def follow(s: System, out: Memory, earlier: Memory, later: Memory) -> None:
    """One map and then another. `out` is neither."""
    g, q = s.width, (1 + s.n) * s.width
    times(s, pointer(out, g), pointer(earlier, g), pointer(later, g), s.n, s.planes)
    sandwich(s, pointer(out, q), pointer(later, q), pointer(earlier, q), pointer(later, g), s.planes)
    for plane in range(s.planes):
        copy(pointer(out, plane * s.size), pointer(later, plane * s.size), s.width)


@routine
def _add_motion(s: System, out: Memory, g_base: Memory, q_base: Memory, y: Memory, drift: Memory) -> None:
    n, width, vectors = s.n, s.width, s.width // LANES
    target, of_y, of_drift, first, second = eights(out), eights(y), eights(drift), eights(g_base), eights(q_base)
    for i in range(1, 1 + s.rows):
        for c in range(vectors):
            g_at, q_at = i * vectors + c, (n + i) * vectors + c
            g, right, left = first[g_at], second[q_at], eight(0.0)
            for j in range(n):
                a = of_drift[(1 + j) * vectors + c]
                g += y[i * width + j] * a
                right += y[(n + i) * width + j] * a
                left += drift[(1 + j) * width + i - 1] * of_y[(1 + n + j) * vectors + c]
            target[g_at], target[q_at] = g, right + left


@routine
def motion(s: System, out: Memory, y: Memory, source: Memory) -> None:
    """The rows F′ = A F and Q′ = A Q + Q Aᵀ + D, with A from `s.drift` and D from `source`."""
    _add_motion(s, out, s.zeros, source, y, s.drift)
    for q in range(1, s.planes):
        at = q * s.size
        target = pointer(out, at)
        _add_motion(s, target, s.zeros, pointer(source, at), pointer(y, at), s.drift)
        _add_motion(s, target, target, target, y, pointer(s.drift, at))
