import csv
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genelang

TITLE = "</title><script>document.title = 'run'</script><img src=x onerror=alert(1)> $x^$ {{ 7 * 7 }}"
COLUMN = "<b id=column>=spots</b>"
STRAIN = "=1+1 <i id=level>$\\frac$"
MODEL = f"""model "{TITLE}"
time in min
species R
covariate strain = "WT"
covariate dose = 1
param k = 5
const boost = 1 per strain
input u = dose
0 -> R @ k * boost * u
R -> 0 @ 1
let level = 2 * k
observe total = R
observe spots ~ binomial(n = R, p = 0.5)
data "cells.csv" {{
  spots = `{COLUMN}`
  replicate = day
  predict where dose == 2
}}
"""


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home, random = tmp_path_factory.mktemp("page"), np.random.default_rng(1)
    grid = pd.MultiIndex.from_product([[1, 2], [1, 2, 4], ["a", "b"], range(60)], names=["dose", "time", "day", "cell"])
    cells = grid.to_frame(index=False).assign(strain=STRAIN)
    cells["total"] = random.poisson(6 * cells.dose * (1 - np.exp(-cells.time)))
    cells[COLUMN] = random.binomial(cells.total, 0.5)
    cells.to_csv(home / "cells.csv", index=False)
    (home / "m.gene").write_text(MODEL, encoding="utf-8")
    genelang.load(home / "m.gene").fit(seed=1, profile=True).save(home / "out")
    return home / "out"


@pytest.fixture(scope="module")
def page(folder):
    return Page((folder / "report.html").read_text(encoding="utf-8"))


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_the_order_is_the_readers(page):
    sections = [attributes["id"] for tag, attributes in page.tags if tag == "h2"]
    assert sections == ["fit", "learned", "not-learned", "mechanism", "model", "methods"]
    assert "The seed was 1" in page.text and f"genelang {genelang.__version__}" in page.text


def test_it_needs_no_other_file_and_each_figure_lies_beside_it(folder, page):
    assert all(attributes["src"].startswith("data:") for _, attributes in page.tags if "src" in attributes)
    links = {unquote(attributes["href"]) for tag, attributes in page.tags if tag == "a"}
    assert all((folder / link).is_file() for link in links if not link.startswith("#"))
    kinds = {link.removesuffix(".svg").partition("-")[0] for link in links if link.endswith(".svg")}
    assert kinds == {"moments", "distributions", "residuals", "joint", "estimates", "inputs", "profiles", "mechanism"}


def test_predicted_cells_are_marked_and_their_curve_is_the_models(folder):
    texts = " ".join(ElementTree.parse(folder / "distributions-total.svg").getroot().itertext())
    assert "(predicted)" in texts and "replicate a" in texts and "$\\frac$" in texts
    rows = [row for row in table(folder / "distributions-total.csv") if row["role"] == "predicted"]
    k = genelang.load_fit(folder).estimates["k"]
    for row in rows:
        law, low, high = stats.poisson(2 * k * (1 - np.exp(-float(row["time"])))), *map(float, list(row.values())[3:5])
        assert float(row["model"]) == pytest.approx((law.cdf(high) - law.cdf(low)) / (high - low), abs=1e-4)
    assert len(rows) > 30


def test_markup_stays_text_in_a_browser(folder, tmp_path):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        assert not os.environ.get("CI"), "CI must have a browser"
        pytest.skip("Chromium is not installed")
    quiet = ["background-networking", "component-update", "sync", "default-apps", "extensions", "gpu", "dev-shm-usage"]
    options = ["--headless", "--no-first-run", "--no-pings", *(f"--disable-{feature}" for feature in quiet)]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", f"--user-data-dir={tmp_path}"]
    options += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *options, "--enable-logging=stderr", "--dump-dom", (folder / "report.html").as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    shown = Page(done.stdout)
    assert shown.text.count(TITLE) == 3 and COLUMN in shown.text  # the tab, the heading and the model's text
    assert not {tag for tag, _ in shown.tags} & {"script", "b", "i"}
    assert not re.search(r"CONSOLE", done.stderr)
