"""What the fitted models with a kernel share: their scores, and their views of the fitted function.

Each has a `_predictor`, in which a class pair's score is positive for its first class. For two classes, scikit-learn's
attributes have the opposite sign.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from riskmin._base.estimator import as_configured
from riskmin._base.validation import check_rows
from riskmin._fit.kernel_input import is_precomputed
from riskmin._fit.predictors import KernelPredictor, LinearPredictor, check_scores
from riskmin._runtime.types import Array, Matrix, Rows
from riskmin.rkhs import Function


def public_sign(model: Any) -> float:
    """The factor from the predictor's scores to those of the public attributes."""
    return -1.0 if len(getattr(model, "classes_", ())) == 2 else 1.0


def fitted_function(model: Any) -> Function | tuple[Function, ...]:
    """The model without its intercept, in the kernel's Hilbert space. There is one for each of `intercept_`."""
    model._check_fitted()
    if is_precomputed(model.kernel_):
        raise AttributeError("function_ needs the kernel itself, which a precomputed matrix does not give.")
    names = getattr(model, "feature_names_in_", None)
    functions = [function._named(names) for function in model._predictor.functions(public_sign(model))]
    return functions[0] if len(functions) == 1 else tuple(functions)


def primal_coefficients(model: Any) -> Rows:
    """The weight of each feature, with a row for each of `intercept_`. It needs the linear kernel, and is read-only."""
    model._check_fitted()
    if not isinstance(model._predictor, LinearPredictor):
        raise AttributeError("coef_ is only available when using a linear kernel")
    coef = model._predictor.coef * public_sign(model)
    if sparse.issparse(coef):
        coef = as_configured(coef)
        coef.data.flags.writeable = False
    else:
        coef.flags.writeable = False
    return coef


def from_scores(model: Any, X: Rows, convert: Callable[[Matrix], Array]) -> Array:
    """`convert(scores)`, a batch of rows at a time, so that many class pairs take little memory."""
    model._check_fitted()
    predictor = model._predictor
    if isinstance(predictor, KernelPredictor) and predictor.shortcut is not None:
        checked = functools.partial(check_rows, model, X, model.kernel_, reset=False)
        with model._workers() as workers:
            known = predictor.shortcut(predictor, X, checked, workers)
        if known is not None:
            return convert(check_scores(known))

    X = check_rows(model, X, model.kernel_, reset=False)
    scores = predictor.scores_if_few(X)
    if scores is not None:
        return convert(check_scores(scores))
    with model._workers(uses_blas=predictor.uses_blas) as workers:
        return np.concatenate([convert(check_scores(scores)) for scores in predictor.batches(X, workers)])
