from pathlib import Path

import pytest

from genelang.model.checked import Settings
from genelang.model.load import load_model, parse_model
from genelang.model.printing import reaction_text
from genelang.model.rewrite import fitted_text

LOSS = "species R\nR -> 0 @ 1\n"


def rewritten(text, estimates=(), **settings):
    model = parse_model(text, Settings(**settings))
    result = fitted_text(model, dict(estimates), lambda path: f"data/{path.name}")
    again = parse_model(result)
    assert [p.name for p in again.parameters] == [p.name for p in model.parameters if not p.fixed]
    return result, again


def test_only_the_estimates_change():
    text = LOSS + "param k  =  2 * 3 in [1, 100] ~ exponential(mean = 5)   # from the paper\n\n# made\n0 -> R @ k\n"
    assert rewritten(text, {"k": 7.25})[0] == text.replace("2 * 3", "7.25")


def test_estimates_keep_every_digit():
    assert rewritten(LOSS + "param k = 1\n0 -> R @ k", {"k": 1e-7 / 3})[1].parameters[0].value == 1e-7 / 3


def test_levels_are_listed_and_the_covariate_moves_to_a_fitted_one():
    text = LOSS + 'covariate strain = "none"\nparam k = 1 per strain\n0 -> R @ k'
    _, again = rewritten(text, {"k[WT]": 2, 'k[5" [dish]]': 3})
    assert again.values()["k"] == 2
    assert again.values({"strain": '5" [dish]'})["k"] == 3


def test_listed_levels_without_data_keep_their_values():
    text = LOSS + "covariate dose = 0\nparam k = [-1: 4, 0: 1, 0.50: 2] per dose\n0 -> R @ k"
    assert rewritten(text, {"k[0]": 7, "k[0.5]": 8})[1].parameters[0].levels == ((-1, 4), (0, 7), (0.5, 8))


def test_settings_are_recorded():
    text = LOSS + (
        'choice way: "a", "b"\ncovariate dose = 1\nconst c = 2\nparam k = 1 in [0, 9]\nparam m = 1\n'
        '0 -> R @ if way == "b" then k * c * dose else m\n'
    )
    _, again = rewritten(text, values={"way": "b", "dose": 4, "c": 3, "k": 5}, fix=("k",), data=(Path("new.csv"),))
    assert again.values() == {"dose": 4, "c": 3, "k": 5}
    assert again.choices[0].options == ("b", "a")
    assert again.data[0].path == Path("data/new.csv").resolve()


def test_a_freed_constant_leaves_ranges_and_priors_as_they_were():
    text = LOSS + "const c = -2\nconst d = c^2\nparam k = d in [0, 2 * d] ~ normal(mean = c, sd = 1)\n0 -> R @ k * d"
    _, again = rewritten(text, {"c": -3, "k": 1}, free=("c",))
    c, k = again.parameters
    assert (c.value, c.low, k.high, k.prior.arguments["mean"].value) == (-3, -float("inf"), 8, -2)
    assert [part.name for part in again.definitions] == ["d"]


@pytest.mark.parametrize("declared", ["const k = 2", "param k = 2"])
def test_one_level_set_beside_a_value_for_the_rest(declared):
    text = LOSS + f'covariate s = "a"\n{declared} per s\n0 -> R @ k'
    assert 'let k = if s == "b" then 3 else 2' in rewritten(text, values={"k[b]": 3}, fix=("k",))[0]


def test_an_estimate_of_zero_loads():
    assert rewritten(LOSS + "param k = 1\n0 -> R @ k", {"k": 0.0})[1].parameters[0].value == 0


def test_includes_are_written_out_and_overrides_resolved(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/u.csv").write_text("t,u\n0,1\n")
    (tmp_path / "lab/base.gene").write_text(
        'model "Theirs"\ntime in min\nspecies R = 3, P  # both\nconst k = (1 +\n  2)\nstart at -5\n'
        'input u = linear("u.csv", t = t, value = u)\n0 -> R @ k * u\nR -> P @ 1\ndata "theirs.csv" {\n  R = n\n}\n'
    )
    (tmp_path / "mine.gene").write_text(
        'time in min\ninclude "lab/base.gene"\ninclude "lab/base.gene"\noverride param k = 2\n'
        'override species R = 7\noverride start at -9\ndata "mine.csv"\n'
    )
    model = load_model(tmp_path / "mine.gene")
    text = fitted_text(model, {"k": 4.5}, lambda path: path.relative_to(tmp_path).as_posix())
    again = parse_model(text, folder=tmp_path)
    assert "# both" in text
    assert (again.title, again.start.time.value, again.parameters[0].value) == (None, -9, 4.5)
    assert {s.name: s.start.value for s in again.species} == {"R": 7, "P": 0}
    assert list(map(reaction_text, again.reactions)) == list(map(reaction_text, model.reactions))
    assert again.tables["u"].file.path == tmp_path / "lab/u.csv"
    assert [block.path for block in again.data] == [tmp_path / "mine.csv"]
