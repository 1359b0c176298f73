import csv
import io
import sys
from xml.etree import ElementTree

import matplotlib
import pytest

from genelang.diagnostics import InputError
from genelang.report.style import canvas, finish, table_text

HOSTILE = r"<b>&amp; $\frac{$ 蛍"


def draw(name="a"):
    with canvas(3, 2) as (drawing, panels):
        panels[0].set_title(HOSTILE + "\x07")
        panels[1].loglog([1, 5], [1e-9, 1])
        return finish(drawing, name, "Title", "Caption", {"x": [1.0, 2.0]})


def test_text_stays_text_and_nothing_global_changes():
    before = dict(dict.items(matplotlib.rcParams))
    texts = list(ElementTree.fromstring(draw().svg).itertext())
    assert HOSTILE in texts
    assert not any("mathdefault" in text for text in texts)
    assert any(text.startswith("10⁻") for text in texts)
    assert dict(dict.items(matplotlib.rcParams)) == before
    assert "matplotlib.pyplot" not in sys.modules or not sys.modules["matplotlib.pyplot"].get_fignums()


def test_a_name_cannot_leave_the_folder(tmp_path):
    draw("../up/a b").write(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["_up_a_b.csv", "_up_a_b.svg"]


def test_formats(tmp_path):
    figure = draw()
    figure.save(tmp_path / "a.PNG")
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match=r"\.svg"):
        figure.save(tmp_path / "a.doc")


def test_spreadsheets_run_no_formula():
    text = table_text([{"=name": "@SUM(A1)", "value": [-1.5, float("nan")]}, {"other": " +1"}])
    assert list(csv.reader(io.StringIO(text))) == [
        ["'=name", "value", "other"],
        ["'@SUM(A1)", "-1.5", ""],
        ["'@SUM(A1)", "", ""],
        ["", "", "' +1"],
    ]
