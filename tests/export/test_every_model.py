"""Every kind of model, in onnxruntime and compiled as C, against its own predictions."""

import warnings

import numpy as np
import pandas as pd
import pytest
from exported import check_both, check_onnx
from hypothesis import given, settings
from hypothesis import strategies as st
from model_zoo import FIXTURES, ZOO
from reference import blobs, wave
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, RobustScaler, StandardScaler

import riskmin as rm
from riskmin import kernels
from riskmin._fit.adaptive import cells

pytestmark = pytest.mark.slow

REFUSALS = {
    "svc-precomputed": "kernel 'precomputed'",
    "svc-text": r"kernel Spectrum\(",
    "svc-pandas": r"kernel BagOfWords\(",
    "svr-polars": r"kernel BagOfWords\(",
    "kernel-ridge-chi2": "kernel .*chi2",
    "landmarks": "makes no predictions",
    "landmarks-precomputed": "makes no predictions",
    "table-encoder": "makes no predictions",
    "table": "column 'day'",
    "table-from-file": "column 'day'",
    "table-threshold": "column 'day'",
    "table-regressor": "column 'note'",
    "table-written": "column 'month'",
    "outlier-detector": "TableOutlierDetector",
}


@pytest.mark.parametrize("name", ZOO)
def test_each_saved_model_is_exported_or_refused_by_name(name):
    model = rm.load(max(FIXTURES.glob(f"version-?/{name}.riskmin")))
    if name not in REFUSALS:
        check_both(model, ZOO[name].X)
        return
    for export in rm.to_onnx, rm.to_c:
        with pytest.raises(ValueError, match=REFUSALS[name]):
            export(model)


def fitted(model, n_classes=3, offset=0.0, weights=None):
    """The model, and its training rows followed by as many others."""
    X, y = blobs(160, n_classes, 3, spread=2) if is_classifier(model) else wave(160, 3)
    X = X + np.array([offset, 0, -offset])
    options = {} if weights is None else {"sample_weight": weights(y[:80])}
    with warnings.catch_warnings(action="ignore"):
        return clone(model).fit(X[:80], y[:80], **options), X


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.Gaussian(sigma=[1, 2, 3]),
        kernels.Laplacian(gamma=[0.1, 0.2, 0.3]),
        kernels.Matern(nu=0.5),
        kernels.Matern(nu=2.5) + 2,
        kernels.Polynomial(5, 0.1).normalized() * kernels.Linear().on([2, 0]).normalized(),
        (kernels.Gaussian(sigma=1).on(1) + kernels.Linear() ** 0).normalized() ** 3,
        kernels.GaussianSeries(3, sigma=3) + 0.01 * kernels.Monomials(3).normalized(),
    ],
    ids=repr,
)
def test_kernels(kernel):
    check_both(*fitted(rm.SVR(kernel=kernel, C=10)))


@pytest.mark.parametrize(
    "model",
    [
        rm.SVC(),
        rm.SVR(kernel=kernels.Matern(nu=0.5)),
        rm.KernelRidge(kernel="laplacian"),
        rm.ERMClassifier("logistic", landmarks=10),
        rm.LogisticRegression(),
        rm.Ridge(),
        rm.GaussianBayesClassifier(),
        rm.DecisionTreeRegressor(),
        rm.AdaptiveKernelRegressor(),
        rm.TableClassifier(rm.SVC(), cv=False),
    ],
    ids=repr,
)
def test_large_offsets(model):
    check_both(*fitted(model, offset=1.7e9))


def test_clusters_that_lie_a_million_widths_apart():
    X, y = wave(120, 2)
    X += 1e6 * (np.arange(120) % 3)[:, None]
    check_both(rm.SVR(gamma=1.0).fit(X[:60], y[:60]), X)


@pytest.mark.parametrize(
    "model",
    [
        rm.SVC(),
        rm.SVC(break_ties=True),
        rm.SVC(decision_function_shape="ovo", kernel="linear"),
        rm.SVC(probability=True, class_weight={3: 4}),
        rm.ERMClassifier("squared"),
        rm.LinearSVC(),
        rm.GaussianBayesClassifier("full"),
        rm.AdaptiveKernelClassifier(),
    ],
    ids=repr,
)
def test_many_classes(model):
    check_both(*fitted(model, n_classes=12))


