"""`riskmin outliers`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import output, refusal, rows, summary
from sklearn.datasets import dump_svmlight_file

import riskmin as rm

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def parcels(folder):
    """Row 100 has a weight in grams. Rows 200 and on start a line later, as a note has two."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": [f"P{row:04}" for row in range(400)],
            "kilos": random.normal(10, 2, 400).round(1),
            "days": random.normal(5, 1, 400).round(1),
            "depot": random.choice(["north", "south"], 400),
        }
    )
    frame.loc[100, "kilos"] = 9500
    frame.loc[300, "days"] = -20
    frame.assign(note=np.where(frame.index == 199, "two\nlines", "")).to_csv("data.csv", index=False)
    return frame


def test_the_oddest_rows_come_with_their_lines_and_columns():
    found = summary("outliers data.csv --ignore note --keep id --top 2")["outliers"]
    listed = {(row["line"], row["kept"]["id"], row["columns"][0]["column"]) for row in found}
    assert listed == {(102, "P0100", "kilos"), (303, "P0300", "days")}
    assert "kilos = 9500.0 (typically " in output("outliers data.csv --ignore note")


def test_the_table_has_every_row_with_the_librarys_scores(parcels):
    found = summary("outliers data.csv --ignore note --keep id --contamination 5% -o odd.csv")
    table = pd.read_csv("odd.csv")
    assert table.oddness.is_monotonic_decreasing
    assert found["n_outliers"] == table.is_outlier.sum() == table.reasons.notna().sum() == 20
    expected = -rm.TableOutlierDetector(0.05).fit(parcels).training_scores_
    np.testing.assert_allclose(table.sort_values("id").oddness, expected)


def test_a_saved_detector_judges_new_rows():
    output("outliers data.csv --ignore note --save model")
    usual, odd = rows("predict model - --explain", "kilos,days,depot\n10,5,north\n10,40,north\n")
    assert (usual["prediction"], odd["prediction"]) == ("1", "-1")
    assert float(odd["oddness"]) > 3 * float(usual["oddness"])
    assert odd["reasons"].startswith("days = 40 (+")
    assert "TableOutlierDetector" in output("inspect model")


def test_a_libsvm_file_is_searched_by_index(parcels):
    dump_svmlight_file(parcels[["kilos", "days"]].to_numpy(), np.zeros(400), "data.svm", zero_based=False)
    found = summary("outliers data.svm --top 2")["outliers"]
    assert {(row["line"], row["columns"][0]["column"]) for row in found} == {(101, "index 1"), (301, "index 2")}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--contamination 0.7", "up to 0.5"),
        ("--keep weight", "no column 'weight'"),
        ("-o data.csv", "data.csv"),
        ("-o odd.riskmin", "give --save"),
    ],
)
def test_refusals(flags, cause):
    before = Path("data.csv").read_bytes()
    assert cause in refusal(f"outliers data.csv {flags}")
    assert Path("data.csv").read_bytes() == before
