"""The automatic grid, and the warning about a best point on the edge of a grid."""

import warnings

import numpy as np
import pytest
from search_reference import BINARY, VALUES, X
from sklearn.base import is_classifier
from sklearn.datasets import make_friedman1
from sklearn.model_selection import check_cv, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

import riskmin as rm
from riskmin import SearchCV, kernels
from riskmin.selection._folds import Sample
from riskmin.selection._grid import automatic_grid

pytestmark = pytest.mark.filterwarnings("ignore:The best point lies on the edge")


@pytest.mark.parametrize(
    ("model", "grid", "edge"),
    [
        (rm.SVC(), {"C": [1e-3, 0.03, 0.3]}, "C=0.3 is the greatest"),
        (rm.SVC(), {"gamma": [3, 30, 300]}, "gamma=3 is the least"),
        (rm.SVC(), {"gamma": [1e-5, 0.3, 300]}, None),
        (rm.SVC(), {"gamma": [1e4, 1e5, 1e6]}, None),  # a tie
        (rm.GaussianBayesClassifier("full"), {"shrinkage": [0, 0.9, 1]}, None),
    ],
)
def test_a_best_point_on_the_edge_warns(model, grid, edge):
    with warnings.catch_warnings(record=True, action="always") as caught:
        SearchCV(model, grid).fit(X, BINARY)
    if edge is None:
        assert not caught
    else:
        (warning,) = caught
        assert edge in str(warning.message)


def test_the_automatic_grid_moves_with_the_units():
    def grid(model, X, y, weights=None):
        return automatic_grid(model, Sample.of(X[:120], y[:120], weights))

    plain = grid(rm.SVR(), X, VALUES)
    for changed, factors in (
        (grid(rm.SVR(), X * 32, VALUES), {"gamma": 1 / 1024}),
        (grid(rm.SVR(), X, VALUES * 4096 + 1e6), {"C": 4096, "epsilon": 4096}),
        (grid(rm.SVR(), X, VALUES, np.full(120, 2.0**17)), {"C": 2.0**-17}),
    ):
        assert changed == {key: [value * factors.get(key, 1) for value in values] for key, values in plain.items()}
    repeats = np.repeat(np.arange(60), 2)
    weighted = SearchCV(rm.SVC(), cv=2, refit=False).fit(X[:60], BINARY[:60], np.full(60, 2))
    assert weighted.param_grid_ == grid(rm.SVC(), X[repeats], BINARY[repeats])


@pytest.mark.slow
def test_the_automatic_grid_rescues_a_raw_target():
    X, y = make_friedman1(300, 5, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        assert cross_val_score(rm.SVR(), X, 1000 * y).mean() < 0.05
    for model in (rm.SVR(), rm.ERMRegressor("huber", landmarks=100)):
        best = SearchCV(model, cv=2).fit(X, 1000 * y).best_estimator_
        assert cross_val_score(best, X, 1000 * y, cv=2).mean() > 0.95


def test_the_automatic_grid_for_a_kernel_without_a_width_on_many_rows():
    assert SearchCV(rm.KernelRidge(kernel="poly"), cv=2).fit(X, VALUES).best_score_ > 0.7


WRAPPERS = ("SearchCV", "ConformalClassifier", "ConformalRegressor")
ESTIMATORS = [
    getattr(rm, name)() for name in rm.__all__ if hasattr(getattr(rm, name), "score") and name not in WRAPPERS
]


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [*ESTIMATORS, rm.SVC(kernel="poly"), rm.SVC(kernel=kernels.Matern()), make_pipeline(StandardScaler(), rm.SVC())],
    ids=repr,
)
def test_every_estimator_has_a_grid_that_does_about_as_well_as_its_defaults(model):
    y = BINARY[:150] if is_classifier(model) else VALUES[:150]
    y = np.exp(y / 2) if get_tags(model).target_tags.positive_only else y
    folds = check_cv(2, y, classifier=is_classifier(model))
    search = SearchCV(model, cv=folds, error_score="raise").fit(X[:150], y)
    assert search.best_score_ > cross_val_score(model, X[:150], y, cv=folds, scoring=search.scorer_).mean() - 0.03
