"""The numerical parts of the adaptive models, against plain references."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import log_softmax

from riskmin._fit.adaptive import cells
from riskmin._runtime.cholesky import solve_in_place
from riskmin._runtime.monitor import Monitor
from riskmin._runtime.workers import Workers
from riskmin._solvers.kernel.smooth.direct import solve_ridge
from riskmin._solvers.metric.gradient import metric_gradient
from riskmin._solvers.metric.parameters import MIN_NOISE, LearnedMetric, MetricParameters
from riskmin._solvers.sample import PointSample, SampleFold
from riskmin._solvers.stacking import fit_stack
from riskmin._solvers.trees.boosted.binning import bin_points
from riskmin._solvers.trees.boosted.boosting import boost
from riskmin._solvers.trees.boosted.growth import TreeScratch, grow_tree
from riskmin._spaces.gram import Gram, bind
from riskmin.kernels import Laplacian, Matern
from riskmin.kernels._learned import Warped
from riskmin.kernels._radial import MaternMixture

seeded = settings(max_examples=20)


def ridge_with_intercept(K, noise, y):
    """The coefficients and the intercepts, from the bordered system of the optimality conditions."""
    ones = np.ones((len(K), 1))
    system = np.block([[K + np.diag(noise), ones], [ones.T, np.zeros((1, 1))]])
    solved = np.linalg.solve(system, np.vstack([y, np.zeros(y.shape[1])]))
    return solved[:-1], solved[-1]


@seeded
@given(st.integers(0, 999), st.floats(0, 1))
def test_a_warped_kernel_follows_its_formula(seed, smoothness):
    random = np.random.default_rng(seed)
    X = 2 * random.normal(size=(30, 4))
    knots = np.sort(random.normal(size=(3, 5)))
    values = random.normal(size=(3, 5))
    knots[0, 2:], values[0, 2:] = knots[0, 2], values[0, 2]
    matrix = random.normal(size=(3, 3))
    Z = np.column_stack([np.interp(X[:, j], knots[k], values[k]) for k, j in enumerate([0, 2, 3])]) @ matrix
    expected = (1 - smoothness) * Matern(nu=0.5)(Z) + smoothness * Matern(length_scale=3**0.5)(Z)
    kernel = Warped(MaternMixture(smoothness), 4, [0, 2, 3], knots, values, matrix)
    assert_allclose(kernel(X), expected, atol=1e-12)
    assert_allclose(bind(kernel, X).block(np.arange(30), np.arange(30)), expected, atol=1e-12)


@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-10), (np.float32, 1e-3)])
def test_the_direct_solver_meets_the_optimality_conditions(dtype, atol):
    random = np.random.default_rng(0)
    X, y, noise = random.normal(size=(37, 3)), random.normal(size=(37, 2)), random.uniform(0.01, 1, 37)
    coef, intercepts = solve_ridge(Gram(bind(Laplacian(), X), np.arange(37), Workers()), noise, y.T, dtype)
    expected = ridge_with_intercept(Laplacian()(X), noise, y)
    assert_allclose(coef.T, expected[0], atol=atol)
    assert_allclose(intercepts, expected[1], atol=atol)


def test_an_indefinite_matrix_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        solve_in_place(np.array([[1.0, 2.0], [2.0, 1.0]]), np.ones((1, 2)))


def leave_one_out_predictions(metric, positions, batch):
    """By a fit for each point, in float64."""
    values = metric.values
    Z = np.column_stack([np.interp(positions[:, k], np.arange(values.shape[1]), own) for k, own in enumerate(values)])
    if metric.is_euclidean:
        r = cdist(Z @ metric.matrix, Z @ metric.matrix)
        K = (1 + metric.smoothness * r) * np.exp(-r)
    else:
        K = np.exp(-cdist(Z, Z, "cityblock"))
    noise = np.exp(metric.parameters.scalars[1]) / batch.weights + MIN_NOISE
    predictions = []
    for left_out in range(len(K)):
        kept = np.arange(len(K)) != left_out
        coef, intercepts = ridge_with_intercept(K[kept][:, kept], noise[kept], batch.targets[kept])
        predictions.append(K[left_out, kept] @ coef + intercepts)
    return np.array(predictions)


@pytest.mark.slow
@pytest.mark.parametrize("is_euclidean", [True, False])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_metric_gradient_is_that_of_the_leave_one_out_loss(is_euclidean, n_classes):
    random = np.random.default_rng(n_classes)
    n_points = 41  # Some lie beyond the last whole vector.
    positions = random.uniform(0, 4, (n_points, 3)).astype(np.float32)
    shares = np.eye(n_classes)[random.integers(n_classes, size=n_points)] if n_classes else None
    targets = random.normal(size=(n_points, 1)) if shares is None else shares[:, int(n_classes == 2) :]
    batch = PointSample(np.arange(n_points), random.uniform(0.5, 2, n_points), targets)
    shapes = [4, 3, (3, 4), (3, 3) if is_euclidean else (0, 0)]
    parameters = MetricParameters._make(0.3 * random.normal(size=shape) for shape in shapes)
    metric = LearnedMetric(is_euclidean, random.uniform(0.1, 0.5, (3, 4)), parameters)
    scale = np.average(
        np.abs(targets - leave_one_out_predictions(metric, positions, batch))[:, 0], weights=batch.weights
    )

    def loss(changed):
        predictions = leave_one_out_predictions(metric._replace(parameters=changed), positions, batch)
        if shares is None:
            return batch.weights @ np.hypot((targets - predictions)[:, 0] / scale, 1)
        predictions = np.hstack([1 - predictions, predictions]) if n_classes == 2 else predictions
        return -batch.weights @ (shares * log_softmax(np.exp(changed.scalars[2]) * predictions, axis=1)).sum(axis=1)

    in_float32 = metric._replace(parameters=parameters._replace(mixing=parameters.mixing.astype(np.float32)))
    gradient = metric_gradient(in_float32, positions, batch, are_classes=n_classes > 0)
    for name, values in parameters._asdict().items():
        step = 1e-5 * random.normal(size=values.shape)
        ahead, behind = (loss(parameters._replace(**{name: values + sign * step})) for sign in (1, -1))
        assert np.vdot(getattr(gradient, name), step) == pytest.approx((ahead - behind) / 2, rel=2e-3, abs=1e-9), name


@seeded
@given(st.integers(0, 999), st.sampled_from([1, 2, 4]))
def test_stacking_finds_the_minimum_that_a_general_optimiser_does(seed, n_outputs):
    random = np.random.default_rng(seed)
    targets = random.normal(size=(60, 1)) if n_outputs == 1 else np.eye(n_outputs)[random.integers(n_outputs, size=60)]
    inputs = np.array([1, 0.3, -1])[:, None, None] * targets + random.normal(size=(3, 60, n_outputs))
    weights = random.uniform(0.1, 2, 60)

    def objective(p):
        scores = np.tensordot(p[:3], inputs, 1) + p[3:]
        losses = np.square(scores - targets) / 2 if n_outputs == 1 else -targets * log_softmax(scores, axis=1)
        return weights @ losses.sum(axis=1) + np.square(p[:3] - 0.5).sum() + np.square(p[3:]).sum() / 2

    best = minimize(objective, np.zeros(3 + n_outputs), bounds=[(0, None)] * 3 + [(None, None)] * n_outputs, tol=1e-12)
    stack = fit_stack(inputs, targets, weights, np.full(3, 0.5), 2.0)
    assert stack.factors.min() >= 0
    assert objective(np.append(*stack)) == pytest.approx(best.fun, rel=1e-8)


@seeded
@given(st.integers(0, 999), st.sampled_from([2, 4]))
def test_each_level_of_a_tree_takes_the_best_split(seed, n_channels):
    random = np.random.default_rng(seed)
    X = random.binomial(4, [0.1, 0.5, 0.9], (80, 3)).astype(float)
    points = bin_points(X, [np.arange(4) + 0.5] * 3)
    rows = np.flatnonzero(random.random(80) < 0.7)
    channels = np.vstack([random.random(len(rows)), random.normal(size=(n_channels - 1, len(rows)))]).astype(np.float32)
    scratch = TreeScratch(np.empty((4, n_channels, 12)), np.empty((4, n_channels)), np.empty(12))
    leaves, chosen, gains = np.empty(80, np.uint8), np.empty(3, np.intp), np.empty(3)
    grow_tree(points, rows, channels, np.zeros((3, 12), np.float32), 2.0, scratch, leaves, chosen, gains)

    def quality(leaf):
        curvatures, *gradients = (np.bincount(leaf[rows], channel) for channel in channels)
        return (np.square(gradients) / (curvatures + 2)).sum()

    expected = np.zeros(80, np.intp)
    for level, split in enumerate(chosen):
        best = max(quality(expected + 2**level * (column > value)) for column in X.T for value in range(4))
        assert gains[level] == pytest.approx(best - quality(expected), abs=1e-9)
        expected += 2**level * (X[:, points.split_columns[split]] > points.split_bins[split])
        assert quality(expected) == pytest.approx(best)
    assert_array_equal(leaves, expected)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_a_forest_learns_a_rule_and_scores_as_its_training_did(n_classes):
    X = np.random.default_rng(0).integers(10, size=(600, 4)).astype(float)
    rule = (X[:, 0] > 2).astype(int) * (X[:, 1] > 6) + 2 * (X[:, 2] > 4) + (X[:, 2] > 7) * (X[:, 0] > 2) * (X[:, 1] > 6)
    targets = {0: rule[:, None] / 2, 2: rule[:, None] % 2.0, 5: np.eye(5)[rule]}[n_classes]
    sample = PointSample(np.arange(600), np.ones(600), targets)
    folds = [SampleFold(sample.take(slice(450)), sample.take(slice(450, None)))]
    arguments = ([np.arange(9) + 0.5] * 4, folds, np.random.default_rng(0), Workers(), Monitor())
    forest, (held_out,), gains = boost(X, *arguments, are_classes=n_classes > 0)
    assert_allclose(forest.scores(X, Workers())[450:], held_out, atol=1e-4)
    found = {0: np.rint(2 * held_out[:, 0]), 2: held_out[:, 0] > 0, 5: held_out.argmax(axis=1)}[n_classes]
    assert_array_equal(found, rule[450:] % 2 if n_classes == 2 else rule[450:])
    assert gains.argmin() == 3


def test_a_cell_holds_its_own_points_and_their_nearest_neighbours():
    Z = np.random.default_rng(0).normal(size=(9000, 3))
    tree, members = cells.make_cells(Z)
    reached = tree.route(Z)
    assert sum(len(rows) for _, rows in reached) == 9000
    assert {len(points) for points in members} == {1200}
    for number, rows in reached:
        assert np.isin(rows, members[number]).all()
        nearest = np.argpartition(cdist(Z[rows[:100]], Z), 5)[:, :5]
        assert np.isin(nearest, members[number]).mean() > 0.97
