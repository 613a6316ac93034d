"""The further criteria, several outputs, random splits and monotonic constraints of greedy trees."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import tree
from sklearn.ensemble import BaggingRegressor
from tree_reference import best_split, greedy_leaves, leaf_loss, leaves_of, tied_problem

from riskmin import DecisionTreeClassifier, DecisionTreeRegressor, OptimalTreeClassifier, export_text, load, save

seeds = st.integers(0, 10**6)
OF_NUMBERS = ["squared_error", "absolute_error", "poisson"]
CRITERIA = ["gini", "entropy", *OF_NUMBERS]


def make(criterion, classifier=DecisionTreeClassifier, regressor=DecisionTreeRegressor, **settings):
    return (regressor if criterion in OF_NUMBERS else classifier)(criterion=criterion, **settings)


def problem(seed, criterion, n_outputs=1, **options):
    X, y, w = tied_problem(seed, 2, **options)
    y = np.random.default_rng(seed).integers(0, [3, 2, 5][:n_outputs], (len(y), n_outputs))
    y[0] += 1
    y = y * 0.7 if criterion in OF_NUMBERS else y
    return X, y[:, 0] if n_outputs == 1 else y, w


def untied(criterion, n_outputs=1, n_classes=3):
    """scikit-learn rounds X to float32. Fractional weights keep gains apart."""
    rng = np.random.default_rng(1)
    X = rng.integers(-(2**15), 2**15, (600, 4)) / 2**14
    y = np.sin(2 * X[:, :n_outputs] + X[:, 3:]) + rng.uniform(1, 3, (600, n_outputs))
    y = y if criterion in OF_NUMBERS else np.digitize(y, [2, 2.8][: n_classes - 1])
    return X, y.squeeze(), rng.uniform(0.5, 2, 600)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", CRITERIA)
@given(
    seed=seeds,
    n_outputs=st.integers(1, 3),
    missing=st.sampled_from([0, 0.2]),
    max_leaves=st.sampled_from([None, 4]),
    min_rows=st.sampled_from([0, 3]),
    min_gain=st.sampled_from([0, 0.0213]),
    container=st.sampled_from([np.array, sparse.csr_array]),
)
def test_the_tree_is_that_of_plain_growth(
    criterion, seed, n_outputs, missing, max_leaves, min_rows, min_gain, container
):
    X, y, w = problem(seed, criterion, n_outputs, missing=missing, max_rows=14)
    model = make(criterion, max_leaf_nodes=max_leaves, min_samples_leaf=min_rows, min_impurity_decrease=min_gain)
    expected = greedy_leaves(X, y, w, criterion, max_leaves or np.inf, np.inf, min_rows, min_gain)
    assert leaves_of(model.fit(container(X), y, w), X) == expected
    loss = sum(leaf_loss(y[rows], w[rows], criterion) for rows in expected)
    assert model.certificate_.objective == pytest.approx(loss, abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", CRITERIA)
@given(seed=seeds, n_outputs=st.integers(1, 2))
def test_a_stump_is_the_best_over_all_subsets(criterion, seed, n_outputs):
    X, y, w = problem(seed, criterion, n_outputs, missing=0.1, n_features=2)
    X = X.round() % 4
    model = make(criterion, max_depth=1, categorical_features=[0, 1]).fit(X, y, w)
    best = best_split(X, y, w, criterion, categorical=(0, 1))
    expected = leaf_loss(y, w, criterion) - (best.gain if best else 0)
    assert model.certificate_.objective == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("n_outputs", "settings"), [(1, {}), (3, {}), (2, {"ccp_alpha": 0.004}), (1, {"monotonic_cst": [1, 0, 0, -1]})]
)
def test_it_is_the_tree_of_scikit_learn(criterion, n_outputs, settings):
    X, y, w = untied(criterion, n_outputs, n_classes=2 if "monotonic_cst" in settings else 3)
    settings = settings | {"max_depth": 3, "min_samples_leaf": 20}
    ours = make(criterion, **settings).fit(X, y, w)
    theirs = make(criterion, tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, **settings).fit(X, y, w)
    for name in ["feature", "threshold", "impurity", "value", "n_classes", "n_outputs", "n_features", "max_n_classes"]:
        assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name), atol=1e-12, err_msg=name)
    for name in ("compute_node_depths", "compute_feature_importances"):
        assert_allclose(getattr(ours.tree_, name)(), getattr(theirs.tree_, name)())
    assert_allclose(ours.tree_.predict(X), theirs.tree_.predict(X.astype(np.float32)), atol=1e-12)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_array_equal(ours.decision_path(X).toarray(), theirs.decision_path(X).toarray())
    if criterion not in OF_NUMBERS:
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("criterion", ["gini", *OF_NUMBERS])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_predictions_are_monotonic_everywhere(criterion, splitter):
    X, y, w = untied(criterion, n_classes=2)
    X[::9, 0] = np.nan
    model = make(criterion, splitter=splitter, monotonic_cst=[1, 0, 0, -1]).fit(X, y, w)
    assert model.get_n_leaves() > 20
    for feature, direction in ((0, 1), (3, -1)):
        lines = np.repeat(X[:100, None], 50, axis=1)
        lines[:, :, feature] = np.linspace(-2, 2, 50)
        rows = lines.reshape(-1, 4)
        values = model.predict(rows) if criterion in OF_NUMBERS else model.predict_proba(rows)[:, 1]
        assert (direction * np.diff(values.reshape(100, 50)) >= 0).all()


def test_features_and_thresholds_are_drawn_evenly():
    X, y, _ = untied("squared_error")
    X = np.column_stack([np.ones(50), X[:50]])
    stumps = [
        DecisionTreeRegressor(splitter="random", max_features=1, max_depth=1, random_state=seed).fit(X, y[:50]).tree_
        for seed in range(200)
    ]
    features = np.array([stump.feature[0] for stump in stumps])
    shares = (np.array([stump.threshold[0] for stump in stumps]) - X.min(axis=0)[features]) / np.ptp(X, 0)[features]
    assert features.min() == 1  # The constant one is never drawn.
    assert stats.chisquare(np.bincount(features)[1:]).pvalue > 0.01
    assert stats.kstest(shares, "uniform").pvalue > 0.01


@given(seed=seeds, splitter=st.sampled_from(["best", "random"]), criterion=st.sampled_from(["gini", "absolute_error"]))
def test_a_random_tree_follows_its_seed_and_not_the_form_of_the_data(seed, splitter, criterion):
    X, y, _ = problem(seed, criterion, missing=0.1)
    counts = np.random.default_rng(seed).integers(1, 4, len(y))
    settings = {"splitter": splitter, "max_features": 2, "random_state": seed}
    weighted = make(criterion, **settings).fit(sparse.csr_array(X), y, counts)
    repeated = make(criterion, **settings).fit(X.repeat(counts, axis=0)[::-1], y.repeat(counts)[::-1])
    assert_array_equal(weighted.tree_.threshold, repeated.tree_.threshold)
    assert_allclose(weighted.tree_.value, repeated.tree_.value)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_threads_do_not_change_a_random_tree(criterion):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 6)), rng.normal(size=(4000, 2))
    one, two = (make(criterion, splitter="random", max_features="sqrt", n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.tree_.threshold, two.tree_.threshold)
    assert_array_equal(one.predict(X), y)


def test_bagged_trees_draw_different_features():
    X, y, _ = untied("squared_error")
    forest = BaggingRegressor(DecisionTreeRegressor(max_features=1), bootstrap=False, random_state=0).fit(X, y)
    assert len({each.tree_.feature[0] for each in forest.estimators_}) > 1


def test_several_outputs_with_their_own_classes_and_weights(tmp_path):
    X = [[0], [1], [2], [3]]
    y = np.array([["a", "x"], ["a", "y"], ["b", "z"], ["b", "z"]])
    model = DecisionTreeClassifier(max_depth=1, class_weight=[{"a": 2}, {"y": 3}]).fit(X, y)
    save(model, tmp_path / "tree")
    for each in (model, load(tmp_path / "tree")):
        assert (each.n_outputs_, each.n_classes_.tolist(), each.max_features_) == (2, [2, 3], 1)
        assert each.predict([[0], [3]]).tolist() == [["a", "y"], ["b", "z"]]
        assert [proba.tolist() for proba in each.predict_proba([[0]])] == [[[1, 0]], [[0.25, 0.75, 0]]]
        assert str(each) == "x0 <= 1.5: a, y (100%, 75% of 2)\nx0 > 1.5: b, z (100%, 100% of 2)"
    assert "A, Y (" in export_text(model, class_names=[["A", "B"], ["X", "Y", "Z"]])

    save(DecisionTreeRegressor(max_depth=0).fit(X, [[1, 10], [1, 10], [1, 10], [5, 30]]), tmp_path / "tree")
    assert str(load(tmp_path / "tree")) == "always: 2, 15 (n = 4)"


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (DecisionTreeRegressor(criterion="poisson"), [1, -1, 1], "negative"),
        (DecisionTreeRegressor(criterion="poisson"), [[1, 0], [2, 0], [3, 0]], "not positive in every output"),
        (DecisionTreeRegressor(monotonic_cst=[1]), [[1, 0], [2, 0], [3, 0]], "multiple outputs"),
        (DecisionTreeClassifier(monotonic_cst=[1]), [0, 1, 2], "multiclass"),
        (DecisionTreeRegressor(monotonic_cst=[2]), [0, 1, 2], "-1, 0 or 1 for each of the 1 features"),
        (DecisionTreeRegressor(monotonic_cst=[1], categorical_features=[0]), [0, 1, 2], "categories have no order"),
        (DecisionTreeClassifier(criterion="zero_one"), [[0, 0], [1, 1], [0, 1]], "takes one output"),
        (DecisionTreeClassifier(class_weight={0: 2}), [[0, 0], [1, 1], [0, 1]], "a list of as many dicts"),
        (OptimalTreeClassifier(), [[0, 0], [1, 1], [0, 1]], "1d array"),
    ],
)
def test_refusals(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[0], [1], [2]], y)


def test_the_nodes_refuse_rows_of_another_width():
    nodes = DecisionTreeRegressor().fit([[0, 0], [1, 1]], [0, 1]).tree_
    with pytest.raises(ValueError, match="the tree has 2 features"):
        nodes.apply([[0.0]])
