"""`riskmin export`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import output, refusal, summary
from model_zoo import FIXTURES
from sample_table import write_table
from sklearn.datasets import dump_svmlight_file

import riskmin as rm
from riskmin.export import _running

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]
needs_compiler = pytest.mark.skipif(_running.c_compiler() is None, reason="there is no C compiler")


@pytest.mark.parametrize("name", ["out.onnx", pytest.param("out.C", marks=needs_compiler)])
def test_the_file_is_the_librarys_and_is_checked_on_made_up_or_real_rows(name):
    output(f"fit {write_table('three')} --target y --model kernel -o model")
    for flags, n_rows in ("", 1000), ("--data data.csv", 200):
        found = summary(f"export model -o {name} {flags}")
        assert (found["rows"], found["n_different"]) == (n_rows, 0)
        assert max(found["differences"]["probabilities"], found["differences"]["scores"]) < 1e-9
    model = rm.load("model")
    expected = rm.to_c(model).encode() if name == "out.C" else rm.to_onnx(model).SerializeToString()
    assert Path(name).read_bytes() == expected


@pytest.mark.parametrize(
    "name",
    [
        *("svc", "svc-sparse", "svr", "svr-flat", "one-class", "kernel-ridge", "least-squares", "bayes-full", "tree"),
        *("adaptive", "table-sparse", "table-intervals", "search", "pipeline", "scalers", "conformal"),
    ],
)
def test_rows_can_be_made_up_for_any_model(name):
    found = summary(f"export {FIXTURES}/version-2/{name}.riskmin -o out.onnx")
    assert found.get("n_different", 0) == 0
    assert max(found["differences"].values()) < 1e-9


def test_a_model_of_libsvms_text_is_checked_on_such_a_file():
    X = np.random.default_rng(0).normal(size=(60, 3))
    dump_svmlight_file(X, X[:, 1] > 0, "data", zero_based=False)
    output("fit data --model linear -o model")
    assert "60 of the 60 classes" in output("export model -o out.onnx --data data --float32")


def test_dates_need_a_flag():
    days = pd.date_range("2020-01-01", periods=80, freq="5D")
    pd.DataFrame({"day": days.strftime("%d %B %Y"), "y": days.day_of_week + 0.5}).to_csv("data.csv", index=False)
    output("fit data.csv --target y --model kernel -o model")
    assert "column 'day' cannot be exported" in refusal("export model -o out.onnx")
    assert not Path("out.onnx").exists()
    for flags in "", "--data data.csv":
        assert summary(f"export model -o out.onnx --unix-time {flags}")["differences"]["prediction"] < 1e-9


def test_a_disagreement_is_reported():
    output(f"fit {write_table('values')} --target y --model linear -o model")
    Path("new.csv").write_text("big,small,colour\n50000,0,rEd\n")
    assert summary("export model -o out.onnx --data new.csv", warns="spell a category")["differences"]["prediction"] > 1


def test_with_no_compiler_the_file_is_written_all_the_same(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    assert "no C compiler" in output(f"export {FIXTURES}/version-2/svc.riskmin -o out.c --prefix iris")
    assert "int iris_predict(" in Path("out.c").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o out.txt", ".onnx or .c"),
        ("-o out.c --float32", "is for ONNX"),
        ("-o out.onnx --prefix a", "is for C"),
        ("-o out.c --prefix 1", "--prefix must"),
    ],
)
def test_refusals(flags, cause):
    assert cause in refusal(f"export {FIXTURES}/version-2/svc.riskmin {flags}")


def test_a_model_of_an_array_is_checked_on_a_file_with_its_target():
    Path("data.csv").write_text("a,y\n1,2\n2,4\n")
    rm.save(rm.Ridge().fit([[1], [2]], [2, 4]), "model")
    assert summary("export model -o out.onnx --data data.csv --ignore y")["rows"] == 2
