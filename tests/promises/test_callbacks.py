"""scikit-learn's callbacks, on the estimators that take them."""

import pickle

import pytest
from numpy.testing import assert_array_equal
from reference import blobs
from sklearn.callback import ProgressBar, ScoringMonitor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from riskmin import SVC, LogisticRegression, SearchCV


class Log:
    """It notes each task that ends, and may ask to stop at one."""

    def __init__(self, stop_after=None):
        self.stop_after = stop_after
        self.ended = []
        self.n_open = 0

    def setup(self, estimator, context):
        self.n_open += 1

    def teardown(self, estimator, context):
        self.n_open -= 1

    def on_fit_task_begin(self, estimator, context):
        self.n_open += 1

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.n_open -= 1
        self.ended.append((context.task_name, fitted_estimator))
        return len(self.ended) == self.stop_after


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_each_iteration_shows_the_model_so_far_and_changes_nothing(l1_ratio):
    X, y = blobs(100, 3, spread=2)
    log = Log()
    model = LogisticRegression(l1_ratio=l1_ratio).set_callbacks(log).fit(X, y)
    assert_array_equal(model.coef_, LogisticRegression(l1_ratio=l1_ratio).fit(X, y).coef_)
    assert log.n_open == 0
    *iterations, _, _ = log.ended
    assert len(iterations) == model.n_iter_[0]
    for n_iter, (_, so_far) in enumerate(iterations, 1):
        assert_array_equal(so_far.coef_, LogisticRegression(l1_ratio=l1_ratio, max_iter=n_iter).fit(X, y).coef_)
    assert_array_equal(pickle.loads(pickle.dumps(model.set_callbacks())).coef_, model.coef_)


def test_a_callback_stops_a_fit_with_no_warning():
    model = LogisticRegression().set_callbacks(Log(stop_after=2)).fit(*blobs(100, 3, spread=2))
    assert model.n_iter_ == [2]
    assert not model.certificate_.converged


@pytest.mark.filterwarnings("ignore:.*edge")
@pytest.mark.parametrize(("stop_after", "n_tried"), [(None, 3), (1, 1)])
def test_a_search_shows_its_batches_and_its_refit(stop_after, n_tried):
    log = Log(stop_after)
    search = SearchCV(SVC(), {"gamma": [0.1, 1, 10]}).set_callbacks(log).fit(*blobs(60))
    assert len(search.cv_results_["params"]) == n_tried
    assert [name for name, _ in log.ended[-3:]] == ["candidates", "refit-with-best-params", "fit"]
    assert log.n_open == 0


def test_scikit_learns_own_callbacks_work(capsys):
    X, y = blobs(100, 3, spread=2)
    monitor = ScoringMonitor(scoring="neg_log_loss")
    pipeline = make_pipeline(StandardScaler(), LogisticRegression().set_callbacks(monitor))
    pipeline.set_callbacks(ProgressBar()).fit(X, y)
    scores = [row["neg_log_loss"] for row in monitor.get_logs().data if row["task_name"] == "newton-iter"]
    assert scores[0] < scores[1] < 0
    assert "LogisticRegression" in capsys.readouterr().out