@pytest.mark.parametrize("n_classes", [3, 4])
@pytest.mark.parametrize(
    "model",
    [rm.SVC(probability=True), rm.LogisticRegression(), rm.GaussianBayesClassifier(), rm.AdaptiveKernelClassifier()],
    ids=repr,
)
def test_a_class_with_no_weight(model, n_classes):
    check_both(*fitted(model, n_classes, weights=lambda y: 1.0 * (y != 1)))


@pytest.mark.parametrize(
    "model", [rm.SVC(probability=True), rm.ERMClassifier("logistic"), rm.AdaptiveKernelClassifier()], ids=repr
)
def test_two_classes(model):
    check_both(*fitted(model, n_classes=2))


def test_class_means_that_are_very_far_apart():
    X, y = blobs(60, 3, 2)
    X += 1e5 * y[:, None]
    check_both(rm.GaussianBayesClassifier().fit(X, y), X)


@pytest.mark.parametrize("model", [rm.AdaptiveKernelClassifier(), rm.AdaptiveKernelRegressor()], ids=repr)
def test_an_adaptive_model_of_several_cells_and_sparse_columns(model, monkeypatch):
    for name, value in ("MAX_WHOLE", 50), ("_LEAF_POINTS", 40), ("_CELL_POINTS", 70):
        monkeypatch.setattr(cells, name, value)
    X, y = wave(400, 2)
    rare = sparse.random_array((400, 300), density=0.02, rng=0)
    X, y = sparse.hstack([X, rare], format="csr"), y + rare.sum(axis=1)
    model = clone(model).fit(X[:300], np.digitize(y[:300], [2.5, 3.5]) if is_classifier(model) else y[:300])
    assert any(len(getattr(member, "cells", ())) > 4 for member, _ in model._ensemble.members)
    check_both(model, X)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(with_mean=False), RobustScaler(), Normalizer("l1"), rm.SVC()),
        make_pipeline(MinMaxScaler(clip=True), Normalizer("max"), rm.Ridge()),
        make_pipeline(MaxAbsScaler(clip=True), rm.GaussianBayesClassifier(), make_pipeline(rm.LogisticRegression())),
        make_pipeline(rm.TableEncoder(), rm.SearchCV(rm.SVR(), {"C": [1, 2]}, cv=2)),
        rm.TableRegressor(make_pipeline(rm.LandmarkFeatures(landmarks=9), rm.Lasso(0.01)), cv=False),
    ],
    ids=lambda model: " ".join(repr(model).split())[:40],
)
def test_pipelines(model):
    check_both(*fitted(model))


def test_a_tree_takes_missing_values_and_unseen_categories():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": np.where(random.random(400) < 0.2, np.nan, random.normal(size=400)),
            "town": random.choice(np.array(["a", "b", "c", "d", None]), 400),
            "floor": random.choice([3, 5, 8, 13, np.nan], 400),
        }
    )
    model = rm.DecisionTreeRegressor(categorical_features=["town", "floor"]).fit(X, random.normal(size=400))
    check_both(model, pd.concat([X, X.assign(town="new"), X.assign(floor=4)]))


@pytest.mark.parametrize(
    "model", [rm.SVC(probability=True), rm.DecisionTreeRegressor(), rm.AdaptiveKernelRegressor()], ids=repr
)
def test_float32(model):
    model, X = fitted(model)
    check_onnx(model, X.astype(np.float32), dtype=np.float32)


def test_float32_thresholds_divide_neighbouring_numbers():
    X = np.float32(1) + np.arange(8, dtype=np.float32)[:, None] * np.finfo(np.float32).eps
    check_onnx(rm.DecisionTreeClassifier().fit(X, np.arange(8)), X, dtype=np.float32)


@settings(max_examples=20)
@given(
    seed=st.integers(0, 1000),
    n_features=st.integers(1, 6),
    n_classes=st.integers(2, 5),
    kernel=st.sampled_from(["rbf", "poly", "sigmoid", "linear"]),
    probability=st.booleans(),
)
def test_any_svm_of_noise(seed, n_features, n_classes, kernel, probability):
    X = np.random.default_rng(seed).normal(size=(60, n_features))
    with warnings.catch_warnings(action="ignore"):
        model = rm.SVC(kernel=kernel, probability=probability).fit(X[:30], np.arange(30) % n_classes)
    check_onnx(model, X)
