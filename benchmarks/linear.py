"""The linear and generative models against their peers, with how good each one's answer is."""

import functools
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import discriminant_analysis, linear_model, svm
from sklearn.metrics import log_loss, mean_tweedie_deviance

import riskmin
from benchmarks.contestants import print_header, print_row
from benchmarks.duel import duel
from benchmarks.memory import growth_of_peak
from benchmarks.workloads import all_flights, embeddings, load, tall


def least_squares(_: Path, turns: int) -> None:
    X, y = tall()
    ours, theirs = (
        lambda make=make: make().fit(X, y) for make in (riskmin.LinearRegression, linear_model.LinearRegression)
    )
    duel(
        "LinearRegression, 1,000,000 x 100", "sklearn", ours, theirs, lambda m: np.square(y - m.predict(X)).sum(), turns
    )


def bayes(_: Path, turns: int) -> None:
    X, y = tall()
    labels = (y > 0).astype(int)
    for solver in ("svd", "lsqr"):
        duel(
            "GaussianBayesClassifier, the same",
            f"sklearn LDA, {solver}",
            lambda: riskmin.GaussianBayesClassifier().fit(X, labels),
            lambda solver=solver: discriminant_analysis.LinearDiscriminantAnalysis(solver=solver).fit(X, labels),
            lambda model: log_loss(labels, model.predict_proba(X)),
            turns,
        )


def logistic(data: Path, turns: int) -> None:
    X, y, *_ = load("adult", data)
    duel(
        "LogisticRegression, adult",
        "sklearn, newton-cholesky",
        lambda: riskmin.LogisticRegression().fit(X, y),
        lambda: linear_model.LogisticRegression(solver="newton-cholesky").fit(X, y),
        lambda model: log_loss(y, model.predict_proba(X), normalize=False) + np.square(model.coef_).sum() / 2,
        turns,
    )


def probes(data: Path, turns: int) -> None:
    """Default linear classifiers on many dense features."""
    sets = {"fashion": load("fashion", data)[:2]}
    for n_rows, width, n_classes in ((2400, 384, 30), (5000, 384, 100), (12_000, 128, 60)):
        X, y = embeddings(np.random.default_rng(0), n_classes, width)
        sets[f"embeddings, {n_rows:,} x {width}, {n_classes} classes"] = X[:n_rows], y[:n_rows]
    for peer in (linear_model.LogisticRegression, svm.LinearSVC):
        for name, (X, y) in sets.items():
            models = getattr(riskmin, peer.__name__)(), peer()
            fits = (functools.partial(model.fit, X, y) for model in models)
            with warnings.catch_warnings(action="ignore"):
                duel(f"{peer.__name__}, {name}", "sklearn", *fits, functools.partial(_probe_objective, X, y), turns)


def _probe_objective(X: np.ndarray, y: np.ndarray, model: Any) -> float:
    penalty = np.square(model.coef_).sum() / 2
    if hasattr(model, "predict_proba"):
        return log_loss(y, model.predict_proba(X), normalize=False) + penalty
    margins = np.where(y[:, None] == model.classes_, 1.0, -1.0) * model.decision_function(X)
    return np.square(np.maximum(1 - margins, 0.0)).sum() + penalty


def hinge(data: Path, turns: int) -> None:
    for name in ("adult", "reuters"):
        _hinge(name, *load(name, data)[:2], turns)


def _hinge(name: str, X: Any, y: np.ndarray, turns: int) -> None:
    def peer(tol: float) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return svm.LinearSVC(loss="hinge", tol=tol, max_iter=10**6, random_state=0).fit(X, y)

    def objective(model: Any) -> float:
        signs = np.where(y[:, None] == model.classes_[-len(model.coef_) :], 1.0, -1.0)
        losses = np.maximum(1 - signs * (X @ model.coef_.T + model.intercept_), 0.0)
        return losses.sum() + np.square(model.coef_).sum() / 2

    def its_own(model: Any) -> float:
        return objective(model) + np.square(model.intercept_).sum() / 2

    # The peer has no gap to stop on. It gets the loosest tol that brings it within 1e-4 of its own optimum.
    best = its_own(peer(1e-6))
    tol = next(tol for tol in 0.5 ** np.arange(20) if its_own(peer(tol)) <= best * (1 + 1e-4))
    ours = riskmin.LinearSVC(loss="hinge")
    duel(
        f"LinearSVC, hinge, {name}",
        f"sklearn, tol={tol:.2g}",
        lambda: ours.fit(X, y),
        lambda: peer(tol),
        objective,
        turns,
    )


