"""A table model's target, whose cells are read by the same rules as its columns'."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from riskmin._base.estimator import is_instance_of
from riskmin._runtime.types import Array, Vector
from riskmin.linear_model import ElasticNet, ElasticNetCV, TweedieRegressor
from riskmin.tables import _numerals
from riskmin.tables._convert import raw_column
from riskmin.tables._formats import ColumnFormat
from riskmin.tables._parser import TableParser
from riskmin.tables._provenance import Provenance
from riskmin.tables._spelling import KnownValues, canonical_spellings

# The parameters by which other libraries' estimators choose a loss, and the losses that need a positive target.
_LOSS_PARAMETERS = ("loss", "loss_function", "criterion", "objective", "family", "link")
_POSITIVE_LOSSES = re.compile(r"poisson|gamma|tweedie|squaredlog|^log$", re.IGNORECASE)


def _is_text(y: Array) -> bool:
    return y.dtype.kind == "U" or (y.dtype.kind == "O" and all(isinstance(label, str) for label in y))


def _relabel(y: Array, labels: dict[str, str]) -> Array:
    if all(old == new for old, new in labels.items()):
        return y
    return np.array([labels[label] for label in y.tolist()], object if y.dtype == object else str)


def merge_label_spellings(y: Array, weights: Vector) -> Array:
    """Give each label the commonest spelling of its class."""
    if not _is_text(y):
        return y
    totals: dict[str, float] = defaultdict(float)
    for label, weight in zip(y.tolist(), weights.tolist(), strict=True):
        totals[label] += weight
    return _relabel(y, canonical_spellings(totals))


def match_label_spellings(y: Array, classes: Array) -> Array:
    """Spell each label as a model's classes do, if it is one of them."""
    if not (_is_text(y) and _is_text(classes)):
        return y
    known = KnownValues(classes.tolist())
    spellings = {}
    for label in set(y.tolist()):
        position = known.find(label)
        spellings[label] = label if position is None else str(classes[position])
    return _relabel(y, spellings)


def parse_numeric_target(y: Array, provenance: Provenance | None = None) -> Array:
    """Read text such as $1,200 or 45% as numbers. Anything else is returned as it is, for the usual checks to judge.

    A model's `provenance` has the unit of the target in its training file.
    """
    if y.dtype.kind not in "OU":
        return y
    column = raw_column(y, "y")
    if not column.is_text:
        return y
    unit = provenance.target_unit if provenance else ""
    expected = ColumnFormat("number", unit or _numerals.unit_of(column))
    parsed = TableParser().parse([(column, expected)])["y"].parsed
    if parsed.unreadable.any():
        return y
    return parsed.values * provenance.target_factor if provenance else parsed.values


def needs_raw_target(estimator: Any) -> bool:
    """Whether the estimator, or one inside it, needs the target as it is.

    A model of counts needs one that is not negative. A lasso's default would fit a constant to a standardised one.
    """
    parameters = estimator.get_params(deep=True) if hasattr(estimator, "get_params") else {}
    for model in [estimator, *parameters.values()]:
        is_in_units = isinstance(model, ElasticNet | ElasticNetCV | TweedieRegressor)
        if is_in_units or is_instance_of(model, "sklearn.compose", "TransformedTargetRegressor"):
            return True
        is_estimator = hasattr(model, "__sklearn_tags__") and not isinstance(model, type)
        if is_estimator and hasattr(model, "predict") and get_tags(model).target_tags.positive_only:
            return True
    losses = [value for key, value in parameters.items() if key.rpartition("__")[2] in _LOSS_PARAMETERS]
    return any(isinstance(loss, str) and _POSITIVE_LOSSES.search(loss) for loss in losses)
