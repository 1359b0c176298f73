"""Count matrices from tables, frames and AnnData."""

import gzip
import tracemalloc

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from genelang.data.load_matrix import load_matrix
from genelang.diagnostics import InputError
from genelang.model.load import parse_model

COUNTS = np.array([[0, 1234, np.nan], [2, 0, 1]])
FORMS = {
    "pandas": ",a,b,c\nMax,0.0,1234.0,\nNA,2.0,0.0,1.0\n",
    "write.table": "a\tb\tc\nMax\t0\t1234\t\nNA\t2\t0\t1\n",
    "numbered rows": '"","gene","a","b","c"\n"1","Max",0,1234,NA\n"2","NA",2,0,1\n',
    "remarks": "gene,a,b,c,function\nMax,0,1234,,binds Myc\nNA,2,0,1,unknown\n",
    "numbered cells": "UMIs,,,\n,0,1,2\nMax,0,1234,\nNA,2,0,1\n",
    "featureCounts": "# Program\nGeneid\tChr\tStart\tLength\ta\tb\tc\nMax\t1\t5\t9\t0\t1234\t\nNA\tX\t7\t9\t2\t0\t1\n",
    "totals": "gene;a;b;c;Total\nMax;0,0;1.234;;1234\nNA;2,0;0;1;3\nTotal;2;1234;1;1237\n__no_feature;9;9;9;27\n",
}


def assert_counts(matrix):
    assert matrix.genes == ("Max", "NA")
    assert_array_equal(matrix.counts.layers["R"].toarray(), COUNTS)


@pytest.mark.parametrize("form", FORMS)
def test_tables(tmp_path, poisson, form):
    (tmp_path / "m.gz").write_bytes(gzip.compress(FORMS[form].encode()))
    assert_counts(load_matrix(poisson, tmp_path / "m.gz"))


def test_frames(poisson):
    frame = pd.DataFrame(COUNTS, ["Max", "NA"], ["a", "b", "c"])
    assert_counts(load_matrix(poisson, frame))
    assert_counts(load_matrix(poisson, frame.rename_axis("symbol")))
    assert_counts(load_matrix(poisson, pl.DataFrame({"gene": ["Max", "NA"], **frame.to_dict("list")})))


def test_an_empty_entry_is_no_cell(poisson, write_matrix):
    matrix = load_matrix(poisson, write_matrix({"a": COUNTS[0]}))
    assert matrix.counts.cells(0, matrix.design).observed["R"].tolist() == [0, 1234]


def test_a_repeated_name_stays_its_own_gene(tmp_path, poisson):
    (tmp_path / "m.csv").write_text("gene,a\n1-Mar,1\n1-Mar,2\n1-Mar#2,3\n")
    assert len(set(load_matrix(poisson, tmp_path / "m.csv").genes)) == 3


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("gene,a,b\nx,1,2\ny,0,0.693\n", "row 3, column b: error: 0.693 is not a count"),
        ("gene,a,b\nx,1,-2\n", "-2 is not a count"),
        ("gene,a,b\nx,1,2\ny,1,lots\n", '"lots" is not a number'),
        ("a,b,gene\n0,1,x\n0,2,y\n,2,z\n", "no gene's name"),
        ("gene\ta\tb\nx\t1\t2.000\n", "may be 2000"),
        ("barcode,x,y\nAAC,1,2\n", "transpose"),
        ("a,b\n0,1\n0,2\n", "no gene's name"),
        ("x,0,0,1\ny,1,0,2\n", "no header"),
        ("gene,a,b\n", "a row for each gene"),
    ],
)
def test_tables_that_are_refused(tmp_path, poisson, text, says):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(InputError, match=says):
        load_matrix(poisson, tmp_path / "m.csv")


def annotated(**obs):
    raw = sparse.csr_matrix(np.array([[0, 2], [5, 0], [3, 1]], np.float32))
    frame = pd.DataFrame(obs, index=["a", "b", "c"])
    return anndata.AnnData(raw * 0.7, frame, pd.DataFrame(index=["x", "y"]), layers={"counts": raw, "R": 2 * raw})


def test_anndata_gives_covariates_and_layers(tmp_path, poisson_text):
    annotated(Time=[1, 2, 3], depth=[10, 20, 30], kind=pd.Categorical(["T", "B", "T"])).write_h5ad(tmp_path / "m.h5ad")
    text = poisson_text + "covariate p = 1\nobserve umi ~ binomial(n = R, p = p)\n"
    block = 'data "m.h5ad" {\numi = counts\np = depth / 100\nwhere kind == "T"\n}'
    matrix = load_matrix(parse_model(text + block, folder=tmp_path))
    cells = matrix.counts.cells(1, matrix.design)
    assert (cells.observed["umi"].tolist(), cells.time.tolist()) == ([2, 1], [1, 3])
    assert cells.covariates["p"].tolist() == [0.1, 0.3]
    assert "left out, 1 cell" in matrix.lines()[-1]


def test_the_layer_is_chosen_by_name_and_normalised_values_are_refused(poisson):
    data = annotated()
    assert load_matrix(poisson, data).counts.layers["R"][0, 1] == 10
    assert load_matrix(poisson, data, "counts").counts.layers["R"][0, 1] == 5
    with pytest.raises(InputError, match=r"(?s)gene x and cell b: 3.5 is not a count.*--layer counts"):
        load_matrix(poisson, data, "X")
    with pytest.raises(InputError, match="no layer count"):
        load_matrix(poisson, data, "count")


def test_a_sparse_matrix_is_never_made_dense(tmp_path, poisson):
    size = 20_000
    anndata.AnnData(sparse.identity(size, np.float32, "csr")).write_h5ad(tmp_path / "m.h5ad")
    tracemalloc.start()
    matrix = load_matrix(poisson, tmp_path / "m.h5ad")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(matrix.genes) == size and peak < size * size / 10


def test_a_file_that_is_no_anndata(tmp_path, poisson):
    (tmp_path / "m.h5ad").write_text("gene,a\nx,1\n")
    with pytest.raises(InputError, match="cannot be read as AnnData"):
        load_matrix(poisson, tmp_path / "m.h5ad")
