"""A linear model's coefficients on prepared features, restated in the units of the table's columns."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from riskmin._runtime.rows import as_dense
from riskmin._runtime.types import Array, Rows, Vector
from riskmin.tables._encoders import ColumnEncoder, DateEncoder, NumberEncoder, VectorEncoder
from riskmin.tables._preprocessor import TablePreprocessor
from riskmin.tables._scaling import Scaler
from riskmin.tables._sparse import SparsePreprocessor
from riskmin.tables._text_encoders import CategoryEncoder


class Coefficients(NamedTuple):
    """A linear table model, in the units of its columns.

    Attributes
    ----------
    terms : dict
        For each term, named as in `feature_names_out_`, the change in the output for one unit of it. A date's unit is a
        day, counted from 1970. With several outputs, each has an array.
    intercept : float or array
        The output where every number is 0, and every category is its column's reference.
    references : dict
        For each column of categories, the one that the others are compared with. It has no term.
    outputs : list of str
        For a classifier, what each output is the score of: a class, or for an SVM a pair such as "a over b".
    """

    terms: dict[str, Any]
    intercept: Any
    references: dict[str, str]
    outputs: list[str]


def output_names(model: Any) -> list[str]:
    """What each row of a linear classifier's coefficients is the score of. Of two classes, only the second has one."""
    classes = [str(label) for label in getattr(model, "classes_", ())]
    if len(classes) <= 2:
        return classes[1:]
    if hasattr(model, "kernel_") and not getattr(model, "_is_softmax", False):
        return [f"{first} over {second}" for first, second in itertools.combinations(classes, 2)]
    return classes


def in_own_units(
    preprocessor: TablePreprocessor | SparsePreprocessor, coef: Rows, intercept: Array, outputs: list[str]
) -> Coefficients:
    coef = np.array(as_dense(coef), np.float64, ndmin=2)
    centres, scales = _scaling_of(preprocessor)
    coef /= scales
    intercepts = intercept - coef @ centres
    is_term = np.ones(len(scales), np.bool_)
    references = {}
    start = 0
    for name, encoder in getattr(preprocessor, "encoders", {}).items():
        stop = start + len(encoder.suffixes)
        if isinstance(encoder, CategoryEncoder) and encoder.common:
            references[name] = encoder.common[encoder.reference]
            is_term[start + encoder.reference] = False
            of_reference = coef[:, start + encoder.reference].copy()
            intercepts = intercepts + of_reference
            coef[:, start:stop] -= of_reference[:, None]
        start = stop

    names = np.array(preprocessor.feature_names, object)[is_term]
    if len(coef) == 1:
        return Coefficients(
            dict(zip(names, coef[0, is_term].tolist(), strict=True)), float(intercepts[0]), references, outputs
        )
    return Coefficients(dict(zip(names, coef.T[is_term], strict=True)), intercepts, references, outputs)


def _scaling_of(preprocessor: TablePreprocessor | SparsePreprocessor) -> tuple[Vector, Vector]:
    """The centre and the scale of each feature."""
    if isinstance(preprocessor, SparsePreprocessor):
        of_excess = [column.clipping.scale for column in preprocessor.outliers]
        return np.pad(preprocessor.centres, (0, len(of_excess))), np.append(preprocessor.scales, of_excess)
    pairs = []
    for encoder in preprocessor.encoders.values():
        own = [pair for scaler in _scalers_of(encoder) for pair in _centres_and_scales(scaler)]
        pairs += own + [(0.0, 1.0)] * (len(encoder.suffixes) - len(own))
    centres, scales = np.array(pairs).T
    return centres, scales


def _scalers_of(encoder: ColumnEncoder) -> Iterable[Scaler]:
    """Those of the encoder's leading features. Any others are unscaled."""
    if isinstance(encoder, NumberEncoder | DateEncoder):
        return [encoder.scaler]
    return encoder.scalers if isinstance(encoder, VectorEncoder) else []


def _centres_and_scales(scaler: Scaler) -> list[tuple[float, float]]:
    pairs = [(scaler.centre, scaler.scale)]
    if scaler.clipping:
        pairs.append((0.0, scaler.clipping.scale))
    return pairs
