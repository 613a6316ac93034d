"""The seven promises of docs/promises.md, held against every public estimator."""

import dataclasses
import multiprocessing
import os
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimators import DEFAULTS, MODELS, data, fitted, having, name_of, needs_positive_target, outputs, over, read_only
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, wide_indices
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskmin as rm
from riskmin._runtime.workers import Workers

pytestmark = pytest.mark.slow

CLASSIFIERS, REGRESSORS = (list(filter(is_kind, MODELS)) for is_kind in (is_classifier, is_regressor))
SEARCHES = (rm.SearchCV, rm.ElasticNetCV, rm.LogisticRegressionCV)
UNCERTIFIED = (rm.LandmarkFeatures, rm.TableEncoder, rm.TableOutlierDetector)


def but(models, *kinds):
    return [model for model in models if not isinstance(model, kinds)]


def certificate_of(model):
    """A transformer or the outlier detector minimises nothing, so it has none."""
    return None if isinstance(model, UNCERTIFIED) else model.certificate_


def test_the_walk_finds_what_the_package_exports():
    assert {type(model).__name__ for model in DEFAULTS} == {
        name for name in rm.__all__ if hasattr(getattr(rm, name), "fit") and name[0].isupper()
    }


# 1. Right, or it says so.


@over(but(MODELS, *UNCERTIFIED))
def test_a_silent_fit_has_a_sound_certificate(model):
    certificate = fitted(model, *data(model)).certificate_
    assert certificate.converged
    assert certificate.kind in {"duality-gap", "search-bound", "residual", "gradient", "stationarity", "none"}
    if certificate.lower_bound is not None:
        slack = certificate.objective - certificate.lower_bound
        assert certificate.gap == pytest.approx(slack / abs(certificate.objective), abs=1e-12)
        assert 0 <= certificate.gap < 1e-3
    if certificate.parts:
        assert certificate.objective == pytest.approx(sum(part.objective for part in certificate.parts))
    with pytest.raises(dataclasses.FrozenInstanceError):
        certificate.converged = False


@over(MODELS)
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda X, y: (X, y, -np.ones(120)), "not negative"),
        (lambda X, y: (X, y, np.full(120, np.nan)), "must be finite"),
        (lambda X, y: (X, y, np.full(120, np.inf)), "must be finite"),
        (lambda X, y: (X, y, np.zeros(120)), "Every sample_weight is zero"),
        (lambda X, y: (X, y, np.ones(119)), "sample_weight.*119"),
        (lambda X, y: (np.where(X > 1, np.inf, X), y), "infinit|must be finite"),
        (lambda X, y: (X, y, np.full(120, 1e307)), "their sum overflows"),
        (lambda X, y: (pl.LazyFrame(X), y), "lazy frame"),
        (lambda X, y: (X[:0], y[:0]), "0 sample|no rows"),
    ],
    ids=["negative", "nan", "infinite", "zero", "few", "infinite X", "huge", "lazy", "empty"],
)
def test_bad_input_is_refused_in_the_same_words(spoil, cause, model):
    with pytest.raises(ValueError, match=cause):
        fitted(model, *spoil(*data(model)))


@over(CLASSIFIERS + REGRESSORS)
def test_bad_targets_are_refused_in_the_same_words(model):
    X, y = data(model)
    with pytest.raises(ValueError, match="X has 120 rows, y has 119"):
        fitted(model, X, y[1:])
    with pytest.raises(ValueError, match="NaN"):
        fitted(model, X, np.where(np.arange(120) == 5, np.nan, y))


@over(MODELS)
def test_bad_queries_are_refused_in_the_same_words(model):
    X, y = data(model)
    with pytest.raises(NotFittedError, match=f"This {type(model).__name__} instance is not fitted yet"):
        outputs(clone(model), X)
    with pytest.raises(ValueError, match=r"X has 3 features, but \w+ is expecting 4"):
        outputs(fitted(model, X, y), X[:, :3])


@pytest.mark.parametrize(
    ("parameter", "value"),
    [("n_jobs", 0), ("time_limit", -1), ("tol", -1), ("C", 0), ("cache_size", 0), ("verbose", "yes"), ("gamma", -1)],
)
def test_a_bad_setting_is_refused_in_the_same_words(parameter, value):
    for model in having(parameter, DEFAULTS):
        with pytest.raises(ValueError, match=f"The '{parameter}' parameter of {type(model).__name__} must be"):
            fitted(model, *data(model), **{parameter: value})


# 2. A weight is a repetition.


