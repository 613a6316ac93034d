"""Raw tables in blocks: the preprocessing is that of one machine."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

import riskmin as rm
from riskmin.distributed import fit, predict
from riskmin.distributed._statistics.quantiles import Bracket, QuantileHistogram
from riskmin.distributed._tables import fit as table_fit

pytestmark = pytest.mark.usefixtures("in_this_thread")


def shop(n_rows=3000):
    """A table that is sorted by day, so that blocks differ. Some categories and gaps come in one block only."""
    rng = np.random.default_rng(0)
    row = np.arange(n_rows)
    frame = pd.DataFrame(
        {
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(row * 7, "h"),
            "stamp": 1.7e9 + rng.normal(size=n_rows) * row,
            "size": np.where((row > n_rows / 2) & (row % 9 == 0), np.nan, rng.lognormal(size=n_rows)),
            "price": [f"${value:,.2f}" for value in rng.uniform(1, 5000, n_rows)],
            "town": np.where(row > n_rows - 40, "late", rng.choice(["north", "south", "east"], n_rows)),
            "note": [" ".join(rng.choice(["good", "bad", "quick", "slow", "costly", "cheap", "kind"], 8)) for _ in row],
            "is_new": row % 2 == 0,
            "rare": np.where(row == n_rows - 3, 1.0, 0.0),
            "same": 5,
            "income": np.where(row % 1400 == 7, 9999, 50 + row % 23),
            "month": [f"{day % 12 + 1:02}/{2000 + day % 7}" for day in row],
            "colour": np.where(row > n_rows - 40, "RED", np.where(row % 3, "Red", "blue")),
            "place": [f"[{day % 7}, {day % 11 / 2}]" for day in row],
            "weight": rng.choice([0, 1, 4], n_rows, p=[0.1, 0.6, 0.3]) + (row == n_rows - 3),
        }
    )
    frame["sales"] = np.exp(0.3 * frame["size"].fillna(3) + (frame.town == "north") + rng.normal(size=n_rows))
    return frame


def features(frame):
    return frame.drop(columns=["sales", "weight"])


def fit_both(model, frame, target):
    """The model fitted to five partitions, and fitted on one machine."""
    lazy = dd.from_pandas(frame, npartitions=5)
    found = fit(clone(model), features(lazy), target(lazy), lazy["weight"])
    return found, clone(model).fit(features(frame), target(frame), frame["weight"])


@pytest.mark.slow
def test_class_weights_and_a_threshold_are_those_of_one_machine():
    frame = shop(600)
    model = rm.TableClassifier(rm.GaussianBayesClassifier(shrinkage=0.5), class_weight="balanced", threshold=0.3)
    found, expected = fit_both(model, frame, lambda rows: rows["sales"] > 4)
    assert_allclose(found.predict_proba(frame), expected.predict_proba(frame), atol=1e-6)
    assert (found.predict(frame) == (found.predict_proba(frame)[:, 1] >= 0.3)).all()
    with pytest.raises(ValueError, match="no held-out scores"):
        found.predict_set(frame)
    with pytest.raises(ValueError, match="threshold"):
        fit_both(model.set_params(threshold="f1"), frame, lambda rows: rows["sales"] > 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (rm.TableRegressor(rm.Ridge(), log_target=True), lambda frame: frame.sales),
        (rm.TableClassifier(rm.LogisticRegression(tol=1e-9), weights_are_counts=True), lambda frame: frame.sales > 2),
    ],
)
def test_scales_medians_categories_and_words_are_those_of_all_rows(model, target, monkeypatch):
    monkeypatch.setattr(table_fit, "SAMPLE_ROWS", 500)
    frame = shop()
    found, local = fit_both(model, frame, target)
    assert found.columns_ == local.columns_
    assert_allclose(found.estimator_.coef_, local.estimator_.coef_, atol=1e-6)
    lazy = predict(found, features(dd.from_pandas(frame, npartitions=5)))
    assert_allclose(lazy.compute(), local.predict(features(frame)), rtol=1e-6)


@pytest.mark.slow
def test_the_default_model_has_a_distributed_form_and_probabilities():
    frame = shop(600).drop(columns="note")
    table = dd.from_pandas(frame, npartitions=3)
    model = fit(rm.TableClassifier(), table.drop(columns="sales"), table.sales > 2)
    assert repr(model.estimator_) == "SVC(probability=True)"
    assert "600 distinct rows" in model.reason_
    search = fit(rm.SearchCV(rm.TableRegressor(), cv=2, n_iter=3), table[["size"]], table.sales)
    assert isinstance(search.best_estimator_.estimator_, rm.SVR)


def test_a_bad_cell_that_the_sample_missed_is_reported(monkeypatch):
    monkeypatch.setattr(table_fit, "SAMPLE_ROWS", 500)
    frame = shop()[["price", "sales"]]
    frame.loc[2000, "price"] = "ask"
    table = dd.from_pandas(frame, npartitions=4)
    with pytest.warns(UserWarning, match="1 of 'price', such as 'ask'"):
        fit(rm.TableRegressor(rm.Ridge()), table[["price"]], table.sales)


def test_the_target_among_the_features_is_refused():
    table = dd.from_pandas(shop(100)[["size", "sales"]], npartitions=2)
    with pytest.raises(ValueError, match="'sales'"):
        fit(rm.TableRegressor(rm.Ridge()), table, table.sales)


def test_the_target_among_the_features_is_refused_under_a_logarithm_too():
    table = dd.from_pandas(pd.DataFrame(np.random.default_rng(0).random((60, 2)) + 1, columns=["x", "y"]), 2)
    with pytest.raises(ValueError, match="still has the target"):
        fit(rm.TableRegressor(rm.Ridge(), log_target=True), table, table["y"])


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 99), st.sampled_from([3, 40_000]), st.sampled_from([0, 9]), st.floats(-2, 2), st.floats(0, 3))
def test_a_median_is_exact_within_four_rounds_from_any_first_guess(seed, n_rows, digits, low, width):
    rng = np.random.default_rng(seed)
    values = rng.standard_cauchy(n_rows).round(digits)
    weights = rng.integers(1, 4, n_rows)
    bracket = Bracket(low, low + width)
    for _ in range(4):
        first, second = (QuantileHistogram.of(values[k::2], weights[k::2].astype(float), bracket) for k in range(2))
        bracket = first.merged(second).locate(0.5)
        if bracket.is_point:
            break
    repeated = np.sort(values.repeat(weights))
    assert bracket.low == bracket.high == repeated[(len(repeated) - 1) // 2]
