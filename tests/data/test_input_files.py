import pickle

import pytest

from genelang.data.input_files import read_knots
from genelang.data.load import load_data
from genelang.diagnostics import InputError
from genelang.model.load import parse_model


def model_with(folder, table, options):
    (folder / "signal.csv").write_text(table)
    text = f'time in min\ncovariate salt = 0.2\ninput u = linear("signal.csv", {options})\nspecies R\n0 -> R @ u * salt'
    return parse_model(text, folder=folder)


def knots(model, **covariates):
    return [part.tolist() for part in read_knots(model, model.tables["u"].file, model.values(covariates))]


def test_knots_are_converted_sorted_and_distinct(tmp_path):
    model = model_with(tmp_path, "ERK\ns;pERK\n120;1,5\n30;2\n60;\n30;2\n", "t = s in s, value = pERK")
    assert knots(model) == [[0.5, 2], [2, 1.5]]


@pytest.mark.parametrize("column", ["salt_M", "salt"])
def test_where_picks_rows_by_a_covariate(tmp_path, column):
    model = model_with(
        tmp_path, f"{column},time,y\n0.2,0,1\n0.4,0,2\n", f"t = time, value = y, where = {column} == salt"
    )
    assert (knots(model), knots(model, salt=0.4)) == ([[0], [1]], [[0], [2]])
    with pytest.raises(InputError, match=r"where salt is 0\.3"):
        knots(model, salt=0.3)


@pytest.mark.parametrize(
    ("table", "says"),
    [
        ("time,y\n0,1\n0,2\n", "row 3, column time: time 0 already has another value"),
        ("time,y\n0,1\n,2\n", "row 3, column time"),
        ("Time (h),y\n0,1\n", "in h"),
        ("time,z\n0,1\n", "no column y"),
    ],
)
def test_mistakes(tmp_path, table, says):
    with pytest.raises(InputError, match=says):
        knots(model_with(tmp_path, table, "t = time, value = y"))


def test_a_value_without_its_condition_is_not_dropped(tmp_path):
    model = model_with(tmp_path, "M,time,y\n0.2,0,1\n,1,2\n", "t = time, value = y, where = M == salt")
    with pytest.raises(InputError, match="row 3, column M"):
        knots(model)


def test_the_table_travels_with_the_model(tmp_path):
    model = model_with(tmp_path, "time,y\n0,1\n", "t = time, value = y")
    load_data(model)
    (tmp_path / "signal.csv").unlink()
    assert knots(pickle.loads(pickle.dumps(model))) == [[0], [1]]
