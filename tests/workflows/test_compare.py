import json
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import poisson, t

from genelang.cli.app import dispatch
from genelang.diagnostics import InputError
from genelang.inference import multistart
from genelang.inference.multistart import rival_optimum
from genelang.inference.objective import Objective
from genelang.model.checked import Settings
from genelang.model.methods import METHODS
from genelang.parallel import use_cores
from genelang.workflows.compare import comparable
from genelang.workflows.compare.candidates import Candidate, load_models
from genelang.workflows.compare.nesting import carried_starts
from genelang.workflows.compare.pairing import by_replicate
from genelang.workflows.compare.run import compare

HEAT = """\
species R
choice response: "none", "fold"
covariate hot = 0
param k = 2
param fold = 3
0 -> R @ k * (if response == "fold" then fold else 1)^hot
R -> 0 @ 1
start steady
"""
HOT, DAY = np.arange(120) % 2, np.arange(120) % 3
COUNTS = np.random.default_rng(1).poisson(4 + 3 * HOT)
TABLE = {"R": COUNTS, "hot": HOT, "day": DAY}


@pytest.fixture(autouse=True)
def one_core():
    with use_cores(1):
        yield


def score(scored, fitted):
    """Of the model with one mean for each temperature."""
    means = np.array([COUNTS[fitted & (hot == HOT)].mean() for hot in (0, 1)])
    return poisson.logpmf(COUNTS, means[HOT])[scored].sum()


def test_without_replicates_the_ranking_is_by_bic(study):
    ranked = compare([study(TABLE, HEAT)[0]])
    best, expected = ranked.ranking[0], score(DAY >= 0, DAY >= 0)
    assert (ranked.criterion, best.choices, best.parameters) == ("bic", {"response": "fold"}, 2)
    assert (best.aic, best.bic) == pytest.approx((4 - 2 * expected, 2 * np.log(120) - 2 * expected), abs=1e-3)


def test_cross_validation_scores_each_replicate_by_the_others_on_any_number_of_cores(study):
    model = study(TABLE, HEAT, "replicate = day")[0]
    ranked = compare([model], seed=3)
    expected = sum(score(day == DAY, day != DAY) for day in range(3))
    assert ranked.ranking[0].cross_validation == pytest.approx(expected, abs=0.01)
    with use_cores(2):
        assert compare([model], seed=3) == ranked


def paired_error(counts):
    """In BIC, between one mean for each temperature and one for all."""
    means = np.array([counts[hot == HOT].mean() for hot in (0, 1)])
    gains = poisson.logpmf(counts, means[HOT]) - poisson.logpmf(counts, counts.mean())
    return 2 * np.sqrt(len(gains)) * gains.std(ddof=1)


def test_a_difference_in_bic_has_its_standard_error_paired_by_cell(study):
    ranked = compare([study(TABLE, HEAT)[0]])
    best, other = ranked.to_json()["ranking"]
    assert (best["difference"], best["standard_error"], ranked.paired_by) == (0, None, "cell")
    assert other["difference"] == pytest.approx(other["bic"] - best["bic"])
    assert other["standard_error"] == pytest.approx(paired_error(COUNTS), rel=1e-3)
    assert not ranked.findings


def test_a_large_lead_that_a_few_cells_give_is_no_win(study):
    counts = np.random.default_rng(0).poisson(4, 120) + 45 * np.isin(np.arange(120), [1, 3, 5])
    ranked = compare([study(TABLE | {"R": counts}, HEAT)[0]])
    assert 10 < ranked.ranking[1].difference < paired_error(counts)
    assert [finding.kind for finding in ranked.findings] == ["close_rivals"]


def test_cells_are_paired_between_a_table_and_its_histogram(study):
    (counts, hot), cells = np.unique([COUNTS, HOT], axis=1, return_counts=True)
    histogram = study({"R": counts, "hot": hot, "n": cells}, block="weight = n", name="histogram")[0]
    ranked = compare([study(TABLE, HEAT, values={"response": "fold"})[0], histogram])
    assert ranked.ranking[1].standard_error == pytest.approx(paired_error(COUNTS), rel=1e-3)


def test_with_replicates_the_standard_error_is_theirs(study):
    ranked = compare([study(TABLE, HEAT, "replicate = day")[0]])
    pooled = [poisson.logpmf(COUNTS[day == DAY], COUNTS[day != DAY].mean()).sum() for day in range(3)]
    gains = np.array([score(day == DAY, day != DAY) for day in range(3)]) - pooled
    other, error = ranked.ranking[1], np.sqrt(3) * gains.std(ddof=1)
    assert (other.difference, other.standard_error) == pytest.approx((gains.sum(), error), rel=5e-3)
    assert (ranked.paired_by, other.close) == ("replicate", gains.sum() < t.ppf(0.975, 2) * error)


