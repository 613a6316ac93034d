"""RecursiveLeastSquares."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from riskmin._base import advice
from riskmin._base.linear import LinearRegressor, documented, set_predictor
from riskmin._base.private_sklearn import Interval
from riskmin._base.traits import Traits
from riskmin._base.validation import all_or_nothing, check_matrix, check_numbers, check_target, check_weights
from riskmin._fit.assembly import check_coefficients
from riskmin._fit.predictors import LinearPredictor
from riskmin._runtime.types import Array, Rows, Vector
from riskmin._solvers.linear.online import OnlineSettings, OnlineState
from riskmin._spaces.design.columns import dense_rows
from riskmin._spaces.design.design import row_blocks
from riskmin.certificate import Certificate, combine


@documented
class RecursiveLeastSquares(MultiOutputMixin, LinearRegressor):
    """Online least squares (RLS), which after each row equals the batch fit to the rows so far.

    After n rows it minimises  sum_i q_i forgetting^(n - i) (y_i - w . x_i - b)^2 + alpha |w|^2  over the last
    `window` of them. Of several minimisers, it gives the one of least |w|. Each row is one time step, whatever
    its weight.

    Parameters
    ----------
    alpha : float, default=0.0
        The strength of the penalty, as in `Ridge`. It does not decay.
    forgetting : float, default=1.0
        The factor on all earlier weights at each row. The model remembers about 1 / (1 - forgetting) rows.
    window : int, default=None
        How many of the latest rows count. None is all.
    {fit_intercept}

    Attributes
    ----------
    {attributes}
    n_samples_seen_ : int
        The rows learnt so far.

    See Also
    --------
    LinearRegression, Ridge : The same models, fitted to all rows at once.

    Examples
    --------
    >>> model = RecursiveLeastSquares()
    >>> model.predict_then_update([[0], [1], [2], [3]], [1, 3, 5, 7])
    array([0., 1., 5., 7.])
    >>> model.partial_fit([[4]], [9]).coef_
    array([2.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "alpha": [Interval(Real, 0, None, closed="left")],
        "forgetting": [Interval(Real, 0, 1, closed="right")],
        "window": [None, Interval(Integral, 1, 2**60, closed="both")],
        "fit_intercept": ["boolean"],
    }
    _traits = Traits(multi_output=True, regularisation="alpha")

    alpha: float
    forgetting: float
    window: int | None
    _stream: OnlineState
    _largest: Vector

    def __init__(
        self, alpha: float = 0.0, forgetting: float = 1.0, window: int | None = None, fit_intercept: bool = True
    ) -> None:
        self._keep(locals())

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, and learn these rows in order."""
        self._learn(X, y, sample_weight, afresh=True)
        return self

    def partial_fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Learn more rows, in order. If they are refused, or the call is interrupted, none of them is learnt.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array of shape (n_samples,), optional
            How many times each row counts.
        """
        self._learn(X, y, sample_weight)
        return self

    def predict_then_update(self, X: Rows, y: Any, sample_weight: Any = None) -> Array:
        """`partial_fit`, returning each row's prediction from just before it was learnt. The very first is 0."""
        return self._learn(X, y, sample_weight, predicting=True)

    def _learn(self, X: Rows, y: Any, sample_weight: Any, *, afresh: bool = False, predicting: bool = False) -> Array:
        is_first = afresh or not self.__sklearn_is_fitted__()
        with all_or_nothing(self):
            X = check_matrix(self, X, reset=is_first, in_place=True)
            y = check_numbers(check_target(self, y, X.shape[0], multi_output=True))
            weights = np.ascontiguousarray(check_weights(sample_weight, len(y), may_be_zero=not afresh))
            targets = y.reshape(len(y), -1)
            as_vector = y.ndim == 1 if is_first else self.coef_.ndim == 1
            stream = self._start(X.shape[1], targets.shape[1], weights) if is_first else self._resume(targets.shape[1])

            predictions = np.empty((len(y) if predicting else 0, stream.n_targets))
            largest = self._largest
            for rows in row_blocks(len(y), X.shape[1] // 4, min_rows=64):
                block = dense_rows(X, rows)
                with np.errstate(over="ignore"):
                    sizes = np.abs(block if sample_weight is None else block * np.sqrt(weights[rows, None]))
                largest = np.maximum(largest, sizes.max(axis=0))
                stream = stream.update(
                    np.hstack([block, targets[rows]]), weights[rows], predictions[rows] if predicting else None
                )
            advice.on_magnitudes(largest)
            self._largest = largest
            self._set_stream(stream, as_vector=as_vector)
        return predictions[:, 0] if y.ndim == 1 else predictions

    def _set_stream(self, stream: OnlineState, *, as_vector: bool) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            coef, origin, at_origin, objectives = stream.model()
            intercepts = at_origin - coef @ origin
            check_coefficients(coef, intercepts)
            set_predictor(self, LinearPredictor.about(origin, coef + 0.0, intercepts, at_origin), as_vector=as_vector)
        self._stream = stream
        self.n_samples_seen_ = stream.n_seen
        self.certificate_ = combine([_certificate(objective) for objective in objectives.tolist()])

    def _settings(self) -> OnlineSettings:
        return OnlineSettings(
            float(self.alpha), float(self.forgetting), int(self.window or 0), bool(self.fit_intercept)
        )

    def _start(self, features: int, targets: int, weights: Vector) -> OnlineState:
        self._validate_params()
        if self.alpha and weights.any():
            advice.on_weights(float(weights[weights > 0].mean()), "divides alpha")
        self._largest = np.zeros(features)
        return OnlineState.empty(self._settings(), features, targets)

    def _resume(self, targets: int) -> OnlineState:
        stream = self._stream
        if self._settings() != stream.settings:
            raise ValueError(
                "alpha, forgetting, window and fit_intercept cannot change between updates, because the earlier "
                "rows are gone. Set them back, or call fit to start again."
            )
        if targets != stream.n_targets:
            raise ValueError(f"y has {targets} targets, but the earlier rows had {stream.n_targets}.")
        return stream


def _certificate(objective: float) -> Certificate:
    """The rows are gone, so there is no residual to test; the factor gives the objective."""
    return Certificate(kind="residual", objective=objective, lower_bound=None, gap=None, violation=None, converged=True)
