"""The same interface, attributes and scores as sklearn.svm."""

import copy
import inspect

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from reference import MACHINES, blobs, coefficients, data_for, dense, dual_objective, kernel_of, scores
from scipy import sparse
from sklearn import svm as peer
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from riskmin import svm
from riskmin.kernels import Gaussian

KERNELS = {
    "rbf": {"gamma": 0.4},
    "linear": {"kernel": "linear"},
    "poly": {"kernel": "poly", "gamma": 0.3, "coef0": 1.0},
    "sigmoid": {"kernel": "sigmoid", "gamma": 0.01, "coef0": -0.1},
}


@pytest.mark.parametrize("name", MACHINES)
def test_parameters_defaults_and_methods(name):
    ours = getattr(svm, name)()
    theirs = getattr(peer, name)()
    expected = theirs.get_params() | {"n_jobs": None, "time_limit": None, "warm_start": False, "device": "cpu"}
    assert ours.get_params() == expected | ({"probability": False} if "probability" in expected else {})
    X, y = data_for(name, 40)
    ours.set_params(**theirs.get_params()).fit(X, y)
    theirs.fit(X, y)
    wanted = {key for key in dir(theirs) if key.endswith("_") and key[0] != "_" and key != "coef_"}
    wanted |= {key for key, _ in inspect.getmembers(type(theirs), callable) if key[0] != "_" and hasattr(theirs, key)}
    assert wanted - ({"probA_", "probB_"} if not name.endswith("SVC") else set()) <= set(dir(ours))


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n_rows", [60, 700])  # on either side of the size that is solved in one piece
@pytest.mark.parametrize("name", MACHINES)
def test_scores_agree(name, n_rows, kernel, weighted):
    X, y = data_for(name, n_rows)
    X = np.where(np.abs(X) < 0.3, 0, X)
    if name == "OneClassSVM":
        X += 1  # rows around the origin would have the optimum f = 0
    weights = np.random.default_rng(1).uniform(0.2, 3, n_rows) if weighted else None
    settings = KERNELS[kernel] | {"tol": 1e-7} | ({"nu": 0.7} if name == "NuSVC" else {})
    expected = scores(getattr(peer, name)(**settings).fit(X, y, weights), X)
    for storage in (np.asarray, sparse.csr_array):
        ours = getattr(svm, name)(**settings).fit(storage(X), y, weights)
        assert ours.certificate_.converged
        # LIBSVM rounds kernel values to float32, which limits how well it can agree.
        assert_allclose(scores(ours, storage(X)), expected, atol=2e-3 * np.abs(expected).max())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SVC", "SVR"])
@pytest.mark.parametrize("C", [0.1, 10, 100, 1000])
def test_default_tolerance_gives_as_good_an_objective(name, C):
    X, y = data_for(name, 1500 if C <= 10 else 500)  # the peer is slow at a large C
    ours, theirs = (getattr(module, name)(C=C).fit(X, y) for module in (svm, peer))
    K = kernel_of(theirs, X, X)
    target = 2.0 * y - 1 if name == "SVC" else y
    epsilon = theirs.epsilon
    mine, best = (dual_objective(K, coefficients(model, len(y)), target, epsilon) for model in (ours, theirs))
    assert ours._gamma == pytest.approx(theirs._gamma, rel=1e-13)
    assert mine >= best * (1 - 1e-5)
    assert ours.certificate_.lower_bound == pytest.approx(mine, rel=1e-9)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("name", "n_classes"), [(name, 2) for name in MACHINES] + [("SVC", 4), ("NuSVC", 4)])
def test_fitted_attributes_agree(name, n_classes, kernel, storage):
    X, y = data_for(name, 80, classes=n_classes)
    X = storage(X + 2 if name == "OneClassSVM" else X)
    settings = {"kernel": kernel, "tol": 1e-9} | ({"nu": 0.81} if "Nu" in name or "One" in name else {})
    ours, theirs = (getattr(module, name)(**settings).fit(X, y) for module in (svm, peer))
    names = ["support_", "n_support_", "support_vectors_", "dual_coef_", "intercept_", "shape_fit_", "fit_status_"]
    names += [key for key in ("coef_", "offset_", "classes_", "class_weight_") if hasattr(theirs, key)]
    for key in names:
        mine = getattr(ours, key)
        expected = getattr(theirs, key)
        assert type(mine) is type(expected), key
        assert dense(mine).dtype == dense(expected).dtype, key
        assert dense(mine).shape == dense(expected).shape, key
        assert_allclose(dense(mine), dense(expected), atol=2e-3, err_msg=key)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert hasattr(ours, "coef_") == (kernel == "linear")


