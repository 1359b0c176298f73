"""The loops in which nearly all time is spent. They are compiled once for each number of variables, n.

With n known, their sums unroll and run several times as fast. All other kernels serve every n, and call these by
address.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from genelang.kernels.compact import inlined
from genelang.kernels.jit import pointer
from genelang.kernels.lanes import EIGHT, eight, eights
from genelang.kernels.lna.layout import LANES


@intrinsic
def _registers(_: Any, count: Any) -> Any:
    """Room for some vectors. Once the count is known and the loops are unrolled, it takes no memory."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.alloca(context.get_value_type(EIGHT), values[0])

    return types.CPointer(EIGHT)(types.intp), generate


@inlined
def product_of(
    n: int, width: int, out: Any, base: Any, a: Any, b: Any, add: int, a_plane: int, down: int, across: int,
    rows: int, planes: int,
) -> None:  # fmt: skip
    """out = a · b, plus `base` if `add`, where a has n columns and a[i, j] lies at i · down + j · across.

    The other three are parts of blocks. `out` may be `base`, but not `a` or `b`.
    """
    target, offset, right, vectors = eights(out), eights(base), eights(b), width // LANES
    for q in range(planes):
        first = q * (2 * n + 1) * vectors
        for i in range(rows):
            left, moved = pointer(a, i * down), pointer(a, q * a_plane + i * down)
            for c in range(vectors):
                at = first + i * vectors + c
                total = offset[at] if add else eight(0.0)
                for j in range(n):
                    total += moved[j * across] * right[j * vectors + c]
                if q:
                    for j in range(n):
                        total += left[j * across] * right[first + j * vectors + c]
                target[at] = total


@inlined
def cells_of(
    n: int, width: int, state: Any, g: Any, view: Any, gain: Any, y: Any, excess: Any, view_plane: int, apart: int,
    vectors: int, planes: int, draw: float,
) -> None:  # fmt: skip
    """Takes cells through one reading: x ← F x, excess = h + H x − y, x ← x + gain · excess, with g = Fᵀ.

    `state` is [vector, plane, variable], and the planes of `excess` are `apart` vectors apart. Unless `draw` is
    negative, y is first replaced by its expectation plus draw · y.
    """
    size, old, new, moved = (2 * n + 1) * width, _registers(n), _registers(n), _registers(n)
    for c in range(vectors):
        x, miss = pointer(eights(state), c * planes * n), eight(view[n])
        for i in range(n):
            old[i] = x[i]
        for i in range(n):
            total = eight(0.0)
            for j in range(n):
                total += g[j * width + i] * old[j]
            new[i] = total
            miss += view[i] * total
        if draw >= 0:
            eights(y)[c] = miss + draw * eights(y)[c]
        miss -= eights(y)[c]
        eights(excess)[c] = miss
        for i in range(n):
            x[i] = new[i] + gain[i] * miss
        for q in range(1, planes):
            dx, dg, dview = pointer(x, q * n), pointer(g, q * size), pointer(view, q * view_plane)
            dmiss = eight(dview[n])
            for i in range(n):
                total, other = eight(0.0), eight(0.0)
                for j in range(n):
                    total += dg[j * width + i] * old[j]
                    other += g[j * width + i] * dx[j]
                moved[i] = total + other
                dmiss += dview[i] * new[i] + view[i] * moved[i]
            eights(excess)[q * apart + c] = dmiss
            for i in range(n):
                dx[i] = moved[i] + gain[q * size + i] * miss + gain[i] * dmiss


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
