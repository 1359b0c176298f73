"""The two loops in which nearly all time is spent. They are compiled once for each number of variables, n.

With n known, their sums unroll and run several times as fast. All other kernels serve every n, and call these by
address.
"""

from typing import Any

from genelang.kernels.compact import inlined
from genelang.kernels.jit import pointer
from genelang.kernels.lanes import eight, eights
from genelang.kernels.lna.layout import LANES


@inlined
def product_of(
    n: int, out: Any, base: Any, a: Any, b: Any, add: int, a_plane: int, down: int, across: int, plane: int,
    rows: int, vectors: int, planes: int,
) -> None:  # fmt: skip
    """out = a · b, plus `base` if `add`, where a has n columns and a[i, j] lies at i · down + j · across.

    The other three have rows of `vectors` and planes `plane` apart. `out` may be `base`, but not `a` or `b`.
    """
    target, offset, right = eights(out), eights(base), eights(b)
    for i in range(rows):
        left = pointer(a, i * down)
        for c in range(vectors):
            at = i * vectors + c
            total = offset[at] if add else eight(0.0)
            for j in range(n):
                total += left[j * across] * right[j * vectors + c]
            target[at] = total
    for q in range(1, planes):
        first = q * (plane // LANES)
        for i in range(rows):
            left, moved = pointer(a, i * down), pointer(a, q * a_plane + i * down)
            for c in range(vectors):
                at = first + i * vectors + c
                total, other = offset[at] if add else eight(0.0), eight(0.0)
                for j in range(n):
                    total += moved[j * across] * right[j * vectors + c]
                    other += left[j * across] * right[first + j * vectors + c]
                target[at] = total + other


@inlined
def _rates(n: int, width: int, i: int, c: int, y: Any, drift: Any) -> tuple[Any, Any]:
    """Vector c of row i, in Fᵀ Aᵀ and in Q Aᵀ + A Q."""
    vectors, g, right, left = width // LANES, eight(0.0), eight(0.0), eight(0.0)
    for j in range(n):
        a = eights(drift)[(1 + j) * vectors + c]
        g += y[(1 + i) * width + j] * a
        right += y[(1 + n + i) * width + j] * a
        left += drift[(1 + j) * width + i] * eights(y)[(1 + n + j) * vectors + c]
    return g, right + left


@inlined
def motion_of(n: int, width: int, out: Any, y: Any, drift: Any, source: Any, planes: int) -> None:
    """The rows F′ = A F and Q′ = A Q + Q Aᵀ + D of a block, with A from `drift` and D from `source`."""
    vectors, size = width // LANES, (2 * n + 1) * width
    for at in range(0, planes * size, size):
        target, diffusion = eights(pointer(out, at)), eights(pointer(source, at))
        for i in range(n):
            for c in range(vectors):
                g, q = _rates(n, width, i, c, pointer(y, at), drift)
                if at:
                    moved_g, moved_q = _rates(n, width, i, c, y, pointer(drift, at))
                    g, q = g + moved_g, q + moved_q
                target[(1 + i) * vectors + c] = g
                target[(1 + n + i) * vectors + c] = q + diffusion[(1 + n + i) * vectors + c]
