import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genelang

TEXT = 'model "<b>Poisson</b>"\nspecies R\nparam k = 2\nconst g = 1\n0 -> R @ k\nR -> 0 @ g\nstart steady\n'
CELLS = pd.DataFrame({"R": np.random.default_rng(1).poisson(5, 200)})


@pytest.fixture(scope="module")
def model():
    return genelang.parse(TEXT)


@pytest.fixture(scope="module")
def fit(model):
    return model.fit(CELLS, seed=1, posterior=True)


def test_importing_is_light():
    script = "import sys, genelang; print({'numpy', 'lark', 'numba'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
    assert all(getattr(genelang, name) for name in dir(genelang))


def test_changes_add_up_and_leave_the_model_as_it_was(model):
    changed = model.changed(set={"k": 6}, free="g").changed(set={"g": 2})
    assert changed.likelihood(CELLS).names == ("k", "g")
    assert changed.changed(fix="g").likelihood(CELLS).names == ("k",)
    assert changed.solve([0]).frame()["R mean"][0] == pytest.approx(3)
    assert model.solve(0).pmf("R")[0][:5].tolist() == pytest.approx(stats.poisson(2).pmf(range(5)))


def test_a_path_and_a_frame_score_alike(model, tmp_path):
    CELLS.to_csv(tmp_path / "cells.csv", index=False)
    exact = pytest.approx(stats.poisson(2).logpmf(CELLS.R).sum(), abs=1e-3)
    assert model.score(tmp_path / "cells.csv").log_likelihood == exact
    assert pickle.loads(pickle.dumps(model.changed(data=CELLS).likelihood()))([2]) == exact


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.solve("0:5:1"),
        lambda model: model.solve([]),
        lambda model: model.solve([0], "ode"),
        lambda model: model.solve([0]).pmf("Q"),
        lambda model: model.simulate([0], 0),
        lambda model: model.likelihood(),
        lambda model: model.likelihood([CELLS, "cells.csv"]),
        lambda model: model.changed(set={"q": 1}),
        lambda model: genelang.load_fit("nowhere"),
    ],
)
def test_a_wrong_call_is_an_input_error(model, call):
    with pytest.raises(genelang.InputError):
        call(model)


def test_a_saved_fit_loads_back(fit, tmp_path):
    assert fit.frame().loc["k", "estimate"] == pytest.approx(CELLS.R.mean(), rel=1e-3)
    fit.save(tmp_path / "out")
    again = genelang.load_fit(tmp_path / "out")
    pd.testing.assert_frame_equal(again.frame(), fit.frame())
    pd.testing.assert_frame_equal(again.draws(), fit.draws())
    assert again.findings == fit.findings


def test_the_posterior_opens_in_arviz(fit):
    from arviz_stats.base import array_stats

    draws = fit.to_arviz().posterior["k"]
    assert draws.dims == ("chain", "draw")
    assert array_stats.rhat(draws.values) == pytest.approx(fit.posterior.summary["k"].rhat, abs=0.005)


def test_the_other_commands(model, fit):
    mean = CELLS.R.mean()
    assert fit.predict([0], set={"g": 2}).frame()["R mean"][0] == pytest.approx(mean / 2, rel=0.01)
    assert model.design([0], 50).to_json()["information"]["k"]["k"] == pytest.approx(50 * 2, rel=1e-3)
    assert model.spectrum([0], [0]).observables["R"].power[0] == pytest.approx(2 * 2, rel=1e-3)
    assert genelang.compare(model.changed(data=CELLS)).frame().log_likelihood[0] == pytest.approx(fit.log_likelihood)
    assert model.batch(CELLS.T.rename({"R": "gene"})).frame()["k.estimate"][0] == pytest.approx(mean, rel=1e-3)


def test_sbml_travels_both_ways(model, tmp_path):
    with pytest.warns(UserWarning) as warned:
        (tmp_path / "m.xml").write_text(model.to_sbml(), encoding="utf-8")
    assert any("steady" in str(warning.message) for warning in warned)
    assert genelang.import_sbml(tmp_path / "m.xml").formatted() == model.formatted()


def test_notebooks_show_markup_as_text(model, fit):
    for shown in (model, fit, model.solve([0]), model.solve([0]).plot(), fit.predict([0])):
        assert "<b>" not in shown._repr_html_() and len(repr(shown)) < 1000
    assert "&lt;b&gt;Poisson" in model._repr_html_()