def absolute(data: Path, turns: int) -> None:
    warnings.filterwarnings("ignore", "Too many fixups")
    peers = {}
    if find_spec("pinball"):
        from pinball import QuantileRegressor

        peers = {f"pinball-qr, {method}": QuantileRegressor(method=method) for method in ("fn", "pfn")}
    slow = {"sklearn": linear_model.QuantileRegressor(alpha=0)}
    for name, (X, y), rivals in (
        ("california", load("california", data)[:2], peers | slow),
        ("flights", all_flights(data), peers),
    ):
        for peer, model in rivals.items():
            duel(
                f"QuantileRegressor, {name}",
                peer,
                lambda X=X, y=y: riskmin.QuantileRegressor().fit(X, y),
                lambda X=X, y=y, model=model: model.fit(X, y),
                lambda model, X=X, y=y: np.abs(y - model.predict(X)).sum(),
                turns,
            )


def online(_: Path, turns: int) -> None:
    if find_spec("padasip"):
        from padasip.filters import FilterRLS

        X, y = tall(100_000, 20)
        duel(
            "predict_then_update, 100,000 x 20",
            "padasip",
            lambda: riskmin.RecursiveLeastSquares().predict_then_update(X, y),
            lambda: FilterRLS(20, mu=1.0, w="zeros").run(y, X)[0],
            lambda forecasts: np.square(y - forecasts)[1000:].sum(),
            turns,
        )


def generalised(data: Path, turns: int) -> None:
    """Generalised linear models with a weak penalty: of adult's hours of work, and of house prices."""
    adult = load("adult", data).X
    hours = pd.read_csv(data / "adult.csv.gz")["hours_per_week"][: len(adult)].to_numpy(float)
    other_columns = np.delete(adult, 5, axis=1)
    for name, (X, y) in {"adult": (other_columns, hours), "california": load("california", data)[:2]}.items():
        for kind, power in ("PoissonRegressor", 1), ("GammaRegressor", 2), ("TweedieRegressor", 1.5):
            settings = {"alpha": 1e-4} | ({"power": power} if kind == "TweedieRegressor" else {})
            _same_name(f"{kind}, {name}", kind, settings, X, y, functools.partial(_deviance, X, y, power), turns)


def _deviance(X: np.ndarray, y: np.ndarray, power: float, model: Any) -> float:
    return mean_tweedie_deviance(y, model.predict(X), power=power) + model.alpha * model.coef_ @ model.coef_


def cross_validated(data: Path, turns: int) -> None:
    """The models that choose their penalty, and the ridge classifier. Their objective is the error on the test rows."""
    for name, kinds in {
        "adult": ["RidgeCV", "LassoCV", "ElasticNetCV", "RidgeClassifier", "LogisticRegressionCV"],
        "california": ["RidgeCV", "LassoCV", "ElasticNetCV"],
        "letter": ["RidgeClassifier", "LogisticRegressionCV"],
    }.items():
        X, y, X_test, y_test, *_ = load(name, data)
        if name == "adult":
            y, y_test = 1.0 * (y == y[0]), 1.0 * (y_test == y[0])
        for kind in kinds:
            _same_name(f"{kind}, {name}", kind, {}, X, y, functools.partial(_error, X_test, y_test), turns)


def _error(X: np.ndarray, y: np.ndarray, model: Any) -> float:
    return 1 - model.score(X, y)


def _same_name(job: str, kind: str, settings: dict[str, Any], X: Any, y: Any, objective: Any, turns: int) -> None:
    fits = (functools.partial(getattr(module, kind)(**settings).fit, X, y) for module in (riskmin, linear_model))
    with warnings.catch_warnings(action="ignore"):
        duel(job, "sklearn", *fits, objective, turns)


JOBS = {
    job.__name__.replace("_", "-"): job
    for job in (least_squares, bayes, logistic, probes, hinge, absolute, online, generalised, cross_validated)
}


def report(jobs: list[str], data: Path, turns: int) -> None:
    print_header(
        "Linear models, in seconds", "job", "peer", "riskmin", "peer's", "peer / riskmin", "objective / peer's - 1"
    )
    for name in jobs:
        JOBS[name](data, turns)
    if "least-squares" in jobs:
        X, y = tall()
        print_header("Least squares on 800 MB, in megabytes", "growth of the peak", "riskmin", "sklearn")
        models = (riskmin.LinearRegression(), linear_model.LinearRegression())
        print_row(
            "1,000,000 x 100", *(f"{growth_of_peak(lambda model=model: model.fit(X, y)):.0f}" for model in models)
        )
