"""Gaussian Bayes against the textbook formulas, scikit-learn and numerical integration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linear_reference import KINDS, awkward_features
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, column
from scipy import integrate, special, stats
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from riskmin import GaussianBayesClassifier as Bayes
from riskmin import SearchCV

FORMS = ["shared", "shared-diagonal", "diagonal", "full"]
forms = pytest.mark.parametrize("form", FORMS)


def plain_parameters(X, y, weights, form, shrinkage=0.0):
    groups = [(X[y == k], weights[y == k]) for k in np.unique(y)]
    priors = np.bincount(y, weights) / weights.sum()
    means = np.array([np.average(rows, axis=0, weights=own) for rows, own in groups])
    covariances = np.array([np.cov(rows.T, aweights=own, bias=True) for rows, own in groups])
    pooled = np.tensordot(priors, covariances, 1)
    eye = np.eye(X.shape[1])
    covariances = np.array([pooled] * len(priors)) if "shared" in form else covariances
    return priors, means, (1 - shrinkage) * covariances * (eye if "diagonal" in form else 1) + shrinkage * pooled * eye


def log_joint(X, priors, means, covariances):
    classes = [stats.multivariate_normal(mean, covariance) for mean, covariance in zip(means, covariances, strict=True)]
    return np.column_stack([gaussian.logpdf(X) for gaussian in classes]) + np.log(priors)


@pytest.mark.slow
@forms
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    ("n_rows", "n_features", "shrinkage"), [(200, 4, None), (200, 4, 0.3), (20, 50, 0.3), (70_000, 30, None)]
)
def test_the_posteriors_are_those_of_the_plain_formulas(n_rows, n_features, shrinkage, n_classes, form):
    rng = np.random.default_rng(0)
    X, y = blobs(n_rows, n_classes, n_features, spread=3)
    X = X @ (np.eye(n_features) + rng.normal(size=(n_features, n_features)) / 10)
    weights = rng.uniform(0.2, 2, n_rows)
    model = Bayes(form, shrinkage).fit(X, y, weights)

    priors, means, covariances = plain_parameters(X, y, weights, form, shrinkage or 0)
    expected = log_joint(X, priors, means, covariances)
    assert_allclose(model.predict_log_proba(X), special.log_softmax(expected, axis=1), atol=1e-8)
    assert_allclose(model.certificate_.objective, -weights @ expected[np.arange(n_rows), y])
    assert_allclose(model.means_, means)
    if "diagonal" in form:
        covariances = np.diagonal(covariances, axis1=1, axis2=2)
    assert_allclose(model.covariance_, covariances[0] if "shared" in form else covariances, atol=1e-12)
    if "shared" in form:
        assert_allclose(np.squeeze(X @ model.coef_.T + model.intercept_), model.decision_function(X), atol=1e-9)
    else:
        assert not hasattr(model, "coef_")


def test_it_agrees_with_scikit_learn():
    X, y = blobs(101)
    priors = [0.2, 0.8]
    ours = Bayes().fit(X, y)
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    assert_allclose(np.append(ours.coef_, ours.intercept_), np.append(theirs.coef_, theirs.intercept_))
    naive = GaussianNB(priors=priors, var_smoothing=0).fit(X, y)
    assert_allclose(Bayes("diagonal", priors=priors).fit(X, y).predict_proba(X), naive.predict_proba(X))


@forms
@pytest.mark.parametrize("shrinkage", [None, "auto"])
def test_units_and_constant_columns_do_not_matter(shrinkage, form):
    X, y = blobs(90, 3, spread=2)
    wider = np.column_stack([X * [1e-60, 1, 1e9, 1e60], np.full(90, 0.1)])
    model = Bayes(form, shrinkage).fit(wider, y)
    assert_allclose(model.predict_proba(wider + 5 * np.eye(5)[4]), Bayes(form, shrinkage).fit(X, y).predict_proba(X))


@pytest.mark.parametrize("form", ["shared", "full"])
def test_dependent_columns_do_not_matter(form):
    X, y = blobs(90, 3, spread=2)
    wider = np.column_stack([X, X[:, 0], X @ [1, -2, 0.3, 7]])
    assert_allclose(Bayes(form).fit(wider, y).predict_proba(wider), Bayes(form).fit(X, y).predict_proba(X), atol=1e-10)


@pytest.mark.slow
@forms
def test_far_more_features_than_rows(form):
    X, y = blobs(60, 3, 30_000, spread=4)
    assert Bayes(form).fit(X[:30], y[:30]).score(X[:30], y[:30]) == 1
    assert Bayes(form, "auto").fit(X[:30], y[:30]).score(X[30:], y[30:]) == 1


def test_automatic_shrinkage_fades_as_rows_come_and_helps_when_they_are_few():
    covariance = 0.5 * np.eye(30) + 0.5
    known = Bayes.from_parameters([np.zeros(30), np.sin(np.arange(30)) / 2], covariance)
    few = known.sample(40, 0)
    many = known.sample(4000, 1)
    test = known.sample(4000, 2)
    assert Bayes(shrinkage="auto").fit(*many).shrinkage_ < 0.01 < Bayes(shrinkage="auto").fit(*few).shrinkage_
    assert Bayes(shrinkage="auto").fit(*few).score(*test) > Bayes().fit(*few).score(*test) + 0.05


@pytest.mark.slow
@forms
@given(st.integers(0, 2**32), st.sampled_from(KINDS), st.sampled_from([3, 12]), st.sampled_from([None, "auto"]))
def test_partial_fits_equal_one_fit(form, seed, kind, n_features, shrinkage):
    rng = np.random.default_rng(seed)
    X = np.round(awkward_features(rng, 40, n_features, kind) * 1024) / 1024
    y = np.sort(rng.choice(list("abc"), 40))[::-1]
    weights = np.append(1, rng.integers(0, 4, 39))
    whole = Bayes(form, shrinkage).fit(X, y, weights)
    parts = Bayes(form, shrinkage)
    for rows in np.split(np.arange(40), np.unique([1, *rng.integers(1, 40, 6)])):
        parts.partial_fit(X[rows] + 1.7e9, y[rows], sample_weight=weights[rows])
    assert_array_equal(parts.classes_, whole.classes_)
    assert_allclose(parts.covariance_, whole.covariance_, atol=1e-12)
    assert_allclose(parts.predict_proba(X[weights > 0] + 1.7e9), whole.predict_proba(X[weights > 0]), atol=1e-4)


def test_listed_classes_are_kept_and_enforced():
    model = Bayes(priors=[0.5, 0.25, 0.25]).partial_fit(column(0, 1), ["b", "b"], classes=["a", "b", "c"])
    assert_array_equal(model.predict_proba(column(7)), [[0, 1, 0]])
    for labels, cause in (["z"], r"\['z'\] are not among"), ([1], "mix text and numbers"):
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(column(3), labels)
    assert_array_equal(model.partial_fit(column(5, 6), ["a", "a"]).class_count_, [2, 2, 0])
    assert_allclose(model.priors_, [2 / 3, 1 / 3, 0])


@pytest.mark.slow
@forms
def test_samples_give_the_parameters_back(form):
    X, y = blobs(60, 3)
    X = np.column_stack([X @ np.triu(np.ones((4, 4))), np.full(60, 7.0)])
    model = Bayes(form, 0.2, priors=[0.5, 0.3, 0.2]).fit(X, np.array(["p", "q", "r"])[y])
    rows, labels = model.sample(100_000, random_state=0)
    again = Bayes(form).fit(rows, labels)
    for name in ("priors_", "means_", "covariance_"):
        assert_allclose(getattr(again, name), getattr(model, name), atol=0.015 * np.abs(getattr(model, name)).max())
    assert (rows[:, -1] == 7).all()
    assert_array_equal(model.sample(5, 1)[0], model.sample(5, 1)[0])
    assert_allclose(model.bayes_risk(), 1 - model.score(rows, labels), atol=0.004)


def test_samples_keep_a_dependency():
    X, y = blobs(30, features=2)
    rows, _ = Bayes("full").fit(np.column_stack([X, X.sum(axis=1)]), y).sample(50, np.random.default_rng(0))
    assert_allclose(rows[:, 2], rows[:, 0] + rows[:, 1], atol=1e-12)


@forms
def test_from_parameters_takes_what_a_fit_gives(form):
    X, y = blobs(90, 3)
    fitted = Bayes(form).fit(X, y, 1 + y)
    covariance = fitted.covariance_ if "shared" in form else fitted.covariance_[[1, 2, 0]]
    known = Bayes.from_parameters(fitted.means_[[1, 2, 0]], covariance, fitted.priors_[[1, 2, 0]], classes=[1, 2, 0])
    assert known.covariance == form
    assert_allclose(known.predict_proba(X), fitted.predict_proba(X))


@pytest.mark.parametrize("prior", [0.5, 0.1])
@pytest.mark.parametrize("size", [0.1, 1, 20])
def test_the_risk_of_two_classes_in_closed_form(size, prior):
    difference = size * np.array([1, -1, 0.5])
    covariance = np.array([[2, 1, 0], [1, 2, 0.5], [0, 0.5, 1]])
    D = np.sqrt(difference @ np.linalg.solve(covariance, difference))
    log_odds = np.log(prior / (1 - prior))
    expected = prior * stats.norm.cdf(-D / 2 - log_odds / D) + (1 - prior) * stats.norm.cdf(-D / 2 + log_odds / D)
    for given_as in (covariance, [covariance, covariance]):
        known = Bayes.from_parameters([np.zeros(3), difference], given_as, [prior, 1 - prior])
        assert_allclose(known.bayes_risk(), expected, rtol=1e-10)


@pytest.mark.slow
@given(st.integers(0, 2**32), st.integers(2, 4))
def test_the_risk_on_a_line_is_an_integral(seed, n_classes):
    rng = np.random.default_rng(seed)
    x = np.linspace(-25, 25, 50_001)
    means = np.round(rng.normal(size=n_classes))
    deviations = rng.choice([0.5, 1, 2], n_classes)
    priors = rng.dirichlet(np.ones(n_classes))
    densities = priors * stats.norm.pdf(x[:, None], means, deviations)
    risk = Bayes.from_parameters(means, deviations**2, priors).bayes_risk()
    assert_allclose(risk, 1 - integrate.trapezoid(densities.max(axis=1), x), atol=1e-6)


def test_the_risk_of_means_on_a_line_and_off_it():
    assert_allclose(Bayes.from_parameters([[0, 0], [6, 8], [3, 4]], 1).bayes_risk(), 4 / 3 * stats.norm.cdf(-2.5))
    assert Bayes.from_parameters([[1, 1], [1, 1]], 1, [0.3, 0.7]).bayes_risk() == pytest.approx(0.3)
    square = Bayes.from_parameters([[1, 1], [1, -1], [-1, 1], [-1, -1]], 1)
    assert_allclose(square.bayes_risk(), 1 - stats.norm.cdf(1) ** 2, atol=0.002)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Bayes(priors=[0.5, 0.6]).fit(*blobs(9)), "sum to 1"),
        (lambda: Bayes(priors=[1.0]).fit(*blobs(9)), "each of the 2 classes"),
        (lambda: Bayes().fit(column(1e200, 0, 1), [0, 0, 1]), "overflow"),
        (lambda: Bayes().fit(*blobs(9)).set_params(covariance="full").partial_fit(*blobs(9)), "cannot change"),
        (lambda: Bayes().fit(*blobs(9)).sample(-1), "n == -1"),
        (lambda: Bayes.from_parameters([[0, 0], [1, 1]], [[1, 2], [2, 1]]), "positive semidefinite"),
        (lambda: Bayes.from_parameters([[0, 0], [1, 1]], np.eye(3)), "shape"),
        (lambda: Bayes.from_parameters([[0, 0]], 1), "at least two classes"),
        (lambda: Bayes.from_parameters([0, 1], -1), "negative variance"),
        (lambda: Bayes.from_parameters([0, 1], 1, classes=[3, 3]), "different labels"),
        (lambda: Bayes.from_parameters([0, 1], 1).partial_fit(column(0), [0]), "no rows to add to"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("form", ["shared", "full"])
@pytest.mark.parametrize("n_rows", [500, 300_000])
def test_a_thin_direction_between_correlated_features_counts(n_rows, form):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % 2
    start = 1.7e9 + rng.integers(3e7, size=n_rows)
    duration = np.round(rng.normal(30 + 10 * y, 3))
    ends = np.column_stack([start, start + duration])
    durations = np.column_stack([start, duration])
    assert_allclose(*(Bayes(form).fit(X, y).predict_proba(X) for X in (ends, durations)), atol=1e-6)


@pytest.mark.parametrize(("means", "variances"), [([0, 6, 0], [1, 1, 1e24]), ([0, 6, 1.7e9], 1)])
def test_a_wide_or_distant_class_does_not_blur_the_others(means, variances):
    known = Bayes.from_parameters(means, variances)
    x = np.array([2.0, 3, 4])
    assert_allclose(known.predict_proba(x[:, None])[:, 1], special.expit(6 * x - 18), atol=1e-6)
    assert_allclose(known.bayes_risk(), 2 / 3 * stats.norm.cdf(-3), rtol=1e-5)


@pytest.mark.parametrize("n_components", [None, 1])
def test_the_discriminants_are_scikit_learns_but_for_their_signs(n_components):
    X, y = load_wine(return_X_y=True)
    ours = Bayes(n_components=n_components)
    theirs = LinearDiscriminantAnalysis(n_components=n_components)
    found, expected = ours.fit_transform(X, y), theirs.fit_transform(X, y)
    assert_allclose(found * np.sign(found[0] * expected[0]), expected, atol=1e-9)
    assert_allclose(found, (X - ours.xbar_) @ ours.scalings_, atol=1e-9)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)


def test_class_means_on_a_line_have_one_discriminant():
    known = Bayes.from_parameters([[0, 0], [3, 4], [6, 8]], 25.0)
    assert_allclose(known.transform([[0, 0], [7, 1]]), [[-1, 0], [0, 0]], atol=1e-12)


def test_only_a_shared_covariance_has_discriminants():
    assert not hasattr(Bayes("full"), "transform")
    with pytest.raises(ValueError, match="n_components can be at most 2"):
        Bayes(n_components=3).fit(*load_wine(return_X_y=True))


def test_a_search_keeps_to_the_forms_that_have_discriminants():
    X, y = load_wine(return_X_y=True)
    assert SearchCV(Bayes(n_components=2)).fit(X, y).transform(X).shape == (178, 2)
