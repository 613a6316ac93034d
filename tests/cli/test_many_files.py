"""The commands on a folder or a pattern."""

import contextlib
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import output, refusal, rows, summary
from numpy.testing import assert_allclose

import riskmin as rm
from riskmin.cli._datafiles import folders
from riskmin.cli._workflow.distributed import blocks, preview

pytestmark = pytest.mark.slow


@pytest.fixture
def frame(tmp_path, monkeypatch):
    """A frame that is written to all.csv, and in pieces of several formats to the folder `parts`."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    row = np.arange(600)
    frame = pd.DataFrame({"id": row, "size": rng.normal(size=600).round(3), "town": np.where(row < 500, "a", "b")})
    frame["w"] = rng.integers(0, 4, 600)
    frame["price"] = np.exp(frame["size"] + (frame.town == "a") + rng.normal(0, 0.3, 600)).round(3)
    frame["label"] = np.where(frame.price > 3, "costly", "cheap")
    frame.loc[row % 50 == 49, "size"] = np.nan
    frame.to_csv("all.csv", index=False)
    (tmp_path / "parts" / "z").mkdir(parents=True)
    (tmp_path / "parts" / "_SUCCESS").touch()
    frame[:0].to_csv("parts/part-1.csv", index=False)
    frame[:200].to_csv("parts/part-2.csv", index=False)
    frame[200:300].iloc[:, ::-1].to_csv("parts/part-9.tsv.gz", sep="\t", index=False)
    frame[300:500].to_parquet("parts/part-10.parquet", index=False)
    frame[500:].to_csv("parts/z/part-0.csv", index=False)
    return frame


@pytest.mark.parametrize(
    "flags",
    [
        "--target price --ignore label --model linear --log-target --weight w",
        "--target label --ignore price --model linear --counts w --balanced",
        "--target label --ignore price --model bayes --balanced",
        "--target label --ignore price --model kernel --param tol=1e-8 --param probability=false",
    ],
)
def test_the_model_is_that_of_the_joined_file(frame, flags):
    found = summary(f"fit parts --ignore id {flags} -o parts.model")
    expected = summary(f"fit all.csv --ignore id {flags} -o joined.model")
    assert found["rows"] == expected["rows"]
    assert found["columns"] == expected["columns"]
    from_parts = rm.load("parts.model")
    from_joined = rm.load("joined.model")
    method = "decision_function" if hasattr(from_parts, "decision_function") else "predict"
    assert_allclose(getattr(from_parts, method)(frame), getattr(from_joined, method)(frame), atol=1e-5)


def test_a_threshold_and_intervals_of_a_folder(frame):
    line = "fit parts --target label --ignore price --ignore id --model linear -o model"
    output(f"{line} --threshold 0.2 --positive costly", warns="")
    found = pd.DataFrame(rows("predict model parts --proba --interval --keep-all"))
    assert ((found.probability_costly.astype(float) >= 0.2) == (found.prediction == "costly")).all()
    is_covered = np.where(found.label == "costly", found.in_set_costly, found.in_set_cheap) == "true"
    assert is_covered.mean() == pytest.approx(0.9, abs=0.08)
    assert "must be a number" in refusal(f"{line} --threshold f1")


def test_held_out_rows_are_not_learnt_from(frame):
    flags = "--target label --ignore price --ignore size --ignore id --model kernel --param gamma=1e4 --param C=100"
    noise = np.random.default_rng(0).random((600, 1))
    frame.assign(noise=noise, more=frame.id * 7 % 600).to_csv("one.csv", index=False)
    assert summary(f"fit 'one.*' {flags}", warns="")["scores"]["accuracy"] < 0.7


def test_a_test_file_tuning_and_a_report(frame, tmp_path):
    frame[::3].to_csv("test.csv", index=False)
    line = "fit parts --target label --ignore price --model linear --tune --test test.csv --report page.html -o model"
    found = summary(line, warns="")
    assert found["scores"]["accuracy"] == summary("evaluate model test.csv")["accuracy"]
    assert "600 rows" in (tmp_path / "page.html").read_text()


def test_predictions_and_scores_are_those_of_the_joined_file(frame, monkeypatch):
    output("fit all.csv --target label --ignore price --model linear -o model")
    monkeypatch.setitem(sys.modules, "riskmin.distributed", None)
    assert output("predict model parts --keep id --proba") == output("predict model all.csv --keep id --proba")
    assert summary("evaluate model parts --weight w") == summary("evaluate model all.csv --weight w")
    ids = [int(row["id"]) for row in rows("predict model 'parts/**/*.csv' --keep id")]
    assert ids == [*range(200), *range(500, 600)]
    assert "pip install 'riskmin[dask]'" in refusal("fit parts --target label")


def write_folder(folder, **columns):
    """Write a file for each list of cells, with a target and another feature. Return the command that fits them."""
    Path(folder).mkdir()
    for number, cells in enumerate(zip(*columns.values(), strict=True)):
        part = pd.DataFrame({name: each * 10 for name, each in zip(columns, cells, strict=True) if each})
        part.assign(x=np.arange(len(part)), y=np.arange(len(part)) ** 2).to_csv(f"{folder}/{number}.csv", index=False)
    return f"fit {folder} --target y --task regression --model linear"


@pytest.mark.parametrize(
    ("cells", "flags"),
    [
        ([["900", "800"], ["1,100", "1,200"], ["1,5", "2,5"]], ""),
        ([["01/01/2024"], ["01/02/2024"], ["01/13/2024"]], ""),
        ([["2024-01-01 10:00"], ["2024-02-01T10:00:00Z"]], ""),
        ([["10001", "10002"], ["02134", "02135"]], ""),
        ([["", ""], ["1.5", "2"], ["3", "4"]], ""),
        ([["EU", "US"], ["NA", "EU"]], "--type c=category"),
    ],
)
def test_a_later_file_settles_what_the_first_leaves_open(frame, cells, flags):
    line = f"{write_folder('some', c=cells)} {flags}"
    parts = [pd.read_csv(f"some/{k}.csv", dtype=str, keep_default_na=False) for k in range(len(cells))]
    pd.concat(parts).to_csv("joined.csv", index=False)
    assert summary(line)["columns"] == summary(line.replace("some", "joined.csv"))["columns"]


def test_files_that_disagree_are_refused_even_if_they_were_not_looked_at_first(frame, monkeypatch):
    line = write_folder("new", c=[[], ["1", "2"]], d=[["1", "3"]] * 2)
    assert "0.csv, line 1: there is no column 'c'" in refusal(line)
    assert summary(f"{line} --ignore c")["rows"] == 40
    monkeypatch.setattr(preview, "_MAX_FILES", 1)
    output(line, warns="1.csv, line 1: passed over, as other files lack them: the columns 'c'")
    assert "with --decimal" in refusal(write_folder("marks", c=[["9", "8"], ["1,100", "1,200"], ["1,5", "2,5"]]))
    assert "with --type" in refusal(write_folder("days", c=[["13/01/2024"], ["01/13/2024"]]))


def test_which_files_are_meant(frame, tmp_path):
    for name in ("_temporary/0.csv", "_year=1/0.csv", ".0.csv", "empty.csv"):
        path = tmp_path / "more" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("" if name == "empty.csv" else "a\n1\n")
    (tmp_path / "more" / "link").symlink_to(tmp_path / "parts" / "z")
    (tmp_path / "more" / "loop").symlink_to(tmp_path / "more")
    for path, expected in [("more", ["_year=1/0.csv", "link/part-0.csv"]), ("more/[_e]*/0.csv", ["_year=1/0.csv"])]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert folders.expand_path(path) == [f"more/{name}" for name in expected]
        assert ["empty.csv" in str(each.message) for each in caught] == ([True] if path == "more" else [])


def test_wide_text_gets_a_model_that_can_be_fitted(frame):
    rng = np.random.default_rng(0)
    words = ["".join(letters) for letters in rng.choice(list("abcdefgh"), (6000, 9))]
    notes = [" ".join(rng.choice(words, 60)) for _ in frame.id]
    frame.assign(note=notes, other=notes[::-1])[["note", "other", "label"]].to_csv("text.csv", index=False)
    assert summary("fit 'text.*' --target label --param probability=false", warns="")["estimator"].startswith("SVC")


def test_a_long_parquet_file_is_divided(frame, monkeypatch):
    monkeypatch.setattr(folders, "_CELLS_PER_PART", 400)
    frame.loc[450, "w"] = -1
    frame.to_parquet("long.parquet")
    assert len(folders.split_into_parts(["long.parquet"])) == 9
    assert summary("fit 'long.p*' --target price --model linear")["rows"] == 600
    assert "long.parquet, row 451" in refusal("fit 'long.p*' --target price --weight w")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda part: part.drop(columns="size"), "bad.csv, line 1: there is no column 'size'"),
        (lambda part: part.assign(size=["1", "big", "3"]), "bad.csv, line 3: "),
        (lambda part: part.assign(price=[1, 2, -3]), "bad.csv, line 4: --log-target needs a target above 0"),
    ],
)
def test_a_fault_names_its_file_and_line(frame, change, message):
    change(frame[:3]).to_csv("parts/z/bad.csv", index=False)
    assert message in refusal("fit parts --target price --log-target")


def test_a_task_that_outlives_an_error_does_not_hide_it(frame, monkeypatch):
    def fail(self, *arguments):
        late_calls.append(arguments)
        raise ValueError("the true cause")

    def remove_folder(*arguments, **options):
        with contextlib.suppress(FileNotFoundError):
            parse_block(object.__new__(blocks.ParsedBlock), *next(each for each in late_calls if each[2]))
        rmdir(*arguments, **options)

    late_calls = []
    parse_block = blocks.ParsedBlock.__init__
    rmdir = os.rmdir
    monkeypatch.setattr(blocks.ParsedBlock, "__init__", fail)
    monkeypatch.setattr(os, "rmdir", remove_folder)
    assert "the true cause" in refusal("fit 'all.*' --target price")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit parts --target label --model tree", "DecisionTreeClassifier has no distributed form. With many files"),
        ("fit parts --target label --model kernel --param nu=0.2", "NuSVC has no distributed form"),
        ("fit parts --target label --group town", "--group needs all rows in memory"),
        ("fit 'none*' --target label", "no file matches"),
        ("fit - --target label --scheduler here", "cannot read standard input"),
        ("fit parts --target label --scheduler no://where", "no Dask scheduler"),
        ("fit parts --target label -o parts/part-2.csv", "part-2.csv"),
        ("compare parts --target label", "it is a folder, where one file is needed"),
    ],
)
def test_refusals(frame, line, message):
    assert message in refusal(line)
