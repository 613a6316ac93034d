"""recommend: the kind of model for data of each shape."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_moons

import riskmin as rm
from riskmin import recommend

X, Y = make_moons(600, noise=0.3, random_state=0)
RANDOM = np.random.default_rng(0)
WAVE = np.sin(4 * X[:, 0]) + RANDOM.normal(0, 0.3, len(X))


def normal_rows(n_rows, n_features):
    return np.random.default_rng(0).normal(size=(n_rows, n_features))


@pytest.mark.parametrize(
    ("X", "kind", "words"),
    [
        (normal_rows(50, 2000), "linear", "2,000 features"),
        (sparse.random_array((6000, 4000), density=0.002, rng=0), "linear", "sparse"),
        (normal_rows(5000, 10), "adaptive", "learnt"),
        (normal_rows(8, 10), "adaptive", "learnt"),
        (normal_rows(80, 200), "adaptive", "200 features"),
        (np.tile(normal_rows(1000, 2), (400, 1)), "adaptive", "1,000 distinct rows"),
        (normal_rows(1_000_000, 3), "landmarks", "1,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_recommendation_follows_the_shape(X, kind, words):
    index = np.arange(X.shape[0])
    for y, estimator_type in ((index % 2, "classifier"), (index % 50 / 7, "regressor")):
        recommendation = recommend(X, y)
        estimator, reason = recommendation
        assert recommendation.kind == kind
        assert words in reason
        assert estimator.__sklearn_tags__().estimator_type == estimator_type
        assert hasattr(estimator, "predict_proba") == (estimator_type == "classifier")


def test_a_recommended_regressor_suits_the_scale_of_y():
    prices = np.round(5000 * WAVE + 20_000)
    assert recommend(X, prices).estimator.fit(X, prices).score(X, prices) > 0.5
    assert isinstance(recommend(X, Y, task="regression").estimator, rm.AdaptiveKernelRegressor)


def test_recommend_points_a_raw_table_to_the_table_models():
    with pytest.raises(ValueError, match="TableClassifier"):
        recommend(pd.DataFrame({"a": ["x", "y"]}), [0, 1])
