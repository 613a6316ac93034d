import gzip
import re

import pandas as pd
import pytest
from reference import wave
from sklearn.datasets import load_wine
from typer.testing import CliRunner

from riskmin.cli import app

WINE = load_wine(as_frame=True).frame.to_csv(index=False)


@pytest.fixture
def fit(tmp_path):
    def run(content, *options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return CliRunner().invoke(app, ["fit", str(path), *(options or ["--target", "target"])])

    return run


def held_out(result):
    assert (result.exit_code, result.stderr) == (0, "")
    assert "converged   yes" in result.stdout
    return float(re.search(r"held-out +(\S+)", result.stdout)[1])


def test_classification_scales_the_features(fit):
    result = fit(WINE)
    assert "classification into 3 classes" in result.stdout
    assert held_out(result) > 0.95  # unscaled, it is about 0.7


def test_regression_scales_the_target(fit):
    X, y = wave(400)
    result = fit(pd.DataFrame(X).assign(target=1e6 * y).to_csv(index=False))
    assert "regression of 'target'" in result.stdout
    assert held_out(result) > 0.8  # unscaled, it is about 0


def test_text_columns_missing_cells_and_options(fit):
    rows = [f"id{i},{'red' if i % 2 else 'blue'},{'' if i == 3 else i % 7},{i % 2}" for i in range(60)]
    content = "\n".join(["id,colour,size,target", *rows])
    result = fit(content)
    assert held_out(result) == 1
    for note in ("filled by the median: size", "one-hot encoded: colour", "too many values: id"):
        assert note in result.stdout
    other = fit(content, "--target", "target", "--ignore", "colour", "--task", "regression")
    assert "R^2" in other.stdout
    assert held_out(other) < 0.5


@pytest.mark.parametrize(
    "content",
    [
        WINE.replace(",", ";"),
        WINE.replace(",", "\t"),
        WINE.replace(",", " , "),
        WINE.replace("\n", ",\n"),
        "\ufeff" + WINE.replace("\n", "\r\n"),
        "\n" + WINE.replace("\n", "\n\n"),
        WINE.encode("utf-16"),
        gzip.compress(WINE.encode()),
    ],
    ids=["semicolons", "tabs", "spaces", "last-comma", "windows", "blank-lines", "utf-16", "gzip"],
)
def test_other_spellings_give_the_same_report(fit, content):
    assert fit(content).stdout == fit(WINE).stdout != ""


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("a,target\n", "no rows"),
        ("a,b\n1,2\n", "no column 'target'.*'a', 'b'"),
        ("a,a,target\n1,2,3\n", "'a' more than once"),
        ("a,target\n1,0\n2,1\n", "at least 10"),
        ("a,target\n" + "1,0\n" * 20, "nothing to learn"),
        ("a,b,target\n1,2,0\n1,0\n", "line 3 has 2 cells"),
        ("a,target\n1,0\n1,2,0\n", "line 3 has 3 cells"),
        ("a,target\n1,0\n\n2,NA\n", "row 4: the target 'target' is missing"),
        (WINE.replace("13.16", "13.1b", 1), "row 4: column 'alcohol' holds numbers, but '13.1b'"),
        (WINE.replace("13.16", "inf", 1), "row 4: .*'inf'"),
        (WINE.replace(",", ";").replace(".", ","), "'14,23' is not a plain"),
        ("a,target\ncaf\xe9,1\n".encode("latin-1"), "line 2 is not UTF-8"),
        (b"PK\x03\x04\x00\x00", "not a text file"),
        (gzip.compress(WINE.encode())[:-20], "cannot be read"),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) or len(value) > 60 else None,
)
def test_refusals_name_the_file_and_the_cause(fit, content, cause):
    result = fit(content)
    assert (result.exit_code, result.stdout) == (1, "")
    assert re.fullmatch(f"riskmin: .*data.csv: .*{cause}.*\n", result.stderr)


def test_names_and_categories_in_other_spellings(fit):
    content = "Colour,TARGET\n" + "caf\u00e9,a\ncafe\u0301,a\nred,b\nRed,b\n" * 10
    result = fit(content)
    assert "of 'TARGET'" in result.stdout
    assert result.stderr.endswith("count as different: ['Red', 'red'].\n")


def test_adult(data_file):
    options = ["fit", str(data_file("adult.csv.gz")), "--target", "income", "--ignore", "split"]
    assert held_out(CliRunner().invoke(app, options)) > 0.85
