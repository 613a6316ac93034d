"""Everyday kernel SVM fits, whose data, size, machine, kernel and parameters are drawn at random."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.workloads import Workload, embeddings, load

_FILES = ["magic", "spam", "letter", "covertype_sample", "svmguide1", "svmguide3", "california_housing"]
SOURCES = [*_FILES, "adult", "fashion", "reuters", "embeddings"]
_KERNEL_SHARES = {"rbf": 0.65, "linear": 0.18, "poly": 0.12, "sigmoid": 0.05}


def draw_workloads(data: Path, seed: int, count: int) -> Iterator[tuple[str, Workload]]:
    """Yield the name of each source in turn, and a workload on 500 to 12,000 of its rows. It has no test rows."""
    random = np.random.default_rng(seed)
    for index in range(count):
        source = SOURCES[index % len(SOURCES)]
        X, y = embeddings(random) if source == "embeddings" else _read(source, data)
        kernel = str(random.choice(list(_KERNEL_SHARES), p=list(_KERNEL_SHARES.values())))
        rows = random.permutation(len(y))[: round(_log_uniform(random, 500, 12_000))]
        X, y = X[rows], y[rows]
        yield source, Workload(X, y, None, None, *_draw_estimator(random, kernel, X, y))


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


@functools.cache
def _read(source: str, data: Path) -> tuple[Any, np.ndarray]:
    """A source's rows. Only a regression has a target of floats."""
    if source not in _FILES:
        return load(source, data)[:2]
    with np.load(data / f"{source}.npz") as file:
        X, y = file["X"].astype(float), file["y"]
    X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    if source != "california_housing":
        return X, y.astype(str)
    y = y.astype(float)
    return X, (y - y.mean()) / y.std()


def _draw_estimator(random: np.random.Generator, kernel: str, X: Any, y: np.ndarray) -> tuple[str, dict[str, Any]]:
    shares = {"SVR": 0.8, "NuSVR": 0.2} if y.dtype.kind == "f" else {"SVC": 0.8, "NuSVC": 0.1, "OneClassSVM": 0.1}
    estimator = str(random.choice(list(shares), p=list(shares.values())))
    if estimator == "OneClassSVM":
        params = {"nu": _log_uniform(random, 0.01, 0.5)}
    elif estimator == "NuSVC":
        sizes = np.unique(y, return_counts=True)[1]
        params = {"nu": _log_uniform(random, 0.3, 0.9) * float(sizes.min() / (sizes.min() + sizes.max()))}
    else:
        low, high = (0.1, 1000) if kernel == "rbf" else (0.03, 10)
        params = {"kernel": kernel, "C": _log_uniform(random, low, high)}

    if params.get("kernel", "rbf") == "rbf" and random.random() < 0.6:
        variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
        params["gamma"] = _log_uniform(random, 0.1, 10) / float(X.shape[1] * variance)
    if estimator == "SVC" and random.random() < 0.15:
        params["probability"] = True
    return estimator, params
