"""When each molecule with a fixed lifetime will leave.

Each such species has a ring `due[k]`, whose length is a power of two, filled from `ends[k, 0]` up to `ends[k, 1]`.
A molecule that was lost early leaves a NaN behind, though never at the front.
"""

import math

import numpy as np

from genelang.kernels.jit import routine


@routine
def join(due: np.ndarray, ends: np.ndarray, k: int, count: int, time: float) -> bool:
    """False if there is no room."""
    if ends[k, 1] - ends[k, 0] + count > due.shape[1]:
        return False
    for _ in range(count):
        due[k, ends[k, 1] & (due.shape[1] - 1)] = time
        ends[k, 1] += 1
    return True


@routine
def front(due: np.ndarray, ends: np.ndarray, k: int) -> float:
    return due[k, ends[k, 0] & (due.shape[1] - 1)] if ends[k, 0] < ends[k, 1] else math.inf


@routine
def leave(due: np.ndarray, ends: np.ndarray, k: int) -> None:
    ends[k, 0] += 1
    while math.isnan(front(due, ends, k)):
        ends[k, 0] += 1


@routine
def lose(due: np.ndarray, ends: np.ndarray, k: int, remaining: float, rng: np.random.Generator) -> None:
    """Removes one molecule at random."""
    mask, length = due.shape[1] - 1, ends[k, 1] - ends[k, 0]
    place = ends[k, 0] + int(rng.random() * length)
    while math.isnan(due[k, place & mask]):
        place = ends[k, 0] + int(rng.random() * length)
    if place == ends[k, 0]:
        leave(due, ends, k)
    else:
        due[k, place & mask] = math.nan
    if ends[k, 1] - ends[k, 0] > 2 * remaining:
        kept = ends[k, 0]
        for place in range(ends[k, 0], ends[k, 1]):
            due[k, kept & mask] = due[k, place & mask]
            kept += not math.isnan(due[k, place & mask])
        ends[k, 1] = kept
