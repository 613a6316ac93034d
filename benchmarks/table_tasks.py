"""Sixteen public tables, and the three models that are compared on them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

import riskmin

#: For each table: its file, whether its target is classes, a number or a price, and the target if it is not last.
TABLES = {
    "meats": ("tables/meats.csv.gz", "number", None),
    "sacramento": ("tables/sacramento.csv.gz", "price", None),
    "concrete": ("tables/concrete.csv.gz", "number", None),
    "ames": ("tables/ames.csv.gz", "price", None),
    "california": ("california_housing.npz", "price", None),
    "diamonds": ("diamonds.csv.gz", "price", "price"),
    "attrition": ("tables/attrition.csv.gz", "classes", None),
    "cells": ("tables/cells.csv.gz", "classes", None),
    "hpc": ("tables/hpc_data.csv.gz", "classes", None),
    "credit": ("tables/credit_data.csv.gz", "classes", None),
    "spam": ("spam.npz", "classes", None),
    "churn": ("tables/mlc_churn.csv.gz", "classes", None),
    "magic": ("magic.npz", "classes", None),
    "letter": ("letter.npz", "classes", None),
    "adult": ("adult.csv.gz", "classes", "income"),
    "covertype": ("covertype_sample.npz", "classes", None),
}
_ALL_TABLES = TABLES | {"flights": ("flights.npz", "classes", None)}


class TableTask(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray
    has_classes: bool

    def outputs(self, model: Any, X: pd.DataFrame) -> np.ndarray:
        return model.predict_proba(X) if self.has_classes else model.predict(X)

    def loss(self, model: Any) -> float:
        """The held-out log loss, or root mean squared error."""
        measure = log_loss if self.has_classes else root_mean_squared_error
        return measure(self.y_test, self.outputs(model, self.X_test))

    @property
    def text_columns(self) -> list[str]:
        return [name for name, dtype in self.X.dtypes.items() if dtype.kind not in "fiub"]


def load(name: str, data: Path, max_rows: int | None, seed: int) -> TableTask:
    """A quarter of the rows, and at most 4,000, are held out. A price is replaced by its logarithm."""
    file, kind, target = _ALL_TABLES[name]
    if file.endswith(".npz"):
        with np.load(data / file) as arrays:
            X, y = pd.DataFrame(arrays["X"].astype(float)).add_prefix("x"), arrays["y"]
    else:
        X = pd.read_csv(data / file, keep_default_na=False, na_values=[""]).drop(columns="split", errors="ignore")
        y = X.pop(target or X.columns[-1]).to_numpy()
    has_classes = kind == "classes"
    y = np.unique(y, return_inverse=True)[1] if has_classes else y.astype(float)
    n_test = min(len(y) // 4, 4000)
    n_train = min(len(y) - n_test, max_rows or len(y))
    X, X_test, y, y_test = train_test_split(
        X,
        np.log(y) if kind == "price" else y,
        train_size=n_train,
        test_size=n_test,
        stratify=y if has_classes else None,
        random_state=seed,
    )
    return TableTask(X, y, X_test, y_test, has_classes)


def for_riskmin(task: TableTask) -> tuple[Any, TableTask]:
    return riskmin.TableClassifier() if task.has_classes else riskmin.TableRegressor(), task


def for_catboost(task: TableTask) -> tuple[Any, TableTask]:
    """CatBoost with its defaults. It takes no missing category."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = task.text_columns
    X, X_test = (X.fillna(dict.fromkeys(text, "")).astype(dict.fromkeys(text, object)) for X in (task.X, task.X_test))
    make = CatBoostClassifier if task.has_classes else CatBoostRegressor
    return make(cat_features=text, verbose=0, allow_writing_files=False), task._replace(X=X, X_test=X_test)


def for_lightgbm(task: TableTask) -> tuple[Any, TableTask]:
    both = pd.concat([task.X, task.X_test]).astype(dict.fromkeys(task.text_columns, "category"))
    both = both.set_axis(range(both.shape[1]), axis=1).add_prefix("x")
    return _BaggedLightgbm(task.has_classes), task._replace(X=both[: len(task.y)], X_test=both[len(task.y) :])


class _BaggedLightgbm:
    """The mean of five models, each stopped early on its own fifth of the rows."""

    def __init__(self, has_classes: bool) -> None:
        self._has_classes = has_classes

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        import lightgbm

        make = lightgbm.LGBMClassifier if self._has_classes else lightgbm.LGBMRegressor
        self._models = [
            make(n_estimators=3000, learning_rate=0.05, colsample_bytree=0.7, verbose=-1).fit(
                X.iloc[train],
                y[train],
                eval_X=X.iloc[test],
                eval_y=y[test],
                callbacks=[lightgbm.early_stopping(50, verbose=False)],
            )
            for train, test in (StratifiedKFold if self._has_classes else KFold)(5).split(X, y)
        ]
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return np.mean([model.predict(X) for model in self._models], axis=0)

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        return np.mean([model.predict_proba(X) for model in self._models], axis=0)


#: Each gives an unfitted model, and the task in the form that it takes.
CONTESTANTS: dict[str, Callable[[TableTask], tuple[Any, TableTask]]] = {
    "riskmin": for_riskmin,
    "CatBoost": for_catboost,
    "LightGBM": for_lightgbm,
}
