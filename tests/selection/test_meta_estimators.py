"""riskmin with subclasses of Pipeline, and with scikit-learn's metadata routing."""

import io

import numpy as np
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import riskmin as rm
from riskmin import SearchCV

pytestmark = pytest.mark.filterwarnings("ignore:The best point lies on the edge")

X, Y = make_classification(120, 4, weights=[0.6], random_state=0)
GROUPS = np.arange(120) // 4
WEIGHTS = 1.0 + GROUPS % 3
SAMPLER = RandomUnderSampler(random_state=0)
SAMPLING = make_sampling_pipeline(SAMPLER, StandardScaler(), rm.SVC())


class OfOneColumn(Pipeline):
    def fit(self, X, y, **arguments):
        return super().fit(X[:, :1], y, **arguments)

    def score(self, X, y, sample_weight=None):
        return super().score(X[:, :1], y, sample_weight)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "key"),
    [
        (SAMPLING, "svc__C"),
        (make_sampling_pipeline(StandardScaler(), SAMPLER, rm.SVC()), "svc__C"),
        (rm.TableClassifier(SAMPLING), "estimator__svc__C"),
        (OfOneColumn([("scale", StandardScaler()), ("svc", rm.SVC())]), "svc__C"),
    ],
)
def test_a_subclass_of_pipeline_gets_the_scores_of_grid_search(model, key):
    grid = {key: [0.1, 10]}
    ours = SearchCV(model, grid, cv=GroupKFold(3)).fit(X, Y, groups=GROUPS)
    theirs = GridSearchCV(model, grid, cv=GroupKFold(3)).fit(X, Y, groups=GROUPS)
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_the_automatic_grid_is_that_of_the_resampled_rows():
    search = SearchCV(make_sampling_pipeline(SAMPLER, rm.LinearSVC()), cv=2).fit(X, Y)
    alone = SearchCV(rm.LinearSVC(), cv=2).fit(*SAMPLER.fit_resample(X, Y))
    assert search.param_grid_ == {"linearsvc__C": alone.param_grid_["C"]}
    assert search.certificate_.converged


def test_a_sampler_is_diagnosed_but_neither_weighted_nor_saved():
    found = rm.diagnose(SAMPLING, X, Y, probe=False)
    assert found.validation_risk == pytest.approx(1 - cross_val_score(SAMPLING, X, Y).mean())
    with pytest.raises(ValueError, match="resamples the rows and not their weights"):
        SearchCV(SAMPLING, {}).fit(X, Y, WEIGHTS)
    with pytest.raises(ValueError, match="foreign estimator"):
        rm.save(make_sampling_pipeline(StandardScaler(), rm.SVC()).fit(X, Y), io.BytesIO())


WRAPPERS = ("SearchCV", "ConformalClassifier", "ConformalRegressor")
SUPERVISED = [
    getattr(rm, name)() for name in rm.__all__ if hasattr(getattr(rm, name), "score") and name not in WRAPPERS
]


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        *SUPERVISED,
        make_pipeline(StandardScaler(), rm.SVC()),
        SearchCV(rm.SVC(), {"C": [1]}, cv=2),
        rm.ConformalRegressor(rm.Ridge()),
    ],
    ids=repr,
)
def test_routed_groups_go_to_the_splitter(model):
    y = Y if is_classifier(model) else np.abs(X[:, 0])
    expected = cross_val_score(model, X, y, cv=GroupKFold(2), groups=GROUPS)
    with config_context(enable_metadata_routing=True):
        found = cross_val_score(model, X, y, cv=GroupKFold(2), params={"groups": GROUPS})
    np.testing.assert_array_equal(found, expected)


def test_a_search_gets_routed_groups_if_it_or_its_splitter_asks():
    def inner_score(search):
        arguments = {"cv": GroupKFold(2), "params": {"groups": GROUPS}, "return_estimator": True}
        return cross_validate(search, X[GROUPS], Y[GROUPS], **arguments)["estimator"][0].best_score_

    search = SearchCV(rm.Ridge(), {"alpha": [1]}, cv=2)
    train = next(GroupKFold(2).split(X, groups=GROUPS))[0]
    expected = search.fit(X[GROUPS][train], Y[GROUPS][train], groups=GROUPS[train]).best_score_
    with config_context(enable_metadata_routing=True):
        assert inner_score(SearchCV(rm.Ridge(), {"alpha": [1]}, cv=GroupKFold(2))) == expected
        assert inner_score(search.set_fit_request(groups=True)) == expected


def test_routing_does_not_change_a_weighted_search_of_a_pipeline():
    search = SearchCV(make_pipeline(StandardScaler(), rm.Ridge()), cv=2)
    expected = search.fit(X, Y, WEIGHTS).best_score_
    with config_context(enable_metadata_routing=True):
        assert search.fit(X, Y, WEIGHTS).best_score_ == expected
