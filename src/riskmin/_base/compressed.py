"""The attributes of a model that `compress` has made. It has those of its predictions, and none of a solver's."""

from typing import Any, NamedTuple

from riskmin._base.kernel_model import public_sign
from riskmin._fit.predictors import KernelPredictor


class Change(NamedTuple):
    """How a compressed model differs from the original, on the rows that it was compressed for."""

    #: The largest change of any score.
    largest: float
    #: The root of the scores' mean squared change.
    rms: float
    #: The share of the rows whose predicted class has changed. It is None for a regression.
    predictions: float | None


def is_compressed(model: Any) -> bool:
    return "distance_" in vars(model)


def set_compressed(model: Any, predictor: KernelPredictor) -> None:
    sign = public_sign(model)
    model._predictor = predictor
    model.support_vectors_ = predictor.vectors
    model.dual_coef_ = sign * predictor.support.coefficients + 0.0
    model.intercept_ = sign * predictor.intercepts + 0.0


def forget_compression(model: Any) -> None:
    """Remove what a new fit would not replace."""
    if is_compressed(model):
        for name in "distance_", "change_", "support_vectors_", "dual_coef_":
            vars(model).pop(name, None)
