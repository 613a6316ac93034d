"""Rows in awkward blocks, and the objectives of fitted models written out plainly."""

import contextlib
import logging

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from scipy.special import log_softmax
from sklearn.base import clone, is_classifier
from sklearn.metrics.pairwise import rbf_kernel

import riskmin as rm
from riskmin.distributed import fit


@contextlib.contextmanager
def cluster(n_workers=2, **options):
    """By default of two processes, with every port on loopback."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=n_workers, threads_per_worker=1, silence_logs=logging.CRITICAL, **loopback | options
        ) as local,
        Client(local) as client,
    ):
        yield client


class Rounds(logging.Handler):
    """Inside `with`, it notes each round of a fit, and then calls `after` with the round's number."""

    def __init__(self, after=lambda number: None):
        super().__init__()
        self.returned, self.solves, self._after = [], [], after

    def __enter__(self):
        logging.getLogger("riskmin.distributed").setLevel(logging.INFO)
        logging.getLogger("riskmin.distributed").addHandler(self)
        return self

    def __exit__(self, *exception):
        logging.getLogger("riskmin.distributed").removeHandler(self)
        logging.getLogger("riskmin.distributed").setLevel(logging.NOTSET)

    def emit(self, record):
        if "solves" in record.args:
            self.solves.append(record.args["solves"])
        else:
            self.returned.append(record.args["returned"])
            self._after(len(self.returned))


def problem(model, count=6000, classes=2, seed=0, width=5):
    """X, y and weights. The rows are sorted by y, some have no weight, and some come twice."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, width))
    value = X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * random.normal(size=count)
    X, value = (np.concatenate([each[: -count // 10], each[: -(-count // 10)]]) for each in (X, value))
    order = np.argsort(value)
    y = np.array(list("abcdefgh"))[np.arange(count) * classes // count] if is_classifier(model) else value[order] + 10
    return X[order] + np.arange(width), y, random.choice([0, 0.5, 1, 3], count)


def uneven(*arrays):
    """In blocks of very different lengths, with empty ones first, last and between."""
    count = len(arrays[0])
    lengths = (0, 1, count // 20, 0, count // 2, count // 7)
    lengths = (*lengths, count - sum(lengths), 0)
    return [da.from_array(each, (lengths, *each.shape[1:])) for each in arrays]


def objective(model, X, y, weights):
    """From the fitted attributes alone."""
    if isinstance(model, rm.SVC | rm.SVR):
        (beta,), vectors = model.dual_coef_, model.support_vectors_
        gamma = model.kernel_.gamma
        scores = rbf_kernel(X, vectors, gamma=gamma) @ beta + model.intercept_
        penalty = beta @ rbf_kernel(vectors, gamma=gamma) @ beta / 2
    else:
        scores, penalty = (X @ model.coef_.T + model.intercept_).squeeze(), np.square(model.coef_).sum() / 2
    if isinstance(model, rm.LinearRegression | rm.Ridge):
        return weights @ np.square(y - scores) + 2 * getattr(model, "alpha", 0) * penalty
    if isinstance(model, rm.QuantileRegressor):
        losses = np.maximum(model.quantile * (y - scores), (model.quantile - 1) * (y - scores))
        return np.average(losses, weights=weights) + model.alpha * np.abs(model.coef_).sum()
    if isinstance(model, rm.LogisticRegression):
        scores = scores if scores.ndim == 2 else np.column_stack([0 * scores, scores])
        losses = -log_softmax(scores, axis=1)[np.arange(len(y)), model.classes_.searchsorted(y)]
    elif is_classifier(model):
        losses = np.maximum(1 - np.where(y == model.classes_[1], scores, -scores), 0)
    else:
        losses = np.maximum(np.abs(y - scores) - model.epsilon, 0)
    power = 2 if "squared" in getattr(model, "loss", "") else 1
    return weights @ losses**power + penalty / model.C


def tolerance(model):
    """As the docs give it, where the estimator leaves it open."""
    has_kinks = isinstance(model, rm.ERMClassifier | rm.ERMRegressor) and model.loss in ("hinge", "absolute")
    return getattr(model, "tol", None) or (1e-4 if has_kinks else 1e-8)


def assert_same_optimum(found, alone):
    """Each is within its tolerance of the optimum, so neither's bound may be above the other's objective."""
    ours, theirs = found.certificate_, alone.certificate_
    assert ours.converged
    assert ours.kind == theirs.kind
    slack = 1e-9 * abs(theirs.objective) + 1e-18
    if ours.lower_bound is None or theirs.lower_bound is None:
        assert abs(ours.objective - theirs.objective) <= slack
    else:
        assert ours.lower_bound <= theirs.objective + slack
        assert theirs.lower_bound <= ours.objective + slack
        assert ours.objective <= theirs.objective * (1 + tolerance(found)) + slack


def both(model, X, y, weights=None, **options):
    """Fitted to blocks, and on one machine."""
    blocks = uneven(X, y) if weights is None else uneven(X, y, weights)
    return fit(clone(model), *blocks, **options), clone(model).fit(X, y, sample_weight=weights)
