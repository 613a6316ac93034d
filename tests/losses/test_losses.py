"""One suite of properties, over every loss."""

import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from riskmin import losses

# Each with its value at y = 1 for the scores -2, 0.5 and 3, from its formula.
KNOWN = {
    losses.Squared(): [9, 0.25, 4],
    losses.Absolute(): [3, 0.5, 2],
    losses.Pinball(0.2): [0.6, 0.1, 1.6],
    losses.Huber(0.8): [2.08, 0.125, 1.28],
    losses.EpsilonInsensitive(0.7): [2.3, 0, 1.3],
    losses.SquaredEpsilonInsensitive(0.7): [5.29, 0, 1.69],
    losses.Hinge(): [3, 0.5, 0],
    losses.SquaredHinge(): [9, 0.25, 0],
    losses.Logistic(): np.log(1 + np.exp([2, -0.5, -3])),
    losses.ZeroOne(): [1, 0, 0],
    losses.OneClassHinge(): [3, 0.5, 0],
}
every_loss = pytest.mark.parametrize("loss", KNOWN, ids=repr)
convex_losses = pytest.mark.parametrize("loss", [loss for loss in KNOWN if hasattr(loss, "conjugate")], ids=repr)
piecewise_losses = pytest.mark.parametrize("loss", [loss for loss in KNOWN if hasattr(loss, "_dual_terms")], ids=repr)
seeds = given(seed=st.integers(0, 2**32))


def draw(loss, seed, n_rows=20):
    """Targets, scores of which many are on kinks, and weights."""
    random = np.random.default_rng(seed)
    y, score = np.round(random.normal(0, 2, (2, n_rows)), random.choice([0, 1, 9]))
    if isinstance(loss, losses.MarginLoss):
        y = np.append([-1.0, 1.0], random.choice([-1.0, 1.0], n_rows - 2))
    return y, score, random.integers(1, 5, n_rows).astype(float)


def risk(loss, y, weights, constant):
    return weights @ loss.value(y, np.full(len(y), constant))


def test_every_public_loss_is_in_the_suite():
    deviances = {"Poisson", "Gamma", "Tweedie"}  # They take only positive scores, and are tested with their models.
    assert {type(loss).__name__ for loss in KNOWN} >= set(losses.__all__) - {"Loss"} - deviances


@every_loss
def test_known_values(loss):
    assert_allclose(loss.value([1, 1, 1], score=[-2, 0.5, 3]), KNOWN[loss], atol=1e-15)


@every_loss
def test_a_loss_is_a_value(loss):
    assert pickle.loads(pickle.dumps(loss)) == loss
    with pytest.raises(dataclasses.FrozenInstanceError):
        loss.epsilon = 1


@every_loss
def test_extreme_scores_are_finite(loss):
    values = loss.value(np.array([1.0, 1.0, -1.0, -1.0]), np.array([1e150, -1e150, 1e150, -1e150]))
    assert (np.isfinite(values) & (values >= 0)).all()


@pytest.mark.slow
@every_loss
@seeds
def test_no_constant_beats_the_best(loss, seed):
    y, _, weights = draw(loss, seed)
    best = loss.best_constant(np.append(y, -1), np.append(weights, 0))
    candidates = np.concatenate([np.linspace(-8, 8, 321), y, best + np.array([-1e-6, 1e-6])])
    assert risk(loss, y, weights, best) <= (loss.value(y, candidates[:, None]) @ weights).min() + 1e-11
    repeated = loss.best_constant(y.repeat(weights.astype(int)))
    assert_allclose(risk(loss, y, weights, best), risk(loss, y, weights, repeated))


@convex_losses
@seeds
def test_the_derivative_is_a_tangent_from_below(loss, seed):
    y, score, _ = draw(loss, seed)
    steps = np.array([-3, -0.5, -1e-4, 1e-4, 0.5, 3])[:, None]
    assert (loss.value(y, score + steps) >= loss.value(y, score) + steps * loss.derivative(y, score) - 1e-12).all()


@pytest.mark.slow
@convex_losses
@seeds
def test_the_fenchel_young_inequality_is_tight_at_the_derivative(loss, seed):
    y, score, _ = draw(loss, seed)
    slope = loss.derivative(y, score)
    other = np.random.default_rng(seed).uniform(-1.5, 1.5, len(y))
    assert_allclose(loss.value(y, score) + loss.conjugate(y, slope), slope * score, atol=1e-12)
    assert (loss.value(y, score) + loss.conjugate(y, other) >= other * score - 1e-12).all()


@pytest.mark.slow
@piecewise_losses
@seeds
def test_the_dual_terms_give_the_loss_back(loss, seed):
    y, score, cost = draw(loss, seed)
    terms = loss._dual_terms(y, cost)
    residual = y - score
    best = terms.maximiser(residual, cost)
    other = np.clip(np.sin(seed + y + cost), terms.lower, terms.upper)
    assert_allclose(terms.value(residual, cost), cost * loss.value(y, score), atol=1e-12)
    assert_allclose([terms.fenchel_gap(best, residual, cost), terms.kkt_violation(best, residual, cost)], 0, atol=1e-12)
    gap = cost * (loss.value(y, score) + loss.conjugate(y, -other / cost)) + other * score
    finite = np.isfinite(gap)  # dividing by the cost can round a bound outwards
    assert_allclose(terms.fenchel_gap(other, residual, cost)[finite], gap[finite], atol=1e-12)


def test_a_name_gives_the_loss_with_its_defaults():
    assert losses.as_loss("squared_hinge") == losses.SquaredHinge()
    assert losses.as_loss("zero_one") == losses.ZeroOne()
    assert losses.as_loss("pinball") == losses.Pinball(0.5)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: losses.EpsilonInsensitive(-1), "epsilon must be"),
        (lambda: losses.Pinball(1), "quantile must be"),
        (lambda: losses.Hinge().best_constant([0, 0, 1]), "-1 or \\+1, not 0"),
        (lambda: losses.Logistic().value([0, 1], [2, 3]), "pass 2 \\* y - 1"),
        (lambda: losses.Huber(0), "delta must be"),
        (lambda: losses.as_loss("mse"), "one of .*'squared'"),
        (lambda: losses.as_loss(losses.Hinge), r"Did you mean Hinge\(\)"),
        (lambda: losses.Absolute().best_constant([1, 2], [1, -1]), "not negative"),
        (lambda: losses.Absolute().best_constant([1, 2], [1]), "one length"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
