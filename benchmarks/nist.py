"""Correct digits on NIST's reference problems for linear least squares."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn import linear_model

import riskmin
from benchmarks.contestants import print_header, print_row

NAMES = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]


class Reference(NamedTuple):
    """The certified `values` and their standard `errors` start with the intercept, if there is one."""

    X: np.ndarray
    y: np.ndarray
    has_intercept: bool
    values: np.ndarray
    errors: np.ndarray


def read(path: Path) -> Reference:
    lines = path.read_text().splitlines()
    certified = [line.split() for line in lines[:60] if re.match(r"\s*B\d+\s+-?\d", line)]
    table, has_intercept = np.loadtxt(lines[60:]), certified[0][0] == "B0"
    X = table[:, 1:] if table.shape[1] > 2 else table[:, 1:] ** np.arange(1, len(certified) + 1 - has_intercept)
    values, errors = np.array([row[1:3] for row in certified], dtype=float).T
    return Reference(X, table[:, 0], has_intercept, values, errors)


def digits(found: np.ndarray, certified: np.ndarray) -> float:
    """The least number of correct digits. The certified values have 15."""
    return float(-np.log10(np.clip(np.abs(found / certified - 1).max(), 1e-15, 1.0)) + 0.0)


def parameters(reference: Reference, slopes: np.ndarray, intercept: float) -> np.ndarray:
    return np.append([intercept] * reference.has_intercept, slopes)


def report(data: Path) -> None:
    references = [read(data / "nist" / f"{name}.dat") for name in NAMES]
    print_header("Correct digits in the worst coefficient", "", *NAMES)
    for name, make in (("riskmin", riskmin.LinearRegression), ("sklearn", linear_model.LinearRegression)):
        models = [make(fit_intercept=each.has_intercept).fit(each.X, each.y) for each in references]
        found = (
            digits(parameters(r, m.coef_, m.intercept_), r.values) for r, m in zip(references, models, strict=True)
        )
        print_row(name, *(f"{value:.1f}" for value in found))