def test_sparse_attributes_follow_the_configured_interface():
    X, y = blobs(30)
    with sklearn.config_context(sparse_interface="sparray"):
        assert isinstance(svm.SVC().fit(sparse.csr_matrix(X), y).support_vectors_, sparse.csr_array)


@pytest.mark.parametrize("settings", [{}, {"break_ties": True}, {"decision_function_shape": "ovo"}])
def test_votes_and_ties(settings):
    X, y = blobs(100, classes=5, features=2, spread=1.5)
    grid = np.random.default_rng(0).normal(size=(3000, 2)) * 2
    ours, theirs = (module.SVC(kernel="linear", tol=1e-9, **settings).fit(X, y) for module in (svm, peer))
    pairs = copy.deepcopy(theirs).set_params(decision_function_shape="ovo", break_ties=False)
    grid = grid[np.abs(pairs.decision_function(grid)).min(axis=1) > 1e-3]
    votes = np.sort(np.round(pairs.set_params(decision_function_shape="ovr").decision_function(grid)), axis=1)
    assert (votes[:, -1] == votes[:, -2]).sum() > 10
    assert_array_equal(ours.predict(grid), theirs.predict(grid))
    assert_allclose(ours.decision_function(grid), theirs.decision_function(grid), atol=1e-3)


def test_a_score_of_zero_gives_the_first_class():
    model = svm.SVC(kernel="linear", probability=True).fit([[-1], [1]], ["a", "b"])
    assert model.decision_function([[0]]) == 0
    assert model.predict([[0]]) == "a"
    assert_array_equal(model.predict_proba([[0], [1e-15]]).argmax(axis=1), [0, 1])


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5, 2: 0.3}])
def test_class_weights(class_weight):
    X, y = blobs(200, classes=4)
    y = np.minimum(y, 2)
    ours, theirs = (module.SVC(class_weight=class_weight, tol=1e-8).fit(X, y) for module in (svm, peer))
    assert_allclose(ours.class_weight_, theirs.class_weight_)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("cache_size", [200, 0.1])
@pytest.mark.parametrize("name", MACHINES)
def test_precomputed_and_callable_kernels(name, cache_size):
    X, y = data_for(name, 400, classes=3)
    kernel = Gaussian(gamma=0.3)
    make = getattr(svm, name)
    settings = {"tol": 1e-9, "cache_size": cache_size}
    expected = scores(make(gamma=0.3, **settings).fit(X[:350], y[:350]), X[350:])
    matrix = make(kernel="precomputed", **settings).fit(kernel(X[:350]), y[:350])
    function = make(kernel=lambda A, B: kernel(A, B), **settings).fit(X[:350], y[:350])
    assert_allclose(scores(matrix, kernel(X[350:], X[:350])), expected, atol=1e-6)
    assert_allclose(scores(function, X[350:]), expected, atol=1e-6)
    assert matrix.support_vectors_.shape == function.support_vectors_.shape == (0, 0)
    assert matrix.certificate_.kind == function.certificate_.kind == "duality-gap"


def test_a_callable_kernel_on_strings():
    def shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A])

    model = svm.SVC(kernel=shared_letters).fit(["aab", "abc", "xyz", "xxy"], [0, 0, 1, 1])
    assert_array_equal(model.predict(["cab", "zy"]), [0, 1])


def test_searches_pipelines_and_bagging():
    X, y = blobs(150, classes=3)
    grid = {"svc__C": [0.1, 10], "svc__gamma": [0.01, 1]}
    ours, theirs = (GridSearchCV(make_pipeline(StandardScaler(), m.SVC(tol=1e-8)), grid).fit(X, y) for m in (svm, peer))
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_allclose(
        cross_val_score(svm.SVC(kernel="precomputed"), X @ X.T, y), cross_val_score(svm.SVC(kernel="linear"), X, y)
    )
    ours, theirs = (BaggingClassifier(m.SVC(gamma=0.2, tol=1e-8), random_state=0).fit(X, y) for m in (svm, peer))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)
