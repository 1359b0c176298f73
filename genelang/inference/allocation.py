"""The spread of an effort over candidate measurements that maximises the determinant of the information."""

from __future__ import annotations

import numpy as np


def d_optimal(candidates: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Shares w that add up to 1 and maximise det(known + Σ wⱼ candidates[j]), in the directions that any informs.

    By the multiplicative algorithm. At the optimum, no candidate's gain tr(M⁻¹ Iⱼ) exceeds the weighted mean gain
    (Kiefer and Wolfowitz, 1960), which is the test for stopping.
    """
    even = known + candidates.mean(axis=0)
    size = np.sqrt(np.where(even.diagonal() > 0, even.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(even / size / size[:, None])
    basis = (vectors / size[:, None])[:, values > 1e-9] / np.sqrt(values[values > 1e-9])
    flat, known = (basis.T @ candidates @ basis).reshape(len(candidates), -1), basis.T @ known @ basis
    shares, alive = np.full(len(flat), 1 / len(flat)), np.arange(len(flat))
    for _ in range(200):
        live, weights = flat[alive], shares[alive]
        for _ in range(100):
            gains = np.maximum(live @ np.linalg.inv(known + (weights @ live).reshape(known.shape)).ravel(), 0.0)
            if not gains.any():
                return shares
            weights = weights * gains / (weights @ gains)
        shares[alive] = weights
        if gains.max() < (1 + 1e-6) * (weights @ gains):
            break
        alive = alive[(weights > 1e-9) | (gains > weights @ gains)]
    return shares / shares.sum()


def whole_shares(shares: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers that add up to `total`, by the largest remainders."""
    counts = np.floor(shares * total).astype(int)
    counts[np.argsort(counts - shares * total, kind="stable")[: total - counts.sum()]] += 1
    return counts
