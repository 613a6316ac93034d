"""Tables on which careless preprocessing gives a useless model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import PoissonRegressor, TweedieRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskmin as rm
from riskmin import TableClassifier, TableRegressor


@pytest.mark.parametrize("name", ["dose", "level"])
@pytest.mark.parametrize("start", [1, 5000])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_consecutive_numbers_that_decide_the_target_are_a_quantity(name, start, is_shuffled):
    steps = np.random.default_rng(0).permutation(100) if is_shuffled else np.arange(100)
    frame = pd.DataFrame({name: start + steps, "other": np.random.default_rng(0).normal(size=100)})
    for y in (2.0 * steps, (steps - 50.0) ** 2 + np.random.default_rng(0).normal(size=100)):
        assert TableRegressor().fit(frame, y).score(frame, y) > 0.95


@pytest.mark.parametrize(
    ("model", "y"),
    [(TableClassifier(), np.arange(120) // 40), (TableRegressor(), np.sort(np.random.default_rng(0).normal(size=120)))],
)
def test_a_count_of_rows_that_are_sorted_by_the_target_is_set_aside(model, y):
    frame = pd.DataFrame({"lfd": range(120), "noise": np.random.default_rng(1).normal(size=120)})
    with pytest.warns(UserWarning, match="sorted by the target"):
        assert model.fit(frame, y).columns_[0].kind == "identifier"
    assert model.fit(frame.rename(columns={"lfd": "rownames"}), y).columns_[0].kind == "identifier"


@pytest.mark.slow
def test_text_alone_gets_a_linear_model_and_beside_numbers_both_are_used():
    random = np.random.default_rng(0)
    words = random.integers(400, size=(1500, 6))
    x = random.uniform(-3, 3, 1500)
    y = 3 * (words[:, 0] % 2 == 0) - 1.5 + 2 * np.cos(2 * x) > 0
    notes = [" ".join([f"topic{row[0] % 60}", *(f"word{word}" for word in row[1:])]) for row in words]
    frame = pd.DataFrame({"x": x, "note": notes})
    models = [TableClassifier().fit(frame[columns][:1000], y[:1000]) for columns in (["note"], ["x", "note"])]
    assert [type(model.estimator_) for model in models] == [rm.LogisticRegression, rm.AdaptiveKernelClassifier]
    of_text, of_both = (model.score(frame[1000:], y[1000:]) for model in models)
    assert 0.65 < of_text < 0.8 < 0.9 < of_both
    assert models[0].predict_proba(frame[:2]).shape == (2, 2)


@pytest.mark.slow
@pytest.mark.parametrize(("n_towns", "n_rows"), [(600, 10), (1500, 3)])
def test_every_category_that_recurs_is_learnt(n_towns, n_rows):
    towns = np.repeat(np.arange(n_towns), n_rows)
    y = np.random.default_rng(0).integers(2, size=n_towns)[towns]
    frame = pd.DataFrame({"town": [f"town-{town}" for town in towns]})
    assert TableClassifier().fit(frame, y).score(frame, y) == 1


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, "category") for name in ("zip", "postal_code", "ZipCode", "Postcode", "PLZ", "area code")),
        *(
            (name, "number")
            for name in ("zipper_length", "lines_of_code", "zip_population", "num_sku", "sales_to_date")
        ),
    ],
)
def test_whole_numbers_under_the_name_of_a_code_are_categories(name, kind):
    codes = np.random.default_rng(0).choice([10115, 20095, 50667, 80331], 100)
    assert TableRegressor(rm.Ridge()).fit(pd.DataFrame({name: codes}), codes % 7).columns_[0].kind == kind


@pytest.mark.parametrize(
    "estimator",
    [
        PoissonRegressor(alpha=0.01),
        make_pipeline(StandardScaler(), TweedieRegressor(power=1.5)),
        HistGradientBoostingRegressor(loss="poisson", max_iter=2),
        TransformedTargetRegressor(rm.Ridge(), func=np.log1p, inverse_func=np.expm1),
        rm.Lasso(),
        rm.ElasticNet(),
    ],
)
def test_a_model_of_counts_or_a_lasso_gets_the_target_as_it_is(estimator):
    x = np.random.default_rng(0).normal(size=(200, 1))
    y = np.random.default_rng(0).poisson(np.exp(1 + x[:, 0] / 2))
    model = TableRegressor(estimator).fit(pd.DataFrame(x), y)
    features = StandardScaler().fit_transform(x)
    np.testing.assert_allclose(model.predict(pd.DataFrame(x)), estimator.fit(features, y).predict(features), rtol=1e-6)
