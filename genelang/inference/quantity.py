"""A function of the parameters, on a scale along which its profile can be followed in even steps."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genelang.inference.transform import SearchScale


class Quantity(NamedTuple):
    """`level(z)` gives u and du/dz, and `levels` u alone for many z. The quantity is `own(u)`, which rises with u."""

    level: Callable[[np.ndarray], tuple[float, np.ndarray]]
    levels: Callable[[np.ndarray], np.ndarray]
    own: Callable[[float], float]
    logged: bool  # u is the logarithm


def parameter(scale: SearchScale, entry: int) -> Quantity:
    normal = np.zeros(len(scale.lower))
    normal[entry] = 1.0
    return Quantity(
        lambda z: (float(z[entry]), normal),
        lambda z: z[..., entry],
        lambda u: float(scale.own(u * normal)[entry]),
        bool(scale.logged[entry]),
    )


def monomial(powers: np.ndarray, factor: float = 1.0) -> Quantity:
    """A positive factor times powers of parameters that are searched on the log scale."""
    offset = math.log(factor)
    return Quantity(lambda z: (float(powers @ z) + offset, powers), lambda z: z @ powers + offset, _exp, True)


def function(scale: SearchScale, value: Callable[[np.ndarray], np.ndarray], z: np.ndarray) -> Quantity:
    """Any function of vectors x [..., parameter]. It is taken on the log scale if it is positive all over the box."""
    n = len(z)
    shifts = np.vstack([np.zeros(n), 1e-6 * np.eye(n), -1e-6 * np.eye(n)])
    spread = np.random.default_rng(0).normal(size=(256, n)) * np.geomspace(0.1, 10, 256)[:, None]
    around = value(scale.own(z + np.vstack([np.zeros(n), spread])))
    logged = bool(around[0] > 0 and not (around <= 0).any())
    near = np.abs(around[:64][np.isfinite(around[:64])])
    size = float(near.mean()) if near.any() else 1.0

    def levels(z: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = value(scale.own(z))
            return np.log(values) if logged else np.arcsinh(values / size)

    def level(z: np.ndarray) -> tuple[float, np.ndarray]:
        u = levels(z + shifts)
        with np.errstate(all="ignore"):
            return float(u[0]), np.nan_to_num((u[1 : n + 1] - u[n + 1 :]) / 2e-6, posinf=0.0, neginf=0.0)

    return Quantity(level, levels, _exp if logged else lambda u: size * (_exp(u) - _exp(-u)) / 2, logged)


def _exp(u: float) -> float:
    return math.exp(min(u, 700.0))
