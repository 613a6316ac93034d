"""`to_sklearn` gives scikit-learn's own estimators, which predict the same and which its ecosystem takes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, wave
from scipy import sparse
from sklearn import tree
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskmin as rm
from riskmin import kernels, losses, to_sklearn

MODELS = [
    *(rm.SVC(), rm.SVC(kernel="linear", class_weight="balanced"), rm.SVC(kernel="poly", degree=2, coef0=1)),
    *(rm.SVC(kernel=kernels.Gaussian(sigma=2), decision_function_shape="ovo"), rm.SVC(break_ties=True), rm.NuSVC()),
    *(rm.SVR(kernel="sigmoid", gamma=0.01), rm.SVR(epsilon=50), rm.NuSVR(), rm.OneClassSVM()),
    *(rm.KernelRidge(fit_intercept=False), rm.KernelRidge(kernel="laplacian", landmarks=9, fit_intercept=False)),
    *(rm.LinearRegression(), rm.Ridge(3.0), rm.Lasso(0.05), rm.ElasticNet(0.05), rm.QuantileRegressor(0.8)),
    *(rm.RidgeCV(), rm.LassoCV(), rm.ElasticNetCV(), rm.RidgeClassifier(), rm.LogisticRegressionCV(Cs=2, cv=2)),
    *(rm.TweedieRegressor(link="log"), rm.LinearSVC(multi_class="crammer_singer")),
    *(rm.LinearSVC(), rm.LinearSVR(), rm.LogisticRegression(alpha=4), rm.LogisticRegression("l1")),
    *(rm.DecisionTreeClassifier(), rm.DecisionTreeClassifier(criterion="zero_one", splitter="random")),
    *(rm.DecisionTreeRegressor(criterion="friedman_mse"), rm.DecisionTreeRegressor(criterion="absolute_error")),
    *(rm.OptimalTreeClassifier(), rm.OptimalTreeRegressor()),
]


def assert_same_outputs(ours, theirs, X):
    assert type(theirs).__module__.startswith("sklearn.")
    for method in ("predict", "decision_function", "predict_proba", "score_samples", "apply"):
        if hasattr(ours, method):
            expected, found = getattr(ours, method)(X), getattr(theirs, method)(X)
            if np.asarray(expected).dtype.kind == "f":
                assert_allclose(found, expected, atol=1e-9, err_msg=method)
            else:
                assert_array_equal(found, expected, err_msg=method)


@pytest.mark.filterwarnings("ignore:The fit of")
@pytest.mark.parametrize("container", [pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_it_predicts_the_same(model, container):
    for n_classes in (2, 4) if is_classifier(model) else (0,):
        X, y = blobs(120, n_classes) if n_classes else wave(120, 4)
        y = np.array(list("abcd"))[y] if n_classes else y
        X = pd.DataFrame(X, columns=list("wxyz")) if container is pd.DataFrame else container(X)
        ours = clone(model).fit(X[:60], y[:60], np.arange(60) % 3 + 1)
        theirs = pickle.loads(pickle.dumps(to_sklearn(ours)))
        assert_same_outputs(ours, theirs, X[60:])
        for name in ("coef_", "feature_importances_", "n_support_"):
            if hasattr(ours, name) and hasattr(type(theirs), name):
                expected, found = (sparse.csr_array(getattr(each, name)).toarray() for each in (ours, theirs))
                assert found.shape == expected.shape
                assert name == "feature_importances_" or np.allclose(found, expected, atol=1e-9)
        theirs._validate_params()


def test_a_precomputed_kernel_a_class_of_no_weight_and_several_outputs():
    X, y = blobs(90, 3)
    K = X @ X[:60].T
    for ours, queries in [
        (rm.SVC(kernel="precomputed").fit(K[:60], y[:60]), K),
        (rm.KernelRidge(kernel="precomputed", fit_intercept=False).fit(K[:60], X[:60, :2]), K),
        (rm.SVC().fit(X, y, y != 1), X),
        (rm.LogisticRegression().fit(X, y, y != 1), X),
        (rm.Ridge().fit(X, X[:, :2]), X),
        (rm.DecisionTreeRegressor(max_depth=3).fit(X, X[:, :2]), X),
    ]:
        assert_same_outputs(ours, to_sklearn(ours), queries)
    ours = rm.DecisionTreeClassifier().fit(X, np.column_stack([y, y > 0]))
    assert_array_equal(to_sklearn(ours).predict(X), ours.predict(X))


def test_a_search_of_a_pipeline_gives_a_pipeline_of_its_own():
    X, y = wave(60)
    search = rm.SearchCV(make_pipeline(StandardScaler(), "passthrough", rm.Ridge()), {"ridge__alpha": [1, 2]}).fit(X, y)
    expected = search.predict(X)
    theirs = to_sklearn(search)
    assert_same_outputs(search, theirs, X)
    theirs[0].mean_[:] = theirs[-1].coef_[:] = 0
    assert_array_equal(search.predict(X), expected)


@given(st.integers(0, 10**6), st.sampled_from([1e-8, 1e-7, 3e-7, 1.0]))
def test_a_tree_routes_its_training_rows_alike_or_is_refused(seed, spacing):
    random = np.random.default_rng(seed)
    X = 1 + spacing * (random.permutation(8) + random.random(8) / 2)[:, None]
    X[0] = np.nan
    ours = rm.DecisionTreeRegressor().fit(X, np.arange(8.0))
    if len(np.unique(X.astype(np.float32))) == len(X):
        assert_array_equal(to_sklearn(ours).apply(X), ours.apply(X))
    else:
        with pytest.raises(ValueError, match="cannot tell apart the values of feature 0"):
            to_sklearn(ours)


def test_plot_tree_draws_it():
    ours = rm.OptimalTreeClassifier(max_depth=1).fit([[1], [2], [3], [4]], [0, 0, 0, 1])
    boxes = tree.plot_tree(to_sklearn(ours), ax=FigureCanvasAgg(Figure()).figure.subplots())
    assert boxes[0].get_text() == "x[0] <= 3.5\ngini = 0.375\nsamples = 4\nvalue = [3, 1]"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore::DeprecationWarning")
def test_shap_explains_it():
    import shap

    X, y = wave(200)
    weights = np.arange(200) % 3 + 1.0
    ours = rm.DecisionTreeRegressor(max_depth=5).fit(X, y, weights)
    explanation = shap.TreeExplainer(to_sklearn(ours))(X)
    assert_allclose(explanation.base_values.ravel(), np.average(y, weights=weights))
    assert_allclose(explanation.base_values.ravel() + explanation.values.sum(axis=1), ours.predict(X), atol=1e-9)


class OwnRidge(rm.Ridge):
    pass


@pytest.mark.filterwarnings("ignore:The fit of")
@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (rm.SVC(probability=True), "takes a vote"),
        (rm.SVR(kernel=kernels.Laplacian(gamma=1)), "no name for the kernel Laplacian"),
        (rm.SVR(kernel=kernels.Gaussian(gamma=[1, 2, 3, 4])), "no name for the kernel Gaussian"),
        (rm.KernelRidge(), "fit_intercept=False"),
        (rm.DecisionTreeClassifier(categorical_features=[0]), "take no categories"),
        (rm.TableClassifier(rm.SVC()), "Convert its estimator_"),
        (rm.GaussianBayesClassifier(), "only the SVMs"),
        (make_pipeline(rm.LandmarkFeatures(landmarks=3), rm.Ridge()), "LandmarkFeatures has no counterpart"),
        (OwnRidge(), "a subclass"),
        (rm.SearchCV(rm.Ridge(), {"alpha": [1]}, refit=False), "refit=False"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_refusals_name_their_reason(model, reason):
    with pytest.raises(NotFittedError):
        to_sklearn(model)
    with pytest.raises(ValueError, match=reason):
        to_sklearn(clone(model).fit(*blobs(40)))


def test_a_loss_object_becomes_its_name():
    X, y = [[0.0], [1.0], [3.0]], [0, 1, 1]
    regressor = to_sklearn(rm.LinearSVR(loss=losses.SquaredEpsilonInsensitive(0.25)).fit(X, y))
    assert (regressor.loss, regressor.epsilon) == ("squared_epsilon_insensitive", 0.25)
    assert to_sklearn(rm.LinearSVC(loss=losses.Hinge()).fit(X, y)).loss == "hinge"
