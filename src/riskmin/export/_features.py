"""The features that a table's preprocessor, or a step of a pipeline, makes of a row."""

from typing import Any

import numpy as np
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, RobustScaler, StandardScaler

from riskmin._runtime.types import Array
from riskmin.bayes import GaussianBayesClassifier
from riskmin.erm import LandmarkFeatures
from riskmin.export._errors import CannotExport
from riskmin.export._graph import Node, apply, clip, indicator, join, reduce, where
from riskmin.export._inputs import UNSEEN, are_texts
from riskmin.export._kernels import kernel_values
from riskmin.export._predictors import standardised
from riskmin.tables import TableEncoder
from riskmin.tables._dates import SECONDS_PER_DAY
from riskmin.tables._encoders import CYCLES, DateEncoder, NumberEncoder, VectorEncoder
from riskmin.tables._preprocessor import TablePreprocessor
from riskmin.tables._scaling import MAX_FEATURE, Clipping, Scaler
from riskmin.tables._sparse import SparsePreprocessor
from riskmin.tables._text_encoders import CategoryEncoder

_NO_CLIPPING = Clipping(-np.inf, np.inf, 1.0)


def transformed(step: Any, x: Node) -> Node:
    kind = type(step)
    if kind is StandardScaler:
        return (x - (step.mean_ if step.with_mean else 0.0)) / (step.scale_ if step.with_std else 1.0)
    if kind is RobustScaler:
        return (x - (step.center_ if step.with_centering else 0.0)) / (step.scale_ if step.with_scaling else 1.0)
    if kind is MinMaxScaler:
        x = x * step.scale_ + step.min_
        return clip(x, *step.feature_range) if step.clip else x
    if kind is MaxAbsScaler:
        return clip(x / step.scale_, -1.0, 1.0) if step.clip else x / step.scale_
    if kind is Normalizer:
        sizes = x * x if step.norm == "l2" else apply("abs", x)
        norm = reduce("max" if step.norm == "max" else "sum", sizes)
        norm = apply("sqrt", norm) if step.norm == "l2" else norm
        return x / where(norm < 10 * np.finfo(np.float64).eps, 1.0, norm)
    if kind is LandmarkFeatures:
        values = kernel_values(step.kernel_, x, step.landmarks_)
        return values if step._basis is None else values @ step._basis
    if kind is GaussianBayesClassifier:
        mixture = step._mixture
        return (standardised(mixture, x) - mixture.priors @ mixture.means) @ step._discriminants()[0].T
    if kind is TableEncoder:
        return table_features(step._preprocessor, x)
    raise CannotExport(
        f"The step {kind.__name__}", "a pipeline's steps may be riskmin's own, scikit-learn's scalers, and Normalizer"
    )


def tree_features(categories: list[Array | None], x: Node) -> Node:
    """A tree's row, with a code in place of each category. One of text has come as its code already."""
    columns = []
    for position, known in enumerate(categories):
        cell = x[position]
        if known is not None and are_texts(known):
            cell = _checked_codes(cell, np.array([len(known)]))
        elif known is not None and len(known):
            matches = where(apply("equal", cell, known.astype(np.float64)), np.arange(1.0, len(known) + 1), 0.0)
            cell = where(apply("is_nan", cell), cell, reduce("sum", matches) - 1.0)
        elif known is not None:
            cell = _checked_codes(cell, np.zeros(1))
        columns.append(cell)
    return join(columns)


def _checked_codes(codes: Node, counts: Array) -> Node:
    """Any number that is no code stands for an unseen category. NaN stays NaN."""
    codes = apply("floor", codes)
    return where(codes < 0.0, UNSEEN, where(codes > counts - 1.0, UNSEEN, codes))


def table_features(preprocessor: TablePreprocessor | SparsePreprocessor, x: Node) -> Node:
    if isinstance(preprocessor, TablePreprocessor):
        return _TableFeatures(preprocessor).of(x)
    clippings = [_NO_CLIPPING] * len(preprocessor.used)
    for position, clipping in preprocessor.outliers:
        clippings[position] = clipping
    values, excess = _scaled(x[preprocessor.used], preprocessor.centres, preprocessor.scales, clippings)
    return join([values, excess[preprocessor._clipped_positions]]) if preprocessor.outliers else values


def _scaled(x: Node, centres: Array, scales: Array, clippings: list[Clipping]) -> tuple[Node, Node]:
    """The clipped values, standardised, and their scaled excess."""
    lows, highs, excess_scales = np.array(clippings).T
    clipped = clip(x, lows, highs) if np.isfinite(lows).any() else x
    values, excess = (clipped - centres) / scales, (x - clipped) / excess_scales
    return clip(values, -MAX_FEATURE, MAX_FEATURE), clip(excess, -MAX_FEATURE, MAX_FEATURE)


