"""The held-out trial behind `riskmin fit`, and its report."""

import sys
from typing import Any

import numpy as np
import polars as pl
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from riskmin._typing import Array
from riskmin.certificate import Certificate
from riskmin.svm import SVC, SVR

_LEAST_ROWS = 10
_MOST_NUMBERED_CLASSES = 30
_MOST_CATEGORIES = 200


def run_trial(table: pl.DataFrame, target: pl.Series, *, classify: bool | None) -> list[str]:
    """The lines of the report. `classify=None` decides from the target."""
    if len(target) < _LEAST_ROWS:
        raise ValueError(f"it has {len(target)} rows, and holding some out needs at least {_LEAST_ROWS}.")
    y, classify = _targets(target, classify)
    X, prepare, notes = _features(table)
    held = max(table.height // 5, 2)
    counts = np.unique(y, return_counts=True)[1]
    strata = y if classify and counts.min() > 1 and len(counts) <= held else None
    train, test = train_test_split(np.arange(len(y)), test_size=held, stratify=strata, random_state=0)

    machine = (SVC if classify else SVR)(verbose=sys.stderr.isatty())
    model = make_pipeline(
        prepare, machine if classify else TransformedTargetRegressor(machine, transformer=StandardScaler())
    )
    model.fit(X[train], y[train])
    machine = machine if classify else model[-1].regressor_
    baseline = (DummyClassifier() if classify else DummyRegressor()).fit(train[:, None], y[train])
    task = f"classification into {len(counts)} classes" if classify else "regression"
    return [
        f"Task          {task} of {target.name!r}",
        f"Rows          {len(train):,} for training, {len(test):,} held out",
        *(f"{'' if place else 'Features':14}{note}" for place, note in enumerate(notes)),
        f"Model         {type(machine).__name__}, Gaussian kernel, C={machine.C:g}, gamma={machine.kernel_.gamma:.3g}, "
        f"{len(machine.support_):,} support vectors",
        "",
        "Accuracy" if classify else "R^2",
        f"  held-out    {model.score(X[test], y[test]):.4f}",
        f"  training    {model.score(X[train], y[train]):.4f}",
        f"  baseline    {baseline.score(test[:, None], y[test]):.4f}  "
        f"(held-out, always the {'commonest class' if classify else 'mean'})",
        "",
        "Certificate" + ("" if classify else " (for the standardised target)"),
        *_describe(machine.certificate_),
    ]


def _targets(column: pl.Series, classify: bool | None) -> tuple[Array, bool]:
    distinct, numeric = column.n_unique(), column.dtype.is_numeric()
    if distinct == 1:
        raise ValueError(f"the target {column.name!r} is {column[0]!r} in every row, so there is nothing to learn.")
    if classify is None:
        few = distinct <= min(_MOST_NUMBERED_CLASSES, len(column) / 3)
        classify = not numeric or distinct == 2 or (few and bool((column == column.round()).all()))
    if not classify and not numeric:
        raise ValueError(f"regression needs numbers, but the target {column.name!r} is text.")
    if classify and distinct > len(column) / 2:
        raise ValueError(
            f"the target {column.name!r} has {distinct} values in {len(column)} rows: too many for classes."
        )
    return (column.rank("dense") if classify else column).to_numpy(), classify


def _features(table: pl.DataFrame) -> tuple[Array, Any, list[str]]:
    """The usable columns as a matrix, the transformer that prepares it, and what is done to each column."""
    numbers = [column for column in table if column.dtype.is_numeric() and column.count()]
    texts = [column for column in table if column.dtype == pl.String]
    categories = [column for column in texts if column.n_unique() <= min(_MOST_CATEGORIES, table.height / 2)]
    used = {column.name for column in numbers + categories}
    if not used:
        raise ValueError("no column but the target holds numbers or categories.")
    groups = {
        "standardised": [column.name for column in numbers],
        "with missing cells filled by the median": [column.name for column in numbers if column.has_nulls()],
        "one-hot encoded": [column.name for column in categories],
        "left out, as empty or as text with too many values": [name for name in table.columns if name not in used],
    }
    notes = [
        f"{len(names)} {what}: {', '.join(names[:6])}{', ...' * (len(names) > 6)}"
        for what, names in groups.items()
        if names
    ]
    codes = [column.rank("dense").fill_null(0).cast(pl.Float64) for column in categories]
    scale = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler())
    steps = [
        ("numbers", scale, list(range(len(numbers)))),
        (
            "categories",
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            list(range(len(numbers), len(used))),
        ),
    ]
    return pl.DataFrame(numbers + codes).to_numpy(), ColumnTransformer(steps), notes


def _describe(certificate: Certificate) -> list[str]:
    return [
        f"  converged   {'yes' if certificate.converged else 'NO'}",
        f"  objective   {certificate.objective:.8g}",
        f"  lower bound {certificate.lower_bound:.8g}",
        f"  gap         {certificate.gap:.1e}  (relative duality gap)",
        f"  violation   {certificate.violation:.1e}",
    ]
