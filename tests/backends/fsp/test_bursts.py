"""Bursts whose size reads a count, against a dense generator with a transition for each size."""

import numpy as np
import pytest
from scipy import linalg, stats

from genelang.diagnostics import InputError

GENE = "gene G: OFF, ON\nspecies R\nparam b = 4\nOFF -> ON @ 0.7\nR -> 0 @ 1\n"
SIZE = 260
COUNTS = np.arange(SIZE)


def stationary(sizes):
    """The counts of the gene above if it turns off at the rate 2, with a burst whose sizes have this distribution."""
    generator = np.kron([[0, 0], [0.7, 0]], np.eye(SIZE)) + np.kron(np.eye(2), np.diag(COUNTS[1:], 1))
    generator += np.kron([[0, 2], [0, 0]], sizes.pmf(COUNTS[:, None] - COUNTS))
    p = linalg.null_space(generator - np.diag(generator.sum(axis=0)))[:, 0]
    return (p[:SIZE] + p[SIZE:]) / p.sum()


@pytest.mark.parametrize(
    ("burst", "sizes"),
    [
        ("geometric(mean = b * ON + 9 * OFF)", stats.nbinom(1, 1 / 5)),  # read before the gene turns off
        ("geometric(mean = b / ON)", stats.nbinom(1, 1 / 5)),
        ("poisson(mean = 10 * b)", stats.poisson(40)),  # leaps over the first box
    ],
)
def test_a_burst_as_the_gene_turns_off(fsp, burst, sizes):
    likelihood = fsp.likelihood(f"{GENE}ON -> OFF + {burst} R @ 2\nstart steady", R=[0, 1, 3])
    assert likelihood(likelihood.initial) == pytest.approx(np.log(stationary(sizes)[[0, 1, 3]]).sum(), abs=1e-5)
    fsp.assert_gradient(likelihood)


def test_a_negative_mean_is_named_with_the_counts_before_its_reaction(fsp):
    with pytest.raises(InputError, match=r"mean burst size is negative \(-4\).*ON = 1"):
        fsp.solved(f"{GENE}ON -> OFF + geometric(mean = b * (1 - 2 * ON)) R @ 2", [1])


def repressed(rate, mean, size):
    """The stationary counts under bursts at the rate / (1 + R / 200), by the balance of flows across each count."""
    p, reaching = np.ones(size), stats.poisson.sf(np.arange(size), mean)
    for n in range(1, size):
        p[n] = (p[:n] * rate / (1 + np.arange(n) / 200)) @ reaching[n - 1 :: -1] / n
    return p / p.sum()


@pytest.mark.parametrize(("rate", "mean", "counts"), [(300, 3, [310, 340, 420]), (2, 70, [0, 60, 300])])
def test_poisson_bursts_with_feedback_take_only_the_sizes_that_matter(fsp, rate, mean, counts):
    text = f"species R\nparam b = {mean}\n0 -> poisson(mean = b) R @ {rate} / (1 + R / 200)\nR -> 0 @ 1\nstart steady"
    found = fsp.likelihood(text, R=counts).evaluate([mean], derivatives=True)
    lower, exact, upper = (np.log(repressed(rate, mean + step, 1500)[counts]).sum() for step in (-1e-5, 0, 1e-5))
    assert [found.log_likelihood, *found.gradient] == pytest.approx([exact, (upper - lower) / 2e-5], abs=1e-5)
    ((plan,),) = found.plan
    assert plan.burst_limit < plan.box[0] / 4


@pytest.mark.parametrize("count", [3, 38, 45, 120])
def test_a_cell_that_only_one_huge_burst_explains(fsp, count):
    text = "gene G: ON, OFF\nspecies R\nparam b = 4\nON -> OFF + poisson(mean = b) R @ 1"
    likelihood = fsp.likelihood(text, t=[2], R=[count])
    exact = np.log1p(-np.exp(-2)) + stats.poisson.logpmf(count, 4)
    assert likelihood(likelihood.initial) == pytest.approx(exact, abs=1e-2)