def test_a_lead_from_one_replicate_alone_is_no_win(study):
    counts = np.random.default_rng(0).poisson(10 + HOT * np.array([4, 4, 16])[DAY])
    ranked = compare([study(TABLE | {"R": counts}, HEAT, "replicate = day")[0]])
    assert ranked.ranking[1].difference > 10 and ranked.findings[0].kind == "close_rivals"


def test_replicates_of_unequal_size_that_agree_cell_for_cell_have_no_error():
    assert by_replicate([1, 10, 30], [0, 0, 0], [10, 100, 300]).error == pytest.approx(0, abs=1e-12)


def test_the_starts_that_are_advised_confirm_the_optimum(study):
    model = study(TABLE)[0]
    (finding,) = compare([model], starts=1).findings
    assert finding.text.endswith("--starts 20.") and not compare([model], starts=20).findings


def test_a_dask_cluster_gives_the_same_ranking(study):
    from distributed import LocalCluster

    model = study(TABLE, HEAT, "replicate = day")[0]
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        assert compare([model], scheduler=cluster.scheduler_address) == compare([model])


def test_replicates_that_are_the_conditions_cannot_cross_validate(study):
    ranked = compare([study(TABLE, HEAT, "replicate = hot")[0]])
    assert (ranked.criterion, ranked.findings[0].kind) == ("bic", "replicate_alone")


def test_a_choice_that_is_set_stays_and_a_setting_goes_to_the_files_that_know_it(study, tmp_path):
    study(TABLE, HEAT, name="heat"), study(TABLE, name="plain")
    paths = [tmp_path / "heat.gene", tmp_path / "plain.gene"]
    ranked = compare(load_models(paths, Settings({"response": "fold"})))
    assert [rival.choices for rival in ranked.ranking] == [{"response": "fold"}, {}]
    with pytest.raises(InputError, match="no such name"):
        load_models(paths, Settings({"respnose": "fold"}))


@pytest.mark.parametrize(
    ("table", "block", "cause"),
    [
        (TABLE, "where day > 0", "different cells, 120 and 80"),
        (TABLE | {"R": COUNTS + 1}, "", "not the measured values"),
        (TABLE, "using lna", "different methods, fsp and lna"),
    ],
)
def test_models_scored_on_other_terms_are_refused(study, table, block, cause):
    with pytest.raises(InputError, match=cause):
        compare([study(TABLE)[0], study(table, block=block, name="other")[0]])


def test_models_that_different_exact_methods_score_can_be_ranked(study, monkeypatch):
    first, second = (Candidate(*study(TABLE, name=name)) for name in ("first", "second"))
    methods = {first.model: METHODS["fsp"], second.model: METHODS["fsp"]._replace(name="other")}
    monkeypatch.setattr(comparable, "backend_for", lambda model, _: SimpleNamespace(method=methods[model]))
    comparable.check_comparable([first, second])
    methods[second.model] = methods[second.model]._replace(exact=False)
    with pytest.raises(InputError, match="different methods, fsp and other"):
        comparable.check_comparable([first, second])


def test_a_richer_model_starts_where_it_is_the_simpler_one(squares):
    def residuals(k, fold, leak, twin):
        return 10 * np.log(k / 5), 10 * np.log(fold), 1e4 * leak, 10 * np.log(twin / k)

    objective = Objective(squares("param k = 1\nparam fold = 9\nparam leak = 9\nparam twin = 90", residuals))
    assert objective.value(carried_starts(objective, {"k": 5.0})[0]) == pytest.approx(0, abs=1e-3)


def test_a_carried_start_is_solved_accurately_only_if_it_may_rival_the_best(squares, monkeypatch):
    def residuals(k):  # with optima near k = 1 and k = 100, of which the second is lower by about 20
        return 10 * np.log(k) * np.log(k / 100), 1.4 * np.log(k)

    objective = Objective(squares("param k = 1", residuals))
    low, high = objective.scale.search(np.array([[1.0], [100.0]]))
    assert rival_optimum(objective, low + 0.5, high).point.value == pytest.approx(0, abs=1e-6)
    monkeypatch.setattr(multistart, "converge", None)
    assert rival_optimum(objective, high + 0.5, low) is None


def test_the_command_prints_a_table_or_json_and_draws(study, tmp_path, capsys):
    study(TABLE, HEAT, "replicate = day")
    dispatch(["compare", str(tmp_path / "model.gene"), "--plot", str(tmp_path / "rivals.svg")])
    assert capsys.readouterr().out.splitlines()[2].startswith("response=fold")
    assert "1. response=fold" in (tmp_path / "rivals.svg").read_text()
    dispatch(["compare", str(tmp_path / "model.gene"), "--json"])
    assert [rival["parameters"] for rival in json.loads(capsys.readouterr().out)["ranking"]] == [2, 1]
