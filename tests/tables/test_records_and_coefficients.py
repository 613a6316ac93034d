"""Dicts, lists of records and empty batches; and a linear model's coefficients in the columns' own units."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import riskmin as rm

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "area": np.where(np.arange(80) % 9 == 0, np.nan, RANDOM.uniform(40, 160, 80)),
        "town": RANDOM.choice(["north", "south", "west"], 80, p=[0.2, 0.6, 0.2]),
        "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(5, size=80), "D"),
        "floors": RANDOM.choice([2, 6], 80),
        "taste": RANDOM.normal(size=(80, 2)).tolist(),
    }
)
DAYS = (TABLE.sold - pd.Timestamp("1970-01-01")).dt.days
PRICE = (
    7 + 2 * TABLE.area.fillna(0) + 60 * (TABLE.town == "west") + DAYS / 4 + 3 * TABLE.floors + 5 * TABLE.taste.str[1]
)


@pytest.fixture(scope="module")
def regressor():
    return rm.TableRegressor(rm.LinearRegression()).fit(TABLE, PRICE)


def test_dicts_predict_as_their_frame_does(regressor):
    expected = regressor.predict(TABLE)
    records = TABLE.assign(sold=TABLE.sold.astype(str)).to_dict("records")
    assert_allclose(regressor.predict(records), expected)
    assert_allclose(regressor.predict(TABLE.to_dict("list")), expected)
    assert_allclose(regressor.predict(dict(TABLE[5:6])), expected[5:6])
    assert_allclose(regressor.predict(records[1] | {"other": 1}), expected[1:2])
    assert_allclose(regressor.predict(records[0] | {"area": None}), expected[:1])
    del records[0]["area"]
    assert_allclose(regressor.predict(records), expected)
    assert_allclose(rm.TableRegressor(rm.LinearRegression()).fit(records, PRICE).predict(TABLE), expected)


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        ({"Area": 50, "twn": "west"}, r"lacks the columns \['town'"),
        ({"area": [1, 2], "town": ["west"]}, "lengths differ"),
        ([{"area": 1}, [1]], "row 1 is"),
        ({}, "no columns"),
    ],
)
def test_bad_dicts_are_refused(regressor, X, cause):
    with pytest.raises(ValueError, match=cause):
        regressor.predict(X)


def test_a_model_of_unnamed_columns_refuses_a_dict():
    with pytest.raises(ValueError, match="takes arrays, and not dicts"):
        rm.TableRegressor(rm.Ridge()).fit([[0, 1], [2, 5], [3, 3]], [0, 1, 2]).predict({"b": 1, "a": 2})


@pytest.mark.parametrize("empty", [[], TABLE[:0], pl.DataFrame({"area": []}), np.empty((0, 5)), {"area": []}], ids=type)
def test_an_empty_batch_gives_empty_outputs(regressor, empty):
    assert regressor.predict(empty).shape == (0,)
    assert regressor.predict_interval(empty).shape == (0, 2)
    model = rm.TableClassifier(rm.LogisticRegression(), threshold=0.3, cv=2).fit(
        TABLE, np.where(PRICE > 5150, "y", "n")
    )
    assert model.predict(empty).dtype == model.classes_.dtype
    assert model.predict(empty).shape == model.decision_function(empty).shape == (0,)
    assert model.predict_proba(empty).shape == model.predict_set(empty).shape == (0, 2)
    assert rm.TableOutlierDetector().fit(TABLE).predict(empty).shape == (0,)


def test_coefficients_are_those_that_made_the_target(regressor):
    terms, intercept, references, _ = regressor.coefficients()
    expected = {
        "area": 2,
        "area is missing": -2 * np.nanquantile(TABLE.area, 0.5, method="inverted_cdf"),
        "town = north": 0,
        "town = west": 60,
        "sold": 1 / 4,
        "floors": 3,
        "taste[0]": 0,
        "taste[1]": 5,
    }
    assert terms == pytest.approx(expected, abs=1e-7)
    assert intercept == pytest.approx(7, abs=1e-5)
    assert references == {"town": "south"}


def test_coefficients_give_the_scores_of_several_classes():
    table = TABLE[["area", "town"]].fillna(9e4)  # The column is clipped.
    model = rm.TableClassifier(rm.LogisticRegression()).fit(table, np.digitize(PRICE, [5100, 5200]))
    terms, intercept, *_ = model.coefficients()
    assert "area beyond its limits" in terms
    row = {"area": 70.0, "town": "west"}
    assert_allclose(intercept + 70 * terms["area"] + terms["town = west"], model.decision_function(row)[0])


def test_coefficients_of_a_sparse_matrix_and_of_a_logarithm():
    X = sparse.csr_array(np.column_stack([TABLE.floors, np.zeros(80), 100 * TABLE.taste.str[0]]))
    found = (
        rm.TableRegressor(rm.LinearRegression(), log_target=True).fit(X, np.exp(1 + X @ [2, 0, 0.01])).coefficients()
    )
    assert found.terms == pytest.approx({"x0": 2, "x2": 0.01})
    assert found.intercept == pytest.approx(1)
    with pytest.raises(ValueError, match="SVR is not a linear model"):
        rm.TableRegressor(rm.SVR()).fit(TABLE, PRICE).coefficients()


@pytest.mark.parametrize(
    ("estimator", "n_classes", "outputs"),
    [
        (rm.LogisticRegression(), 2, ["1"]),
        (rm.LogisticRegression(), 3, ["0", "1", "2"]),
        (rm.SVC(kernel="linear"), 3, ["0 over 1", "0 over 2", "1 over 2"]),
    ],
)
def test_coefficients_name_their_outputs(estimator, n_classes, outputs):
    model = rm.TableClassifier(estimator, cv=False).fit(TABLE, pd.qcut(PRICE, n_classes, labels=False))
    assert model.coefficients().outputs == outputs