@over(MODELS)
def test_a_weight_is_a_repetition(model):
    (X, y), weights = data(model), np.arange(120) % 4
    X[0] = 1e100  # it has no weight
    rows = np.arange(120).repeat(weights)

    def folds(rows):
        return {"cv": PredefinedSplit(rows // 60)} if having("cv", [model]) else {}

    weighted = fitted(model, X, y, weights, **folds(np.arange(120)))
    repeated = fitted(model, X[rows], y[rows], **folds(rows))
    assert_allclose(outputs(weighted, X[1:]), outputs(repeated, X[1:]), atol=1e-8)
    if certificate_of(weighted):
        assert_allclose(weighted.certificate_.objective, repeated.certificate_.objective)
    if hasattr(weighted, "support_"):
        assert weights[weighted.support_].all()


@over(CLASSIFIERS)
@pytest.mark.filterwarnings("ignore:Some predictions may be unreliable")
def test_a_class_of_no_weight_is_kept_and_never_predicted(model):
    X, y = data(model)
    weighted = fitted(model, X, y, y != 1)
    assert_array_equal(weighted.classes_, [0, 1, 2])
    assert_array_equal(weighted.predict(X), fitted(model, X[y != 1], y[y != 1]).predict(X))
    assert 1 not in weighted.predict(1e6 * X)


@over([*having("C", DEFAULTS), rm.Ridge(), rm.KernelRidge(), rm.RecursiveLeastSquares(alpha=1)])
def test_huge_weights_beside_a_penalty_warn(model):
    with pytest.warns(UserWarning, match="mean sample_weight is 2e"):
        fitted(model, *data(model), np.full(120, 2e5))


# 3. Units and storage do not matter.


STORAGE = {
    "float32": np.float32,
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "read-only": read_only,
    "lists": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "csc": sparse.csc_matrix,
    "int64 indices": wide_indices,
}


@over(MODELS)
def test_storage_does_not_matter_and_is_left_alone(model):
    X, y = data(model)
    expected = outputs(fitted(model, X, y, np.arange(120) % 3), X)
    for name, store in STORAGE.items():
        stored, targets, weights = store(X), read_only(y), read_only(np.arange(120) % 3)
        assert_allclose(outputs(fitted(model, stored, targets, weights), stored), expected, 1e-8, 1e-8, err_msg=name)
        assert_array_equal(stored.toarray() if sparse.issparse(stored) else stored, X)


@over(MODELS)
def test_integers_are_numbers(model):
    X, y = data(model)
    X = np.round(8 * X)
    assert_array_equal(outputs(fitted(model, X.astype(np.int8), y), X), outputs(fitted(model, X, y), X))


@over(MODELS)
def test_timestamps_and_constant_columns_do_not_matter(model):
    """gamma="scale" is defined by all entries together, and other units draw other landmarks, so both are fixed."""
    X, y = data(model)
    found = []
    for rows in X, np.column_stack([X + np.eye(4)[0] * 1.7e9, np.full(120, 0.1), np.zeros(120)]):
        settings = {name: 0.1 for name in model.get_params() if name.endswith("gamma")}
        if isinstance(getattr(model, "kernel", None), rm.kernels.Kernel):
            settings = {}
        if getattr(model, "landmarks", None):
            settings["landmarks"] = rows[:10]
        scores = outputs(fitted(model, rows, y, **settings), rows)
        found.append(scores - scores[:, :1] if isinstance(model, rm.GaussianBayesClassifier) else scores)
    # A linear kernel's intercept, and the mean that an encoder subtracts, round as the timestamp itself does.
    is_rounded = getattr(model, "kernel", None) == "linear" or isinstance(model, rm.TableEncoder)
    assert_allclose(*found, 1e-8, 4 * np.spacing(1.7e9) if is_rounded else 1e-8)


# 4. The intercept is not penalised.


@over([model for model in REGRESSORS if not needs_positive_target(model)])
def test_an_offset_in_the_target_goes_to_the_intercept(model):
    X, y = data(model, 121)
    y = np.round(y * 4096) / 4096
    assert_allclose(fitted(model, X, y + 2.0**20).predict(X) - 2.0**20, fitted(model, X, y).predict(X), atol=1e-8)


@over(having("C", but(CLASSIFIERS, rm.NuSVC)))
def test_under_a_crushing_penalty_the_intercept_still_names_the_commoner_class(model):
    X, y = blobs(120, 4)
    model = fitted(model, X, y > 0, C=1e-9, class_weight=None)
    assert (model.decision_function(X) > 0.49).all()  # the least, 1/2, is the squared hinge's


# 5. Long work can be watched and stopped.


@over(having("verbose"))
def test_verbose_draws_a_bar(model, capsys):
    fitted(model, *data(model))
    assert tuple(capsys.readouterr()) == ("", "")
    fitted(model, *data(model), verbose=True)
    out, err = capsys.readouterr()
    assert (out, type(model).__name__ in err, "100%" in err) == ("", True, True)


@pytest.mark.parametrize(
    ("model", "is_late"),
    [(model, False) for model in but(MODELS, rm.RecursiveLeastSquares, rm.TableEncoder)]
    + [(model, True) for model in but(DEFAULTS, *UNCERTIFIED)],
    ids=name_of,
)
def test_an_interrupted_fit_leaves_the_last_model(model, is_late, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    X, y = data(model)
    model = fitted(model, X, y)
    before = outputs(model, X)
    monkeypatch.setattr(*(rm.Certificate, "__init__") if is_late else (Workers, "checkpoint"), interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :2], y)
    monkeypatch.undo()
    assert_array_equal(outputs(model, X), before)


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        (model, {name: value})
        for name, value in [("time_limit", 0), ("max_iter", 1)]
        for model in but(having(name), *SEARCHES)  # Their limits are on the trial fits too.
    ],
    ids=name_of,
)
def test_a_limit_leaves_a_model_and_warns_unless_it_was_enough(model, limit):
    X, y = data(model, 1500)
    with warnings.catch_warnings(record=True, action="always") as caught:
        early = fitted(model, X, y, **limit)
    named = [each for each in caught if each.category is ConvergenceWarning and next(iter(limit)) in str(each.message)]
    assert len(named) == (not early.certificate_.converged)
    assert np.isfinite(outputs(early, X)).all()
    if not isinstance(model, rm.NuSVC | rm.NuSVR):  # their objective is at a C or an epsilon that the search finds
        best, bound = fitted(model, X, y).certificate_, early.certificate_.lower_bound
        assert bound is None or bound <= best.objective + 1e-12 * abs(best.objective)
        assert not early.certificate_.converged or early.certificate_.objective == pytest.approx(best.objective, 1e-3)


