"""Distributions, the time limit, scikit-learn's wrappers and its metadata routing, in a search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import blobs, wave
from scipy import stats
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning, UnsetMetadataPassedError
from sklearn.metrics import make_scorer, mean_squared_error
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from riskmin import SVC, SVR, Ridge, SearchCV, save
from riskmin._runtime import monitor
from riskmin.selection import _halving
from riskmin.selection._folds import Sample
from riskmin.selection._grid import automatic_grid
from riskmin.selection._trials import Trials

pytestmark = pytest.mark.filterwarnings("ignore:The best point lies on the edge")

GRID = {"C": [0.1, 1, 10], "gamma": [0.01, 0.03, 0.1, 0.3, 1]}


@pytest.mark.parametrize(
    "grid",
    [GRID, {"C": stats.loguniform(0.1, 100), "gamma": [0.1, 1]}, [{"C": stats.uniform(1, 2)}, {"kernel": ["linear"]}]],
)
def test_it_draws_and_scores_as_a_randomised_search_does(grid):
    X, y = wave(60)
    ours = SearchCV(SVR(), grid, n_iter=6, random_state=3).fit(X, y)
    theirs = RandomizedSearchCV(SVR(), grid, n_iter=6, random_state=3).fit(X, y)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-6)


def test_the_number_of_draws(tmp_path):
    X, y = wave(40)
    first, second = (SearchCV(Ridge(), {"alpha": stats.expon()}).fit(X, y) for _ in range(2))
    assert len(first.cv_results_["params"]) == 10
    assert first.cv_results_["params"] == second.cv_results_["params"]
    assert len(SearchCV(Ridge(), n_iter=3).fit(X, y).cv_results_["params"]) == 3
    assert len(SearchCV(Ridge(), {"alpha": [1, 2]}, n_iter=5).fit(X, y).cv_results_["params"]) == 2
    with pytest.raises(ValueError, match=r"is a distribution.* best_estimator_"):
        save(first, tmp_path / "search")


@pytest.fixture
def _a_second_for_each_candidate(monkeypatch):
    seconds = [0.0]
    outcomes = Trials.outcomes

    def timed(self, estimator, candidates, *arguments):
        seconds[0] += len(candidates)
        return outcomes(self, estimator, candidates, *arguments)

    monkeypatch.setattr(Trials, "outcomes", timed)
    monkeypatch.setattr(monitor, "_now", lambda: seconds[0])


@pytest.mark.usefixtures("_a_second_for_each_candidate")
@pytest.mark.parametrize(("limit", "n_tried"), [(0, 1), (5, 6), (100, 15)])
def test_a_time_limit_keeps_the_best_so_far(limit, n_tried, recwarn):
    X, y = wave(60)
    whole = SearchCV(SVR(), GRID).fit(X, y).cv_results_
    search = SearchCV(SVR(), GRID, time_limit=limit).fit(X, y)
    tried = [whole["params"].index(params) for params in search.cv_results_["params"]]
    assert len(tried) == n_tried
    assert tried == sorted(tried)
    assert {"C": 0.1, "gamma": 0.1} in search.cv_results_["params"]
    assert_allclose(search.cv_results_["mean_test_score"], whole["mean_test_score"][tried], atol=1e-6)
    assert search.best_estimator_.get_params().items() >= search.best_params_.items()
    messages = [str(each.message) for each in recwarn if each.category is ConvergenceWarning]
    assert [f"the best of the {n_tried} of its 15" in message for message in messages] == [True] * (n_tried < 15)


@pytest.mark.usefixtures("_a_second_for_each_candidate")
def test_a_time_limit_during_narrowing_sends_the_leader_to_all_rows(monkeypatch):
    monkeypatch.setattr(_halving, "subsample_sizes", lambda *_, **__: [20, 40])
    with pytest.warns(ConvergenceWarning, match="time_limit of 5 s"):
        search = SearchCV(SVR(), GRID, narrow=True, time_limit=5).fit(*wave(100))
    (first_round,) = (each["cv_results"] for each in search.narrowing_)
    assert search.cv_results_["params"] == [first_round["params"][first_round["mean_test_score"].argmax()]]


def test_the_grid_follows_a_transformed_target():
    X, y = wave(50)
    wrapped = make_pipeline(StandardScaler(), TransformedTargetRegressor(SVR(), transformer=StandardScaler()))
    search = SearchCV(wrapped, n_iter=3).fit(X, 1e6 * y)
    expected = automatic_grid(SVR(), Sample(scale(X), scale(y), None))
    assert search.param_grid_ == {f"transformedtargetregressor__regressor__{key}": expected[key] for key in expected}


def test_the_grid_reaches_through_a_calibrator():
    X, y = blobs(60)
    weights = np.arange(60) % 3 + 1.0
    search = SearchCV(CalibratedClassifierCV(SVC(), cv=2), cv=2, scoring="neg_log_loss", n_iter=2).fit(X, y, weights)
    expected = automatic_grid(SVC(), Sample(X, y, weights))
    assert search.param_grid_ == {f"estimator__{key}": values for key, values in expected.items()}


@pytest.mark.parametrize(
    ("of_fit", "of_score", "names"),
    [
        (True, False, ["sample_weight"]),
        (False, True, ["sample_weight"]),
        ("exposure", "value", ["exposure", "value"]),
        (True, "value", ["sample_weight", "value"]),
    ],
)
def test_metadata_goes_where_it_is_requested(of_fit, of_score, names):
    X, y = wave(50)
    metadata = dict(zip(names, np.random.default_rng(0).exponential(size=(2, 50)), strict=False))
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = make_pipeline(scaler, Ridge().set_fit_request(sample_weight=of_fit))
        scorer = make_scorer(mean_squared_error, greater_is_better=False).set_score_request(sample_weight=of_score)
        ours, theirs = (
            kind(model, {"ridge__alpha": [1, 10]}, scoring=scorer, return_train_score=True).fit(X, y, **metadata)
            for kind in (SearchCV, GridSearchCV)
        )
        for key in ("mean_test_score", "mean_train_score"):
            assert_allclose(ours.cv_results_[key], theirs.cv_results_[key])
        assert_allclose(ours.predict(X), theirs.predict(X))
        if of_score == "value":
            assert ours.score(X, y, value=metadata["value"]) == pytest.approx(
                theirs.score(X, y, value=metadata["value"])
            )


def test_metadata_that_nothing_requests_is_refused():
    with config_context(enable_metadata_routing=True), pytest.raises((TypeError, UnsetMetadataPassedError)):
        SearchCV(Ridge(), {"alpha": [1]}).fit(*wave(20), exposure=np.ones(20))
