"""The weights of a warped rule, against a distribution whose generating function is known, and its limit."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import genelang
from genelang.backends.base import Accuracy, CannotResolve
from genelang.backends.pgf.contour import _axis_nodes, warped_rule
from genelang.backends.pgf.inversion import _lanes, _weights


@pytest.mark.parametrize(("size", "burst", "reach"), [(0.3, 2.0, 250), (5.0, 40.0, 4000), (3.0, 3000.0, 300_000)])
def test_the_weights_invert_a_negative_binomial_to_rounding(size, burst, reach):
    rule = warped_rule(reach, 22.0, half=False)
    counts = np.unique(np.geomspace(1, 5 * reach, 80).astype(np.int64)) - 1
    values = np.exp(-size * special.log1p(-burst * _axis_nodes(rule, True)))
    found = _weights(rule, counts.tobytes()) @ _lanes(values[None]).ravel()
    exact = stats.nbinom.pmf(counts, size, 1 / (1 + burst))
    assert (np.abs(found - exact) < 1e-16 + 1e-12 * exact).all()


def test_counts_beyond_any_rule_are_an_error_that_a_search_can_step_back_from():
    text = "species R\nparam f = 2\nparam b = 3\n0 -> geometric(mean = b) R @ f\nR -> 0 @ 1\nstart steady\n"
    likelihood = genelang.parse(text, method="pgf").likelihood(pd.DataFrame({"R": [0, 3, 20, 200]}))
    with pytest.raises(CannotResolve, match="counts that are so many"):
        likelihood.evaluate([100, 1e17], True, Accuracy.ROUGH)