class _TableFeatures:
    """Each kind of feature is computed for all columns at once, and they are then put in the preprocessor's order."""

    def __init__(self, preprocessor: TablePreprocessor) -> None:
        #: For each quantity, its position in the row, its scaler, and what its cell is divided by.
        self._quantities: list[tuple[int, Scaler, float]] = []
        self._categories: list[tuple[int, CategoryEncoder]] = []
        self._vectors: list[slice] = []
        #: For each feature, its kind and its position among those of that kind.
        self._features: list[tuple[str, int]] = []
        self._n_one_hot = 0
        start = 0
        for encoder in preprocessor.columns.values():
            self._add_column(encoder, start)
            start += len(encoder.scalers) if isinstance(encoder, VectorEncoder) else 1

    def _add_column(self, encoder: Any, start: int) -> None:
        if isinstance(encoder, NumberEncoder):
            self._add_quantity(start, encoder.scaler, 1.0)
        elif isinstance(encoder, DateEncoder):
            position = len(self._quantities)
            self._add_quantity(start, encoder.scaler, SECONDS_PER_DAY)
            self._features += [(f"{cycle} {axis}", position) for cycle in encoder.cycles for axis in ("cos", "sin")]
        elif isinstance(encoder, VectorEncoder):
            for position, scaler in enumerate(encoder.scalers, start):
                self._add_quantity(position, scaler, 1.0)
            if encoder.has_indicator:
                self._features.append(("incomplete", len(self._vectors)))
                self._vectors.append(slice(start, start + len(encoder.scalers)))
        elif isinstance(encoder, CategoryEncoder):
            self._categories.append((start, encoder))
            self._features += [("one-hot", self._n_one_hot + index) for index in range(len(encoder.suffixes))]
            self._n_one_hot += len(encoder.suffixes)

    def _add_quantity(self, start: int, scaler: Scaler, divisor: float) -> None:
        kinds = ["value", *["excess"] * bool(scaler.clipping), *["missing"] * scaler.has_indicator]
        self._features += [(kind, len(self._quantities)) for kind in kinds]
        self._quantities.append((start, scaler, divisor))

    def of(self, x: Node) -> Node:
        by_kind = self._quantity_features(x) if self._quantities else {}
        if self._n_one_hot:
            by_kind["one-hot"] = self._one_hot(x)
        if self._vectors:
            is_missing = indicator(apply("is_nan", x))
            by_kind["incomplete"] = join([reduce("max", is_missing[entries]) for entries in self._vectors])
        kinds = list(dict.fromkeys(kind for kind, _ in self._features))
        starts = dict(zip(kinds, np.cumsum([0, *(by_kind[kind].width for kind in kinds)]), strict=False))
        return join([by_kind[kind] for kind in kinds])[[starts[kind] + position for kind, position in self._features]]

    def _quantity_features(self, x: Node) -> dict[str, Node]:
        starts, scalers, divisors = zip(*self._quantities, strict=True)
        cells = x[list(starts)] / np.array(divisors)
        is_missing = apply("is_nan", cells)
        centres, scales, fills = np.array([(scaler.centre, scaler.scale, scaler.fill) for scaler in scalers]).T
        clippings = [scaler.clipping or _NO_CLIPPING for scaler in scalers]
        values, excess = _scaled(where(is_missing, fills, cells), centres, scales, clippings)
        features = {"value": values, "excess": excess, "missing": indicator(is_missing)}
        for cycle, length in CYCLES.items():
            turns = cells / length - apply("floor", cells / length)
            for axis, lead in ("cos", 0.25), ("sin", 0.0):
                features[f"{cycle} {axis}"] = where(is_missing, 0.0, apply("sin", (turns + lead) * (2 * np.pi)))
        return features

    def _one_hot(self, x: Node) -> Node:
        starts, encoders = zip(*self._categories, strict=True)
        widths = np.array([len(encoder.suffixes) for encoder in encoders])
        n_common, n_rare = np.array([(len(encoder.common), len(encoder.rare)) for encoder in encoders]).T
        if_missing = np.where([encoder.has_indicator for encoder in encoders], widths - 1, UNSEEN)
        codes = _checked_codes(x[list(starts)], n_common + n_rare)
        indices = where(apply("is_nan", codes), if_missing, where(codes > n_common, n_common, codes))
        repeated = indices[np.arange(len(widths)).repeat(widths)]
        return indicator(apply("equal", repeated, np.concatenate([np.arange(width) for width in widths])))
