"""A few outliers must not set a column's scale."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import riskmin as rm
from riskmin import TableClassifier, TableRegressor
from riskmin.tables._scaling import LogHistogram


def incomes(n_rows, rng):
    income = rng.normal(50, 10, n_rows)
    return np.column_stack([income, rng.normal(size=n_rows)]), income > 50


@pytest.mark.parametrize(
    "outliers", [[9999], [-1e12], [999, 99_999], [150, 400, 1200, 4000, 9999], [-999] * 40, [9999] * 120], ids=len
)
@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csr_array])
def test_outliers_do_not_set_a_columns_scale(outliers, form):
    rng = np.random.default_rng(0)
    X, y = incomes(400, rng)
    new_X, new_y = incomes(400, rng)
    X[: len(outliers), 0] = outliers
    assert TableClassifier(rm.SVC()).fit(form(X), y).score(form(new_X), new_y) > 0.96


def test_an_outlier_does_not_set_the_scale_in_wide_sparse_rows():
    X = sparse.random_array((600, 400), density=0.01, rng=0).tolil()
    y = np.arange(600) % 2
    X[:, [0]] = (3.0 * y)[:, None]
    clean = TableClassifier(rm.SVC()).fit(X[:400], y[:400])
    assert clean.score(X[400:], y[400:]) > 0.9
    X[1, 0] = 1e6
    model = TableClassifier(rm.SVC()).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) == clean.score(X[400:], y[400:])
    assert model.feature_names_out_[-1] == "x0 beyond its limits"


def test_a_linear_model_loses_nothing_when_the_outliers_are_real():
    x = np.append(np.random.default_rng(0).normal(50, 10, 200), [5000, 90_000])
    model = TableRegressor(rm.LinearRegression()).fit(pd.DataFrame({"x": x}), 2 * x + 1)
    assert "outliers clipped" in model.describe()
    np.testing.assert_allclose(model.predict(pd.DataFrame({"x": [40, 300, 70_000]})), [81, 601, 140_001])


@pytest.mark.parametrize("draw", ["normal", "exponential", "lognormal"])
def test_an_ordinary_tail_is_not_clipped(draw):
    X = getattr(np.random.default_rng(0), draw)(size=(1000, 20))
    assert TableRegressor(rm.Ridge()).fit(X, X[:, 0]).prepare(X).shape == X.shape


def test_a_placeholder_date_does_not_set_the_scale():
    days = pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(60, size=400), "D"))
    y = days > "2023-02-03"
    days[0] = pd.Timestamp("1900-01-01")
    assert TableClassifier(rm.SVC()).fit(days.to_frame("sold"), y).score(days.to_frame("sold"), y) > 0.97


@given(st.lists(st.integers(-9, 9) | st.integers(-(10**6), 10**6), min_size=2, max_size=40), st.integers(1, 39))
def test_outliers_are_those_beyond_the_first_wide_gap(values, cut):
    values = np.array(values, float)
    distances = np.abs(values)
    expected = None
    for reach in np.unique(distances[distances > 0]):
        inliers = values[distances <= reach]
        beyond = distances[distances > reach]
        max_share = 0.5 if len(set(values[distances > reach])) == 1 else 0.25
        if len(beyond) and beyond.min() >= 2.5 * reach and len(beyond) <= max_share * np.count_nonzero(distances):
            margin = np.ptp(inliers) / 2
            expected = (inliers.min() - margin, inliers.max() + margin) if margin else None
            break
    cut = min(cut, len(values) - 1)
    first, second = (LogHistogram.of(part, np.ones(len(part)), 0.0) for part in np.split(values, [cut]))
    assert first.merged(second).limits() == expected
