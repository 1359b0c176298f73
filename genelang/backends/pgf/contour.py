"""The circles, one about each axis, on which a generating function is evaluated in order to invert it.

A *contour* has a *tilt* η, which puts its circles at the radii exp(η). On them, G over its value at z = exp(η) is
the generating function of the tilted distribution q(n) = p(n) exp(η · n − K), where K = log G(exp(η)). The inversion
gives q to an absolute accuracy, so a rare p(n) takes a tilt under which n is common.

Each axis has a *rule*, of one of two kinds. Both take N points v evenly spaced on the unit circle.

- A broad distribution varies only near z = 1. The nodes z = (v + a) / (1 + a v) crowd there, and G is expanded in
  powers of v. Counts up to n then need about 3 √n nodes in place of n.
- A narrow one lies within a *window* of N counts. The nodes are z = v, and only those near 1 are kept, since G
  vanishes elsewhere. That takes about 50 nodes, however large the counts.

"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, cast

import numpy as np
from scipy import fft

from genelang.backends.pgf.function import GeneratingFunction
from genelang.backends.pgf.kernels.layout import PROBE_VECTORS

PROBES = 8 * PROBE_VECTORS
OFF_GRID = 0.382  # the angle of the last probe over that of the first node, which is far from any simple fraction
HIGHEST_COUNT = 1e9  # that a rule may reach, so that its product with a node's index fits in 64 bits
_LEAST_CROWDING = 0.75  # κ, beyond which a broad distribution gains nothing from evener nodes
_RUNGS = 3  # in a doubling of κ, which comes from a ladder so that rules are shared


class Rule(NamedTuple):
    """The nodes of one axis.

    Near z = 1, those of a warped rule lie closer than even ones by the factor κ = (1 − a) / (1 + a). It resolves the
    counts up to its *reach* N / κ. With the *damping* κ N, the singularity of G at z = ∞ leaves an error exp(−2 κ N).
    """

    size: int  # N, which is even
    warp: float  # a; 0 for a window
    kept: int  # nodes on each side of z = 1; N / 2 unless it is a window
    first: int = 0  # the lowest count of a window

    @property
    def reach(self) -> float:
        return self.size * (1 + self.warp) / (1 - self.warp)

    @property
    def damping(self) -> float:
        return self.size**2 / self.reach

    def places(self, half: bool) -> np.ndarray:
        """The indices j of the kept points v = exp(iπ (2j + 1) / N). With `half`, only those of the upper half."""
        upper = np.arange(self.kept)
        return upper if half else np.concatenate([upper, self.size - self.kept + upper])


def warped_rule(reach: float, damping: float, half: bool) -> Rule:
    """The smallest rule with at least these two; see `Rule`."""
    crowding = min(2 ** (round(_RUNGS * math.log2(damping / reach) / 2) / _RUNGS), _LEAST_CROWDING)
    size = _rounded(max(crowding * reach, damping / crowding), half)
    return Rule(size, (1 - crowding) / (1 + crowding), size // 2)


def window_rule(low: float, high: float, angle: float, half: bool) -> Rule:
    """For the counts from `low` to `high`, where G vanishes beyond this angle."""
    size = _rounded(high - max(low, 0.0), half)
    kept = min(_rounded(angle * size / math.pi, half), size) // 2
    return Rule(size, 0.0, kept, max(0, round((low + high - size) / 2)))


def _rounded(size: float, half: bool) -> int:
    """Up to a number with few prime factors, which is a multiple of 4, or of 16 on the last axis."""
    unit = 16 if half else 4
    return unit * int(fft.next_fast_len(math.ceil(min(max(size, 8), 2 * HIGHEST_COUNT) / unit)))


class Contour(NamedTuple):
    """Over these axes; the others are summed out. The last axis takes only half its nodes, as G(z̄) = Ḡ(z)."""

    axes: tuple[int, ...]
    tilt: tuple[float, ...]
    rules: tuple[Rule, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*(2 * rule.kept for rule in self.rules[:-1]), self.rules[-1].kept)


@lru_cache(maxsize=1024)
def _axis_nodes(rule: Rule, half: bool) -> np.ndarray:
    """z − 1 on the unit circle, with no cancellation."""
    return _warped(rule, math.pi * (2 * rule.places(half) + 1) / rule.size)


def _warped(rule: Rule, angle: np.ndarray) -> np.ndarray:
    """z − 1 at these angles of v."""
    v_less_one = np.expm1(1j * np.where(angle > math.pi, angle - math.tau, angle))
    return (1 - rule.warp) * v_less_one / (1 + rule.warp * (1 + v_less_one))


@lru_cache(maxsize=64)
def _probe_places(axes: int) -> np.ndarray:
    """[axis, probe]: each probe's place as a signed power of the number of nodes, from the nearest to the farthest.

    NaN stands for z = 1. The first probe is the centre; others lie on single axes, or on all with mixed signs.
    """
    rng = np.random.default_rng(0)
    places = np.linspace(1, 0, PROBES)[None] * rng.uniform(0.75, 1, (axes, PROBES)) ** np.minimum(
        np.arange(PROBES) // 4, axes > 1
    )
    places = (places / places[:, 1:].max() + 1e-9) * rng.choice([-1, 1], (axes, PROBES))
    for probe in range(1, PROBES, 3):
        places[np.arange(axes) != probe // 3 % axes, probe] = np.nan
    places[:, 0] = np.nan
    return places


@lru_cache(maxsize=4096)
def _probes(rule: Rule, axis: int, axes: int) -> np.ndarray:
    """z − 1 of the probes on one axis among so many."""
    own, place = _axis_nodes(rule, axis == axes - 1), _probe_places(axes)[axis]
    chosen = own[np.rint(rule.kept ** np.abs(np.nan_to_num(place))).astype(int).clip(1, rule.kept) - 1]
    found = np.where(place > 0, chosen, np.where(place < 0, chosen.conj(), 0))
    found[-1] = _warped(rule, np.array(math.pi * OFF_GRID / rule.size))
    return found


def grid_nodes(function: GeneratingFunction, contour: Contour) -> list[np.ndarray | None]:
    """The nodes of all the function's axes: the probes, and then the contour's whole grid."""
    last, shape = len(contour.rules) - 1, contour.shape
    unit = [np.append(_probes(rule, j, last + 1), _axis_nodes(rule, j == last)) for j, rule in enumerate(contour.rules)]
    nodes = tilted_nodes(function, contour.axes, contour.tilt, unit)
    for j, axis in enumerate(contour.axes if last else ()):
        own, nodes[axis] = cast(np.ndarray, nodes[axis]), (whole := np.empty(PROBES + math.prod(shape), complex))
        whole[:PROBES] = own[:PROBES]
        whole[PROBES:].reshape(shape)[...] = own[PROBES:].reshape(-1, *[1] * (last - j))
    return nodes


def tilted_nodes(
    function: GeneratingFunction, axes: Sequence[int], tilt: Sequence[float], unit: Iterable[np.ndarray]
) -> list[np.ndarray | None]:
    """The nodes of all the function's axes, from z − 1 [axis, node] on the unit circles of some."""
    nodes: list[np.ndarray | None] = [None] * len(function.system.readout.axes)
    for axis, eta, w in zip(axes, tilt, unit, strict=True):
        nodes[axis] = math.expm1(eta) + math.exp(eta) * w if eta else w
    return nodes
