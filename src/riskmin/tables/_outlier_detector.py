"""TableOutlierDetector."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from riskmin._base.estimator import N_JOBS, with_sections
from riskmin._base.private_sklearn import Interval
from riskmin._base.validation import all_or_nothing, check_weights
from riskmin._fit.statistics import lower_median, weighted_sample
from riskmin._fit.unique_rows import UniqueRows
from riskmin._runtime.types import Array, Matrix, Rows, Vector
from riskmin._runtime.workers import Workers
from riskmin._solvers.neighbours import NeighbourSample
from riskmin.selection._stages import workers_for
from riskmin.tables._counters import TargetSample
from riskmin.tables._input import COLUMN_PARAMETERS, TableInput
from riskmin.tables._outlier_embedding import OutlierEmbedding
from riskmin.tables._preprocessor import FeatureRequirements, TablePreprocessor
from riskmin.tables._provenance import Provenance
from riskmin.tables._sparse import SparsePreprocessor
from riskmin.tables._table import Table

_MAX_POINTS = 1000
_MIN_ROWS = 3


@with_sections({"{parameters}": COLUMN_PARAMETERS})
class TableOutlierDetector(OutlierMixin, TableInput):
    """An outlier detector for a raw table, which it reads as `TableClassifier` does.

    A row's oddness is its mean squared distance to the nearest tenth of the training rows, as a multiple of the median
    row's. Numbers are scaled robustly and decorrelated, and a category counts by how rare it is. A training row is
    scored as if it had been left out, so one scale serves old and new rows. `riskmin.explain` divides it by column.

    Parameters
    ----------
    contamination : float, default=0.01
        The share of the training rows that `predict` marks as outliers. It does not change the scores.
    {parameters}
    n_jobs : int, default=None
        The number of threads. None uses all cores. It does not change the model.

    Attributes
    ----------
    offset_ : float
        The `score_samples` below which a row is an outlier.
    training_scores_ : array of shape (n_samples,)
        The `score_samples` of the training rows.
    columns_ : list of Column
        Each column's name, kind, treatment and number of features. `describe` gives them as text.

    See Also
    --------
    riskmin.OneClassSVM : Outlier detection with a kernel, for an array of numbers.

    Examples
    --------
    >>> people = {"height": [150, 160, 165, 170, 175, 180, 190, 155], "weight": [50, 58, 62, 68, 72, 80, 88, 87]}
    >>> TableOutlierDetector(contamination=1 / 8).fit_predict(people).tolist()
    [1, 1, 1, 1, 1, 1, 1, -1]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TableInput._parameter_constraints,
        "contamination": [Interval(Real, 0, 0.5, closed="right")],
        "n_jobs": N_JOBS,
    }
    _expects_novelty = True
    _provenance: Provenance | None = None

    def __init__(
        self,
        contamination: float = 0.01,
        *,
        column_types: dict[Any, str] | None = None,
        weights_are_counts: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.contamination = contamination
        self.column_types = column_types
        self.weights_are_counts = weights_are_counts
        self.n_jobs = n_jobs

    def fit(self, X: Rows, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn what the rows are usually like. If this fails or is interrupted, the detector stays as it was.

        Parameters
        ----------
        X : pandas or Polars data frame, PyArrow table, list of dicts, array or sparse matrix
            The training rows, which may include outliers.
        y : ignored
        sample_weight : array of shape (n_samples,), optional

        Returns
        -------
        self
        """
        self._validate_params()
        with all_or_nothing(self), workers_for(self) as workers:
            table = Table(X)
            weights = check_weights(sample_weight, table.n_rows)
            weight_unit = self._unit_of(weights)
            weights = weights / weight_unit
            no_target = TargetSample(np.zeros(table.n_rows), are_classes=False)
            requirements = FeatureRequirements(standardised=False, dense=False)
            preprocessor = self._new_preprocessor(table, no_target, weights, requirements)
            if isinstance(preprocessor, TablePreprocessor):
                preprocessor = preprocessor.with_indicators()
            self._set_preprocessor(preprocessor, table, weight_unit)
            self._provenance = None
            self._fit_features(self._preprocessor.transform(table, is_training=True), weights, workers)
        return self

    def _fit_features(self, features: Rows, weights: Vector, workers: Workers) -> None:
        unique = UniqueRows.of(features, np.zeros(len(weights)), weights, by_class=False)
        if len(unique.weights) < 2 or weights.sum() < _MIN_ROWS:
            raise ValueError(
                f"Outliers need {_MIN_ROWS} rows that are not all alike, and X has n_samples={weights.sum():g}."
            )
        self._embedding = OutlierEmbedding.fit(features[unique.first_rows], unique.weights, *self._feature_kinds())
        Z = self._embedding.embed(features)
        self._neighbours = self._sample_of(Z, unique)
        distances = self._neighbours.distances(Z, workers)
        kept = unique.rows
        median = lower_median(distances[kept], weights[kept])
        self._unit = median or float(np.average(distances[kept], weights=weights[kept])) or 1.0
        self.training_scores_ = 0.0 - distances / self._unit
        self.offset_ = _offset(self.training_scores_[unique.first_rows], unique.weights, self.contamination)
        parts = self._neighbours.parts(self._neighbours.points, self._grouping(), workers)
        self._usual_parts = np.array([lower_median(part, self._neighbours.weights) for part in parts.T])

    def _feature_kinds(self) -> tuple[Array, list[slice]]:
        """Whether each feature is a quantity, and the features of each column of categories."""
        preprocessor = self._preprocessor
        if isinstance(preprocessor, SparsePreprocessor):
            return np.full(len(preprocessor.used), preprocessor.is_dense), []
        columns = preprocessor.report()
        widths = [column.n_features for column in columns]
        is_quantity = np.repeat([column.kind not in ("category", "text") for column in columns], widths)
        ends = zip(columns, np.cumsum(widths).tolist(), strict=True)
        is_encoded = [(end, column.n_features) for column, end in ends if column.kind == "category"]
        return is_quantity, [slice(end - width, end) for end, width in is_encoded if width]

    def _sample_of(self, Z: Rows, unique: UniqueRows) -> NeighbourSample:
        """The distinct rows, or a sample of them that does not depend on their order."""
        weights = unique.weights
        one_copy = np.minimum(weights, 1.0) if self.weights_are_counts else weights / np.diff(unique.starts)
        if len(weights) <= _MAX_POINTS:
            return NeighbourSample(Z[unique.first_rows], weights, weights - one_copy)
        drawn, shares = weighted_sample(weights, _MAX_POINTS)
        return NeighbourSample(Z[unique.first_rows[drawn]], shares * weights.sum(), (weights - one_copy)[drawn])

    def _grouping(self) -> Rows:
        """A matrix that sums the embedding's coordinates by column, over the columns that give features."""
        _, columns = np.unique(self._preprocessor.feature_columns[self._embedding.features], return_inverse=True)
        return sparse.csr_array((np.ones(len(columns)), columns, np.arange(len(columns) + 1)))

    def _embed(self, X: Rows) -> Rows:
        check_is_fitted(self)
        return self._embedding.embed(self._features_of(X))

    def _column_shares(self, X: Rows) -> tuple[Matrix, float]:
        """Each column's term in `score_samples`, less its usual one, and the sum of the usual ones."""
        with workers_for(self) as workers:
            parts = self._neighbours.parts(self._embed(X), self._grouping(), workers)
        shares = np.zeros((len(parts), self.n_features_in_))
        shares[:, np.unique(self._preprocessor.feature_columns)] = (self._usual_parts - parts) / self._unit
        return shares, -float(self._usual_parts.sum()) / self._unit

    def score_samples(self, X: Rows) -> Vector:
        """Return minus the oddness of each row, so that lower is odder, as in scikit-learn. A typical row has -1."""
        Z = self._embed(X)
        with workers_for(self) as workers:
            return 0.0 - self._neighbours.distances(Z, workers) / self._unit

    def decision_function(self, X: Rows) -> Vector:
        """Return `score_samples` less `offset_`, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Rows) -> Array:
        """Return -1 for each row that is an outlier, and 1 for the others."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def fit_predict(self, X: Rows, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit`, and return `predict` of the same rows."""
        self.fit(X, y, sample_weight)
        return np.where(self.training_scores_ < self.offset_, -1, 1)

    def _model_lines(self) -> list[str]:
        return [f"Outliers: rows that are over {-self.offset_:.4g} times as odd as the median row."]


def _offset(scores: Vector, weights: Vector, share: float) -> float:
    """A limit with as nearly that share of the weight below it as can be, but at least the oddest row.

    It lies just beyond the oddest of the other rows, so that one gross error does not hide all lesser ones.
    """
    order = np.argsort(scores)
    scores = scores[order]
    below = np.append(0.0, np.cumsum(weights[order])[:-1]) / weights.sum()
    is_gap = np.append(True, np.diff(scores) > -1e-9 * scores[:-1])  # Rounding must not move a row across the limit.
    first_inlier = np.flatnonzero(is_gap)[np.argmin(np.abs(below[is_gap] - share - 1e-12))]
    if first_inlier == 0 and is_gap[1] and below[1] < 0.5:
        first_inlier = 1
    if first_inlier == 0:
        return float(scores[0] * (1 + 1e-6) - 1e-6)
    return float(max(scores[first_inlier - 1 : first_inlier + 1].mean(), 1.1 * scores[first_inlier] - 0.1))
