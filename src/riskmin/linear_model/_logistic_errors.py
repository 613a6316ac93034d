"""The standard errors of a logistic regression, from the Hessian of its objective."""

from typing import Any

import numpy as np
from scipy.linalg import helmert
from scipy.special import softmax

from riskmin._base.classes import class_weights, logits
from riskmin._base.linear import predictor_of
from riskmin._base.validation import check_matrix, check_target, check_weights
from riskmin._runtime.types import Array, Matrix, Rows, Vector
from riskmin._spaces.design.columns import dense_rows
from riskmin._spaces.design.design import row_blocks
from riskmin.linear_model._inference import StandardErrors

_MAX_PARAMETERS = 10_000
# A direction of less curvature than this, in a Hessian with a unit diagonal, is one that the rows leave open.
_OPEN = 1e-12
# A coefficient is open if it has this share of such a direction.
_OPEN_SHARE = 1e-6


def logistic_standard_errors(model: Any, X: Rows, y: Any, sample_weight: Any, penalty: float) -> StandardErrors:
    """The errors under the objective  sum_i weight_i loss_i + penalty |w|^2 / 2."""
    X = check_matrix(model, X, reset=False, in_place=True)
    weights, is_present = _row_weights(model, y, sample_weight, X.shape[0])
    if not weights.all():
        X, weights = X[np.flatnonzero(weights)], weights[weights > 0]
    basis = _class_basis(is_present)
    n_features = X.shape[1]
    if basis.shape[1] * n_features > _MAX_PARAMETERS:
        raise ValueError(f"Standard errors are for up to {_MAX_PARAMETERS:,} coefficients, and the model has more.")

    # The columns are measured from one row, so that an offset costs no digits. The last is the intercept's.
    origin = np.zeros(n_features)
    if model.fit_intercept:
        origin = dense_rows(X, slice(int(weights.argmax()), int(weights.argmax()) + 1))[0].astype(np.float64)
    hessian = _hessian(model, X, weights, origin, basis)
    hessian[np.diag_indices_from(hessian)] += np.tile(np.append(np.full(n_features, penalty), 0.0), basis.shape[1])
    contrasts = np.eye(n_features + 1)
    contrasts[-1, :-1] = -origin
    by_class = basis[1:] if len(is_present) == 2 else basis
    errors = _errors_of(np.kron(by_class, contrasts), hessian).reshape(len(by_class), -1)
    errors[~by_class.any(axis=1)] = np.nan
    return StandardErrors(errors[:, :-1], errors[:, -1] if model.fit_intercept else np.zeros(len(errors)))


def _row_weights(model: Any, y: Any, sample_weight: Any, n_rows: int) -> tuple[Vector, Array]:
    """The rows' weights times their classes', and whether each class has any."""
    classes = model.classes_
    y = check_target(model, y, n_rows)
    if not np.isin(y, classes).all():
        raise ValueError(f"y must be the training target, but it has labels other than {classes.tolist()!r:.200}.")
    labels = classes.searchsorted(y)
    weights = check_weights(sample_weight, n_rows)
    weights = weights * class_weights(model.class_weight, classes, np.bincount(labels, weights, len(classes)))[labels]
    return weights, np.bincount(labels, weights, len(classes)) > 0


def _class_basis(is_present: Array) -> Matrix:
    """The classes' scores are this matrix times the free ones: the second's alone, or any that sum to 0."""
    if len(is_present) == 2 or is_present.sum() < 2:
        return np.eye(len(is_present))[:, 1:2] * is_present.all()
    basis = np.zeros((len(is_present), is_present.sum() - 1))
    basis[is_present] = helmert(is_present.sum()).T
    return basis


def _hessian(model: Any, X: Rows, weights: Vector, origin: Vector, basis: Matrix) -> Matrix:
    """The Hessian of the summed losses, by free score and then by column."""
    n_scores = basis.shape[1]
    n_columns = X.shape[1] + 1
    hessian = np.zeros((n_scores, n_columns, n_scores, n_columns))
    predictor = predictor_of(model)
    for rows in row_blocks(X.shape[0], n_columns + n_scores * len(basis), min_rows=256):
        scores = predictor.scores(X[rows])
        proba = softmax(logits(scores[:, 0] if scores.shape[1] == 1 else scores), axis=1)
        design = np.column_stack([dense_rows(X, rows) - origin, np.full(len(proba), float(model.fit_intercept))])
        deviations = basis - (proba @ basis)[:, None, :]
        for first in range(n_scores):
            covariances = np.einsum("ik,ikb->ib", proba * deviations[:, :, first], deviations) * weights[rows, None]
            for second in range(first + 1):
                hessian[first, :, second] += design.T * covariances[:, second] @ design
    return hessian.reshape(n_scores * n_columns, -1)


def _errors_of(contrasts: Array, hessian: Matrix) -> Vector:
    """sqrt(c' H^-1 c) for each contrast, or NaN if the Hessian leaves it open. Only its lower triangle is read."""
    scales = np.sqrt(hessian.diagonal())
    scales[scales == 0] = 1.0
    eigenvalues, vectors = np.linalg.eigh(hessian / scales / scales[:, None])
    coordinates = np.square(contrasts / scales @ vectors)
    is_open = eigenvalues < _OPEN * max(eigenvalues[-1], 1.0)
    errors = np.sqrt(coordinates[:, ~is_open] @ (1 / eigenvalues[~is_open]))
    return np.where(coordinates[:, is_open].sum(axis=1) > _OPEN_SHARE**2 * coordinates.sum(axis=1), np.nan, errors)