# 6. Results repeat.


@over(MODELS)
def test_neither_threads_nor_chance_change_a_bit(model):
    X, y = data(model, 900, 30)
    settings = [{"n_jobs": n_jobs} if having("n_jobs", [model]) else {} for n_jobs in (1, 3)]
    with ThreadPoolExecutor(2) as pool:
        one, several = pool.map(lambda own: fitted(model, X, y, **own), settings)
    assert_array_equal(outputs(one, X), outputs(several, X))
    assert repr(certificate_of(one)) == repr(certificate_of(several))


# 7. It is a scikit-learn estimator. Its own checks are in test_estimator_checks.py.


@over(MODELS)
def test_pickles_and_model_files_predict_the_same(model, tmp_path):
    X, y = data(model)
    model = fitted(model, X, y)
    rm.save(model, tmp_path / "model")
    for copy in pickle.loads(pickle.dumps(model)), rm.load(tmp_path / "model"):
        assert_array_equal(outputs(copy, X), outputs(model, X))
        assert repr(certificate_of(copy)) == repr(certificate_of(model))


@over([model for model in DEFAULTS if model in CLASSIFIERS + REGRESSORS])
def test_in_a_bag_in_a_pipeline_in_a_search(model):
    X, y = blobs(120, 3, spread=0.3)
    bag = (BaggingClassifier if is_classifier(model) else BaggingRegressor)(model, 2, random_state=0)
    search = GridSearchCV(make_pipeline(StandardScaler(), bag), {"standardscaler__with_std": [True, False]}, cv=2)
    target = np.exp(X[:, 0] / 4) if needs_positive_target(model) else X[:, 0]
    assert search.fit(X, y if is_classifier(model) else target).best_score_ > 0.8


def fit_all(models):
    return [outputs(fitted(model, X, y), X) for model in models for X, y in [data(model)]]


def test_in_the_processes_of_joblib():
    (found,) = joblib.Parallel(2)([joblib.delayed(fit_all)(DEFAULTS)])
    for own, theirs in zip(found, fit_all(DEFAULTS), strict=True):
        assert_array_equal(own, theirs)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_after_a_fork():
    expected = fit_all(DEFAULTS)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for own, theirs in zip(pool.apply_async(fit_all, [DEFAULTS]).get(60), expected, strict=True):
            assert_array_equal(own, theirs)
