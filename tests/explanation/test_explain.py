"""`explain`, against the definition of Shapley values, closed forms and SHAP."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimators import DEFAULTS, data, fitted, over
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, wave
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskmin as rm
from riskmin.explanation import _shapley


def homes(n_rows=200):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": np.arange(n_rows) + 5000,
            "area": np.where(random.random(n_rows) < 0.1, np.nan, random.uniform(40, 160, n_rows)),
            "town": random.choice(["north", "south", "west"], n_rows, p=[0.2, 0.6, 0.2]),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=n_rows), "D"),
            "noise": random.normal(size=n_rows),
        }
    )
    return table, 100 + 2 * table.area.fillna(100) + 60 * (table.town == "west") + random.normal(size=n_rows)


def assert_adds_up(model, X, **options):
    found = rm.explain(model, X, **options)
    expected = getattr(model, found.output)(X)
    if expected.ndim > found.base_values.ndim:
        expected = expected[:, -1]
    assert_allclose(found.values.sum(axis=1) + found.base_values, expected, 1e-9, 1e-9)
    return found


def by_definition(function, x, references):
    """The mean over all orders of what each column adds."""
    values = np.zeros(len(x))
    orders = list(itertools.permutations(range(len(x))))
    for order in orders:
        rows = references.copy()
        for column in order:
            before = function(rows).mean()
            rows[:, column] = x[column]
            values[column] += function(rows).mean() - before
    return values / len(orders)


@over([model for model in DEFAULTS if hasattr(model, "predict")])
def test_every_model_adds_up_and_one_row_is_explained_as_in_a_batch(model):
    X, y = data(model, 60)
    model = fitted(model, X, y)
    found = assert_adds_up(model, X[:5])
    assert found.feature_names == ["x0", "x1", "x2", "x3"]
    assert np.abs(found.values).max() > 1e-6
    assert_allclose(rm.explain(model, X[3:4]).values, found[3:4].values, atol=1e-9)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 3), st.booleans())
def test_a_kernel_model_has_the_values_of_the_definition(seed, n_references, is_sparse):
    random = np.random.default_rng(seed)
    X = random.normal(size=(30, 4)) * (random.random((30, 4)) < 0.7)
    model = rm.SVR().fit(X, X[:, 0] * X[:, 1] * X[:, 2] + X[:, 3])
    found = rm.explain(model, sparse.csr_array(X[-1:]) if is_sparse else X[-1:], background=X[:n_references])
    assert_allclose(found.values[0], by_definition(model.predict, X[-1], X[:n_references]), atol=1e-10)


@pytest.mark.parametrize("batch_cells", [2**22, 50])
def test_sampled_orders_are_exact_for_pairwise_interactions(batch_cells, monkeypatch):
    monkeypatch.setattr(_shapley, "_BATCH_CELLS", batch_cells)
    X, y = wave(40, 12)
    model = rm.KernelRidge(kernel="poly", degree=2, gamma=1, coef0=0).fit(X, y)
    form = X.T * model.dual_coef_ @ X  # The model is x' form x, whose Shapley values are x_j (form x)_j.
    assert_allclose(rm.explain(model, X[:3], background=np.zeros((1, 12))).values, X[:3] * (X[:3] @ form), atol=1e-9)


def test_a_linear_model_gives_each_coefficient_times_its_difference():
    X, y = blobs(60, 3)
    model = rm.LogisticRegression().fit(X, y)
    assert_allclose(rm.explain(model, X).values, X[:, :, None] * model.coef_.T)
    assert_allclose(rm.explain(model, X, background=X).values, (X - X.mean(axis=0))[:, :, None] * model.coef_.T)
    assert assert_adds_up(model, X[:4], output="predict_proba").values.shape == (4, X.shape[1], 3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_tree_has_the_values_of_shap_and_its_plots_take_them(monkeypatch):
    import shap

    X, y = wave(300, 5)
    X = np.float32(X).astype(float)
    for model, target in (
        (rm.DecisionTreeRegressor(), y),
        (rm.DecisionTreeClassifier(max_depth=6), np.digitize(y, [0, 1])),
    ):
        model.fit(X, target, 1 + np.arange(300) % 3)
        expected = shap.TreeExplainer(rm.to_sklearn(model))(X[:40])
        found = rm.explain(model, X[:40])
        assert_allclose(found.values, expected.values, atol=1e-9)
        assert_allclose(found.base_values, expected.base_values, atol=1e-9)

    pyplot.switch_backend("agg")
    table, price = homes()
    found = rm.explain(rm.TableRegressor(rm.Ridge()).fit(table, price), table)
    ax = shap.plots.waterfall(found[0].to_shap(), show=False)
    assert any("= town" in label.get_text() for axes in ax.figure.axes for label in axes.get_yticklabels())
    pyplot.close("all")
    assert shap.plots.beeswarm(found.to_shap(), show=False).get_yticklabels()[-1].get_text() == "area"
    pyplot.close("all")
    ax = shap.plots.scatter(found.to_shap()[:, "town"], show=False)
    assert {label.get_text() for label in ax.get_xticklabels()} >= set(table.town.dropna())
    pyplot.close("all")


def test_a_tree_with_categories_and_missing_cells_adds_up():
    table, price = homes()
    table = table[["area", "town"]].astype({"town": "category"})
    model = rm.DecisionTreeRegressor(max_depth=5).fit(table, price)
    assert_adds_up(model, table)
    assert_adds_up(model, table.assign(town=pd.Categorical(["new", None] * 100)))


@pytest.mark.parametrize("log_target", [False, True])
@pytest.mark.parametrize("estimator", [None, rm.Ridge(), rm.SVR(), rm.DecisionTreeRegressor(max_depth=6)], ids=repr)
def test_a_table_is_explained_by_its_own_columns_in_the_units_of_y(estimator, log_target):
    table, price = homes()
    model = rm.TableRegressor(estimator, log_target=log_target, cv=False).fit(table, price)
    found = assert_adds_up(model, table[::-1].iloc[:40, ::-1].drop(columns="id"))
    assert found.feature_names == list(table)
    sizes = dict(zip(table, np.abs(found.values).mean(axis=0), strict=True))
    assert sizes["id"] == 0
    assert sizes["area"] > sizes["town"] > sizes["noise"]
    assert_array_equal(found.data[:, 2], table.town[::-1][:40])


def test_a_table_is_compared_with_its_medians_and_commonest_categories():
    table, price = homes(199)
    table = table[["area", "town"]].fillna(100)
    model = rm.TableRegressor(rm.SVR()).fit(table, price)
    typical = {"area": table.area.median(), "town": "south"}
    found = rm.explain(model, typical)
    assert not found.values.any()
    assert_allclose(found.base_values, model.predict(typical))
    assert rm.explain(model, []).values.shape == (0, 2)


def test_words_add_up_to_their_column():
    notes = [f"{'very good' if row % 2 else 'very bad'} item w{row} x{row} y{row} z{row}" for row in range(120)]
    table = pl.DataFrame({"note": notes, "size": np.sin(np.arange(120.0))})
    for estimator in rm.SVC(), rm.LinearSVC():
        model = rm.TableClassifier(estimator, cv=False).fit(table, np.arange(120) % 2)
        assert sparse.issparse(model.prepare(table))
        assert_array_equal(assert_adds_up(model, table[:6]).values[:, 0] > 0, np.arange(6) % 2)


def test_pipelines_and_frames():
    table, price = homes()
    numbers = table[["area", "noise"]].fillna(100)
    for model, X in [
        (make_pipeline(rm.TableEncoder(), StandardScaler(), "passthrough", rm.SVR(C=100)), table),
        (make_pipeline(rm.TableEncoder(), PCA(5), rm.Ridge()).set_output(transform="pandas"), table),
        (make_pipeline(StandardScaler(copy=False), rm.DecisionTreeRegressor(max_depth=3)), numbers),
        (make_pipeline(PCA(), rm.Ridge()), pl.DataFrame(numbers.to_dict("list"))),
    ]:
        before = X.to_numpy().copy()
        found = rm.explain(model.fit(X.copy() if X is numbers else X, price), X)
        assert str(before) == str(X.to_numpy())
        assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(X))
        assert found.feature_names[np.abs(found.values).mean(axis=0).argmax()] == "area"


def test_an_unseen_category_warns_once():
    table, price = homes()
    model = rm.TableRegressor(rm.SVR()).fit(table, price)
    with pytest.warns(UserWarning, match="unseen category") as caught:
        rm.explain(model, table[:3].assign(town="east"))
    assert len(caught) == 1


def test_what_cannot_be_explained_is_refused():
    X, y = blobs(30)
    for model, rows, options, cause in [
        (rm.SVC(), X, {}, "not fitted"),
        (rm.SVC().fit(X, y), X, {"output": "predict_proba"}, "output must be decision_function"),
        (rm.SVC().fit(X, y), X, {"background": X[:, :1]}, "background has 1 columns"),
        (rm.SVC().fit(X, y), X[:, :1], {}, "X has 1 features"),
        (rm.SVC().fit(X, y), X, {"n_permutations": 0}, "n_permutations must be"),
        (rm.SVC(kernel="precomputed").fit(X @ X.T, y), X @ X.T, {}, "precomputed kernel has no columns"),
        (rm.SVC(kernel=rm.kernels.Spectrum(1)).fit(["a", "b"], [0, 1]), ["a"], {}, "needs rows of numbers"),
        (make_pipeline(PCA(), rm.SVC()).fit(X, y), X[:1], {}, "Give background"),
        (rm.TableEncoder().fit(X), X, {}, "gives no predictions"),
    ]:
        with pytest.raises(ValueError, match=cause):
            rm.explain(model, rows, **options)
